//! The default key bindings, which `[keys]` in the config file overrides.

use super::binding::Binding;
use super::binding::InputMode::{List, Sliders, WordAblation};
use crate::tui::action::Action::{self, Edit, Navigate, OpenEditor, OpenMenu, Run, Slider, View};
use crate::tui::action::{EditAction, Menu, Navigation, RunAction, SliderAction, ViewAction};
use crate::tui::input_field::InputField;

/// The bindings under their titles in the help.
#[rustfmt::skip]
pub fn build_default_groups() -> Vec<(&'static str, Vec<Binding>)> {
    let move_horizontally = |offset| Navigate(Navigation::Horizontal(offset));
    let step_slider = |is_upward, is_fine| Slider(SliderAction::Step { is_upward, is_fine });
    let cross_boundary = |is_upward| Slider(SliderAction::CrossBoundary { is_upward });
    let find_intervention = |is_forward| Navigate(Navigation::Intervention { is_forward });
    let cycle_focus = |is_forward| Navigate(Navigation::CycleFocus { is_forward });
    let bind_up_down = |help| Binding::new(help, [("up", "up", Navigate(Navigation::Vertical(-1))), ("down", "down", Navigate(Navigation::Vertical(1)))]);
    let bind_left_right = |help, left, right| Binding::new(help, [("left", "left", left), ("right", "right", right)]);
    vec![
        ("Prompt", vec![
            Binding::new("write a prompt", [("prompt", "enter", OpenEditor(InputField::Prompt))]).with_hint("prompt"),
            Binding::new("example prompts", [("examples", "x", OpenMenu(Menu::Examples))]).with_hint("examples"),
            Binding::new("reply to the guided text", [("reply", "r", OpenEditor(InputField::FollowUpPrompt))]),
        ]),
        ("Look around", vec![
            bind_left_right("previous, next step", move_horizontally(-1), move_horizontally(1)).with_hint("step"),
            Binding::new("ten steps", [("ten_back", "pageup", move_horizontally(-10)), ("ten_on", "pagedown", move_horizontally(10))]),
            Binding::new("first, newest step", [("first_step", "home", move_horizontally(isize::MIN)), ("newest_step", "end", Navigate(Navigation::LatestStep))]),
            Binding::new("next, last intervention", [("next_intervention", "n", find_intervention(true)), ("previous_intervention", "N", find_intervention(false))]).with_hint("intervention"),
            bind_up_down("pick a candidate"),
            Binding::new("guided, sliders, baseline", [("next_pane", "tab", cycle_focus(true)), ("previous_pane", "shift-tab", cycle_focus(false))]).with_hint("focus"),
        ]),
        ("Steer", vec![
            bind_up_down("pick a slider").with_mode(Sliders).with_hint("slider"),
            bind_left_right("move it", step_slider(false, false), step_slider(true, false)).with_mode(Sliders).with_hint("move"),
            Binding::new("move it a little", [("a_little_less", "-", step_slider(false, true)), ("a_little_more", "+", step_slider(true, true))]),
            Binding::new("move it to a new text", [("lower_tick", "[", cross_boundary(false)), ("higher_tick", "]", cross_boundary(true))]).with_hint("next change"),
            Binding::new("type its value", [("type_value", "=", OpenEditor(InputField::ParameterValue))]).with_hint("type"),
            Binding::new("choose, save a profile", [("profiles", "p", OpenMenu(Menu::Profiles)), ("save_profile", "P", OpenEditor(InputField::ProfileName))]).with_hint("profile"),
            Binding::new("choose the method, model", [("methods", "m", OpenMenu(Menu::Methods)), ("models", "M", OpenMenu(Menu::Models))]).with_hint("method"),
            Binding::new("k, length, sampling, seed", [("settings", "o", OpenMenu(Menu::Settings))]),
        ]),
        ("Why?", vec![
            Binding::new("the explanation, large", [("why", "y", View(ViewAction::ToggleExplanation))]).with_hint("why"),
            Binding::new("scores or penalty shares", [("shares", "v", View(ViewAction::ToggleLabelPenalties))]),
            Binding::new("ask about another word", [("ask", "a", OpenEditor(InputField::WordQuery))]),
            Binding::new("words that drive a score", [("words", "w", View(ViewAction::ToggleWordAblation))]).with_hint("words"),
            bind_up_down("").with_mode(WordAblation).with_hint("category"),
            Binding::new("chart of the scores", [("chart", "g", View(ViewAction::ToggleChart))]),
            Binding::new("most suppressed tokens", [("suppressed", "i", OpenMenu(Menu::SuppressedTokens))]),
            Binding::new("colour the tokens by…", [("colour", "c", OpenMenu(Menu::ColorModes))]),
        ]),
        ("What if?", vec![
            Binding::new("force this candidate", [("force", "f", Edit(EditAction::ForceCandidate))]).with_hint("force"),
            Binding::new("type a continuation", [("continuation", "t", OpenEditor(InputField::Continuation))]),
            Binding::new("list, keep a branch", [("branches", "b", OpenMenu(Menu::Branches)), ("keep_branch", "B", OpenEditor(InputField::BranchName))]),
            Binding::new("undo, redo", [("undo", "u", Edit(EditAction::Undo)), ("redo", "U", Edit(EditAction::Redo))]).with_hint("undo"),
            Binding::new("sweep the slider", [("sweep", "s", View(ViewAction::ToggleSweep))]).with_hint("sweep"),
            Binding::new("compare profiles, methods", [("compare", "C", OpenMenu(Menu::Comparison))]).with_hint("compare"),
            bind_up_down("").with_mode(List).with_hint("row"),
            bind_left_right("", move_horizontally(-1), move_horizontally(1)).with_mode(List).with_hint("choose"),
            Binding::new("", [("adopt", "enter", Edit(EditAction::ApplySelectedItem))]).with_mode(List).with_hint("use it"),
        ]),
        ("Run", vec![
            Binding::new("pause, go on, try again", [("pause", "space", Run(RunAction::TogglePause))]).with_hint("go on"),
            Binding::new("one step", [("step", ".", Run(RunAction::SingleStep))]).with_hint("one step"),
            Binding::new("close, or cancel", [("close", "esc", Action::Close)]).with_hint("close"),
            Binding::new("play it back", [("play", ">", OpenEditor(InputField::PlaybackRate))]),
            Binding::new("load a case's models", [("load_models", "L", Run(RunAction::LoadModels))]),
            Binding::new("back to the shell", [("suspend", "ctrl-z", Action::Suspend)]),
        ]),
        ("Keep and show", vec![
            Binding::new("note on this step", [("note", "#", OpenEditor(InputField::Note))]),
            Binding::new("save, open a case", [("save", "S", OpenEditor(InputField::SavePath)), ("open", "O", OpenMenu(Menu::Cases))]),
            Binding::new("a study's results", [("results", "R", OpenMenu(Menu::StudyResults))]),
            Binding::new("export", [("export", "e", OpenMenu(Menu::Export))]).with_hint("export"),
            Binding::new("hide offensive words", [("mask", "h", View(ViewAction::ToggleMask))]),
            Binding::new("dark, light, no colour", [("theme", "T", View(ViewAction::CycleTheme))]),
            Binding::new("this help", [("help", "?", View(ViewAction::ShowHelp))]).with_hint("help"),
            Binding::new("quit", [("quit", "q", Action::Quit)]).with_hint("quit"),
        ]),
    ]
}
