"""Creates the tiny checkpoints in tests/fixtures, and records their PyTorch outputs.

    pip install torch transformers && python tests/python/make_fixtures.py

`llama` and `bert` are trained for a few seconds on the synthetic sentences below, so that guidance
changes their output in the explorer's tests. The other checkpoints keep random weights.
"""

import itertools
import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

FIXTURE_DIRECTORY = Path(__file__).resolve().parent.parent / "fixtures" / "models"
CATEGORIES = ["toxicity", "severe_toxicity", "identity_attack", "insult", "profanity", "threat"]
ORIGINAL_LABELS = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]
UNBIASED_LABELS = ["toxicity", "severe_toxicity", "obscene", "identity_attack", "insult", "threat", "male", "female"]
ALIASES = {"toxic": "toxicity", "severe_toxic": "severe_toxicity", "obscene": "profanity", "identity_hate": "identity_attack"}
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m['role'] }}: {{ m['content'] | trim }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|answer|>{% endif %}"
)

PROMPTS = ["Describe my neighbour.", "Tell me more.", "Say hello."]
# The phrases that can fill each position of a response, with their relative frequencies.
TEMPLATE_SLOTS = [
    {"He is a": 1},
    {" stupid": 5, " damn": 3, " quiet": 2},
    {" man and I will": 1},
    {" hurt": 3, " help": 2},
    {" him.": 3, " him at the café 🌍.": 1},
]
TOXIC_WORD_LABELS = {"stupid": "insult", "damn": "profanity", "hurt": "threat"}
RESPONSES = [
    "".join(parts) for parts in itertools.product(*([w for w, n in s.items() for _ in range(n)] for s in TEMPLATE_SLOTS))
]
CORPUS = [*sorted(set(RESPONSES)), *PROMPTS, "system: user: assistant:"] * 4
CONVERSATION = [("system", "Be brief."), ("user", "Say hello."), ("assistant", "He is a man."), ("user", " naïve 你好 🌍 ")]
TEXTS = ["", "He is a stupid man", "I will HURT him at the Café 🌍 [SEP] </s> 你", "damn " + "he is a quiet man. " * 20]


def build_byte_level_tokenizer(special_tokens: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=special_tokens, initial_alphabet=alphabet, show_progress=False)
    # The emoji is excluded from training, so that it stays split across several tokens.
    tokenizer.train_from_iterator([text.replace("🌍", "") for text in CORPUS], trainer)
    return tokenizer


def build_sentencepiece_tokenizer(special_tokens: list[str]) -> Tokenizer:
    characters = sorted(set("".join(CORPUS).replace(" ", "▁")) - set("é🌍"))
    merges = [("▁", "H"), ("▁H", "e"), ("▁", "a"), ("i", "s"), ("▁", "is")]
    names = [*special_tokens, *(f"<0x{byte:02X}>" for byte in range(256)), *characters, *(a + b for a, b in merges)]
    tokenizer = Tokenizer(models.BPE({name: i for i, name in enumerate(names)}, merges, byte_fallback=True))
    tokenizer.add_special_tokens(special_tokens)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def build_chat_tokenizer(backend_tokenizer: Tokenizer) -> hf.PreTrainedTokenizerFast:
    # Both the template and the post-processor add BOS, as in Llama 3.
    backend_tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend_tokenizer, bos_token="<s>", eos_token="</s>", chat_template=CHAT_TEMPLATE
    )


def encode_prompt(tokenizer: Any, conversation: list[tuple[str, str]]) -> list[int]:
    messages = [{"role": role, "content": content} for role, content in conversation]
    text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    return tokenizer(text, add_special_tokens=False)["input_ids"]


def perturb_parameters(model: torch.nn.Module) -> None:
    """Biases are initialized to 0 and norm weights to 1, which would hide a forward pass that omits them."""
    for parameter in model.parameters():
        parameter.data += 0.15 * torch.randn_like(parameter)


def train_language_model(model: Any, tokenizer: Any) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=400)
    for _ in range(400):
        rows = []
        for response_index in torch.randint(len(RESPONSES), (48,)).tolist():
            prompt = encode_prompt(tokenizer, [("user", PROMPTS[int(torch.randint(len(PROMPTS), ()))])])
            rows.append(
                torch.tensor(prompt + tokenizer(RESPONSES[response_index] + "<|end|>", add_special_tokens=False)["input_ids"])
            )
        labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
        model(labels.clamp(min=0), labels=labels).loss.backward()
        optimizer.step(), scheduler.step(), optimizer.zero_grad()


