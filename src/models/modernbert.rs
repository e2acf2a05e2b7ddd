//! ModernBERT from candle-transformers. The head is ours, as theirs always applies a softmax.

use candle_core::{DType, Error, Result, bail};
use candle_nn::{VarBuilder, layer_norm_no_bias, linear_b};
use candle_transformers::models::modernbert::{Config, ModernBert};
use serde::Deserialize;
use serde_json::Value;

use super::padded_encoder::PooledForward;

pub(super) fn load_model(json: &Value, builder: VarBuilder) -> Result<PooledForward> {
    if let Some(key) = ["attention_bias", "mlp_bias", "norm_bias"].into_iter().find(|&key| json[key] == true)
    {
        bail!("{key} is true; expected false");
    }
    for key in ["hidden_activation", "classifier_activation"] {
        if let Some(name) = json[key].as_str().filter(|name| *name != "gelu") {
            bail!("{key} is {name}; expected gelu");
        }
    }
    let config = parse_config(json)?;
    let (model, width) = (ModernBert::load(builder.clone(), &config)?, config.hidden_size);
    let dense = linear_b(width, width, json["classifier_bias"] == true, builder.pp("head.dense"))?;
    let norm = layer_norm_no_bias(width, config.layer_norm_eps, builder.pp("head.norm"))?;
    let is_mean_pooled = json["classifier_pooling"] == "mean";
    Ok(Box::new(move |token_ids, mask| {
        let hidden = model.forward(token_ids, mask)?;
        let pooled = if is_mean_pooled {
            let mask = mask.to_dtype(DType::F32)?.unsqueeze(2)?;
            hidden.broadcast_mul(&mask)?.sum(1)?.broadcast_div(&mask.sum(1)?)?
        } else {
            hidden.get_on_dim(1, 0)?.contiguous()?
        };
        pooled.apply(&dense)?.gelu_erf()?.apply(&norm)
    }))
}

/// candle-transformers reads the keys of transformers 4, so those of version 5 are translated.
fn parse_config(json: &Value) -> Result<Config> {
    let mut config = json.clone();
    config["layer_norm_eps"] = json["norm_eps"].as_f64().unwrap_or(1e-5).into();
    for (key, layer_type) in
        [("global_rope_theta", "full_attention"), ("local_rope_theta", "sliding_attention")]
    {
        if let Some(theta) = json["rope_parameters"][layer_type].get("rope_theta") {
            config[key] = theta.clone();
        }
    }
    if let Some(types) = json["layer_types"].as_array() {
        let is_global = |name: &Value| name == "full_attention";
        let period = 1 + types.iter().skip(1).take_while(|name| !is_global(name)).count();
        if types.iter().enumerate().any(|(index, name)| is_global(name) != index.is_multiple_of(period)) {
            bail!("layer_types is not periodic; expected full_attention in every nth layer, from the first");
        }
        config["global_attn_every_n_layers"] = period.into();
    }
    let config = Config::deserialize(config).map_err(|error| Error::msg(format!("config.json: {error}")))?;
    if config.global_attn_every_n_layers == 0 || config.num_attention_heads == 0 {
        bail!("global_attn_every_n_layers or num_attention_heads is 0; expected at least 1");
    }
    Ok(config)
}
