"""Assignment, by NumPy's rules for casting, broadcasting and indexing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.scattering import Combine, scatter
from cinnlite.tracing import indexing
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.operands import array, cast, operand, result_type
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current


class Picked:
    """`a[i]` where `i` is data: a view, though where it lies is not known until the kernel runs."""

    is_c_order = False

    def __init__(self, source: View | Picked, key: Sequence[Any], tensor: Tensor) -> None:
        self._source, self._key = source, key
        self.memory: Memory = source.memory
        self._view, self._seen = View.new(tensor), (source.memory.tensor, current().loops.epoch)

    @property
    def tensor(self) -> Tensor:
        now = self._source.tensor
        seen = self.memory.tensor, current().loops.epoch
        if self._seen[0] is not seen[0] or self._seen[1] != seen[1]:
            self._view, self._seen = View.new(indexing.subscript(now, self._key)), seen
        return self._view.tensor

    def through(
        self, tensor: Tensor, is_flat: bool = False, is_writable: bool = True
    ) -> View | None:
        return self._view.through(tensor) and View.unsure(tensor, [self.memory])

    def write(self, value: Tensor) -> None:
        assign(self._source, self._key, value)


Array = View | Picked


def store(target: Array, value: Any, where: Any = True, casting: Any = "unsafe") -> None:
    """`np.copyto`."""
    old, value = target.tensor, operand(value)
    is_weak = type(value) in (int, float, complex) or (isinstance(value, Scalar) and value._weak)
    given = result_type(value, old.dtype) if is_weak else result_type(value)
    if not np.can_cast(given, old.dtype, casting):
        raise TypeError(f"a value of {given} cannot be written to {old.dtype}")
    new = cast(value, old.dtype)
    if where is not True:
        if array(where).dtype != bool:
            raise TypeError(f"where= takes bools, not {array(where).dtype}")
        new = array(pe.where(array(where), new, old))
    target.write(pe.broadcast_to(new, old.shape))


def assign(target: Array, key: Sequence[Any], value: Any, combine: Combine | None = None) -> None:
    """`target[key] = value`, or with `combine` the `.at` of a ufunc. `value` may be an array."""
    part, ids, start = indexing.located(target.tensor, key)
    window = target if part is target.tensor else target.through(part)
    assert window
    if isinstance(value, View | Picked):
        is_same = isinstance(window, View) and isinstance(value, View) and window.is_same_as(value)
        if is_same and not ids and not combine:
            return  # as at the end of `a[1:] += 1`
        value = value.tensor
    old = window.tensor
    if combine is None:
        rank = old.ndim - len(ids) + max((index.ndim for index in ids.values()), default=0)
        value = trimmed(
            cast(np.array(value, old.dtype) if _is_listed(value) else value, old.dtype), rank
        )
    if ids:
        window.write(scatter(old, ids, array(value), start, combine, what="assignment"))
    else:
        store(window, combine(old, array(value)) if combine else value)  # type: ignore[arg-type]


def store_result(target: Array, result: Any) -> None:
    """The `out=` of what is no ufunc. NumPy would compute in another dtype if that had one."""
    old, new = target.tensor, array(result)
    if new.dtype != old.dtype:
        refuse(f"under cl.jit, out= takes an array of the result's {new.dtype}. Assign to it.")
    if new.ndim != old.ndim or any(
        type(n) is int and n == 1 and m is not n for n, m in zip(new.shape, old.shape, strict=True)
    ):
        raise ValueError(f"out= has shape {old.shape}, and the result has {new.shape}")
    store(target, new)


def _is_listed(value: Any) -> bool:
    """Whether it is a list of numbers, each of which must fit."""
    return isinstance(value, list | tuple) and all(type(x) in (int, float) for x in value)


def trimmed(value: Tensor, rank: int) -> Tensor:
    """Without the leading axes of length 1 that it has too many."""
    return pe.squeeze(value, range(value.ndim - rank)) if value.ndim > rank else value
