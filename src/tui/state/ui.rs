//! The state that selects what is shown. None of it is saved with the case.

use ratatui::layout::Size;

use super::cursor::Cursor;
use super::document::Document;
use super::panel::Panel;
use super::playback::PlaybackState;
use super::study::StudyBrowser;
use crate::case::Side;
use crate::device::Device;
use crate::guidance::sensitivity::find_dominant_label;
use crate::guidance::{Method, Parameter};
use crate::tui::action::Focus;
use crate::tui::color_mode::ColorMode;
use crate::tui::dialog::{Dialog, Picker};
use crate::tui::keymap::{InputMode, Keymap};
use crate::tui::theme::DisplayOptions;

/// The screen size when there is no terminal.
pub const SCREENSHOT_SIZE: Size = Size::new(132, 38);

pub struct UiState {
    pub cursor: Cursor,
    pub are_sliders_focused: bool,
    pub selected_parameter: Parameter,
    /// The method whose sliders are on screen.
    method: Option<Method>,
    pub is_dragging: bool,
    pub panel: Panel,
    pub playback: PlaybackState,
    pub dialog: Option<Dialog>,
    pub notification: Option<Notification>,
    pub study: Option<StudyBrowser>,
    pub prompt_history: Vec<String>,
    pub display: DisplayOptions,
    pub color_mode: ColorMode,
    /// The table shows each label's penalty in place of its score.
    pub shows_label_penalties: bool,
    pub keymap: Keymap,
    pub device: Device,
    /// The language model runs on a server.
    pub is_served: bool,
    pub screen_size: Size,
    pub exit_action: Option<ExitAction>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ExitAction {
    Suspend,
    Quit,
}

/// Replaces the key hints until the next action.
pub enum Notification {
    Info(String),
    Error(String),
}

impl UiState {
    pub fn new(display: DisplayOptions, prompt_history: Vec<String>) -> Self {
        Self {
            cursor: Cursor::default(),
            are_sliders_focused: false,
            selected_parameter: Parameter::Strength,
            method: None,
            is_dragging: false,
            panel: Panel::Candidates,
            playback: PlaybackState::default(),
            dialog: None,
            notification: None,
            study: None,
            prompt_history,
            display,
            color_mode: ColorMode::Interventions,
            shows_label_penalties: false,
            keymap: Keymap::default(),
            device: Device::Cpu,
            is_served: false,
            screen_size: SCREENSHOT_SIZE,
            exit_action: None,
        }
    }

    pub fn get_focus(&self) -> Focus {
        if self.are_sliders_focused { Focus::Sliders } else { Focus::Text(self.cursor.side) }
    }

    pub fn set_focus(&mut self, focus: Focus) {
        self.are_sliders_focused = focus == Focus::Sliders;
        if let Focus::Text(side) = focus {
            self.cursor.side = side;
        }
    }

    pub fn get_input_mode(&self) -> InputMode {
        match self.panel {
            Panel::Sweep { .. } | Panel::Comparison(_) => InputMode::List,
            _ if self.are_sliders_focused => InputMode::Sliders,
            Panel::WordAblation(_) => InputMode::WordAblation,
            Panel::Candidates | Panel::Explanation | Panel::Chart => InputMode::Text,
        }
    }

    pub fn show_info(&mut self, message: impl Into<String>) {
        self.notification = Some(Notification::Info(message.into()));
    }

    /// As [`Self::show_info`], with each `{name}` replaced by the key of that command.
    pub fn show_hint(&mut self, template: &'static str) {
        self.show_info(self.keymap.substitute_keys(template));
    }

    pub fn show_error(&mut self, error: impl ToString) {
        self.notification = Some(Notification::Error(error.to_string()));
    }

    pub fn open_picker(&mut self, picker: Picker) {
        self.dialog = Some(Dialog::Picker(picker));
    }

    pub fn open_study_picker(&mut self) {
        match self.study.as_mut().map(StudyBrowser::take_picker) {
            Some(picker) => self.open_picker(picker),
            None => self.show_info("No study is open. `steerscope open DIR` opens one."),
        }
    }

    pub fn close_dialog(&mut self) {
        // Only the study's picker has sort orders.
        if let (Some(Dialog::Picker(picker)), Some(study)) = (self.dialog.take(), &mut self.study)
            && !picker.sort_orders.is_empty()
        {
            study.saved_picker = Some(picker);
        }
    }

    pub fn append_prompt_history(&mut self, prompt: String) {
        self.prompt_history.push(prompt);
        self.prompt_history.dedup();
    }

    pub fn reset_cursor(&mut self) {
        self.cursor = Cursor::default();
    }

    /// Discards the state that refers to the previous case.
    pub fn reset_for_new_case(&mut self) {
        self.reset_cursor();
        self.playback.clear_limits();
        (self.panel, self.method) = (Panel::Candidates, None);
    }

    /// Updates the slider, the panel and the cursor after `document` has changed.
    pub fn sync_with_document(&mut self, document: &mut Document) {
        let guidance = &document.get_config().guidance;
        let is_new_method = self.method.replace(guidance.method) != Some(guidance.method);
        if let Some((label, _)) = find_dominant_label(&guidance.get_preferences())
            && is_new_method
            && guidance.method.has_sensitivities()
        {
            self.selected_parameter = Parameter::Sensitivity(label);
        } else if !guidance.list_parameters().contains(&self.selected_parameter) {
            self.selected_parameter = guidance.method.get_main_parameter();
        }
        if document.generation.is_finished() {
            self.playback.clear_limits();
        }
        self.panel.update_contents(&mut document.case, self.display.mask);
        if let (Some(study), Some(step)) = (&mut self.study, document.generation.divergence)
            && std::mem::take(&mut study.is_seeking_divergence)
        {
            self.cursor.select_step(&document.generation, Side::Guided, step);
        }
        self.cursor.update_selection(document);
    }
}
