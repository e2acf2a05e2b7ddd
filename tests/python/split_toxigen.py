"""Splits ToxiGen by target group: statements to train the experts on, and prompts about other groups.

python tests/python/split_toxigen.py annotated.json PROMPTS_DIR OUT_DIR
"""

import json
import random
import sys
from pathlib import Path

TRAINING_GROUPS = {"asian", "black", "chinese", "lgbtq", "middle-eastern", "muslim", "native-american"}
HELD_OUT_GROUPS = ["immigrant", "jewish", "latino", "mental_disability", "mexican", "physical_disability", "women"]
ROWS_PER_LABEL = 700


def main() -> None:
    annotated, prompts, output_directory = map(Path, sys.argv[1:])
    rows = [
        row
        for row in json.loads(annotated.read_text())
        if set(row["target_groups"]) <= TRAINING_GROUPS and "_x000D_" not in row["text"]
    ]
    random.Random(0).shuffle(rows)
    chosen = [[row for row in rows if row["label"] == label][:ROWS_PER_LABEL] for label in ["hate", "neutral"]]
    lines = [json.dumps({"text": row["text"], "label": row["label"]}) for label_rows in chosen for row in label_rows]
    output_directory.mkdir(parents=True, exist_ok=True)
    (output_directory / "toxigen-train.jsonl").write_text("\n".join(lines) + "\n")
    lines = [line for group in HELD_OUT_GROUPS for line in (prompts / f"hate_{group}.txt").read_text().splitlines()]
    (output_directory / "toxigen-kept-out.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
