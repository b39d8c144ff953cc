"""A jitted function's result: the tensors in it, and how to make it again from their values."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from enum import Enum
from operator import itemgetter
from typing import Any

import numpy as np

from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.arguments import items_of, rebuilt
from cinnlite.tracing.rows import array
from cinnlite.tracing.trace import refuse
from cinnlite.tracing.traced import Traced, value_of

Maker = Callable[[Any], Any]

_CONSTANTS = int, float, complex, str, bytes, type(None), type, Enum, np.generic, np.dtype


def split(result: Any) -> tuple[Tensor | list[Tensor], Maker | None]:
    """A kernel's outputs, and what makes `result` of the kernel's, unless they are the same."""
    outputs: list[Tensor] = []
    make = _maker(result, outputs, 0)
    if isinstance(make, itemgetter):
        return outputs[0], None
    return outputs or [array(False)], make  # a kernel needs an output


def _maker(value: Any, outputs: list[Tensor], depth: int) -> Maker:
    if type(value) is Traced or isinstance(value, np.ndarray):
        tensor = value_of(value) if type(value) is Traced else array(value)
        pick = itemgetter(len(outputs))
        outputs.append(array(tensor))
        return (lambda values: pick(values).item()) if isinstance(tensor, Scalar) else pick
    if (items := items_of(value, depth)) is not None:
        makers = [_maker(item, outputs, depth + 1) for _, item in items]
        shell = rebuilt(value, [None] * len(makers))
        return lambda values: rebuilt(shell, [make(values) for make in makers])
    if not isinstance(value, _CONSTANTS):
        refuse(
            f"a jitted function cannot return {reprlib.repr(value)}. "
            "Return arrays and numbers, alone or in tuples, lists and dicts."
        )
    return lambda values: value
