"""Where a mask is set. A result whose shape a mask decides is a gather by them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import user_line
from cinnlite.ir.control import Binding
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import CheckedIndex
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import Measured, greatest, likely, poly, product
from cinnlite.ir.routine import Routine
from cinnlite.lang.compute import as_tensor, new_axes
from cinnlite.lang.tensor import Tensor
from cinnlite.pe.scattering import scatter
from cinnlite.programs.graph import are_equal
from cinnlite.tracing.checks import emit
from cinnlite.tracing.externs import extern
from cinnlite.tracing.trace import current

_POSITIONS = Routine("np.flatnonzero", native="positions", is_threaded=True)


def positions(mask: Tensor) -> Tensor:
    """`np.flatnonzero(mask)`, which nothing may write to. Equal masks give the same tensor."""
    trace = current()
    scope = trace.loops.epoch, *trace.loops.open, *trace.loops.regions
    for its_scope, other, found in trace.positions[-16:]:
        if its_scope == scope and are_equal(other._stage, mask._stage):
            return found
    size, ones = product(mask._stage.shape), as_tensor(pe.cast(mask, np.uint8))
    count = Measured("count", likely(size, 4096) // 2, greatest(size) + 1)
    emit(Binding, pe.cast(pe.reduce_sum(ones), int)._stage, is_barrier=False, variable=count)
    (found,) = extern(_POSITIONS, [size], [ones], [([poly(count)], int)])
    trace.held.add(found._stage)
    trace.positions.append((scope, mask, found))
    return found


def nonzero(mask: Tensor) -> list[Tensor]:
    flat: Any = positions(mask)
    rows = [math.prod(mask.shape[d + 1 :]) for d in range(mask.ndim)]
    along = [flat if d == mask.ndim - 1 else flat // row for d, row in enumerate(rows)]
    return [x if not d else x - along[d - 1] * mask.shape[d] for d, x in enumerate(along)]


def compressed(x: Tensor, mask: Tensor) -> Tensor:
    """`x[mask]`."""
    rows = (
        x
        if mask.ndim == 1
        else pe.reshape(x, (math.prod(x.shape[: mask.ndim]), *x.shape[mask.ndim :]))
    )
    picked = gathered(rows, positions(mask))
    return (
        Tensor(replace(picked._stage, requires=mask._stage.requires))
        if mask._stage.requires
        else picked
    )


def gathered(x: Tensor, ids: Tensor) -> Tensor:
    """`x[ids]`, for indices that are sure to be in range, and so need no pass to check them."""
    source, given = x._stage, ids._stage
    axes, rank = new_axes(given.shape + source.shape[1:]), ids.ndim
    index = CheckedIndex(INT64, given.read(axes[:rank]), source.shape[0])
    return Tensor(
        Stage("take", axes, source.dtypes, (source.read([index, *axes[rank:]]),), user_line())
    )


def scattered(x: Tensor, places: Sequence[Tensor], values: Any, combine: Any = None) -> Tensor:
    """`ufunc.at` on a copy of `x`, for such indices."""
    made = scatter(x, dict(enumerate(places)), values, 0, combine)._stage
    return Tensor(replace(made, requires=()))
