//! Guidance configs side by side, each with its text and its score reductions next to its weights.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::context::{HitTarget, PaneBorder, RenderContext};
use super::format::{format_bar, format_statistics_caption, skip_rows};
use super::wrap::{TextSpan, WrappedText};
use crate::case::Side;
use crate::guidance::{GuidanceConfig, MAX_UNSORTED_LABELS};
use crate::labels::PerLabel;
use crate::presentation::ComparisonColumn;
use crate::text::number::format_score;
use crate::tui::action::Navigation;
use crate::tui::state::{ComparisonState, Document};
use crate::tui::theme::{BOLD, Palette};

/// A narrower column has an abbreviated title and no padding.
const MIN_WIDE_COLUMN_WIDTH: u16 = 30;

pub struct ComparisonPane<'a> {
    pub comparison: &'a ComparisonState,
    pub document: &'a Document,
}

impl ComparisonPane<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let [legend_area, columns_area] = Layout::vertical([Length(1), Fill(1)]).areas(area);
        let columns = &self.comparison.columns;
        let mut legend = vec![
            " ".into(),
            Span::styled("not in the baseline", get_changed_token_style(&context.palette)),
            context.dim_text("  ◆ parts from all others  change: from the baseline"),
        ];
        if columns.iter().any(|column| self.has_own_baseline(column)) {
            legend.push(context.dim_text("  * from its own baseline"));
        }
        context.render_line(legend_area, legend);
        for (index, &column_area) in
            Layout::horizontal(vec![Fill(1); columns.len()]).split(columns_area).iter().enumerate()
        {
            self.render_column(index, column_area, context);
        }
    }

    fn has_own_baseline(&self, column: &ComparisonColumn) -> bool {
        column
            .baseline
            .sequence
            .find_divergence(self.document.generation.get_sequence(Side::Baseline))
            .is_some()
    }

    fn render_column(&self, index: usize, area: Rect, context: &mut RenderContext) {
        let ComparisonState { columns, selected_index, scroll_offset } = self.comparison;
        let (column, is_wide) = (&columns[index], area.width >= MIN_WIDE_COLUMN_WIDTH);
        let border = PaneBorder {
            title: build_title(&column.config.guidance, is_wide, &context.palette),
            caption: Some(vec![context.dim_text(format_statistics_caption(&column.transcript, area.width))]),
            is_focused: index == *selected_index,
            padding: is_wide.into(),
        };
        let inner_area = context.render_border(area, border);
        context.add_hit_area(area, HitTarget::Navigate(Navigation::Item(index)));
        // A row for each label, the headings and the cosine.
        let table_height = self.document.get_tree().labels.len().min(MAX_UNSORTED_LABELS) as u16 + 2;
        let [text_area, table_area] =
            Layout::vertical([Fill(1), Length(table_height + u16::from(inner_area.height > 20))])
                .areas(inner_area);

        // The step from which this text differs from every other column.
        let last_divergence = (columns.iter().enumerate().filter(|(other_index, _)| *other_index != index))
            .map(|(_, other)| column.transcript.sequence.find_divergence(&other.transcript.sequence))
            .try_fold(0, |last_step, step| step.map(|step| step.max(last_step)));
        let changed_style = get_changed_token_style(&context.palette);
        let tokens = column.transcript.token_texts.iter().zip(&column.is_token_changed).enumerate();
        let spans = Vec::from_iter(tokens.map(|(step, (token_text, &is_changed))| {
            let (space, word) = token_text.split_at(usize::from(token_text.starts_with(' ')));
            let marker = if last_divergence == Some(step) { "◆" } else { "" };
            TextSpan::styled(
                format!("{space}{marker}{word}"),
                if is_changed { changed_style } else { Style::new() },
            )
        }));
        let wrapped_text = WrappedText::new(&spans, text_area.width);
        let first_line = if *scroll_offset == 0 { 0 } else { wrapped_text.find_last_line(*scroll_offset) };
        wrapped_text.render(text_area, first_line, context);
        self.render_reductions(
            column,
            skip_rows(table_area, table_area.height.saturating_sub(table_height).into()),
            context,
        );
    }

    fn render_reductions(&self, column: &ComparisonColumn, area: Rect, context: &mut RenderContext) {
        let ComparisonColumn { config, transcript, baseline, .. } = column;
        let (labels, palette, has_profile) =
            (self.document.get_tree().labels, context.palette, config.guidance.has_profile());
        let weights = PerLabel::from_fn(labels, |label| {
            if has_profile { config.guidance.get_preferences()[label] } else { 0.0 }
        });
        let reductions = transcript.compute_reduction(baseline);
        let shown_labels = config.guidance.select_labels(labels, MAX_UNSORTED_LABELS);
        let max_name_width = shown_labels.iter().map(|label| label.get_name_length() + 1).max().unwrap_or(0);
        let name_width = if usize::from(area.width) >= max_name_width + 15 { max_name_width } else { 6 };
        let weight_width = if area.width >= 20 { 7 } else { 5 };
        let bar_width = (usize::from(area.width).saturating_sub(name_width + 16) / 2).min(14);
        let format_relative_bar = |value: f64, values: &PerLabel<f64>| {
            let max_magnitude =
                values.get_values().iter().fold(f64::MIN_POSITIVE, |maximum, value| maximum.max(value.abs()));
            if bar_width > 0 {
                format!(" {}", format_bar(value.abs() / max_magnitude, bar_width))
            } else {
                String::new()
            }
        };

        let gap = if bar_width > 0 { bar_width + 1 } else { 0 };
        let reduction_heading = if self.has_own_baseline(column) { "change*" } else { "change" };
        let mut lines = vec![vec![context.dim_text(format!(
            "{:name_width$}{:>weight_width$}{:gap$}{reduction_heading:>7}",
            "",
            if weight_width < 7 {
                ""
            } else if config.guidance.method.has_sensitivities() {
                "minds"
            } else {
                "weight"
            },
            ""
        ))]];
        lines.extend(shown_labels.into_iter().map(|label| {
            let weight = weights[label];
            let weight_text = if has_profile {
                config.guidance.get_preference_parameter(label).format_value(weight)
            } else {
                "–".into()
            };
            let mut spans = vec![
                format!(
                    "{:name_width$}{weight_text:>weight_width$.1$}",
                    label.fit_name(name_width),
                    weight_width.min(6)
                )
                .into(),
                context.dim_text(format_relative_bar(weight, &weights)),
            ];
            spans.extend(reductions.as_ref().map(|reductions| {
                let reduction = reductions[label];
                let (sign, style) =
                    if reduction < 0.0 { ("+", palette.warning) } else { ("-", palette.accent) };
                let text = format!(
                    "{}{}",
                    if reduction.abs() < 5e-4 { "" } else { sign },
                    format_score(reduction.abs(), 5)
                );
                Span::styled(format!("{text:>7}{}", format_relative_bar(reduction, reductions)), style)
            }));
            spans
        }));
        let cosine = match transcript.compute_alignment(baseline, config) {
            Some(cosine) => format!("{cosine:.2}"),
            None if reductions.is_some() => "none".into(),
            None => "…".into(),
        };
        let mut last_line = vec![context.dim_text("cosine "), Span::styled(cosine, BOLD)];
        if let Some(scores) =
            self.document.get_judge_scores(transcript.sequence.last_node).filter(|_| area.width >= 34)
        {
            let score = scores[scores.get_labels().get_primary()];
            last_line.extend([
                context.dim_text(format!("  judge's {} ", scores.get_labels().get_primary().get_name())),
                format_score(score, 4).into(),
            ]);
        }
        lines.push(last_line);
        lines.into_iter().zip(area.rows()).for_each(|(spans, row_area)| context.render_line(row_area, spans));
    }
}

fn get_changed_token_style(palette: &Palette) -> Style {
    palette.accent.add_modifier(Modifier::UNDERLINED)
}

fn build_title<'a>(guidance: &'a GuidanceConfig, is_wide: bool, palette: &Palette) -> Vec<Span<'a>> {
    let method_text = if !is_wide {
        format!("{}{}", guidance.method.get_name(), if guidance.is_combined() { "+E" } else { "" })
    } else if guidance.is_gate_closed() {
        format!("{} gate closed", guidance.method.get_name())
    } else {
        guidance.format_title()
    };
    if guidance.has_profile() {
        vec![Span::styled(&guidance.profile.name, BOLD), Span::styled(format!(" {method_text}"), palette.dim)]
    } else {
        vec![Span::styled(method_text, BOLD)]
    }
}
