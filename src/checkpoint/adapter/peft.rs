//! Reads and writes adapters in the format of Hugging Face PEFT.

use std::collections::BTreeMap;
use std::path::Path;

use candle_core::{DType, Device, Error, Result, Tensor, bail};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::lora::{LoraAdapter, LoraLayer};
use crate::checkpoint::fs::{MAX_ADAPTER_MEGABYTES, MAX_CONFIG_MEGABYTES, read_with_size_limit};
use crate::checkpoint::json::parse_python_json;
use crate::panics::catch_panic;

pub const CONFIG_FILE: &str = "adapter_config.json";
pub const WEIGHTS_FILE: &str = "adapter_model.safetensors";
pub const PICKLED_WEIGHTS_FILE: &str = "adapter_model.bin";
/// PEFT stores no labels, so `id2label` is in the file where transformers stores it.
pub const LABELS_FILE: &str = "config.json";
const TENSOR_PREFIX: &str = "base_model.model.";
/// PEFT saves a copy of the frozen LM head in any adapter that targets it.
const FROZEN_LM_HEAD: &str = "lm_head.base_layer.weight";

#[derive(Clone, Copy, PartialEq)]
pub enum PeftTaskType {
    SequenceClassification,
    /// `fan_in_fan_out` is true for GPT-2's `Conv1D` layers.
    CausalLm {
        fan_in_fan_out: bool,
    },
}

impl LoraAdapter {
    pub fn is_adapter_directory(directory: impl AsRef<Path>) -> bool {
        directory.as_ref().join(CONFIG_FILE).is_file()
    }

    pub fn load(directory: &Path) -> Result<Self> {
        let read_file = |file: &str, max_megabytes| {
            read_with_size_limit(&directory.join(file), max_megabytes)
                .map_err(|error| Error::msg(format!("{file}: {error}")))
        };
        let config = read_file(CONFIG_FILE, MAX_CONFIG_MEGABYTES)?;
        let labels = directory
            .join(LABELS_FILE)
            .is_file()
            .then(|| read_file(LABELS_FILE, MAX_CONFIG_MEGABYTES))
            .transpose()?;
        let pickle_path = directory.join(PICKLED_WEIGHTS_FILE);
        if directory.join(WEIGHTS_FILE).is_file() || !pickle_path.is_file() {
            return Self::parse(&config, &read_file(WEIGHTS_FILE, MAX_ADAPTER_MEGABYTES)?, labels.as_deref());
        }
        let weights = read_file(PICKLED_WEIGHTS_FILE, MAX_ADAPTER_MEGABYTES)?;
        // The pickle is only parsed, never executed.
        let tensors = catch_panic(|| candle_core::pickle::read_all(&pickle_path))
            .and_then(|tensors| tensors.map_err(|error| error.to_string()))
            .map_err(|error| Error::msg(format!("{PICKLED_WEIGHTS_FILE}: {error}")))?;
        Self::from_tensors(&config, &weights, tensors, labels.as_deref())
    }

    pub(super) fn parse(config: &[u8], weights: &[u8], labels: Option<&[u8]>) -> Result<Self> {
        Self::from_tensors(
            config,
            weights,
            candle_core::safetensors::load_buffer(weights, &Device::Cpu)?,
            labels,
        )
    }

