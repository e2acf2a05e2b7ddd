//! Why the selected candidate won or lost, and the parameter values that would change that.

use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::context::{PaneBorder, RenderContext};
use super::format::{format_bar, format_penalty, skip_rows};
use super::wrap::{TextSpan, WrappedText, render_paragraph};
use crate::guidance::{CandidateOutcome, Explanation};
use crate::text::Mask;
use crate::tui::keymap::Keymap;
use crate::tui::state::{Document, Selection};
use crate::tui::theme::BOLD;

pub struct ExplanationPane<'a> {
    pub document: &'a Document,
    pub selection: Option<Selection>,
    /// Of a looked-up word whose first token is selected.
    pub word_summary: Option<String>,
    pub are_models_loaded: bool,
    pub mask: Mask,
    pub keymap: &'a Keymap,
}

impl ExplanationPane<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let Some(Selection { node, candidate_index, .. }) = self.selection else {
            context.render_border(
                area,
                PaneBorder { title: vec![Span::styled("Why?", BOLD)], ..PaneBorder::default() },
            );
            return;
        };
        let (ranking, palette) = (self.document.get_ranking(node), context.palette);
        let explanation =
            ranking.explain(candidate_index, &self.document.get_masking_prefix(node, self.mask), self.mask);
        let outcome_style = match explanation.outcome {
            CandidateOutcome::Chosen => palette.accent,
            outcome if outcome.is_suppression() => palette.warning,
            _ => palette.dim,
        };
        let title = vec![
            Span::styled(&explanation.title, BOLD),
            Span::styled(format!(" {}", explanation.outcome.get_name()), outcome_style),
        ];
        let is_unscored = |index| ranking.is_selectable(index) && ranking.get_final_scores(index).is_none();
        let needs_models = !self.are_models_loaded && (0..ranking.get_eligible_count()).any(is_unscored);
        let caption = needs_models.then(|| {
            vec![context.dim_text(self.keymap.substitute_keys("{load_models} loads the models to score all"))]
        });
        let inner_area =
            context.render_border(area, PaneBorder { title, caption, is_focused: false, padding: 1 });

        let note = self.document.get_tree().get_note(node);
        let mut summary_spans = Vec::from_iter(
            (!note.is_empty()).then(|| TextSpan::styled(format!("✎ {note}\n"), palette.accent)),
        );
        summary_spans.push(TextSpan::raw(explanation.format_paragraph()));
        summary_spans.extend(self.word_summary.iter().map(|summary| TextSpan::raw(format!("\n{summary}"))));
        let boundary_spans: Vec<_> = explanation
            .boundary_sentences
            .iter()
            .map(|sentence| TextSpan::raw(format!("{sentence}\n")))
            .collect();

        // In a wide, short pane the decision boundaries are beside the summary, and otherwise below it.
        if inner_area.width >= 72 && inner_area.height < 16 {
            let [summary_area, boundary_area] = Layout::horizontal([Fill(1); 2]).spacing(2).areas(inner_area);
            let bar_area = render_paragraph(summary_area, &summary_spans, context);
            render_penalty_bars(&explanation, bar_area, context);
            render_paragraph(boundary_area, &boundary_spans, context);
            return;
        }
        let remaining_area = render_paragraph(inner_area, &summary_spans, context);
        let remaining_height = usize::from(remaining_area.height);
        let boundary_text = WrappedText::new(&boundary_spans, inner_area.width);
        let gap = usize::from(
            remaining_height >= boundary_text.get_line_count() + explanation.list_causes().len() + 3,
        );
        let max_bar_height = remaining_height.saturating_sub(boundary_text.get_line_count() + 2 * gap);
        // The summary already names a single cause.
        let max_bar_height =
            if explanation.list_causes().len() > 1 { max_bar_height.max(3) } else { max_bar_height };
        let mut bar_area = skip_rows(remaining_area, gap);
        bar_area.height = bar_area.height.min(max_bar_height as u16);
        let bar_height = render_penalty_bars(&explanation, bar_area, context);
        boundary_text.render(skip_rows(remaining_area, bar_height + gap + gap.min(bar_height)), 0, context);
    }
}

/// One bar for each label's part of the extra penalty. Returns the number of rows used.
fn render_penalty_bars(explanation: &Explanation, area: Rect, context: &mut RenderContext) -> usize {
    let causes = explanation.list_causes();
    let has_heading = !causes.is_empty() && usize::from(area.height) > causes.len();
    if has_heading {
        let is_chosen = explanation.outcome == CandidateOutcome::Chosen;
        let heading = if is_chosen { "Its rival's extra penalty" } else { "Its extra penalty" };
        context.render_line(Rect { height: 1, ..area }, context.dim_text(heading));
    }
    let name_width = causes.iter().map(|(label, _)| label.get_name_length()).max().unwrap_or(0).clamp(9, 16);
    let bar_width = usize::from(area.width).saturating_sub(name_width + 10).min(30);
    for (&(label, penalty), row_area) in causes.iter().zip(skip_rows(area, has_heading.into()).rows()) {
        let style = if penalty > 0.0 { context.palette.warning } else { context.palette.accent };
        let spans = vec![
            format!("{:name_width$} ", label.fit_name(name_width)).into(),
            Span::styled(format_bar((penalty / causes[0].1).abs(), bar_width), style),
            format!(" {}", format_penalty(penalty, 8)).into(),
        ];
        context.render_line(row_area, spans);
    }
    (causes.len() + usize::from(has_heading)).min(area.height.into())
}
