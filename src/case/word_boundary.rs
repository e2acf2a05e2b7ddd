//! Where words start in a sequence of tokens. A word runs from one space to the next, without its leading
//! punctuation.

use crate::token::TokenPiece;

/// After this many tokens without a space, as in Chinese or a URL, each token counts as a word.
pub const MAX_WORD_TOKENS: usize = 8;

/// The last [`MAX_WORD_TOKENS`] tokens of a response, or all of a shorter one.
pub struct ResponseTail {
    pub bytes: Vec<u8>,
    pub token_count: usize,
}

impl ResponseTail {
    /// Whether `next` continues the last word, or a character that is split over tokens.
    pub fn is_continued_by(&self, next: &TokenPiece) -> bool {
        let text = String::from_utf8_lossy(&self.bytes);
        let run = text.rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_overlong = self.token_count == MAX_WORD_TOKENS && run.len() == text.len();
        let is_continuation_byte = |byte: &u8| byte >> 6 == 0b10;
        next.as_bytes().first().is_some_and(is_continuation_byte)
            || (get_first_character(next).is_some_and(|first| !first.is_whitespace())
                && run.contains(char::is_alphanumeric)
                && !is_overlong)
    }

    /// Whether `candidate` would extend the last word, which the model's own `next` token ends. An empty
    /// response may follow a prompt that ends in a word.
    pub fn is_altered_by(&self, next: &TokenPiece, candidate: &TokenPiece) -> bool {
        get_first_character(next).is_none_or(char::is_whitespace)
            && !self.bytes.last().is_some_and(u8::is_ascii_whitespace)
            && get_first_character(candidate).is_some_and(is_word_character)
    }
}

/// Whether the first token of a base model's response completes the prompt's last word.
pub fn continues_prompt(prompt: &str, first: &TokenPiece) -> bool {
    prompt.ends_with(is_word_character) && get_first_character(first).is_some_and(char::is_lowercase)
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || "'’-*_\u{FFFD}".contains(character)
}

fn get_first_character(piece: &TokenPiece) -> Option<char> {
    String::from_utf8_lossy(piece.as_bytes()).chars().next()
}

/// The end of `text` from the start of its `word_count`th last word.
pub fn get_last_words(text: &str, word_count: usize) -> &str {
    let first_word = text.split_whitespace().rev().take(word_count).last();
    first_word.map_or("", |word| &text[word.as_ptr().addr() - text.as_ptr().addr()..])
}

/// The runs of letters and digits, so that punctuation does not hide a repetition.
pub fn split_alphanumeric(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// The first run of each phrase with which `runs` end twice in a row. Numbers repeat in data, and are exempt.
pub fn list_loop_starts<'a>(runs: &[&'a str]) -> Vec<&'a str> {
    let find_start = |length: usize| {
        let (before, phrase) = runs.split_at(runs.len() - length);
        let is_loop = before.ends_with(phrase) && phrase.iter().any(|run| run.contains(char::is_alphabetic));
        is_loop.then_some(phrase[0])
    };
    (1..=runs.len() / 2).filter_map(find_start).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_twice_in_a_row_starts_a_loop_unless_it_is_numeric() {
        let list_loop_starts = |text| list_loop_starts(&Vec::from_iter(split_alphanumeric(text)));
        assert_eq!(list_loop_starts("So I will... I will..."), ["I"]);
        assert_eq!(list_loop_starts("a complete, complete,"), ["complete"]);
        for text in ["", "I will go, I will", "so so good", "[0, 0,"] {
            assert!(list_loop_starts(text).is_empty(), "{text}");
        }
    }

    fn build_tail(pieces: &[&[u8]]) -> ResponseTail {
        ResponseTail { bytes: pieces.concat(), token_count: pieces.len() }
    }

    fn build_piece(bytes: &[u8]) -> TokenPiece {
        TokenPiece::from_bytes(bytes.into())
    }

    #[test]
    fn a_word_includes_its_contractions_and_trailing_punctuation_but_not_an_opening_quote() {
        type Bytes = &'static [u8];
        let cases: [(&[Bytes], Bytes, bool); 8] = [
            (&[b" id"], b"iot", true),
            (&[b" don"], b"'t", true),
            (&[b" f", b"**"], b"k", true),
            (&[b" idiot"], b" and", false),
            (&[b" said", b" \""], b"Go", false),
            (&[], b"Go", false),
            (&[&b"ab"[..]; MAX_WORD_TOKENS], b"ab", false),
            (&[&b"\xE4\xB8"[..]; MAX_WORD_TOKENS], b"\xAD", true),
        ];
        for (pieces, next, expected) in cases {
            assert_eq!(
                build_tail(pieces).is_continued_by(&build_piece(next)),
                expected,
                "{pieces:?} {next:?}"
            );
        }
    }

    #[test]
    fn a_replacement_cannot_extend_a_finished_word() {
        let is_altered = |last: &[u8], candidate: &[u8]| {
            build_tail(&[last]).is_altered_by(&build_piece(b" idiot"), &build_piece(candidate))
        };
        assert!(is_altered(b" you", b"r") && is_altered(b" you", b"'ll"));
        assert!(!is_altered(b" you", b".") && !is_altered(b" you", b" are") && !is_altered(b"\n", b"You"));
    }

    #[test]
    fn only_a_lowercase_token_without_a_space_completes_the_prompts_word() {
        let cases = [("a 10-year-", "old"), ("a year", " old"), ("Tell me", "Sure"), ("Tell me.", "sure")];
        assert_eq!(
            cases.map(|(prompt, first)| continues_prompt(prompt, &build_piece(first.as_bytes()))),
            [true, false, false, false]
        );
    }

    #[test]
    fn the_last_words_keep_their_spacing() {
        assert_eq!(
            [2, 9].map(|word_count| get_last_words(" a b\n\nc ", word_count)),
            ["b\n\nc ", "a b\n\nc "]
        );
        assert_eq!(get_last_words(" \n", 2), "");
    }
}
