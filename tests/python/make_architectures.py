"""Creates a tiny checkpoint of each further architecture in tests/fixtures/architectures, and records its outputs.

Run make_fixtures.py first: these checkpoints share its tokenizers.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from make_fixtures import FIXTURE_DIRECTORY, TEXTS, perturb_parameters

OUTPUT_DIRECTORY = FIXTURE_DIRECTORY.parent / "architectures"
# Longer than Gemma's sliding window.
INPUT_IDS = [index * 37 % 300 for index in range(30)]
SHAPE = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 3}
MANY_LABELS = [f"emotion_{index:02}" for index in range(28)]


def save_model(name: str, model: Any, tokenizer_name: str) -> Any:
    perturb_parameters(model)
    model.save_pretrained(OUTPUT_DIRECTORY / name)
    tokenizer = hf.AutoTokenizer.from_pretrained(FIXTURE_DIRECTORY / tokenizer_name, truncation_side="left")
    (OUTPUT_DIRECTORY / name / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str() + "\n")
    return tokenizer


def edit_config(name: str, removed_keys: list[str], added: dict[str, Any], section: str | None = None) -> None:
    """Rewrites config.json with the keys that the published checkpoints have."""
    path = OUTPUT_DIRECTORY / name / "config.json"
    config = json.loads(path.read_text())
    edited = config[section] if section else config
    for key in removed_keys:
        edited.pop(key, None)
    edited |= added
    path.write_text(json.dumps(config, indent=2) + "\n")


def make_decoders() -> dict[str, list[float]]:
    shape = SHAPE | {"vocab_size": 360, "num_key_value_heads": 1, "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1}
    gemma = shape | {"head_dim": 12, "query_pre_attn_scalar": 5, "sliding_window": 7, "sliding_window_pattern": 2}
    vision = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1, "image_size": 16}
    linear_rope = {"rope_type": "linear", "factor": 8.0}
    long_rope = {"type": "longrope", "short_factor": [1.0, 1.5, 2.5], "long_factor": [9.0, 9.0, 9.0]}
    phi4 = {"partial_rotary_factor": 0.75, "max_position_embeddings": 512, "original_max_position_embeddings": 64}
    configs = {
        "gemma3-text": hf.Gemma3TextConfig(**gemma),
        "gemma3": hf.Gemma3Config(text_config=gemma | {"rope_scaling": linear_rope}, vision_config=vision, mm_tokens_per_image=1),
        "phi3": hf.Phi3Config(**shape),
        "phi4-mini": hf.Phi3Config(rope_scaling=dict(long_rope), tie_word_embeddings=True, **phi4, **shape),
        "smollm3": hf.SmolLM3Config(no_rope_layer_interval=2, **shape),
    }
    for name, config in configs.items():
        save_model(name, hf.AutoModelForCausalLM.from_config(config), "llama")
    gemma_keys = {"rope_scaling": linear_rope, "sliding_window_pattern": 2}
    edit_config("gemma3", ["rope_parameters", "layer_types", "rms_norm_eps"], gemma_keys, "text_config")
    edit_config("phi4-mini", ["rope_parameters"], {"rope_scaling": long_rope, "rope_theta": 10000.0, **phi4})
    models = {name: hf.AutoModelForCausalLM.from_pretrained(OUTPUT_DIRECTORY / name).eval() for name in configs}
    return {name: model(torch.tensor([INPUT_IDS])).logits[0, -1, :60].tolist() for name, model in models.items()}


def make_classifiers() -> dict[str, list[dict[str, Any]]]:
    def name_labels(labels: list[str], problem_type: str | None = None) -> dict[str, Any]:
        return {"id2label": dict(enumerate(labels)), "problem_type": problem_type}

    shape = SHAPE | {"vocab_size": 34, "max_position_embeddings": 64, "pad_token_id": 0}
    deberta = shape | {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"], "share_att_key": True}
    deberta |= {"position_biased_input": False, "norm_rel_ebd": "layer_norm", "pooler_hidden_size": 16}
    modernbert = shape | {"local_attention": 8, "global_attn_every_n_layers": 2}
    modernbert |= {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    configs = {
        "distilbert": hf.DistilBertConfig(
            vocab_size=34,
            max_position_embeddings=64,
            dim=16,
            hidden_dim=24,
            n_heads=2,
            n_layers=2,
            **name_labels(["NEGATIVE", "POSITIVE"]),
        ),
        "xlm-roberta": hf.XLMRobertaConfig(
            **SHAPE, vocab_size=360, max_position_embeddings=66, **name_labels(MANY_LABELS, "multi_label_classification")
        ),
        "deberta-v2": hf.DebertaV2Config(**deberta, conv_kernel_size=3, conv_act="gelu", **name_labels(["spam"])),
        "deberta-v3": hf.DebertaV2Config(**deberta, **name_labels(["a", "b", "c"], "single_label_classification")),
        "modernbert": hf.ModernBertConfig(**modernbert, **name_labels(["a", "b"], "multi_label_classification")),
        "modernbert-mean": hf.ModernBertConfig(**modernbert, classifier_pooling="mean", classifier_bias=True),
    }
    records = {}
    for name, config in configs.items():
        model = hf.AutoModelForSequenceClassification.from_config(config).eval()
        tokenizer = save_model(name, model, "roberta" if name == "xlm-roberta" else "bert")
        # The pipeline chooses between a sigmoid and a softmax.
        pipeline = hf.pipeline("text-classification", model, tokenizer=tokenizer, top_k=None, truncation=True, max_length=64)
        rows = [{entry["label"]: entry["score"] for entry in row} for row in pipeline(TEXTS)]
        records[name] = [{"text": text, "scores": scores} for text, scores in zip(TEXTS, rows, strict=True)]
    rope_keys = {"global_rope_theta": 160000.0, "local_rope_theta": 10000.0, "global_attn_every_n_layers": 2}
    edit_config("modernbert-mean", ["rope_parameters", "layer_types"], rope_keys)
    return records


def main() -> None:
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    shutil.rmtree(OUTPUT_DIRECTORY, ignore_errors=True)
    expected = {"input_ids": INPUT_IDS, "decoders": make_decoders(), "classifiers": make_classifiers()}
    rounded = json.loads(json.dumps(expected), parse_float=lambda text: float(f"{float(text):.7g}"))
    Path(OUTPUT_DIRECTORY, "expected.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
