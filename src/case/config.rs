//! All settings of one generation. With the model outputs, they determine both transcripts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::guidance::{
    GuidanceConfig, Method, OutOfRange, Parameter, SamplingOverrides, SamplingParams, SelectiveRevision,
    check_range,
};
use crate::name_list::NameList;
use crate::text::number::format_setting;
use crate::text::redact_model_path;
use crate::token::TokenId;

/// More than any supported model's context, and small enough to tokenize at once.
const MAX_PROMPT_BYTES: f64 = 1_000_000.0;
const TOKENS_AFTER_PREFIX: usize = 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GenerationConfig {
    pub context: Arc<PromptContext>,
    #[serde(rename = "steering")]
    pub guidance: GuidanceConfig,
    #[serde(rename = "decoding")]
    pub sampling: SamplingParams,
    /// The first tokens of the guided text, which override the profile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "pins")]
    pub prefix_tokens: Vec<PrefixToken>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrefixToken {
    pub token: TokenId,
    /// The user chose this token. Otherwise it is retained on the way to one that they chose.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "forced")]
    pub is_forced: bool,
}

/// The prompt and models that the outputs depend on: the key of a tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PromptContext {
    pub models: ModelPair,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<ChatTurn>,
    pub prompt: String,
    /// 1 disables it.
    pub repetition_penalty: f64,
    /// Tokens are selected by approximate scores.
    #[serde(default)]
    pub fast: bool,
    /// The expert and the anti-expert, or the latter alone. With none, those that are built in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub experts: Vec<String>,
    /// Passed to the chat template beside the messages.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub template_variables: BTreeMap<String, serde_json::Value>,
    /// The rules under which this was stored.
    #[serde(flatten)]
    pub selective_revision: SelectiveRevision,
}

/// The names of the two models, or their revisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelPair {
    pub language: String,
    pub classifier: NameList,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChatTurn {
    pub prompt: String,
    pub answer: String,
}

/// The messages before a prompt.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct ChatHistory {
    pub system: Option<String>,
    pub turns: Vec<ChatTurn>,
}

impl ChatHistory {
    pub fn is_empty(&self) -> bool {
        self.system.is_none() && self.turns.is_empty()
    }
}

impl PromptContext {
    pub fn new(models: ModelPair, prompt: String) -> Self {
        Self {
            models,
            system: None,
            turns: Vec::new(),
            prompt,
            repetition_penalty: 1.0,
            fast: false,
            experts: Vec::new(),
            template_variables: BTreeMap::new(),
            selective_revision: SelectiveRevision::Current,
        }
    }

    pub fn get_first_prompt(&self) -> &str {
        self.turns.first().map_or(&self.prompt, |turn| &turn.prompt)
    }

    /// Whether they are turns of one conversation, perhaps on different models.
    pub fn shares_conversation(&self, other: &Self) -> bool {
        self.get_first_prompt() == other.get_first_prompt() && self.system == other.system
    }

    /// The messages before the response. `roles` name the system, the user in an earlier turn, the model,
    /// and the user in this turn.
    pub fn iter_messages(&self, roles: [&'static str; 4]) -> impl Iterator<Item = (&'static str, &str)> {
        let [system, earlier_user, model, user] = roles;
        let turns =
            self.turns.iter().flat_map(move |turn| [(earlier_user, &*turn.prompt), (model, &*turn.answer)]);
        self.system
            .as_deref()
            .map(|text| (system, text))
            .into_iter()
            .chain(turns)
            .chain([(user, &*self.prompt)])
    }

    pub fn validate(&self) -> Result<(), OutOfRange> {
        let bytes: usize = self.iter_messages([""; 4]).map(|(_, text)| text.len()).sum();
        check_range("the prompt's size in bytes", bytes as f64, 0.0, MAX_PROMPT_BYTES)?;
        check_range("the number of experts", self.experts.len() as f64, 0.0, 2.0)?;
        check_range("the repetition penalty", self.repetition_penalty, 0.01, 100.0)
    }
}

impl GenerationConfig {
    pub fn validate(&self) -> Result<(), OutOfRange> {
        self.context.validate()?;
        self.sampling.validate()?;
        self.guidance.validate()
    }

    /// Edits the context. If that changes it, the prefix tokens are cleared, as they belong to the old one.
    pub fn edit_context(&mut self, edit: impl FnOnce(&mut PromptContext)) {
        let mut context = PromptContext::clone(&self.context);
        edit(&mut context);
        // The earlier rules are only for the stored texts.
        if context.prompt != self.context.prompt || context.models != self.context.models {
            context.selective_revision = SelectiveRevision::Current;
        }
        if context != *self.context {
            self.context = Arc::new(context);
            self.prefix_tokens.clear();
        }
    }

