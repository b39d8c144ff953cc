"""Finds the speed of waves in a tank from what its walls hear: `python examples/sounding.py`.

Writes out/sounding.png, with the true speed on the left and the recovered one on the right. The
gradient goes through a solver that writes in place.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import minimize

import cinnlite as cl

SIZE, STEPS = 48, 240
SOURCES = [(4, 12), (12, 43), (43, 35), (35, 4)]


def listen(speed):
    """Beside each wall, on each step, for each source."""
    height, rise = np.zeros((2, len(SOURCES), SIZE, SIZE))
    heard = np.zeros((STEPS, 4, len(SOURCES), SIZE))
    for t in range(STEPS):
        for n, (i, j) in enumerate(SOURCES):
            rise[n, i, j] += (t - 24) / 8 * np.exp(-(((t - 24) / 8) ** 2))
        rows = height[:, :-2, 1:-1] + height[:, 2:, 1:-1]
        curve = rows + height[:, 1:-1, :-2] + height[:, 1:-1, 2:] - 4 * height[:, 1:-1, 1:-1]
        rise[:, 1:-1, 1:-1] += speed[1:-1, 1:-1] ** 2 * curve
        height += rise
        heard[t] = np.stack([height[:, 2], height[:, -3], height[:, :, 2], height[:, :, -3]])
    return heard


def misfit(speed, heard):
    return np.sum((listen(speed.reshape(SIZE, SIZE)) - heard) ** 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    folder = parser.parse_args().out
    i, j = np.ogrid[:SIZE, :SIZE]
    spots = [np.exp(-((i - a) ** 2 + (j - b) ** 2) / 30) for a, b in [(18, 18), (30, 31)]]
    true, start = 0.5 + 0.05 * (spots[0] - spots[1]), np.full(SIZE**2, 0.5)
    limits = {"bounds": [(0.3, 0.7)] * len(start), "options": {"maxiter": 60}}
    fit = minimize(cl.value_and_grad(misfit), start, (listen(true),), jac=True, **limits)
    found = fit.x.reshape(SIZE, SIZE)
    left = np.linalg.norm(found - true) / np.linalg.norm(0.5 - true)
    print(f"after {fit.nfev} gradients, {left:.0%} of the error in the speed is left")

    light = np.clip((np.hstack([true, found]) - 0.45) / 0.1, 0, 1)[..., None]
    colours = (1 - light) * [5, 30, 90] + light * [255, 230, 160]
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(colours.repeat(6, 0).repeat(6, 1).astype("uint8")).save(folder / "sounding.png")
    print("wrote", folder / "sounding.png")


if __name__ == "__main__":
    try:
        main()
    except (cl.Error, OSError) as error:
        sys.exit(str(error))
