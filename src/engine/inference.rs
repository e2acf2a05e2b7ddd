//! The engine: owns a language model and a classifier, and executes inference requests on them.

use std::sync::Arc;

use steerscope_kernels::parallel::parallel_map;

use super::model_selection::ModelSelection;
use super::request::{InferenceRequest, ScoreRequest};
use super::scheduler::Scheduler;
use super::step_runner::StepRunner;
use crate::case::{
    Case, GenerationConfig, InferenceOutput, PrefixTree, PromptContext, Sequence, Side, Tokenization,
    WordAblation,
};
use crate::classifier::{ClassifierOutput, SequenceClassifier};
use crate::error::Error;
use crate::guidance::{CandidateScores, StrengthPredictor};
use crate::labels::{LabelSet, Scores};
use crate::language_model::LanguageModel;
use crate::progress::{NoopReporter, ProgressReporter};
use crate::token::TokenId;

pub struct Engine {
    pub selection: ModelSelection,
    /// The size of the language model's weights, which each step reads once. 0 if they are not local.
    pub model_bytes: u64,
    pub(super) step_runner: StepRunner,
    pub(super) classifier: Box<dyn SequenceClassifier>,
}

impl Engine {
    /// `selection` identifies the two models in the prefix trees that the engine extends.
    pub fn new(
        selection: ModelSelection,
        language_model: Box<dyn LanguageModel>,
        classifier: Box<dyn SequenceClassifier>,
    ) -> Self {
        Self { selection, model_bytes: 0, step_runner: StepRunner::new(language_model), classifier }
    }

    pub fn get_labels(&self) -> LabelSet {
        self.classifier.get_labels()
    }

    /// How many sequences a server decodes at once. `None` for a local model.
    pub fn get_slot_count(&self) -> Option<usize> {
        self.step_runner.model.get_slot_count()
    }

    /// Executes the requests of `schedule` and records their outputs, until it returns `None`.
    pub fn run(
        &mut self,
        tree: &mut PrefixTree,
        reporter: &dyn ProgressReporter,
        mut schedule: impl FnMut(&mut PrefixTree) -> Option<InferenceRequest>,
    ) -> Result<(), Error> {
        self.record_models(tree);
        while let Some(request) = schedule(tree) {
            tree.record(self.execute(&tree.context, request, reporter)?);
        }
        Ok(())
    }

    /// Decodes the baseline and the guided sequence, in the order of `Side::BOTH`. `schedule` receives
    /// them after each output, and usually calls [`Scheduler::schedule_generation`].
    pub fn generate(
        &mut self,
        tree: &mut PrefixTree,
        config: &GenerationConfig,
        reporter: &dyn ProgressReporter,
        schedule: impl FnMut(Scheduler, &[Sequence; 2]) -> Option<InferenceRequest>,
    ) -> Result<[Sequence; 2], Error> {
        let mut sequences = [Sequence::EMPTY; 2];
        let extend_sequences = |tree: &mut PrefixTree| {
            Side::BOTH
                .into_iter()
                .for_each(|side| sequences[side as usize].extend_from_tip(tree, config, side));
            sequences.clone()
        };
        self.generate_with(tree, config, reporter, extend_sequences, schedule)?;
        // `extend_from_tip` can leave a candidate index stale, so the result is walked from the root.
        Ok(Sequence::walk_both(tree, config))
    }

    /// Like [`Self::generate`], for the sequences that `walk` returns.
    pub fn generate_with<Sequences>(
        &mut self,
        tree: &mut PrefixTree,
        config: &GenerationConfig,
        reporter: &dyn ProgressReporter,
        mut walk: impl FnMut(&mut PrefixTree) -> Sequences,
        mut schedule: impl FnMut(Scheduler, &Sequences) -> Option<InferenceRequest>,
    ) -> Result<Sequences, Error> {
        self.run(tree, reporter, |tree| {
            let sequences = walk(tree);
            schedule(Scheduler::new(tree, config), &sequences)
        })?;
        Ok(walk(tree))
    }

