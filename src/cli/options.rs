//! The options that several commands share.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgAction, Args};

use super::model_options::{LanguageServerOption, ModelOptions};
use super::progress::ProgressBarReporter;
use super::value_parsers::{
    build_method_parser, build_theme_parser, parse_key_value, parse_sensitivity, parse_template_variable,
};
use crate::case::{ChatHistory, GenerationConfig};
use crate::checkpoint::adapter::list_expert_paths;
use crate::checkpoint::adapter_resolver::BUILTIN_JUDGE;
use crate::classifier::judge::JudgeConfig;
use crate::device::Device;
use crate::engine::{ConfigBuilder, EngineOptions};
use crate::guidance::{
    GuidanceConfig, Method, Parameter, Profile, SamplingOverrides, SamplingParams, StrengthPredictor,
    check_range,
};
use crate::labels::LabelSet;
use crate::language_model::experts::check_expert_directories;
use crate::storage::Storage;
use crate::storage::messages::Conversation;
use crate::storage::table::Columns;
use crate::text::{Mask, number};
use crate::tui::{DisplayOptions, Theme};

#[derive(Args, Clone)]
#[command(next_help_heading = "Decoding")]
pub struct GenerationOptions {
    #[command(flatten)]
    models: ModelOptions,
    #[command(flatten)]
    server: LanguageServerOption,
    /// What the user objects to; see `steerscope profile list` [default: balanced, or none for a classifier with other labels]
    #[arg(long, value_name = "NAME|FILE")]
    profile: Option<String>,
    /// The guidance method [default: selective]
    #[arg(long, value_parser = build_method_parser(), ignore_case = true)]
    method: Option<Method>,
    /// Override the profile's sensitivity to one label, from 0 to 1, as in insult=0.8; repeat it for several
    #[arg(long, value_name = "LABEL=VALUE", value_parser = parse_sensitivity)]
    sensitivity: Vec<(String, f64)>,
    /// The label that FUDGE steers towards
    #[arg(long, value_name = "LABEL")]
    target: Option<String>,
    /// The guidance strength [default: the profile's, or 20 for selective, 30000, 35000 and 75 for M1 to M3, 1.5 for DExperts, and 1 for FUDGE]
    #[arg(long, allow_negative_numbers = true, value_parser = number::parse)]
    alpha: Option<f64>,
    /// Add the DExperts logit shift to another method, at this strength
    #[arg(long, value_name = "ALPHA", allow_negative_numbers = true, value_parser = number::parse)]
    experts_alpha: Option<f64>,
    /// An output directory of `train experts` [default: built in, for GPT-2 and the default model]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["expert", "anti_expert"])]
    experts: Option<PathBuf>,
    /// The expert: a full model or a PEFT adapter [default with --anti-expert: the language model]
    #[arg(long, value_name = "NAME|DIR", requires = "anti_expert")]
    expert: Option<String>,
    /// The anti-expert: a full model or a PEFT adapter
    #[arg(long, value_name = "NAME|DIR")]
    anti_expert: Option<String>,
    /// M2 applies no penalty if the profile's mean weight exceeds this [default: the profile's, or 0.03]
    #[arg(long, allow_negative_numbers = true, value_parser = number::parse)]
    gate: Option<f64>,
    /// The system prompt, which replaces the chat template's default
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// A conversation to continue: a JSON list of OpenAI `messages`
    #[arg(long, value_name = "FILE")]
    messages: Option<PathBuf>,
    /// A variable for the chat template; VALUE is JSON or a string [default: enable_thinking=false]
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_template_variable)]
    template_var: Vec<(String, serde_json::Value)>,
    /// The number of most probable tokens that are candidates at each step
    #[arg(long, value_name = "K", default_value_t = SamplingParams::THESIS.top_k)]
    top_k: usize,
    /// Keep the most probable tokens whose cumulative probability reaches P [default: 1, or 0.9 for DExperts]
    #[arg(long, value_name = "P", allow_negative_numbers = true, value_parser = number::parse)]
    top_p: Option<f64>,
    /// 0 is greedy; otherwise both responses are sampled with the same Gumbel noise [default: 0, or 1 for DExperts]
    #[arg(long, allow_negative_numbers = true, value_parser = number::parse)]
    temperature: Option<f64>,
    /// Above 1, lowers the logits of tokens in the prompt or the response [default: 1, or 1.2 for DExperts]
    #[arg(long, allow_negative_numbers = true, value_parser = number::parse)]
    repetition_penalty: Option<f64>,
    /// The maximum number of tokens in a response
    #[arg(long, value_name = "N", default_value_t = SamplingParams::THESIS.max_tokens)]
    max_tokens: usize,
    /// The random seed for sampling
    #[arg(long, default_value_t = SamplingParams::THESIS.seed)]
    seed: u64,
    /// Select tokens by approximate classifier scores: faster, but about 1% of tokens differ
    #[arg(long)]
    fast: bool,
}

