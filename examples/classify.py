"""ResNet-18 as plain C, which classifies a picture: `python examples/classify.py [PICTURE]`.

It exports the model from PyTorch to ONNX and from there to C, and builds classify.c with that.
The default picture is scikit-image's cat, by Stefan van der Walt (CC0).
It needs `pip install ".[models]"`.
"""

import argparse
import subprocess
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import cinnlite.onnx

MODEL, SIDE = "microsoft/resnet-18", 224


def fetch(folder):
    """Write resnet18.onnx and labels.txt."""
    import torch
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained(MODEL).eval()
    how = {"input_names": ["pixels"], "opset_version": 17, "dynamo": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.zeros(1, 3, SIDE, SIDE),), folder / "resnet18.onnx", **how)
    labels = (f"{label}\n" for _, label in sorted(model.config.id2label.items()))
    (folder / "labels.txt").write_text("".join(labels), "utf-8")


def classify(picture, folder):
    """What the C program prints."""
    model = cinnlite.onnx.load(folder / "resnet18.onnx")
    model.kernel(np.zeros((1, 3, SIDE, SIDE), "float32")).export(folder)
    sources = Path(__file__).resolve().with_suffix(".c"), "resnet18.c"
    subprocess.run(["cc", "-O2", "-I.", *sources, "-lm", "-o", "classify"], cwd=folder, check=True)
    square = ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), (SIDE, SIDE))
    square.save(folder / "picture.ppm")
    command = "./classify", "resnet18.weights", "labels.txt", "picture.ppm"
    return subprocess.check_output(command, cwd=folder, text=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path)
    parser.add_argument("--folder", type=Path, default=Path("out/classify"), help="for its files")
    options = parser.parse_args()
    if options.picture is None:
        from skimage.data import chelsea

        picture = Image.fromarray(chelsea())
    else:
        try:
            (picture := Image.open(options.picture)).load()
        except OSError as error:
            parser.error(f"the picture cannot be read: {error}")
    options.folder.mkdir(parents=True, exist_ok=True)
    if not all((options.folder / name).exists() for name in ("resnet18.onnx", "labels.txt")):
        fetch(options.folder)
    print(classify(picture, options.folder), end="")


if __name__ == "__main__":
    main()
