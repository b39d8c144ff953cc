"""The Mandelbrot set, by escape time: `python examples/mandelbrot.py`.

Writes out/mandelbrot.png. The loops are scalar Python, as one writes them for Numba.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import cinnlite as cl

LIMIT = 100


def escape_time(real, imaginary):
    """How many steps of z = z * z + c stay within a radius of 2, up to the limit."""
    x = y = 0.0
    for step in range(LIMIT):
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        if x * x + y * y > 4:
            return step
    return LIMIT


def mandelbrot(left, top, pixel, times):
    height, width = times.shape
    for row in range(height):
        for column in range(width):
            times[row, column] = escape_time(left + column * pixel, top - row * pixel)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=600, help="the height, from 10 to 2000")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    options = parser.parse_args()
    if not 10 <= options.size <= 2000:
        parser.error("--size is from 10 to 2000")
    view = -2.4, 1.2, 2.4 / options.size
    ours, theirs = np.zeros((2, options.size, 3 * options.size // 2), "int32")

    jitted = cl.jit(mandelbrot)
    print(jitted.kernel(*view, ours).explain().partition("\n\nStages:")[0], end="\n\n")
    for name, draw, times in [("cinnlite", jitted, ours), ("python", mandelbrot, theirs)]:
        start = time.perf_counter()
        draw(*view, times)
        print(f"{name:<8}  {(time.perf_counter() - start) * 1e3:8.1f} ms")
    if not np.array_equal(ours, theirs):
        sys.exit("the kernel and Python disagree")
    print(f"{ours.size} points: as Python, bit for bit")

    light = np.sqrt(ours / LIMIT)[..., None]
    colours = (1 - light) * [5, 30, 90] + light * [255, 240, 200]
    colours[ours == LIMIT] = 0
    options.out.mkdir(parents=True, exist_ok=True)
    Image.fromarray(colours.astype("uint8")).save(options.out / "mandelbrot.png")
    print("wrote", options.out / "mandelbrot.png")


if __name__ == "__main__":
    try:
        main()
    except (cl.Error, OSError) as error:
        sys.exit(str(error))
