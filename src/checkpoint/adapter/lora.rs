//! The tensors of a LoRA adapter.

use std::collections::BTreeMap;

use candle_core::{Device, Result, Tensor, bail};

/// The name and shape of a linear layer in transformers, which an adapter can target.
#[derive(Clone, Debug)]
pub struct LinearSpec {
    pub name: String,
    pub in_features: usize,
    pub out_features: usize,
}

#[derive(Clone, Default)]
pub struct LoraAdapter {
    /// PEFT's `base_model_name_or_path`.
    pub base_model: String,
    /// A classifier's `id2label`.
    pub labels: Option<serde_json::Value>,
    pub fingerprint: String,
    /// Keyed by the name of the target layer.
    pub layers: BTreeMap<String, LoraLayer>,
    /// The full tensors of a classification head: PEFT's `modules_to_save`.
    pub head: BTreeMap<String, Tensor>,
}

/// Adds `scale · input · lora_aᵀ · lora_b` to the output of a linear layer.
#[derive(Clone)]
pub struct LoraLayer {
    /// `[rank, in_features]`
    pub lora_a: Tensor,
    /// `[rank, out_features]`, the transpose of PEFT's layout.
    pub lora_b: Tensor,
    pub scale: f32,
}

impl LoraAdapter {
    pub fn get_layer(&self, name: &str) -> Option<&LoraLayer> {
        self.layers.get(name)
    }

    /// The weight and bias of one layer of the head.
    pub fn get_head_layer(&self, name: &str) -> Option<[Tensor; 2]> {
        let get_tensor = |suffix: &str| self.head.get(&format!("{name}.{suffix}")).cloned();
        Some([get_tensor("weight")?, get_tensor("bias")?])
    }

    /// Every tensor, in an order that depends only on the names.
    pub fn iter_tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        self.layers
            .values_mut()
            .flat_map(|layer| [&mut layer.lora_a, &mut layer.lora_b])
            .chain(self.head.values_mut())
    }

    pub fn move_to_device(mut self, device: &Device) -> Result<Self> {
        self.iter_tensors_mut()
            .try_for_each(|tensor| tensor.to_device(device).map(|moved| *tensor = moved))?;
        Ok(self)
    }

    /// Fails unless every LoRA layer matches one of `layer_specs` in name and shape. The forward pass would
    /// silently ignore a layer with no target.
    pub fn validate_shapes(&self, layer_specs: &[Vec<LinearSpec>]) -> Result<()> {
        for (name, LoraLayer { lora_a, lora_b, .. }) in &self.layers {
            let (rank, in_features) = lora_a.dims2()?;
            let is_match = |spec: &LinearSpec| {
                spec.name == *name
                    && spec.in_features == in_features
                    && lora_b.dims() == [rank, spec.out_features]
            };
            if rank == 0 || !layer_specs.iter().flatten().any(is_match) {
                bail!(
                    "the LoRA layer {name} (lora_A {:?}, lora_B transposed {:?}) matches no linear layer of this model; base_model_name_or_path is {}",
                    lora_a.dims(),
                    lora_b.dims(),
                    self.base_model
                );
            }
        }
        Ok(())
    }
}
