"""Models from ONNX files. `load` gives a model that runs as ONNX Runtime's session does."""

from cinnlite.onnx import backend
from cinnlite.onnx.model import Model, load

__all__ = ["Model", "backend", "load"]
