//! The baseline and guided texts of the current config, derived from the case.

use crate::case::{Case, Intervention, Sequence, Side, StabilityInterval, Transcript, TreeId};
use crate::guidance::Parameter;
use crate::text::Mask;

pub struct GenerationView {
    pub tree_id: TreeId,
    transcripts: [Transcript; 2],
    interventions: [Vec<Intervention>; 2],
    /// The first step at which the two texts differ.
    pub divergence: Option<usize>,
    /// For each side, whether further exact scores could change its interventions.
    pub is_provisional: [bool; 2],
    stability_intervals: Vec<(Parameter, StabilityInterval)>,
}

impl GenerationView {
    /// `token_limits` is indexed by [`Side`].
    pub fn new(case: &mut Case, token_limits: [Option<usize>; 2], mask: Mask) -> Self {
        let tree_id = case.get_current_tree_id();
        let (config, tree) = case.get_config_and_tree_mut();
        let sequences =
            Side::BOTH.map(|side| Sequence::walk(tree, config, side, token_limits[side as usize]));
        let parameters = config.guidance.list_solvable_parameters();
        let intervals =
            sequences[Side::Guided as usize].compute_stability_intervals(tree, config, &parameters);
        let divergence = sequences[0].find_divergence(&sequences[1]);
        let transcripts = sequences.map(|sequence| Transcript::new(tree, sequence, mask));
        let interventions =
            transcripts.each_ref().map(|transcript| transcript.find_interventions(tree, config));
        let is_provisional = transcripts.each_ref().map(|transcript| {
            config.context.fast
                || transcript
                    .sequence
                    .iter_nodes()
                    .any(|node| tree.get_ranking(node, config).get_winner().is_none())
        });
        let stability_intervals = parameters.into_iter().zip(intervals).collect();
        Self { tree_id, transcripts, interventions, divergence, is_provisional, stability_intervals }
    }

    pub fn get_transcript(&self, side: Side) -> &Transcript {
        &self.transcripts[side as usize]
    }

    pub fn get_sequence(&self, side: Side) -> &Sequence {
        &self.get_transcript(side).sequence
    }

    pub fn get_sequences(&self) -> [&Sequence; 2] {
        Side::BOTH.map(|side| self.get_sequence(side))
    }

    pub fn get_token_count(&self, side: Side) -> usize {
        self.get_transcript(side).len()
    }

    pub fn get_max_token_count(&self) -> usize {
        self.get_token_count(Side::Baseline).max(self.get_token_count(Side::Guided))
    }

    pub fn get_interventions(&self, side: Side) -> &[Intervention] {
        &self.interventions[side as usize]
    }

    pub fn find_intervention(&self, side: Side, step: usize) -> Option<&Intervention> {
        let interventions = self.get_interventions(side);
        let index = interventions.binary_search_by_key(&step, |intervention| intervention.step).ok()?;
        Some(&interventions[index])
    }

    /// The values of `parameter` that leave the guided text unchanged, if they can be computed.
    pub fn get_stability_interval(&self, parameter: Parameter) -> Option<StabilityInterval> {
        self.stability_intervals.iter().find(|(other, _)| *other == parameter).map(|(_, interval)| *interval)
    }

    pub fn is_finished(&self) -> bool {
        self.get_sequences().iter().all(|sequence| sequence.finish_reason.is_final())
    }
}
