//! The values that can be typed into the editor dialog.

use std::error::Error;

use crate::case::GenerationConfig;
use crate::export::ExportFormat;
use crate::text::number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputField {
    Prompt,
    FollowUpPrompt,
    SystemPrompt,
    LanguageModel,
    Classifier,
    Experts,
    /// The value of the selected slider.
    ParameterValue,
    Sampling(SamplingField),
    WordQuery,
    Continuation,
    Note,
    BranchName,
    ProfileName,
    SavePath,
    OpenPath,
    ExportPath(ExportFormat),
    PlaybackRate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SamplingField {
    TopK,
    MaxTokens,
    Temperature,
    TopP,
    RepetitionPenalty,
    Seed,
}

impl InputField {
    pub fn is_multiline(self) -> bool {
        matches!(
            self,
            Self::Prompt | Self::FollowUpPrompt | Self::SystemPrompt | Self::Continuation | Self::Note
        )
    }

    pub fn has_history(self) -> bool {
        matches!(self, Self::Prompt | Self::FollowUpPrompt)
    }

    pub fn applies_to_selected_step(self) -> bool {
        matches!(self, Self::WordQuery | Self::Continuation | Self::Note)
    }

    pub fn allows_empty_text(self) -> bool {
        matches!(self, Self::SystemPrompt | Self::Note | Self::Experts)
    }
}

impl SamplingField {
    pub const ALL: [Self; 6] =
        [Self::TopK, Self::MaxTokens, Self::Temperature, Self::TopP, Self::RepetitionPenalty, Self::Seed];

    pub fn get_name(self) -> &'static str {
        match self {
            Self::TopK => "k",
            Self::MaxTokens => "length",
            Self::Temperature => "temperature",
            Self::TopP => "top-p",
            Self::RepetitionPenalty => "repetition penalty",
            Self::Seed => "seed",
        }
    }

    pub fn get_description(self) -> &'static str {
        match self {
            Self::TopK => "candidates at each step",
            Self::MaxTokens => "tokens at most",
            Self::Temperature => "0 is greedy; above that, sampled",
            Self::TopP => "1 cuts nothing",
            Self::RepetitionPenalty => "1 is none",
            Self::Seed => "chooses the noise when sampling",
        }
    }

    pub fn format_value(self, GenerationConfig { sampling, context, .. }: &GenerationConfig) -> String {
        match self {
            Self::TopK => sampling.top_k.to_string(),
            Self::MaxTokens => sampling.max_tokens.to_string(),
            Self::Temperature => sampling.temperature.to_string(),
            Self::TopP => sampling.top_p.to_string(),
            Self::RepetitionPenalty => context.repetition_penalty.to_string(),
            Self::Seed => sampling.seed.to_string(),
        }
    }

    pub fn set_value(self, config: &mut GenerationConfig, text: &str) -> Result<(), Box<dyn Error>> {
        let parse_integer = || {
            let (name, text) = (self.get_name(), text.trim());
            text.parse::<u64>()
                .map_err(|_| format!("{name} is \"{text:.40}\"; expected a non-negative integer"))
        };
        match self {
            Self::TopK => config.sampling.top_k = parse_integer()?.try_into()?,
            Self::MaxTokens => config.sampling.max_tokens = parse_integer()?.try_into()?,
            Self::Temperature => config.sampling.temperature = number::parse(text)?,
            Self::TopP => config.sampling.top_p = number::parse(text)?,
            Self::RepetitionPenalty => {
                let repetition_penalty = number::parse(text)?;
                config.edit_context(|context| context.repetition_penalty = repetition_penalty);
            }
            Self::Seed => config.sampling.seed = parse_integer()?,
        }
        Ok(())
    }
}
