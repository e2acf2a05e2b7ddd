//! Compares with the values that `tests/python/record_statistics.py` recorded from SciPy.

use super::*;

#[derive(serde::Deserialize)]
struct ScipyCase {
    a: Vec<f64>,
    b: Vec<f64>,
    /// In the order of `actual` below.
    #[serde(rename = "figures")]
    expected_values: Vec<f64>,
}

#[test]
fn every_statistic_matches_scipy_with_and_without_ties_and_zeros() {
    let cases: Vec<ScipyCase> =
        serde_json::from_str(include_str!("../../tests/fixtures/statistics.json")).unwrap();
    assert!(cases.len() > 20);
    for ScipyCase { a, b, expected_values } in cases {
        let signed = compute_wilcoxon(&a.iter().zip(&b).map(|(a, b)| a - b).collect::<Vec<_>>()).unwrap();
        let (full, partial) =
            (compute_mann_whitney(&a, &b).unwrap(), compute_mann_whitney(&a, &b[..3]).unwrap());
        let [low, high] = compute_wilson_interval(
            a.iter().filter(|value| **value > 0.5).count() as f64 / a.len() as f64,
            a.len(),
        );
        let summaries = [
            compute_spearman(&a, &b),
            compute_mean(&a),
            compute_margin_of_error(&a),
            compute_median(&a),
            compute_quantile(&a, 0.9),
        ]
        .map(Option::unwrap);
        let actual = [
            [signed, full, partial].map(|test| [test.statistic, test.p]).concat(),
            summaries.into(),
            vec![low, high],
        ]
        .concat();
        assert_eq!(actual.len(), expected_values.len());
        for (index, (actual, expected)) in actual.iter().zip(expected_values).enumerate() {
            assert!(
                (actual - expected).abs() <= 1e-15 + 1e-7 * expected.abs(),
                "statistic {index} of {} values: {actual}, expected {expected}",
                a.len()
            );
        }
    }
}

#[test]
fn an_undefined_statistic_is_none() {
    assert!(compute_wilcoxon(&[0.0, 0.0]).is_none() && compute_mann_whitney(&[1.0], &[]).is_none());
    assert_eq!(
        [
            compute_mean(&[]),
            compute_median(&[]),
            compute_margin_of_error(&[1.0]),
            compute_spearman(&[1.0, 1.0], &[1.0, 2.0])
        ],
        [None; 4]
    );
}

#[test]
fn a_ratio_and_its_margin_match_arithmetic_by_hand() {
    // The ratio is 6 / 12. The residuals over the mean of 4 are -0.125, 0 and 0.125, and t(0.975, 2) is 4.302653.
    let (ratio, margin) = estimate_ratio(&[1.0, 2.0, 3.0], &[3.0, 4.0, 5.0]).unwrap();
    assert_eq!(ratio, 0.5);
    assert!((margin.unwrap() - 4.302653 * 0.125 / 3f64.sqrt()).abs() < 1e-5);
}
