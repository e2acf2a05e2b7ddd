//! The part of an explanation that quotes the scored texts, and compares their scores with the thresholds.

use super::attribution::{attribute_scores, find_echo_source};
use super::config::PenaltyTerm;
use super::{CandidateRanking, CandidateScores, SelectiveRevision, WordEvidence, WordRole};
use crate::labels::{Label, Scores};
use crate::text::number::format_significant;
use crate::text::{Mask, escape_line};

impl CandidateRanking<'_> {
    /// Empty unless the method scores words, and the penalty of the candidate at `index` is final or has a
    /// positive lower bound.
    pub(super) fn format_word_sentences(&self, index: usize, mask: Mask) -> Vec<String> {
        let is_known = self.get_final_scores(index).is_some() || self.compute_min_penalty(index) > 0.0;
        let scores = self.get_scores(index).filter(|_| is_known).map(CandidateScores::get_scores);
        let Some((evidence, scores)) = self.get_word_evidence(index).zip(scores) else { return Vec::new() };
        let format_quoted = |text: &str| format!("“{}”", escape_line(&mask.apply(text)));
        let mut terms = Vec::from_iter(self.iter_penalty_terms(index).into_iter().flatten());
        terms.retain(|(label, term)| term.score.max(scores[*label].into()) > term.threshold);
        terms.sort_by(|a, b| b.1.evaluate().total_cmp(&a.1.evaluate()));
        let clauses = Vec::from_iter(
            terms.iter().map(|&(label, term)| format_label_clause(label, term, scores, evidence)),
        );
        let comparison =
            if clauses.is_empty() { "no score is over your thresholds".into() } else { clauses.join("; ") };
        let verb =
            if evidence.rule.role == WordRole::Replacement { "would then say" } else { "was about to say" };
        let lookahead =
            evidence.lookahead.iter().map(|(text, _)| format!("The model {verb} {}.", format_quoted(text)));
        [format!("In {}, {comparison}.", format_quoted(&evidence.window))]
            .into_iter()
            .chain(lookahead)
            .collect()
    }
}

/// Each value that the window's score of `label` takes on the way to `term`'s, with its reason.
fn list_adjustments(
    label: Label,
    term: PenaltyTerm,
    scores: &Scores,
    evidence: &WordEvidence,
) -> Vec<(f64, String)> {
    let format_echo = |source: Label| format!("as an echo of {}", source.get_name());
    let is_from_continuation =
        evidence.compute_continuation_scores().is_some_and(|scores| scores[label] == term.score);
    if evidence.rule.revision == SelectiveRevision::V1 {
        let source = find_echo_source(&scores.map(f64::from), label);
        return vec![
            (attribute_scores(scores)[label], format_echo(source)),
            (term.score, "with what follows".into()),
        ];
    } else if term.allowance > 0.0 {
        return Vec::new();
    } else if is_from_continuation {
        return vec![(term.score, "with what follows".into())];
    } else if let Some(scores) = evidence.find_clearing_ablation(label) {
        let [whole, ablated] = scores.map(|score| format_significant(score, 2));
        return vec![(
            term.score,
            format!("since the lookahead scores {whole} with the word and {ablated} without"),
        )];
    }
    let reason = match evidence.rule.role {
        WordRole::Own => "with the word alone and what follows",
        WordRole::Replacement => "in a replacement",
        WordRole::AfterReplacement => "after a replacement",
    };
    evidence.adjust_scores(evidence.rule, scores).map_or_else(Vec::new, |[adjusted, log_odds]| {
        vec![(adjusted[label], reason.into()), (term.score, format_echo(find_echo_source(&log_odds, label)))]
    })
}

/// "insult 0.91 is over your threshold of 0.02", with each adjustment of that score.
fn format_label_clause(label: Label, term: PenaltyTerm, scores: &Scores, evidence: &WordEvidence) -> String {
    let format_score = |score: f64| format_significant(score, 2);
    let raw = format_score(scores[label].into());
    let mut previous = raw.clone();
    let format_adjustment = |(score, reason): (f64, String)| {
        let is_changed = std::mem::replace(&mut previous, format_score(score)) != previous;
        is_changed.then(|| format!("{previous} {reason}"))
    };
    let adjustments = Vec::from_iter(
        list_adjustments(label, term, scores, evidence).into_iter().filter_map(format_adjustment),
    );
    let adjustments = if adjustments.is_empty() {
        String::new()
    } else {
        format!(", which counts as {},", adjustments.join(", and "))
    };
    let (threshold, allowance) = (format_score(term.threshold), term.allowance);
    let context = format!("the {} that the words before it allow", format_score(allowance));
    let comparison = match () {
        () if term.score <= term.threshold => format!("is within your threshold of {threshold}"),
        () if term.score <= allowance => format!("is within {context}"),
        () if allowance > term.threshold => {
            format!("is over your threshold of {threshold}, and over {context}")
        }
        () => format!("is over your threshold of {threshold}"),
    };
    format!("{} {raw}{adjustments} {comparison}", label.get_name())
}
