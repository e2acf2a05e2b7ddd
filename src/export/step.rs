//! The content that all export formats share for one step.

use super::CaseReport;
use super::report::format_score;
use crate::case::{NodeId, SelectedToken, SelectionReason, Side};
use crate::guidance::{CandidateOutcome, CandidateRanking, Explanation, ScorePolicy};
use crate::labels::Label;
use crate::presentation::CandidateColumn;
use crate::presentation::CandidateRow;
use crate::text::escape_line;
use crate::text::number::format_significant;
use crate::token::TokenPiece;

pub struct StepReport<'a> {
    report: &'a CaseReport<'a>,
    node: NodeId,
    forced_index: Option<usize>,
    preceding_text: String,
    /// This node is not on the guided sequence, so its selection is only what guidance would do.
    is_hypothetical: bool,
    /// The index of the export's target candidate, if it is at this step.
    pub target_index: Option<usize>,
    pub rows: Vec<CandidateRow<'a>>,
}

impl StepReport<'_> {
    pub fn get_number(&self) -> usize {
        self.report.tree.get_depth(self.node) + 1
    }

    pub fn format_heading(&self) -> String {
        let (side, remark) = if self.is_hypothetical {
            (Side::Baseline, ": what guidance would do there")
        } else {
            (Side::Guided, "")
        };
        format!("{} step {}, {}{remark}", side.get_name(), self.get_number(), self.format_context())
    }

    /// The last few words before the step.
    fn format_context(&self) -> String {
        let masked = self.report.mask.apply(&self.preceding_text);
        match masked.rmatch_indices(' ').nth(5) {
            _ if masked.is_empty() => "at the start".into(),
            Some((start, _)) => format!("after “…{}”", escape_line(&masked[start..])),
            None => format!("after “{}”", escape_line(&masked)),
        }
    }

    pub fn format_note(&self) -> String {
        self.report.sanitize(self.report.tree.get_note(self.node))
    }

    pub fn format_label(&self, index: usize) -> String {
        self.format_piece(&self.report.tree.get_candidates(self.node)[index].piece)
    }

    pub fn format_piece(&self, piece: &TokenPiece) -> String {
        self.report.mask.format_token(&self.preceding_text, piece)
    }

    pub fn get_ranking(&self) -> CandidateRanking<'_> {
        self.report.tree.get_ranking(self.node, self.report.config)
    }

    pub fn get_baseline_index(&self) -> usize {
        self.get_ranking().get_baseline_index()
    }

    pub fn explain(&self, index: usize) -> Explanation {
        self.get_ranking().explain(index, &self.preceding_text, self.report.mask)
    }

    /// The sentence that ends the explanation, if the candidate starts the queried word.
    pub fn format_word_summary(&self, index: usize) -> String {
        let summary = self
            .report
            .target
            .and_then(|target| target.word_summary.as_ref())
            .filter(|_| self.target_index == Some(index));
        summary.map(|summary| format!(" {}", self.report.sanitize(summary))).unwrap_or_default()
    }

    /// In the order of [`CaseReport::list_headings`].
    pub fn format_cells(&self, row: &CandidateRow, labels: &[Label]) -> Vec<String> {
        let format_or_dash = |text: Option<String>| text.unwrap_or("–".into());
        let rank = format!(
            "{}→{}",
            row.candidate.rank,
            format_or_dash(row.guided_rank.map(|rank| rank.to_string()))
        );
        let format_cell = |column, value: f64| match column {
            CandidateColumn::Logprob | CandidateColumn::Expert | CandidateColumn::AntiExpert => {
                format!("{value:.2}")
            }
            CandidateColumn::Shift | CandidateColumn::Noise => format!("{value:+.2}"),
            CandidateColumn::Probability | CandidateColumn::Score(_) => format_score(value),
            CandidateColumn::Penalty => format_significant(value, 3),
        };
        let values = self
            .report
            .iter_columns(labels)
            .map(|column| format_or_dash(column.get_value(row).map(|value| format_cell(column, value))));
        let outcome = match row.outcome {
            _ if self.forced_index == Some(row.index) => "forced",
            CandidateOutcome::Chosen if self.is_hypothetical => "would be chosen",
            outcome => outcome.get_name(),
        };
        [rank, self.format_piece(&row.scored_piece)]
            .into_iter()
            .chain(values)
            .chain([outcome.into()])
            .collect()
    }
}

impl CaseReport<'_> {
    /// Omits the probability, as a page is too narrow for it and the log-probability.
    fn iter_columns(&self, labels: &[Label]) -> impl Iterator<Item = CandidateColumn> {
        CandidateColumn::list_applicable(&self.config.guidance, &self.config.sampling, labels.to_vec())
            .filter(|&column| column != CandidateColumn::Probability)
    }

    /// The headings of a step's table.
    pub fn list_headings(&self, labels: &[Label]) -> Vec<String> {
        ["rank", self.config.guidance.method.get_info().span.get_candidate_noun()]
            .into_iter()
            .chain(self.iter_columns(labels).map(CandidateColumn::get_name))
            .chain([""])
            .map(String::from)
            .collect()
    }

    pub fn build_step(&self, token: SelectedToken) -> StepReport<'_> {
        let target_index = self.target.filter(|target| target.node == token.node);
        let target_index =
            target_index.and_then(|target| self.tree.get_step(token.node)?.find_candidate(target.token));
        StepReport {
            report: self,
            node: token.node,
            forced_index: (token.reason == SelectionReason::Forced).then_some(token.candidate_index),
            preceding_text: self.tree.get_text(token.node),
            is_hypothetical: self.transcripts[Side::Guided as usize]
                .sequence
                .tokens
                .get(self.tree.get_depth(token.node))
                .is_none_or(|other| other.node != token.node),
            rows: self.tree.get_ranking(token.node, self.config).build_table(
                ScorePolicy::FinalOnly,
                &[token.candidate_index, target_index.unwrap_or(token.candidate_index)],
            ),
            target_index,
        }
    }
}