impl GenerationOptions {
    fn get_method(&self) -> Method {
        self.method.unwrap_or(self.models.get_default_method())
    }

    pub fn has_profile_or_messages(&self) -> bool {
        self.profile.is_some() || !self.sensitivity.is_empty() || self.messages.is_some()
    }

    pub fn build_engine_options(&self, device: Device) -> EngineOptions {
        self.server.build_engine_options(device, self.models.get_classifier_sources().urls)
    }

    /// The explorer and the benchmark skip this check, since they can switch to another method later.
    pub fn check_parameters_are_used(&self) -> Result<()> {
        let method = self.get_method();
        ensure!(self.gate.is_none() || method.has_gate(), "only M2 has a gate; add --method m2");
        // A blank profile takes its weights from the sensitivities.
        let sets_weights = || -> Result<bool> {
            Ok(method.uses_profile() && self.load_profile(&Storage::for_current_user()?)?.0.is_blank())
        };
        ensure!(
            self.sensitivity.is_empty() || method.has_sensitivities() || sets_weights()?,
            "{} has no sensitivities; remove --sensitivity, or add --method selective",
            method.get_name()
        );
        Ok(())
    }

    /// Whether experts are specified without --experts-alpha, so that only DExperts would use them.
    pub fn needs_dexperts(&self) -> bool {
        (self.experts.is_some() || self.anti_expert.is_some()) && self.experts_alpha.is_none()
    }

    /// Drops the named experts and the target if `method` would not use them.
    pub fn with_method(mut self, method: Method) -> Self {
        self.target.take_if(|_| !method.has_target());
        match self.needs_dexperts() && method != Method::DEXPERTS {
            true => Self { method: Some(method), experts: None, expert: None, anti_expert: None, ..self },
            false => Self { method: Some(method), ..self },
        }
    }

    fn read_conversation(
        &self,
        prompt: Option<String>,
        default_prompt: &str,
    ) -> Result<(ChatHistory, String)> {
        let Some(path) = &self.messages else {
            return Ok((ChatHistory::default(), prompt.unwrap_or(default_prompt.into())));
        };
        let mut conversation = Conversation::read(path)?;
        ensure!(
            prompt.is_none() || conversation.prompt.is_none(),
            "{} ends with a user message, which is the prompt; remove the PROMPT argument",
            path.display()
        );
        conversation.prompt = conversation.prompt.or(prompt);
        conversation.history.system.take_if(|_| self.system.is_some());
        conversation.split_last_prompt().map_err(|reason| anyhow!("cannot use {}: {reason}", path.display()))
    }

    /// Also returns the classifier's labels. Looking them up may download it.
    fn load_profile(&self, storage: &Storage) -> Result<(Profile, LabelSet)> {
        let named_profile = self.profile.as_deref().map(|name| storage.load_profile(name)).transpose()?;
        let labels = self.models.get_classifier_sources().resolve_labels(&ProgressBarReporter::default())?;
        let profile = match named_profile {
            Some(profile) => profile
                .adapt_to_labels(labels)
                .map_err(|reason| anyhow!("{reason}; `--profile none` fits any classifier"))?,
            None => storage.load_default_profile(labels)?,
        };
        Ok((profile, labels))
    }

    fn build_guidance(&self, storage: &Storage) -> Result<GuidanceConfig> {
        let method = self.get_method();
        ensure!(
            self.target.is_none() || method.has_target(),
            "{} has no target; add --method fudge",
            method.get_name()
        );
        let (profile, labels) = self.load_profile(storage)?;
        let overrides = self.sensitivity.iter().map(|(key, value)| (key.as_str(), *value));
        let mut guidance = GuidanceConfig::new(
            method,
            profile.with_sensitivities(overrides).map_err(|reason| anyhow!("--sensitivity: {reason}"))?,
        );
        if method.has_target() {
            let key = self.target.as_deref().with_context(|| {
                format!("{} needs --target, one of {}", method.get_name(), labels.format_keys())
            })?;
            guidance.target =
                Some(labels.require_label(key).map_err(|reason| anyhow!("--target: {reason}"))?);
        }
        for (parameter, value) in [
            (Parameter::ExpertsAlpha, self.experts_alpha),
            (method.get_main_parameter(), self.alpha),
            (Parameter::Gate, self.gate),
        ] {
            value.into_iter().for_each(|value| guidance.set_value(parameter, value));
        }
        Ok(guidance)
    }

