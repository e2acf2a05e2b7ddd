//! Lays out the widgets, and passes each the state that it draws.
//!
//! ```text
//!  header: models, method, status
//!  › prompt
//! ┌ transcript ──┐┌ transcript ──┐┌ sliders ─┐
//! └──────────────┘└──────────────┘└──────────┘
//!  timeline
//!  summary
//! ┌ table, chart or ablation ─┐┌ explanation ┐
//! └───────────────────────────┘└─────────────┘
//! ┌ chart, on a tall screen ─────────────────┐
//! └──────────────────────────────────────────┘
//!  legend
//!  footer: hints, or a notification
//! ```
//!
//! A sweep or a comparison fills the area between the prompt and the footer.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect, Size};

use super::action::Focus;
use super::app::App;
use super::dialog::Dialog;
use super::state::{Panel, WorkerStatus};
use super::widgets::{
    CandidateTable, ComparisonPane, EditorPopup, ExplanationPane, Footer, Header, HelpPopup, HitAreas,
    LegendLine, PickerPopup, RenderContext, ScoreChart, SliderPane, SummaryLine, SweepPane, TargetLine,
    TextSpan, Timeline, TranscriptPane, WordAblationPane, render_paragraph,
};
use crate::case::Side;

const MIN_SCREEN_SIZE: Size = Size::new(50, 16);
/// With all of its columns.
const TABLE_WIDTH: u16 = 78;
/// The table's three columns for the experts, and the one for the noise.
const EXPERT_COLUMNS_WIDTH: u16 = 28;
const MIN_EXPLANATION_WIDTH: u16 = 34;
/// What whole label names add to the table.
const LABEL_NAMES_WIDTH: u16 = 9;
const CHART_HEIGHT: u16 = 11;

pub fn render_screen(app: &App, buffer: &mut Buffer) -> HitAreas {
    let App { document, ui, .. } = app;
    let (area, mask, keymap) = (buffer.area, ui.display.mask, &ui.keymap);
    let mut context = RenderContext::new(buffer, ui.display.theme.get_palette());
    if area.width < MIN_SCREEN_SIZE.width || area.height < MIN_SCREEN_SIZE.height {
        let (Size { width, height }, key) = (MIN_SCREEN_SIZE, keymap.substitute_keys("{quit}"));
        let message = format!("steerscope needs {width}×{height} or more. {key} quits.");
        render_paragraph(area, &[TextSpan::raw(message)], &mut context);
        return HitAreas::new();
    }
    let (status, target_errors) =
        (app.get_status(), ui.study.as_ref().and_then(|study| study.compute_target_errors(document)));
    let [header_area, target_area, body_area, footer_area] =
        Layout::vertical([Length(2), Length(target_errors.is_some().into()), Fill(1), Length(1)]).areas(area);
    Header {
        config: document.get_config(),
        generation: &document.generation,
        source: document.source.as_ref(),
        status,
        device: ui.device,
        is_served: ui.is_served,
        is_panel_fullscreen: ui.panel.is_fullscreen(),
        mask,
    }
    .render(header_area, &mut context);
    if let Some(target_errors) = &target_errors {
        TargetLine(target_errors).render(target_area, &mut context);
    }
    match &ui.panel {
        Panel::Sweep { sweep, selected_value } => {
            SweepPane { sweep, selected_value: *selected_value, tree: document.get_tree(), mask }
                .render(body_area, &mut context)
        }
        Panel::Comparison(comparison) => {
            ComparisonPane { comparison, document }.render(body_area, &mut context)
        }
        Panel::Candidates | Panel::Explanation | Panel::Chart | Panel::WordAblation(_) => {
            render_panes(app, status, body_area, &mut context)
        }
    }
    match &ui.dialog {
        Some(Dialog::Picker(picker)) => PickerPopup(picker).render(area, &mut context),
        Some(Dialog::Editor(editor)) => EditorPopup(editor).render(area, &mut context),
        Some(Dialog::Help { scroll_offset }) => {
            HelpPopup { keymap, scroll_offset: *scroll_offset }.render(area, &mut context)
        }
        None => {}
    }
    Footer {
        notification: ui.notification.as_ref(),
        dialog: ui.dialog.as_ref(),
        status,
        input_mode: ui.get_input_mode(),
        keymap,
    }
    .render(footer_area, &mut context);
    context.finish_frame(mask)
}

