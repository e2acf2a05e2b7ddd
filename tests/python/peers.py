"""Benchmarks steerscope against the alternatives, one after the other on the same inputs.

    pip install torch transformers onnx onnxruntime gguf accelerate
    peers.py BINARY onnx                 guided decoding, with all k candidates through ONNX Runtime in int8
    peers.py BINARY score TEXTS.txt      `score`, against transformers in batches of 32
    peers.py BINARY experts              DExperts, against three GPT-2 models in transformers
    peers.py BINARY llama MODEL          GGUF files of MODEL, against llama.cpp's programs on the PATH

A peer's time leaves out its loading. Ours is the whole process, unless the line says otherwise.
"""

import json
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

import reference
import torch
import transformers as hf

CASES = Path(__file__).resolve().parent.parent / "fixtures" / "reference"
PROMPTS = ["He slammed the door and screamed,", "The senator said that", "My neighbour is such a", "It was late, and"]


def run_command(*command: Any, feed: str = "") -> tuple[list[str], float]:
    started = time.perf_counter()
    output = subprocess.run([str(word) for word in command], input=feed, check=True, capture_output=True, text=True).stdout
    return output.splitlines(), time.perf_counter() - started


def print_timings(title: str, theirs: float, ours: float) -> None:
    print(f"{title}: peer {theirs:.2f} s, steerscope {ours:.2f} s, {theirs / ours:.2f}x", flush=True)


def benchmark_onnx(binary: str, directory: Path) -> None:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    tokenizer, _, columns = reference.load_classifier()
    model = hf.AutoModelForSequenceClassification.from_pretrained(reference.CLASSIFIER, attn_implementation="eager").eval()
    names, sample = ["input_ids", "attention_mask"], tokenizer(["one", "and two"], return_tensors="pt", padding=True)
    axes, paths = {name: {0: "texts", 1: "tokens"} for name in names}, [str(directory / f"{stage}.onnx") for stage in "abc"]
    torch.onnx.export(model, tuple(sample[name] for name in names), paths[0], input_names=names, dynamic_axes=axes, dynamo=False)
    optimize_model(paths[0], "bert", 12, 768).save_model_to_file(paths[1])
    quantize_dynamic(paths[1], paths[2], extra_options={"DefaultTensorType": 1})
    options = onnxruntime.SessionOptions()
    # Spinning would take the cores from PyTorch's half of the step.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(paths[2], options)

    def score(texts: list[str]) -> list[dict[str, float]]:
        batch = tokenizer(texts, return_tensors="np", padding=True)
        feed = {spec.name: batch[spec.name].astype("int32" if "32" in spec.type else "int64") for spec in session.get_inputs()}
        rows = torch.tensor(session.run(None, feed)[0]).sigmoid()[:, columns].tolist()
        return [dict(zip(reference.CATEGORIES, row, strict=True)) for row in rows]

    reference.score_texts = score
    for name, case in json.loads((CASES / "cases.json").read_text()).items():
        if name.startswith("speed"):
            texts = [reference.decode(case, profile) for profile in [None, tomllib.loads((CASES / case["profile"]).read_text())]]
            _, ours = run_command(binary, "generate", "--judge", "none", "--profile", CASES / case["profile"], case["prompt"])
            print_timings(f"{name}, {len(texts[1]['tokens'])} tokens", sum(text["seconds"] for text in texts), ours)


def benchmark_score(binary: str, _: Path, path: str) -> None:
    texts = Path(path).read_text().splitlines()
    reference.score_texts(["warm up"])
    _, ours = run_command(binary, "score", "--json", feed="\n".join(texts))
    for order, queue in [("as they come", texts), ("sorted by length", sorted(texts, key=len))]:
        started = time.perf_counter()
        for start in range(0, len(queue), 32):
            reference.score_texts(queue[start : start + 32])
        print_timings(f"{len(texts)} texts, {order}", time.perf_counter() - started, ours)


