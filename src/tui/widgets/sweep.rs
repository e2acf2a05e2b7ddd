//! The distinct guided texts over the range of one parameter.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::context::{HitTarget, PaneBorder, RenderContext};
use super::format::{compute_scroll_offset, skip_rows, truncate_spans};
use super::wrap::{TextSpan, render_paragraph};
use crate::case::{PrefixTree, Sequence, Sweep, SweepStatus, Transcript};
use crate::labels::Label;
use crate::text::number::{format_score, format_to_width};
use crate::text::{Mask, format_count};
use crate::tui::action::Navigation;
use crate::tui::theme::{BOLD, Palette, compute_score_intensity};

const SCORE_COLUMN_WIDTH: usize = 10;
/// The width of the other columns, with a readable part of the text.
const MIN_OTHER_COLUMNS_WIDTH: usize = 76;

pub struct SweepPane<'a> {
    pub sweep: &'a Sweep,
    pub selected_value: f64,
    pub tree: &'a PrefixTree,
    pub mask: Mask,
}

impl SweepPane<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let [list_area, detail_area] =
            Layout::vertical([Fill(1), Length((area.height * 2 / 5).min(14))]).areas(area);
        let selected_index =
            self.sweep.segments.partition_point(|segment| segment.value < self.selected_value);
        self.render_list(selected_index, list_area, context);
        self.render_detail(selected_index, detail_area, context);
    }

    fn build_transcript(&self, sequence: &Sequence) -> Transcript {
        Transcript::new(self.tree, sequence.clone(), self.mask)
    }

    /// The first step at which the segment at `index` differs from the previous one, or 0.
    fn find_divergence(&self, index: usize) -> usize {
        let segments = &self.sweep.segments;
        index
            .checked_sub(1)
            .and_then(|previous| segments[index].sequence.find_divergence(&segments[previous].sequence))
            .unwrap_or(0)
    }

    fn render_list(&self, selected_index: usize, area: Rect, context: &mut RenderContext) {
        let (sweep, palette) = (self.sweep, context.palette);
        let coverage = if sweep.status == SweepStatus::Finished {
            "the whole slider".into()
        } else {
            format!("{:.0}% of the slider so far", (100.0 * sweep.get_coverage()).floor())
        };
        let title = vec![
            Span::styled(format!("Sweep of the {}", sweep.parameter), BOLD),
            context.dim_text(format!(" · {} over {coverage}", format_count(sweep.segments.len(), "text"))),
        ];
        let caption = sweep.probe.as_ref().map(|(value, sequence)| {
            let token_texts = self.build_transcript(sequence).token_texts;
            let suffix = token_texts[token_texts.len().saturating_sub(8)..].concat();
            vec![Span::styled(
                format!("trying {}: …{suffix}", sweep.parameter.format_value(*value)),
                palette.accent,
            )]
        });
        let inner_area =
            context.render_border(area, PaneBorder { title, caption, is_focused: true, padding: 0 });

        let max_label_count =
            usize::from(inner_area.width).saturating_sub(MIN_OTHER_COLUMNS_WIDTH) / SCORE_COLUMN_WIDTH;
        let labels = sweep.config.guidance.select_labels(self.tree.labels, max_label_count.max(1));
        let headings: String = labels
            .iter()
            .map(|label| format!("{:>SCORE_COLUMN_WIDTH$}", label.fit_name(SCORE_COLUMN_WIDTH - 1)))
            .collect();
        let header = format!(
            " {:>9} {:>9}{headings} perplexity tokens  where it parts from the text above",
            "from", "to"
        );
        context.render_line(Rect { height: 1, ..inner_area }, context.dim_text(header));
        let body_area = skip_rows(inner_area, 1);
        let scroll_offset =
            compute_scroll_offset(selected_index, sweep.segments.len(), body_area.height.into());
        for (index, row_area) in (scroll_offset..sweep.segments.len()).zip(body_area.rows()) {
            context.render_line(
                row_area,
                truncate_spans(self.build_row(index, &labels, &palette), row_area.width.into()),
            );
            if index == selected_index {
                context.buffer.set_style(row_area, palette.selected_row);
            }
            context.add_hit_area(row_area, HitTarget::Navigate(Navigation::Item(index)));
        }
    }

    fn build_row(&self, index: usize, labels: &[Label], palette: &Palette) -> Vec<Span<'static>> {
        let (sweep, segment) = (self.sweep, &self.sweep.segments[index]);
        let transcript = self.build_transcript(&segment.sequence);
        let has_current_value = segment.interval.contains(sweep.config.guidance.get_value(sweep.parameter));
        let mut spans = vec![
            Span::styled(if has_current_value { "●" } else { " " }, palette.accent),
            format!(
                "{:>9} {:>9}",
                sweep.parameter.format_value(segment.interval.from),
                sweep.parameter.format_value(segment.interval.to)
            )
            .into(),
        ];
        spans.extend(labels.iter().map(|&label| {
            let score = transcript.scores.as_ref().map_or(0.0, |scores| scores[label]);
            let text = format!("{:>SCORE_COLUMN_WIDTH$}", format_score(score, 6));
            Span::styled(text, palette.get_fg_style(compute_score_intensity(score)))
        }));
        let divergence = self.find_divergence(index);
        let start = divergence.saturating_sub(3);
        let common_text = format!(
            "{}{}",
            if start > 0 { "…" } else { "" },
            transcript.token_texts[start..divergence].concat()
        );
        spans.extend([
            format!(
                "{:>11}{:>7}  ",
                format_to_width(transcript.perplexity.unwrap_or(1.0), 5),
                transcript.len()
            )
            .into(),
            Span::styled(common_text, palette.dim),
            transcript.token_texts[divergence..].concat().into(),
        ]);
        spans
    }

    fn render_detail(&self, index: usize, area: Rect, context: &mut RenderContext) {
        let Some(segment) = self.sweep.segments.get(index) else { return };
        let transcript = self.build_transcript(&segment.sequence);
        let scores = transcript.scores.iter().flat_map(|scores| scores.iter());
        let scores: Vec<_> =
            scores.map(|(label, score)| format!("{} {}", label.get_name(), format_score(score, 6))).collect();
        let title = vec![
            Span::styled(format!("At {}", self.sweep.parameter.format_value(segment.value)), BOLD),
            context.dim_text(format!(" · {}", transcript.format_statistics())),
        ];
        let caption = Some(vec![context.dim_text(scores.join(" "))]);
        let inner_area =
            context.render_border(area, PaneBorder { title, caption, is_focused: false, padding: 1 });
        let (common_texts, distinct_texts) = transcript.token_texts.split_at(self.find_divergence(index));
        let spans = [
            TextSpan::styled(common_texts.concat(), context.palette.dim),
            TextSpan::raw(distinct_texts.concat()),
        ];
        render_paragraph(inner_area, &spans, context);
    }
}
