//! Every user command, whether it comes from a key, the mouse or a menu.

use std::path::PathBuf;

use super::color_mode::ColorMode;
use super::input_field::InputField;
use crate::case::{GenerationConfig, NodeId, Side};
use crate::export::ExportFormat;
use crate::guidance::{GuidanceConfig, Method, Parameter};
use crate::storage::SessionEntry;
use crate::token::TokenId;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Navigate(Navigation),
    Slider(SliderAction),
    Edit(EditAction),
    View(ViewAction),
    Run(RunAction),
    File(FileAction),
    OpenMenu(Menu),
    OpenEditor(InputField),
    /// The ratings of the sample sentences so far.
    RateSamples(Vec<u8>),
    /// Closes the dialog or the panel. If neither is open, cancels the running work.
    Close,
    Suspend,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Focus {
    Text(Side),
    Sliders,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Navigation {
    /// An offset in steps, or in columns of a comparison.
    Horizontal(isize),
    /// An offset in rows of the focused pane.
    Vertical(isize),
    LatestStep,
    Intervention {
        is_forward: bool,
    },
    Step(Side, usize),
    Candidate(TokenId),
    /// The index of a sweep's segment or a comparison's column.
    Item(usize),
    Focus(Focus),
    CycleFocus {
        is_forward: bool,
    },
}

/// Applies to the selected slider, unless it names a parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SliderAction {
    Step {
        is_upward: bool,
        is_fine: bool,
    },
    /// Moves just past the nearest value at which the guided text changes.
    CrossBoundary {
        is_upward: bool,
    },
    StartDrag(Parameter),
    /// The position on the track, from 0 to 1.
    DragTo(f64),
    EndDrag,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EditAction {
    SetPrompt(String),
    SetMethod(Method),
    SetGuidance(Box<GuidanceConfig>),
    SetLanguageModel(String),
    SetConfig(Box<GenerationConfig>),
    ForceCandidate,
    ClearPrefix,
    /// Sets the guided text's prefix to a node that the text no longer passes through.
    RestorePrefix(NodeId),
    /// Uses the config of the selected sweep segment or comparison column.
    ApplySelectedItem,
    Undo,
    Redo,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ViewAction {
    ToggleExplanation,
    ToggleChart,
    ToggleWordAblation,
    ToggleSweep,
    Compare(Vec<GuidanceConfig>),
    ToggleLabelPenalties,
    SetColorMode(ColorMode),
    ToggleMask,
    CycleTheme,
    ShowHelp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunAction {
    TogglePause,
    SingleStep,
    LoadModels,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileAction {
    OpenCase(PathBuf),
    /// The index of a row of the open study.
    OpenStudyRow(usize),
    RestoreSession(SessionEntry),
    DismissRecovery,
    Export {
        format: ExportFormat,
        path: PathBuf,
        waits_for_scores: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Menu {
    Examples,
    Profiles,
    Methods,
    Models,
    Settings,
    ColorModes,
    SuppressedTokens,
    Branches,
    Comparison,
    Cases,
    StudyResults,
    /// Precedes the sample sentences to rate.
    ContentWarning,
    Export,
}
