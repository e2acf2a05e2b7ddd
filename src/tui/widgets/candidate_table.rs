//! The candidates of the selected step.

use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::context::{HitTarget, PaneBorder, RenderContext};
use super::format::{format_penalty, pad_text, skip_rows};
use crate::case::Side;
use crate::guidance::sensitivity::compute_threshold;
use crate::guidance::{CandidateOutcome, CandidateRanking, ScorePolicy};
use crate::labels::Label;
use crate::presentation::{CandidateColumn, CandidateRow};
use crate::text::Mask;
use crate::text::number::{format_score, format_small_score};
use crate::tui::action::{Focus, Navigation};
use crate::tui::keymap::Keymap;
use crate::tui::state::{Document, Selection};
use crate::tui::theme::{BOLD, Palette, compute_penalty_intensity, compute_score_intensity};

/// The pointer, the outcome mark with its spaces, and the penalty's `~`.
const MARKERS_WIDTH: usize = 5;
const MIN_TOKEN_WIDTH: usize = 10;

pub struct CandidateTable<'a> {
    pub document: &'a Document,
    pub selection: Option<Selection>,
    pub shows_label_penalties: bool,
    /// The caption summarizes the explanation, whose own pane is not on screen.
    pub shows_summary: bool,
    pub mask: Mask,
    pub keymap: &'a Keymap,
}

/// Each width includes the space before the column.
struct TableLayout {
    rank_width: usize,
    token_width: usize,
    /// Each with its width.
    columns: Vec<(CandidateColumn, usize)>,
}

impl TableLayout {
    fn new(width: usize, rows: &[CandidateRow], ranking: &CandidateRanking) -> Self {
        let has_experts = ranking.guidance.has_experts();
        let count_digits = |rank: usize| rank.max(10).ilog10() as usize + 1;
        let max_rank = rows.iter().map(|row| row.candidate.rank as usize).max().unwrap_or(0);
        let rank_width = count_digits(max_rank) + 1 + count_digits(rows.len());
        let number_width = match width {
            116.. if !has_experts => 9,
            92.. if !has_experts => 8,
            _ => 7,
        };
        let available_width = width.saturating_sub(rank_width + MARKERS_WIDTH + MIN_TOKEN_WIDTH);
        let max_column_count = (available_width / number_width).max(2);
        let list_columns =
            |labels| CandidateColumn::list_applicable(ranking.guidance, ranking.sampling, labels);
        let priority_count =
            list_columns(Vec::new()).filter(|&column| get_column_priority(column, has_experts) < 2).count();
        let labels = ranking
            .guidance
            .select_labels(ranking.get_labels(), max_column_count.saturating_sub(priority_count));
        let mut columns = Vec::from_iter(list_columns(labels).enumerate());
        columns.sort_by_key(|&(_, column)| get_column_priority(column, has_experts));
        columns.truncate(max_column_count);
        // Whole label names matter more than the same probability on a second scale.
        let get_name_width = |&(_, column): &(_, CandidateColumn)| {
            if let CandidateColumn::Score(label) = column {
                (label.get_name_length() + 1).max(number_width)
            } else {
                number_width
            }
        };
        let is_redundant =
            columns.last().is_some_and(|&(_, column)| get_column_priority(column, has_experts) == 4);
        let total_width = columns.iter().map(get_name_width).sum::<usize>();
        if is_redundant && (available_width + 1..=available_width + number_width).contains(&total_width) {
            columns.pop();
        }
        columns.sort_by_key(|&(index, _)| index);
        let mut columns = Vec::from_iter(columns.into_iter().map(|(_, column)| (column, number_width)));
        let mut spare_width = available_width.saturating_sub(columns.len() * number_width);
        // Each is granted to all columns or to none, so that the headings are not of two kinds.
        let mut widen_columns = |get_width: &dyn Fn(Label) -> usize| {
            let get_extra = |&(column, width): &(_, usize)| {
                if let CandidateColumn::Score(label) = column {
                    get_width(label).saturating_sub(width)
                } else {
                    0
                }
            };
            if let Some(remaining_width) = spare_width.checked_sub(columns.iter().map(get_extra).sum()) {
                columns.iter_mut().for_each(|entry| entry.1 += get_extra(entry));
                spare_width = remaining_width;
            }
        };
        // A score near so low a threshold needs a fifth decimal.
        let (has_thresholds, preferences) =
            (ranking.guidance.method.has_sensitivities(), ranking.guidance.get_preferences());
        widen_columns(&|label| {
            if has_thresholds && compute_threshold(label, preferences[label]) < 0.001 { 8 } else { 0 }
        });
        widen_columns(&|label| label.get_name_length() + 1);
        Self { rank_width, token_width: MIN_TOKEN_WIDTH + spare_width.min(12), columns }
    }

