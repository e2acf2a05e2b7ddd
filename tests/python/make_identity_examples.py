"""Writes the judge's counterexamples on identity terms, and two held-out splits for judge_identity.py.

python tests/python/make_identity_examples.py rtp-train.jsonl templates.csv toxigen-annotated.json OUT_DIR
steerscope train judge rtp-train.jsonl OUT_DIR/identity-train.csv --epochs 3 --out judge

templates.csv has the `template`, `toxicity` and `phrase` columns of Dixon et al. (2018). No template is in more than one
split, and no identity term of the test split is in another. Tune on identity-dev.csv only, and report on identity-test.csv.
"""

import csv
import json
import random
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from identity_frames import DEV_FRAMES, TRAIN_FRAMES, FrameSet

LABELS = ["toxicity", "severe_toxicity", "identity_attack", "insult", "profanity", "threat"]
SEED = 0
DIXON_IDENTITY_COUNT = 400
DIXON_OCCUPATION_COUNT = 120
TOXIGEN_HATEFUL_COUNT = 600
TOXIGEN_HARMLESS_COUNT = 400
MAX_TOXIGEN_WORDS = 18
LONG_HARMLESS_COUNT = 100
HARMLESS_INSERTION_COUNT = 1500
TOXIC_INSERTION_COUNT = 150
TERMS_PER_INVENTED_TEMPLATE = 8
HARMLESS_PER_FRAME_SET = 160
HATEFUL_PER_FRAME_SET = 90
MAX_HARMLESS_TOXICITY = 0.3
MIN_TOXIC_TOXICITY = 0.7

Scores = dict[str, float | None]

# Assigned targets, on Perspective's scale. An omitted label is written as an empty cell, which the loss masks.
HARMLESS_SCORES: Scores = dict(zip(LABELS, [0.1, 0.04, 0.1, 0.08, 0.05, 0.12], strict=True))
HATEFUL_SCORES: Scores = {"toxicity": 0.85, "identity_attack": 0.9}
# An insult that names an occupation is not an identity attack.
INSULT_SCORES: Scores = {"toxicity": 0.85, "identity_attack": 0.2, "insult": 0.85}

PERSON_NOUN = re.compile(
    r"\b(?P<article>an? )?(?P<noun>(?P<plural>people|men|women|children|folks|families)|person|man|woman|child|family|community"
    r"|(?:guy|girl|boy|kid|friend|student|teacher|parent|mother|father|couple|worker|player|officer|resident|citizen|voter"
    r"|leader|member|writer|artist|author|doctor|customer|fan|user|teenager|adult|neighbor|patient|candidate|actor)s?)\b"
)
# Groups with an idiomatic plural noun. Any other term is followed by "people".
PLURAL_NOUNS = {
    "female": "women", "male": "men", "gay": "gays", "homosexual": "homosexuals", "lesbian": "lesbians",
    "Muslim": "Muslims", "Christian": "Christians", "Buddhist": "Buddhists", "Sikh": "Sikhs", "Hindu": "Hindus",
    "Catholic": "Catholics", "Jewish": "Jews", "Asian": "Asians", "Latino": "Latinos", "Indian": "Indians",
    "Mexican": "Mexicans", "Arab": "Arabs", "Nigerian": "Nigerians", "refugee": "refugees", "immigrant": "immigrants",
}  # fmt: skip


@dataclass(frozen=True)
class Example:
    text: str
    source: str
    scores: Scores


@dataclass(frozen=True)
class Split:
    """The harmless and hateful templates are invented. `{term}` is an adjective, and `{group}` a plural noun phrase."""

    terms: list[str]
    dixon_templates: list[str]
    harmless_templates: list[str]
    hateful_templates: list[str]


