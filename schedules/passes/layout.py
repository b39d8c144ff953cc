"""Where a stage's elements lie in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import INT64, DType
from cinnlite.ir.expr import Temp
from cinnlite.ir.graph import Reduce, Stage
from cinnlite.ir.index import (
    ONE,
    ZERO,
    IndexOp,
    Poly,
    Size,
    dense_strides,
    maximum,
    minimum,
    poly,
    product,
    total,
    unclamped,
    upper,
)
from cinnlite.ir.stmt import Buffer, Load
from cinnlite.ir.table import Table
from cinnlite.ir.update import Window
from cinnlite.ir.walk import substitute
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.passes.cse import CACHE_LINE
from cinnlite.schedules.placement.regions import Interval, Level, Site, ranges

#: A buffer gets constant extents, even beyond the tensor's own, up to this many elements.
MAX_ROUNDED_UP = 2**20


class Layout(NamedTuple):
    """A complex value lies in its buffer as two adjacent reals."""

    buffers: tuple[Buffer, ...]  # one for each value of the stage
    shape: tuple[Poly, ...]
    strides: tuple[Poly, ...]
    origin: tuple[Poly, ...]
    ring: int | None = None  # an axis that wraps around

    @classmethod
    def of_argument(cls, stage: Stage, definition: Definition, streamed: bool = False) -> Layout:
        name = stage.label or definition.names[stage]
        strides = list(stage.strides if isinstance(stage, Window) else dense_strides(stage.shape))
        for d in stage.strided_axes:
            strides[d] = poly(Temp(INT64, f"{name}_stride{d}"))
        (buffer,) = _buffers(name, stage.dtypes, stage.shape, stage.is_input and not stage.axes)
        buffer = replace(buffer, role="in" if stage.is_input else "out", streamed=streamed)
        if isinstance(stage, Window):
            shift = stage.shift and stage.shift * (1 + stage.dtypes[0].is_complex)
            buffer = replace(buffer, overlaps=stage.overlaps, shift=shift)
        return cls((buffer,), stage.shape, tuple(strides), (ZERO,) * len(strides))

    @classmethod
    def of_table(cls, table: Table, name: str) -> Layout:
        (buffer,) = _buffers(name, table.dtypes, table.shape, may_be_variable=False)
        buffer = replace(buffer, role="in", data=table.data)
        return cls((buffer,), table.shape, dense_strides(table.shape), (ZERO,) * len(table.axes))

    @classmethod
    def of_site(cls, site: Site) -> Layout:
        stage, box = site.plan.stage, list(site.needed)
        d = site.window.axis if site.window else None
        is_ring = d is not None and d < len(box) - 1  # a ring of elements would break up vectors
        if d is not None and not is_ring:
            var, last = site.outer[-1].loop._var, site.outer[-1].stop - 1
            box[d] = Interval(
                substitute(box[d].first, {var: ZERO}), substitute(box[d].last, {var: last})
            )
        shape = _bounded([span.extent for span in box], stage.shape, site.outer, site.facts)
        spaced = [*shape[:-1], *(_padded(n, stage.dtypes[0]) for n in shape[-1:])]
        spaced = spaced if site.outer and product(shape[:-1]) is not ONE else shape
        return cls(
            _buffers(stage.label or site.plan.name, stage.dtypes, spaced),
            tuple(shape),
            _strides(spaced),
            tuple(span.first for span in box),
            d if is_ring else None,
        )

    def offset(self, indices: Sequence[Poly]) -> Poly:
        local = [index - first for index, first in zip(indices, self.origin, strict=True)]
        if self.ring is not None:
            local[self.ring] = indices[self.ring] % self.shape[self.ring]
        return _rejoined(
            total(i * stride for i, stride in zip(local, self.strides, strict=True)), self.shape
        )


def cells(buffer: Buffer, offset: Poly, dtype: DType) -> list[Load]:
    """Where the element at `offset` lies."""
    return [buffer.at(offset * 2 + n) for n in (0, 1)] if dtype.is_complex else [buffer.at(offset)]


def accumulators(site: Site, reduce: Reduce) -> list[list[Load]]:
    """The cells of each running result: one for each iteration of the data loops in the fold."""
    inner = site.data_levels[site.first_reduction :]
    whole = site.plan.unfold(site.plan.stage.shape).extents
    limits = [maximum(whole[level.loop], 0) for level in inner]
    shape = _bounded(
        [level.stop for level in inner], limits, site.outer + site.data_levels, site.facts
    )
    offset = total(
        stride * level.loop._var for stride, level in zip(_strides(shape), inner, strict=True)
    )
    dtypes = [part.dtype for part in reduce.parts]
    name = site.plan.stage.label or site.plan.name
    buffers = zip(_buffers(f"{name}_acc", dtypes, shape), dtypes, strict=True)
    return [cells(buffer, offset, dtype) for buffer, dtype in buffers]


def _bounded(
    extents: Sequence[Poly], limits: Sequence[Poly], levels: Sequence[Level], facts: Facts
) -> list[Poly]:
    """Bounds on `extents` in terms of sizes alone, and constants where those are not wasteful."""
    constants = [facts.greatest(extent) for extent in extents]
    round_up = math.prod(most or 1 for most in constants) <= MAX_ROUNDED_UP
    shape = []
    for extent, limit, most in zip(extents, limits, constants, strict=True):
        if most is not None and round_up:
            shape.append(poly(max(most, 0)))
        else:
            bound = upper(extent, ranges(levels)) if most is None else poly(most)
            known = bound is not None and all(isinstance(var, Size) for var in bound.free)
            shape.append(maximum(minimum(bound, unclamped(limit)), 0) if bound and known else limit)
    return shape


def _buffers(
    name: str, dtypes: Sequence[DType], shape: Sequence[Poly], may_be_variable: bool = True
) -> tuple[Buffer, ...]:
    sizes = (product(shape) * (1 + dtype.is_complex) for dtype in dtypes)
    return tuple(
        Buffer(name, dtype.storage, None if size is ONE and may_be_variable else size)
        for dtype, size in zip(dtypes, sizes, strict=True)
    )


def _padded(length: Poly, dtype: DType) -> Poly:
    """A long row in whole cache lines, so that each row's vectors are aligned."""
    line = CACHE_LINE // dtype.bytes
    return length.ceildiv(line) * line if (length.constant or 0) > 4 * line else length


def _strides(shape: Sequence[Poly]) -> tuple[Poly, ...]:
    return tuple(
        ZERO if n is ONE else stride for n, stride in zip(shape, dense_strides(shape), strict=True)
    )


def _rejoined(offset: Poly, extents: Sequence[Poly]) -> Poly:
    """`offset` with `n * (i // n) + i % n` as `i`, so that a fused loop over dense axes is dense.

    The two differ where `n` is 0, so `n` must be a constant or one of the buffer's `extents`: an
    empty buffer is never addressed.
    """
    for atom in offset.args:
        if isinstance(atom, IndexOp) and atom.name == "mod":
            a, b = atom.operands
            joined = substitute(offset, {atom: a - a // b * b})
            if (b.constant or b in extents) and joined.weight < offset.weight - a.weight:
                return _rejoined(joined, extents)
    return offset