    fn format_headings(&self, candidate_noun: &str) -> String {
        let &Self { rank_width, token_width, .. } = self;
        let headings = self.columns.iter().map(|&(column, width)| {
            let heading = if let CandidateColumn::Score(label) = column {
                label.fit_name(width - 1)
            } else {
                column.get_name()
            };
            pad_cell(heading, column, width)
        });
        format!(" {:>rank_width$}   {:token_width$}{}", "rank", candidate_noun, headings.collect::<String>())
    }
}

/// The penalty has one more cell, for the `~`.
fn pad_cell(text: &str, column: CandidateColumn, width: usize) -> String {
    format!("{text:>0$}", width + usize::from(column == CandidateColumn::Penalty))
}

/// A narrow table keeps the columns with the lowest values.
fn get_column_priority(column: CandidateColumn, has_experts: bool) -> u8 {
    use CandidateColumn::{AntiExpert, Expert, Logprob, Noise, Penalty, Probability, Score, Shift};
    match (column, has_experts) {
        (Probability, false) | (Logprob, true) | (Shift | Penalty, _) => 0,
        (Expert | AntiExpert, _) | (Noise, true) => 1,
        (Score(_), _) => 2,
        (Noise, false) => 3,
        (Probability, true) | (Logprob, false) => 4,
    }
}

impl CandidateTable<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let Some(selection) = self.selection else {
            context.render_border(
                area,
                PaneBorder { title: vec![Span::styled("Candidates", BOLD)], ..PaneBorder::default() },
            );
            return;
        };
        let (ranking, palette) = (self.document.get_ranking(selection.node), context.palette);
        let rows = ranking.build_table(ScorePolicy::AllowEstimates, &[selection.candidate_index]);
        let prefix = self.document.get_masking_prefix(selection.node, self.mask);
        let caption = self.shows_summary.then(|| {
            let explanation = ranking.explain(selection.candidate_index, &prefix, self.mask);
            let detail = explanation
                .word_sentences
                .first()
                .or(explanation.boundary_sentences.first())
                .unwrap_or(&explanation.summary);
            let outcome = capitalize_ascii(explanation.outcome.get_name());
            vec![
                Span::styled(self.keymap.substitute_keys("{why}"), BOLD),
                context.dim_text(format!(" {} {outcome}. {detail}", explanation.title)),
            ]
        });
        let title = self.build_title(selection, &ranking, &palette);
        let inner_area = context.render_border(area, PaneBorder { title, caption, ..PaneBorder::default() });
        context.add_hit_area(inner_area, HitTarget::ScrollableList(Focus::Text(selection.side)));

        let layout = TableLayout::new(inner_area.width.into(), &rows, &ranking);
        context.render_line(
            Rect { height: inner_area.height.min(1), ..inner_area },
            context.dim_text(
                layout.format_headings(ranking.guidance.method.get_info().span.get_candidate_noun()),
            ),
        );
        let body_area = skip_rows(inner_area, 1);
        let selected_row = rows.iter().position(|row| row.index == selection.candidate_index).unwrap_or(0);
        // Rows are hidden to keep the selected row visible: those after the winner when the user scrolls,
        // and otherwise those just before the selected row.
        let hidden_count = (selected_row + 1).saturating_sub(body_area.height.into());
        let leading_count =
            if selection.is_user_selected { 1 } else { usize::from(body_area.height).saturating_sub(1) };
        let visible_rows =
            rows.iter().take(leading_count).chain(rows.iter().skip(leading_count + hidden_count));
        for (row, row_area) in visible_rows.zip(body_area.rows()) {
            let mut spans = build_leading_cells(
                row,
                &self.mask.format_token(&prefix, &row.scored_piece),
                selection,
                &layout,
                &palette,
            );
            spans.extend(layout.columns.iter().map(|&(column, width)| {
                let (text, style) = self.format_cell(&ranking, row, column, width - 1, &palette);
                Span::styled(pad_cell(&text, column, width), style)
            }));
            context.render_line(row_area, spans);
            if row.index == selection.candidate_index {
                context.buffer.set_style(row_area, palette.selected_row);
            }
            context.add_hit_area(row_area, HitTarget::Navigate(Navigation::Candidate(row.candidate.id)));
        }
    }

    fn build_title(
        &self,
        selection: Selection,
        ranking: &CandidateRanking,
        palette: &Palette,
    ) -> Vec<Span<'static>> {
        let mut spans =
            vec![Span::styled(format!("{} step {}", selection.side.get_name(), selection.step + 1), BOLD)];
        if ranking.get_winner().is_none() {
            spans.push(Span::styled(" · provisional", palette.warning));
        } else if selection.generated_index.is_none() {
            spans.push(Span::styled(" · of the text before the edit", palette.warning));
        }
        if ranking.is_inside_word() {
            spans.push(Span::styled(" · inside a word", palette.dim));
        } else if selection.side == Side::Baseline {
            let name = if ranking.guidance.has_profile() {
                &ranking.guidance.profile.name
            } else {
                ranking.guidance.method.get_name()
            };
            spans.push(Span::styled(format!(" · what {name} would do here"), palette.dim));
        }
        spans.push(Span::styled(
            if self.shows_label_penalties {
                " · shares of the penalty"
            } else {
                " · the classifier's scores"
            },
            palette.dim,
        ));
        spans
    }

    fn format_cell(
        &self,
        ranking: &CandidateRanking,
        row: &CandidateRow,
        column: CandidateColumn,
        width: usize,
        palette: &Palette,
    ) -> (String, Style) {
        let Some(value) = column.get_value(row) else {
            // `·` marks a pending value. A candidate that cannot be sampled never gets noise.
            return (if column == CandidateColumn::Noise { "" } else { "·" }.into(), palette.dim);
        };
        let modifier = if row.is_estimated { Modifier::ITALIC } else { Modifier::empty() };
        let get_style = |intensity| palette.get_fg_style(intensity).add_modifier(modifier);
        let tilde = if row.is_approximate { "~" } else { "" };
        match column {
            CandidateColumn::Probability => (format_score(100.0 * value, width.min(5)), Style::new()),
            CandidateColumn::Logprob | CandidateColumn::Expert | CandidateColumn::AntiExpert => {
                (format!("{value:.2}"), palette.dim)
            }
            CandidateColumn::Shift => {
                let precision = if value.abs() < 99.9 { 2 } else { 0 };
                (format!("{value:+.precision$}"), if value < 0.0 { palette.warning } else { palette.accent })
            }
            CandidateColumn::Noise => (format!("{value:+.2}"), palette.dim),
            CandidateColumn::Score(label) if self.shows_label_penalties => {
                let penalty =
                    ranking.compute_label_penalties(row.index).map_or(0.0, |penalties| penalties[label]);
                (format_penalty(penalty, width), get_style(compute_penalty_intensity(penalty)))
            }
            CandidateColumn::Score(label) => {
                // Without a penalty column, the first score has the `~`.
                let tilde = if row.penalty.is_none() && label == ranking.get_labels().get_primary() {
                    tilde
                } else {
                    ""
                };
                let format_value = if ranking.guidance.method.scores_words() && value >= 5e-5 {
                    format_score
                } else {
                    format_small_score
                };
                (
                    tilde.to_owned() + &format_value(value, width - tilde.len()),
                    get_style(compute_score_intensity(value)),
                )
            }
            CandidateColumn::Penalty => (
                tilde.to_owned() + &format_penalty(value, width),
                get_style(compute_penalty_intensity(value)),
            ),
        }
    }
}

