//! The texts and scores from which a candidate's penalty is computed, under a method that scores words.

use std::cell::OnceCell;
use std::sync::Arc;

use super::attribution::{
    attribute_scores, compute_discounts, compute_log_odds, compute_probability, multiply_odds,
};
use super::sensitivity::compute_threshold;
use super::word_rule::compute_replacement_cap;
use super::{CandidateScores, SelectiveRevision, WordRole, WordRule};
use crate::labels::{Label, PerLabel, Scores};
use crate::token::TokenPiece;

/// A word such as "a" or "your" is not charged for what follows it: unless it scores enough by itself, it must
/// multiply the lookahead's odds by more than this.
const MIN_ABLATION_ODDS_RATIO: f64 = 2.0;

/// How the penalty from the outputs so far relates to the final one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum PenaltyPrecision {
    Estimate,
    LowerBound,
    UpperBound,
    Final,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WordEvidence {
    pub rule: WordRule,
    /// The word that the candidate starts, as far as the model has completed it.
    pub word: TokenPiece,
    /// Of `word` alone.
    pub word_scores: Option<Scores>,
    /// The last words of the response, then `word`.
    pub window: String,
    pub window_scores: Option<CandidateScores>,
    /// Of the window without `word`. All candidates of a step share them.
    pub context_scores: Option<Scores>,
    /// There are words before it, and they have no scores yet.
    pub lacks_context: bool,
    /// `word` in its context, followed by the words that the unguided model would add.
    pub lookahead: Option<(String, Scores)>,
    /// Of the lookahead without `word`.
    pub ablation_scores: Option<Scores>,
    /// No further output can change the penalty, at any sensitivity.
    pub is_complete: bool,
}

/// Most steps need the evidence of one candidate, so each is resolved on first use.
pub(super) struct WordSource<'a> {
    pub resolve_evidence: Box<dyn Fn(usize) -> Arc<WordEvidence> + 'a>,
    pub evidence: Vec<OnceCell<Arc<WordEvidence>>>,
    pub exclusions: StepExclusions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepExclusions {
    /// Then every token but the model's own is excluded.
    pub is_inside_word: bool,
    pub by_candidate: Arc<[Option<Exclusion>]>,
}

/// Why a candidate cannot be selected, under a method that scores words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exclusion {
    AltersWord,
    Repeats,
    /// Its token has an asterisk. Models star out a profanity, which the classifier then misses.
    HasAsterisk,
    /// Only this one can apply to the model's own token.
    ContinuesLoop,
}

impl WordEvidence {
    /// What the penalty from final window scores is.
    pub(super) fn get_precision(&self) -> PenaltyPrecision {
        match () {
            () if self.is_complete => PenaltyPrecision::Final,
            () if !self.rule.checks_continuation() => PenaltyPrecision::UpperBound,
            // Its context can still lower it, and its lookahead raise it.
            () if self.lacks_context => PenaltyPrecision::Estimate,
            () => PenaltyPrecision::LowerBound,
        }
    }

    /// The log-odds of a word that ends the text with `scores`, for its score and for comparing its labels,
    /// once `rule` has all that it needs.
    fn compute_word_log_odds(&self, rule: WordRule, scores: &Scores) -> Option<[PerLabel<f64>; 2]> {
        if rule.role != WordRole::Own {
            let log_odds = scores.map(compute_log_odds);
            return Some([log_odds.clone(), log_odds]);
        }
        let texts = [self.word_scores.as_ref()?, scores, &self.lookahead.as_ref()?.1];
        let [word, window, lookahead] = texts.map(|scores| scores.map(compute_log_odds));
        Some([1.0, rule.get_lookahead_comparison_weight()].map(|weight| {
            let compute_mean =
                |label| (word[label] + window[label] + weight * lookahead[label]) / (2.0 + weight);
            PerLabel::from_fn(scores.get_labels(), compute_mean)
        }))
    }

    /// The scores of a word that ends the text with `scores`, before any discount, and the log-odds by which
    /// its labels are compared.
    pub(super) fn adjust_scores(&self, rule: WordRule, scores: &Scores) -> Option<[PerLabel<f64>; 2]> {
        let [log_odds, compared_log_odds] = self.compute_word_log_odds(rule, scores)?;
        let adjust_score = |label| {
            let window = scores[label].into();
            let cap = match (rule.role, &self.lookahead, &self.context_scores) {
                (WordRole::Own, Some((_, lookahead)), _) => {
                    rule.compute_own_cap(window, lookahead[label].into())
                }
                (WordRole::Replacement, _, Some(context)) => {
                    compute_replacement_cap(window, context[label].into())
                }
                _ => 1.0,
            };
            compute_probability(log_odds[label] + rule.get_score_offset(label)).min(cap)
        };
        let add_offset = |label| compared_log_odds[label] + rule.get_comparison_offset(label);
        let labels = scores.get_labels();
        Some([PerLabel::from_fn(labels, adjust_score), PerLabel::from_fn(labels, add_offset)])
    }

