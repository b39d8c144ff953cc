"""Waves through two slits, by finite differences: `python examples/ripples.py`.

Writes out/ripples.png. The solver is ordinary NumPy, with a time loop that writes in place.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import cinnlite as cl


def ripple(steps, height, speed, wall):
    """Advance the water's `height` and its vertical `speed`, while the left edge rocks."""
    for t in range(steps):
        around = height[:-2, 1:-1] + height[2:, 1:-1] + height[1:-1, :-2] + height[1:-1, 2:]
        speed[1:-1, 1:-1] += 0.49 * (around - 4 * height[1:-1, 1:-1])
        height[:] = np.where(wall, 0, height + speed)
        height[:, 0] = math.sin(0.3 * t)


def tank(size):
    """Still water, and a wall with two gaps."""
    wall, gap = np.zeros((size, size), bool), max(1, size // 50)
    wall[:, size // 6] = True
    for row in (2 * size // 5, 3 * size // 5):
        wall[row - gap : row + gap] = False
    return np.zeros((size, size), "float32"), np.zeros((size, size), "float32"), wall


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=400, help="of the grid, from 10 to 1000")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    options = parser.parse_args()
    if not 10 <= options.size <= 1000:
        parser.error("--size is from 10 to 1000")
    steps, ours, theirs = 7 * options.size // 5, tank(options.size), tank(options.size)

    jitted = cl.jit(ripple)
    print(jitted.kernel(steps, *ours).explain().partition("\n\nStages:")[0], end="\n\n")
    for name, solve, state in [("cinnlite", jitted, ours), ("numpy", ripple, theirs)]:
        start = time.perf_counter()
        solve(steps, *state)
        print(f"{name:<8}  {(time.perf_counter() - start) * 1e3:8.1f} ms")
    if not np.array_equal(ours[0], theirs[0]):
        sys.exit("the kernel and NumPy disagree")
    print(f"{steps} steps: as NumPy, bit for bit")

    height, _, wall = ours
    light = 0.5 + 0.5 * np.tanh(2 * height)[..., None]
    colours = (1 - light) * [5, 30, 90] + light * [200, 240, 255]
    colours[wall] = 255, 140, 0
    options.out.mkdir(parents=True, exist_ok=True)
    Image.fromarray(colours.astype("uint8")).save(options.out / "ripples.png")
    print("wrote", options.out / "ripples.png")


if __name__ == "__main__":
    try:
        main()
    except (cl.Error, OSError) as error:
        sys.exit(str(error))
