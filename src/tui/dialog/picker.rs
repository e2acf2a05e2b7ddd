//! A searchable list dialog.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use unicode_width::UnicodeWidthStr;

use crate::text::escape_line;
use crate::tui::action::{Action, EditAction, ViewAction};
use crate::tui::keymap::is_unmodified;

const MAX_CHECKED_ITEMS: usize = 4;
const MAX_PASTED_CHARS: usize = 100;

pub struct PickerItem {
    pub name: String,
    pub detail: String,
    /// Shown above the list while the item is selected.
    pub preview: String,
    pub action: Action,
    pub is_checked: bool,
}

impl PickerItem {
    pub fn new(name: impl AsRef<str>, detail: impl AsRef<str>, action: Action) -> Self {
        let [name, detail] = [name.as_ref(), detail.as_ref()].map(|text| escape_line(text).into());
        Self { name, detail, preview: String::new(), action, is_checked: false }
    }

    pub fn with_checked(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }

    pub fn with_preview(self, preview: String) -> Self {
        Self { preview, ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum SelectionMode {
    Single,
    /// Space checks the items to compare.
    Multiple,
    /// A digit chooses the item with that number.
    Numbered,
}

pub struct Picker {
    pub title: String,
    pub items: Vec<PickerItem>,
    pub query: String,
    /// The indices of the items that contain every word of `query`.
    pub matching_indices: Vec<usize>,
    /// An index into `matching_indices`.
    pub selected_row: usize,
    pub selection_mode: SelectionMode,
    pub max_name_width: usize,
    pub max_detail_width: usize,
    /// Named permutations of the item indices. The first is active.
    pub sort_orders: Vec<(&'static str, Vec<usize>)>,
}

impl Picker {
    pub fn new(title: impl Into<String>, items: Vec<PickerItem>) -> Self {
        Self {
            title: title.into(),
            query: String::new(),
            matching_indices: (0..items.len()).collect(),
            selected_row: items.iter().position(|item| item.is_checked).unwrap_or(0),
            selection_mode: SelectionMode::Single,
            max_name_width: items.iter().map(|item| item.name.width()).max().unwrap_or(0),
            max_detail_width: items.iter().map(|item| item.detail.width()).max().unwrap_or(0),
            sort_orders: Vec::new(),
            items,
        }
    }

    pub fn with_selection_mode(self, selection_mode: SelectionMode) -> Self {
        Self { selection_mode, ..self }
    }

    pub fn with_sort_orders(mut self, sort_orders: Vec<(&'static str, Vec<usize>)>) -> Self {
        self.sort_orders = sort_orders;
        self.update_matches();
        self
    }

    pub fn get_selected_item(&self) -> Option<&PickerItem> {
        self.matching_indices.get(self.selected_row).map(|&index| &self.items[index])
    }

    pub fn move_selection(&mut self, offset: isize) {
        let last_row = self.matching_indices.len().saturating_sub(1);
        self.selected_row = self.selected_row.saturating_add_signed(offset).min(last_row);
    }

    fn edit_query(&mut self, edit: impl FnOnce(&mut String)) {
        edit(&mut self.query);
        self.update_matches();
    }

    fn update_matches(&mut self) {
        let (query, items) = (self.query.to_lowercase(), &self.items);
        let matches_query = |text: &str| {
            let text = text.to_lowercase();
            query.split_whitespace().all(|word| text.contains(word))
        };
        let mut indices = self
            .sort_orders
            .first()
            .map_or_else(|| (0..items.len()).collect(), |(_, indices)| indices.clone());
        indices.retain(|&index| matches_query(&format!("{} {}", items[index].name, items[index].detail)));
        // Matches in the name rank first, unless a sort order is active.
        if self.sort_orders.is_empty() {
            indices.sort_by_cached_key(|&index| !matches_query(&items[index].name));
        }
        (self.matching_indices, self.selected_row) = (indices, 0);
    }

    fn count_checked_items(&self) -> usize {
        self.items.iter().filter(|item| item.is_checked).count()
    }

    pub fn toggle_selected_item(&mut self) {
        if let Some(&index) = self.matching_indices.get(self.selected_row) {
            self.items[index].is_checked =
                !self.items[index].is_checked && self.count_checked_items() < MAX_CHECKED_ITEMS;
            // The next item needs a new query.
            self.edit_query(String::clear);
            self.selected_row = index;
        }
    }

    pub fn confirm_selection(&mut self) -> Option<Action> {
        let index = *self.matching_indices.get(self.selected_row)?;
        if self.selection_mode != SelectionMode::Multiple {
            return Some(self.items[index].action.clone());
        }
        self.items[index].is_checked |= self.count_checked_items() < 2;
        let guidance_configs = self.items.iter().filter_map(|item| match &item.action {
            Action::Edit(EditAction::SetGuidance(guidance)) if item.is_checked => Some((**guidance).clone()),
            _ => None,
        });
        Some(Action::View(ViewAction::Compare(guidance_configs.collect())))
    }

    pub fn handle_paste(&mut self, text: &str) {
        self.edit_query(|query| query.extend(escape_line(text.trim()).chars().take(MAX_PASTED_CHARS)));
    }

    pub fn handle_key(&mut self, key: KeyEvent) -> Option<Action> {
        match key.code {
            KeyCode::Enter => return self.confirm_selection(),
            KeyCode::Up | KeyCode::BackTab => self.move_selection(-1),
            KeyCode::Down | KeyCode::Tab => self.move_selection(1),
            KeyCode::Home => self.move_selection(isize::MIN),
            KeyCode::End => self.move_selection(isize::MAX),
            KeyCode::PageUp => self.move_selection(-10),
            KeyCode::PageDown => self.move_selection(10),
            KeyCode::Left if !self.sort_orders.is_empty() => {
                self.sort_orders.rotate_right(1);
                self.update_matches();
            }
            KeyCode::Right if !self.sort_orders.is_empty() => {
                self.sort_orders.rotate_left(1);
                self.update_matches();
            }
            KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => self.edit_query(String::clear),
            KeyCode::Char(digit) if self.selection_mode == SelectionMode::Numbered => {
                return Some(self.items.get((digit.to_digit(10)? as usize).checked_sub(1)?)?.action.clone());
            }
            KeyCode::Char(' ') if self.selection_mode == SelectionMode::Multiple => {
                self.toggle_selected_item()
            }
            KeyCode::Char(character) if is_unmodified(key) => self.edit_query(|query| query.push(character)),
            KeyCode::Backspace => self.edit_query(|query| _ = query.pop()),
            _ => {}
        }
        None
    }
}
