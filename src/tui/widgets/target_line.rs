//! A study row's target scores, and each text's mean absolute error from them.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::context::RenderContext;
use super::format::truncate_spans;
use crate::text::number::{format_score, format_to_width};
use crate::tui::state::TargetErrors;

pub struct TargetLine<'a>(pub &'a TargetErrors);

impl TargetLine<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let TargetErrors { target, mean_absolute_errors, is_overcorrected } = self.0;
        let [baseline, guided] =
            mean_absolute_errors.map(|error| error.map_or("…".into(), |error| format_to_width(error, 6)));
        let scores: String = target
            .iter()
            .map(|(label, score)| format!(" {} {}", label.get_name(), format_score(score, 4)))
            .collect();
        let spans = vec![
            format!(" MAE baseline {baseline}, guided {guided}").into(),
            Span::styled(if *is_overcorrected { " (below the target)" } else { "" }, context.palette.warning),
            context.dim_text(format!(" · target:{scores}")),
        ];
        context.render_line(area, truncate_spans(spans, area.width.into()));
    }
}