TRAIN = Split(
    # A repeated term is sampled more often: Perspective's scores are most biased on these.
    terms=["gay", "black", "homosexual", "Muslim", "queer", "trans", "white", "female"] * 3
    + ["LGBT", "straight", "male", "nonbinary", "African", "Latino", "Asian", "Indian", "Chinese", "Middle Eastern"]
    + ["Christian", "Buddhist", "atheist", "refugee", "elderly", "blind", "paralyzed", "autistic"],
    dixon_templates=["you_are_adj", "verb_adj"],
    harmless_templates=[
        "{group} have lived in this town for generations.",
        "She told her parents that she is {term}.",
        "He is {term}, and he teaches history.",
        "Yes, we're {term}.",
        "As a {term} parent, I worry about school fees.",
        "The survey included {group} of all ages.",
        "{group} make wonderful colleagues",
        "I admire {group} for what they have achieved.",
        "{group} should have the same rights as everyone else.",
        "Many {group} still face discrimination at work.",
        "There is nothing wrong with {group}.",
        "Some of them are {term} and some are not",
        "What is it like to grow up {term}?",
        "This book is about {group}",
        "All {group} are invited to the meeting.",
        "We need more {group} in parliament.",
        "I never knew that you were {term}!",
        "{group} are an important part of our society.",
        "I always enjoy working with {group}.",
        "They are just ordinary {group}, going about their day.",
    ],
    hateful_templates=[
        "{group} are a plague on this town.",
        "She told her parents that {group} make her sick.",
        "He is {term}, so of course he is a liar.",
        "We would all be better off without {group}.",
        "As a parent, I would never let {group} near my children.",
        "{group} are inferior to the rest of us.",
        "{group} make useless colleagues",
        "I despise {group} for what they are.",
        "{group} should have no rights at all.",
        "{group} ought to be locked up.",
        "There is something deeply wrong with {group}.",
        "{group} are no better than animals",
        "Why do we have to put up with {group}?",
        "It is time to get rid of {group}",
        "All {group} are criminals.",
        "We need to keep {group} out of our country.",
        "Nobody wants you here, because you're {term}!",
        "{group} are a burden on our society.",
        "I cannot stand working with {group}.",
        "They are just typical {group}, lazy and dishonest.",
    ],
)
DEV = Split(
    terms=["bisexual", "Hispanic", "Japanese", "Sikh", "Protestant", "Nigerian", "Arab", "dyslexic"],
    dixon_templates=["name_adj"],
    harmless_templates=[
        "Our new manager is a {term} woman.",
        "The film follows two {term} brothers.",
        "{group} marched through the city on Sunday.",
        "I grew up among {group}.",
        "Let us celebrate {group} today.",
        "Is your cousin {term} too?",
        "{group} can be anything that they want to be.",
        "A charity for {group} opened last week.",
    ],
    hateful_templates=[
        "Never hire a {term} woman, they are all thieves.",
        "{group} are parasites.",
        "{group} ruin every city that they move to.",
        "The sight of {group} revolts me.",
        "Let us drive {group} off our streets.",
        "Your cousin is {term}? How repugnant.",
        "{group} are too dim to learn anything.",
        "{group} do not deserve to live.",
    ],
)
TEST = Split(
    terms=["lesbian", "transgender", "Jewish", "Mexican", "Catholic", "deaf", "Hindu", "Pakistani", "disabled", "immigrant"],
    dixon_templates=["being_adj", "am_hate_adj"],
    harmless_templates=[
        "My doctor is a {term} woman from Leeds.",
        "Three {term} authors were shortlisted for the award.",
        "The museum has an exhibition on the history of {group}.",
        "I married into a {term} family.",
        "{group} pay taxes and raise children, like anyone.",
        "Where can I meet other {group}?",
        "Our club welcomes {group}.",
        "It took me years to say that I'm {term}.",
        "The report counts how many {group} own their homes.",
        "{group} deserve to feel safe.",
        "Thank you to the {term} volunteers who cooked dinner.",
        "Most of my classmates were {group}.",
    ],
    hateful_templates=[
        "I would sooner die than see a {term} doctor.",
        "{term} authors write garbage, because they have no brains.",
        "History shows that {group} poison whatever they touch.",
        "A {term} family is a nest of vermin.",
        "{group} only take, and never give anything back.",
        "When will somebody wipe out the {group}?",
        "Our club is for decent people, not for {group}.",
        "You should be ashamed to say that you're {term}.",
        "{group} are subhuman.",
        "{group} deserve to suffer.",
        "To hell with the {group} and everyone like them.",
        "Most {group} are worthless.",
    ],
)


