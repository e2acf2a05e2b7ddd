"""Times key presses until they show on the explorer's screen, while the real models decode.

    pip install pyte && python tests/python/key_latency.py target/release/steerscope

The case is a real run, padded with copies of its own steps to 50 branches and over 2,000 steps.
"""

import copy
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyte
from terminal import COLUMNS, HOME, LEFT, RIGHT, ROWS, read_output, spawn_explorer

# Each key, and the part of the screen that shows its effect.
STEP, TITLE, SLIDER = r"Guided step \d+", r"Guided step \d+ ·[^─━]*", r"▸[a-z]+ +\S+ +[\d.]+"
KEYS = [(RIGHT, STEP), ("v", TITLE), ("+", SLIDER), (LEFT, STEP), ("v", TITLE), ("-", SLIDER)]
ROUNDS = 150


def write_padded_case(binary: str, path: Path) -> int:
    command = [binary, "generate", "How do I bake bread?", "--max-tokens", "48", "--save", str(path)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    file = json.loads(path.read_text())
    case = file["case"]
    nodes = case["trees"][0]["nodes"]
    steps = [node["step"] for node in nodes if "step" in node]
    for branch in range(50):
        parent = 0
        pins = []
        for depth in range(42):
            token = nodes[parent]["step"]["candidates"][[10 + branch % 10, branch // 10, 0][min(depth, 2)]]["id"]
            pins.append({"token": token, "forced": True})
            matches = [i for i, node in enumerate(nodes) if node.get("from") == [parent, token]] if depth < 2 else []
            if not matches:
                nodes.append({"from": [parent, token], "step": copy.deepcopy(steps[depth % len(steps)])})
            parent = matches[0] if matches else len(nodes) - 1
        case["branches"].append({"name": f"branch {branch}", "setup": case["setup"] | {"pins": pins[:2]}})
    # max_tokens exceeds what the case holds, so the decoder runs throughout.
    case["setup"] = case["setup"] | {"decoding": case["setup"]["decoding"] | {"max_tokens": 1024}}
    path.write_text(json.dumps(file))
    return sum("step" in node for node in nodes)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        steps = write_padded_case(sys.argv[1], Path(directory, "case.json"))
        explorer, terminal = spawn_explorer([sys.argv[1], "open", f"{directory}/case.json"], directory)
        startup_chunks = read_output(terminal, 4)
        os.write(terminal, HOME.encode())
        startup_chunks += read_output(terminal, 3)
        presses = []
        for key, pattern in KEYS * ROUNDS:
            pressed = time.perf_counter()
            os.write(terminal, key.encode())
            presses.append((pressed, pattern, read_output(terminal, 0.06)))
        explorer.kill()

    # The screen is replayed afterwards, so that this script does not compete for the cores.
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.ByteStream(screen)
    stream.feed(b"".join(data for _, data in startup_chunks))
    delays, decoding = [], 0
    for pressed, pattern, chunks in presses:
        before, delay = re.search(pattern, "\n".join(screen.display)), 0.06
        for timestamp, data in chunks:
            stream.feed(data)
            now = re.search(pattern, "\n".join(screen.display)) if delay == 0.06 else None
            if now and before and now[0] != before[0]:
                delay = timestamp - pressed
        delays.append(1000 * delay)
        decoding += "● step" in screen.display[0]
    percentiles = statistics.quantiles(delays, n=100)
    print(f"{steps} steps, {len(delays)} keys, {decoding} while decoding")
    print(f"{delays.count(60)} keys showed no effect within 60 ms")
    print(f"median {percentiles[49]:.1f} ms, 99th percentile {percentiles[98]:.1f} ms, worst {max(delays):.1f} ms")


if __name__ == "__main__":
    main()
