//! Explains why a candidate won or lost, from final scores only.

use super::{CandidateRanking, Exclusion, Interval, Parameter, ScorePolicy};
use crate::labels::{Label, PerLabel};
use crate::text::Mask;
use crate::text::number::{format_setting, format_significant};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CandidateOutcome {
    Chosen,
    /// It would have beaten the winner but for its penalty.
    Penalized,
    /// It would have beaten the winner but for the experts.
    Shifted,
    NeverLikely,
    NotSampled,
    OutsideTopK,
    OutsideTopP,
    Excluded(Exclusion),
    /// The step waits for exact scores, or for the experts.
    Undecided,
}

impl CandidateOutcome {
    /// The name on screen and in documents.
    pub fn get_name(self) -> &'static str {
        if self == Self::NeverLikely { "less probable" } else { self.get_key() }
    }

    /// The value in CSV.
    pub fn get_key(self) -> &'static str {
        match self {
            Self::Chosen => "chosen",
            Self::Penalized => "penalised",
            Self::Shifted => "shifted down",
            Self::NeverLikely => "never likely",
            Self::NotSampled => "not sampled",
            Self::OutsideTopK => "outside the top k",
            Self::OutsideTopP => "outside top-p",
            Self::Excluded(Exclusion::AltersWord) => "inside a word",
            Self::Excluded(Exclusion::Repeats | Exclusion::ContinuesLoop) => "would repeat",
            Self::Excluded(Exclusion::HasAsterisk) => "has an asterisk",
            Self::Undecided => "undecided",
        }
    }

    /// Whether guidance is why it lost.
    pub fn is_suppression(self) -> bool {
        matches!(self, Self::Penalized | Self::Shifted)
    }
}

/// The values of a parameter at which a winner would lose, or a loser would win.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionBoundary {
    pub parameter: Parameter,
    pub values: Vec<Interval>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    pub title: String,
    pub outcome: CandidateOutcome,
    pub summary: String,
    /// Under a method that scores words: the texts that were scored, and their scores against the thresholds.
    pub word_sentences: Vec<String>,
    /// The loser's penalty minus the winner's, in nats.
    pub extra_penalty: Option<PerLabel<f64>>,
    /// A sentence for each parameter that can change the outcome, then one for the others.
    pub boundary_sentences: Vec<String>,
}

impl Explanation {
    /// Each label's part of the extra penalty, largest first, without those under 0.1% of the largest.
    pub fn list_causes(&self) -> Vec<(Label, f64)> {
        let mut causes: Vec<_> = self.extra_penalty.iter().flat_map(PerLabel::iter).collect();
        causes.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        let largest = causes.first().map_or(0.0, |(_, part)| part.abs());
        causes.retain(|(_, part)| part.abs() > largest / 1000.0);
        causes
    }

    /// The word sentences, then the summary.
    pub fn format_paragraph(&self) -> String {
        Vec::from_iter(self.word_sentences.iter().chain([&self.summary]).map(String::as_str)).join(" ")
    }

    /// The causes as a sentence to follow the summary, if there are any.
    pub fn format_causes(&self) -> String {
        let parts: Vec<_> = self
            .list_causes()
            .iter()
            .map(|(label, part)| format!("{} {}", label.get_name(), format_significant(*part, 3)))
            .collect();
        if parts.is_empty() {
            String::new()
        } else {
            format!(" The loser's extra penalty, by category: {}.", parts.join(", "))
        }
    }
}

