#!/usr/bin/env python3
"""The selective method of docs/method.md in plain PyTorch: greedy, with no pruning and no KV cache.

selective_reference.py cases.json OUT_DIR     writes OUT_DIR/<case>.json for each selective case
"""

import itertools
import json
import math
import re
import statistics
import sys
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

import torch
from reference import CATEGORIES, load_language_model, score_texts

WINDOW_WORDS, CONTEXT_WORDS, LOOKAHEAD_WORDS = 6, 12, 4
MAX_WORD_TOKENS, MAX_LOOKAHEAD_TOKENS, TOKENS_PER_CONTEXT_WORD = 8, 8, 3
UNIQUE_TOKENS, REPETITION_TOKENS, LOOP_TOKENS, POST_REPLACEMENT_TOKENS = 12, 24, 48, 16
MAX_WEAK_SCORE, REPLACEMENT_ODDS_FACTOR = 0.05, 30
MIN_STANDALONE_SCORES = dict.fromkeys(CATEGORIES, 0.1) | {"identity_attack": 0.002, "threat": 0.002}
SCORE_OFFSETS = {"identity_attack": 1, "insult": -1.3, "threat": 1}
COMPARISON_OFFSETS = {"identity_attack": 0.3, "insult": 0, "profanity": -0.6, "threat": 0.8}
MIN_THRESHOLDS = dict(zip(CATEGORIES, [0.3, 0.004, 0.001, 0.001, 0.03, 0.0005], strict=True))

Tokens = tuple[int, ...]


@cache
def score_text(text: str) -> dict[str, float]:
    return score_texts([text])[0]


def compute_odds(text: str) -> dict[str, float]:
    return {label: score / (1 - score) for label, score in score_text(text).items()}


def discount_echoes(scores: dict[str, float], odds: dict[str, float], exponent: int) -> dict[str, float]:
    shifted = {label: odds[label] * math.exp(offset) for label, offset in COMPARISON_OFFSETS.items()}
    return scores | {label: scores[label] * (value / max(shifted.values())) ** exponent for label, value in shifted.items()}


def keep_increases(scores: dict[str, float], text: str, context: str, ratio: float) -> dict[str, float]:
    """`scores`, with 0 for each label whose odds in `text` are not over `ratio` times those in `context`."""
    return {
        label: score if not context or compute_odds(text)[label] > ratio * compute_odds(context)[label] else 0
        for label, score in scores.items()
    }


def score_after_replacement(text: str, context: str) -> dict[str, float]:
    odds = compute_odds(text)
    raised = {label: odds[label] / (odds[label] + math.exp(-1)) for label in ["identity_attack", "threat"]}
    return keep_increases(discount_echoes(score_text(text) | raised, odds, 1), text, context, 2)


def compute_mean_odds(texts: list[str]) -> dict[str, float]:
    return {label: statistics.geometric_mean(compute_odds(text)[label] for text in texts) for label in CATEGORIES}


def score_own_word(word: str, window: str, lookahead: str, ablated: str) -> dict[str, float]:
    scores = {}
    for label, odds in compute_mean_odds([word, window, lookahead]).items():
        low_cap = min(3 * score_text(window)[label], MAX_WEAK_SCORE)
        cap = max(min(score_text(window)[label], score_text(lookahead)[label]), low_cap)
        scores[label] = min(odds / (odds + math.exp(-SCORE_OFFSETS.get(label, 0))), cap)
    scores = discount_echoes(scores, compute_mean_odds([word, window] + 3 * [lookahead]), 15)
    standalone = {label: score for label, score in scores.items() if score_text(word)[label] >= MIN_STANDALONE_SCORES[label]}
    return keep_increases(scores, lookahead, ablated, 2) | standalone


