"""A jitted function's result: the tensors in it, and how to make it again from their values."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from cinnlite.ir.update import Update
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.arguments import items_of, rebuilt
from cinnlite.tracing.rows import array
from cinnlite.tracing.selection import Selection
from cinnlite.tracing.trace import StandIn, current, refuse
from cinnlite.tracing.traced import Traced, value_of

#: It takes the kernel's results and the call's inputs.
Maker = Callable[[Any, Sequence[Any]], Any]

_CONSTANTS = int, float, complex, str, bytes, type(None), type, Enum, np.generic, np.dtype


def split(result: Any) -> tuple[list[Tensor], Maker | None]:
    """A kernel's outputs, and what makes `result` of them, unless it is the one output."""
    outputs: list[Tensor] = []
    make = _maker(result, outputs, 0)
    return outputs, None if isinstance(make, _Output) else make


@dataclass
class _Output:
    number: int

    def __call__(self, values: Any, inputs: Sequence[Any], /) -> Any:
        return values[self.number]


def _maker(value: Any, outputs: list[Tensor], depth: int) -> Maker:
    value = value._now() if isinstance(value, StandIn) else value
    if given := current().arrays.get(id(value)):
        _, number, axes = given
        if isinstance(current().memories[number].tensor._stage, Update):  # the caller's own array
            return lambda _, inputs: inputs[number].transpose(axes) if axes else inputs[number]
    if type(value) in (Traced, Selection) or isinstance(value, np.ndarray):
        tensor = value_of(value) if type(value) is Traced else array(np.asanyarray(value))
        pick: Maker = _Output(len(outputs))
        outputs.append(array(tensor))
        return (
            (lambda *given: np.asarray(pick(*given)).item()) if isinstance(tensor, Scalar) else pick
        )
    if (items := items_of(value, depth)) is not None:
        makers = [_maker(item, outputs, depth + 1) for _, item in items]
        shell = rebuilt(value, [None] * len(makers))
        return lambda *given: rebuilt(shell, [make(*given) for make in makers])
    if not isinstance(value, _CONSTANTS):
        refuse(
            f"a jitted function cannot return {reprlib.repr(value)}. "
            "Return arrays and numbers, alone or in tuples, lists and dicts."
        )
    return lambda *given: value
