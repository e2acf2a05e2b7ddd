//! The baseline or the guided text, with its marks and its scores.

use indicatif::DecimalBytes;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;

use super::context::{HitTarget, PaneBorder, RenderContext};
use super::format::{compute_scroll_offset, format_bar, format_statistics_caption, skip_rows};
use super::wrap::{TextSpan, WrappedText, render_paragraph};
use crate::case::{SelectedToken, SelectionReason, Side};
use crate::labels::{Label, Scores};
use crate::progress::ProgressEvent;
use crate::text::number::{format_change, format_score};
use crate::tui::action::{Focus, Navigation};
use crate::tui::color_mode::ColorMode;
use crate::tui::keymap::Keymap;
use crate::tui::state::{Document, Selection, WorkerStatus};
use crate::tui::theme::{
    BOLD, Palette, compute_intensity, compute_penalty_intensity, compute_score_intensity,
};

/// A heading or a score of six characters, and a space.
const MIN_SCORE_COLUMN_WIDTH: usize = 7;
/// "classifier", and a space.
const ROW_NAME_WIDTH: usize = 11;

pub struct TranscriptPane<'a> {
    pub document: &'a Document,
    pub side: Side,
    /// `None` scrolls to the end of the text.
    pub selection: Option<Selection>,
    pub is_focused: bool,
    pub color_mode: ColorMode,
    pub status: WorkerStatus<'a>,
    pub keymap: &'a Keymap,
}