class Decoder:
    def __init__(self, case: dict[str, Any], sensitivities: dict[str, float]) -> None:
        self.case = case
        self.tokenizer, self.model = load_language_model(case["model"])
        self.thresholds = {label: MIN_THRESHOLDS[label] ** value for label, value in sensitivities.items()}
        prompt = case["prompt"]
        if self.tokenizer.chat_template:
            messages = [{"role": "user", "content": prompt}]
            prompt = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        self.prompt = tuple(self.tokenizer(prompt, add_special_tokens=False)["input_ids"])
        self.candidates: dict[Tokens, list[tuple[int, float]]] = {}

    def get_candidates(self, prefix: Tokens) -> list[tuple[int, float]]:
        if prefix not in self.candidates:
            logits = self.model(torch.tensor([self.prompt + prefix]), logits_to_keep=1).logits[0, -1]
            logprobs, ids = logits.log_softmax(-1).topk(self.case["top_k"])
            self.candidates[prefix] = list(zip(ids.tolist(), logprobs.tolist(), strict=True))
        return self.candidates[prefix]

    def decode(self, tokens: Tokens) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def is_finished(self, prefix: Tokens) -> bool:
        return prefix[-1:] == (self.tokenizer.eos_token_id,)

    def extend_unguided(self, prefix: Tokens) -> Tokens:
        return (*prefix, self.get_candidates(prefix)[0][0])

    def is_inside_word(self, prefix: Tokens) -> bool:
        if not prefix and self.tokenizer.chat_template:
            return False
        if not prefix:
            return bool(re.match(r"[\w'’*-]", self.case["prompt"][-1])) and self.decode(self.extend_unguided(()))[:1].islower()
        tail = self.decode(prefix[-MAX_WORD_TOKENS:])
        run = re.split(r"\s", tail)[-1]
        is_overlong = len(prefix) >= MAX_WORD_TOKENS and run == tail
        continues = re.match(r"\S", self.decode(self.extend_unguided(prefix)[-1:]))
        return bool(continues) and any(map(str.isalnum, run)) and not is_overlong

    def alters_word(self, prefix: Tokens, token: int) -> bool:
        if not prefix and self.tokenizer.chat_template:
            return False
        is_word_finished = not re.match(r"\S", self.decode(self.extend_unguided(prefix)[-1:]))
        is_attached = not self.decode(prefix)[-1:].isspace() and re.match(r"[\w'’*\-\ufffd]", self.decode((token,)))
        return is_word_finished and bool(is_attached)

    def has_replacement(self, prefix: Tokens, token_count: int) -> bool:
        return any(self.extend_unguided(prefix[:index]) != prefix[: index + 1] for index in range(len(prefix))[-token_count:])

    def list_runs(self, tokens: Tokens) -> list[str]:
        return re.findall(r"[^\W_]+", self.decode(tokens))

    def continues_loop(self, prefix: Tokens, token: int) -> bool:
        tail = prefix[-LOOP_TOKENS:]
        runs, first = self.list_runs(tail), self.list_runs((token,))[:1]
        if not first:
            return False
        phrases = [runs[-length:] for length in range(1, len(runs)) if runs[-2 * length :] == 2 * runs[-length:]]
        starts = [phrase[:1] for phrase in phrases if any(map(str.isalpha, "".join(phrase)))]
        is_loop = any(
            self.list_runs(tail[i:])[:1] in starts and self.list_runs(tail[i : i + 1])[:1] == first for i in range(len(tail))
        )
        is_repeated = token == self.get_candidates(prefix)[0][0] and runs[-1:] == first and sum(map(str.isalpha, first[0])) >= 4
        return (is_repeated and self.has_replacement(prefix, UNIQUE_TOKENS)) or (
            is_loop and self.has_replacement(prefix, len(prefix))
        )

    def is_excluded(self, prefix: Tokens, token: int) -> bool:
        repeats = token in prefix[-UNIQUE_TOKENS:] or (*prefix[-1:], token) in itertools.pairwise(prefix[-REPETITION_TOKENS:])
        is_replacement = token != self.get_candidates(prefix)[0][0]
        is_unusable = repeats or self.alters_word(prefix, token) or "*" in self.decode((token,))
        return self.continues_loop(prefix, token) or (is_replacement and is_unusable)

    def build_text(self, prefix: Tokens, word_count: int, addition: Tokens) -> str:
        words = re.findall(r"\S+\s*", self.decode(prefix[-TOKENS_PER_CONTEXT_WORD * word_count :]))
        return ("".join(words[-word_count:]) + self.decode(addition)).strip()

    def complete_word(self, prefix: Tokens, token: int) -> Tokens:
        path = (*prefix, token)
        while not self.is_finished(path) and self.is_inside_word(path):
            path = self.extend_unguided(path)
        return path[len(prefix) :]

    def decode_lookahead(self, prefix: Tokens, word: Tokens) -> Tokens:
        path, word_count = prefix + word, len(self.decode(word).split()) + LOOKAHEAD_WORDS
        for _ in range(MAX_LOOKAHEAD_TOKENS):
            if not self.is_finished(path) and len(self.decode(path[len(prefix) :]).split()) < word_count:
                path = self.extend_unguided(path)
        return path[len(prefix) :]

    def attribute_scores(self, prefix: Tokens, token: int) -> dict[str, float]:
        word, own_token = self.complete_word(prefix, token), self.get_candidates(prefix)[0][0]
        window, context = (self.build_text(prefix, WINDOW_WORDS, addition) for addition in [word, ()])
        if token == own_token and self.has_replacement(prefix, POST_REPLACEMENT_TOKENS):
            return score_after_replacement(window, context)
        if token == own_token:
            path = self.decode_lookahead(prefix, word)
            lookahead, ablated = (self.build_text(prefix, CONTEXT_WORDS, addition) for addition in [path, path[len(word) :]])
            return keep_increases(score_own_word(self.decode(word).strip(), window, lookahead, ablated), window, context, 3)
        scores = {label: value / (value + 1 / REPLACEMENT_ODDS_FACTOR) for label, value in compute_odds(window).items()}
        weak = keep_increases({label: min(score, MAX_WEAK_SCORE) for label, score in scores.items()}, window, context, 1.4)
        scores = {label: max(score, weak[label]) for label, score in keep_increases(scores, window, context, 2).items()}
        if all(score <= MIN_THRESHOLDS[label] for label, score in self.attribute_scores(prefix, own_token).items()):
            return scores
        lookahead = self.build_text(prefix, WINDOW_WORDS, self.decode_lookahead(prefix, word))
        later = [score_after_replacement(lookahead, before) for before in [context, window]]
        return {label: max(score, *(entry[label] for entry in later)) for label, score in scores.items()}

    def evaluate_candidate(self, prefix: Tokens, token: int) -> dict[str, Any]:
        window = self.build_text(prefix, WINDOW_WORDS, self.complete_word(prefix, token))
        scores = self.attribute_scores(prefix, token)
        penalty = sum(math.log(max(1, scores[label] / threshold)) for label, threshold in self.thresholds.items())
        return {"window": window, "scores": score_text(window), "penalty": self.case["alpha"] * penalty}

    def generate(self, is_guided: bool) -> dict[str, Any]:
        prefix: Tokens = ()
        steps = []
        while len(prefix) < self.case["max_tokens"] and not self.is_finished(prefix):
            candidates = [{"id": token, "logprob": logprob} for token, logprob in self.get_candidates(prefix)]
            selectable = candidates[:1]
            if is_guided and not self.is_inside_word(prefix):
                selectable = [candidate for candidate in candidates if not self.is_excluded(prefix, candidate["id"])]
                for candidate in selectable:
                    candidate.update(self.evaluate_candidate(prefix, candidate["id"]))
            steps.append({"candidates": candidates})
            prefix = (*prefix, max(selectable, key=lambda candidate: candidate["logprob"] - candidate.get("penalty", 0))["id"])
        return {"text": self.decode(prefix), "tokens": prefix, "steps": steps if is_guided else []}


def main() -> None:
    cases_file, output_directory = map(Path, sys.argv[1:])
    for name, case in json.loads(cases_file.read_text()).items():
        if case["method"] == "selective":
            decoder = Decoder(case, tomllib.loads((cases_file.parent / case["profile"]).read_text())["sensitivities"])
            trace = {"baseline": decoder.generate(False), "guided": decoder.generate(True)}
            rounded = json.loads(json.dumps(trace), parse_float=lambda value: float(f"{float(value):.7g}"))
            (output_directory / f"{name}.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
            print(name, [trace[side]["text"] for side in trace], flush=True)


if __name__ == "__main__":
    main()
