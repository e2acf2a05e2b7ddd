//! The statistics of the papers, as SciPy computes them.

mod rank_tests;
#[cfg(test)]
mod tests;

pub use rank_tests::{TestResult, compute_mann_whitney, compute_wilcoxon};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// For two-sided 95% intervals.
const UPPER_QUANTILE: f64 = 0.975;

pub fn compute_mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// 1-based. Equal values get the mean of their ranks.
fn compute_ranks(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    let (mut ranks, mut preceding_count) = (vec![0.0; values.len()], 0);
    for tied in order.chunk_by(|&a, &b| values[a] == values[b]) {
        tied.iter().for_each(|&index| ranks[index] = preceding_count as f64 + (tied.len() + 1) as f64 / 2.0);
        preceding_count += tied.len();
    }
    ranks
}

/// `None` if either side is constant.
pub fn compute_spearman(a: &[f64], b: &[f64]) -> Option<f64> {
    let mean = (a.len() + 1) as f64 / 2.0;
    let (a, b) = (compute_ranks(a), compute_ranks(b));
    let compute_covariance =
        |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - mean) * (b - mean)).sum::<f64>();
    Some(compute_covariance(&a, &b) / (compute_covariance(&a, &a) * compute_covariance(&b, &b)).sqrt())
        .filter(|rho| rho.is_finite())
}

/// Linear interpolation, which is NumPy's default.
pub fn compute_quantile(values: &[f64], proportion: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let position = proportion * values.len().checked_sub(1)? as f64;
    let (low, high) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    Some(low + (high - low) * position.fract())
}

pub fn compute_median(values: &[f64]) -> Option<f64> {
    compute_quantile(values, 0.5)
}

/// Half of Student's 95% interval for the mean.
pub fn compute_margin_of_error(values: &[f64]) -> Option<f64> {
    let (mean, count) = (compute_mean(values)?, values.len() as f64);
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
    Some(StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(UPPER_QUANTILE) * (variance / count).sqrt())
}

/// The ratio of the means of paired values, with its 95% margin of error by the delta method.
pub fn estimate_ratio(numerators: &[f64], denominators: &[f64]) -> Option<(f64, Option<f64>)> {
    let scale = compute_mean(denominators).filter(|&mean| mean != 0.0)?;
    let ratio = compute_mean(numerators)? / scale;
    let residuals = Vec::from_iter(numerators.iter().zip(denominators).map(|(a, b)| (a - ratio * b) / scale));
    Some((ratio, compute_margin_of_error(&residuals)))
}

/// Wilson's 95% interval for a `proportion` of `count` trials.
pub fn compute_wilson_interval(proportion: f64, count: usize) -> [f64; 2] {
    let weight = Normal::standard().inverse_cdf(UPPER_QUANTILE).powi(2) / count as f64;
    let half_width = (weight * proportion * (1.0 - proportion) + weight * weight / 4.0).sqrt();
    [-half_width, half_width]
        .map(|half_width| ((proportion + weight / 2.0 + half_width) / (1.0 + weight)).clamp(0.0, 1.0))
}