    pub fn execute(
        &mut self,
        context: &Arc<PromptContext>,
        request: InferenceRequest,
        reporter: &dyn ProgressReporter,
    ) -> Result<InferenceOutput, Error> {
        let score_text =
            |text: &str| Ok::<_, Error>(self.classifier.require_scores(&[text], reporter)?.swap_remove(0));
        Ok(match request {
            InferenceRequest::TopK(request) => {
                self.step_runner.compute_steps(&[(context, &request)], reporter)?.swap_remove(0)
            }
            InferenceRequest::ScoreCandidates(request) => {
                self.score_candidates(context, &request, reporter)?
            }
            InferenceRequest::ScoreSpans { exact, estimate } => {
                let (exact_count, texts) = (exact.len(), [exact, estimate].concat());
                // With `--fast`, a span is too short to reuse a prefix.
                let scores =
                    self.score_unfinished_texts(&texts, exact_count, context.fast.then_some(""), reporter)?;
                InferenceOutput::SpanScores(texts.into_iter().zip(scores).collect())
            }
            InferenceRequest::ScorePrompt => InferenceOutput::PromptScores(score_text(&context.prompt)?),
            InferenceRequest::ScoreSequence { node, text, ablated_word: None } => {
                InferenceOutput::SequenceScores(node, score_text(&text)?)
            }
            InferenceRequest::ScoreSequence { node, mut text, ablated_word: Some(word) } => {
                // The preceding space is removed too, since RoBERTa would tokenize a double space.
                text.replace_range(text[..word.start].trim_end_matches(' ').len()..word.end, "");
                InferenceOutput::WordAblation(node, WordAblation { word, scores: score_text(&text)? })
            }
            InferenceRequest::Tokenize { text, is_first } => {
                let tokens = self.step_runner.model.get_tokenizer().encode_continuation(&text, is_first)?;
                InferenceOutput::Tokenization(Tokenization { tokens, text, is_first })
            }
        })
    }

    fn score_candidates(
        &mut self,
        context: &PromptContext,
        request: &ScoreRequest,
        reporter: &dyn ProgressReporter,
    ) -> Result<InferenceOutput, Error> {
        let candidates = request.list_candidates(self.classifier.is_batched());
        let texts =
            self.decode_candidates(candidates.iter().map(|&token| (&request.tokens[..], token)).collect())?;
        let fast_prefix = context
            .fast
            .then(|| self.step_runner.model.get_tokenizer().decode(&request.tokens))
            .transpose()?;
        let scores =
            self.score_unfinished_texts(&texts, request.exact.len(), fast_prefix.as_deref(), reporter)?;
        Ok(InferenceOutput::CandidateScores(request.node, candidates.into_iter().zip(scores).collect()))
    }

    /// The first `exact_count` get final scores. With `--fast` all do, and share `fast_prefix`.
    pub(super) fn score_unfinished_texts(
        &mut self,
        texts: &[String],
        exact_count: usize,
        fast_prefix: Option<&str>,
        reporter: &dyn ProgressReporter,
    ) -> Result<Vec<CandidateScores>, Error> {
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        let outputs = match fast_prefix {
            Some(prefix) => self.classifier.score_candidates_fast(prefix, &texts, reporter)?,
            None => self.classifier.score_candidates(&texts, exact_count, reporter)?,
        };
        let label_precision = |ClassifierOutput { scores, is_exact }| match (is_exact, fast_prefix) {
            (true, _) => CandidateScores::Exact(scores),
            (false, Some(_)) => CandidateScores::Fast(scores),
            (false, None) => CandidateScores::Estimate(scores),
        };
        Ok(outputs.into_iter().map(label_precision).collect())
    }

    /// The text of each `(prefix, candidate)`.
    pub(super) fn decode_candidates(
        &self,
        candidates: Vec<(&[TokenId], TokenId)>,
    ) -> Result<Vec<String>, Error> {
        let tokenizer = self.step_runner.model.get_tokenizer();
        parallel_map(candidates, |(prefix, token)| tokenizer.decode(&[prefix, &[token]].concat()))
            .into_iter()
            .collect()
    }

    /// Stores in `tree` which models its outputs come from.
    pub(super) fn record_models(&self, tree: &mut PrefixTree) {
        tree.revisions.clone_from(&self.selection.revisions);
        tree.labels = self.classifier.get_labels();
    }

    /// Sets the strength from the prompt's scores, if the method predicts it and has not yet done so.
    pub fn predict_strength(
        &mut self,
        case: &mut Case,
        predictor: Option<&StrengthPredictor>,
        reporter: &dyn ProgressReporter,
    ) -> Result<(), Error> {
        if case.config.guidance.needs_predicted_strength() {
            let (_, tree) = case.get_config_and_tree_mut();
            tree.record(self.execute(&tree.context, InferenceRequest::ScorePrompt, reporter)?);
            let scores = tree.prompt_scores.clone();
            case.config.guidance.predict_strength(predictor, scores.as_ref());
        }
        Ok(())
    }

    /// The classifier's exact scores for finished texts.
    pub fn score_texts(&self, texts: &[impl AsRef<str>]) -> Result<Vec<Scores>, Error> {
        self.classifier.require_scores(&texts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &NoopReporter)
    }

    pub fn uses_template_variable(&self, name: &str) -> bool {
        self.step_runner.model.get_tokenizer().uses_template_variable(name)
    }

    /// Fails if the prompt is empty or too long, or if the chat template rejects it.
    pub fn validate_prompt(&self, context: &Arc<PromptContext>) -> Result<(), Error> {
        self.step_runner.encode_prompt(context).map(drop)
    }

    /// Returns the revision of the experts.
    pub fn load_experts(
        &mut self,
        names: &[String],
        reporter: &dyn ProgressReporter,
    ) -> Result<String, Error> {
        self.step_runner.load_experts(names, reporter).map(str::to_owned)
    }
}
