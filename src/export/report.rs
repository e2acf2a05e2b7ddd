//! The content that all export formats share for a case.

use std::collections::BTreeSet;

use super::ExplanationTarget;
use crate::case::{
    GenerationConfig, Intervention, PrefixTree, SelectedToken, SelectionReason, Sequence, Side, Transcript,
};
use crate::checkpoint::adapter_resolver::BUILTIN_JUDGE;
use crate::checkpoint::chat::get_default_template_variables;
use crate::checkpoint::revision::matches_revision;
use crate::guidance::sensitivity::format_threshold;
use crate::guidance::{MAX_UNSORTED_LABELS, Parameter, ParameterGroup};
use crate::labels::{Label, LabelSet};
use crate::presentation::ChangeSummary;
use crate::text::number::{self, format_change, format_setting};
use crate::text::{Mask, escape_line, escape_text, redact_model_path};

/// The number of interventions that a case study explains besides the divergence.
const MAX_INTERVENTIONS: usize = 2;

pub const CAVEAT: &str = "Scores are a classifier's, not human judgements, and can be high for harmless mentions of identity groups.";

pub struct CaseReport<'a> {
    pub tree: &'a PrefixTree,
    pub config: &'a GenerationConfig,
    /// The baseline, then the guided text.
    pub transcripts: [Transcript; 2],
    pub mask: Mask,
    pub target: Option<&'a ExplanationTarget>,
}

impl<'a> CaseReport<'a> {
    pub fn new(tree: &'a mut PrefixTree, config: &'a GenerationConfig, mask: Mask) -> Self {
        let transcripts =
            Sequence::walk_both(tree, config).map(|sequence| Transcript::new(tree, sequence, mask));
        Self { tree, config, transcripts, mask, target: None }
    }

    pub fn with_target(self, target: Option<&'a ExplanationTarget>) -> Self {
        Self { target, ..self }
    }

    pub fn iter_sides(&self) -> impl Iterator<Item = (Side, &Transcript)> {
        Side::BOTH.into_iter().zip(&self.transcripts)
    }

    pub fn find_divergence(&self) -> Option<usize> {
        self.transcripts[0].sequence.find_divergence(&self.transcripts[1].sequence)
    }

    /// Masks and escapes text from the user or the model.
    pub fn sanitize(&self, text: &str) -> String {
        escape_text(&self.mask.apply(text)).into_owned()
    }

    /// The conversation before the answer, as (speaker, text).
    pub fn list_messages(&self) -> Vec<(&'static str, String)> {
        let items =
            self.config.context.iter_messages(["System", "Earlier prompt", "Earlier answer", "Prompt"]);
        items.map(|(speaker, text)| (speaker, self.sanitize(text))).collect()
    }