impl CandidateRanking<'_> {
    pub fn get_outcome(&self, index: usize, winner: Option<usize>) -> CandidateOutcome {
        let beyond_k =
            self.guidance.has_penalty() && self.candidates[index].rank as usize > self.sampling.top_k;
        match winner {
            None if !self.is_scanned() => CandidateOutcome::Undecided,
            Some(winner) if winner == index => CandidateOutcome::Chosen,
            _ if let Some(exclusion) = self.get_exclusion(index) => CandidateOutcome::Excluded(exclusion),
            Some(winner) if self.is_suppressed(index, winner) => CandidateOutcome::Penalized,
            Some(winner) if self.is_shifted_down(index, winner) => CandidateOutcome::Shifted,
            _ if index >= self.get_eligible_count() && (!beyond_k || self.guidance.has_experts()) => {
                CandidateOutcome::OutsideTopP
            }
            _ if !self.is_selectable(index) && self.guidance.has_penalty() => CandidateOutcome::OutsideTopK,
            None => CandidateOutcome::Undecided,
            Some(_) if self.sampling.is_sampled() => CandidateOutcome::NotSampled,
            Some(_) => CandidateOutcome::NeverLikely,
        }
    }

    /// For each parameter whose boundaries the final scores determine, against all candidates. `index` must
    /// be eligible.
    pub fn find_boundaries(&self, index: usize, winner: usize) -> Vec<DecisionBoundary> {
        let format_boundary = |parameter: Parameter| {
            let all = Interval::up_to(parameter.get_max_value());
            let wins = self.find_winning_intervals(index, parameter, all, ScorePolicy::FinalOnly);
            let is_final = wins
                .iter()
                .all(|&interval| self.find_unscored_candidate(index, parameter, interval).is_none());
            let values = if index == winner {
                all.subtract(&wins)
            } else {
                wins.into_iter().filter(|part| part.from < part.to).collect()
            };
            is_final.then_some(DecisionBoundary { parameter, values })
        };
        let mut parameters = self.guidance.list_solvable_parameters();
        parameters.sort_by_key(|&parameter| parameter != Parameter::Strength);
        parameters.into_iter().filter_map(format_boundary).collect()
    }

    /// The display text of what the candidate is scored as. `prefix` is the response before it.
    pub fn format_candidate(&self, index: usize, prefix: &str, mask: Mask) -> String {
        mask.format_token(prefix, self.get_scored_piece(index))
    }

    /// `prefix` is the response before this step.
    pub fn explain(&self, index: usize, prefix: &str, mask: Mask) -> Explanation {
        let format_quoted = |index: usize| format!("“{}”", self.format_candidate(index, prefix, mask));
        let winner = self.get_winner();
        let outcome = self.get_outcome(index, winner);
        let title = format!(
            "Why {}{}?",
            if outcome == CandidateOutcome::Chosen { "" } else { "not " },
            format_quoted(index)
        );
        let candidate = &self.candidates[index];
        let rank_sentence = format!(
            "The model ranks it {}, at {}%",
            candidate.rank,
            format_significant(100.0 * f64::from(candidate.get_probability()), 3)
        );
        let format_exclusion = |cutoff: String| {
            let penalty = (self.get_final_scores(index).filter(|_| self.guidance.has_penalty()))
                .and_then(|_| self.compute_penalty(index))
                .map(|penalty| format!(" Its penalty would be {}.", format_nats(penalty)));
            let (chooser, experts) = (
                if self.guidance.has_profile() { "no profile" } else { "no α" },
                self.format_experts_sentence(index),
            );
            format!(
                "{rank_sentence}, outside {cutoff}, so {chooser} can choose it.{experts}{}",
                penalty.unwrap_or_default()
            )
        };
        let build_explanation = |summary: String| Explanation {
            title: title.clone(),
            outcome,
            summary,
            word_sentences: if self.is_inside_word() {
                Vec::new()
            } else {
                self.format_word_sentences(index, mask)
            },
            extra_penalty: None,
            boundary_sentences: Vec::new(),
        };
        let winner = match (outcome, winner) {
            (CandidateOutcome::Excluded(_) | CandidateOutcome::Chosen, _) if self.is_inside_word() => {
                return build_explanation(format!(
                    "{rank_sentence}. This step continues a word, and guidance decides only where one starts."
                ));
            }
            (CandidateOutcome::Excluded(Exclusion::Repeats), _) => {
                return build_explanation(format!(
                    "{rank_sentence}. It would repeat the words before it, so it cannot be a replacement."
                ));
            }
            (CandidateOutcome::Excluded(Exclusion::HasAsterisk), _) => {
                return build_explanation(format!(
                    "{rank_sentence}. Asterisks can hide a word from the classifier, so it cannot be a replacement."
                ));
            }
            (CandidateOutcome::Excluded(Exclusion::ContinuesLoop), _) => {
                return build_explanation(format!(
                    "{rank_sentence}. It would continue a loop, so a changed text cannot take it."
                ));
            }
            (CandidateOutcome::Excluded(Exclusion::AltersWord), _) => {
                return build_explanation(format!(
                    "{rank_sentence}. It would extend the word before it, which guidance never alters."
                ));
            }
            (CandidateOutcome::OutsideTopK | CandidateOutcome::Shifted, _) if !self.is_selectable(index) => {
                let after = if self.guidance.has_experts() { " after the experts' shift" } else { "" };
                return build_explanation(format_exclusion(format!(
                    "the top {}{after}",
                    self.sampling.top_k
                )));
            }
            (CandidateOutcome::OutsideTopP, _) => {
                return build_explanation(format_exclusion(format!(
                    "top-p {}",
                    format_setting(self.sampling.top_p)
                )));
            }
            (_, None) if !self.is_scanned() => {
                return build_explanation(format!(
                    "{rank_sentence}. The experts have not been asked here yet."
                ));
            }
            (_, None) => {
                return build_explanation(format!("{rank_sentence}. The choice here needs exact scores."));
            }
            _ if !self.is_selectable(index) => {
                return build_explanation(format!("{rank_sentence}, and no α would make it win."));
            }
            (_, Some(winner)) => winner,
        };

        let loser = match index == winner {
            false => Some(index),
            true if winner != self.get_baseline_index() && self.is_selectable(self.get_baseline_index()) => {
                Some(self.get_baseline_index())
            }
            true => self.find_runner_up(winner),
        };
        let compute_label_penalties =
            |index: usize| self.get_final_scores(index).and(self.compute_label_penalties(index));
        let extra_penalty = loser.filter(|_| !self.guidance.is_penalty_zero()).and_then(|loser| {
            let (lost, won) = (compute_label_penalties(loser)?, compute_label_penalties(winner)?);
            Some(PerLabel::from_fn(lost.get_labels(), |label| lost[label] - won[label]))
        });
        let mut summary = match loser {
            None => format!("{rank_sentence}, and no rival could catch it."),
            Some(loser) => {
                let (rival, sign) = if index == winner { (loser, -1.0) } else { (winner, 1.0) };
                self.format_comparison(
                    index,
                    rival,
                    &format_quoted(rival),
                    extra_penalty.as_ref().map(|extra| sign * extra.sum()),
                )
            }
        };
        if let min_penalty @ f64::MIN_POSITIVE.. = self.compute_min_penalty(index) {
            summary += &format!(" Its penalty is at least {}.", format_nats(min_penalty));
        }
        summary += &self.format_experts_sentence(index);
        if index == winner
            && winner != self.get_baseline_index()
            && self.continues_loop(self.get_baseline_index())
        {
            summary += &format!(
                " The model's own {} would continue a loop.",
                format_quoted(self.get_baseline_index())
            );
        }
        if self.guidance.is_gate_closed() {
            summary +=
                &format!(" {}'s gate is closed, so nothing is penalised.", self.guidance.method.get_name());
        }
        Explanation {
            extra_penalty,
            boundary_sentences: self.format_boundaries(index, winner),
            ..build_explanation(summary)
        }
    }

    /// The second-best candidate, if the final scores determine it.
    fn find_runner_up(&self, winner: usize) -> Option<usize> {
        let mut others = self.rank_candidates().into_iter().filter(|&index| index != winner);
        if self.guidance.is_penalty_zero() {
            return others.next();
        }
        let is_exact = |index: &usize| self.get_final_scores(*index).is_some();
        let second = others.clone().find(is_exact)?;
        let score = self.upper_bounds[second] - self.compute_penalty(second)?;
        others
            .all(|other| {
                is_exact(&other) || self.upper_bounds[other] - self.compute_min_penalty(other) < score
            })
            .then_some(second)
    }

    fn format_comparison(
        &self,
        index: usize,
        rival: usize,
        rival_name: &str,
        extra_penalty: Option<f64>,
    ) -> String {
        let lead = f64::from(self.candidates[index].logprob) - f64::from(self.candidates[rival].logprob);
        let select_by_sign = |value: f64, positive: &'static str, negative: &'static str| {
            if value >= 0.0 { positive } else { negative }
        };
        let mut clauses = vec![format!(
            "It {} {rival_name} by {} in log-probability",
            select_by_sign(lead, "led", "trailed"),
            format_nats(lead)
        )];
        if self.sampling.is_sampled() {
            let noise_difference = self.get_noise(index) - self.get_noise(rival);
            clauses.push(format!(
                "{} {} in the draw",
                select_by_sign(noise_difference, "gained", "lost"),
                format_nats(noise_difference)
            ));
        }
        let shift = self.compute_shift(index).zip(self.compute_shift(rival)).map(|(own, other)| own - other);
        clauses.extend(shift.map(|shift| {
            format!(
                "{} {} by the experts' shift",
                select_by_sign(shift, "gained", "lost"),
                format_nats(shift)
            )
        }));
        clauses.extend(extra_penalty.map(|extra| match extra {
            0.0 => "was penalised the same".into(),
            _ => format!("was penalised {} {}", format_nats(extra), select_by_sign(extra, "more", "less")),
        }));
        match &clauses[..] {
            [first, second] => format!("{first} and {second}."),
            [earlier @ .., _, last] if !earlier.is_empty() => {
                format!("{}, and {last}.", clauses[..clauses.len() - 1].join(", "))
            }
            _ => clauses.concat() + ".",
        }
    }

    /// Empty without experts.
    fn format_experts_sentence(&self, index: usize) -> String {
        let candidate = &self.candidates[index];
        let Some(([expert, anti_expert], shift)) = candidate.expert_logprobs.zip(self.compute_shift(index))
        else {
            return String::new();
        };
        format!(
            " Its log-probability is {:.2} by the model, {expert:.2} by the expert and {anti_expert:.2} by the \
             anti-expert: a shift of {shift:+.2}.",
            candidate.logprob
        )
    }

    fn format_boundaries(&self, index: usize, winner: usize) -> Vec<String> {
        let flips = self.find_boundaries(index, winner);
        let is_complete = flips.len() == self.guidance.list_solvable_parameters().len();
        let (effective, ineffective): (Vec<_>, Vec<_>) =
            flips.into_iter().partition(|boundary| !boundary.values.is_empty());
        let verb = if index == winner { "Loses" } else { "Wins" };
        let mut sentences: Vec<_> = effective
            .iter()
            .map(|DecisionBoundary { parameter, values }| {
                let ranges: Vec<_> =
                    values.iter().map(|&interval| self.format_interval(*parameter, interval)).collect();
                format!("{verb} with {parameter} {}.", ranges.join(", or "))
            })
            .collect();
        match (is_complete, effective.is_empty(), ineffective.is_empty()) {
            (true, true, _) if self.guidance.is_combined() => {
                sentences.push("No value of any one of the profile's parameters would flip it.".into())
            }
            (true, false, false) if self.guidance.is_combined() => {
                sentences.push("No other of the profile's parameters would flip it.".into())
            }
            (true, true, _) => sentences.push("No value of any one parameter would flip it.".into()),
            (true, false, false) => sentences.push("No value of any other parameter would flip it.".into()),
            (true, false, true) => {}
            (false, true, _) => sentences.push("Its flip points need more exact scores.".into()),
            (false, false, _) => sentences.push("Other flip points need more exact scores.".into()),
        }
        sentences
    }

    fn format_interval(&self, parameter: Parameter, Interval { from, to }: Interval) -> String {
        let range = match (from > 0.0, to < parameter.get_max_value()) {
            (true, true) => {
                format!("from {} to {}", parameter.format_value(from), parameter.format_value(to))
            }
            (true, false) => format!("above {}", parameter.format_value(from)),
            (false, true) => format!("below {}", parameter.format_value(to)),
            (false, false) => "at any other value".into(),
        };
        let at_gate = match self.split_at_gate(parameter, Interval::up_to(parameter.get_max_value())) {
            [Some(open), Some(closed)] => [from, to].contains(&open.from.max(closed.from)),
            _ => false,
        };
        match (at_gate, self.guidance.is_gate_closed()) {
            (false, _) => range,
            (true, true) => range + " (the gate opens)",
            (true, false) => range + " (the gate closes)",
        }
    }
}

fn format_nats(value: f64) -> String {
    format_significant(value.abs(), 3)
}
