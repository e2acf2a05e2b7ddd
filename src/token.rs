//! Token ids and pieces, independent of any tokenizer.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TokenId(pub u32);

/// A token's contribution to the text. A case stores these, so that it opens without a tokenizer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TokenPiece {
    Text(String),
    /// Not UTF-8 by itself: it holds part of a character.
    Bytes(Vec<u8>),
    /// A control token, which adds no text.
    Special {
        special: String,
        ends: bool,
    },
}

impl TokenPiece {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), Self::Text)
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
            Self::Special { .. } => &[],
        }
    }

    pub fn ends_text(&self) -> bool {
        matches!(self, Self::Special { ends: true, .. })
    }
}

/// The decoded text of each piece. A character belongs to the piece that completes it. An incomplete last
/// character is omitted unless `is_finished`.
pub fn decode_pieces<'a>(pieces: impl IntoIterator<Item = &'a TokenPiece>, is_finished: bool) -> Vec<String> {
    let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
    let mut pieces = pieces.into_iter().peekable();
    let mut texts = Vec::new();
    while let Some(piece) = pieces.next() {
        // A byte decodes to at most three, and the decoder may have buffered three more.
        let mut text = String::with_capacity(3 * (piece.as_bytes().len() + 4));
        let _ = decoder.decode_to_string(piece.as_bytes(), &mut text, is_finished && pieces.peek().is_none());
        texts.push(text);
    }
    texts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_split_character_appears_once_it_is_complete() {
        let pieces =
            [&b"a\xF0\x9F"[..], b"\x8C", b"\x8D!", b"\xE4"].map(|bytes| TokenPiece::from_bytes(bytes.into()));
        assert_eq!(decode_pieces(&pieces, false), ["a", "", "🌍!", ""]);
        assert_eq!(decode_pieces(&pieces, true), ["a", "", "🌍!", "\u{FFFD}"]);
    }

    proptest! {
        #![proptest_config(crate::testing::build_proptest_config(500))]

        #[test]
        fn streamed_text_equals_the_full_decode(tokens in prop::collection::vec(prop::collection::vec(0x70u8.., 0..4), 0..12)) {
            let pieces: Vec<_> = tokens.iter().cloned().map(TokenPiece::from_bytes).collect();
            prop_assert_eq!(decode_pieces(&pieces, true).concat(), String::from_utf8_lossy(&tokens.concat()).into_owned());
        }
    }
}
