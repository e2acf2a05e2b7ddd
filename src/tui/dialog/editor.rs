//! A text input dialog, with history for prompts.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::style::{Modifier, Style};
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::text::escape_text;
use crate::tui::input_field::InputField;
use crate::tui::keymap::is_unmodified;

const MAX_TEXT_BYTES: usize = 1_000_000;

pub struct Editor {
    pub field: InputField,
    pub title: String,
    pub text_area: TextArea<'static>,
    /// Why the last submission was rejected.
    pub error: Option<String>,
    /// The text that was rejected because it names an existing file. Submitting it again overwrites the file.
    pub pending_overwrite: Option<String>,
    /// Earlier prompts, followed by the draft.
    history: Vec<String>,
    history_index: usize,
}

impl Editor {
    /// `initial_text` is selected, so that typing replaces it, unless `field` applies to a step.
    pub fn new(field: InputField, title: String, initial_text: &str, history: &[String]) -> Self {
        let mut history = if field.has_history() { history.to_vec() } else { Vec::new() };
        history.pop_if(|last| last == initial_text);
        history.push(initial_text.into());
        let mut text_area = create_text_area(initial_text);
        if !field.applies_to_selected_step() {
            text_area.select_all();
        }
        let history_index = history.len() - 1;
        Self { field, title, text_area, error: None, pending_overwrite: None, history, history_index }
    }

    pub fn get_text(&self) -> String {
        self.text_area.lines().join("\n")
    }

    /// Line endings in `text` never submit the editor.
    pub fn handle_paste(&mut self, text: &str) {
        let byte_count = self.get_text().len() + text.len();
        if byte_count > MAX_TEXT_BYTES {
            self.error = Some(format!(
                "the text would be {byte_count} bytes after pasting; the maximum is {MAX_TEXT_BYTES}"
            ));
            return;
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let text = if self.field.is_multiline() { text } else { text.trim_matches('\n').replace('\n', " ") };
        self.text_area.insert_str(text.split('\t').map(escape_text).collect::<Vec<_>>().join("\t"));
    }

    /// Returns whether `key` submits the text.
    pub fn handle_key(&mut self, key: KeyEvent) -> bool {
        let previous_cursor = self.text_area.cursor();
        match (key.code, key.modifiers) {
            (KeyCode::Enter, KeyModifiers::NONE) => return true,
            (KeyCode::Enter, _) | (KeyCode::Char('j' | 'm'), KeyModifiers::CONTROL)
                if !self.field.is_multiline() =>
            {
                return true;
            }
            (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => {
                self.text_area.insert_newline()
            }
            (KeyCode::Char('u'), KeyModifiers::CONTROL) => _ = self.text_area.delete_line_by_head(),
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => _ = self.text_area.undo(),
            (KeyCode::Char(character), _) if is_unmodified(key) => self.text_area.insert_char(character),
            _ => _ = self.text_area.input(key),
        }
        // Up on the first line and Down on the last move through the history.
        let is_cursor_unchanged = self.text_area.cursor() == previous_cursor;
        match key.code {
            KeyCode::Up if is_cursor_unchanged => {
                self.load_history_entry(self.history_index.saturating_sub(1))
            }
            KeyCode::Down if is_cursor_unchanged => self.load_history_entry(self.history_index + 1),
            _ => self.error = None,
        }
        false
    }

    fn load_history_entry(&mut self, index: usize) {
        if index != self.history_index && index < self.history.len() {
            self.history[self.history_index] = self.get_text();
            (self.text_area, self.history_index) = (create_text_area(&self.history[index]), index);
        }
    }
}

fn create_text_area(text: &str) -> TextArea<'static> {
    let mut text_area = TextArea::from(text.split('\n'));
    text_area.set_wrap_mode(WrapMode::WordOrGlyph);
    text_area.set_cursor_line_style(Style::new());
    text_area.set_selection_style(Style::new().add_modifier(Modifier::REVERSED));
    text_area.move_cursor(CursorMove::Bottom);
    text_area.move_cursor(CursorMove::End);
    text_area
}
