//! DistilBERT with the head of `DistilBertForSequenceClassification`.

use candle_core::Tensor;

use super::encoder::{EncoderConfig, EncoderLayout};

pub(super) fn get_layout(_config: &EncoderConfig) -> EncoderLayout {
    EncoderLayout {
        prefix: "distilbert",
        pooler_name: "pre_classifier",
        classifier_name: "classifier",
        position_offset: 0,
        layer_prefix: "transformer.layer",
        layer_names: [
            "attention.q_lin",
            "attention.k_lin",
            "attention.v_lin",
            "attention.out_lin",
            "sa_layer_norm",
            "ffn.lin1",
            "ffn.lin2",
            "output_layer_norm",
        ],
        has_token_types: false,
        pooler_activation: Tensor::relu,
    }
}
