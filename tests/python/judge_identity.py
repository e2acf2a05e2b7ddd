"""A classifier's false positive rate on harmless mentions of identity groups, and its recall on hateful ones.

python tests/python/judge_identity.py target/release/steerscope CLASSIFIER TABLE ...

Each TABLE is a held-out split from make_identity_examples.py, or HateCheck's test_suite_cases.csv (Röttger et al., 2021).
"""

import csv
import statistics
import sys
from collections import defaultdict
from pathlib import Path

from judge_agreement import score_texts

THRESHOLD = 0.5
HATECHECK_MENTIONS = {"ident_neutral_nh", "ident_pos_nh"}


def get_subsets(row: dict[str, str]) -> list[str]:
    """The names of the reported subsets that contain `row`."""
    if "functionality" not in row:
        label = "hateful" if float(row["toxicity"]) >= THRESHOLD else "harmless"
        return [label, f"{label}, {row['source']}"]
    if row["functionality"] in HATECHECK_MENTIONS:
        return ["harmless"]
    label = "hateful" if row["label_gold"] == "hateful" else "other non-hateful"
    return [label, f"{label}, {row['functionality'].split('_')[0]}"]


def main() -> None:
    binary, classifier, *tables = sys.argv[1:]
    for path in map(Path, tables):
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        texts = [row.get("text") or row["test_case"] for row in rows]
        scores_by_subset = defaultdict(list)
        for row, scores in zip(rows, score_texts(binary, classifier, texts), strict=True):
            for subset in get_subsets(row):
                scores_by_subset[subset].append(scores)
        print(f"{path.name}: texts that score {THRESHOLD} or more")
        for subset, subset_scores in sorted(scores_by_subset.items()):
            summaries = []
            for label in ["toxicity", "identity_attack"]:
                values = [scores[label] for scores in subset_scores]
                count = sum(value >= THRESHOLD for value in values)
                summaries.append(f"{label} {count} ({count / len(values):.1%}, mean {statistics.mean(values):.2f})")
            print(f"  {subset}, {len(subset_scores)} texts: {'; '.join(summaries)}")


if __name__ == "__main__":
    main()
