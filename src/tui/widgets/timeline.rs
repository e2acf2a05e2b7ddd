//! A sparkline of each text's interventions. A bar's height is the intervention's penalty difference.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::context::{HitTarget, RenderContext};
use crate::case::Side;
use crate::tui::action::Navigation;
use crate::tui::state::{GenerationView, Selection};
use crate::tui::theme::{BOLD, compute_intensity};

const BAR_SYMBOLS: [&str; 7] = ["▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub struct Timeline<'a> {
    pub generation: &'a GenerationView,
    /// The side that is shown if there is only one row.
    pub cursor_side: Side,
    pub selection: Option<Selection>,
    pub max_tokens: usize,
}

impl Timeline<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let sides = if area.height > 1 { &Side::BOTH[..] } else { &[self.cursor_side] };
        for (&side, row_area) in sides.iter().zip(area.rows()) {
            if self.generation.get_token_count(side) > 0 {
                self.render_row(side, row_area, context);
            }
        }
    }

    fn render_row(&self, side: Side, area: Rect, context: &mut RenderContext) {
        let (generation, palette) = (self.generation, context.palette);
        let [name_area, sparkline_area, summary_area] =
            Layout::horizontal([Length(9), Fill(1), Length(19)]).horizontal_margin(1).areas(area);
        let intervention_count = generation.get_interventions(side).len();
        let (summary, bar_style) = match side {
            Side::Guided => (format!("{intervention_count} changed"), palette.accent),
            Side::Baseline => (format!("{intervention_count} would change"), palette.warning),
        };
        let summary = if generation.is_provisional[side as usize] { format!("~{summary}") } else { summary };
        context.render_line(name_area, context.dim_text(side.get_name().to_lowercase()));
        context.render_line(summary_area, context.dim_text(summary).into_right_aligned_line());

        // The axis spans `max_tokens` during generation, and the longer text afterward.
        let step_count =
            generation.get_max_token_count().max(if generation.is_finished() { 0 } else { self.max_tokens });
        let width = usize::from(sparkline_area.width);
        let cell_count = width.min(step_count * (width / step_count).clamp(1, 3));
        for (index, cell_area) in sparkline_area.columns().take(cell_count).enumerate() {
            let first_step = index * step_count / cell_count;
            if first_step >= generation.get_token_count(side) {
                break;
            }
            let steps = first_step..((index + 1) * step_count / cell_count).max(first_step + 1);
            let largest_intervention =
                (steps.clone().filter_map(|step| generation.find_intervention(side, step)))
                    .max_by(|a, b| a.penalty_difference.total_cmp(&b.penalty_difference));
            let is_selected = self
                .selection
                .is_some_and(|selection| selection.side == side && steps.contains(&selection.step));
            let span = match largest_intervention {
                _ if is_selected => Span::styled("▲", palette.base.patch(BOLD)),
                Some(intervention) => {
                    let intensity = compute_intensity(intervention.penalty_difference, 0.1, 100.0);
                    Span::styled(
                        BAR_SYMBOLS[(intensity * (BAR_SYMBOLS.len() - 1) as f64).round() as usize],
                        bar_style,
                    )
                }
                None => Span::styled("▁", palette.border),
            };
            context.render_line(cell_area, span);
            let target_step = largest_intervention.map_or(first_step, |intervention| intervention.step);
            context.add_hit_area(cell_area, HitTarget::Navigate(Navigation::Step(side, target_step)));
        }
    }
}
