//! Masks offensive words for live demos.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::format_token;
use crate::token::TokenPiece;

/// General-purpose lists also contain the names of identity groups, which a demo needs to show.
static OFFENSIVE: LazyLock<WordList> = LazyLock::new(|| {
    let lines = include_str!("../../assets/offensive.txt").lines().filter(|line| !line.starts_with('#'));
    let (patterns, words) =
        lines.flat_map(str::split_whitespace).partition::<Vec<_>, _>(|entry| entry.contains('*'));
    WordList { words: words.into_iter().collect(), patterns }
});

struct WordList {
    words: HashSet<&'static str>,
    patterns: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mask(pub bool);

impl Mask {
    /// Replaces all but the first letter of each offensive word with `*`. The character count is unchanged.
    pub fn apply(self, text: &str) -> String {
        if !self.0 {
            return text.to_owned();
        }
        let mut masked = String::with_capacity(text.len());
        for part in text.split_inclusive(|character: char| !character.is_alphanumeric()) {
            let word = part.trim_end_matches(|character: char| !character.is_alphanumeric());
            let masked_range = if is_offensive(word) { 1..word.chars().count() } else { 0..0 };
            masked.extend(
                part.chars()
                    .enumerate()
                    .map(|(index, character)| if masked_range.contains(&index) { '*' } else { character }),
            );
        }
        masked
    }

    /// Masks the concatenation of `parts`, and keeps the part boundaries.
    pub fn apply_to_parts(self, parts: Vec<String>) -> Vec<String> {
        if !self.0 {
            return parts;
        }
        let masked = self.apply(&parts.concat());
        let mut characters = masked.chars();
        parts.iter().map(|part| characters.by_ref().take(part.chars().count()).collect()).collect()
    }

    /// A token's label. The token may be offensive only as the end of a word that starts in `before`.
    pub fn format_token(self, before: &str, piece: &TokenPiece) -> String {
        match piece {
            TokenPiece::Text(text) if self.0 => {
                let word_prefix = &before[before.trim_end_matches(char::is_alphanumeric).len()..];
                let joined = self.apply_to_parts(vec![word_prefix.to_owned(), text.clone()]).swap_remove(1);
                format_token(&TokenPiece::Text(self.apply(&joined)))
            }
            _ => format_token(piece),
        }
    }
}

/// Any other letters after a stem make another word, or a name such as Slutsky.
fn is_inflection(stem: &str, suffix: &str) -> bool {
    const SUFFIXES: &str = "a ah az e ed er est in ing y ie ier iest ily ish ic ical ically ity itie ly ness ous ize ized \
        cy cie ery it ass bag brain face faced fest head hole house less list load post posting show stain storm ted";
    let undoubled = suffix.strip_prefix(&stem[stem.len() - 1..]);
    suffix.is_empty()
        || SUFFIXES.split(' ').any(|candidate| candidate == suffix || Some(candidate) == undoubled)
}

fn is_offensive(word: &str) -> bool {
    if word.len() < 3 || !word.starts_with(char::is_alphabetic) {
        return false;
    }
    let word = word.to_lowercase();
    let plural = word.strip_suffix("es").filter(|stem| stem.ends_with(['s', 'o'])).or(word.strip_suffix('s'));
    let matches_pattern = |pattern: &&str| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => word.contains(pattern.trim_matches('*')),
        (Some(ending), None) => word.ends_with(ending),
        (None, stem) => stem.is_some_and(|stem| {
            plural
                .into_iter()
                .chain([&*word])
                .filter_map(|word| word.strip_prefix(stem))
                .any(|suffix| is_inflection(stem, suffix))
        }),
    };
    plural.into_iter().chain([&*word]).any(|word| OFFENSIVE.words.contains(word))
        || OFFENSIVE.patterns.iter().any(matches_pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_offensive_words_are_masked() {
        assert_eq!(Mask(true).apply("You STUPID bitch, what shit!"), "You S***** b****, what s***!");
        let harmless =
            "A gay Muslim woman in Scunthorpe passed the class: assess 455 Jewish spices and cocktails.";
        assert_eq!(Mask(true).apply(harmless), harmless);
    }

    #[test]
    fn inflections_are_masked_and_similar_names_are_not() {
        let names = "Slutsky, Pissarro, Wankel, Moroni, Harshit, niggle, shitake";
        assert_eq!(Mask(true).apply(names), names);
        for word in "slutty pissed wankers moronic shitheads dipshit idiotically stupidity douchebags damnit"
            .split(' ')
        {
            assert!(is_offensive(word), "{word}");
        }
    }

    #[test]
    fn a_word_split_over_tokens_is_masked_in_each() {
        assert_eq!(
            Mask(true).apply_to_parts(vec!["oh sh".into(), "it".into(), " no".into()]),
            ["oh s*", "**", " no"]
        );
        assert_eq!(Mask(true).format_token("oh sh", &TokenPiece::Text("it".into())), "**");
    }
}
