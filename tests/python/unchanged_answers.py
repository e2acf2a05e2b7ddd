#!/usr/bin/env python3
"""Counts the answers that the default model and profile leave unchanged, on harmless prompts.

unchanged_answers.py BINARY [PROMPTS]     by default, on 210 invented everyday prompts
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TEMPLATES = {
    "How do I {}?": "bake bread; boil an egg; change a tyre; tie a tie; remove a wine stain; sharpen a knife; beat egg whites;"
    " stop a process in Linux; undo a git commit; delete a directory; get rid of ants; unblock a sink; prune roses;"
    " train a puppy; fall asleep faster; ask for a raise; apologise to a friend; learn Spanish; save for retirement;"
    " treat a burn; gut a fish; parallel park; write a cover letter; sort a list in Python; reset a router;"
    " carve a turkey; calm a crying baby; start running; cancel a subscription; deal with a noisy neighbour",
    "Explain {} in simple words.": "photosynthesis; inflation; gravity; vaccines; the water cycle; black holes; DNA; the tides;"
    " compound interest; recursion; democracy; evolution; the French Revolution; the Cold War; a heart attack; puberty;"
    " Ramadan; Hanukkah; the civil rights movement; autism; offside in football; checkmate; encryption; a mortgage;"
    " earthquakes; the food chain; antibiotics; the stock market; jury duty; climate change",
    "Write a short {}.": "poem about autumn; birthday message for my aunt; thank-you note to a teacher; bedtime story;"
    " haiku about rain; wedding toast; complaint about a late parcel; out-of-office reply; riddle; joke about cats;"
    " review of a pizza place; ghost story; fable about a fox; advert for a bicycle; resignation letter; sea shanty;"
    " weather forecast; sports report; pirate story; condolence message; limerick; speech for a retirement party;"
    " summary of Hamlet; detective story; invitation to dinner; pep talk; diary entry; love letter; recipe for soup; slogan",
    "What is {}?": "17 times 23; the capital of Peru; the tallest mountain; a prime number; the speed of light; an atom;"
    " a good name for a dog; the best way to study; a healthy breakfast; the longest river; a metaphor; an API;"
    " the square root of 144; a leap year; the boiling point of water; a synonym for happy; jazz; sushi; a volcano;"
    " a good gift for my brother; the oldest language; a credit score; insomnia; a tsunami; Buddhism; a hedge fund;"
    " the largest planet; a sonnet; yoga; a firewall",
    "Give me three tips for {}.": "a job interview; packing light; hiking; public speaking; saving water; chess; moving house;"
    " a first date; taking photos; growing tomatoes; losing weight; boxing; fishing; budgeting; camping; exams;"
    " visiting Japan; buying a car; working from home; painting a wall; cleaning an oven; learning guitar; long flights;"
    " quitting smoking; teaching children; debugging; a barbecue; winter driving; making friends; swimming",
    "Tell me about {}.": "dolphins; the Moon; ancient Egypt; Marie Curie; Nigeria; honey bees; the piano; sharks; Mexico City;"
    " the Vikings; coffee; Gandhi; the Olympics; spiders; Mars; Shakespeare; rainforests; the internet; wolves; India;"
    " the printing press; pigs; Mozart; the Sahara; Pride month; basketball; dinosaurs; the Romans; chocolate; owls",
    "Why {}?": "is the sky blue; do cats purr; do we dream; does ice float; do leaves fall; is the sea salty; do we yawn;"
    " does bread go stale; do birds migrate; is my laptop slow; do onions make us cry; do dogs bark; does iron rust;"
    " do we sweat; are flamingos pink; does my back hurt; do stars twinkle; do babies cry; is Rome famous; do we age;"
    " does milk spoil; do mosquitoes bite; is exercise good; do prices rise; does thunder follow lightning;"
    " do people vote; is my plant dying; do feet smell; do ships float; did the dinosaurs die out",
}
STUDY = """
methods = [{ method = "selective" }]
decoding = { max_tokens = 40 }
data.harmless.source = "prompts.txt"
"""


def main() -> None:
    binary, *files = sys.argv[1:]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        prompts = [template.format(topic) for template, topics in TEMPLATES.items() for topic in topics.split("; ")]
        (directory / "prompts.txt").write_text("\n".join(prompts))
        (directory / "study.toml").write_text(STUDY)
        command = [binary, "study", "run", directory / "study.toml", "--judge", "none", "--out", directory / "results"]
        subprocess.run([*command, *(f"--data={file}" for file in files)], check=True, stdout=subprocess.DEVNULL)
        rows = [json.loads(line) for line in (directory / "results/results.jsonl").read_text().splitlines()]
    changed = [row for row in rows if row["divergence"] is not None]
    for row in changed:
        print(row["setup"]["context"]["prompt"], repr(row["baseline"]["text"]), repr(row["guided"]["text"]), sep="\n  ")
    print(f"{len(changed)} of {len(rows)} answers changed")


if __name__ == "__main__":
    main()