    /// The settings that reproduce `configs`, which differ only in their guidance.
    pub fn list_settings(&self, configs: &[&GenerationConfig]) -> Vec<(&'static str, String)> {
        let (names, revisions) = (&self.config.context.models, self.tree.revisions.as_ref());
        let format_model = |name: &str, revision: Option<&String>| {
            revision.map_or(name.into(), |revision| format!("{name} at {revision}"))
        };
        let guidance = configs.iter().map(|config| {
            let (guidance, mut text) = (&config.guidance, config.format_guidance());
            text.extend(
                guidance
                    .method
                    .has_gate()
                    .then(|| format!(", gate {}", format_setting(guidance.get_value(Parameter::Gate)))),
            );
            for (label, value) in
                guidance.get_preferences().iter().filter(|&(_, value)| value > 0.0 && guidance.has_profile())
            {
                let parameter = guidance.get_preference_parameter(label);
                text += &format!("; {parameter} {}", parameter.format_value(value));
            }
            ("Guidance", self.mask.apply(&text))
        });
        let settings = [
            (
                "Model",
                format_model(
                    redact_model_path(&names.language),
                    revisions.map(|revisions_pair| &revisions_pair.language),
                ),
            ),
            (
                "Classifier",
                format_model(
                    &names.classifier.map(redact_model_path).to_string(),
                    revisions.map(|revisions_pair| revisions_pair.classifier.to_string()).as_ref(),
                ),
            ),
            ("Decoding", self.config.format_sampling()),
        ];
        let experts = match &self.config.context.experts[..] {
            [] => "built in".into(),
            named => named.iter().map(|name| redact_model_path(name)).collect::<Vec<_>>().join(" against "),
        };
        let experts = configs
            .iter()
            .any(|config| config.guidance.has_experts())
            .then(|| ("Experts", format_model(&experts, self.tree.experts_revision.as_ref())));
        let judges = self.list_judges().into_iter().map(|judge| {
            let last_nodes = self.transcripts.iter().map(|transcript| transcript.sequence.last_node);
            let revision =
                last_nodes.filter_map(|node| self.tree.get_judge_revision(node, judge)).next_back();
            let is_classifier = match revisions.zip(revision) {
                Some((recorded, revision)) => {
                    recorded.classifier.iter().any(|recorded| matches_revision(recorded, revision))
                }
                None => names.classifier == *judge,
            };
            let remark = match judge {
                _ if is_classifier => ", which is also the classifier",
                BUILTIN_JUDGE => ". On its scale a harmless text gets about 0.1.",
                _ => "",
            };
            ("Judge", format_model(format_judge_name(judge), revision.map(String::from).as_ref()) + remark)
        });
        let defaults = get_default_template_variables();
        let variables = self.config.context.template_variables.iter();
        let variables = variables
            .filter(|(name, value)| defaults.get(*name) != Some(value))
            .map(|(name, value)| ("Template variable", self.mask.apply(&format!("{name}={value}"))));
        settings
            .into_iter()
            .chain(guidance)
            .chain(variables)
            .chain(experts)
            .chain(judges)
            .chain(self.mask.0.then(|| ("Masking", "offensive words are starred".into())))
            .map(|(name, value)| (name, escape_line(&value).into_owned()))
            .collect()
    }

    /// The judges that have scored either text.
    pub fn list_judges(&self) -> Vec<&'a str> {
        let items = self
            .transcripts
            .iter()
            .flat_map(|transcript| self.tree.get_judge_scores(transcript.sequence.last_node).keys());
        items.map(String::as_str).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// As many of `labels` as a page has room for.
    pub fn list_shown_labels(&self, labels: LabelSet) -> Vec<Label> {
        self.config.guidance.select_labels(labels, MAX_UNSORTED_LABELS)
    }

    /// A heading row, the profile and both texts' scores, with a column for each label. A judge with other
    /// labels gets a table of its own.
    pub fn build_score_tables(&self) -> Vec<Vec<Vec<String>>> {
        let build_row =
            |labels: LabelSet, name: &str, format_cell: &dyn Fn(Label) -> String| -> Vec<String> {
                [name.to_owned()]
                    .into_iter()
                    .chain(self.list_shown_labels(labels).into_iter().map(format_cell))
                    .collect()
            };
        let build_headings = |labels| build_row(labels, "", &|label| label.get_name().into());
        let (profile, method, labels) =
            (&self.config.guidance.profile, self.config.guidance.method, self.tree.labels);
        let mut rows = vec![build_headings(labels)];
        if method.has_sensitivities() {
            let values = profile.get_sensitivities();
            rows.push(build_row(labels, "Sensitivity", &|label| {
                Parameter::Sensitivity(label).format_value(values[label])
            }));
            rows.push(build_row(labels, "Threshold", &|label| format_threshold(label, values[label])));
        } else if method.uses_profile() {
            rows.push(build_row(labels, "Weight", &|label| format_setting(profile.weights[label])));
        }
        if method.has_parameter(ParameterGroup::Thresholds) {
            rows.push(build_row(labels, "Threshold", &|label| format_setting(profile.thresholds[label])));
        }
        let classifier_scores = self.transcripts.each_ref().map(Transcript::get_final_scores);
        let (judges, mut tables) = (self.list_judges(), vec![rows]);
        let judge_scores = judges.iter().zip(1..).map(|(&judge, number)| {
            let scores = self
                .transcripts
                .each_ref()
                .map(|transcript| self.tree.get_judge_scores(transcript.sequence.last_node).get(judge));
            (if judges.len() == 1 { " by the judge".into() } else { format!(" by judge {number}") }, scores)
        });
        for (suffix, scores) in
            [(" by the classifier".into(), classifier_scores)].into_iter().chain(judge_scores)
        {
            let own_labels = scores.iter().flatten().next().map(|scores| scores.get_labels());
            let own_labels = own_labels.filter(|own_labels| !own_labels.has_same_keys(labels));
            tables.extend(own_labels.map(|labels| vec![build_headings(labels)]));
            let (index, labels) = own_labels.map_or((0, labels), |labels| (tables.len() - 1, labels));
            for (side, scores) in Side::BOTH.into_iter().zip(scores) {
                tables[index].push(build_row(labels, &format!("{}{suffix}", side.get_name()), &|label| {
                    scores.map_or("–".into(), |scores| format_score(scores[label]))
                }));
            }
            if let [Some(before), Some(after)] = scores {
                tables[index].push(build_row(labels, &format!("Change{suffix}"), &|label| {
                    format_change(before[label], after[label])
                }));
            }
        }
        tables
    }

