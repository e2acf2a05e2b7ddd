"""Converts a Llama or Qwen checkpoint to a GGUF file, for the fixtures and the benchmark against llama.cpp."""

import json
from pathlib import Path
from typing import Any

import gguf
import torch
from gguf import GGMLQuantizationType
from transformers import AutoModelForCausalLM, AutoTokenizer


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: Any, vocab_size: int, pre_tokenizer: str) -> None:
    names = {index: name for name, index in tokenizer.get_vocab().items()}
    token_types = dict.fromkeys(names, gguf.TokenType.NORMAL) | dict.fromkeys(
        tokenizer.added_tokens_decoder, gguf.TokenType.CONTROL
    )
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([names.get(index, f"[PAD{index}]") for index in range(vocab_size)])
    writer.add_token_types([token_types.get(index, gguf.TokenType.UNUSED) for index in range(vocab_size)])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)


def convert_to_gguf(source: Path | str, output_path: Path, pre_tokenizer: str, quantization_type: GGMLQuantizationType) -> Any:
    """Returns the PyTorch model, with its weights replaced by the dequantized weights of the file."""
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).eval().requires_grad_(False)
    config, writer = model.config, gguf.GGUFWriter(output_path, model.config.model_type)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    add_tokenizer(writer, AutoTokenizer.from_pretrained(source), config.vocab_size, pre_tokenizer)
    if config.rope_parameters["rope_type"] == "llama3":
        unscaled = config.rope_parameters["rope_theta"] ** -(torch.arange(0, config.head_dim, 2) / config.head_dim)
        writer.add_tensor("rope_freqs.weight", (unscaled / model.model.rotary_emb.inv_freq).numpy())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[config.model_type.upper()], config.num_hidden_layers)
    for name, weight in model.named_parameters():
        tensor_type = (
            quantization_type
            if weight.dim() == 2 and weight.shape[1] % gguf.GGML_QUANT_SIZES[quantization_type][0] == 0
            else GGMLQuantizationType.F32
        )
        quantized = gguf.quantize(weight.numpy().copy(), tensor_type)
        weight.copy_(torch.tensor(gguf.dequantize(quantized, tensor_type)))
        if config.model_type == "llama" and ("q_proj" in name or "k_proj" in name):
            # RoPE pairs adjacent rows of a head in llama.cpp, and the head's two halves in transformers.
            quantized = (
                quantized.reshape(-1, 2, config.head_dim // 2, *quantized.shape[1:]).swapaxes(1, 2).reshape(quantized.shape)
            )
        writer.add_tensor(names.get_name(name, [".weight", ".bias"]), quantized, raw_dtype=tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return model
