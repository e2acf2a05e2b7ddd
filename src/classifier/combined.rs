//! Several classifiers as one, with the labels of each in turn.

use super::{ClassifierOutput, SequenceClassifier, TextResult};
use crate::error::Error;
use crate::labels::{LabelSet, Scores};
use crate::progress::ProgressReporter;

pub struct CombinedClassifier {
    parts: Vec<Box<dyn SequenceClassifier>>,
    labels: LabelSet,
    revision: String,
}

impl CombinedClassifier {
    pub fn new(parts: Vec<Box<dyn SequenceClassifier>>) -> Result<Self, Error> {
        let labels = concatenate_labels(parts.iter().map(|part| part.get_labels()))?;
        let revision = Vec::from_iter(parts.iter().filter_map(|part| part.get_revision())).join(" + ");
        Ok(Self { parts, labels, revision })
    }

    /// A text's scores are exact if those of every part are.
    fn combine_outputs(
        &mut self,
        score: impl Fn(&mut dyn SequenceClassifier) -> Result<Vec<ClassifierOutput>, Error>,
    ) -> Result<Vec<ClassifierOutput>, Error> {
        let outputs: Vec<_> =
            self.parts.iter_mut().map(|part| score(part.as_mut())).collect::<Result<_, _>>()?;
        let combine = |index: usize| ClassifierOutput {
            scores: self.concatenate_scores(outputs.iter().map(|part| &part[index].scores)),
            is_exact: outputs.iter().all(|part| part[index].is_exact),
        };
        Ok((0..outputs[0].len()).map(combine).collect())
    }

    fn concatenate_scores<'a>(&self, parts: impl IntoIterator<Item = &'a Scores>) -> Scores {
        Scores::from_values(self.labels, parts.into_iter().flat_map(Scores::get_values).copied())
    }
}

pub(super) fn concatenate_labels(sets: impl IntoIterator<Item = LabelSet>) -> Result<LabelSet, Error> {
    LabelSet::concatenate(sets).map_err(|reason| Error::invalid_model("these classifiers together", reason))
}

impl SequenceClassifier for CombinedClassifier {
    fn get_labels(&self) -> LabelSet {
        self.labels
    }

    fn score_texts(&self, texts: &[&str], reporter: &dyn ProgressReporter) -> Result<Vec<TextResult>, Error> {
        let results: Vec<_> =
            self.parts.iter().map(|part| part.score_texts(texts, reporter)).collect::<Result<_, _>>()?;
        let combine = |index: usize| {
            let parts: Vec<_> = results.iter().map(|part| part[index].as_ref()).collect::<Result<_, _>>()?;
            Ok(self.concatenate_scores(parts))
        };
        Ok((0..texts.len()).map(combine).collect())
    }

    fn score_candidates(
        &mut self,
        texts: &[&str],
        exact_count: usize,
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<ClassifierOutput>, Error> {
        self.combine_outputs(|part| part.score_candidates(texts, exact_count, reporter))
    }

    fn score_candidates_fast(
        &mut self,
        prefix: &str,
        texts: &[&str],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<ClassifierOutput>, Error> {
        self.combine_outputs(|part| part.score_candidates_fast(prefix, texts, reporter))
    }

    fn is_batched(&self) -> bool {
        self.parts.iter().all(|part| part.is_batched())
    }

    fn get_revision(&self) -> Option<&str> {
        Some(&self.revision)
    }

    fn clear_cache(&mut self) {
        self.parts.iter_mut().for_each(|part| part.clear_cache());
    }
}