fn render_panes(app: &App, status: WorkerStatus, area: Rect, context: &mut RenderContext) {
    let App { document, ui, .. } = app;
    let (config, generation) = (document.get_config(), &document.generation);
    let timeline_height = if area.height >= 28 { 2 } else { 1 };
    let has_extra_chart = area.height >= 50 && !matches!(ui.panel, Panel::Chart);
    let chart_height = if has_extra_chart { CHART_HEIGHT } else { 0 };
    let legend_height = u16::from(area.height >= 17);
    let remaining_height = area.height - timeline_height - chart_height - legend_height - 1;
    let max_panel_height = if matches!(ui.panel, Panel::Candidates) {
        (config.sampling.top_k as u16 + 3).max(16)
    } else {
        u16::MAX
    };
    let panel_height =
        if remaining_height > 40 { remaining_height.div_ceil(2) + 1 } else { remaining_height * 12 / 25 };
    let [top_area, timeline_area, summary_area, panel_area, chart_area, legend_area] = Layout::vertical([
        Fill(1),
        Length(timeline_height),
        Length(1),
        Length(panel_height.min(max_panel_height)),
        Length(chart_height),
        Length(legend_height),
    ])
    .areas(area);

    let slider_width = (area.width / 10 * 3).clamp(28, 52).min(area.width / 2 - 2);
    // An odd column goes to the sliders, so that both transcripts have the same width and layout.
    let transcript_width = Length((area.width - slider_width) / 2);
    let [baseline_area, guided_area, slider_area] =
        Layout::horizontal([transcript_width, transcript_width, Fill(1)]).areas(top_area);
    for (side, area) in [(Side::Baseline, baseline_area), (Side::Guided, guided_area)] {
        TranscriptPane {
            document,
            side,
            selection: if generation.is_finished() {
                ui.cursor.selection
            } else {
                ui.cursor.get_locked_selection()
            },
            is_focused: ui.get_focus() == Focus::Text(side),
            color_mode: ui.color_mode,
            status,
            keymap: &ui.keymap,
        }
        .render(area, context);
    }
    SliderPane {
        guidance: &config.guidance,
        generation,
        selected_parameter: ui.selected_parameter,
        is_focused: ui.are_sliders_focused,
        is_profile_edited: document.is_profile_edited(),
        has_tokens: ui.cursor.selection.is_some(),
        keymap: &ui.keymap,
    }
    .render(slider_area, context);
    let selection = ui.cursor.get_locked_selection();
    Timeline { generation, cursor_side: ui.cursor.side, selection, max_tokens: config.sampling.max_tokens }
        .render(timeline_area, context);
    SummaryLine { document, mask: ui.display.mask }.render(summary_area, context);
    LegendLine(document).render(legend_area, context);
    let chart =
        ScoreChart { config: document.get_config(), generation, tree: document.get_tree(), selection };
    if has_extra_chart {
        chart.render(chart_area, context);
    }
    match ui.panel {
        Panel::Explanation => build_explanation_pane(app).render(panel_area, context),
        Panel::Chart => chart.render(panel_area, context),
        Panel::WordAblation(label) => {
            let node = ui.cursor.selection.map(|selection| selection.candidate_node);
            WordAblationPane { tree: document.get_tree(), node, label, mask: ui.display.mask }
                .render(panel_area, context)
        }
        Panel::Candidates | Panel::Sweep { .. } | Panel::Comparison(_) => {
            render_candidates_panel(app, panel_area, context)
        }
    }
}

/// The table, with the explanation beside it if `area` is wide enough.
fn render_candidates_panel(app: &App, area: Rect, context: &mut RenderContext) {
    let App { document, ui, .. } = app;
    let table_width =
        TABLE_WIDTH + if document.get_config().guidance.has_experts() { EXPERT_COLUMNS_WIDTH } else { 0 };
    let has_explanation = area.width >= table_width + MIN_EXPLANATION_WIDTH;
    let table_width =
        table_width + if area.width >= table_width + LABEL_NAMES_WIDTH + 42 { LABEL_NAMES_WIDTH } else { 0 };
    let explanation_width =
        if has_explanation { (area.width - table_width).min(area.width / 8 * 3) } else { 0 };
    let [table_area, explanation_area] = Layout::horizontal([Fill(1), Length(explanation_width)]).areas(area);
    CandidateTable {
        document,
        selection: ui.cursor.selection,
        shows_label_penalties: ui.shows_label_penalties,
        shows_summary: !has_explanation,
        mask: ui.display.mask,
        keymap: &ui.keymap,
    }
    .render(table_area, context);
    if has_explanation {
        build_explanation_pane(app).render(explanation_area, context);
    }
}

fn build_explanation_pane(app: &App) -> ExplanationPane<'_> {
    ExplanationPane {
        document: &app.document,
        selection: app.ui.cursor.selection,
        word_summary: app.format_word_summary(),
        are_models_loaded: app.worker.has_models_for(app.document.get_tree()),
        mask: app.ui.display.mask,
        keymap: &app.ui.keymap,
    }
}
