//! RoBERTa and XLM-RoBERTa, with the head of `RobertaForSequenceClassification`.

use super::bert;
use super::encoder::{EncoderConfig, EncoderLayout};

pub(super) fn get_layout(config: &EncoderConfig) -> EncoderLayout {
    EncoderLayout {
        prefix: "roberta",
        pooler_name: "classifier.dense",
        classifier_name: "classifier.out_proj",
        // Position ids start after the padding index.
        position_offset: config.pad_token_id.unwrap_or(1).saturating_add(1),
        ..bert::get_layout(config)
    }
}
