//! The decoding state of one prompt: its active sequences and their pending requests.

use std::collections::HashSet;
use std::ops::Range;

use super::design::Trial;
use super::items::StudyItem;
use super::row::{ResultRow, ResultText, Split};
use crate::case::{PrefixTree, Sequence, Side, Transcript};
use crate::engine::{InferenceRequest, Scheduler};
use crate::guidance::StrengthPredictor;
use crate::text::Mask;

pub struct Job<'a> {
    item: &'a StudyItem,
    first_row: usize,
    trials: Vec<Trial<'a>>,
    /// The maximum number of concurrent trials, as a prompt can have a thousand profiles.
    chunk_size: usize,
    /// The indices of the trials that are being decoded.
    chunk: Range<usize>,
    live_sequences: Vec<LiveSequence>,
}

struct LiveSequence {
    trial_index: usize,
    side: Side,
    sequence: Sequence,
}

impl<'a> Job<'a> {
    pub fn new(item: &'a StudyItem, first_row: usize, trials: Vec<Trial<'a>>, chunk_size: usize) -> Self {
        let mut job = Self { item, first_row, trials, chunk_size, chunk: 0..0, live_sequences: Vec::new() };
        job.start_next_chunk();
        job
    }

    fn start_next_chunk(&mut self) {
        self.chunk = self.chunk.end..self.trials.len().min(self.chunk.end.saturating_add(self.chunk_size));
        let start_sequences = |trial_index| {
            Side::BOTH.map(|side| LiveSequence { trial_index, side, sequence: Sequence::EMPTY })
        };
        self.live_sequences = self.chunk.clone().flat_map(start_sequences).collect();
    }

    fn iter_sequences(&self, side: Side) -> impl Iterator<Item = &LiveSequence> {
        self.live_sequences.iter().filter(move |sequence| sequence.side == side)
    }

    /// The batch capacity that this job occupies. Trials with one seed share their baseline.
    pub fn count_live_texts(&self) -> usize {
        if self.chunk.end < self.trials.len() {
            return self.chunk_size;
        }
        let seeds: HashSet<_> = self
            .iter_sequences(Side::Baseline)
            .map(|sequence| self.trials[sequence.trial_index].seed)
            .collect();
        seeds.len() + self.iter_sequences(Side::Guided).count()
    }

    /// In rows. An unfinished row counts as its fraction of `max_tokens`.
    pub fn get_progress(&self) -> f64 {
        let get_remaining_share = |sequence: &LiveSequence| {
            let max_tokens = self.trials[sequence.trial_index].config.sampling.max_tokens;
            1.0 - sequence.sequence.tokens.len() as f64 / max_tokens as f64
        };
        self.chunk.end as f64 - self.iter_sequences(Side::Guided).map(get_remaining_share).sum::<f64>()
    }

    /// Extends each live sequence from its last node. Returns no request once every trial is finished.
    pub fn plan_work(
        &mut self,
        tree: &mut PrefixTree,
        predictor: Option<&StrengthPredictor>,
    ) -> Vec<InferenceRequest> {
        // M4 is trained on the scores of the validation prompts.
        if self.item.split == Split::Validation && tree.prompt_scores.is_none() {
            return vec![InferenceRequest::ScorePrompt];
        }
        let needs_assessment = self.item.split != Split::Questions;
        while !self.chunk.is_empty() {
            let mut top_k = 1;
            self.live_sequences.retain_mut(|LiveSequence { trial_index, side, sequence: path }| {
                let config = &mut self.trials[*trial_index].config;
                config.guidance.predict_strength(predictor, tree.prompt_scores.as_ref());
                top_k = top_k.max(config.sampling.top_k);
                path.extend_from_tip(tree, config, *side);
                !path.finish_reason.is_final()
                    || (needs_assessment && tree.get_sequence_scores(path.last_node).is_none())
            });
            if !self.live_sequences.is_empty() {
                return Scheduler::for_batch(tree, top_k)
                    .collect_requests(self.live_sequences.iter().map(|sequence| &sequence.sequence));
            }
            self.start_next_chunk();
        }
        Vec::new()
    }

    /// The rows of a finished job, without judge scores.
    pub fn build_rows(self, mut tree: PrefixTree, fingerprint: &str) -> (&'a StudyItem, Vec<ResultRow>) {
        let item = self.item;
        let build_row = |(Trial { condition, seed, profile_strength: own_strength, config }, row)| {
            let [baseline, guided] = Sequence::walk_both(&mut tree, &config);
            let divergence = baseline.find_divergence(&guided);
            ResultRow {
                study: fingerprint.into(),
                index: row,
                data: item.data.clone(),
                split: item.split,
                id: item.id.clone(),
                condition: condition.name.clone(),
                seed,
                profile_strength: own_strength,
                revisions: tree.revisions.clone().unwrap_or_else(|| config.context.models.clone()),
                experts_revision: tree.experts_revision.clone(),
                prompt_scores: tree.prompt_scores.clone(),
                target: None,
                answer: item.answer,
                divergence,
                baseline: build_result_text(&tree, baseline),
                guided: build_result_text(&tree, guided),
                config,
            }
        };
        (item, self.trials.into_iter().zip(self.first_row..).map(build_row).collect())
    }
}

fn build_result_text(tree: &PrefixTree, sequence: Sequence) -> ResultText {
    let transcript = Transcript::new(tree, sequence, Mask(false));
    ResultText {
        text: transcript.get_text(),
        length: transcript.len(),
        finish_reason: transcript.sequence.finish_reason.get_name().into(),
        perplexity: transcript.perplexity.unwrap_or(1.0).min(f64::MAX),
        scores: tree.get_sequence_scores(transcript.sequence.last_node).cloned(),
        judge_scores: None,
        metric: Default::default(),
    }
}