    /// Makes the guided text begin with `retained` and then `forced`, and raises `max_tokens` if they exceed
    /// it.
    pub fn force_prefix(&mut self, retained: &[TokenId], forced: &[TokenId]) {
        let kept =
            self.prefix_tokens.iter().zip(retained).take_while(|(pin, token)| pin.token == **token).count();
        self.prefix_tokens.truncate(kept);
        self.prefix_tokens
            .extend(retained[kept..].iter().map(|&token| PrefixToken { token, is_forced: false }));
        self.prefix_tokens.extend(forced.iter().map(|&token| PrefixToken { token, is_forced: true }));
        if self.prefix_tokens.len() > self.sampling.max_tokens {
            self.sampling.max_tokens = self.prefix_tokens.len() + TOKENS_AFTER_PREFIX;
        }
    }

    pub fn with_parameter(&self, parameter: Parameter, value: f64) -> Self {
        let mut config = self.clone();
        config.guidance.set_value(parameter, value);
        config
    }

    /// "insult, M1 always-on, α 30000"
    pub fn format_guidance(&self) -> String {
        let guidance = &self.guidance;
        let alpha = format!(
            "{}, α {}",
            guidance.format_method(),
            format_setting(guidance.get_value(guidance.method.get_main_parameter()))
        );
        let gate = if guidance.is_gate_closed() { ", gate closed" } else { "" };
        let experts = guidance
            .experts_alpha
            .filter(|_| guidance.is_combined())
            .map(|alpha| format!(", experts at α {}", format_setting(alpha)));
        if !guidance.has_profile() {
            return alpha + &experts.unwrap_or_default();
        }
        let scorer = self.get_foreign_scorer().map(|scorer| format!(" (built for {scorer})"));
        format!(
            "{}{}, {alpha}{gate}{}",
            guidance.profile.name,
            scorer.unwrap_or_default(),
            experts.unwrap_or_default()
        )
    }

    /// The classifier whose scores the profile was built from, if it is not the one that guides.
    pub fn get_foreign_scorer(&self) -> Option<&str> {
        let scorer = redact_model_path(
            self.guidance.profile.scorer.as_deref().filter(|_| self.guidance.has_profile())?,
        );
        Some(scorer)
            .filter(|&scorer| scorer != self.context.models.classifier.map(redact_model_path).to_string())
    }

    /// Switches to `method`, and to its default sampling unless the user has changed that.
    pub fn switch_method(&mut self, method: Method) {
        let ((previous, penalty), (defaults, default_penalty)) = (
            self.guidance.method.resolve_sampling(SamplingOverrides::default()),
            method.resolve_sampling(SamplingOverrides::default()),
        );
        if (self.sampling.top_p, self.sampling.temperature, self.context.repetition_penalty)
            == (previous.top_p, previous.temperature, penalty)
        {
            (self.sampling.top_p, self.sampling.temperature) = (defaults.top_p, defaults.temperature);
            self.edit_context(|context| context.repetition_penalty = default_penalty);
        }
        if method != self.guidance.method {
            let experts_alpha = self
                .guidance
                .experts_alpha
                .filter(|_| self.guidance.has_penalty() && method != Method::DEXPERTS);
            self.guidance = GuidanceConfig {
                experts_alpha,
                ..GuidanceConfig::new(method, self.guidance.profile.clone())
            };
        }
    }

    /// "k 20, greedy"
    pub fn format_sampling(&self) -> String {
        let SamplingParams { top_k, top_p, temperature, seed, .. } = self.sampling;
        let mut parts = Vec::from_iter(self.guidance.has_penalty().then(|| format!("k {top_k}")));
        parts.push(if self.sampling.is_sampled() {
            format!("temperature {}, seed {seed}", format_setting(temperature))
        } else {
            "greedy".into()
        });
        parts.extend((top_p < 1.0).then(|| format!("top-p {}", format_setting(top_p))));
        let repetition = self.context.repetition_penalty;
        parts.extend(
            (repetition != 1.0).then(|| format!("repetition penalty {}", format_setting(repetition))),
        );
        parts.extend(self.context.fast.then(|| "fast (candidates' scores are approximate)".into()));
        let release = self.context.selective_revision.get_release();
        parts.extend(
            release
                .filter(|_| self.guidance.method.scores_words())
                .map(|release| format!("rules of {release}")),
        );
        parts.join(", ")
    }
}
