"""What the desktop benchmark shows. Each SIGUSR1 plays the same run, to the same last frame."""

import argparse
import asyncio.base_events
import itertools
import os
import signal
import time
from pathlib import Path

import av
import xcffib
from pygments import highlight
from pygments.formatters import Terminal256Formatter
from pygments.lexers import PythonLexer
from xcffib import xproto

WIDTH, HEIGHT = 1920, 1080
FRAMES = 40
STRIP = 30  # Rows that fit into one request.


def text():
    """Coloured source code, a line at a time, for a terminal."""
    source = Path(asyncio.base_events.__file__).read_text()
    lines = highlight(source, PythonLexer(), Terminal256Formatter(style="monokai")).splitlines()
    lines = [line for line in lines[600:] if line.strip()]
    print(*lines[:100], sep="\n", flush=True)
    return lambda count: print(lines[count % len(lines)], flush=True)


def film(path):
    """Back and forth over the whole screen, from pixmaps, so that playing costs little."""
    x = xcffib.Connection()
    root, context = x.get_setup().roots[0].root, x.generate_id()
    x.core.CreateGC(context, root, xproto.GC.GraphicsExposures, [0])
    pixmaps = []
    for frame in itertools.islice(av.open(path).decode(video=0), FRAMES):
        pixels = frame.reformat(WIDTH, HEIGHT, "bgra").to_ndarray()
        pixmaps.append(pixmap := x.generate_id())
        x.core.CreatePixmap(24, pixmap, root, WIDTH, HEIGHT)
        for top in range(0, HEIGHT, STRIP):
            data = pixels[top : top + STRIP].tobytes()
            x.core.PutImage(2, pixmap, context, WIDTH, STRIP, 0, top, 0, 24, len(data), data)
    order = pixmaps + pixmaps[-2:0:-1]

    def show(count):
        x.core.CopyArea(order[count % len(order)], root, context, 0, 0, 0, 0, WIDTH, HEIGHT)
        x.core.GetInputFocus().reply()

    show(0)
    return show


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("pid_file", type=Path)
    parser.add_argument("rate", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("film", nargs="?")
    options = parser.parse_args()
    show = film(options.film) if options.film else text()

    def play(*_):
        began = time.monotonic()
        for count in range(int(options.rate * options.seconds)):
            time.sleep(max(0, began + count / options.rate - time.monotonic()))
            show(count)

    signal.signal(signal.SIGUSR1, play)
    options.pid_file.write_text(str(os.getpid()))
    while True:
        signal.pause()


if __name__ == "__main__":
    main()
