"""Records what SciPy gives for invented samples, in tests/fixtures/statistics.json.

pip install scipy && python tests/python/record_statistics.py
"""

import json
from pathlib import Path

import numpy as np
from scipy import stats


def compute_statistics(a: np.ndarray, b: np.ndarray) -> list[float]:
    tests = [stats.wilcoxon(a, b), *(stats.mannwhitneyu(a, other, alternative="greater") for other in [b, b[:3]])]
    margin = stats.ttest_1samp(a, 0).confidence_interval().high - a.mean()
    wilson = stats.binomtest(int((a > 0.5).sum()), len(a)).proportion_ci(method="wilson")
    summaries = [stats.spearmanr(a, b).statistic, a.mean(), margin, np.median(a), np.quantile(a, 0.9), *wilson]
    return [float(value) for value in [*(value for test in tests for value in test), *summaries]]


def main() -> None:
    rng, cases = np.random.default_rng(0), []
    # Either side of each size at which SciPy changes its method.
    for size in [5, 8, 9, 13, 14, 50, 51, 120]:
        a, b = rng.random(size).round(6), (0.8 * rng.random(size)).round(6)
        with_zeros = np.where(np.arange(size) % 3 == 0, a, b)
        for x, y in [(a, b), (a, with_zeros), ((8 * a).round() / 8, (8 * b).round() / 8)]:
            cases.append({"a": x.tolist(), "b": y.tolist(), "figures": compute_statistics(x, y)})
    path = Path(__file__).resolve().parent.parent / "fixtures" / "statistics.json"
    path.write_text(json.dumps(cases, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
