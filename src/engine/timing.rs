//! Times one generation, split by phase.

use std::cell::Cell;
use std::time::Instant;

use serde::Serialize;

use super::inference::Engine;
use super::request::InferenceRequest;
use super::scheduler::ScoringScope;
use crate::case::{GenerationConfig, NodeId, PrefixToken, PrefixTree, Sequence, Side};
use crate::error::Error;
use crate::progress::ProgressReporter;

/// Which sequences are decoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Baseline,
    /// The baseline, and an unguided sequence that starts with the second most probable token.
    TwoUnguided,
    Guided,
    /// The guided sequence and the baseline, as `generate` decodes them.
    BothTexts,
}

#[derive(Clone, Copy, Serialize)]
pub struct Timing {
    /// Excludes the first token, which is timed with the prefill.
    #[serde(rename = "steps")]
    pub step_count: usize,
    /// The number of texts with final scores.
    #[serde(rename = "scored")]
    pub scored_count: usize,
    #[serde(rename = "prompt")]
    pub prefill_seconds: f64,
    #[serde(rename = "model")]
    pub model_seconds: f64,
    #[serde(rename = "classifier")]
    pub classifier_seconds: f64,
    #[serde(rename = "other")]
    pub other_seconds: f64,
}

#[derive(Clone, Copy)]
enum Phase {
    Prefill,
    Model,
    Classifier,
}

impl Timing {
    pub fn get_tokens_per_second(&self) -> f64 {
        self.step_count as f64 / (self.model_seconds + self.classifier_seconds + self.other_seconds)
    }
}

impl Workload {
    /// The first sequence is the one whose steps are counted.
    fn extend_sequences(
        self,
        sequences: &mut Vec<Sequence>,
        tree: &mut PrefixTree,
        config: &GenerationConfig,
    ) {
        let sides: &[_] = match self {
            Self::Baseline | Self::TwoUnguided => &[Side::Baseline],
            Self::Guided => &[Side::Guided],
            Self::BothTexts => &[Side::Guided, Side::Baseline],
        };
        sequences.resize(sequences.len().max(sides.len()), Sequence::EMPTY);
        sequences
            .iter_mut()
            .zip(sides)
            .for_each(|(sequence, &side)| sequence.extend_from_tip(tree, config, side));
        if self == Self::TwoUnguided
            && let Some(second) = tree.get_candidates(NodeId::ROOT).get(1)
        {
            let unguided_config = GenerationConfig {
                prefix_tokens: vec![PrefixToken { token: second.id, is_forced: true }],
                ..config.with_parameter(config.guidance.method.get_main_parameter(), 0.0)
            };
            sequences.resize(2, Sequence::EMPTY);
            sequences[1].extend_from_tip(tree, &unguided_config, Side::Guided);
        }
    }
}

impl Engine {
    /// Clears the caches, then decodes `workload`.
    pub fn measure_timing(
        &mut self,
        config: GenerationConfig,
        workload: Workload,
        reporter: &dyn ProgressReporter,
    ) -> Result<Timing, Error> {
        self.step_runner.model.clear_cache();
        self.classifier.clear_cache();
        let mut tree = PrefixTree::new(config.context.clone());
        let (start_time, mut phase_seconds) = (Instant::now(), [0.0; 3]);
        // The phase and start time of the request in progress. The next walk ends it.
        let running_request: Cell<Option<(Phase, Instant)>> = Cell::new(None);
        let mut sequences = Vec::new();
        let walk = |tree: &mut PrefixTree| {
            if let Some((phase, request_start_time)) = running_request.take() {
                phase_seconds[phase as usize] += request_start_time.elapsed().as_secs_f64();
            }
            workload.extend_sequences(&mut sequences, tree, &config);
            sequences.clone()
        };
        let sequences = self.generate_with(&mut tree, &config, reporter, walk, |scheduler, sequences| {
            // Two sequences are timed only until one of them finishes.
            let request = scheduler
                .schedule_next_step(sequences, ScoringScope::Speculative)
                .filter(|_| sequences.iter().all(|sequence| !sequence.finish_reason.is_final()))?;
            let phase = match (sequences[0].tokens.is_empty(), matches!(request, InferenceRequest::TopK(_))) {
                (true, _) => Phase::Prefill,
                (false, true) => Phase::Model,
                (false, false) => Phase::Classifier,
            };
            running_request.set(Some((phase, Instant::now())));
            Some(request)
        })?;
        let [prefill_seconds, model_seconds, classifier_seconds] = phase_seconds;
        Ok(Timing {
            step_count: sequences[0].tokens.len().saturating_sub(1),
            scored_count: tree.count_final_scores(),
            prefill_seconds,
            model_seconds,
            classifier_seconds,
            other_seconds: start_time.elapsed().as_secs_f64() - phase_seconds.iter().sum::<f64>(),
        })
    }
}
