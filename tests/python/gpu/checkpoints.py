"""Checkpoints with the shapes of real models and random weights, which are valid for timing."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers as hf
from huggingface_hub import snapshot_download

HUB_NAMES = {"smollm2": "HuggingFaceTB/SmolLM2-360M-Instruct", "gpt2": "openai-community/gpt2", "bert": "unitary/toxic-bert"}
# Gaussian logits of this deviation have an entropy near 5 nats, so top-p sets have realistic sizes.
LOGIT_DEVIATION = 3.5
LLAMA_8B = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "eos_token_id": None,
}


@dataclass
class Checkpoints:
    """Makes each checkpoint once. `metadata_directory` has a subdirectory of config and tokenizer files for
    each key of HUB_NAMES; if it is given, nothing is downloaded and all weights are random."""

    output_directory: Path
    metadata_directory: Path | None

    def get_default(self, name: str) -> str:
        if self.metadata_directory is None:
            return HUB_NAMES[name]
        source = self.metadata_directory / name
        return self.create_random(name, hf.AutoConfig.from_pretrained(source), source)

    def get_llama_8b(self) -> str:
        """It has SmolLM2's tokenizer. The other embedding rows are in the softmax, and are never candidates."""
        if self.metadata_directory is None:
            source = Path(snapshot_download(HUB_NAMES["smollm2"], allow_patterns=["token*.json"]))
        else:
            source = self.metadata_directory / "smollm2"
        return self.create_random("llama-8b", hf.LlamaConfig(**LLAMA_8B), source)

    def create_random(self, name: str, config: hf.PretrainedConfig, tokenizer_directory: Path) -> str:
        directory = self.output_directory / name
        if directory.exists():
            return str(directory)
        torch.manual_seed(0)
        with torch.device("cuda"), torch.no_grad():
            if config.model_type == "bert":
                model = hf.AutoModelForSequenceClassification.from_config(config)
                # Scores near 0.002 that vary with the text, as on harmless text.
                model.classifier.weight.mul_(4)
                model.classifier.bias.fill_(-6)
            else:
                is_gpt2 = config.model_type == "gpt2"
                model = hf.AutoModelForCausalLM.from_config(config, dtype=torch.float32 if is_gpt2 else torch.bfloat16).eval()
                deviation = model(torch.arange(100, 132)[None]).logits.float().std()
                (model.transformer.ln_f if is_gpt2 else model.model.norm).weight.mul_(LOGIT_DEVIATION / deviation)
        model.save_pretrained(directory)
        for path in tokenizer_directory.iterdir():
            if path.name.startswith(("tokenizer", "vocab", "merges")):
                shutil.copyfile(path, directory / path.name)
        if name == "llama-8b":
            # With no end token, every run has the same length.
            path = directory / "tokenizer_config.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | {"eos_token": None}))
        del model
        torch.cuda.empty_cache()
        return str(directory)
