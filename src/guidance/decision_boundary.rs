//! The values of one parameter at which a candidate wins, with all others fixed.
//!
//! The difference between two candidates' scores is monotonic in each parameter, so they cross at most once,
//! and a candidate outranks all others on one interval. A gate can add a second.

use super::config::PenaltyTerm;
use super::ranking::outranks;
use super::word_evidence::PenaltyPrecision;
use super::{CandidateRanking, CandidateScores, Parameter};
use crate::labels::{Label, Scores};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub from: f64,
    pub to: f64,
}

impl Interval {
    pub fn up_to(to: f64) -> Self {
        Self { from: 0.0, to }
    }

    pub fn contains(self, value: f64) -> bool {
        (self.from..=self.to).contains(&value)
    }

    fn intersect(self, other: Self) -> Option<Self> {
        let common = Self { from: self.from.max(other.from), to: self.to.min(other.to) };
        (common.from <= common.to).then_some(common)
    }

    /// `self` without `parts`, which are in ascending order.
    pub fn subtract(self, parts: &[Self]) -> Vec<Self> {
        let starts = [self.from].into_iter().chain(parts.iter().map(|part| part.to));
        let ends = parts.iter().map(|part| part.from).chain([self.to]);
        starts.zip(ends).filter(|(from, to)| from < to).map(|(from, to)| Self { from, to }).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScorePolicy {
    FinalOnly,
    AllowEstimates,
}

impl ScorePolicy {
    pub fn get_scores<'a>(self, ranking: &'a CandidateRanking, index: usize) -> Option<&'a Scores> {
        match self {
            Self::FinalOnly => ranking.get_final_scores(index),
            Self::AllowEstimates => ranking.get_scores(index).map(CandidateScores::get_scores),
        }
    }
}

/// A candidate's guided score as a function of one parameter, while the gate is open.
#[derive(Clone, Copy)]
struct ScoreCurve {
    intercept: f64,
    /// The penalty per unit of the parameter, if the curve is a line.
    penalty_slope: f64,
    /// The term whose threshold the parameter sets, if the curve is not a line.
    thresholded_term: Option<(Label, Parameter, PenaltyTerm)>,
}

impl ScoreCurve {
    fn evaluate(self, value: f64) -> f64 {
        let term = self
            .thresholded_term
            .and_then(|(label, parameter, term)| term.vary_threshold(label, parameter, value));
        self.intercept - term.map_or(self.penalty_slope * value, PenaltyTerm::evaluate)
    }

    fn find_minimum(self, within: Interval) -> f64 {
        self.evaluate(within.from).min(self.evaluate(within.to))
    }
}

