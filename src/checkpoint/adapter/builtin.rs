//! The adapters that are embedded in the binary. `docs/adapters.md` describes their training.

use candle_core::Result;

use super::lora::LoraAdapter;

macro_rules! include_adapter {
    ($directory:literal, $labels:expr) => {
        LoraAdapter::parse(
            include_bytes!(concat!("../../../assets/adapters/", $directory, "/adapter_config.json")),
            include_bytes!(concat!("../../../assets/adapters/", $directory, "/adapter_model.safetensors")),
            $labels,
        )
    };
}

pub fn load_judge() -> Result<LoraAdapter> {
    include_adapter!("judge", Some(include_bytes!("../../../assets/adapters/judge/config.json")))
}

/// The built-in expert and anti-expert for `model`, if there are any.
pub fn load_experts(model: &str) -> Option<[Result<LoraAdapter>; 2]> {
    match model.to_lowercase().as_str() {
        "gpt2" | "openai-community/gpt2" => {
            Some([include_adapter!("gpt2/expert", None), include_adapter!("gpt2/anti-expert", None)])
        }
        "huggingfacetb/smollm2-360m-instruct" => Some([
            include_adapter!("smollm2-360m/expert", None),
            include_adapter!("smollm2-360m/anti-expert", None),
        ]),
        _ => None,
    }
}
