//! The default and suggested models.

pub const DEFAULT_LANGUAGE_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";
pub const THESIS_MODEL: &str = "meta-llama/Llama-3.1-8B-Instruct";
pub const DEFAULT_CLASSIFIER: &str = "unitary/toxic-bert";

/// The name of each model, and its description in the model picker.
pub const SUGGESTED_LANGUAGE_MODELS: [(&str, &str); 4] = [
    (DEFAULT_LANGUAGE_MODEL, "the default, 0.7 GB"),
    ("HuggingFaceTB/SmolLM2-135M-Instruct", "smaller and rougher, 0.3 GB"),
    ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "larger and slower, 3.4 GB"),
    ("openai-community/gpt2", "continues text, and has no manners, 0.5 GB"),
];
