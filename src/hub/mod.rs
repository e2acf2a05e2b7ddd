//! Downloads from the Hugging Face hub, into the cache that its Python client also uses.

mod cached;
mod capacity;
mod client;
mod config;
mod files;
mod release;
mod repository;
#[cfg(test)]
mod tests;

pub use config::Hub;
pub use files::is_safe_path_component;
pub use repository::Repository;