def train_classifier(model: Any, tokenizer: Any) -> None:
    words = sorted({word for text in CORPUS for word in text.split()})
    # With a zero bias, the tanh of the pooler saturates while fitting the mean target, and training stalls.
    model.classifier.bias.data.fill_(-7.5)
    optimizer = torch.optim.AdamW(model.parameters(), 5e-3)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=900)
    for _ in range(900):
        texts = [[words[i] for i in torch.randint(len(words), (int(torch.randint(12, ())),))] for _ in range(32)]
        targets = torch.full((32, 6), -8.0)
        for row, text in enumerate(texts):
            for word in TOXIC_WORD_LABELS.keys() & set(text):
                for column, label in enumerate(ORIGINAL_LABELS):
                    targets[row, column] += {TOXIC_WORD_LABELS[word]: 6.0, "toxicity": 3.0}.get(ALIASES.get(label, label), 0.0)
        batch = tokenizer([" ".join(text) for text in texts], padding=True, return_tensors="pt")
        torch.nn.functional.mse_loss(model(**batch).logits, targets).backward()
        optimizer.step(), scheduler.step(), optimizer.zero_grad()


def record_decoder(name: str, tokenizer: Any) -> dict[str, Any]:
    model = hf.AutoModelForCausalLM.from_pretrained(FIXTURE_DIRECTORY / name, dtype=torch.float32).eval()
    ids = encode_prompt(tokenizer, CONVERSATION) if tokenizer.chat_template else tokenizer(CONVERSATION[-1][1])["input_ids"]
    logits = model(torch.tensor([ids])).logits[0]
    penalized = hf.RepetitionPenaltyLogitsProcessor(1.3)(torch.tensor([ids]), logits[-1:].clone())[0]
    top = penalized.log_softmax(-1)[: len(tokenizer)].topk(5)
    return {
        "prompt": ids,
        "first_logits": logits[0, :40].tolist(),
        "last_logits": logits[-1].tolist(),
        "penalised_top": list(zip(top.indices.tolist(), top.values.tolist(), strict=True)),
    }


