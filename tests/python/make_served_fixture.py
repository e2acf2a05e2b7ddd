"""Converts the tiny trained Llama to an f32 GGUF file, which the tests serve with llama-server.

pip install torch transformers gguf && python tests/python/make_served_fixture.py
"""

from pathlib import Path

from gguf import GGMLQuantizationType
from to_gguf import convert_to_gguf

if __name__ == "__main__":
    convert_to_gguf("tests/fixtures/models/llama", Path("tests/fixtures/llama.gguf"), "gpt-2", GGMLQuantizationType.F32)
