"""ONNX's operators, a family to a file. Importing them fills the table of `registry.py`."""

from cinnlite.onnx.operators import (
    control,
    convolutions,
    detection,
    elementwise,
    indexing,
    layers,
    products,
    quantized,
    recurrent,
    reductions,
    sampling,
    shapes,
    windows,
)

__all__ = [
    "control",
    "convolutions",
    "detection",
    "elementwise",
    "indexing",
    "layers",
    "products",
    "quantized",
    "recurrent",
    "reductions",
    "sampling",
    "shapes",
    "windows",
]
