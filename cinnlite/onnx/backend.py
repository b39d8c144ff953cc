"""The interface that `onnx.backend.test` runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from onnx.backend.base import BackendRep

from cinnlite.errors import ArgumentError
from cinnlite.onnx.model import Model, load


class _Prepared(BackendRep):
    def __init__(self, model: Model) -> None:
        self._model = model

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            given = inputs if isinstance(inputs, list | tuple) else [inputs]
            inputs = self._model._feed(given, {})
        return tuple(self._model.run(None, inputs))


def supports_device(device: str) -> bool:
    return device == "CPU"


def prepare(model: Any, device: str = "CPU", **options: Any) -> BackendRep:
    if not supports_device(device):
        raise ArgumentError(f"cinnlite runs on the device 'CPU', not on {device!r}.")
    return _Prepared(load(model))


def run_model(model: Any, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device).run(inputs)
