"""The explorer in a pseudo-terminal, with a timestamp for each chunk of its output."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

COLUMNS, ROWS = 200, 60
UP, DOWN, RIGHT, LEFT, HOME = (f"\x1b[{letter}" for letter in "ABCDH")


def spawn_explorer(
    command: list[str], directory: str, columns: int = COLUMNS, rows: int = ROWS
) -> tuple[subprocess.Popen[bytes], int]:
    terminal, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    environment = os.environ | {"XDG_DATA_HOME": directory, "XDG_CONFIG_HOME": directory}
    return subprocess.Popen(command, stdin=device, stdout=device, env=environment, start_new_session=True), terminal


def read_output(terminal: int, seconds: float) -> list[tuple[float, bytes]]:
    chunks, end = [], time.perf_counter() + seconds
    while (remaining := end - time.perf_counter()) > 0:
        if select.select([terminal], [], [], remaining)[0]:
            data = os.read(terminal, 1 << 16)
            chunks.append((time.perf_counter(), data))
    return chunks