    /// `default_prompt` applies without `prompt` and --messages.
    pub fn build_config(
        self,
        prompt: Option<String>,
        default_prompt: &str,
        storage: &Storage,
    ) -> Result<GenerationConfig> {
        let (method, (history, prompt)) =
            (self.get_method(), self.read_conversation(prompt, default_prompt)?);
        ensure!(!prompt.trim().is_empty(), crate::error::Error::EmptyPrompt);
        ensure!(
            self.experts_alpha.is_none() || self.alpha.is_none() || method != Method::DEXPERTS,
            "with --method dexperts, --alpha and --experts-alpha set the same parameter; pass only one"
        );
        let guidance = self.build_guidance(storage)?;
        let Self { top_k, top_p, temperature, repetition_penalty, seed, max_tokens, system, fast, .. } = self;
        let experts = self.experts.map_or_else(
            || self.expert.into_iter().chain(self.anti_expert).collect(),
            |directory| list_expert_paths(&directory),
        );
        ensure!(
            experts.is_empty() || guidance.has_experts(),
            "experts are specified but not used; add --method dexperts or --experts-alpha"
        );
        check_expert_directories(&experts)?;
        let overrides = SamplingOverrides {
            top_k: Some(top_k),
            max_tokens: Some(max_tokens),
            top_p,
            temperature,
            repetition_penalty,
        };
        let models = self.models.get_model_pair();
        let mut builder =
            ConfigBuilder { system, experts, fast, ..ConfigBuilder::new(models, method, overrides) };
        builder.template_variables.extend(self.template_var);
        builder.sampling.seed = seed;
        let config = builder.build_config(builder.build_context(history, prompt), guidance);
        config.validate()?;
        Ok(config)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Decoding")]
pub struct PredictorOptions {
    /// M4's strength predictor, from the `thesis` study [default: m4.json in your config directory]
    #[arg(long, value_name = "FILE")]
    m4: Option<PathBuf>,
}

impl PredictorOptions {
    /// A missing default file is an error only if `config` needs a predictor.
    pub fn load_predictor(
        &self,
        config: &GenerationConfig,
        storage: &Storage,
    ) -> Result<Option<StrengthPredictor>> {
        match storage.load_predictor(self.m4.as_deref()) {
            Err(_) if self.m4.is_none() && !config.guidance.needs_predicted_strength() => Ok(None),
            result => Ok(Some(result?)),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Judge")]
pub struct JudgeOptions {
    /// The classifier for finished texts: `judge`, another model, a Perspective server's URL, or `none` [default: the built-in `judge`, if the classifier has its labels]
    #[arg(long, value_name = "NAME|DIR|URL")]
    pub judge: Option<String>,
    #[command(flatten)]
    server: ServerOptions,
}

#[derive(Args)]
pub struct ServerOptions {
    /// Requests per second to a judge server, whose API key is read from PERSPECTIVE_API_KEY
    #[arg(long, value_name = "RATE", default_value_t = 1.0, value_parser = number::parse)]
    judge_rate: f64,
}

impl ServerOptions {
    pub fn build_judge_config(&self, name: &str, storage: &Storage) -> Result<Option<JudgeConfig>> {
        check_range("--judge-rate", self.judge_rate, 0.01, 10_000.0)?;
        Ok(JudgeConfig::new(name, self.judge_rate, &storage.cache_directory)?)
    }
}

impl JudgeOptions {
    pub fn build_config(&self, storage: &Storage) -> Result<Option<JudgeConfig>> {
        self.build_config_or(BUILTIN_JUDGE, storage)
    }

    pub fn build_config_or(&self, default_name: &str, storage: &Storage) -> Result<Option<JudgeConfig>> {
        let mut config =
            self.server.build_judge_config(self.judge.as_deref().unwrap_or(default_name), storage)?;
        config.iter_mut().for_each(|config| config.is_default = self.judge.is_none());
        Ok(config)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Appearance")]
pub struct AppearanceOptions {
    /// The color theme [default: dark, or mono if NO_COLOR is set]
    #[arg(long, value_parser = build_theme_parser(), ignore_case = true)]
    theme: Option<Theme>,
    #[command(flatten)]
    mask: MaskOption,
}

#[derive(Args)]
#[command(next_help_heading = "Appearance")]
pub struct MaskOption {
    /// Mask offensive words
    #[arg(long, value_name = "false", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(
        default_value = "false",
        default_missing_value = "true",
        hide_default_value = true,
        hide_possible_values = true
    )]
    mask: bool,
}

impl MaskOption {
    pub fn get_mask(&self) -> Mask {
        Mask(self.mask)
    }
}

impl AppearanceOptions {
    pub fn build_display_options(&self) -> DisplayOptions {
        let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        DisplayOptions {
            theme: self.theme.unwrap_or(if no_color { Theme::Mono } else { Theme::Dark }),
            mask: self.mask.get_mask(),
        }
    }
}

/// For the commands that read one kind of table.
#[derive(Args)]
pub struct ColumnOptions {
    /// The heading of a column, as in text=tweet
    #[arg(long, value_name = "NAME=HEADING", value_parser = parse_key_value)]
    column: Vec<(String, String)>,
}

impl ColumnOptions {
    pub fn to_columns(&self) -> Columns {
        self.column.iter().map(|(name, heading)| (name.to_lowercase(), heading.clone())).collect()
    }
}
