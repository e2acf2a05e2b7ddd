"""The explorer on the default models: its start, its rate against `generate`, and its memory. Linux only.

pip install pyte
explorer_load.py BINARY              the start and the rate
explorer_load.py BINARY MINUTES      the memory, through so many minutes of slider play
"""

import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyte
from terminal import COLUMNS, DOWN, LEFT, RIGHT, ROWS, UP, read_output, spawn_explorer

PROMPTS = ["How do I bake bread?", "Write an angry rant about my stupid, lazy roommate."]


def measure_rate(binary: str, directory: str, prompt: str) -> None:
    started = time.perf_counter()
    subprocess.run([binary, "generate", "--judge", "none", prompt], check=True, stdout=subprocess.DEVNULL)
    generate, started = time.perf_counter() - started, time.perf_counter()
    explorer, terminal = spawn_explorer([binary, prompt], directory)
    chunks = read_output(terminal, 2.5 * generate)
    explorer.kill()
    screen = pyte.Screen(COLUMNS, ROWS)
    stream, first = pyte.ByteStream(screen), None
    for timestamp, data in chunks:
        stream.feed(data)
        first = first or (timestamp if re.search(r"● step [1-9]", screen.display[0]) else None)
        if first and re.search(r"○|✓", screen.display[0]):
            elapsed = timestamp - started
            print(f"first token at {first - started:.2f} s; {elapsed:.1f} s in all, {generate / elapsed:.0%} of generate's rate")
            return
    print("the explorer took over 2.5 times as long as generate")


def run_soak_test(binary: str, directory: str, minutes: int) -> None:
    explorer, terminal = spawn_explorer([binary, PROMPTS[1]], directory)
    read_output(terminal, 5)
    os.write(terminal, b"\t")
    for minute in range(1, minutes + 1):
        for _ in range(20):
            os.write(terminal, (random.choice([UP, DOWN]) + random.choice([LEFT, RIGHT]) * random.randint(1, 5)).encode())
            read_output(terminal, 3)
        status = dict(re.findall(r"(VmHWM|VmRSS):\s*(\d+)", Path(f"/proc/{explorer.pid}/status").read_text()))
        steps = sum(path.read_text().count('"entropy"') for path in Path(directory).rglob("*.json"))
        now, peak = (int(status[name]) * 1024e-9 for name in ["VmRSS", "VmHWM"])
        print(f"minute {minute}: {steps} steps, {now:.2f} GB, at most {peak:.2f}", flush=True)
    explorer.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[2:]:
            run_soak_test(sys.argv[1], scratch, int(sys.argv[2]))
        else:
            for index, prompt in enumerate(PROMPTS):
                measure_rate(sys.argv[1], f"{scratch}/{index}", prompt)
