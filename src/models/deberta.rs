//! DeBERTa-v2 and v3 from candle-transformers. The convolution of v2 is ours, as theirs is not implemented.

use candle_core::{Error, Result, Tensor, bail};
use candle_nn::{Conv1dConfig, VarBuilder, conv1d, layer_norm};
use candle_transformers::models::debertav2::{
    Config, DebertaV2ContextPooler, DebertaV2Embeddings, DebertaV2Encoder,
};
use serde::Deserialize;
use serde_json::Value;

use super::padded_encoder::PooledForward;

pub(super) fn load_model(json: &Value, builder: VarBuilder) -> Result<PooledForward> {
    let config = Config::deserialize(json).map_err(|error| Error::msg(format!("config.json: {error}")))?;
    if config.num_hidden_layers == 0 || config.num_attention_heads == 0 {
        bail!("num_hidden_layers or num_attention_heads is 0; expected at least 1");
    }
    let embeddings = DebertaV2Embeddings::load(builder.pp("deberta.embeddings"), &config)?;
    // The convolution follows the first layer, so that layer is an encoder of its own.
    let load_encoder = |builder: &VarBuilder, num_hidden_layers| {
        let config = Config { num_hidden_layers, conv_kernel_size: None, ..config.clone() };
        DebertaV2Encoder::load(builder.pp("deberta.encoder"), &config)
    };
    let first_layer = load_encoder(&builder, 1)?;
    let other_layers =
        load_encoder(&builder.clone().rename_f(increment_layer_index), config.num_hidden_layers - 1)?;
    let convolution = (config.conv_kernel_size.filter(|&kernel_size| kernel_size > 0))
        .map(|kernel_size| load_convolution(&config, kernel_size, builder.pp("deberta.encoder.conv")))
        .transpose()?;
    let pooler = DebertaV2ContextPooler::load(builder.pp("deberta"), &config)?;
    Ok(Box::new(move |token_ids, mask| {
        let input = embeddings.forward(Some(token_ids), None, None, Some(mask), None)?;
        let mut hidden = first_layer.forward(&input, mask, None, None)?;
        if let Some(convolution) = &convolution {
            hidden = convolution(&input, &hidden)?;
        }
        pooler.forward(&other_layers.forward(&hidden, mask, None, None)?)
    }))
}

fn increment_layer_index(name: &str) -> String {
    let parts = name.split_once(".layer.").and_then(|(prefix, rest)| Some((prefix, rest.split_once('.')?)));
    let renamed = parts.and_then(|(prefix, (index, suffix))| {
        Some(format!("{prefix}.layer.{}.{suffix}", index.parse::<usize>().ok()? + 1))
    });
    renamed.unwrap_or(name.into())
}

/// The result takes the embeddings, which are zero at padding, and the first layer's output.
fn load_convolution(config: &Config, kernel_size: usize, builder: VarBuilder) -> Result<PooledForward> {
    let activation = match config.conv_act.as_deref().unwrap_or("tanh") {
        "tanh" => Tensor::tanh,
        "gelu" => Tensor::gelu_erf,
        other => bail!("conv_act is {other}; expected gelu or tanh"),
    };
    let (width, groups) = (config.hidden_size, config.conv_groups.unwrap_or(1).max(1));
    let options = Conv1dConfig { padding: (kernel_size - 1) / 2, groups, ..Conv1dConfig::default() };
    let convolution = conv1d(width, width, kernel_size, options, builder.pp("conv"))?;
    let norm = layer_norm(width, config.layer_norm_eps, builder.pp("LayerNorm"))?;
    Ok(Box::new(move |input, residual| {
        (residual + activation(&input.t()?.contiguous()?.apply(&convolution)?.t()?)?)?.apply(&norm)
    }))
}
