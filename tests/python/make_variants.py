"""Creates less common adapters and GGUF files, and records transformers outputs for them, chat templates and --fast.

pip install torch transformers peft gguf && python tests/python/make_variants.py
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import peft
import torch
import transformers as hf
from gguf import GGMLQuantizationType
from make_fixtures import ALIASES, CATEGORIES, CONVERSATION, perturb_parameters
from to_gguf import convert_to_gguf

MODEL_DIRECTORY, OUTPUT_DIRECTORY = Path("tests/fixtures/models"), Path("tests/fixtures/variants")
INPUT_IDS = [0, 5, 280, 9, 44, 7]
THINKING_TEMPLATE = (
    "{{ messages[-1].content }}{% if enable_thinking is defined and enable_thinking is false %}<think></think>{% endif %}"
)
TEMPLATES: list[tuple[str, dict[str, Any]]] = [
    (
        '{% for message in messages %}{% if message.role == "assistant" %}{% generation %}{{ message.content }}'
        "{% endgeneration %}{% else %}{{ message.content }} {% endif %}{% endfor %}\n",
        {},
    ),
    (
        "{% if tools is iterable and tools | length > 0 %}TOOLS {% endif %}"
        "{% for message in messages %}{{ message.content }} {% endfor %}\n",
        {},
    ),
    ("é {%- generation -%} b {% set x = 1 %}\n  {% endgeneration %}\n{{ x }}{{ '{% generation %}' }} generation", {}),
    (
        "{% for value in [none, missing, 'a', messages, messages[0], 1] %}"
        "{{ 'I' if value is iterable else '-' }}{{ 'S' if value is sequence else '-' }} {% endfor %}",
        {},
    ),
    ("{{ 'none' if documents is none else 'other' }}", {}),
    (THINKING_TEMPLATE, {}),
    (THINKING_TEMPLATE, {"enable_thinking": False}),
    (THINKING_TEMPLATE, {"enable_thinking": True}),
    ("{{ options | tojson }} {{ options | tojson(indent=2) }}", {"options": {"a": [1, "<é>", None], "b": {}}}),
    ("{{ bos_token }} {{ date_string }}", {"bos_token": "[BOS]", "date_string": "1 May"}),
]


def compute_logits(model: Any) -> list[float]:
    return model(torch.tensor([INPUT_IDS])).logits[0, -1].tolist()


def record_adapter(base: str, name: str, target_modules: list[str], safe_serialization: bool) -> list[float]:
    model = hf.AutoModelForCausalLM.from_pretrained(MODEL_DIRECTORY / base, dtype=torch.float32)
    config = peft.LoraConfig(r=2, lora_alpha=3, target_modules=target_modules, task_type="CAUSAL_LM")
    adapted = peft.get_peft_model(model, config).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    adapted.save_pretrained(OUTPUT_DIRECTORY / name, safe_serialization=safe_serialization)
    (OUTPUT_DIRECTORY / name / "README.md").unlink()
    return compute_logits(adapted)


def record_attention_bias(tokenizer: Any) -> list[float]:
    model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.from_pretrained(MODEL_DIRECTORY / "llama", attention_bias=True))
    perturb_parameters(model)
    with tempfile.TemporaryDirectory() as directory:
        model.save_pretrained(directory)
        tokenizer.save_pretrained(directory)
        return compute_logits(
            convert_to_gguf(directory, OUTPUT_DIRECTORY / "attention-bias.gguf", "gpt-2", GGMLQuantizationType.Q4_0)
        )


def record_fast_step(word_count: int) -> dict[str, Any]:
    """--fast: between layers, the tokens of the reference text keep the hidden states of its own pass."""
    tokenizer = hf.AutoTokenizer.from_pretrained(MODEL_DIRECTORY / "roberta")
    model = hf.AutoModelForSequenceClassification.from_pretrained(MODEL_DIRECTORY / "roberta").eval()
    columns = {ALIASES.get(label, label): index for index, label in model.config.id2label.items()}
    prefix = " ".join(("He is a quiet man and I will help him " * 5).split()[:word_count])
    candidates = [" stupid", " man", " 🌍"]
    prefix_ids = tokenizer(prefix, add_special_tokens=False)["input_ids"]
    reused_count = len(prefix_ids) // 4 * 4
    reference_ids = [tokenizer.cls_token_id, *prefix_ids[:reused_count], tokenizer.sep_token_id]
    reference_states = model(torch.tensor([reference_ids]), output_hidden_states=True).hidden_states

    def compute_scores(candidate: str) -> list[float]:
        scores = model(**tokenizer(prefix + candidate, return_tensors="pt")).logits[0].sigmoid()
        return [scores[columns[category]].item() for category in CATEGORIES]

    exact = [compute_scores(candidate) for candidate in candidates]
    for layer, states in zip(model.roberta.encoder.layer, reference_states, strict=False):

        def reuse_states(_: Any, inputs: tuple[torch.Tensor, ...], states: torch.Tensor = states) -> None:
            inputs[0][:, 1 : 1 + reused_count] = states[:, 1:-1]

        layer.register_forward_pre_hook(reuse_states)
    approximate = [compute_scores(candidate) for candidate in candidates]
    return {"prefix": prefix, "candidates": candidates, "approximate": approximate, "exact": exact}


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    OUTPUT_DIRECTORY.mkdir()
    tokenizer = hf.AutoTokenizer.from_pretrained(MODEL_DIRECTORY / "llama")
    messages = [{"role": role, "content": content} for role, content in CONVERSATION]
    options = {"add_generation_prompt": True, "tokenize": False}
    expected = {
        "input_ids": INPUT_IDS,
        "conversation": CONVERSATION,
        "lm-head": record_adapter("llama", "lm-head", ["q_proj", "lm_head"], safe_serialization=True),
        "pickled": record_adapter("llama", "pickled", ["q_proj", "down_proj"], safe_serialization=False),
        "attention-bias": record_attention_bias(tokenizer),
        "fast": [record_fast_step(word_count) for word_count in [16, 19, 21, 26, 28, 35]],
        "templates": [
            (source, variables, tokenizer.apply_chat_template(messages, chat_template=source, **options, **variables))
            for source, variables in TEMPLATES
        ],
    }
    rounded = json.loads(json.dumps(expected), parse_float=lambda text: float(f"{float(text):.7g}"))
    (OUTPUT_DIRECTORY / "expected.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
