//! LoRA adapters (Hu et al., 2021): low-rank updates to a model's linear layers.

pub mod builtin;
mod lora;
pub mod peft;

pub use lora::{LinearSpec, LoraAdapter, LoraLayer};

/// The subdirectories of the output directory of `train experts`.
pub const EXPERT_DIRECTORIES: [&str; 2] = ["expert", "anti-expert"];

/// The paths of the expert and the anti-expert in `directory`, an output directory of `train experts`.
pub fn list_expert_paths(directory: &std::path::Path) -> Vec<String> {
    EXPERT_DIRECTORIES.map(|name| directory.join(name).display().to_string()).into()
}
