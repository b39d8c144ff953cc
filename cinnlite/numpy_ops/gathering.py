"""Gathering."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from cinnlite import pe
from cinnlite.lang.tensor import Tensor
from cinnlite.tracing.indexing import common_shape, integers, is_mask, subscript, taken
from cinnlite.tracing.operands import array, replaced
from cinnlite.tracing.registry import implements


@implements("take")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Tensor:
    x = pe.reshape(array(a), -1) if axis is None else array(a)
    d = normalize_axis_index(axis or 0, x.ndim)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"the mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    if is_mask(indices):
        indices = pe.cast(array(indices), int)
    if mode != "raise":
        ids, n = pe.cast(integers(indices), int), x.shape[d]
        indices = ids % n if mode == "wrap" else pe.clip(ids, 0, n - 1)
    return subscript(x, [slice(None)] * d + [indices])


@implements("take_along_axis")
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    x, ids = pe.reshape(array(arr), -1) if axis is None else array(arr), integers(indices)
    d = normalize_axis_index(axis or 0, x.ndim)
    if ids.ndim != x.ndim:
        raise ValueError(f"the array has {x.ndim} axes, and the indices have {ids.ndim}")
    shape = common_shape([pe.full(replaced(x.shape, d, 1), 0), ids])
    x, ids = pe.broadcast_to(x, replaced(shape, d, x.shape[d])), pe.broadcast_to(ids, shape)
    return taken(shape, lambda *at: x[replaced(at, d, ids[at])])