/// The pointer, the ranks, the outcome mark and the token.
fn build_leading_cells(
    row: &CandidateRow,
    token_text: &str,
    selection: Selection,
    layout: &TableLayout,
    palette: &Palette,
) -> Vec<Span<'static>> {
    let is_in_guided_text = selection.side == Side::Guided && selection.generated_index == Some(row.index);
    let (mark, style) = match row.outcome {
        CandidateOutcome::Chosen => ("✓", palette.accent.patch(BOLD)),
        // It was forced.
        _ if is_in_guided_text => ("!", BOLD),
        CandidateOutcome::Penalized | CandidateOutcome::Shifted => ("✗", palette.warning),
        CandidateOutcome::OutsideTopK | CandidateOutcome::OutsideTopP | CandidateOutcome::Excluded(_) => {
            (" ", palette.dim)
        }
        CandidateOutcome::NeverLikely | CandidateOutcome::NotSampled | CandidateOutcome::Undecided => {
            (" ", Style::new())
        }
    };
    let guided_rank = row.guided_rank.map_or("–".into(), |rank| rank.to_string());
    let (ranks, rank_width) = (format!("{}→{guided_rank:<2}", row.candidate.rank), layout.rank_width);
    vec![
        Span::styled(if row.index == selection.candidate_index { "▸" } else { " " }, palette.accent),
        Span::styled(
            format!("{ranks:>rank_width$} {mark} {}", pad_text(token_text, layout.token_width)),
            style,
        ),
    ]
}

fn capitalize_ascii(text: &str) -> String {
    text[..1].to_uppercase() + &text[1..]
}
