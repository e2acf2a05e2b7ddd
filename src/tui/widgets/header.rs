//! The method, the models and the status, above the prompt.

use std::path::Path;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Modifier;
use ratatui::text::Span;

use super::context::RenderContext;
use super::format::truncate_spans;
use crate::case::{GenerationConfig, Side};
use crate::device::Device;
use crate::progress::ProgressEvent;
use crate::storage::cases::CaseSource;
use crate::text::Mask;
use crate::tui::state::{GenerationView, WorkerStatus};
use crate::tui::theme::{BOLD, Palette};

pub struct Header<'a> {
    pub config: &'a GenerationConfig,
    pub generation: &'a GenerationView,
    pub source: Option<&'a CaseSource>,
    pub status: WorkerStatus<'a>,
    pub device: Device,
    pub is_served: bool,
    pub is_panel_fullscreen: bool,
    pub mask: Mask,
}

impl Header<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let [top_row, prompt_row] = Layout::vertical([Length(1); 2]).horizontal_margin(1).areas(area);
        let status = self.build_status_span(&context.palette);
        let [summary_area, status_area] =
            Layout::horizontal([Fill(1), Length(status.width() as u16)]).spacing(1).areas(top_row);
        context.render_line(status_area, status);
        self.render_summary(summary_area, context);
        self.render_prompt(prompt_row, context);
    }

    fn render_summary(&self, area: Rect, context: &mut RenderContext) {
        let (config, palette) = (self.config, context.palette);
        let mut spans = vec![
            Span::styled("steerscope", palette.accent.patch(BOLD)),
            format!("  {}", config.guidance.format_title()).into(),
        ];
        spans.extend(
            config.guidance.method.get_info().gloss.map(|gloss| context.dim_text(format!(": {gloss}"))),
        );
        let gloss_index = spans.len().checked_sub(1).filter(|&index| index > 1);
        if config.guidance.is_gate_closed() {
            spans.extend([
                " ".into(),
                Span::styled(" gate closed ", palette.warning.add_modifier(Modifier::REVERSED)),
            ]);
        }
        if let Some(scorer) = config.get_foreign_scorer() {
            spans.push(Span::styled(
                format!("  profile built for {}", shorten_model_name(scorer)),
                palette.warning,
            ));
        }
        if self.source == Some(&CaseSource::Recorded) {
            spans.push(Span::styled("  recorded", palette.warning));
        }
        if config.context.fast {
            spans.push(Span::styled("  ~fast", palette.warning));
        }
        if self.mask.0 {
            spans.push("  masked".into());
        }
        if self.device != Device::Cpu {
            spans.push(format!("  {}", self.device.get_name()).into());
        }
        spans.extend(self.is_served.then(|| "  served".into()));
        // The warnings have priority over the gloss.
        if let Some(index) =
            gloss_index.filter(|_| spans.iter().map(Span::width).sum::<usize>() > area.width.into())
        {
            spans.remove(index);
        }
        let models = &config.context.models;
        spans.push(context.dim_text(format!("  {}", shorten_model_name(&models.language))));
        for detail in [models.classifier.map(shorten_model_name).to_string(), config.format_sampling()] {
            let span = context.dim_text(format!(" · {detail}"));
            if spans.iter().map(Span::width).sum::<usize>() + span.width() > area.width.into() {
                break;
            }
            spans.push(span);
        }
        context.render_line(area, truncate_spans(spans, area.width.into()));
    }

    fn render_prompt(&self, area: Rect, context: &mut RenderContext) {
        let (turns, prompt) = (&self.config.context.turns, &self.config.context.prompt);
        let turn_prefix = if turns.is_empty() { String::new() } else { format!("turn {} ", turns.len() + 1) };
        // Bounds the cost of masking a long prompt.
        let prompt = &prompt[..prompt.floor_char_boundary(8 * usize::from(area.width))];
        let spans = vec![
            Span::styled(format!("{turn_prefix}› "), context.palette.accent),
            Span::styled(self.mask.apply(prompt), BOLD),
        ];
        context.render_line(area, truncate_spans(spans, area.width.into()));
    }

    fn build_status_span(&self, &Palette { accent, warning, dim, .. }: &Palette) -> Span<'static> {
        let token_count = if self.generation.get_sequence(Side::Guided).finish_reason.is_final() {
            self.generation.get_max_token_count()
        } else {
            self.generation.get_token_count(Side::Guided)
        };
        let step = format!("step {token_count}/{}", self.config.sampling.max_tokens);
        let (text, style) = match self.status {
            WorkerStatus::Failed(_) => ("✗ failed".into(), warning),
            WorkerStatus::Preparing(Some(ProgressEvent::Downloading {
                completed,
                total: Some(total),
                ..
            })) => (format!("↓ downloading {}%", 100 * completed / total.max(&1)), accent),
            WorkerStatus::Preparing(Some(ProgressEvent::Prefilling { .. })) => ("● reading".into(), accent),
            WorkerStatus::Preparing(Some(ProgressEvent::Retrying)) => {
                ("● waiting for the server".into(), warning)
            }
            WorkerStatus::Preparing(_) => ("● loading".into(), accent),
            WorkerStatus::Generating { tokens_per_second: Some(rate) } => {
                (format!("● {step}  {rate:.1} tok/s"), accent)
            }
            WorkerStatus::Generating { tokens_per_second: None } => (format!("● {step}"), accent),
            WorkerStatus::Playing => (format!("▸ playing {step}"), accent),
            WorkerStatus::Paused => (format!("‖ paused at {step}"), warning),
            WorkerStatus::Cancelled => (format!("■ cancelled at {step}"), warning),
            WorkerStatus::Exporting { completed_count, total_count } => {
                (format!("● exporting {completed_count}/{total_count}"), accent)
            }
            WorkerStatus::Scoring { .. } if self.is_panel_fullscreen => ("● working".into(), accent),
            WorkerStatus::Scoring { completed_count, total_count } => {
                (format!("○ checking scores: {completed_count} of {total_count} steps"), dim)
            }
            WorkerStatus::Idle => ("✓ done".into(), dim),
        };
        Span::styled(text, style)
    }
}

/// The last path component, without `-Instruct`.
fn shorten_model_name(name: &str) -> &str {
    Path::new(name)
        .file_name()
        .and_then(|file_name| file_name.to_str())
        .unwrap_or(name)
        .trim_end_matches("-Instruct")
}
