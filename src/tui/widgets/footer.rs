//! The key hints, or a notification in their place.

use ratatui::layout::{Margin, Rect};
use ratatui::text::Span;

use super::context::RenderContext;
use super::wrap::{TextSpan, WrappedText};
use crate::tui::dialog::{Dialog, SelectionMode};
use crate::tui::keymap::{InputMode, Keymap};
use crate::tui::state::{Notification, WorkerStatus};
use crate::tui::theme::BOLD;

const FAILURE_HINTS: &str = "{pause} tries again · {prompt} edits the prompt · {models} changes the model · {open} opens a recorded case";
const MAX_NOTIFICATION_HEIGHT: usize = 8;

pub struct Footer<'a> {
    pub notification: Option<&'a Notification>,
    pub dialog: Option<&'a Dialog>,
    pub status: WorkerStatus<'a>,
    pub input_mode: InputMode,
    pub keymap: &'a Keymap,
}

impl Footer<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let spans = [match (self.notification, self.status) {
            (Some(Notification::Info(message)), _) => TextSpan::styled(message, context.palette.accent),
            (Some(Notification::Error(message)), _) => {
                TextSpan::styled(format!("✗ {message}"), context.palette.warning)
            }
            (None, WorkerStatus::Failed(message)) if self.dialog.is_none() => {
                let hints = self.keymap.substitute_keys(FAILURE_HINTS);
                TextSpan::styled(format!("✗ {message}\n{hints}"), context.palette.warning)
            }
            (None, _) => return self.render_hints(area.inner(Margin::new(1, 0)), context),
        }];
        // A long notification extends upward over the panes, so that it is not truncated.
        let wrapped_text = WrappedText::new(&spans, area.width - 2);
        let height = wrapped_text.get_line_count().clamp(1, MAX_NOTIFICATION_HEIGHT) as u16;
        let area = Rect { y: area.bottom() - height, height, ..area };
        context.clear_area(area);
        wrapped_text.render(area.inner(Margin::new(1, 0)), 0, context);
    }

    fn render_hints(&self, area: Rect, context: &mut RenderContext) {
        let (mut hints, required_hints) = match self.dialog {
            Some(dialog) => {
                let hints = get_dialog_hints(dialog).iter().map(|&(keys, hint)| (keys.to_owned(), hint));
                (hints.collect(), vec![("esc".to_owned(), "close")])
            }
            None => {
                let is_paused = matches!(self.status, WorkerStatus::Paused | WorkerStatus::Cancelled);
                let pause_hints: &[&str] = if is_paused { &["go on", "one step"] } else { &[] };
                let hints = [pause_hints, get_mode_hints(self.input_mode)].concat();
                (self.keymap.resolve_hints(&hints), self.keymap.resolve_hints(&["help", "quit"]))
            }
        };
        let compute_width = |hints: &[(String, &str)]| {
            hints.iter().map(|(keys, hint)| keys.chars().count() + hint.len() + 3).sum::<usize>()
        };
        while compute_width(&hints) + compute_width(&required_hints) > usize::from(area.width) + 2
            && hints.pop().is_some()
        {}
        let spans = hints
            .into_iter()
            .chain(required_hints)
            .flat_map(|(keys, hint)| [Span::styled(keys, BOLD), context.dim_text(format!(" {hint}  "))]);
        context.render_line(area, spans.collect::<Vec<_>>());
    }
}

/// In descending priority: a narrow screen drops the last.
#[rustfmt::skip]
fn get_mode_hints(mode: InputMode) -> &'static [&'static str] {
    match mode {
        InputMode::Text => &[
            "prompt", "step", "intervention", "focus", "profile", "method", "examples", "why", "force", "export",
            "words", "compare",
        ],
        InputMode::Sliders => {
            &["slider", "move", "next change", "focus", "type", "sweep", "undo", "profile", "method"]
        }
        InputMode::List => &["choose", "row", "use it", "export", "close"],
        InputMode::WordAblation => &["category", "step", "export", "close"],
    }
}

/// `(keys, hint)`. A dialog's keys are not in the keymap.
fn get_dialog_hints(dialog: &Dialog) -> &'static [(&'static str, &'static str)] {
    match dialog {
        Dialog::Picker(picker) => match picker.selection_mode {
            SelectionMode::Multiple => &[("space", "tick"), ("enter", "compare"), ("type", "to search")],
            SelectionMode::Numbered => &[("a digit", "answers")],
            SelectionMode::Single if picker.sort_orders.is_empty() => {
                &[("↑↓", "choose"), ("enter", "take it"), ("type", "to search")]
            }
            SelectionMode::Single => {
                &[("↑↓", "choose"), ("←→", "sort"), ("enter", "open it"), ("type", "to search")]
            }
        },
        Dialog::Editor(editor) if editor.field.has_history() => {
            &[("enter", "run"), ("↑↓", "history"), ("ctrl-j", "new line")]
        }
        Dialog::Editor(_) => &[("enter", "take it")],
        Dialog::Help { .. } => &[("↑↓", "scroll")],
    }
}
