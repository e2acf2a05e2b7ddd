//! A group of related commands with their keys.

use super::key::Key;
use crate::tui::action::Action;

/// Selects between bindings that share a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputMode {
    Text,
    Sliders,
    /// A sweep or a comparison.
    List,
    WordAblation,
}

/// One line of the help.
#[derive(Clone)]
pub struct Binding {
    /// `None` applies in every mode that has no binding of its own for the key.
    pub(super) mode: Option<InputMode>,
    pub(super) commands: Vec<KeyCommand>,
    pub help: &'static str,
    /// Its label in the footer.
    pub(super) hint: &'static str,
}

#[derive(Clone)]
pub(super) struct KeyCommand {
    /// Its name under `[keys]` in the config file.
    pub name: &'static str,
    pub keys: Vec<Key>,
    pub action: Action,
}

impl Binding {
    /// Each command is `(name, key, action)`.
    pub(super) fn new<const N: usize>(
        help: &'static str,
        commands: [(&'static str, &str, Action); N],
    ) -> Self {
        let build_command = |(name, key, action): (_, &str, _)| KeyCommand {
            name,
            keys: key.parse().into_iter().collect(),
            action,
        };
        Self { mode: None, commands: commands.map(build_command).into(), help, hint: "" }
    }

    pub(super) fn with_mode(self, mode: InputMode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    pub(super) fn with_hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    /// The first key of each command.
    pub fn list_key_names(&self) -> Vec<String> {
        self.commands.iter().filter_map(|command| command.keys.first()).map(Key::to_string).collect()
    }
}
