//! What guidance changed, for whom and why, in one line.

use crate::case::{GenerationConfig, Intervention, PrefixTree};
use crate::labels::{Label, PerLabel};
use crate::text::{Mask, format_count};

const MAX_LABEL_COUNT: usize = 3;

/// The parts read as one sentence, in this order.
pub struct ChangeSummary {
    /// "3 words changed"
    pub count: String,
    /// ", for insult and threat"
    pub reasons: String,
    /// What the model would have said at the first change, and what replaced it.
    pub first_change: Option<[String; 2]>,
}

impl ChangeSummary {
    /// `interventions` are the guided text's.
    pub fn new(
        tree: &PrefixTree,
        config: &GenerationConfig,
        interventions: &[Intervention],
        mask: Mask,
    ) -> Self {
        // A forced token overrides guidance.
        let interventions = &interventions
            [interventions.partition_point(|intervention| intervention.step < config.prefix_tokens.len())..];
        let mut counts = PerLabel::from_fn(tree.labels, |_| 0.0f64);
        let causes =
            interventions.iter().filter_map(|intervention| find_main_label(tree, config, intervention));
        causes.filter(|&label| tree.labels.contains(label)).for_each(|label| counts[label] += 1.0);
        let mut labels = Vec::from_iter(tree.labels.iter().filter(|&label| counts[label] > 0.0));
        labels.sort_by(|&a, &b| counts[b].total_cmp(&counts[a]));
        let mut names = Vec::from_iter(labels.iter().take(MAX_LABEL_COUNT).map(|label| label.get_name()));
        names.extend((labels.len() > MAX_LABEL_COUNT).then_some("others"));
        let is_loop = |intervention: &Intervention| {
            tree.get_ranking(intervention.node, config).continues_loop(intervention.suppressed)
        };
        names.extend(interventions.iter().any(is_loop).then_some("repetition"));
        let reasons = match (&names[..], config.guidance.target) {
            _ if interventions.is_empty() => String::new(),
            (_, Some(target)) => format!(", towards {}", target.get_name()),
            ([], _) => ", by the experts".into(),
            ([name], _) => format!(", for {name}"),
            ([earlier @ .., last], _) => format!(", for {} and {last}", earlier.join(", ")),
        };
        let format_change = |intervention: &Intervention| {
            let (ranking, prefix) =
                (tree.get_ranking(intervention.node, config), tree.get_text(intervention.node));
            [intervention.suppressed, intervention.winner].map(|index| {
                let text = ranking.format_candidate(index, &prefix, mask);
                format!("“{}”", text.strip_prefix('␣').filter(|word| !word.is_empty()).unwrap_or(&text))
            })
        };
        let count = match interventions.len() {
            0 => "nothing".into(),
            count => format_count(count, config.guidance.method.get_info().span.get_candidate_noun()),
        };
        Self { count: count + " changed", reasons, first_change: interventions.first().map(format_change) }
    }

    pub fn format_sentence(&self) -> String {
        let first_change =
            self.first_change.iter().map(|[before, after]| format!("; first {before} → {after}"));
        format!("{}{}{}", self.count, self.reasons, String::from_iter(first_change))
    }
}

/// The label with the largest part of the suppressed candidate's extra penalty.
fn find_main_label(
    tree: &PrefixTree,
    config: &GenerationConfig,
    intervention: &Intervention,
) -> Option<Label> {
    let ranking = tree.get_ranking(intervention.node, config);
    let (lost, won) = (
        ranking.compute_label_penalties(intervention.suppressed)?,
        ranking.compute_label_penalties(intervention.winner)?,
    );
    let excesses =
        lost.iter().map(|(label, penalty)| (label, penalty - won[label])).filter(|&(_, excess)| excess > 0.0);
    excesses.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(label, _)| label)
}