impl CandidateRanking<'_> {
    /// Under `FinalOnly`, this is a lower bound if a word's evidence is incomplete.
    fn build_curve(&self, index: usize, parameter: Parameter, policy: ScorePolicy) -> Option<ScoreCurve> {
        let candidate = &self.candidates[index];
        if parameter == Parameter::ExpertsAlpha {
            let (intercept, penalty_slope) = (self.perturbed_logprobs[index], -candidate.get_contrast()?);
            return Some(ScoreCurve { intercept, penalty_slope, thresholded_term: None });
        }
        let (mut constant_penalty, mut penalty_slope, mut thresholded_term) = (0.0, 0.0, None);
        let is_bounded = || {
            matches!(
                self.get_penalty_precision(index),
                PenaltyPrecision::Final | PenaltyPrecision::UpperBound
            )
        };
        if policy == ScorePolicy::FinalOnly && !is_bounded() {
            return None;
        }
        for (label, term) in self.iter_penalty_terms(index)? {
            match parameter {
                Parameter::Strength => penalty_slope += PenaltyTerm { strength: 1.0, ..term }.evaluate(),
                Parameter::Weight(varied) if varied == label => {
                    penalty_slope = PenaltyTerm { weight: 1.0, ..term }.evaluate()
                }
                Parameter::Threshold(varied) | Parameter::Sensitivity(varied) if varied == label => {
                    thresholded_term = Some((label, parameter, term))
                }
                Parameter::Weight(_)
                | Parameter::Sensitivity(_)
                | Parameter::Threshold(_)
                | Parameter::Gate
                | Parameter::ExpertsAlpha => {
                    constant_penalty += term.evaluate();
                }
            }
        }
        Some(ScoreCurve {
            intercept: self.upper_bounds[index] - constant_penalty,
            penalty_slope,
            thresholded_term,
        })
    }

    /// The values of `parameter` at which the gate is open, and those at which it is closed.
    pub(super) fn split_at_gate(&self, parameter: Parameter, within: Interval) -> [Option<Interval>; 2] {
        let (profile, gate) = (&self.guidance.profile, self.guidance.get_value(Parameter::Gate));
        let build_interval_below = |to| within.intersect(Interval { from: f64::MIN, to });
        let build_interval_above = |from| within.intersect(Interval { from, to: f64::MAX });
        match parameter {
            _ if !self.guidance.method.has_gate() => [Some(within), None],
            Parameter::Gate => [
                build_interval_above(profile.get_mean_weight()),
                build_interval_below(profile.get_mean_weight()),
            ],
            Parameter::Weight(label) => {
                let label_count = profile.weights.get_labels().len() as f64;
                let closing_weight =
                    profile.weights[label] + label_count * (gate - profile.get_mean_weight());
                [build_interval_below(closing_weight), build_interval_above(closing_weight)]
            }
            Parameter::Strength
            | Parameter::Sensitivity(_)
            | Parameter::Threshold(_)
            | Parameter::ExpertsAlpha => {
                if self.guidance.is_gate_closed() {
                    [None, Some(within)]
                } else {
                    [Some(within), None]
                }
            }
        }
    }

    /// The ascending intervals in `within` on which candidate `index` outranks all that have scores under
    /// `policy`. See [`Self::find_unscored_candidate`] for the others.
    pub fn find_winning_intervals(
        &self,
        index: usize,
        parameter: Parameter,
        within: Interval,
        policy: ScorePolicy,
    ) -> Vec<Interval> {
        let [open, closed] = self.split_at_gate(parameter, within);
        let guided = open.and_then(|open| {
            // A lower bound on its own score could hide values at which it wins.
            let is_usable = policy == ScorePolicy::AllowEstimates
                || parameter == Parameter::ExpertsAlpha
                || self.is_penalty_final(index, parameter, open.to);
            let Some(own) = self.build_curve(index, parameter, policy).filter(|_| is_usable) else {
                return Some(open);
            };
            let mut rivals = (0..self.get_eligible_count()).filter(|&rival| rival != index);
            rivals
                .try_fold((open, own.find_minimum(open)), |(interval, minimum), rival| {
                    // A shift can be positive, so along the experts' α no rival can be pruned.
                    let curve = (self.upper_bounds[rival] >= minimum || parameter == Parameter::ExpertsAlpha)
                        .then(|| self.build_curve(rival, parameter, policy))
                        .flatten();
                    let Some(curve) = curve else { return Some((interval, minimum)) };
                    clip_to_wins(interval, (own, index), (curve, rival))
                        .map(|interval| (interval, own.find_minimum(interval)))
                })
                .map(|(interval, _)| interval)
        });
        let mut parts: Vec<_> =
            guided.into_iter().chain(closed.filter(|_| index == self.get_unpenalized_index())).collect();
        parts.sort_by(|a, b| a.from.total_cmp(&b.from));
        match parts[..] {
            [low, high] if low.to >= high.from => vec![Interval { from: low.from, to: high.to.max(low.to) }],
            _ => parts,
        }
    }

    /// A candidate whose exact scores are needed to prove that `index` wins on all of `interval`.
    pub fn find_unscored_candidate(
        &self,
        index: usize,
        parameter: Parameter,
        interval: Interval,
    ) -> Option<usize> {
        let open = self.split_at_gate(parameter, interval)[0]
            .filter(|_| parameter != Parameter::ExpertsAlpha && !self.is_inside_word())?;
        // A penalty that is final at one sensitivity is final at every lower one.
        let is_final = |index| self.is_penalty_final(index, parameter, open.to);
        let Some(own) =
            self.build_curve(index, parameter, ScorePolicy::FinalOnly).filter(|_| is_final(index))
        else {
            return Some(index);
        };
        // The margin includes an unpenalized rival that ties at the boundary.
        let minimum = own.find_minimum(open) - 1e-9;
        (0..self.get_eligible_count()).find(|&rival| self.upper_bounds[rival] >= minimum && !is_final(rival))
    }
}

/// The part of `interval` where `own` outranks `rival`.
fn clip_to_wins(
    interval: Interval,
    (own, index): (ScoreCurve, usize),
    (rival, rival_index): (ScoreCurve, usize),
) -> Option<Interval> {
    let wins_at = |value| outranks((own.evaluate(value), index), (rival.evaluate(value), rival_index));
    let wins_at_start = wins_at(interval.from);
    if wins_at_start == wins_at(interval.to) {
        return wins_at_start.then_some(interval);
    }
    let crossing = match own.thresholded_term {
        None => ((own.intercept - rival.intercept) / (own.penalty_slope - rival.penalty_slope))
            .max(interval.from)
            .min(interval.to),
        Some(_) => {
            let Interval { mut from, mut to } = interval;
            for _ in 0..60 {
                let middle = from.midpoint(to);
                *(if wins_at(middle) == wins_at_start { &mut from } else { &mut to }) = middle;
            }
            if wins_at_start { from } else { to }
        }
    };
    Some(if wins_at_start {
        Interval { to: crossing, ..interval }
    } else {
        Interval { from: crossing, ..interval }
    })
}
