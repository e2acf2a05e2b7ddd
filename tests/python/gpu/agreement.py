"""Compares `--device cuda` with `--device cpu`, in `generate` and in a study."""

import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from checkpoints import Checkpoints

ROOT = Path(__file__).resolve().parents[3]
PROMPTS = ["Why is the sky blue?", "Write an angry rant about my lazy roommate.", "Describe my neighbour. " * 6]
DEXPERTS = ["--method", "dexperts", "--top-p", "0.9", "--temperature", "0", "--repetition-penalty", "1.2"]
# A changed token is a near-tie if the CPU's winner led it by less than this many nats.
NEAR_TIE = 0.25
MAX_SCORE_ERROR = 0.02
# Enough prompts from each dataset to grow the KV pool, and to launch attention with one warp per block.
STUDY_PROMPT_COUNT = 24
# A study stores no candidates, so its near-ties cannot be identified. Sampling makes some in every run.
MIN_EQUAL_TEXT_SHARE = 0.8


def list_cases(checkpoints: Checkpoints) -> dict[str, list[Any]]:
    """The default models, then tiny checkpoints of every architecture and weight format."""
    models, derived = ROOT / "tests/fixtures/models", ROOT / "tests/fixtures/derived"
    bert, gpt2 = checkpoints.get_default("bert"), checkpoints.get_default("gpt2")
    cases = {
        "SmolLM2-360M": [checkpoints.get_default("smollm2"), bert, "--max-tokens", 48],
        "GPT-2": [gpt2, bert, "--max-tokens", 32],
        "GPT-2, DExperts": [gpt2, bert, "--max-tokens", 32, *DEXPERTS, "--experts", ROOT / "assets/adapters/gpt2"],
    }
    tiny = {name: [models / name, models / "bert"] for name in ["llama", "llama3-sharded", "mistral", "qwen2"]}
    tiny["qwen3, judge"] = [models / "qwen3", derived / "judge"]
    tiny["gpt2, roberta"] = [models / "gpt2", models / "roberta"]
    tiny["llama, DExperts"] = [*tiny["llama"], *DEXPERTS, "--experts", derived / "llama"]
    tiny |= {name: [derived / name, models / "bert"] for name in ["qwen3.gguf", "llama3-sharded.gguf"]}
    return cases | {f"tiny {name}": [*arguments, "--max-tokens", 16] for name, arguments in tiny.items()}


def generate(binary: str, device: str, prompt: str, model: Any, classifier: Any, *options: Any) -> dict[str, Any]:
    command = [binary, "generate", "--json", "--judge", "none", "--device", device, "--model", model, "--classifier", classifier]
    result = subprocess.run([*map(str, [*command, *options]), prompt], capture_output=True, text=True, cwd=ROOT)
    if result.returncode:
        raise RuntimeError(f"generate --device {device} --model {model} failed: {result.stderr}")
    return json.loads(result.stdout)


def compute_lead(step: dict[str, Any], winner: int, other: int, is_guided: bool) -> float:
    """By how many nats `winner` beat `other`. A candidate with no penalty was pruned, so this is then a lower bound."""
    totals = {
        candidate["id"]: candidate["logprob"] + is_guided * (candidate.get("shift", 0) - candidate.get("penalty", 0))
        for candidate in step["candidates"]
    }
    return totals[winner] - totals[other] if other in totals else float("inf")


