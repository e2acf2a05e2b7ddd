//! BERT with the head of `BertForSequenceClassification`.

use candle_core::Tensor;

use super::encoder::{EncoderConfig, EncoderLayout};

pub(super) fn get_layout(_config: &EncoderConfig) -> EncoderLayout {
    EncoderLayout {
        prefix: "bert",
        pooler_name: "bert.pooler.dense",
        classifier_name: "classifier",
        position_offset: 0,
        layer_prefix: "encoder.layer",
        layer_names: [
            "attention.self.query",
            "attention.self.key",
            "attention.self.value",
            "attention.output.dense",
            "attention.output.LayerNorm",
            "intermediate.dense",
            "output.dense",
            "output.LayerNorm",
        ],
        has_token_types: true,
        pooler_activation: Tensor::tanh,
    }
}