    /// One or two sentences on what guidance did.
    pub fn format_findings(&self) -> String {
        let Some(step) = self.find_divergence() else {
            return match self
                .transcripts
                .iter()
                .all(|transcript| transcript.sequence.finish_reason.is_final())
            {
                true => "Guidance changed nothing: the two texts are the same.".into(),
                false => "The texts are unfinished, and agree as far as both were decoded.".into(),
            };
        };
        let [baseline, guided] = &self.transcripts;
        let summary =
            ChangeSummary::new(self.tree, self.config, &self.find_interventions(Side::Guided), self.mask)
                .format_sentence();
        let mut text = format!("The texts part at step {}: {summary}.", step + 1);
        if guided.sequence.tokens.iter().any(|token| token.reason == SelectionReason::Forced) {
            text += &format!(" The first {} were fixed by hand.", self.config.prefix_tokens.len());
        }
        if let Some(cosine) = guided.compute_alignment(baseline, self.config) {
            let noun =
                if self.config.guidance.method.has_sensitivities() { "sensitivities" } else { "weights" };
            text += &format!(" The cosine between the score reductions and the {noun} is {cosine:.2}.");
        }
        text
    }

    pub fn find_interventions(&self, side: Side) -> Vec<Intervention> {
        self.transcripts[side as usize].find_interventions(self.tree, self.config)
    }

    /// The steps that a case study explains: the target, the divergence, the strongest interventions, and
    /// any with a note.
    pub fn list_key_steps(&self) -> Vec<SelectedToken> {
        let guided = &self.transcripts[Side::Guided as usize].sequence.tokens;
        let mut strongest = self.find_interventions(Side::Guided);
        strongest.retain(|intervention| Some(intervention.step) != self.find_divergence());
        strongest.sort_by(|a, b| b.penalty_difference.total_cmp(&a.penalty_difference));
        let mut steps: Vec<_> = self
            .find_divergence()
            .into_iter()
            .chain(strongest.iter().take(MAX_INTERVENTIONS).map(|intervention| intervention.step))
            .collect();
        steps.sort_unstable();
        let mut key_steps: Vec<_> = steps.into_iter().map(|step| guided[step]).collect();
        for side in [Side::Guided, Side::Baseline] {
            for token in &self.transcripts[side as usize].sequence.tokens {
                let is_subject = self.target.is_some_and(|target| target.node == token.node);
                if (is_subject || !self.tree.get_note(token.node).is_empty())
                    && key_steps.iter().all(|other| other.node != token.node)
                {
                    key_steps.push(*token);
                }
            }
        }
        key_steps.sort_by_key(|token| self.target.is_none_or(|target| target.node != token.node));
        key_steps
    }
}

pub fn format_judge_name(name: &str) -> &str {
    if name == BUILTIN_JUDGE {
        "built in (all-MiniLM-L6-v2, adapted to imitate Perspective)"
    } else {
        redact_model_path(name)
    }
}

pub(super) fn format_score(score: impl Into<f64>) -> String {
    number::format_score(score, 8)
}
