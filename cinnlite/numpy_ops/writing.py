"""Writing."""

from __future__ import annotations

from typing import Any

from cinnlite import pe
from cinnlite.lang.tensor import Scalar
from cinnlite.numpy_ops import shapes
from cinnlite.tracing.operands import along, array
from cinnlite.tracing.registry import decline, implements
from cinnlite.tracing.writes import Array, store, trimmed


@implements("copyto")
def copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    is_number = isinstance(src, Scalar | int | float | complex)
    store(dst, src if is_number else trimmed(array(src), dst.tensor.ndim), where, casting)


@implements("fill_diagonal")
def fill_diagonal(a: Array, val: Any) -> None:
    x = a.tensor
    if x.ndim != 2:
        decline()
    diagonal = a.through(shapes.diagonal(x))
    assert diagonal
    values, length = array(val), diagonal.tensor.shape[0]
    if values.ndim:  # they repeat, or are cut short
        values = pe.reshape(values, -1)
        if not isinstance(count := values.shape[0], int) or not isinstance(length, int):
            val = values
        elif not count:
            return
        else:
            val = along(pe.tile(values, [-(-length // count)]), 0, slice(length))
    store(diagonal, val)
