"""Harris's corner detector on a photograph: `python examples/corners.py [PICTURE]`.

Writes out/corners.png, with edges in grey and corners in red, and the kernel's C beside it.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import cinnlite as cl
from cinnlite import pe


def detect(xp, photo):
    """The same lines serve as the definition, with `xp=pe`, and as the check, with `xp=np`."""

    def smooth(a):
        rows = a[:, :-2] + 2 * a[:, 1:-1] + a[:, 2:]
        return rows[:-2] + 2 * rows[1:-1] + rows[2:]

    red, green, blue = (photo[:, :, channel].astype("float32") for channel in range(3))
    grey = smooth(0.299 * red + 0.587 * green + 0.114 * blue) / 16
    dx, dy = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    xx, yy, xy = smooth(dx * dx), smooth(dy * dy), smooth(dx * dy)
    strength = xx + yy
    is_corner = (xx * yy - xy * xy > 0.12 * strength * strength) & (strength > 400)
    edge = xp.minimum(5 * xp.sqrt(strength), 254)
    return xp.where(is_corner, 255, edge).astype("uint8")  # 255 marks a corner


def build():
    """One kernel, for pictures of every size."""
    photo = cl.placeholder((cl.var("height"), cl.var("width"), 3), "uint8", name="photo")
    return cl.build([photo], detect(pe, photo), name="corners")


def read(path):
    if path is None:
        from skimage import data

        return data.retina()
    try:
        with Image.open(Path(path).expanduser()) as file:
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
                picture = Image.fromarray((np.asarray(picture) >> 8).astype("uint8"))
            return np.asarray(picture.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"{path} cannot be read as a picture: {error}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", help="by default, scikit-image's retina")
    parser.add_argument("--out", type=Path, default=Path("out"), help="the folder to write to")
    options = parser.parse_args()
    photo = read(options.picture)
    height, width, _ = photo.shape
    if min(height, width) < 7:
        sys.exit(f"the picture is {width}x{height}, and the filters need at least 7x7")

    corners = build()
    marked = corners(photo)
    if not np.array_equal(marked, detect(np, photo)):
        sys.exit("the kernel and NumPy disagree")
    print(f"{width}x{height} pixels, {np.sum(marked == 255)} on corners: as NumPy, bit for bit")
    print(cl.benchmark(corners, photo, against={"numpy": lambda photo: detect(np, photo)}))

    written = corners.export(options.out)
    picture = Image.fromarray(marked)
    picture.putpalette([*np.repeat(np.arange(255), 3), 255, 0, 0])
    picture.save(options.out / "corners.png")
    print("wrote", options.out / "corners.png", *written)


if __name__ == "__main__":
    try:
        main()
    except cl.Error as error:
        sys.exit(str(error))
