//! Starts exports, immediately or after the missing scores are computed.

use std::path::PathBuf;

use crate::case::Sweep;
use crate::export::{ExplanationTarget, ExportFormat, ExportJob, ExportSubject};
use crate::tui::action::{Action, FileAction};
use crate::tui::app::App;
use crate::tui::dialog::{Picker, PickerItem};
use crate::tui::state::{ExportRequest, Panel};
use crate::tui::svg::render_screenshot;

/// Exports immediately if no score is missing, and otherwise asks whether to wait.
pub fn export_or_confirm(app: &mut App, format: ExportFormat, path: PathBuf) {
    let mut request = build_export_request(app, format, path.clone());
    let progress =
        if format == ExportFormat::Svg { None } else { request.compute_progress(&mut app.document.case) };
    let Some(progress) = progress else { return export_case(app, format, path, false) };
    let build_item = |name, detail: &str, waits_for_scores| {
        PickerItem::new(
            name,
            detail,
            Action::File(FileAction::Export { format, path: path.clone(), waits_for_scores }),
        )
    };
    let detail =
        format!("{} of {} done; you can work meanwhile", progress.completed_count, progress.total_count);
    let items = vec![
        build_item("Score them first", &detail, true),
        build_item("Export now", "without what is missing", false),
    ];
    app.ui.open_picker(Picker::new("Some scores are not exact yet", items));
}

/// A screenshot shows the current screen, so it ignores `waits_for_scores`.
pub fn export_case(app: &mut App, format: ExportFormat, path: PathBuf, waits_for_scores: bool) {
    let mut request = build_export_request(app, format, path);
    if format == ExportFormat::Svg {
        app.write_export(&request, render_screenshot(app, app.ui.screen_size));
    } else if waits_for_scores {
        app.queue_export(request);
    } else {
        // This also collects the texts of a sweep.
        request.compute_progress(&mut app.document.case);
        app.write_export(&request, String::new());
    }
}

fn build_export_request(app: &App, format: ExportFormat, path: PathBuf) -> ExportRequest {
    let document = &app.document;
    let target = app.ui.cursor.get_locked_selection().map(|selection| ExplanationTarget {
        node: selection.node,
        token: document.get_tree().get_candidates(selection.node)[selection.candidate_index].id,
        word_summary: app.format_word_summary(),
    });
    let subject = match (&app.ui.panel, app.ui.cursor.selection) {
        (Panel::Comparison(comparison), _) => {
            ExportSubject::Comparison(comparison.columns.iter().map(|column| column.config.clone()).collect())
        }
        (Panel::Sweep { sweep, .. }, _) => {
            ExportSubject::Sweep(Box::new(Sweep::new(sweep.config.clone(), sweep.parameter)))
        }
        (&Panel::WordAblation(label), Some(selection)) => {
            ExportSubject::Ablation(selection.candidate_node, label)
        }
        (Panel::Chart, _) => ExportSubject::Chart,
        (Panel::Candidates | Panel::Explanation | Panel::WordAblation(_), _) => ExportSubject::Case(target),
    };
    let job = ExportJob {
        format,
        config: document.get_config().clone(),
        subject,
        predictor: document.predictor.clone(),
    };
    ExportRequest { job, path, tree_id: document.generation.tree_id }
}