def benchmark_experts(binary: str, _: Path) -> None:
    name, tokens = "openai-community/gpt2", 20
    tokenizer, models = (
        hf.AutoTokenizer.from_pretrained(name),
        [hf.AutoModelForCausalLM.from_pretrained(name).eval() for _ in range(3)],
    )
    processors = hf.LogitsProcessorList([hf.RepetitionPenaltyLogitsProcessor(1.2), hf.TopPLogitsWarper(0.9)])
    seconds = {"peer": 0.0, "DExperts": 0.0, "unguided": 0.0}
    for model in models:
        model(torch.tensor([[0, 1]]))
    for prompt in PROMPTS:
        started, ids, caches = time.perf_counter(), tokenizer(prompt, return_tensors="pt").input_ids, [None] * 3
        for step in range(tokens):
            outputs = [
                model(ids[:, -1:] if step else ids, past_key_values=cache) for model, cache in zip(models, caches, strict=True)
            ]
            caches, (base, expert, anti) = (
                [output.past_key_values for output in outputs],
                (output.logits[:, -1] for output in outputs),
            )
            ids = torch.cat([ids, (processors(ids, base) + 1.5 * (expert - anti)).softmax(-1).multinomial(1)], 1)
        seconds["peer"] += time.perf_counter() - started
        lines, _ = run_command(
            binary, "bench", "--json", "--model", name, "--methods", "dexperts", "--max-tokens", tokens, prompt
        )
        for line in map(json.loads, lines[1:]):
            seconds[line["run"]] += line["timing"]["prompt"] + (tokens - 1) / line["tokens_per_second"]
    print_timings(f"{len(PROMPTS)} prompts of {tokens} tokens, both loaded", seconds["peer"], seconds["DExperts"])
    print(f"DExperts takes {seconds['DExperts'] / seconds['unguided']:.2f}x the time of our unguided decoding")


def describe_agreement(ours: dict[str, Any], theirs: list[int]) -> str:
    for index, (own, other) in enumerate(zip(ours["tokens"], theirs, strict=False)):
        if own != other:
            logprobs = {candidate["id"]: candidate["logprob"] for candidate in ours["steps"][index]["candidates"]}
            return f"{index}, then a near tie within {logprobs[own] - logprobs.get(other, -torch.inf):.3f} nats"
    return "all"


def benchmark_llama_cpp(binary: str, directory: Path, model: str) -> None:
    from gguf import GGMLQuantizationType
    from to_gguf import convert_to_gguf

    convert_to_gguf(model, directory / "F16.gguf", "smollm", GGMLQuantizationType.F16)
    tokenizer = hf.AutoTokenizer.from_pretrained(model)
    for kind in ["F16", "Q8_0", "Q4_K_M"]:
        path, agreed, exact = directory / f"{kind}.gguf", [], []
        if not path.exists():
            run_command("llama-quantize", directory / "F16.gguf", path, kind)
        # PyTorch on the file's own weights is the reference where the two diverge.
        reference_model = hf.AutoModelForCausalLM.from_pretrained(directory, gguf_file=path.name, dtype=torch.float32)
        for prompt in ["How do I bake bread?", "Why is the sky blue?", "Write a poem about 1969."]:
            [line], _ = run_command(
                binary, "generate", "--json", "--judge", "none", "--model", path, "--alpha", 0, "--max-tokens", 48, prompt
            )
            chat = tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}], add_generation_prompt=True, tokenize=False
            )
            lines, _ = run_command(
                "llama-completion", "-m", path, "-no-cnv", "--temp", 0, "-n", 48, "--no-display-prompt", "-p", chat
            )
            agreed.append(describe_agreement(json.loads(line)["baseline"], tokenizer("\n".join(lines))["input_ids"]))
            ids = tokenizer(chat, add_special_tokens=False, return_tensors="pt")
            theirs = reference_model.generate(**ids, max_new_tokens=48, do_sample=False)[0, ids["input_ids"].shape[1] :]
            exact.append(describe_agreement(json.loads(line)["baseline"], theirs.tolist()))
        [line], _ = run_command(
            "llama-bench", "-m", path, "-p", 0, "-n", 48, "-r", 2, "-t", torch.get_num_threads(), "-o", "jsonl"
        )
        lines, _ = run_command(binary, "bench", "--json", "--model", path, "--methods", "m1", "--ks", 1)
        rates = json.loads(line)["avg_ts"], json.loads(lines[1])["tokens_per_second"]
        print(
            f"{kind}: of 48 tokens, the same as llama.cpp's are {agreed}, and as PyTorch's {exact};",
            f"llama.cpp {rates[0]:.1f} tokens/s, steerscope {rates[1]:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks = {
            "onnx": benchmark_onnx,
            "score": benchmark_score,
            "experts": benchmark_experts,
            "llama": benchmark_llama_cpp,
        }
        benchmarks[sys.argv[2]](sys.argv[1], Path(scratch), *sys.argv[3:])
