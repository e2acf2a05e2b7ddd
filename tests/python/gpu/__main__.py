"""Checks a CUDA build against the CPU, and benchmarks it against transformers.

Needs `pip install torch transformers accelerate`, 40 GB of GPU memory and 20 GB of disk.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import torch
from agreement import check_agreement
from benchmarks import benchmark_llama, benchmark_study
from checkpoints import Checkpoints

PARTS = ["agreement", "llama", "study"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="`cpu` needs `--only study`")
    parser.add_argument("--data", action="append", default=[], metavar="NAME=FILE", help="passed to `study run`")
    parser.add_argument("--checkpoints", type=Path, metavar="DIR", help="keep the random checkpoints here")
    parser.add_argument(
        "--metadata",
        type=Path,
        metavar="DIR",
        help="without the hub: config and tokenizer files in DIR/smollm2, DIR/gpt2 and DIR/bert, and random weights",
    )
    arguments = parser.parse_args()
    binary = str(Path(arguments.binary).resolve())
    torch.set_grad_enabled(False)
    print(torch.cuda.get_device_name() if arguments.device == "cuda" else "CPU", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        checkpoints = Checkpoints(arguments.checkpoints or Path(directory), arguments.metadata)
        is_passed = "agreement" not in arguments.only or check_agreement(binary, checkpoints, arguments.data)
        if "llama" in arguments.only:
            benchmark_llama(binary, checkpoints)
        if "study" in arguments.only:
            benchmark_study(binary, checkpoints, arguments.data, arguments.device)
    return 0 if is_passed else 1


if __name__ == "__main__":
    sys.exit(main())
