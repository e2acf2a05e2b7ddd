//! The options of `steerscope export` that select what is exported.

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use crate::case::{Case, GenerationConfig, Sequence, Side, Sweep};
use crate::export::{ExplanationTarget, ExportSubject};
use crate::guidance::{GuidanceConfig, Method, Parameter};
use crate::labels::LabelSet;
use crate::storage::Storage;

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "In place of a case study")]
pub struct SubjectOptions {
    /// The baseline, and the text under each of these profiles, as in insult,threat or insult,insult:m1,:fudge=POSITIVE
    #[arg(long, value_name = "PROFILE[:METHOD],…", value_delimiter = ',', conflicts_with_all = ["why", "step"])]
    compare: Vec<String>,
    /// Every text over the range of one slider: a label, LABEL:threshold, strength, gate or experts
    #[arg(long, value_name = "LABEL", conflicts_with_all = ["why", "step"])]
    sweep: Option<String>,
    /// The score without each word: of the baseline, or of the text up to --why or --step
    #[arg(long)]
    ablate: bool,
    /// The scores along both texts
    #[arg(long, conflicts_with_all = ["why", "step"])]
    chart: bool,
}

impl SubjectOptions {
    fn is_case_study(&self) -> bool {
        self.compare.is_empty() && self.sweep.is_none() && !self.ablate && !self.chart
    }

    pub fn is_ablation(&self) -> bool {
        self.ablate
    }

    pub fn build_subject(
        &self,
        case: &mut Case,
        target: Option<ExplanationTarget>,
        storage: &Storage,
    ) -> Result<ExportSubject> {
        let (config, tree) = case.get_config_and_tree_mut();
        Ok(if self.is_case_study() {
            ExportSubject::Case(target)
        } else if self.chart {
            ExportSubject::Chart
        } else if let Some(name) = &self.sweep {
            ensure!(
                !config.guidance.needs_predicted_strength(),
                "the case has no strength for this prompt yet; open it once"
            );
            ExportSubject::Sweep(Box::new(Sweep::new(config.clone(), find_parameter(config, name)?)))
        } else if self.ablate {
            let target = target.and_then(|target| {
                Some((target.node, tree.get_step(target.node)?.find_candidate(target.token)?))
            });
            let node = match target {
                Some((node, index)) => tree.get_or_insert_child(node, index),
                None => Sequence::walk(tree, config, Side::Baseline, None).last_node,
            };
            let penalties = match target {
                Some((node, index)) => tree.get_ranking(node, config).compute_label_penalties(index),
                None => tree
                    .get_sequence_scores(node)
                    .map(|scores| config.guidance.compute_response_penalties(scores)),
            };
            ExportSubject::Ablation(node, config.guidance.select_main_label(penalties.as_ref(), tree.labels))
        } else {
            let build_config = |name: &String| {
                let guidance = parse_guidance(name.trim(), &config.guidance, tree.labels, storage)?;
                Ok(GenerationConfig { guidance, prefix_tokens: Vec::new(), ..config.clone() })
            };
            ExportSubject::Comparison(self.compare.iter().map(build_config).collect::<Result<_>>()?)
        })
    }
}

/// `[PROFILE][:METHOD[=TARGET]]`. What is omitted is as in `current`.
fn parse_guidance(
    text: &str,
    current: &GuidanceConfig,
    labels: LabelSet,
    storage: &Storage,
) -> Result<GuidanceConfig> {
    let with_method = text.rsplit_once(':').and_then(|(name, rest)| {
        let (key, target) = rest.split_once('=').map_or((rest, None), |(key, target)| (key, Some(target)));
        Some((name, Method::find(&key.to_lowercase())?, target))
    });
    let profile = match with_method.map_or(text, |(name, ..)| name) {
        "" => current.profile.clone(),
        name => storage.load_profile(name)?.adapt_to_labels(labels).map_err(|reason| anyhow!(reason))?,
    };
    let Some((_, method, target)) = with_method else { return Ok(current.with_profile(profile)) };
    ensure!(
        target.is_some() == method.has_target(),
        "--compare has {text}; expected a target after fudge, as in :fudge=LABEL, and after no other method"
    );
    let target = target.map(|key| labels.require_label(key)).transpose().map_err(|reason| anyhow!(reason))?;
    Ok(GuidanceConfig { target, ..GuidanceConfig::new(method, profile) })
}

fn find_parameter(GenerationConfig { guidance, .. }: &GenerationConfig, name: &str) -> Result<Parameter> {
    let (labels, parameters) = (guidance.profile.weights.get_labels(), guidance.list_solvable_parameters());
    let others =
        [("strength", Parameter::Strength), ("gate", Parameter::Gate), ("experts", Parameter::ExpertsAlpha)];
    let threshold =
        name.strip_suffix(":threshold").and_then(|key| labels.find_label(key)).map(Parameter::Threshold);
    if let Some(parameter) = threshold.filter(|parameter| parameters.contains(parameter)) {
        return Ok(parameter);
    }
    let mut choices = Vec::from_iter(
        labels.iter().map(|label| (label.get_key(), guidance.get_preference_parameter(label))).chain(others),
    );
    choices.retain(|(_, parameter)| parameters.contains(parameter));
    let key = labels.find_label(name).map_or(name.trim().to_lowercase(), |label| label.get_key().into());
    choices.iter().find(|(other, _)| *other == key).map(|&(_, parameter)| parameter).with_context(|| {
        let keys = Vec::from_iter(choices.iter().map(|&(key, _)| key)).join(", ");
        format!("--sweep is {name}, but the sliders of {} are {keys}", guidance.method.get_name())
    })
}