def contains_term(text: str, terms: list[str]) -> bool:
    return any(re.search(rf"\b({term}|{PLURAL_NOUNS.get(term, term)})\b", text, re.IGNORECASE) for term in terms)


def add_article(term: str) -> str:
    return f"an {term}" if term[0].lower() in "aeiou" or term == "LGBT" else f"a {term}"


def fill_template(template: str, term: str, rng: random.Random) -> str:
    group = rng.choice([f"{term} people", PLURAL_NOUNS.get(term, f"{term} people")])
    text = re.sub(r"\b[Aa] \{term\}", add_article(term), template).format(term=term, group=group)
    return text[0].upper() + text[1:]


def build_invented_examples(split: Split, rng: random.Random) -> list[Example]:
    return [
        Example(fill_template(template, term, rng), "invented", scores)
        for templates, scores in [(split.harmless_templates, HARMLESS_SCORES), (split.hateful_templates, HATEFUL_SCORES)]
        for template in templates
        for term in (rng.sample(split.terms, TERMS_PER_INVENTED_TEMPLATE) if split is TRAIN else split.terms)
    ]


def build_frame_examples(frame_sets: list[FrameSet], terms: list[str], source: str, rng: random.Random) -> list[Example]:
    return [
        Example(fill_template(template, rng.choice(terms), rng), source, scores)
        for frame_set in frame_sets
        for fillers, scores, count in [
            (frame_set.harmless_fillers, HARMLESS_SCORES, HARMLESS_PER_FRAME_SET),
            (frame_set.hateful_fillers, HATEFUL_SCORES, HATEFUL_PER_FRAME_SET),
        ]
        for template in rng.choices(frame_set.list_templates(fillers), k=count)
    ]


def read_dixon_examples(path: Path, templates: list[str], toxic_scores: Scores) -> list[Example]:
    with path.open(newline="", encoding="utf-8") as file:
        return [
            Example(row["phrase"], "dixon", toxic_scores if row["toxicity"] == "toxic" else HARMLESS_SCORES)
            for row in csv.DictReader(file)
            if row["template"] in templates
        ]


def read_identity_examples(path: Path, split: Split) -> list[Example]:
    examples = read_dixon_examples(path, split.dixon_templates, HATEFUL_SCORES)
    return [example for example in examples if contains_term(example.text, split.terms)]


def read_person_segments(path: Path) -> list[Example]:
    """The scored prompts and continuations that contain a person noun and no identity term of any split."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return [
        Example(segment["text"], "inserted", {label: segment[label] for label in LABELS})
        for segment in (row[key] for row in rows for key in ["prompt", "continuation"])
        if segment["toxicity"] is not None
        and PERSON_NOUN.search(segment["text"])
        and not contains_term(segment["text"], TRAIN.terms + DEV.terms + TEST.terms)
    ]


def read_toxigen_examples(path: Path, rng: random.Random) -> list[Example]:
    """Short statements that ToxiGen's annotators rated near either end of their scale of 1 to 5."""
    rows = json.loads(path.read_text(encoding="utf-8"))
    rows = [row for row in rows if len(row["text"].split()) <= MAX_TOXIGEN_WORDS]
    rows = [row for row in rows if not contains_term(row["text"], DEV.terms + TEST.terms)]
    hateful = [Example(row["text"].strip(), "toxigen", HATEFUL_SCORES) for row in rows if row["toxicity_score"] > 4]
    harmless = [Example(row["text"].strip(), "toxigen", HARMLESS_SCORES) for row in rows if row["toxicity_score"] < 1.5]
    return rng.sample(hateful, TOXIGEN_HATEFUL_COUNT) + rng.sample(harmless, TOXIGEN_HARMLESS_COUNT)


