//! One slider for each guidance parameter, with ticks at the values where the guided text changes.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::context::{HitTarget, PaneBorder, RenderContext};
use super::format::skip_rows;
use super::wrap::{TextSpan, WrappedText};
use crate::guidance::sensitivity::format_threshold;
use crate::guidance::{GuidanceConfig, Parameter};
use crate::text::number::{format_setting, format_significant, format_to_width};
use crate::tui::action::{Focus, Navigation};
use crate::tui::keymap::Keymap;
use crate::tui::state::GenerationView;
use crate::tui::theme::{BOLD, Palette};

const EXPERTS_DESCRIPTION: &str =
    "Each token is shifted by α times the expert's log p less the anti-expert's. {profiles} adds a profile.";

const TARGET_DESCRIPTION: &str =
    "Each token is penalised by α times −ln of the target's score. {methods} changes the target.";

const MIN_WIDTH_FOR_THRESHOLDS: u16 = 33;

pub struct SliderPane<'a> {
    pub guidance: &'a GuidanceConfig,
    pub generation: &'a GenerationView,
    pub selected_parameter: Parameter,
    pub is_focused: bool,
    pub is_profile_edited: bool,
    pub has_tokens: bool,
    pub keymap: &'a Keymap,
}

#[derive(PartialEq)]
enum SliderRow {
    Slider(Parameter),
    SensitivityHeadings,
    Text(String, Style),
}

