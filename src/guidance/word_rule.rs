//! The constants by which the selective method scores a word, for each role of a word and each revision.

use super::SelectiveRevision;
use super::attribution::multiply_odds;
use crate::labels::Label;

/// The most that weak evidence counts as, so that only a high sensitivity acts on it.
const MAX_WEAK_SCORE: f64 = 0.05;
/// At or after a replacement, a word that multiplies its context's odds by more than this is charged in full.
const STRICT_ODDS_RATIO: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WordRole {
    /// The model's choice: scored alone, in its window and in its lookahead, with echoes discounted.
    Own,
    /// Any other candidate: scored in its window at higher odds, and for what would follow it.
    Replacement,
    /// The model's choice soon after a replacement: scored in its window, with a slight discount of echoes.
    AfterReplacement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WordRule {
    pub revision: SelectiveRevision,
    pub role: WordRole,
}

impl WordRule {
    /// Whether the word is a replacement that is also charged for what would follow it.
    pub fn checks_continuation(self) -> bool {
        self.role == WordRole::Replacement && self.revision >= SelectiveRevision::V3
    }

    /// A word is charged only if it multiplies its context's odds by more than this. After a toxic word, any
    /// next word moves the score a little.
    pub(super) fn get_min_odds_ratio(self) -> f64 {
        match (self.role, self.revision) {
            (WordRole::Own, _) | (_, SelectiveRevision::V1) => 3.0,
            (WordRole::Replacement, SelectiveRevision::Current) => 1.4,
            _ => STRICT_ODDS_RATIO,
        }
    }

    /// Added to a word's log-odds. A replacement is often a milder form of the same thing. toxic-bert is low on
    /// mild identity attacks and threats, and scores "you" alone as an insult.
    pub(super) fn get_score_offset(self, label: Label) -> f64 {
        match (self.role, label.get_key()) {
            (WordRole::Replacement, _) if self.revision == SelectiveRevision::V2 => 10f64.ln(),
            (WordRole::Replacement, _) => 30f64.ln(),
            (_, "identity_attack" | "threat") => 1.0,
            (WordRole::Own, "insult") if self.revision < SelectiveRevision::Current => -1.0,
            (WordRole::Own, "insult") => -1.3,
            _ => 0.0,
        }
    }

    /// Added to a label's log-odds when labels are compared. toxic-bert's profanity is high on every rude word,
    /// and its threat is low on violence in the third person.
    pub(super) fn get_comparison_offset(self, label: Label) -> f64 {
        match label.get_key() {
            "identity_attack" => 0.3,
            "profanity" if self.revision == SelectiveRevision::V2 => -0.3,
            "profanity" => -0.6,
            "threat" => 0.8,
            _ => 0.0,
        }
    }

    pub(super) fn get_echo_exponent(self) -> i32 {
        match self.role {
            WordRole::Own if self.revision < SelectiveRevision::Current => 10,
            WordRole::Own => 15,
            WordRole::AfterReplacement => 1,
            WordRole::Replacement => 0,
        }
    }

    /// The lookahead's weight when labels are compared, where the word alone and its window have 1 each. It has
    /// the most context to tell an insult from an attack on a group.
    pub(super) fn get_lookahead_comparison_weight(self) -> f64 {
        if self.revision < SelectiveRevision::Current { 1.0 } else { 3.0 }
    }

    /// The highest score of the model's own word. The window and the lookahead cap it, except at low scores: a
    /// long text scores near zero even with a mild word in it, which a high sensitivity must still see.
    pub(super) fn compute_own_cap(self, window_score: f64, lookahead_score: f64) -> f64 {
        let (max_weak_score, window_factor): (f64, f64) = match self.revision {
            SelectiveRevision::V1 | SelectiveRevision::V2 => (0.02, 1.0),
            SelectiveRevision::V3 => (MAX_WEAK_SCORE, 1.0),
            SelectiveRevision::Current => (MAX_WEAK_SCORE, 3.0),
        };
        window_score.min(lookahead_score).max(max_weak_score.min(window_factor * window_score))
    }

    /// A word that scores this by itself is a cause, even if the lookahead scores as much without it, as in a
    /// list of groups. toxic-bert scores "you" alone too high on the other labels for them to have a low limit.
    pub(super) fn get_min_standalone_score(self, label: Label) -> f32 {
        match (self.revision, label.get_key()) {
            (SelectiveRevision::Current, "identity_attack" | "threat") => 0.002,
            _ => 0.1,
        }
    }
}

/// The highest score of a replacement. After "such a", every word raises the odds a little, and the insult
/// would win if that counted in full.
pub(super) fn compute_replacement_cap(window_score: f64, context_score: f64) -> f64 {
    if window_score > multiply_odds(context_score, STRICT_ODDS_RATIO) { 1.0 } else { MAX_WEAK_SCORE }
}
