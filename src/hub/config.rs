//! The hub's endpoint, credentials and cache directories, from the environment.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::is_safe_path_component;
use crate::device::Device;
use crate::http::HttpOptions;

#[derive(Clone)]
pub struct Hub {
    pub(super) cache_directory: PathBuf,
    pub(super) endpoint: String,
    pub(super) token: Option<String>,
    pub(super) is_offline: bool,
    /// PyTorch's checkpoint cache, which the Detoxify library uses.
    pub(super) torch_directory: PathBuf,
    /// In bytes. Larger weights are rejected before they are downloaded.
    pub(super) available_memory: Option<u64>,
    /// Whether cached files are hashed before they are used.
    pub(super) verify_checksums: bool,
    pub(super) host_name: String,
    pub(super) http_options: HttpOptions,
}

impl Hub {
    /// Reads the same environment variables as the Python client.
    pub fn from_environment(device: Device) -> Self {
        Self {
            available_memory: device.get_available_memory(),
            ..Self::from_variables(|name| std::env::var(name).ok())
        }
    }

    pub(super) fn from_variables(lookup_variable: impl Fn(&str) -> Option<String>) -> Self {
        let get_text = |name: &str| lookup_variable(name).filter(|value| !value.is_empty());
        let is_enabled = |name: &str| {
            get_text(name)
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
        };
        let expand_path = |text: &str| PathBuf::from(&*shellexpand::tilde(text));
        let get_path = |name: &str| get_text(name).as_deref().map(expand_path);
        let xdg_cache_home = get_path("XDG_CACHE_HOME").unwrap_or(expand_path("~/.cache"));
        let hf_home = get_path("HF_HOME").unwrap_or(xdg_cache_home.join("huggingface"));
        let read_token = || {
            get_text("HF_TOKEN").or_else(|| {
                fs::read_to_string(get_path("HF_TOKEN_PATH").unwrap_or(hf_home.join("token"))).ok()
            })
        };
        let token = if is_enabled("HF_HUB_DISABLE_IMPLICIT_TOKEN") { None } else { read_token() };
        let endpoint = get_text("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        Self {
            cache_directory: get_path("HF_HUB_CACHE")
                .or(get_path("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or(hf_home.join("hub")),
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            is_offline: is_enabled("HF_HUB_OFFLINE"),
            torch_directory: get_path("TORCH_HOME")
                .unwrap_or(xdg_cache_home.join("torch"))
                .join("hub/checkpoints"),
            available_memory: None,
            verify_checksums: false,
            http_options: HttpOptions::default(),
            host_name: sysinfo::System::host_name()
                .ok()
                .filter(|name| is_safe_path_component(name))
                .unwrap_or_default(),
        }
    }

    /// For `models fetch`, which verifies the cache and may run on a smaller machine than the models will.
    pub fn with_verification(self) -> Self {
        Self { available_memory: None, verify_checksums: true, ..self }
    }

    pub fn to_offline(&self) -> Self {
        Self { is_offline: true, ..self.clone() }
    }

    pub fn get_cache_directory(&self) -> &Path {
        &self.cache_directory
    }

    /// Where `destination` is downloaded before it is verified. On NFS a lock may exclude only the
    /// processes of one host, so each host has its own file.
    pub(super) fn get_partial_path(&self, destination: &Path) -> PathBuf {
        destination.with_added_extension(format!("{}.incomplete", self.host_name))
    }
}
