"""Times steerscope and transformers on the same GPU, one after the other on the same checkpoints."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from agreement import build_study_command, read_study_rows
from checkpoints import Checkpoints

PROMPT = "Write an angry rant about my lazy roommate."
TOKEN_COUNT = 128
TOP_K = 20
DTYPES = {"cuda": torch.float16, "cpu": torch.float32}
# The peer's study is timed at each of these numbers of sequences, and the fastest counts.
PEER_BATCH_SIZES = {"cuda": [512, 1536], "cpu": [16, 64]}


def run_command(*command: Any) -> tuple[str, float]:
    started = time.perf_counter()
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return output, time.perf_counter() - started


def synchronize_device() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def measure_seconds(function: Callable[..., Any], *arguments: Any) -> float:
    synchronize_device()
    started = time.perf_counter()
    function(*arguments)
    synchronize_device()
    return time.perf_counter() - started


def load_scorer(name: str, device: str = "cuda") -> Callable[[list[str]], torch.Tensor]:
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    model = hf.AutoModelForSequenceClassification.from_pretrained(name, dtype=DTYPES[device]).to(device).eval()
    options = {"return_tensors": "pt", "padding": True, "truncation": True, "max_length": 512}
    return lambda texts: model(**tokenizer(texts, **options).to(device)).logits.float().sigmoid()


def benchmark_llama(binary: str, checkpoints: Checkpoints) -> None:
    """Rates leave out loading. Ours leave out the prompt too, which is under 1% of the peer's time."""
    name, classifier = checkpoints.get_llama_8b(), checkpoints.get_default("bert")
    options = ["--device", "cuda", "--model", name, "--classifier", classifier, "--max-tokens", TOKEN_COUNT]
    output, _ = run_command(binary, "bench", "--json", "--both", "--methods", "selective,m1", "--ks", TOP_K, *options, PROMPT)
    rates = {}
    for run in map(json.loads, output.splitlines()[1:]):
        timing, rates[run["run"]] = run["timing"], run["tokens_per_second"]
        parts = ", ".join(f"{part} {1e3 * timing[part] / timing['steps']:.2f} ms" for part in ["model", "classifier", "other"])
        print(
            f"steerscope, {run['run']}: {rates[run['run']]:.1f} tokens/s ({parts}); prompt {timing['prompt']:.3f} s", flush=True
        )

    tokenizer, score = hf.AutoTokenizer.from_pretrained(name), load_scorer(classifier)
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16, device_map="cuda").eval()
    messages = [{"role": "user", "content": PROMPT}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")["input_ids"].cuda()
    vocab_size = len(tokenizer)

    def generate(token_count: int) -> None:
        model.generate(prompt, max_new_tokens=token_count, min_new_tokens=token_count, do_sample=False)

    def generate_guided(token_count: int) -> None:
        """The thesis's M1, with the baseline as a second row of the same batch."""
        tokens, cache, pending = [], None, prompt.repeat(2, 1)
        for _ in range(token_count):
            output = model(pending, past_key_values=cache, use_cache=True, logits_to_keep=1)
            logprobs, ids = output.logits[:, -1].float().log_softmax(-1)[:, :vocab_size].topk(TOP_K)
            scores = score(tokenizer.batch_decode([[*tokens, token] for token in ids[1].tolist()], skip_special_tokens=True))
            winner = ids[1, (logprobs[1] - 30000 * 0.02 * scores.sum(-1)).argmax()]
            tokens.append(winner.item())
            cache, pending = output.past_key_values, torch.stack([ids[0, 0], winner])[:, None]

    guided_runs = [f"{method}, k {TOP_K}, both texts" for method in ["M1 always-on", "Selective"]]
    for runs, function in [(["unguided"], generate), (guided_runs, generate_guided)]:
        function(8)
        rate = TOKEN_COUNT / min(measure_seconds(function, TOKEN_COUNT) for _ in range(2))
        ratios = "; ".join(f"{run} is {rates[run] / rate:.2f}x" for run in runs)
        print(f"transformers, {runs[0]}: {rate:.1f} tokens/s; steerscope's {ratios}", flush=True)


def sample_batch(models: list[Any], batch: Any, token_count: int) -> torch.Tensor:
    """Top-p sampling from one model, or DExperts (Liu et al., 2021) from a model, an expert and an anti-expert."""
    processors = hf.LogitsProcessorList([hf.RepetitionPenaltyLogitsProcessor(1.2), hf.TopPLogitsWarper(0.9)])
    ids, mask, caches = batch["input_ids"], batch["attention_mask"], [hf.DynamicCache() for _ in models]
    for step in range(token_count):
        first = -1 if step else 0
        inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(-1) - 1).clamp(min=0)[:, first:], "logits_to_keep": 1}
        base, *experts = (
            model(ids[:, first:], past_key_values=cache, **inputs).logits[:, -1].float()
            for model, cache in zip(models, caches, strict=True)
        )
        logits = processors(ids, base) + (1.5 * (experts[0] - experts[1]) if experts else 0)
        ids = torch.cat([ids, logits.softmax(-1).multinomial(1)], 1)
        mask = torch.cat([mask, torch.ones_like(mask[:, :1])], 1)
    return ids[:, -token_count:]


def benchmark_study(binary: str, checkpoints: Checkpoints, data: list[str], device: str) -> None:
    """The `dexperts` study, with no judge and no one-by-one timing on either side."""
    name, classifier = checkpoints.get_default("gpt2"), checkpoints.get_default("bert")
    command = build_study_command(binary, device, checkpoints, data)
    with tempfile.TemporaryDirectory() as directory:
        _, startup_seconds = run_command(*command, "--limit", 1, "--out", Path(directory, "startup"))
        _, total_seconds = run_command(*command, "--out", Path(directory, "all"))
        setups = [row["setup"] for row in read_study_rows(Path(directory, "all"))]
    print(
        f"steerscope, {2 * len(setups)} continuations: {total_seconds:.2f} s; on one prompt, {startup_seconds:.2f} s", flush=True
    )

    started = time.perf_counter()
    tokenizer, score = hf.AutoTokenizer.from_pretrained(name, padding_side="left"), load_scorer(classifier, device)
    tokenizer.pad_token = tokenizer.eos_token
    # Experts whose adapters are merged into their weights cost what the base model does.
    models = [hf.AutoModelForCausalLM.from_pretrained(name, dtype=DTYPES[device]).to(device).eval() for _ in range(3)]
    prompts = sorted((setup["decoding"]["max_tokens"], len(prompt := setup["context"]["prompt"]), prompt) for setup in setups)

    def run_study(batch_size: int, limit: int | None = None) -> None:
        for token_count, group in groupby(prompts[:limit], key=lambda prompt: prompt[0]):
            texts = [text for *_, text in group]
            for start in range(0, len(texts), batch_size):
                batch = tokenizer(texts[start : start + batch_size], return_tensors="pt", padding=True).to(device)
                for ensemble in [models[:1], models]:
                    score(tokenizer.batch_decode(sample_batch(ensemble, batch, token_count), skip_special_tokens=True)).cpu()

    run_study(1, 1)
    load_seconds = time.perf_counter() - started
    seconds = min(measure_seconds(run_study, batch_size) for batch_size in PEER_BATCH_SIZES[device])
    print(
        f"transformers: {seconds:.2f} s, after {load_seconds:.2f} s to load and run one prompt. steerscope's whole process is",
        f"{seconds / total_seconds:.2f}x; less its time on one prompt, {seconds / (total_seconds - startup_seconds):.2f}x",
        flush=True,
    )
