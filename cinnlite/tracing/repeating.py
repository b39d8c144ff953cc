"""Operations that are many of another, in a graph that does not grow with their number."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from cinnlite import pe
from cinnlite.errors import user_line
from cinnlite.ir.expr import TRUE
from cinnlite.ir.graph import next_serial
from cinnlite.ir.index import ZERO, LoopIndex, Poly, dense_strides, poly, total
from cinnlite.ir.update import Entry, Recurrence, updated
from cinnlite.lang.compute import as_tensor
from cinnlite.lang.convert import as_extent, weak
from cinnlite.lang.tensor import Tensor
from cinnlite.programs.loops import close
from cinnlite.programs.raising import Carry
from cinnlite.tracing.trace import current, spend

#: Up to this many are written out.
FEW = 32


def repeated(value: Tensor, trips: Any, step: Callable[[Tensor, Any], Any]) -> Tensor:
    """`for k in range(trips): value = step(value, k)`, where a step keeps its shape and dtype."""
    if isinstance(trips, int) and (trips <= FEW or current().assumptions.unrolls_all):
        spend(trips)
        for k in range(trips):
            value = as_tensor(step(value, k))
        return value
    loop, first = Recurrence(LoopIndex.over("k", as_extent(trips)), user_line()), value._stage
    begin = next_serial()
    entry = Entry(first.name, first.axes, first.dtypes, (), loop.line, loop=loop, initial=first)
    final = as_tensor(step(Tensor(entry), weak(poly(loop.counter))))._stage
    (last,) = close(loop, begin, [Carry(entry, first, final, False)], {}, lambda x: x is TRUE)
    return Tensor(last)


def joined(parts: Sequence[Tensor], axis: int | None) -> Tensor:
    """`pe.concatenate`. Many parts are written a few at a time, in steps that can share their C."""
    whole = pe.concatenate(parts, axis)
    if len(parts) <= FEW or axis is None or current().assumptions.unrolls_all:
        return whole
    result, start, axis = pe.full(whole.shape, 0, whole.dtype)._stage, ZERO, axis % whole.ndim
    for at in range(0, len(parts), FEW // 4):
        value = as_tensor(pe.cast(pe.concatenate(parts[at : at + FEW // 4], axis), whole.dtype))
        axes = value._stage.axes
        indices = [poly(a) + (start if d == axis else 0) for d, a in enumerate(axes)]
        offset = total(map(Poly.__mul__, indices, dense_strides(result.shape)))
        if all(a.extent is not ZERO for a in axes):
            requires = whole._stage.requires
            result = updated(result.read(indices), offset, value._stage, user_line(), requires)
        start += axes[axis].extent
    return Tensor(result)
