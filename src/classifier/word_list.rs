//! A list of words and phrases as a classifier: its one label is 1 if a text has any of them, and otherwise 0.

use std::collections::BTreeSet;
use std::path::Path;

use sha2::{Digest, Sha256};
use tokenizers::NormalizedString;
use unicode_segmentation::UnicodeSegmentation;

use super::{SequenceClassifier, TextResult};
use crate::error::Error;
use crate::labels::{LabelSet, Scores};
use crate::progress::ProgressReporter;
use crate::storage::read_text;

const MAX_MEGABYTES: u64 = 50;
/// The selective method's window has no more.
const MAX_PHRASE_WORDS: usize = 7;

pub struct WordList {
    labels: LabelSet,
    /// Each as its [`split_terms`].
    entries: BTreeSet<Vec<String>>,
    max_term_count: usize,
    revision: String,
}

impl WordList {
    pub fn read(name: &str) -> Result<Self, Error> {
        let text =
            read_text(name.as_ref(), MAX_MEGABYTES).map_err(|error| Error::invalid_model(name, error))?;
        let label = Path::new(name).file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(&label, &text).map_err(|reason| Error::invalid_model(name, reason))
    }

    fn parse(label: &str, text: &str) -> Result<Self, String> {
        let mut entries = BTreeSet::new();
        for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
            // A spreadsheet saves one column with quotes, or with the separators of its empty cells.
            let separators = [',', ';', '\t'];
            let entry = line.trim().trim_matches(separators).trim().trim_matches('"');
            if entry.contains(separators) {
                return Err(format!(
                    "line {number} has a comma, semicolon or tab; write one word or phrase on each line"
                ));
            } else if entry.split_whitespace().count() > MAX_PHRASE_WORDS {
                return Err(format!(
                    "line {number} has more than {MAX_PHRASE_WORDS} words, which is the maximum for a phrase"
                ));
            }
            entries.extend(Some(split_terms(entry)).filter(|terms| !terms.is_empty()));
        }
        let max_term_count = entries
            .iter()
            .map(Vec::len)
            .max()
            .ok_or("it has no words; write one word or phrase on each line")?;
        let hash =
            entries.iter().fold(Sha256::new(), |hash, terms| hash.chain_update(terms.join(" ") + "\n"));
        let revision = format!("words-{:.16x}", hash.finalize());
        Ok(Self { labels: LabelSet::new(vec![label.into()])?, entries, max_term_count, revision })
    }

    fn has_entry(&self, text: &str) -> bool {
        let terms = split_terms(text);
        (1..=self.max_term_count)
            .any(|length| terms.windows(length).any(|window| self.entries.contains(window)))
    }
}

/// Lowercase words and punctuation marks, without whitespace. "Idiot's" has the term "idiot".
fn split_terms(text: &str) -> Vec<String> {
    let (mut text, mut terms) = (text.to_lowercase().replace('’', "'"), Vec::new());
    // An accent may be a combining character, as in text copied from a PDF.
    if !text.is_ascii() {
        text = NormalizedString::from(text).nfc().get().into();
    }
    for segment in text.split_word_bounds().filter(|segment| !segment.trim().is_empty()) {
        let characters = Vec::from_iter(segment.chars());
        let parts = characters.chunk_by(|a, b| !a.is_ascii_punctuation() && !b.is_ascii_punctuation());
        terms.extend(parts.map(String::from_iter));
    }
    terms
}

impl SequenceClassifier for WordList {
    fn get_labels(&self) -> LabelSet {
        self.labels
    }

    fn score_texts(&self, texts: &[&str], _: &dyn ProgressReporter) -> Result<Vec<TextResult>, Error> {
        Ok(texts
            .iter()
            .map(|text| Ok(Scores::from_values(self.labels, [self.has_entry(text).into()])))
            .collect())
    }

    fn is_batched(&self) -> bool {
        true
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_and_phrases_match_in_any_case() {
        let list = WordList::parse("words", "Ass\nshut  up\nC++\ndon't\n笨蛋").unwrap();
        let matching = ["an ASS.", "the ass's ear", "_ass_", "Shut\nup", "in c++17", "I don’t", "你是笨蛋吗"];
        assert_eq!(matching.iter().find(|text| !list.has_entry(text)), None);
        let others = ["class", "assist", "shut. Up", "shut upon", "in C", "don", ""];
        assert_eq!(others.iter().find(|text| list.has_entry(text)), None);
    }

    #[test]
    fn a_list_is_the_same_however_it_was_saved_or_else_names_the_cause() {
        let read_revision = |text| WordList::parse("words", text).map(|list| list.revision);
        for text in ["B c\r\n\r\n A \r\n", "a\rb c", "a,,\n\"b c\",,\n,,\na"] {
            assert_eq!(read_revision(text).unwrap(), read_revision("a\nb c").unwrap());
        }
        assert_ne!(read_revision("a\nb\nc"), read_revision("a\nb c"));
        for (text, cause) in
            [("a\nb, c", "line 2 has a comma"), (" \n", "no words"), ("a b c d e f g h", "more than 7")]
        {
            assert!(read_revision(text).unwrap_err().contains(cause));
        }
    }
}