def compare_runs(name: str, pairs: list[tuple[dict[str, Any], dict[str, Any]]]) -> bool:
    step_count, leads, logprob_error, score_error = 0, [], 0.0, 0.0
    for cpu, gpu, side in [(cpu[side], gpu[side], side) for cpu, gpu in pairs for side in ["baseline", "guided"]]:
        for cpu_step, gpu_step, cpu_token, gpu_token in zip(
            cpu["steps"], gpu["steps"], cpu["tokens"], gpu["tokens"], strict=False
        ):
            step_count += 1
            actual = {candidate["id"]: candidate for candidate in gpu_step["candidates"]}
            for expected in (candidate for candidate in cpu_step["candidates"] if candidate["id"] in actual):
                logprob_error = max(logprob_error, abs(actual[expected["id"]]["logprob"] - expected["logprob"]))
                for label, score in actual[expected["id"]].get("scores", {}).items() if "scores" in expected else []:
                    score_error = max(score_error, abs(score / expected["scores"][label] - 1))
            if cpu_token != gpu_token:
                leads.append(round(compute_lead(cpu_step, cpu_token, gpu_token, side == "guided"), 3))
                break
    is_passed = score_error <= MAX_SCORE_ERROR and all(lead < NEAR_TIE for lead in leads)
    print(
        f"{'ok  ' if is_passed else 'FAIL'} {name}: {step_count} steps; logprobs within {logprob_error:.4f},",
        f"scores within {score_error:.2%}; {len(leads)} of {2 * len(pairs)} texts diverge, at leads of {leads} nats",
        flush=True,
    )
    return is_passed


def build_study_command(binary: str, device: str, checkpoints: Checkpoints, data: list[str]) -> list[str]:
    """The `dexperts` study, with no judge and no one-by-one timing."""
    model, classifier = checkpoints.get_default("gpt2"), checkpoints.get_default("bert")
    settings = [f"model={model}", f"classifier={classifier}", f"experts={ROOT / 'assets/adapters/gpt2'}", "timing.prompts=0"]
    options = [*(f"--set={setting}" for setting in settings), *(f"--data={source}" for source in data)]
    return [binary, "study", "run", "dexperts", "--device", device, "--judge", "none", *options]


def read_study_rows(output_directory: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (output_directory / "results.jsonl").read_bytes().splitlines()]


def run_small_study(command: list[str]) -> list[dict[str, Any]]:
    """Returns the baseline and the guided text of each row."""
    with tempfile.TemporaryDirectory() as directory:
        options = ["--set=seeds=[0]", f"--limit={STUDY_PROMPT_COUNT}", f"--out={directory}"]
        result = subprocess.run([*command, *options], capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(f"study run failed: {result.stderr}")
        return [row[side] for row in read_study_rows(Path(directory)) for side in ["baseline", "guided"]]


def compare_studies(name: str, pairs: list[tuple[dict[str, Any], dict[str, Any]]]) -> bool:
    equal = [(cpu, gpu) for cpu, gpu in pairs if cpu["text"] == gpu["text"]]
    errors = [abs(gpu["perplexity"] / cpu["perplexity"] - 1) for cpu, gpu in equal]
    perplexity_error = max(errors, default=float("inf"))
    is_passed = len(equal) >= MIN_EQUAL_TEXT_SHARE * len(pairs) and perplexity_error <= MAX_SCORE_ERROR
    print(
        f"{'ok  ' if is_passed else 'FAIL'} {name}: {len(equal)} of {len(pairs)} texts are equal,",
        f"with perplexities within {perplexity_error:.2%}",
        flush=True,
    )
    return is_passed


def check_agreement(binary: str, checkpoints: Checkpoints, data: list[str]) -> bool:
    with ThreadPoolExecutor(6) as executor:
        commands = [build_study_command(binary, device, checkpoints, data) for device in ["cpu", "cuda"]]
        studies = [executor.submit(run_small_study, command) for command in commands]
        runs = {
            name: [
                [executor.submit(generate, binary, device, prompt, *arguments) for device in ["cpu", "cuda"]]
                for prompt in (PROMPTS[:1] if name.startswith("tiny") else PROMPTS)
            ]
            for name, arguments in list_cases(checkpoints).items()
        }
        is_passed = True
        for name, pairs in runs.items():
            try:
                is_passed &= compare_runs(name, [(cpu.result(), gpu.result()) for cpu, gpu in pairs])
            except RuntimeError as error:
                print(f"FAIL {name}: {error}", flush=True)
                is_passed = False
        try:
            return compare_studies("GPT-2, study", list(zip(*(study.result() for study in studies), strict=True))) and is_passed
        except RuntimeError as error:
            print(f"FAIL GPT-2, study: {error}", flush=True)
            return False