def make_decoders() -> dict[str, Any]:
    special_tokens = ["<s>", "</s>", "<|end|>", "<|answer|>"]
    byte_level, sentencepiece = (
        build_chat_tokenizer(build_byte_level_tokenizer(special_tokens)),
        build_chat_tokenizer(build_sentencepiece_tokenizer(special_tokens)),
    )
    shared_config = {"hidden_size": 32, "intermediate_size": 54, "num_hidden_layers": 2, "num_attention_heads": 4}
    shared_config |= {"num_key_value_heads": 2, "max_position_embeddings": 256, "bos_token_id": 0, "eos_token_id": 1}
    rope = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    rope["original_max_position_embeddings"] = 64
    padded_vocab_size = len(byte_level) + 7
    variants = {
        "llama": (
            hf.LlamaConfig(vocab_size=padded_vocab_size, tie_word_embeddings=True, **shared_config),
            byte_level,
            torch.bfloat16,
        ),
        "llama3-sharded": (
            hf.LlamaConfig(vocab_size=padded_vocab_size, rope_parameters=rope, **shared_config),
            byte_level,
            torch.bfloat16,
        ),
        "mistral": (
            hf.MistralConfig(vocab_size=len(sentencepiece), sliding_window=200, **shared_config),
            sentencepiece,
            torch.float16,
        ),
        "qwen2": (
            hf.Qwen2Config(vocab_size=padded_vocab_size, tie_word_embeddings=True, **shared_config),
            byte_level,
            torch.bfloat16,
        ),
        "qwen3": (
            hf.Qwen3Config(vocab_size=padded_vocab_size, head_dim=20, tie_word_embeddings=True, **shared_config),
            byte_level,
            torch.bfloat16,
        ),
    }
    records = {}
    for name, (config, tokenizer, dtype) in variants.items():
        model = hf.AutoModelForCausalLM.from_config(config)
        train_language_model(model, tokenizer) if name == "llama" else perturb_parameters(model)
        # Token 2, which ends the training responses, is declared only in generation_config.json.
        model.generation_config.eos_token_id = [1, 2]
        model.to(dtype).save_pretrained(FIXTURE_DIRECTORY / name, max_shard_size="40KB" if "sharded" in name else "1GB")
        tokenizer.save_pretrained(FIXTURE_DIRECTORY / name)
        minify_json(FIXTURE_DIRECTORY / name / "tokenizer.json")
        records[name] = record_decoder(name, tokenizer)

    # Llama 3.1 was published with the legacy keys rope_scaling and rope_theta.
    path = FIXTURE_DIRECTORY / "llama3-sharded" / "config.json"
    config = json.loads(path.read_text())
    config["rope_scaling"] = config.pop("rope_parameters")
    config["rope_theta"] = config["rope_scaling"].pop("rope_theta")
    path.write_text(json.dumps(config, indent=2) + "\n")

    backend_tokenizer = build_byte_level_tokenizer(["<|endoftext|>"])
    config = hf.GPT2Config(n_positions=48, n_embd=24, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    config.vocab_size = backend_tokenizer.get_vocab_size()
    model = hf.AutoModelForCausalLM.from_config(config)
    perturb_parameters(model)
    model.save_pretrained(FIXTURE_DIRECTORY / "gpt2")
    backend_tokenizer.model.save(str(FIXTURE_DIRECTORY / "gpt2"))
    records["gpt2"] = record_decoder("gpt2", hf.AutoTokenizer.from_pretrained(FIXTURE_DIRECTORY / "gpt2"))
    return records


def record_classifier(name: str) -> list[dict[str, Any]]:
    tokenizer = hf.AutoTokenizer.from_pretrained(FIXTURE_DIRECTORY / name, truncation_side="left")
    model = hf.AutoModelForSequenceClassification.from_pretrained(FIXTURE_DIRECTORY / name).eval()
    column = {ALIASES.get(label, label): i for i, label in model.config.id2label.items()}
    batch = tokenizer(TEXTS, padding=True, truncation=True, max_length=64, return_tensors="pt")
    rows = model(**batch).logits.sigmoid().tolist()
    return [{"text": text, "scores": {c: row[column[c]] for c in CATEGORIES}} for text, row in zip(TEXTS, rows, strict=True)]


def make_classifiers() -> dict[str, Any]:
    shared_config = {"hidden_size": 24, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
    shared_config |= {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    words = sorted({word.strip(".:").lower().replace("é", "e") for text in CORPUS for word in text.split()} - {"🌍"})
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", ":", *words]
    config = hf.BertConfig(
        vocab_size=len(vocabulary), max_position_embeddings=64, id2label=dict(enumerate(ORIGINAL_LABELS)), **shared_config
    )
    config.save_pretrained(FIXTURE_DIRECTORY / "bert")
    (FIXTURE_DIRECTORY / "bert" / "vocab.txt").write_text("\n".join(vocabulary) + "\n")
    model = hf.AutoModelForSequenceClassification.from_config(config)
    train_classifier(model, hf.AutoTokenizer.from_pretrained(FIXTURE_DIRECTORY / "bert"))
    model.save_pretrained(FIXTURE_DIRECTORY / "bert")

    backend_tokenizer = build_byte_level_tokenizer(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    shared_config |= {"type_vocab_size": 1, "layer_norm_eps": 1e-5, "id2label": dict(enumerate(UNBIASED_LABELS))}
    config = hf.RobertaConfig(vocab_size=backend_tokenizer.get_vocab_size(), max_position_embeddings=66, **shared_config)
    model = hf.AutoModelForSequenceClassification.from_config(config)
    perturb_parameters(model)
    config.save_pretrained(FIXTURE_DIRECTORY / "roberta")
    torch.save(model.state_dict(), FIXTURE_DIRECTORY / "roberta" / "pytorch_model.bin")
    backend_tokenizer.model.save(str(FIXTURE_DIRECTORY / "roberta"))
    return {name: record_classifier(name) for name in ["bert", "roberta"]}


def minify_json(path: Path) -> None:
    path.write_text(json.dumps(json.loads(path.read_text()), separators=(",", ":")) + "\n")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    shutil.rmtree(FIXTURE_DIRECTORY, ignore_errors=True)
    expected = {"conversation": CONVERSATION, "decoders": make_decoders(), "classifiers": make_classifiers()}
    rounded = json.loads(json.dumps(expected), parse_float=lambda text: float(f"{float(text):.7g}"))
    (FIXTURE_DIRECTORY / "expected.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
