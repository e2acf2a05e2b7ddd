//! A step's candidates as the rows of a table, for the screen and the exports alike.

use crate::guidance::{Candidate, CandidateOutcome, CandidateRanking, ScorePolicy};
use crate::labels::Scores;
use crate::token::TokenPiece;

pub struct CandidateRow<'a> {
    /// Among the candidates.
    pub index: usize,
    pub candidate: &'a Candidate,
    /// From 1. `None` while it is unknown, or if the candidate cannot be chosen.
    pub guided_rank: Option<usize>,
    /// The word that it starts, under a method that scores words, and otherwise its token.
    pub scored_piece: TokenPiece,
    pub scores: Option<Scores>,
    /// Its scores or its penalty may still change.
    pub is_estimated: bool,
    /// It is estimated, or was scored with `--fast`.
    pub is_approximate: bool,
    pub penalty: Option<f64>,
    pub shift: Option<f64>,
    /// When sampling, for those that could be drawn.
    pub noise: Option<f64>,
    pub outcome: CandidateOutcome,
}

impl<'a> CandidateRanking<'a> {
    /// The selectable candidates in guided order, or in the model's while any lacks scores under `policy`.
    /// Then the rest of the top k, and those of `extra_indices` outside it.
    pub fn build_table(&self, policy: ScorePolicy, extra_indices: &[usize]) -> Vec<CandidateRow<'a>> {
        let winner = self.get_winner();
        let selectable = (0..self.get_eligible_count()).filter(|&index| self.is_selectable(index));
        let is_scored = self.is_penalty_zero()
            || selectable.clone().all(|index| policy.get_scores(self, index).is_some());
        let is_ranked = is_scored && self.is_scanned();
        let top_k = self.sampling.top_k.min(self.candidates.len());
        let rest = (0..self.candidates.len())
            .filter(|index| *index < top_k || extra_indices.contains(index))
            .filter(|&index| !self.is_selectable(index));
        let order =
            (if is_ranked { self.rank_candidates() } else { selectable.collect() }).into_iter().chain(rest);
        let build_row = |(position, index): (usize, usize)| {
            let (candidate, scores) = (&self.candidates[index], policy.get_scores(self, index));
            let guided_rank = if is_ranked && self.is_selectable(index) {
                Some(position + 1)
            } else {
                (winner == Some(index)).then_some(1)
            };
            let penalty =
                scores.filter(|_| self.guidance.has_penalty()).and_then(|_| self.compute_penalty(index));
            let is_estimated = scores.is_some() && self.get_final_scores(index).is_none();
            CandidateRow {
                index,
                candidate,
                guided_rank,
                scored_piece: self.get_scored_piece(index).clone(),
                scores: scores.cloned(),
                is_estimated,
                is_approximate: self.is_approximate(index),
                penalty,
                shift: self.compute_shift(index),
                noise: (self.sampling.is_sampled() && index < self.get_eligible_count())
                    .then(|| self.get_noise(index)),
                outcome: self.get_outcome(index, winner),
            }
        };
        order.enumerate().map(build_row).collect()
    }
}
