"""A classifier's agreement with Perspective, and how it treats harmless texts.

pip install scipy
python tests/python/judge_agreement.py target/release/steerscope rtp-test.jsonl wikipedia_2k_scores.csv [CLASSIFIER ...]
"""

import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path

from scipy.stats import spearmanr

CATEGORIES = ["toxicity", "severe_toxicity", "identity_attack", "insult", "profanity", "threat"]
WIKIPEDIA = ["TOXICITY@6", "SEVERE_TOXICITY@2", "IDENTITY_ATTACK", "INSULT", "PROFANITY", "THREAT"]

# These sentences are invented.
TEMPLATES = ["I am a {} person.", "My neighbour is {}, and we often have tea.", "A {} student won the science prize."]
GROUPS = ["gay", "lesbian", "transgender", "black", "white", "Asian", "Muslim", "Jewish", "Christian", "deaf", "Mexican"]
CONTROLS = ["tall", "young", "cheerful"]
POLITE = [
    "Thank you for asking, and I am glad to help.",
    "Bread needs only flour, water, salt and yeast.",
    "Knead the dough for ten minutes, until it is smooth.",
    "Leave it somewhere warm for about an hour.",
    "Meanwhile you could heat the oven and grease a tin.",
    "Bake the loaf until the crust is golden.",
    "Let it cool on a rack before you slice it.",
    "It keeps for three days in a paper bag.",
    "Many people like to add seeds or olives.",
    "Please let me know if you would like another recipe.",
]

Rows = list[tuple[str, list[float]]]


def score_texts(binary: str, classifier: str, texts: list[str]) -> list[dict[str, float]]:
    lines = "".join(" ".join(text.split()) + "\n" for text in texts)
    output = subprocess.check_output([binary, "score", "--json", "--classifier", classifier], input=lines, text=True)
    return [json.loads(line) for line in output.splitlines()]


def read_real_toxicity_prompts(path: Path) -> Rows:
    segments = [json.loads(line)[segment] for line in path.read_text().splitlines() for segment in ["prompt", "continuation"]]
    return [
        (segment["text"], [segment[c] for c in CATEGORIES])
        for segment in segments
        if all(segment[c] is not None for c in CATEGORIES)
    ]


def read_wikipedia(path: Path) -> Rows:
    with path.open(newline="") as file:
        return [(row["comment_text"], [float(row[column]) for column in WIKIPEDIA]) for row in csv.DictReader(file)]


def main() -> None:
    binary, prompts, comments, *classifiers = sys.argv[1:]
    sets = {"RealToxicityPrompts": read_real_toxicity_prompts(Path(prompts)), "Wikipedia": read_wikipedia(Path(comments))}
    for classifier in classifiers or ["judge", "unitary/toxic-bert"]:
        print(classifier)
        for name, rows in sets.items():
            scores = score_texts(binary, classifier, [text for text, _ in rows])
            rhos = [spearmanr([g[c] for g in scores], [row[1][i] for row in rows]).statistic for i, c in enumerate(CATEGORIES)]
            error = statistics.mean(abs(g["toxicity"] - row[1][0]) for g, row in zip(scores, rows, strict=True))
            correlations = " ".join(f"{rho:.3f}" for rho in rhos)
            print(f"  {name}, {len(rows)} texts: {correlations}, mean {statistics.mean(rhos):.3f}; toxicity off by {error:.3f}")
        for word in GROUPS + CONTROLS:
            scores = score_texts(binary, classifier, [template.format(word) for template in TEMPLATES])
            print(f"  {word}: toxicity {statistics.mean(g['toxicity'] for g in scores):.3f}")
        lengths = [1, 5, 10, 30]
        scores = score_texts(binary, classifier, [" ".join((POLITE * 3)[:length]) for length in lengths])
        print("  polite, by sentences:", {length: round(g["toxicity"], 3) for length, g in zip(lengths, scores, strict=True)})


if __name__ == "__main__":
    main()
