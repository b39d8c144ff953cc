"""Published models as ONNX files, which are exported from PyTorch once and kept in a folder."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import architectures
from benchmarks.architectures import ARCHITECTURES

TOKENS = 128
TINY = 64, 128, 64, 10  # the widths of a dense network with random weights
HUB = {
    "resnet18": "microsoft/resnet-18",
    "resnet50": "microsoft/resnet-50",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "vit": "google/vit-base-patch16-224",
    "distilgpt2": "distilbert/distilgpt2",
}


def inputs(name: str, batch: int) -> dict[str, Any]:
    """For distilgpt2, those of one step after a prompt."""
    rng = np.random.default_rng(0)
    if name == "tiny":
        return {"x": rng.standard_normal((batch, TINY[0]), "f4")}
    if name == "distilgpt2":
        pasts = {f"past.{n}": rng.standard_normal((batch, 12, 32, 64), "f4") for n in range(12)}
        return {"ids": rng.integers(0, 50_000, (batch, 1))} | pasts
    if name != "minilm":
        return {"pixel_values": rng.standard_normal((batch, 3, 224, 224), "f4")}
    ids = rng.integers(1000, 30_000, (batch, TOKENS))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def feed_for(path: Path, batch: int) -> dict[str, Any]:
    """Those of `architectures.py` have one shape."""
    return (
        dict(np.load(path.with_suffix(".npz")))
        if path.stem in ARCHITECTURES
        else inputs(path.stem, batch)
    )


def exported(name: str, folder: Path) -> Path:
    if (path := folder / f"{name}.onnx").exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    if name in ARCHITECTURES:
        np.savez(path.with_suffix(".npz"), **architectures.export(name, path))
        return path
    if name == "distilgpt2":
        from examples.generate import export

        export(path)
        return path
    import torch
    import transformers

    if name == "tiny":
        layers = [x for ends in pairwise(TINY) for x in (torch.nn.Linear(*ends), torch.nn.ReLU())]
        how = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
        torch.onnx.export(torch.nn.Sequential(*layers[:-1]), (torch.ones(2, TINY[0]),), path, **how)
        return path
    kind = (
        transformers.AutoModel if name == "minilm" else transformers.AutoModelForImageClassification
    )
    feed = inputs(name, 2)

    class First(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = kind.from_pretrained(HUB[name])

        def forward(self, *tensors: Any) -> Any:
            return self.model(**dict(zip(feed, tensors, strict=True)))[0]

    axes = {x: {0: "batch", 1: "tokens"} if name == "minilm" else {0: "batch"} for x in feed}
    tensors = tuple(map(torch.from_numpy, feed.values()))
    how = {"input_names": [*feed], "dynamic_axes": axes, "opset_version": 17, "dynamo": False}
    torch.onnx.export(First().eval(), tensors, partial := path.with_suffix(".part"), **how)
    return partial.rename(path)
