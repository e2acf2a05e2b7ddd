//! The active bindings: looks up the action of a key, and the keys of a command.

use std::collections::BTreeMap;

use super::binding::{Binding, InputMode, KeyCommand};
use super::defaults::build_default_groups;
use super::key::Key;
use crate::tui::action::Action;

/// The second command of these bindings is secondary, or the first with Shift, so the footer omits it.
const SINGLE_KEY_HINTS: [&str; 5] = ["intervention", "focus", "profile", "method", "undo"];

#[derive(Clone)]
pub struct Keymap {
    /// The bindings under their titles in the help.
    pub(in crate::tui) groups: Vec<(&'static str, Vec<Binding>)>,
}

impl Default for Keymap {
    fn default() -> Self {
        Self { groups: build_default_groups() }
    }
}

impl Keymap {
    /// `overrides` maps a command's name to the keys that replace its defaults.
    pub fn new(overrides: &BTreeMap<String, Vec<String>>) -> Result<Self, String> {
        let mut keymap = Self::default();
        for (name, keys) in overrides {
            let keys = keys.iter().map(|key| key.parse()).collect::<Result<Vec<Key>, _>>();
            let keys = keys
                .map_err(|reason| format!("keys.{name}: {reason} (an option's default goes above [keys])"))?;
            let bindings = keymap.groups.iter_mut().flat_map(|(_, bindings)| bindings);
            let commands =
                bindings.flat_map(|binding| &mut binding.commands).filter(|command| command.name == name);
            if commands.map(|command| command.keys.clone_from(&keys)).count() == 0 {
                return Err(format!(
                    "unknown command {name} under [keys] (an option's default goes above [keys])"
                ));
            }
        }
        keymap.check_conflicts().map(|()| keymap)
    }

    fn check_conflicts(&self) -> Result<(), String> {
        for (binding, command) in self.iter_commands() {
            let others = self.iter_commands().filter(|(other_binding, other)| {
                other_binding.mode == binding.mode && other.name != command.name
            });
            for (_, other) in others {
                if let Some(key) = command.keys.iter().find(|key| other.keys.contains(key)) {
                    return Err(format!(
                        "{key:#} is bound to both {} and {}; rebind one of them, or unbind it with []",
                        command.name, other.name
                    ));
                }
            }
        }
        Ok(())
    }

    fn iter_bindings(&self) -> impl Iterator<Item = &Binding> {
        self.groups.iter().flat_map(|(_, bindings)| bindings)
    }

    fn iter_commands(&self) -> impl Iterator<Item = (&Binding, &KeyCommand)> {
        self.iter_bindings()
            .flat_map(|binding| binding.commands.iter().map(move |command| (binding, command)))
    }

    /// `(name, keys, help)` for each distinct command.
    pub fn list_commands(&self) -> Vec<(&'static str, Vec<String>, &'static str)> {
        let mut commands: Vec<(_, _, _)> = Vec::new();
        for (binding, KeyCommand { name, keys, .. }) in self.iter_commands() {
            if commands.iter().all(|(listed_name, ..)| listed_name != name) {
                let help = if binding.help.is_empty() { binding.hint } else { binding.help };
                commands.push((*name, keys.iter().map(|key| format!("{key:#}")).collect(), help));
            }
        }
        commands
    }

    pub(in crate::tui) fn find_action(&self, key: Key, mode: InputMode) -> Option<Action> {
        let find_in_mode = |mode| {
            self.iter_commands()
                .find(|(binding, command)| binding.mode == mode && command.keys.contains(&key))
        };
        find_in_mode(Some(mode)).or_else(|| find_in_mode(None)).map(|(_, command)| command.action.clone())
    }

    /// Replaces each `{name}` in `template` with the first key of that command.
    pub(in crate::tui) fn substitute_keys(&self, template: &'static str) -> String {
        let format_key = |name: &str| {
            let command = self.iter_commands().find(|(_, command)| command.name == name);
            command.and_then(|(_, command)| command.keys.first()).map_or("(no key)".into(), Key::to_string)
        };
        let parts = template.split(['{', '}']).enumerate();
        parts.map(|(index, part)| if index % 2 == 0 { part.into() } else { format_key(part) }).collect()
    }

    /// `(keys, hint)` for each of `hints` that has a key.
    pub(in crate::tui) fn resolve_hints(&self, hints: &[&str]) -> Vec<(String, &'static str)> {
        let resolve_hint = |hint: &&str| {
            let binding = self.iter_bindings().find(|binding| binding.hint == *hint)?;
            let key_names = binding.list_key_names();
            let key_count = if SINGLE_KEY_HINTS.contains(hint) { 1 } else { key_names.len().max(1) };
            let separator = if key_names.iter().all(|name| name.chars().count() == 1) { "" } else { "/" };
            Some((key_names.get(..key_count)?.join(separator), binding.hint))
        };
        hints.iter().filter_map(resolve_hint).collect()
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyCode, KeyModifiers};

    use super::*;
    use crate::tui::action::{Navigation, SliderAction};

    fn build_keymap(name: &str, keys: &[&str]) -> Result<Keymap, String> {
        Keymap::new(&[(name.into(), keys.iter().map(|&key| key.into()).collect())].into())
    }

    #[test]
    fn every_command_has_one_default_key_without_conflicts() {
        assert_eq!(Keymap::default().check_conflicts(), Ok(()));
        assert!(Keymap::default().list_commands().iter().all(|(_, keys, _)| keys.len() == 1));
    }

    #[test]
    fn an_override_applies_in_every_mode_and_in_messages() {
        let keymap = build_keymap("right", &["Ctrl+F", "l", "F5"]).unwrap();
        assert_eq!(
            keymap.find_action(Key(KeyCode::Char('f'), KeyModifiers::CONTROL), InputMode::Text),
            Some(Action::Navigate(Navigation::Horizontal(1)))
        );
        assert_eq!(
            keymap.find_action(Key(KeyCode::F(5), KeyModifiers::NONE), InputMode::Sliders),
            Some(Action::Slider(SliderAction::Step { is_upward: true, is_fine: false }))
        );
        assert_eq!(keymap.find_action(Key(KeyCode::Right, KeyModifiers::NONE), InputMode::Text), None);
        assert_eq!(keymap.resolve_hints(&["step"]), [("←/ctrl-f".into(), "step")]);
        assert_eq!(keymap.substitute_keys("{right} or {left}"), "ctrl-f or ←");
    }

    #[test]
    fn an_invalid_override_is_rejected() {
        for (name, key, expected_error) in [
            ("left", "h", "h is bound to both left and mask"),
            ("leave", "Q", "unknown command leave"),
            ("quit", "qq", "is not a key"),
            ("force", "ctrl-c", "always quits"),
            ("force", "ctrl-m", "terminals send the same byte"),
        ] {
            assert!(build_keymap(name, &[key]).err().unwrap().contains(expected_error), "{expected_error}");
        }
    }
}