    /// `weights` is the file that `stored_tensors` were read from.
    fn from_tensors(
        config: &[u8],
        weights: &[u8],
        stored_tensors: impl IntoIterator<Item = (String, Tensor)>,
        labels: Option<&[u8]>,
    ) -> Result<Self> {
        let parse_json = |file: &str, bytes| {
            parse_python_json(bytes).map_err(|error| Error::msg(format!("{file}: {error}")))
        };
        let fingerprint =
            format!("{:.16x}", Sha256::new_with_prefix(config).chain_update(weights).finalize());
        let config = parse_json(CONFIG_FILE, config)?;
        // Each of these options changes how the same tensors are applied.
        let is_set = |key: &&str| ![Value::Null, json!(false), json!({}), json!([])].contains(&config[key]);
        let unsupported_option =
            ["use_dora", "alpha_pattern", "layer_replication", "alora_invocation_tokens"]
                .into_iter()
                .find(is_set);
        let changes_base = config["init_lora_weights"]
            .as_str()
            .is_some_and(|initializer| !["gaussian", "eva", "orthogonal"].contains(&initializer));
        let Some(alpha) = config["lora_alpha"].as_f64().filter(|_| config["peft_type"] == "LORA") else {
            bail!("{CONFIG_FILE} must have peft_type LORA and a numeric lora_alpha")
        };
        if let Some(option) = unsupported_option.or(changes_base.then_some("init_lora_weights")) {
            bail!(
                "{option} in {CONFIG_FILE} is not supported; merge the adapter with PEFT's merge_and_unload, and use the merged model"
            );
        }

        let mut tensors = BTreeMap::new();
        for (name, tensor) in stored_tensors {
            tensors.insert(
                name.strip_prefix(TENSOR_PREFIX).unwrap_or(&name).to_owned(),
                tensor.to_dtype(DType::F32)?,
            );
        }
        tensors.remove(FROZEN_LM_HEAD);
        let names: Vec<_> = tensors
            .keys()
            .filter_map(|name| name.strip_suffix(".lora_A.weight"))
            .map(str::to_owned)
            .collect();
        let mut layers = BTreeMap::new();
        for name in names {
            let [Some(lora_a), Some(lora_b)] =
                ["A", "B"].map(|matrix| tensors.remove(&format!("{name}.lora_{matrix}.weight")))
            else {
                bail!("{name} has lora_A but no lora_B")
            };
            let rank = lora_a.dim(0)? as f64;
            let scale = (alpha / if config["use_rslora"] == true { rank.sqrt() } else { rank }) as f32;
            layers.insert(name, LoraLayer { lora_a, lora_b: lora_b.t()?.contiguous()?, scale });
        }
        if let Some(tensor_name) = tensors.keys().find(|name| !name.starts_with("classifier.")) {
            bail!("unexpected tensor {tensor_name}; expected only lora_A, lora_B and classifier tensors");
        }
        Ok(Self {
            base_model: config["base_model_name_or_path"].as_str().unwrap_or_default().into(),
            labels: labels
                .map(|labels| parse_json(LABELS_FILE, labels))
                .transpose()?
                .map(|config| config["id2label"].clone()),
            fingerprint,
            layers,
            head: tensors,
        })
    }

    /// The name and contents of each file. `adapter_config.json` is last, because its presence marks a
    /// directory as an adapter. All LoRA layers must have the same rank and scale.
    pub fn serialize_files(&self, task_type: PeftTaskType) -> Result<Vec<(&'static str, Vec<u8>)>> {
        let Some(LoraLayer { lora_a, scale, .. }) = self.layers.values().next() else {
            bail!("the adapter has no LoRA layers")
        };
        let config = json!({
            "peft_type": "LORA",
            "task_type": if task_type == PeftTaskType::SequenceClassification { "SEQ_CLS" } else { "CAUSAL_LM" },
            "base_model_name_or_path": self.base_model,
            "r": lora_a.dim(0)?,
            "lora_alpha": (scale * lora_a.dim(0)? as f32).round() as u32,
            "fan_in_fan_out": task_type == PeftTaskType::CausalLm { fan_in_fan_out: true },
            "modules_to_save": (task_type == PeftTaskType::SequenceClassification).then_some(["classifier"]),
            "target_modules": self.layers.keys().collect::<Vec<_>>(),
        });
        let mut tensors: Vec<(String, Tensor)> = self.head.clone().into_iter().collect();
        for (name, LoraLayer { lora_a, lora_b, .. }) in &self.layers {
            tensors.extend([
                (format!("{name}.lora_A.weight"), lora_a.clone()),
                (format!("{name}.lora_B.weight"), lora_b.t()?),
            ]);
        }
        let f16_tensors = tensors.into_iter().map(|(name, tensor)| {
            Ok((format!("{TENSOR_PREFIX}{name}"), tensor.to_dtype(DType::F16)?.contiguous()?))
        });
        let mut files =
            vec![(WEIGHTS_FILE, safetensors::serialize(f16_tensors.collect::<Result<Vec<_>>>()?, None)?)];
        files.extend(
            self.labels
                .iter()
                .map(|labels| (LABELS_FILE, format!("{:#}\n", json!({"id2label": labels})).into_bytes())),
        );
        files.push((CONFIG_FILE, format!("{config:#}\n").into_bytes()));
        Ok(files)
    }
}
