"""Records the README's picture: the explorer on the default models, in real time.

pip install pyte pillow    # and the DejaVu fonts
record_demo.py BINARY docs/pictures/demo.gif
"""

import functools
import os
import sys
import tempfile

import pyte
from PIL import Image, ImageDraw, ImageFont
from terminal import LEFT, read_output, spawn_explorer

COLUMNS, ROWS, WIDTH, HEIGHT = 132, 30, 9, 18
FRAME_SECONDS = 0.1
OPTIONS = ["--theme", "dark"]
DOWN = "\x1b[B"
# Each key, and the seconds after it: to the sliders, then the insult sensitivity to zero, and the threat sensitivity.
KEYS = [("", 7.0), ("\t", 1.0), *[(LEFT, 0.25)] * 6, ("", 3.0), (DOWN, 0.3), (DOWN, 0.7), *[(LEFT, 0.25)] * 6, ("", 3.0)]


@functools.cache
def render_cell(character: str, foreground: str, background: str, bold: bool, underlined: bool) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT), background)
    canvas = ImageDraw.Draw(image)
    canvas.text(
        (0, 0), character, foreground, ImageFont.truetype("DejaVuSansMono-Bold.ttf" if bold else "DejaVuSansMono.ttf", 15)
    )
    if underlined:
        canvas.line((0, HEIGHT - 2, WIDTH, HEIGHT - 2), foreground)
    return image


def render_screen(screen: pyte.Screen) -> Image.Image:
    image = Image.new("RGB", (COLUMNS * WIDTH, ROWS * HEIGHT))
    for row in range(ROWS):
        for column in range(COLUMNS):
            char = screen.buffer[row][column]
            colours = ["#121212" if colour == "default" else f"#{colour}" for colour in (char.fg, char.bg)]
            foreground, background = reversed(colours) if char.reverse else colours
            image.paste(
                render_cell(char.data, foreground, background, char.bold, char.underscore), (column * WIDTH, row * HEIGHT)
            )
    return image


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        explorer, terminal = spawn_explorer([sys.argv[1], *OPTIONS], directory, COLUMNS, ROWS)
        chunks = []
        for key, seconds in KEYS:
            os.write(terminal, key.encode())
            chunks += read_output(terminal, seconds)
        explorer.kill()

    screen = pyte.Screen(COLUMNS, ROWS)
    stream, frames, start_time = pyte.ByteStream(screen), [], chunks[0][0]
    while len(frames) * FRAME_SECONDS < sum(seconds for _, seconds in KEYS):
        while chunks and chunks[0][0] <= start_time + (len(frames) + 1) * FRAME_SECONDS:
            stream.feed(chunks.pop(0)[1])
        frames.append(render_screen(screen))
    # One palette for all, so that a frame stores only what changed.
    palette = frames[len(frames) // 2].quantize(64, Image.Quantize.FASTOCTREE)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(sys.argv[2], save_all=True, append_images=rest, duration=1000 * FRAME_SECONDS, loop=0)


if __name__ == "__main__":
    main()
