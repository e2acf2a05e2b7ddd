//! Escaping and formatting of text for display.

mod mask;
pub mod number;

use std::borrow::Cow;
use std::path::{Component, Path};

pub use mask::Mask;
use unicode_width::UnicodeWidthChar;

use crate::token::TokenPiece;

/// Whether a terminal or browser would interpret `character` instead of displaying it.
fn is_control(character: char) -> bool {
    let is_bidirectional = matches!(character, '\u{61C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    character.is_control() || is_bidirectional || matches!(character, '\u{FFFE}' | '\u{FFFF}')
}

fn push_escaped(text: &mut String, character: char) {
    match character {
        '\n' => text.push('↵'),
        '\t' => text.push('⇥'),
        // Unicode's Control Pictures block is in the same order as the control characters.
        '\0'..' ' => text.extend(char::from_u32(0x2400 + character as u32)),
        _ => text.extend(character.escape_unicode()),
    }
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.chars().any(&needs_escape) {
        return text.into();
    }
    let mut escaped = String::new();
    text.chars().for_each(|character| {
        if needs_escape(character) { push_escaped(&mut escaped, character) } else { escaped.push(character) }
    });
    escaped.into()
}

/// Escapes every control character except the line break.
pub fn escape_text(text: &str) -> Cow<'_, str> {
    escape(text, |character| character != '\n' && is_control(character))
}

/// Like [`escape_text`], but also escapes line breaks.
pub fn escape_line(text: &str) -> Cow<'_, str> {
    escape(text, is_control)
}

/// An unambiguous label for a token, with whitespace and invalid UTF-8 escaped.
pub fn format_token(piece: &TokenPiece) -> String {
    if let TokenPiece::Special { special, .. } = piece {
        return escape_line(special).into_owned();
    }
    let mut label = String::new();
    for chunk in piece.as_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            let is_invisible =
                character.is_whitespace() || (label.is_empty() && character.width() == Some(0));
            match character {
                ' ' => label.push('␣'),
                _ if is_invisible || is_control(character) => push_escaped(&mut label, character),
                _ => label.push(character),
            }
        }
        label.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02X}")));
    }
    if label.is_empty() { "∅".into() } else { label }
}

/// Escapes the control characters that JSON allows unescaped. The value is unchanged.
pub fn escape_json(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, character| {
        if is_control(character) {
            escaped.push_str(&format!("\\u{:04x}", character as u32))
        } else {
            escaped.push(character)
        }
        escaped
    })
}

/// The innermost cause: the outer ones say only that a request failed, and to which URL.
pub fn format_root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// A model's name for a shared document. A path outside the working directory could reveal the user's name,
/// so only its last component is kept.
pub fn redact_model_path(name: &str) -> &str {
    let path = Path::new(name);
    let is_outside = path.has_root() || path.components().any(|part| part == Component::ParentDir);
    path.file_name().and_then(|last| last.to_str()).filter(|_| is_outside).unwrap_or(name)
}

/// "1 token", "2 tokens".
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_as_text() {
        assert_eq!(escape_text("a\tb\x1b[2J\r\n\u{9b}\u{202e}"), "a⇥b␛[2J␍\n\\u{9b}\\u{202e}");
    }

    #[test]
    fn only_a_path_outside_the_working_directory_is_redacted() {
        for path in ["/home/ada/models/tiny", "/home/ada/tiny/", "../../ada/tiny"] {
            assert_eq!(redact_model_path(path), "tiny");
        }
        for name in ["gpt2", "owner/model/q8.gguf", "./tiny", "http://localhost:8000/v1"] {
            assert_eq!(redact_model_path(name), name);
        }
    }

    #[test]
    fn tokens_that_differ_invisibly_get_different_labels() {
        let labels = [&b"is"[..], b" is", b"\n", b" \xF0\x9F", b"\xC2\xA0", b"\xCC\x81"]
            .map(|bytes| format_token(&TokenPiece::from_bytes(bytes.into())));
        assert_eq!(labels, ["is", "␣is", "↵", "␣\\xF0\\x9F", "\\u{a0}", "\\u{301}"]);
    }
}