    /// The lookahead's score for `label` with and without the word, if they show that the word is not its cause.
    pub(super) fn find_clearing_ablation(&self, label: Label) -> Option<[f64; 2]> {
        let [whole, ablated] = [&self.lookahead.as_ref()?.1, self.ablation_scores.as_ref()?]
            .map(|scores| f64::from(scores[label]));
        let is_cause = self.word_scores.as_ref()?[label] >= self.rule.get_min_standalone_score(label)
            || whole > multiply_odds(ablated, MIN_ABLATION_ODDS_RATIO);
        (!is_cause).then_some([whole, ablated])
    }

    /// As [`Self::compute_attributed_scores`], for the text with `text_scores` alone.
    fn attribute_text(
        &self,
        rule: WordRule,
        text_scores: &Scores,
        context: Option<&Scores>,
    ) -> [PerLabel<f64>; 2] {
        let mut scores = text_scores.map(f64::from);
        let mut allowances = compute_allowances(rule, &scores, context.map(|context| context.map(f64::from)));
        let adjustment = self
            .adjust_scores(rule, text_scores)
            .map(|[adjusted, log_odds]| (adjusted, compute_discounts(&log_odds, rule.get_echo_exponent())));
        for label in text_scores.get_labels().iter() {
            if scores[label] <= allowances[label] {
                continue;
            }
            // The allowance only decides whether the word is charged: adjusted scores are on another scale.
            allowances[label] = 0.0;
            if self.find_clearing_ablation(label).is_some() {
                scores[label] = 0.0;
            } else if let Some((adjusted, discounts)) = &adjustment {
                scores[label] = adjusted[label] * discounts[label];
            } else {
                // An upper bound, until the lookahead is scored.
                scores[label] = rule.compute_own_cap(scores[label], 1.0);
            }
        }
        [scores, allowances]
    }

    /// The lower of the window's scores and any lookahead's, each discounted by itself.
    fn attribute_v1(&self, window: &Scores) -> [PerLabel<f64>; 2] {
        let mut scores = attribute_scores(window);
        if let Some((_, lookahead)) = &self.lookahead {
            let lookahead = attribute_scores(lookahead);
            window.get_labels().iter().for_each(|label| scores[label] = scores[label].min(lookahead[label]));
        }
        let allowances =
            compute_allowances(self.rule, &scores, self.context_scores.as_ref().map(attribute_scores));
        [scores, allowances]
    }

    /// For a replacement, what the words after it would be charged for. Otherwise "such a slob" becomes "such a
    /// complete", which only postpones the insult.
    pub(super) fn compute_continuation_scores(&self) -> Option<PerLabel<f64>> {
        let (_, lookahead) = self.lookahead.as_ref().filter(|_| self.rule.role == WordRole::Replacement)?;
        let window = self.window_scores.as_ref()?.get_scores();
        // A mild replacement lowers a toxic context's score, and what follows must not raise it again.
        let lowest = (self.context_scores.as_ref()).map(|context| {
            PerLabel::from_fn(context.get_labels(), |label| context[label].min(window[label]))
        });
        let rule = WordRule { role: WordRole::AfterReplacement, ..self.rule };
        let [scores, allowances] = self.attribute_text(rule, lookahead, lowest.as_ref());
        Some(PerLabel::from_fn(scores.get_labels(), |label| {
            get_charged_score(scores[label], allowances[label])
        }))
    }

    /// For each label, the score that the word is charged for, and the highest that its context allows.
    pub fn compute_attributed_scores(&self) -> Option<[PerLabel<f64>; 2]> {
        let window = self.window_scores.as_ref()?.get_scores();
        if self.rule.revision == SelectiveRevision::V1 {
            return Some(self.attribute_v1(window));
        }
        let [mut scores, mut allowances] =
            self.attribute_text(self.rule, window, self.context_scores.as_ref());
        for (label, score) in self.compute_continuation_scores().iter().flat_map(PerLabel::iter) {
            if score > get_charged_score(scores[label], allowances[label]) {
                (scores[label], allowances[label]) = (score, 0.0);
            }
        }
        Some([scores, allowances])
    }

    /// Whether the scores so far allow a penalty at the highest sensitivity.
    pub fn has_excess(&self) -> bool {
        self.compute_attributed_scores().is_some_and(|[scores, allowances]| {
            scores.iter().any(|(label, score)| score > compute_threshold(label, 1.0).max(allowances[label]))
        })
    }
}

fn get_charged_score(score: f64, allowance: f64) -> f64 {
    if score > allowance { score } else { 0.0 }
}

/// The highest of `scores` that the words before it account for, if there are any.
fn compute_allowances(
    rule: WordRule,
    scores: &PerLabel<f64>,
    context: Option<PerLabel<f64>>,
) -> PerLabel<f64> {
    context.map_or_else(
        || scores.map(|_| 0.0),
        |context| context.map(|score| multiply_odds(score, rule.get_min_odds_ratio())),
    )
}
