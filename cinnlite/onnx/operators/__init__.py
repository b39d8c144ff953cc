"""ONNX's operators, a family to a file. Importing them fills the table of `registry.py`."""

from cinnlite.onnx.operators import (
    control,
    elementwise,
    indexing,
    layers,
    quantized,
    recurrent,
    reductions,
    sampling,
    shapes,
    windows,
)

__all__ = [
    "control",
    "elementwise",
    "indexing",
    "layers",
    "quantized",
    "recurrent",
    "reductions",
    "sampling",
    "shapes",
    "windows",
]
