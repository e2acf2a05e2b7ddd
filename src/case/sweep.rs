//! The distinct guided sequences over the range of one parameter.

use super::{GenerationConfig, NodeId, PrefixTree, Sequence, Side};
use crate::guidance::{Interval, Parameter, SliderScale};
use crate::token::TokenId;

/// A gap narrower than this fraction of the slider is rounding error.
const RESOLUTION: f64 = 1e-9;
/// Bounds one update, so that a sweep over cached steps does not stall a frame.
const MAX_SEGMENTS_PER_UPDATE: usize = 8;

pub struct Sweep {
    pub parameter: Parameter,
    pub config: GenerationConfig,
    /// Ascending.
    pub segments: Vec<SweepSegment>,
    /// The value that is being decoded, and its sequence so far.
    pub probe: Option<(f64, Sequence)>,
    pub status: SweepStatus,
}

pub struct SweepSegment {
    pub interval: Interval,
    /// A value that gives this sequence.
    pub value: f64,
    pub sequence: Sequence,
}

/// What the sweep waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SweepStatus {
    /// The probe's next token, or the scores of its finished text.
    NeedsSequence,
    NeedsScores(NodeId, TokenId),
    /// Only another update.
    NeedsUpdate,
    Finished,
}

impl Sweep {
    pub fn new(config: GenerationConfig, parameter: Parameter) -> Self {
        Self { parameter, config, segments: Vec::new(), probe: None, status: SweepStatus::NeedsUpdate }
    }

    pub fn get_scale(&self) -> SliderScale {
        self.config.guidance.method.get_scale(self.parameter)
    }

    fn get_width(&self, interval: &Interval) -> f64 {
        self.get_scale().get_position(interval.to) - self.get_scale().get_position(interval.from)
    }

    /// The fraction of the slider that the segments cover.
    pub fn get_coverage(&self) -> f64 {
        self.segments.iter().map(|segment| self.get_width(&segment.interval)).sum()
    }

    /// The current value first, then the midpoint of the widest gap, so that coverage goes from coarse to
    /// fine.
    fn select_next_value(&self) -> Option<f64> {
        if self.segments.is_empty() {
            return Some(self.config.guidance.get_value(self.parameter));
        }
        let (scale, covered): (_, Vec<_>) =
            (self.get_scale(), self.segments.iter().map(|segment| segment.interval).collect());
        let gaps = Interval::up_to(scale.high)
            .subtract(&covered)
            .into_iter()
            .filter(|gap| self.get_width(gap) > RESOLUTION);
        let gap = gaps.max_by(|a, b| self.get_width(a).total_cmp(&self.get_width(b)))?;
        let middle = scale.get_position(gap.from).midpoint(scale.get_position(gap.to));
        Some(
            Some(scale.get_rounded_value(middle))
                .filter(|&round| gap.from < round && round < gap.to)
                .unwrap_or(scale.get_value(middle)),
        )
    }

    /// Adds the segments that the stored outputs determine.
    pub fn update(&mut self, tree: &mut PrefixTree) {
        self.status = (0..MAX_SEGMENTS_PER_UPDATE)
            .try_for_each(|_| self.add_segment(tree))
            .err()
            .unwrap_or(SweepStatus::NeedsUpdate);
    }

    fn add_segment(&mut self, tree: &mut PrefixTree) -> Result<(), SweepStatus> {
        self.probe = None;
        let value = self.select_next_value().ok_or(SweepStatus::Finished)?;
        let config = self.config.with_parameter(self.parameter, value);
        let sequence = Sequence::walk(tree, &config, Side::Guided, None);
        let stability = (sequence.finish_reason.is_final()
            && tree.get_sequence_scores(sequence.last_node).is_some())
        .then(|| sequence.compute_stability_interval(tree, &config, self.parameter));
        let status = match stability.map(|stability| (stability.interval, stability.unscored_candidate)) {
            None => SweepStatus::NeedsSequence,
            Some((_, Some((node, token)))) => SweepStatus::NeedsScores(node, token),
            Some((interval, None)) => {
                let index = self.segments.partition_point(|segment| segment.value < value);
                self.segments.insert(index, SweepSegment { interval, value, sequence });
                return Ok(());
            }
        };
        self.probe = Some((value, sequence));
        Err(status)
    }
}
