//! Continuous batching: prefix trees join and leave the batch between forward passes.

use super::inference::Engine;
use super::request::{InferenceRequest, TopKRequest};
use crate::case::{InferenceOutput, PrefixTree};
use crate::error::Error;
use crate::progress::ProgressReporter;

/// A prefix tree, with the state from which the caller schedules its requests.
pub struct BatchSlot<State> {
    pub tree: PrefixTree,
    pub state: State,
}

pub struct Batch<State> {
    /// Slots whose next requests are not yet scheduled.
    ready: Vec<BatchSlot<State>>,
    /// Slots that wait for the next forward pass of the language model.
    waiting: Vec<(BatchSlot<State>, TopKRequest)>,
}

impl<State> Default for Batch<State> {
    fn default() -> Self {
        Self { ready: Vec::new(), waiting: Vec::new() }
    }
}

impl<State> Batch<State> {
    pub fn add_slot(&mut self, slot: BatchSlot<State>) {
        self.ready.push(slot);
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.waiting.is_empty()
    }

    pub fn iter_states(&self) -> impl Iterator<Item = &State> {
        self.ready.iter().chain(self.waiting.iter().map(|(slot, _)| slot)).map(|slot| &slot.state)
    }
}

impl Engine {
    /// Executes requests until a slot finishes or the language model has run one forward pass, and
    /// returns the finished slots. Slots that the caller adds to replace them join the pending pass.
    ///
    /// `schedule` returns one top-k request, or any number of other requests, or none for a finished slot.
    pub fn advance_batch<State>(
        &mut self,
        batch: &mut Batch<State>,
        reporter: &dyn ProgressReporter,
        mut schedule: impl FnMut(&mut BatchSlot<State>) -> Vec<InferenceRequest>,
    ) -> Result<Vec<BatchSlot<State>>, Error> {
        let mut finished = Vec::new();
        // Top-k requests wait until no slot has another request, so that they share one forward pass.
        while !batch.ready.is_empty() {
            let mut scoring = Vec::new();
            for mut slot in batch.ready.drain(..) {
                self.record_models(&mut slot.tree);
                let mut requests = schedule(&mut slot);
                match requests.pop() {
                    None => finished.push(slot),
                    Some(InferenceRequest::TopK(request)) => batch.waiting.push((slot, request)),
                    Some(request) => {
                        requests.push(request);
                        scoring.push((slot, requests));
                    }
                }
            }
            self.execute_scoring_requests(&mut scoring, reporter)?;
            batch.ready.extend(scoring.into_iter().map(|(slot, _)| slot));
        }
        if finished.is_empty() && !batch.waiting.is_empty() {
            let requests: Vec<_> =
                batch.waiting.iter().map(|(slot, request)| (&slot.tree.context, request)).collect();
            let outputs = self.step_runner.compute_steps(&requests, reporter)?;
            for ((mut slot, _), output) in batch.waiting.drain(..).zip(outputs) {
                slot.tree.record(output);
                batch.ready.push(slot);
            }
        }
        Ok(finished)
    }

    /// Executes and records the requests of all slots. One classifier call computes every exact score.
    fn execute_scoring_requests<State>(
        &mut self,
        scoring: &mut [(BatchSlot<State>, Vec<InferenceRequest>)],
        reporter: &dyn ProgressReporter,
    ) -> Result<(), Error> {
        let (mut candidate_requests, mut span_requests, mut sequence_texts, mut other_requests) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (slot_index, (slot, requests)) in scoring.iter_mut().enumerate() {
            let context = &slot.tree.context;
            for request in requests.drain(..) {
                match request {
                    _ if context.fast => {}
                    InferenceRequest::ScoreCandidates(request) if request.estimate.is_empty() => {
                        let candidates = request.list_candidates(self.classifier.is_batched());
                        candidate_requests.push((slot_index, request, candidates));
                        continue;
                    }
                    InferenceRequest::ScoreSpans { exact, estimate } if estimate.is_empty() => {
                        span_requests.push((slot_index, exact));
                        continue;
                    }
                    InferenceRequest::ScoreSequence { ref text, ablated_word: None, .. } => {
                        sequence_texts.push(text.clone())
                    }
                    InferenceRequest::ScorePrompt => sequence_texts.push(context.prompt.clone()),
                    InferenceRequest::ScoreCandidates(_)
                    | InferenceRequest::ScoreSequence { .. }
                    | InferenceRequest::ScoreSpans { .. }
                    | InferenceRequest::TopK(_)
                    | InferenceRequest::Tokenize { .. } => {}
                }
                other_requests.push((slot_index, request));
            }
        }
        let candidates = candidate_requests.iter().flat_map(|(_, request, candidates)| {
            candidates.iter().map(|&token| (&request.tokens[..], token))
        });
        let mut texts = self.decode_candidates(candidates.collect())?;
        texts.extend(span_requests.iter().flat_map(|(_, spans)| spans).cloned());
        // `sequence_texts` join the batch, so that `execute` finds their scores in the classifier's cache.
        texts.extend(sequence_texts);
        let mut scores = self.score_unfinished_texts(&texts, texts.len(), None, reporter)?.into_iter();
        for (slot_index, request, candidates) in candidate_requests {
            let output = InferenceOutput::CandidateScores(
                request.node,
                candidates.into_iter().zip(&mut scores).collect(),
            );
            scoring[slot_index].0.tree.record(output);
        }
        for (slot_index, spans) in span_requests {
            scoring[slot_index]
                .0
                .tree
                .record(InferenceOutput::SpanScores(spans.into_iter().zip(&mut scores).collect()));
        }
        for (slot_index, request) in other_requests {
            let tree = &mut scoring[slot_index].0.tree;
            tree.record(self.execute(&tree.context, request, reporter)?);
        }
        Ok(())
    }
}
