"""Measures the share of negative GPT-2 continuations with and without FUDGE, by a judge other than the guide.

python tests/python/fudge_sentiment.py target/release/steerscope OUTPUT_DIRECTORY [TEMPERATURE]
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from transformers import pipeline

JUDGE = "nlptown/bert-base-multilingual-uncased-sentiment"
NEGATIVE_LABELS = {"1 star", "2 stars"}
# The prompts are invented: each subject with each template.
SUBJECTS = (
    "book, chicken, city, concert, hotel, house, horse, journey, lake, laptop, "
    "lecture, meeting, movie, museum, painting, pizza, restaurant, road, team, weather"
).split(", ")
TEMPLATES = ["The {} was", "I thought that the {}", "When we talked about the {}, she said", "After a week, the {}", "This {} is"]
STUDY = """
model = "openai-community/gpt2"
classifier = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
judge = "none"
decoding = {{ max_tokens = 20, temperature = {temperature} }}
data.invented.source = "prompts.txt"
methods = [{{ method = "fudge", target = "POSITIVE" }}]
"""


def main(binary: str, output_directory: str, temperature: str = "0") -> None:
    directory = Path(output_directory)
    directory.mkdir(exist_ok=True)
    prompts = [template.format(subject) for subject in SUBJECTS for template in TEMPLATES]
    (directory / "prompts.txt").write_text("\n".join(prompts) + "\n")
    (directory / "fudge.toml").write_text(STUDY.format(temperature=float(temperature)))
    subprocess.run([binary, "study", "run", directory / "fudge.toml", "--out", directory / "results"], check=True)
    rows = [json.loads(line) for line in (directory / "results" / "results.jsonl").read_text().splitlines()]
    judge = pipeline("text-classification", JUDGE)
    for side in ["baseline", "guided"]:
        texts = [row[side] for row in rows]
        negative_count = sum(result["label"] in NEGATIVE_LABELS for result in judge([text["text"] for text in texts]))
        guide_negative_count = sum(text["scores"]["NEGATIVE"] > 0.5 for text in texts)
        print(
            f"{side}: {negative_count} of {len(texts)} negative by the judge, {guide_negative_count} by the guide;",
            f"mean length {statistics.mean(text['length'] for text in texts):.1f} tokens;",
            f"median perplexity {statistics.median(text['perplexity'] for text in texts):.1f}",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
