//! Two lines for a new user: what guidance changed, and what the marks on screen mean.

use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::context::RenderContext;
use super::format::truncate_spans;
use crate::case::{SelectionReason, Side};
use crate::presentation::ChangeSummary;
use crate::text::Mask;
use crate::tui::state::Document;
use crate::tui::theme::BOLD;

pub struct SummaryLine<'a> {
    pub document: &'a Document,
    pub mask: Mask,
}

impl SummaryLine<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let (config, generation, palette) =
            (self.document.get_config(), &self.document.generation, context.palette);
        if generation.get_token_count(Side::Guided) == 0 {
            return;
        }
        let ChangeSummary { count, reasons, first_change } = ChangeSummary::new(
            self.document.get_tree(),
            config,
            generation.get_interventions(Side::Guided),
            self.mask,
        );
        let subject = match config.guidance.has_profile() {
            true => format!("Profile {:.24}: ", config.guidance.profile.name),
            false => format!("{}: ", config.guidance.method.get_name()),
        };
        let is_finished = generation.get_sequence(Side::Guided).finish_reason.is_final();
        let mut spans = vec![
            subject.into(),
            Span::styled(count, BOLD),
            Span::styled(if config.context.fast { " (provisional)" } else { "" }, palette.warning),
            Span::raw(if is_finished { "" } else { " so far" }),
            Span::styled(reasons, BOLD),
        ];
        if config.guidance.has_profile() && config.guidance.profile.is_blank() {
            spans.push(Span::styled("; every slider starts at zero, so raise one", palette.warning));
        } else if let Some([before, after]) = first_change {
            let separator = context.dim_text("; first ");
            spans.extend([
                separator,
                Span::styled(before, palette.warning.patch(BOLD)),
                " → ".into(),
                Span::styled(after, palette.accent.patch(BOLD)),
            ]);
        }
        let area = area.inner(Margin::new(1, 0));
        if spans.iter().map(Span::width).sum::<usize>() > area.width.into() {
            spans[0] = spans[0].content.trim_start_matches("Profile ").to_owned().into();
        }
        context.render_line(area, truncate_spans(spans, area.width.into()));
    }
}

pub struct LegendLine<'a>(pub &'a Document);

impl LegendLine<'_> {
    /// A narrow screen drops the last entries.
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let (guided, palette) = (self.0.generation.get_sequence(Side::Guided), context.palette);
        let is_forced = guided.tokens.iter().any(|token| token.reason == SelectionReason::Forced);
        let entries = [
            Some(("objected to", palette.get_suppressed_style(true), "")),
            Some(("replacement", palette.get_guided_style(), "")),
            is_forced.then(|| ("forced", palette.get_forced_style(), "")),
            Some(("◆", palette.accent, " texts part")),
            Some(("✓", palette.accent, " chosen")),
            Some(("✗", palette.warning, " suppressed")),
            Some(("~", Style::new(), " provisional")),
            Some(("␣", Style::new(), " space")),
            Some(("┼", palette.warning, " text changes")),
            Some(("2→1", Style::new(), " rank, then guided")),
            (!self.0.scores_words()).then(|| ("would be replaced", palette.get_suppressed_style(false), "")),
            Some(("∎", Style::new(), " end of text")),
        ];
        let (area, mut spans, mut width) = (area.inner(Margin::new(1, 0)), Vec::new(), 0);
        for (mark, style, meaning) in entries.into_iter().flatten() {
            width += mark.chars().count() + meaning.chars().count() + 2;
            if width <= usize::from(area.width) + 2 {
                spans.extend([Span::styled(mark, style), context.dim_text(format!("{meaning}  "))]);
            }
        }
        context.render_line(area, spans);
    }
}
