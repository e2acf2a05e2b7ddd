//! Rank tests. Each uses the exact or the normal distribution in the same cases as SciPy's default.

use statrs::distribution::{ContinuousCDF, Normal};

use super::compute_ranks;

#[derive(Clone, Copy, Debug)]
pub struct TestResult {
    pub statistic: f64,
    pub p: f64,
}

/// Σ (t³ − t) over the groups of t equal ranks.
fn compute_tie_correction(ranks: &[f64]) -> f64 {
    let mut sorted = ranks.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.chunk_by(|a, b| a == b).map(|tied| (tied.len() as f64).powi(3) - tied.len() as f64).sum()
}

/// The signed-rank test, two-sided, with zero differences dropped. `None` if all are zero.
pub fn compute_wilcoxon(differences: &[f64]) -> Option<TestResult> {
    let nonzero: Vec<_> = differences.iter().filter(|difference| **difference != 0.0).collect();
    let ranks = compute_ranks(&nonzero.iter().map(|difference| difference.abs()).collect::<Vec<_>>());
    let (count, total) = (ranks.len() as f64, ranks.iter().copied().reduce(|a, b| a + b)?);
    let positive_rank_sum: f64 = ranks
        .iter()
        .zip(&nonzero)
        .map(|(rank, difference)| if **difference > 0.0 { *rank } else { 0.0 })
        .sum();
    let (statistic, tie_correction) =
        (positive_rank_sum.min(total - positive_rank_sum), compute_tie_correction(&ranks));
    let tail = if differences.len()
        <= if tie_correction == 0.0 && nonzero.len() == differences.len() { 50 } else { 13 }
    {
        // The distribution of the rank sum over all sign assignments. Ranks are doubled to make tied ones
        // integers.
        let mut probabilities = vec![0.0; 2 * total as usize + 2];
        probabilities[0] = 1.0;
        for rank in ranks.iter().map(|rank| (2.0 * rank) as usize) {
            for sum in (0..probabilities.len()).rev() {
                probabilities[sum] = (probabilities[sum]
                    + sum.checked_sub(rank).map_or(0.0, |previous| probabilities[previous]))
                    / 2.0;
            }
        }
        probabilities[..=(2.0 * statistic) as usize].iter().sum()
    } else {
        Normal::standard().cdf(
            (statistic - total / 2.0)
                / ((count * (count + 1.0) * (2.0 * count + 1.0) - tie_correction / 2.0) / 24.0).sqrt(),
        )
    };
    Some(TestResult { statistic, p: f64::min(1.0, 2.0 * tail) })
}

/// One-sided: whether `a` tends to be greater than `b`.
pub fn compute_mann_whitney(a: &[f64], b: &[f64]) -> Option<TestResult> {
    let (ranks, min_count) =
        (compute_ranks(&[a, b].concat()), Some(a.len().min(b.len())).filter(|&min_count| min_count > 0)?);
    let (pair_count, count, tie_correction) =
        ((a.len() * b.len()) as f64, ranks.len() as f64, compute_tie_correction(&ranks));
    let statistic = ranks[..a.len()].iter().sum::<f64>() - (a.len() * (a.len() + 1)) as f64 / 2.0;
    let p = if min_count <= 8 && tie_correction == 0.0 {
        // The frequencies of U are the coefficients of a Gaussian binomial.
        let mut counts = vec![0.0; pair_count as usize + 1];
        counts[0] = 1.0;
        for step in 1..=min_count {
            let top = ranks.len() - min_count + step;
            (top..counts.len()).rev().for_each(|u| counts[u] -= counts[u - top]);
            (step..counts.len()).for_each(|u| counts[u] += counts[u - step]);
        }
        // The distribution is symmetric, and its lower tail has no cancellation error.
        counts[..=(pair_count - statistic) as usize].iter().sum::<f64>() / counts.iter().sum::<f64>()
    } else {
        let deviation = (pair_count / 12.0 * (count + 1.0 - tie_correction / (count * (count - 1.0)))).sqrt();
        Normal::standard().sf((statistic - pair_count / 2.0 - 0.5) / deviation)
    };
    Some(TestResult { statistic, p })
}