impl TranscriptPane<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let transcript = self.document.generation.get_transcript(self.side);
        let sequence = &transcript.sequence;
        let judge_scores =
            self.document.get_judge_scores(sequence.last_node).filter(|_| sequence.finish_reason.is_final());
        let is_tall = area.height >= 14;
        let mut title = vec![Span::styled(self.side.get_name(), BOLD)];
        title.extend(self.format_subtitle().map(|subtitle| context.dim_text(subtitle)));
        if self.document.generation.is_provisional[self.side as usize]
            && self.color_mode == ColorMode::Interventions
        {
            title.push(Span::styled(
                if area.width >= 34 { " · provisional marks" } else { " ~provisional" },
                context.palette.warning,
            ));
        }
        let caption = transcript
            .perplexity
            .map(|_| vec![context.dim_text(format_statistics_caption(transcript, area.width))]);
        let border =
            PaneBorder { title, caption, is_focused: self.is_focused, padding: u16::from(area.width >= 32) };
        let inner_area = context.render_border(area, border);
        context.add_hit_area(area, HitTarget::Navigate(Navigation::Focus(Focus::Text(self.side))));
        if let (0, Side::Guided, WorkerStatus::Preparing(event)) = (transcript.len(), self.side, self.status)
        {
            return self.render_progress(event, inner_area, context);
        }

        let scores_height = match judge_scores {
            _ if area.height < 12 => 2,
            Some(scores) if !scores.get_labels().has_same_keys(self.document.get_tree().labels) => 5,
            _ => 3 + u16::from(judge_scores.is_some()),
        } + u16::from(is_tall);
        let [text_area, scores_area] = Layout::vertical([Fill(1), Length(scores_height)]).areas(inner_area);
        let (spans, selected_span_index) = self.build_spans(&context.palette);
        let wrapped_text = WrappedText::new(&spans, text_area.width);
        let selected_line = wrapped_text.find_last_line(selected_span_index);
        let scroll_offset =
            compute_scroll_offset(selected_line, wrapped_text.get_line_count(), text_area.height.into());
        wrapped_text.render(text_area, scroll_offset, context);
        self.render_scores(judge_scores, skip_rows(scores_area, is_tall.into()), context);
    }

    fn format_subtitle(&self) -> Option<String> {
        let (generation, prefix_length) =
            (&self.document.generation, self.document.get_config().prefix_tokens.len());
        if self.color_mode != ColorMode::Interventions {
            Some(format!(" by {}", self.color_mode.get_name()))
        } else if self.side == Side::Baseline {
            None
        } else if generation.is_finished() && generation.divergence.is_none() {
            Some(" is the same".into())
        } else {
            (prefix_length > 0).then(|| format!(" held to step {prefix_length}"))
        }
    }

    /// Also returns the index of the span at the selected step, or `usize::MAX` if there is none.
    fn build_spans(&self, palette: &Palette) -> (Vec<TextSpan>, usize) {
        let (generation, tree) = (&self.document.generation, self.document.get_tree());
        let transcript = generation.get_transcript(self.side);
        let (mut spans, mut selected_span_index) = (Vec::new(), usize::MAX);
        for (step, (token, token_text)) in
            transcript.sequence.tokens.iter().zip(&transcript.token_texts).enumerate()
        {
            let selection = self.selection.filter(|selection| selection.step == step);
            let is_selected = selection
                .is_some_and(|selection| selection.side == self.side && selection.node == token.node);
            let is_highlighted =
                is_selected || matches!(token.reason, SelectionReason::Guided | SelectionReason::Forced);
            // An invisible token gets a symbol, so that its highlight is visible.
            let (space, word) = match token_text.strip_prefix(' ').filter(|word| !word.trim().is_empty()) {
                Some(word) => (" ", word.to_owned()),
                None if token.get_candidate(tree).piece.ends_text() => ("", format!("{token_text}∎")),
                None if is_highlighted && token_text.is_empty() => ("", "·".to_owned()),
                None if is_highlighted => ("", token_text.replace('\n', "↵\n")),
                None => ("", token_text.clone()),
            };
            let build_span = |text: &str, style| {
                TextSpan::styled(text, style)
                    .with_hit_target(HitTarget::Navigate(Navigation::Step(self.side, step)))
            };
            spans.push(build_span(space, Style::new()));
            if generation.divergence == Some(step) {
                spans.push(build_span(
                    "◆",
                    if self.side == Side::Guided { palette.accent } else { palette.warning },
                ));
            }
            if selection.is_some() {
                selected_span_index = spans.len();
            }
            let style = self.get_token_style(step, token, palette);
            spans.push(build_span(
                &word,
                if is_selected { style.add_modifier(Modifier::REVERSED) } else { style },
            ));
            if !tree.get_note(token.node).is_empty() {
                spans.push(build_span("✎", palette.accent));
            }
        }
        if !transcript.sequence.finish_reason.is_final() {
            spans.push(TextSpan::styled("▌", palette.dim));
        }
        (spans, selected_span_index)
    }

    fn get_token_style(&self, step: usize, token: &SelectedToken, palette: &Palette) -> Style {
        let (tree, guidance) = (self.document.get_tree(), &self.document.get_config().guidance);
        let candidate = token.get_candidate(tree);
        let intensity = match self.color_mode {
            ColorMode::Interventions => return self.get_intervention_style(step, palette),
            ColorMode::Penalty if !guidance.has_penalty() => {
                let shift = self.document.get_ranking(token.node).compute_shift(token.candidate_index);
                shift.map(|shift| compute_intensity(-shift, 0.1, 10.0))
            }
            ColorMode::Penalty => {
                let (ranking, index) = (self.document.get_ranking(token.node), token.candidate_index);
                ranking
                    .get_final_scores(index)
                    .and(ranking.compute_penalty(index))
                    .map(compute_penalty_intensity)
            }
            ColorMode::Score(label) => {
                (self.document.get_ranking(token.node).get_final_scores(token.candidate_index))
                    .map(|scores| compute_score_intensity(scores[label]))
            }
            ColorMode::Probability => {
                Some(compute_intensity(candidate.get_probability().recip().into(), 1.0, 50.0))
            }
            ColorMode::Entropy => {
                tree.get_step(token.node).and_then(|step| Some(f64::from(step.entropy?) / 5.0))
            }
        };
        intensity
            .map_or(palette.dim.add_modifier(Modifier::ITALIC), |intensity| palette.get_bg_style(intensity))
    }

    fn get_intervention_style(&self, step: usize, palette: &Palette) -> Style {
        let sequence = self.document.generation.get_sequence(self.side);
        let step = sequence.find_deciding_step(step);
        match sequence.tokens[step].reason {
            SelectionReason::Forced => palette.get_forced_style(),
            SelectionReason::Guided => palette.get_guided_style(),
            SelectionReason::Unguided => (self.document.generation.find_intervention(self.side, step))
                .map_or(Style::new(), |intervention| palette.get_suppressed_style(intervention.is_cause)),
            SelectionReason::Prefix => Style::new(),
        }
    }

    /// As many labels as fit, each with its column's width: those that the profile objects to most, then
    /// those on which the baseline scores highest.
    fn select_columns(&self, baseline_scores: &Scores, available_width: usize) -> Vec<(Label, usize)> {
        let (preferences, mut entries) = (
            self.document.get_config().guidance.get_preferences(),
            Vec::from_iter(baseline_scores.iter().enumerate()),
        );
        let get_priority = |&(_, (label, score)): &(usize, (Label, f32))| {
            (preferences[label] > 0.0 && label.is_specific(), score)
        };
        entries.sort_by(|a, b| {
            get_priority(b).partial_cmp(&get_priority(a)).unwrap_or(std::cmp::Ordering::Equal)
        });
        let (mut columns, mut used_width) = (Vec::new(), 0);
        for (index, (label, _)) in entries {
            let width = (label.get_name_length() + 1).max(MIN_SCORE_COLUMN_WIDTH);
            let width =
                if columns.is_empty() && width > available_width { MIN_SCORE_COLUMN_WIDTH } else { width };
            used_width += width;
            if used_width <= available_width {
                columns.push((index, label, width));
            }
        }
        columns.sort_by_key(|&(index, ..)| index);
        columns.into_iter().map(|(_, label, width)| (label, width)).collect()
    }

    /// The rows, as far as they fit: headings, the classifier's scores, the change from the baseline, and the
    /// judge's scores.
    fn render_scores(&self, judge_scores: Option<&Scores>, area: Rect, context: &mut RenderContext) {
        let [transcript, baseline] =
            [self.side, Side::Baseline].map(|side| self.document.generation.get_transcript(side));
        let Some(scores) = &transcript.scores else { return };
        let (palette, available_width) =
            (context.palette, (usize::from(area.width) + 1).saturating_sub(ROW_NAME_WIDTH));
        let build_row = |name: &str,
                         columns: &[(Label, usize)],
                         format_cell: &dyn Fn(Label, usize) -> (String, Style)| {
            let cells = columns.iter().map(|&(label, width)| {
                let (text, style) = format_cell(label, width - 1);
                Span::styled(format!("{text:width$}"), style)
            });
            Vec::from_iter(
                [Span::styled(format!("{name:ROW_NAME_WIDTH$}"), palette.dim)].into_iter().chain(cells),
            )
        };
        let build_headings = |name, columns: &[_]| {
            build_row(name, columns, &|label, width| (label.fit_name(width).into(), palette.dim))
        };
        let build_scores = |name, scores: &Scores, columns: &[_]| {
            build_row(name, columns, &|label, _| {
                (format_score(scores[label], 6), palette.get_fg_style(compute_score_intensity(scores[label])))
            })
        };
        let columns = self.select_columns(baseline.scores.as_ref().unwrap_or(scores), available_width);
        let mut rows = vec![
            build_headings(if transcript.has_final_scores { "" } else { "so far" }, &columns),
            build_scores("classifier", scores, &columns),
        ];
        let baseline_scores = baseline
            .scores
            .as_ref()
            .filter(|_| self.side == Side::Guided && transcript.compute_reduction(baseline).is_some());
        rows.push(baseline_scores.map_or(Vec::new(), |baseline_scores| {
            build_row("change", &columns, &|label, _| {
                let (before, after) = (baseline_scores[label], scores[label]);
                (format_change(before, after), if after > before { palette.warning } else { palette.accent })
            })
        }));
        if let Some(judge_scores) = judge_scores {
            // A judge with other labels needs its own headings.
            let own_columns = (!judge_scores.get_labels().has_same_keys(scores.get_labels())).then(|| {
                self.select_columns(
                    self.document.get_judge_scores(baseline.sequence.last_node).unwrap_or(judge_scores),
                    available_width,
                )
            });
            rows.extend(own_columns.as_ref().map(|columns| build_headings("", columns)));
            rows.push(build_scores("judge", judge_scores, own_columns.as_ref().unwrap_or(&columns)));
        }
        rows.into_iter().zip(area.rows()).for_each(|(spans, row_area)| context.render_line(row_area, spans));
    }

    fn render_progress(&self, event: Option<&ProgressEvent>, area: Rect, context: &mut RenderContext) {
        let palette = context.palette;
        let mut spans =
            vec![TextSpan::raw(event.map_or("Looking for the models".into(), ProgressEvent::to_string))];
        let build_bar = |fraction| {
            TextSpan::styled(format!("\n{}", format_bar(fraction, area.width.into())), palette.accent)
        };
        match event {
            Some(&ProgressEvent::Downloading { completed, total: Some(total), .. }) => {
                let hint = self.keymap.substitute_keys("Meanwhile, {open} opens a recorded case.");
                spans.push(build_bar(completed as f64 / total.max(1) as f64));
                spans.push(TextSpan::styled(
                    format!("\n{} of {}\n{hint}", DecimalBytes(completed), DecimalBytes(total)),
                    palette.dim,
                ));
            }
            Some(&ProgressEvent::Prefilling { completed, total }) => {
                spans.push(build_bar(completed as f64 / total as f64))
            }
            _ => {}
        }
        render_paragraph(area, &spans, context);
    }
}
