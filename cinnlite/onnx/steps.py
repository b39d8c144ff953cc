"""Where a model's steps begin. Each layer of weights is one, with the pointwise operators after it.

Layers that are alike then share their C, and each is scheduled for its own product.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from cinnlite.onnx.layouts import Panels, Rows
from cinnlite.onnx.registry import Operator, Trait
from cinnlite.onnx.values import is_known
from cinnlite.tracing.trace import current


class _Kind(Enum):
    PRODUCT = auto()
    LIGHT = auto()  # by weights that are not packed, as a depthwise convolution's
    OTHER = auto()


class Steps:
    def __init__(self) -> None:
        self._open = _Kind.OTHER

    def note(self, its: Operator, inputs: Sequence[Any]) -> None:
        """An operator is about to be traced."""
        if its.traits & (Trait.POINTWISE | Trait.SHAPE) or all(
            type(x) is not Rows and is_known(x) for x in inputs
        ):
            return
        kind = _Kind.PRODUCT if Trait.PRODUCT in its.traits else _Kind.OTHER
        if its.packs and is_known(inputs[1]) and type(inputs[1]) is not Rows:
            kind = _Kind.PRODUCT if type(inputs[1]) is Panels else _Kind.LIGHT
        if kind is self._open is _Kind.OTHER:
            return
        if (self._open, kind) != (
            _Kind.LIGHT,
            _Kind.PRODUCT,
        ):  # whose tiles can make their own rows
            current().cut()
        self._open = kind
