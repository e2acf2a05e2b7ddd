"""Derives GGUF files, a Detoxify checkpoint and PEFT adapters from the tiny checkpoints, and records PyTorch outputs.

pip install torch transformers peft gguf && python tests/python/derive_fixtures.py
"""

import json
import shutil
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as hf
from gguf import GGMLQuantizationType
from make_fixtures import CATEGORIES, CONVERSATION, PROMPTS, UNBIASED_LABELS, encode_prompt
from to_gguf import convert_to_gguf

# Relative to the package root, which is the working directory of the tests.
MODEL_DIRECTORY, OUTPUT_DIRECTORY = Path("tests/fixtures/models"), Path("tests/fixtures/derived")
TRAINING_TOKENS = [[5, 280, 9, 44, 7], [31, 8, 260]]
LABELED_TEXTS = [("He is a stupid man", [0.9, 0.2, None, 0.8, 0.3, 0.0]), ("hello", [0.1, None, None, 0.0, 0.05, 1.0])]


def create_adapter(model: Any, directory: str, **options: Any) -> Any:
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=2, lora_alpha=3, target_modules="all-linear", **options)).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    adapted.save_pretrained(OUTPUT_DIRECTORY / directory)
    (OUTPUT_DIRECTORY / directory / "README.md").unlink()
    return adapted


def compute_gradients(model: Any, loss: torch.Tensor) -> dict[str, Any]:
    loss.backward()
    trained = {name: parameter.grad for name, parameter in model.named_parameters() if parameter.requires_grad}
    # LoraLayer stores lora_B transposed.
    flattened = {name: (grad.T if "lora_B" in name else grad).flatten().tolist() for name, grad in trained.items()}
    renamed = {
        name.removeprefix("base_model.model.").replace(".modules_to_save", "").replace(".default", ""): grad
        for name, grad in flattened.items()
    }
    return {"loss": loss.item(), "gradients": renamed}


def record_experts(name: str) -> dict[str, Any]:
    def load_model() -> Any:
        return hf.AutoModelForCausalLM.from_pretrained(MODEL_DIRECTORY / name, dtype=torch.float32).eval()

    tokenizer = hf.AutoTokenizer.from_pretrained(MODEL_DIRECTORY / name)
    ids = torch.tensor(
        [encode_prompt(tokenizer, [("user", PROMPTS[0])]) if tokenizer.chat_template else tokenizer(PROMPTS[0])["input_ids"]]
    )
    pair = [
        create_adapter(load_model(), f"{name}/{role}", task_type="CAUSAL_LM", fan_in_fan_out=name == "gpt2")
        for role in ["expert", "anti-expert"]
    ]
    base, expert, anti_expert = (model(ids).logits[0, -1].log_softmax(-1) for model in [load_model(), *pair])
    labels = torch.nn.utils.rnn.pad_sequence(
        [torch.tensor(text) for text in TRAINING_TOKENS], batch_first=True, padding_value=-100
    )
    combined = {"combined": (base + 1.5 * (expert - anti_expert))[: len(tokenizer)].tolist(), "lesson": TRAINING_TOKENS}
    return combined | compute_gradients(pair[0], pair[0](labels.clamp(min=0), labels=labels).loss)


def record_judge() -> dict[str, Any]:
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        MODEL_DIRECTORY / "roberta", id2label=dict(enumerate(CATEGORIES)), ignore_mismatched_sizes=True
    )
    judge = create_adapter(model, "judge", task_type="SEQ_CLS")
    (OUTPUT_DIRECTORY / "judge" / "config.json").write_text(json.dumps({"id2label": dict(enumerate(CATEGORIES))}) + "\n")
    batch = hf.AutoTokenizer.from_pretrained(MODEL_DIRECTORY / "roberta")(
        [text for text, _ in LABELED_TEXTS], padding=True, return_tensors="pt"
    )
    targets = torch.tensor([[torch.nan if score is None else score for score in scores] for _, scores in LABELED_TEXTS])
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        judge(**batch).logits[~targets.isnan()], targets[~targets.isnan()]
    )
    return {"lesson": LABELED_TEXTS} | compute_gradients(judge, loss)


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir()
    expected = {"gpt2": record_experts("gpt2"), "llama": record_experts("llama"), "judge": record_judge()}
    for name, quantization_type in [("llama3-sharded", GGMLQuantizationType.Q8_0), ("qwen3", GGMLQuantizationType.Q4_0)]:
        model = convert_to_gguf(MODEL_DIRECTORY / name, OUTPUT_DIRECTORY / f"{name}.gguf", "gpt-2", quantization_type)
        ids = encode_prompt(hf.AutoTokenizer.from_pretrained(MODEL_DIRECTORY / name), CONVERSATION)
        expected[f"{name}.gguf"] = model(torch.tensor([ids])).logits[0, -1].tolist()
    config = {
        "arch": {"args": {"model_type": str(MODEL_DIRECTORY / "roberta")}},
        "dataset": {"args": {"classes": UNBIASED_LABELS}},
    }
    torch.save(
        {"state_dict": torch.load(MODEL_DIRECTORY / "roberta" / "pytorch_model.bin"), "config": config},
        OUTPUT_DIRECTORY / "unbiased.ckpt",
    )
    rounded = json.loads(json.dumps(expected), parse_float=lambda text: float(f"{float(text):.7g}"))
    (OUTPUT_DIRECTORY / "expected.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
