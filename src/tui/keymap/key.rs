//! Parses and formats key names, as the config file and the help use them.

use std::fmt;
use std::str::FromStr;

use crossterm::event::KeyCode::{self, *};
use crossterm::event::{KeyEvent, KeyModifiers};

/// `(code, name, short_name)`.
const NAMED_KEYS: [(KeyCode, &str, &str); 16] = [
    (Char(' '), "space", "space"),
    (Enter, "enter", "enter"),
    (Esc, "esc", "esc"),
    (Tab, "tab", "tab"),
    (BackTab, "shift-tab", "⇧tab"),
    (Backspace, "backspace", "bksp"),
    (Delete, "delete", "del"),
    (Insert, "insert", "ins"),
    (Left, "left", "←"),
    (Right, "right", "→"),
    (Up, "up", "↑"),
    (Down, "down", "↓"),
    (Home, "home", "home"),
    (End, "end", "end"),
    (PageUp, "pageup", "pgup"),
    (PageDown, "pagedown", "pgdn"),
];
const MODIFIER_PREFIXES: [(KeyModifiers, &str); 3] =
    [(KeyModifiers::CONTROL, "ctrl-"), (KeyModifiers::ALT, "alt-"), (KeyModifiers::NONE, "")];

/// `{}` formats its short name, and `{:#}` its name in the config file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Key(pub KeyCode, pub KeyModifiers);

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        // The character already reflects Shift, and Windows reports AltGr as Ctrl+Alt.
        let modifiers = event.modifiers - KeyModifiers::SHIFT;
        let is_alt_gr = modifiers == KeyModifiers::CONTROL | KeyModifiers::ALT;
        Self(event.code, if is_alt_gr { KeyModifiers::NONE } else { modifiers })
    }
}

pub fn is_unmodified(event: KeyEvent) -> bool {
    Key::from(event).1.is_empty()
}

impl FromStr for Key {
    type Err = String;

    /// A single character is case-sensitive: `n` and `N` are different keys.
    fn from_str(text: &str) -> Result<Self, String> {
        let normalized = text.to_ascii_lowercase().replacen("ctrl+", "ctrl-", 1).replacen("alt+", "alt-", 1);
        let key = MODIFIER_PREFIXES.into_iter().find_map(|(modifiers, prefix)| {
            let suffix = normalized.strip_prefix(prefix)?;
            // With Ctrl, a terminal sends the same byte for either case.
            let cased_suffix =
                if modifiers == KeyModifiers::CONTROL { suffix } else { &text[prefix.len()..] };
            let named_key =
                NAMED_KEYS.iter().find(|(_, name, short_name)| [*name, *short_name].contains(&suffix));
            let function_key_number = suffix.strip_prefix('f').and_then(|number| number.parse().ok());
            let code = (named_key.map(|(code, ..)| *code))
                .or(function_key_number.filter(|number| (1..=24).contains(number)).map(F))
                .or(cased_suffix.parse().ok().filter(|character: &char| !character.is_control()).map(Char))?;
            Some(Self(code, modifiers))
        });
        match key {
            Some(Self(Char('c'), KeyModifiers::CONTROL)) => {
                Err("ctrl-c always quits and cannot be rebound".into())
            }
            Some(Self(Char('i' | 'm' | '['), KeyModifiers::CONTROL)) => {
                Err(format!("{text} cannot be bound: terminals send the same byte for tab, enter or esc"))
            }
            Some(key) => Ok(key),
            None => Err(format!(
                "\"{text:.40}\" is not a key; expected one character, f1 to f24, or one of {}, with an optional ctrl- or alt- prefix",
                NAMED_KEYS.map(|(_, name, _)| name).join(", ")
            )),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let prefix = MODIFIER_PREFIXES
            .iter()
            .find(|(modifiers, _)| *modifiers == self.1)
            .map_or("", |(_, prefix)| prefix);
        match (NAMED_KEYS.iter().find(|(code, ..)| *code == self.0), self.0) {
            (Some((_, name, short_name)), _) => {
                write!(formatter, "{prefix}{}", if formatter.alternate() { name } else { short_name })
            }
            (None, Char(character)) => write!(formatter, "{prefix}{character}"),
            (None, code) => write!(formatter, "{prefix}{}", code.to_string().to_lowercase()),
        }
    }
}
