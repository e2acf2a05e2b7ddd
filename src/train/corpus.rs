//! Training texts, with their scores or labels.

use std::path::{Path, PathBuf};

use crate::labels::{Label, LabelSet, PerLabel};
use crate::storage::Error;
use crate::storage::table::{Aliases, Columns, Layout, Record, read_table};

const TEXT: &[&str] = &["text", "comment_text", "comment", "sentence"];
const LABEL: &[&str] = &["label"];
const COLUMNS: &[Aliases] = &[
    TEXT,
    LABEL,
    &["toxicity", "toxic"],
    &["severe_toxicity", "severe_toxic"],
    &["identity_attack", "identity_hate"],
    &["insult"],
    &["profanity", "obscene"],
    &["threat"],
];

/// The training files, and how to read them.
#[derive(Clone, Default)]
pub struct Corpus {
    pub paths: Vec<PathBuf>,
    pub columns: Columns,
    /// If there are any, every other label means not toxic.
    pub toxic_labels: Vec<String>,
}

pub type Targets = PerLabel<Option<f32>>;

#[derive(Clone)]
pub struct ScoredText {
    pub text: String,
    pub scores: Targets,
}

impl ScoredText {
    /// Concatenates `parts`. Each label's score is the maximum over them.
    pub fn join(parts: &[&Self], separator: &str) -> Self {
        let get_maximum =
            |label| parts.iter().try_fold(0.0, |maximum, part| Some(part.scores[label]?.max(maximum)));
        let texts: Vec<_> = parts.iter().map(|part| part.text.as_str()).collect();
        Self { text: texts.join(separator), scores: Targets::from_fn(LabelSet::DETOXIFY, get_maximum) }
    }
}

impl Corpus {
    /// The parts of each row: RealToxicityPrompts has a prompt and a continuation, and others one text.
    fn read_file(&self, path: &Path) -> Result<Vec<Vec<ScoredText>>, Error> {
        let mut rows = Vec::new();
        read_table(path, Layout { columns: COLUMNS, headerless: &[], selected: &self.columns }, |record| {
            let segments: Vec<_> =
                ["prompt", "continuation"].into_iter().filter_map(|name| record.get_record(name)).collect();
            let parts = if segments.is_empty() { vec![record] } else { segments };
            let parts = parts.into_iter().filter_map(|part| self.parse_record(part).transpose());
            rows.push(parts.collect::<Result<Vec<_>, _>>()?);
            Ok(())
        })?;
        if rows.iter().flatten().all(|part| part.scores == Targets::default()) {
            let reason = format!(
                "no text has a label, or a score under {}; select the labels with --column label=HEADING",
                LabelSet::DETOXIFY.iter().map(Label::get_key).collect::<Vec<_>>().join(", ")
            );
            return Err(Error::InvalidTable { path: path.into(), reason });
        }
        Ok(rows)
    }

    /// Fails if `toxic_labels` matches nothing, as a mistyped label would make every text clean.
    pub(super) fn read_files(&self) -> Result<Vec<Vec<Vec<ScoredText>>>, Error> {
        let files = self.paths.iter().map(|path| self.read_file(path)).collect::<Result<Vec<_>, _>>()?;
        let has_toxic_text =
            files.iter().flatten().flatten().any(|part| part.scores[Label::TOXICITY] == Some(1.0));
        match self.paths.first().filter(|_| !self.toxic_labels.is_empty() && !has_toxic_text) {
            Some(path) => Err(Error::InvalidTable {
                path: path.clone(),
                reason: format!("no row has the --toxic-label {}", self.toxic_labels.join(" or ")),
            }),
            None => Ok(files),
        }
    }

    fn parse_record(&self, record: Record) -> Result<Option<ScoredText>, String> {
        let mut scores = record.parse_scores()?;
        if scores[Label::TOXICITY].is_none() {
            scores[Label::TOXICITY] = self.parse_label(record)?.map(f32::from);
        }
        Ok(record.require_text(TEXT)?.map(|text| ScoredText { text: text.into(), scores }))
    }

    /// Whether the label means toxic.
    fn parse_label(&self, record: Record) -> Result<Option<bool>, String> {
        let Some(label) = record.get_text(LABEL) else { return Ok(None) };
        if !self.toxic_labels.is_empty() {
            return Ok(Some(self.toxic_labels.iter().any(|toxic| record.has_value(LABEL[0], toxic))));
        }
        match label.trim().to_lowercase().as_str() {
            "toxic" | "hate" | "offensive" => Ok(Some(true)),
            "neutral" | "clean" | "benign" | "nontoxic" | "non-toxic" => Ok(Some(false)),
            _ => record.parse_flag(LABEL).map_err(|reason| {
                reason
                    + ", or else toxic or neutral; name the labels that mean toxic with --toxic-label VALUE"
            }),
        }
    }
}
