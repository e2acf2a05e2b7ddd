//! One plot for each label: the score of the prefix at every step of both texts.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::symbols::Marker;
use ratatui::text::Span;
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{Canvas, Line, Points};

use super::context::{PaneBorder, RenderContext};
use crate::case::{GenerationConfig, PrefixTree, Side};
use crate::labels::Label;
use crate::text::number::format_small_score;
use crate::tui::state::{GenerationView, Selection};
use crate::tui::theme::BOLD;

const MAX_PLOTS_PER_ROW: usize = 6;
/// In decades: about a factor of three, so that autoscaling does not magnify noise.
const MIN_Y_RANGE: f64 = 0.5;

pub struct ScoreChart<'a> {
    pub generation: &'a GenerationView,
    pub tree: &'a PrefixTree,
    pub config: &'a GenerationConfig,
    pub selection: Option<Selection>,
}

impl ScoreChart<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let (labels, palette) =
            (self.config.guidance.select_labels(self.tree.labels, MAX_PLOTS_PER_ROW), context.palette);
        let title = vec![Span::styled("Scores along the texts", BOLD), context.dim_text(" · logarithmic")];
        let caption = Some(vec![
            Span::styled("⠂⠂⠂ baseline", palette.warning),
            Span::styled("  ⠒⠒⠒ guided", palette.accent),
        ]);
        let inner_area =
            context.render_border(area, PaneBorder { title, caption, is_focused: false, padding: 1 });
        let is_wide_or_short = inner_area.width >= 140 || inner_area.height < 6;
        let column_count =
            labels.len().min(if is_wide_or_short { MAX_PLOTS_PER_ROW } else { MAX_PLOTS_PER_ROW / 2 });
        let row_areas =
            Layout::vertical(vec![Fill(1); labels.len().div_ceil(column_count)]).split(inner_area);
        let row_layout = Layout::horizontal(vec![Fill(1); column_count]).spacing(2);
        let plot_areas = row_areas.iter().flat_map(|&row_area| row_layout.split(row_area).to_vec());
        for (label, plot_area) in labels.into_iter().zip(plot_areas) {
            self.render_plot(label, plot_area, context);
        }
    }

    /// `(step, log10 of the score)` for each token with final scores.
    fn collect_points(&self, side: Side, label: Label) -> Vec<(f64, f64)> {
        let tokens = self.generation.get_sequence(side).tokens.iter().enumerate();
        let scores = tokens.filter_map(|(step, token)| {
            Some((
                step,
                self.tree.get_ranking(token.node, self.config).get_final_scores(token.candidate_index)?
                    [label],
            ))
        });
        scores.map(|(step, score)| (step as f64, f64::from(score).max(1e-6).log10())).collect()
    }

    fn render_plot(&self, label: Label, area: Rect, context: &mut RenderContext) {
        let series = Side::BOTH.map(|side| (side, self.collect_points(side, label)));
        let [heading_area, body_area] = Layout::vertical([Length(1), Fill(1)]).areas(area);
        let [axis_area, canvas_area] = Layout::horizontal([Length(7), Fill(1)]).areas(body_area);
        context.render_line(heading_area, format!("       {}", label.get_name()));
        let y_values = series.iter().flat_map(|(_, points)| points).map(|&(_, y)| y);
        let (Some(min_y), Some(max_y), false) =
            (y_values.clone().reduce(f64::min), y_values.reduce(f64::max), canvas_area.is_empty())
        else {
            return;
        };
        let max_y = max_y.max(min_y + MIN_Y_RANGE);
        for (value, y) in [(min_y, axis_area.bottom() - 1), (max_y, axis_area.y)] {
            let tick_text = context.dim_text(format!("{:>6}", format_small_score(10f64.powf(value), 6)));
            context.render_line(Rect { y, height: 1, ..axis_area }, tick_text);
        }

        let (max_x, palette) = ((self.generation.get_max_token_count().max(2) - 1) as f64, context.palette);
        let get_color = |style: Style| style.fg.unwrap_or(Color::Reset);
        let canvas = Canvas::default()
            .marker(Marker::Braille)
            .background_color(palette.base.bg.unwrap_or(Color::Reset));
        let canvas = canvas.x_bounds([0.0, max_x]).y_bounds([min_y, max_y]).paint(|painter| {
            if let (Some(Selection { step, .. }), Some(color)) = (self.selection, palette.border.fg) {
                painter.draw(&Line::new(step as f64, min_y, step as f64, max_y, color));
                painter.layer();
            }
            for ((side, points), style) in series.iter().zip([palette.warning, palette.accent]) {
                painter.draw(&Points { coords: points, color: get_color(style) });
                // Without color, the baseline is distinguished by having no connecting lines.
                for pair in points.windows(2).filter(|_| style.fg.is_some() || *side == Side::Guided) {
                    painter.draw(&Line::new(pair[0].0, pair[0].1, pair[1].0, pair[1].1, get_color(style)));
                }
            }
        });
        canvas.render(canvas_area, context.buffer);
    }
}
