//! The popup of an editor dialog.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::context::RenderContext;
use super::wrap::{TextSpan, WrappedText};
use crate::tui::dialog::Editor;
use crate::tui::theme::BOLD;

const MAX_TEXT_HEIGHT: usize = 12;
const MAX_ERROR_HEIGHT: usize = 6;

pub struct EditorPopup<'a>(pub &'a Editor);

impl EditorPopup<'_> {
    pub fn render(&self, screen_area: Rect, context: &mut RenderContext) {
        let editor = self.0;
        let (max_width, min_text_height) = if editor.field.is_multiline() { (96, 3) } else { (64, 1) };
        let width = (screen_area.width - 6).min(max_width);
        let lines = editor.text_area.lines().iter().take(MAX_TEXT_HEIGHT);
        let estimated_text_height: usize = lines.map(|line| line.len() / usize::from(width - 8) + 1).sum();
        let error_spans = Vec::from_iter(
            editor.error.iter().map(|error| TextSpan::styled(format!("✗ {error}"), context.palette.warning)),
        );
        let error_text = WrappedText::new(&error_spans, width);
        let error_height = error_text.get_line_count().min(MAX_ERROR_HEIGHT);
        let height = estimated_text_height.clamp(min_text_height, MAX_TEXT_HEIGHT) + error_height;
        let inner_area = context.render_popup(
            screen_area,
            vec![Span::styled(&editor.title, BOLD)],
            None,
            (width.into(), height),
        );
        let [input_area, error_area] =
            Layout::vertical([Fill(1), Length(error_height as u16)]).areas(inner_area);
        editor.text_area.render(input_area, context.buffer);
        error_text.render(error_area, 0, context);
    }
}
