//! What the engine and the judge require of a classifier, whether it is local or remote.

use crate::error::Error;
use crate::labels::{LabelSet, Scores};
use crate::progress::ProgressReporter;

/// The scores of one text, or the reason why the classifier rejected that text.
pub type TextResult = Result<Scores, String>;

/// The scores of one candidate's text.
pub struct ClassifierOutput {
    pub scores: Scores,
    pub is_exact: bool,
}

/// Declares a [`LabelSet`], and scores batches of texts on it. The provided methods score exactly, with
/// [`Self::score_texts`]; an implementation overrides them if it can approximate or cache.
pub trait SequenceClassifier: Send + Sync {
    fn get_labels(&self) -> LabelSet;

    /// Returns one result for each of `texts`. The outer error is a failure that no other text would avoid.
    fn score_texts(&self, texts: &[&str], reporter: &dyn ProgressReporter) -> Result<Vec<TextResult>, Error>;

    /// Like [`Self::score_texts`], but a rejected text is an error.
    fn require_scores(&self, texts: &[&str], reporter: &dyn ProgressReporter) -> Result<Vec<Scores>, Error> {
        self.score_texts(texts, reporter)?
            .into_iter()
            .map(|result| result.map_err(Error::UnscorableText))
            .collect()
    }

    /// Scores unfinished responses. The first `exact_count` of `texts` get exact scores. The others
    /// differ from `texts[0]` only in their last token, and may get estimates.
    fn score_candidates(
        &mut self,
        texts: &[&str],
        _exact_count: usize,
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<ClassifierOutput>, Error> {
        Ok(self
            .require_scores(texts, reporter)?
            .into_iter()
            .map(|scores| ClassifierOutput { scores, is_exact: true })
            .collect())
    }

    /// For `--fast`: scores `texts`, each of which is `prefix` and one more token. A score may be
    /// approximate, but must depend only on `prefix` and its own text, so that neither batching nor an
    /// interruption changes a token.
    fn score_candidates_fast(
        &mut self,
        _prefix: &str,
        texts: &[&str],
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<ClassifierOutput>, Error> {
        self.score_candidates(texts, texts.len(), reporter)
    }

    /// Whether a batch of k texts costs little more than one text. The engine then scores all candidates
    /// of a step at once, instead of pruning in rounds.
    fn is_batched(&self) -> bool {
        false
    }

    /// Identifies the weights. `None` if they are unknown, as a server's are.
    fn get_revision(&self) -> Option<&str> {
        None
    }

    /// Discards cached computation, so that a benchmark starts cold.
    fn clear_cache(&mut self) {}
}
