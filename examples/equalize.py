"""Histogram equalization of a photograph: `python examples/equalize.py [PICTURE]`.

Writes out/equalized.png, with the picture in grey on the left and the result on the right.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from corners import read
from PIL import Image

import cinnlite as cl


def equalize(photo):
    """A scatter counts the grey levels, a scan ranks them, and a gather maps each pixel."""
    red, green, blue = (photo[:, :, channel].astype("uint16") for channel in range(3))
    grey = ((77 * red + 150 * green + 29 * blue) >> 8).astype("uint8")
    counts = np.bincount(grey.ravel(), minlength=256)
    counts[:8] = 0  # a black frame should not take up the range
    ranks = np.cumsum(counts)
    levels = (255 * ranks // np.maximum(ranks[-1], 1)).astype("uint8")
    return grey, levels[grey]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="by default, scikit-image's retina")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    options = parser.parse_args()
    photo, jitted = read(options.picture), cl.jit(equalize)
    pair = np.hstack(jitted(photo))
    if not np.array_equal(pair, np.hstack(equalize(photo))):
        sys.exit("the kernel and NumPy disagree")
    print(f"{photo.shape[1]}x{photo.shape[0]} pixels: as NumPy, bit for bit")
    print(cl.benchmark(jitted, photo, against={"numpy": equalize}))

    options.out.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pair).save(options.out / "equalized.png")
    print("wrote", options.out / "equalized.png")


if __name__ == "__main__":
    try:
        main()
    except (cl.Error, OSError) as error:
        sys.exit(str(error))