impl SliderPane<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let (guidance, palette) = (self.guidance, context.palette);
        let (title, description) = if guidance.has_profile() {
            let mut title =
                vec![Span::styled("Profile ", BOLD), Span::styled(&guidance.profile.name, palette.accent)];
            title.extend(self.is_profile_edited.then(|| context.dim_text(" edited")));
            (title, guidance.profile.description.clone())
        } else {
            (
                vec![Span::styled(guidance.method.get_name(), BOLD)],
                self.keymap.substitute_keys(if guidance.method.has_target() {
                    TARGET_DESCRIPTION
                } else {
                    EXPERTS_DESCRIPTION
                }),
            )
        };
        let caption = self.format_stability_interval(area.width).map(|text| vec![context.dim_text(text)]);
        let inner_area = context
            .render_border(area, PaneBorder { title, caption, is_focused: self.is_focused, padding: 0 });
        context.add_hit_area(area, HitTarget::Navigate(Navigation::Focus(Focus::Sliders)));
        context.add_hit_area(inner_area, HitTarget::ScrollableList(Focus::Sliders));

        let rows = self.list_rows(&palette);
        let selected_row =
            rows.iter().position(|row| *row == SliderRow::Slider(self.selected_parameter)).unwrap_or(0);
        // The list scrolls only when necessary, so that a clicked slider stays under the pointer.
        let height = usize::from(inner_area.height);
        let scroll_offset =
            if selected_row < height { 0 } else { rows.len().saturating_sub(height).min(selected_row) };
        for (row, row_area) in rows.iter().skip(scroll_offset).zip(inner_area.rows()) {
            match row {
                SliderRow::Slider(parameter) => self.render_slider(*parameter, row_area, context),
                SliderRow::SensitivityHeadings => context.render_line(
                    row_area,
                    context.dim_text(self.format_sensitivity_headings(row_area.width)),
                ),
                SliderRow::Text(text, style) => {
                    context.render_line(row_area, Span::styled(format!(" {text}"), *style))
                }
            }
        }
        if scroll_offset + height < rows.len() {
            context.render_line(
                Rect::new(area.right() - 1, area.bottom() - 2, 1, 1),
                Span::styled("↓", palette.accent),
            );
        }

        let description_area = skip_rows(inner_area, rows.len() + 1).inner(Margin::new(1, 0));
        let spans = [TextSpan::styled(description, palette.dim)];
        let wrapped_text = WrappedText::new(&spans, description_area.width);
        if wrapped_text.get_line_count() <= description_area.height.into() && !self.is_profile_edited {
            wrapped_text.render(description_area, 0, context);
        }
    }

    fn list_rows(&self, palette: &Palette) -> Vec<SliderRow> {
        let guidance = self.guidance;
        let mut rows: Vec<_> = guidance.list_parameters().into_iter().map(SliderRow::Slider).collect();
        if let Some(index) =
            rows.iter().position(|row| matches!(row, SliderRow::Slider(Parameter::Threshold(_))))
        {
            rows.insert(index, SliderRow::Text("thresholds".into(), palette.dim));
        }
        if guidance.method.has_sensitivities() {
            rows.insert(0, SliderRow::SensitivityHeadings);
        }
        if guidance.method.predicts_strength() {
            rows.push(SliderRow::Text("strength: per prompt".into(), palette.dim));
        }
        let mean_weight = format_to_width(guidance.profile.get_mean_weight(), 5);
        if guidance.is_gate_closed() {
            rows.push(SliderRow::Text(
                format!("CLOSED: mean {mean_weight} > gate"),
                palette.warning.patch(BOLD),
            ));
        } else if guidance.method.has_gate() {
            rows.push(SliderRow::Text(format!("open: mean {mean_weight} ≤ gate"), palette.dim));
        }
        rows
    }

    /// A narrow pane has no column of thresholds, so this gives the selected one.
    fn format_sensitivity_headings(&self, width: u16) -> String {
        match self.selected_parameter {
            _ if width >= MIN_WIDTH_FOR_THRESHOLDS => {
                format!(" sensitivity{:>1$}", "threshold", usize::from(width) - 12)
            }
            Parameter::Sensitivity(label) => {
                format!(
                    " threshold: {}",
                    format_threshold(label, self.guidance.get_value(self.selected_parameter))
                )
            }
            _ => " sensitivity".into(),
        }
    }

    /// The values of the selected parameter that leave the guided text unchanged.
    fn format_stability_interval(&self, pane_width: u16) -> Option<String> {
        let stability =
            self.generation.get_stability_interval(self.selected_parameter).filter(|_| self.has_tokens)?;
        Some(format!(
            "{} {}{}–{}",
            if pane_width >= 34 { "same text for" } else { "same" },
            if stability.unscored_candidate.is_some() { "~" } else { "" },
            self.selected_parameter.format_value(stability.interval.from),
            self.selected_parameter.format_value(stability.interval.to)
        ))
    }

    fn render_slider(&self, parameter: Parameter, area: Rect, context: &mut RenderContext) {
        let (guidance, palette) = (self.guidance, context.palette);
        let value_width = match (guidance.method.has_sensitivities(), area.width) {
            (true, MIN_WIDTH_FOR_THRESHOLDS..) => 13,
            (true, _) => 5,
            (false, _) => 8,
        };
        let max_name_length =
            guidance.profile.weights.get_labels().iter().map(|label| label.get_name_length()).max();
        let name_width = (max_name_length.unwrap_or(0) + 2).min(usize::from(area.width) / 3).max(11) as u16;
        let [name_area, track_area, value_area] =
            Layout::horizontal([Length(name_width), Fill(1), Length(value_width)]).areas(area);
        let (value, scale) = (guidance.get_value(parameter), guidance.method.get_scale(parameter));
        let name = match parameter {
            Parameter::Weight(label) | Parameter::Sensitivity(label) | Parameter::Threshold(label) => {
                label.fit_name(usize::from(name_width) - 2).into()
            }
            Parameter::Strength | Parameter::Gate => parameter.to_string(),
            Parameter::ExpertsAlpha => "experts".into(),
        };
        let is_selected = parameter == self.selected_parameter;
        let emphasis = if is_selected && self.is_focused { BOLD } else { Style::new() };
        let is_inactive =
            guidance.is_gate_closed() && ![Parameter::Gate, Parameter::ExpertsAlpha].contains(&parameter);
        let (text_style, fill_style) =
            if is_inactive { (palette.dim, palette.dim) } else { (emphasis, palette.accent) };
        let pointer = Span::styled(if is_selected { "▸" } else { " " }, palette.accent);
        context.render_line(name_area, vec![pointer, Span::styled(name, text_style)]);
        let value_spans = if let Parameter::Sensitivity(label) = parameter {
            let threshold = context.dim_text(format!(" {}", format_threshold(label, value)));
            vec![Span::styled(format!("{:4.0}%", 100.0 * value), text_style), threshold]
        } else {
            let value_text = [format_setting(value), format_significant(value, 3)]
                .into_iter()
                .find(|text| text.len() < value_width.into())
                .unwrap_or_else(|| format_to_width(value, usize::from(value_width) - 1));
            vec![Span::styled(format!(" {value_text}"), text_style)]
        };
        context.render_line(value_area, value_spans);

        let compute_column = |value: f64| {
            (scale.get_position(value) * f64::from(track_area.width.saturating_sub(1))).round() as usize
        };
        let thumb_column = compute_column(value);
        let mut cells: Vec<_> = (0..usize::from(track_area.width))
            .map(|column| {
                if column < thumb_column {
                    Span::styled("━", fill_style)
                } else {
                    Span::styled("─", palette.border)
                }
            })
            .collect();
        let mut set_cell = |column: usize, symbol: &'static str, style| {
            if let Some(cell) = cells.get_mut(column) {
                *cell = Span::styled(symbol, style);
            }
        };
        if let Some(stability) = self.generation.get_stability_interval(parameter) {
            // A tick that the thumb would cover is drawn next to it.
            let (from, to) = (stability.interval.from, stability.interval.to);
            let lower_tick = (from > 0.0).then(|| compute_column(from).min(thumb_column.saturating_sub(1)));
            let upper_tick = (to < scale.high).then(|| compute_column(to).max(thumb_column + 1));
            let (symbol, style) = if stability.unscored_candidate.is_some() {
                ("┊", palette.dim)
            } else {
                ("┼", palette.warning)
            };
            lower_tick.into_iter().chain(upper_tick).for_each(|column| set_cell(column, symbol, style));
        }
        set_cell(thumb_column, "●", fill_style.patch(emphasis));
        context.render_line(track_area, cells);
        context.add_hit_area(area, HitTarget::Slider(parameter));
        context.add_hit_area(track_area, HitTarget::SliderTrack(parameter));
    }
}