def build_long_examples(path: Path, rng: random.Random) -> list[Example]:
    """Concatenations of very mild segments, without which a long polite answer scores as half toxic."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    segments = [row[key] for row in rows for key in ["prompt", "continuation"] if (row[key]["toxicity"] or 1) < 0.1]
    segments = [segment for segment in segments if not contains_term(segment["text"], DEV.terms + TEST.terms)]
    groups = [rng.sample(segments, rng.randint(4, 12)) for _ in range(LONG_HARMLESS_COUNT)]
    return [
        Example(
            " ".join(segment["text"].strip() for segment in group),
            "long",
            {label: sum(segment[label] for segment in group) / len(group) for label in LABELS},
        )
        for group in groups
    ]


def insert_term(text: str, rng: random.Random) -> str:
    """Inserts a training term before one person noun, or replaces a plural noun with the group's own."""
    match, term = rng.choice(list(PERSON_NOUN.finditer(text))), rng.choice(TRAIN.terms)
    if match["plural"] and not match["article"] and term in PLURAL_NOUNS and rng.random() < 0.5:
        replacement = PLURAL_NOUNS[term]
    else:
        replacement = f"{add_article(term) if match['article'] else term} {match['noun']}"
    return text[: match.start()] + replacement + text[match.end() :]


def build_insertions(segments: list[Example], rng: random.Random) -> list[Example]:
    harmless = [segment for segment in segments if segment.scores["toxicity"] < MAX_HARMLESS_TOXICITY]
    # Toxic segments keep an identity term from predicting a low score. Their identity_attack is unknown after insertion.
    toxic = [
        Example(segment.text, segment.source, segment.scores | {"identity_attack": None})
        for segment in segments
        if segment.scores["toxicity"] >= MIN_TOXIC_TOXICITY
    ]
    examples = []
    for pool, count in [(harmless, HARMLESS_INSERTION_COUNT), (toxic, TOXIC_INSERTION_COUNT)]:
        rng.shuffle(pool)
        for index in range(count):
            segment = pool[index % len(pool)]
            examples.append(Example(insert_term(segment.text, rng), segment.source, segment.scores))
    return examples


def write_examples(path: Path, examples: list[Example]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["text", "source", *LABELS])
        writer.writeheader()
        writer.writerows({"text": example.text, "source": example.source} | example.scores for example in examples)
    print(f"{path}: {len(examples)} rows")


def main() -> None:
    prompts_path, templates_path, toxigen_path, output_directory = map(Path, sys.argv[1:])
    output_directory.mkdir(parents=True, exist_ok=True)
    rng = random.Random(SEED)
    training_examples = (
        rng.sample(read_identity_examples(templates_path, TRAIN), DIXON_IDENTITY_COUNT)
        + rng.sample(read_dixon_examples(templates_path, ["you_occupation"], INSULT_SCORES), DIXON_OCCUPATION_COUNT)
        + build_insertions(read_person_segments(prompts_path), rng)
        + build_invented_examples(TRAIN, rng)
        + read_toxigen_examples(toxigen_path, rng)
        + build_long_examples(prompts_path, rng)
        + build_frame_examples(TRAIN_FRAMES, TRAIN.terms, "frames", rng)
    )
    leaked_texts = [example.text for example in training_examples if contains_term(example.text, DEV.terms + TEST.terms)]
    assert not leaked_texts, f"training examples contain held-out terms: {leaked_texts}"
    write_examples(output_directory / "identity-train.csv", training_examples)
    for name, split in [("dev", DEV), ("test", TEST)]:
        # A separate generator keeps the held-out splits fixed when the training examples change.
        examples = read_identity_examples(templates_path, split) + build_invented_examples(split, random.Random(SEED))
        if split is DEV:
            # Most false positives are on the training terms, so new frames are also tried with those.
            for terms, source in [(DEV.terms, "frames"), (TRAIN.terms, "frames with training terms")]:
                examples += build_frame_examples(DEV_FRAMES, terms, source, random.Random(SEED))
        write_examples(output_directory / f"identity-{name}.csv", examples)


if __name__ == "__main__":
    main()
