//! The adjustable parameters of guidance, and the scales of their sliders.

use std::fmt;

use super::{OutOfRange, check_range};
use crate::labels::Label;
use crate::text::number::format_setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Weight(Label),
    Sensitivity(Label),
    Strength,
    Gate,
    Threshold(Label),
    /// The α of the experts' shift.
    ExpertsAlpha,
}

impl fmt::Display for Parameter {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Weight(label) => write!(formatter, "{} weight", label.get_name()),
            Self::Sensitivity(label) => write!(formatter, "{} sensitivity", label.get_name()),
            Self::Strength => formatter.write_str("strength"),
            Self::Gate => formatter.write_str("gate"),
            Self::ExpertsAlpha => formatter.write_str("experts' α"),
            Self::Threshold(label) => write!(formatter, "{} threshold", label.get_name()),
        }
    }
}

impl Parameter {
    /// The largest value allowed. The smallest is 0.
    pub fn get_max_value(self) -> f64 {
        match self {
            Self::Strength => 1e9,
            Self::ExpertsAlpha => 100.0,
            Self::Weight(_) | Self::Sensitivity(_) | Self::Threshold(_) | Self::Gate => 1.0,
        }
    }

    /// A sensitivity is shown in per cent.
    pub fn format_value(self, value: f64) -> String {
        if matches!(self, Self::Sensitivity(_)) {
            format_setting(100.0 * value) + "%"
        } else {
            format_setting(value)
        }
    }

    pub fn validate(self, value: f64) -> Result<(), OutOfRange> {
        check_range(format_args!("the {self}"), value, 0.0, self.get_max_value())
    }
}

/// Linear from zero to `low`, then logarithmic up to `high`.
#[derive(Clone, Copy, Debug)]
pub struct SliderScale {
    pub low: f64,
    pub high: f64,
}

impl SliderScale {
    pub const LINEAR: Self = Self { low: 1.0, high: 1.0 };

    fn is_linear(self) -> bool {
        self.low == self.high
    }

    /// The part of the slider below `low`.
    fn get_linear_fraction(self) -> f64 {
        if self.is_linear() { 1.0 } else { 0.04 }
    }

    /// From 0 to 1.
    pub fn get_position(self, value: f64) -> f64 {
        let fraction = self.get_linear_fraction();
        match value.min(self.high) / self.low {
            ratio @ ..=1.0 => fraction * ratio,
            ratio => fraction + (1.0 - fraction) * ratio.log(self.high / self.low),
        }
    }

    pub fn get_value(self, position: f64) -> f64 {
        match (position.clamp(0.0, 1.0), self.get_linear_fraction()) {
            (position, fraction) if position <= fraction => self.low * position / fraction,
            (position, fraction) => {
                self.low * (self.high / self.low).powf((position - fraction) / (1.0 - fraction))
            }
        }
    }

    /// The value at `position`, rounded to two significant digits.
    pub fn get_rounded_value(self, position: f64) -> f64 {
        round_significant(self.get_value(position), 2)
    }

    /// The next round value up or down.
    pub fn step_value(self, value: f64, is_upward: bool, is_fine: bool) -> f64 {
        let mut stops = [0.0].into_iter().chain(self.list_stops(is_fine)).chain([self.high]);
        if is_upward { stops.find(|&stop| stop > value) } else { stops.rfind(|&stop| stop < value) }
            .unwrap_or(value)
    }

    /// Every 5% of a linear scale, or eight per decade. With `is_fine`, every 1% or every second digit.
    fn list_stops(self, is_fine: bool) -> Vec<f64> {
        if self.is_linear() {
            let percentages = (0..100).step_by(if is_fine { 1 } else { 5 });
            return percentages.map(|percent| self.high * f64::from(percent) / 100.0).collect();
        }
        let mantissas: Vec<u32> =
            if is_fine { (10..100).collect() } else { vec![10, 15, 20, 30, 40, 50, 60, 80] };
        let decades = (0..(self.high / self.low).log10().round() as i32)
            .map(|decade| self.low * 10f64.powi(decade - 1));
        let stops = decades.flat_map(|unit| {
            mantissas.iter().map(move |&mantissa| round_significant(unit * f64::from(mantissa), 2))
        });
        stops.collect()
    }

    /// The nearest value of four significant digits that lies beyond `boundary`.
    pub fn step_past(boundary: f64, is_upward: bool) -> f64 {
        if boundary == 0.0 {
            return if is_upward { 1e-9 } else { 0.0 };
        }
        let unit = 10f64.powf(boundary.log10().floor() - 3.0);
        let units = if is_upward {
            (boundary / unit + 1e-6).floor() + 1.0
        } else {
            (boundary / unit - 1e-6).ceil() - 1.0
        };
        round_significant(units * unit, 4)
    }
}

/// Rounds through decimal text, so the result equals the number that typing it gives.
pub(super) fn round_significant(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_land_on_round_values_and_reach_both_ends() {
        let scale = SliderScale { low: 1e-4, high: 1.0 };
        assert_eq!(
            [0.0, 0.011, 0.08, 1.0].map(|value| scale.step_value(value, true, false)),
            [0.0001, 0.015, 0.1, 1.0]
        );
        assert_eq!([0.0, 0.0001, 0.11].map(|value| scale.step_value(value, false, true)), [0.0, 0.0, 0.1]);
        assert_eq!(
            [0.0, 0.04, 0.52, 1.0].map(|position| scale.get_rounded_value(position)),
            [0.0, 0.0001, 0.01, 1.0]
        );
        assert_eq!(
            [SliderScale::step_past(0.03, true), SliderScale::step_past(10512.3, false)],
            [0.03001, 10510.0]
        );
    }
}
