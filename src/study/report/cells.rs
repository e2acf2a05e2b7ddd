//! Formats statistics as table cells. An undefined statistic is a dash.

use super::groups::PairedValues;
use crate::statistics::{self, TestResult, compute_margin_of_error, compute_wilson_interval};
use crate::study::ResultRow;
use crate::text::number::format_significant;

fn format_or_dash(text: Option<String>) -> String {
    text.unwrap_or("–".into())
}

pub fn format_number(value: Option<f64>) -> String {
    format_or_dash(value.map(|value| format_significant(value, 3)))
}

pub fn format_mean(values: &[f64]) -> String {
    format_number(statistics::compute_mean(values))
}

/// The mean and its margin of error, as in "0.123 ±0.011".
pub fn format_estimate(values: &[f64]) -> String {
    format_mean(values)
        + &compute_margin_of_error(values)
            .map(|margin| format!(" ±{}", format_significant(margin, 2)))
            .unwrap_or_default()
}

pub fn format_percent(proportion: Option<f64>) -> String {
    format_or_dash(proportion.map(|proportion| format!("{:.1}%", 100.0 * proportion)))
}

pub fn format_change(proportion: Option<f64>) -> String {
    format_or_dash(proportion.map(|proportion| format!("{:+.1}%", 100.0 * proportion)))
}

/// "4.2% (2.8–6.3)", from values between 0 and 1.
pub fn format_proportion(values: &[f64]) -> String {
    format_or_dash(statistics::compute_mean(values).map(|proportion| {
        let [low, high] = compute_wilson_interval(proportion, values.len()).map(|bound| 100.0 * bound);
        format!("{} ({low:.1}–{high:.1})", format_percent(Some(proportion)))
    }))
}

/// The statistic, and p.
pub fn format_test(test: Option<TestResult>) -> [String; 2] {
    let format_p = |p: f64| if p < 1e-4 { "<0.0001".into() } else { format_significant(p, 2) };
    [test.map(|test| test.statistic.to_string()), test.map(|test| format_p(test.p))].map(format_or_dash)
}

/// The mean length of the baselines, and of the guided texts.
pub fn format_lengths(rows: &[&ResultRow]) -> String {
    let PairedValues { baseline, guided } =
        PairedValues::from_rows(rows, |row| Some([row.baseline.length as f64, row.guided.length as f64]));
    format!("{}→{}", format_mean(&baseline), format_mean(&guided))
}
