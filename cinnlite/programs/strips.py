"""A definition cut down to a strip of rows, and what such a strip touches of each operand.

    for i in range(n):                     for i in range(count):
        y[i] = x[i] + x[i + 2]      ->         y[i] = x[first + i] + x[first + i + 2]

The inputs stay whole. The caller moves each output on to the row `first`.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import Call, CheckedIndex, select, within
from cinnlite.ir.graph import Read, ScanOrScatter, Stage, reduction_of
from cinnlite.ir.index import (
    ONE,
    Axis,
    Poly,
    StripIndex,
    dense_strides,
    lower,
    minimum,
    poly,
    total,
    upper,
)
from cinnlite.ir.node import Node
from cinnlite.ir.update import Window
from cinnlite.ir.walk import find, rewrite, substitute_all
from cinnlite.programs.graph import is_on_sizes, volume

#: A longer reduction wants blocks of its own.
MAX_DEPTH = 32
#: Each strip computes again what is the same for all rows, unless that has more costly elements.
MAX_REPEATED = 64

Bounds = tuple[int, int]


class Reach(NamedTuple):
    """Row `i` touches the elements from `pitch * i + low` to `pitch * i + high`."""

    pitch: int
    low: int
    high: int


class Rows(NamedTuple):
    """How the rows of a definition's outputs depend on the rest of it."""

    extent: int
    #: The rows of each stage that one of them needs, counted from its own number.
    halos: dict[Stage, Bounds]
    #: For each input and output. Of an input, there may be several.
    reaches: dict[Stage, list[Reach]]


def span(stage: Stage) -> Reach:
    """All of an input or an output, as if it were one row."""
    ends = [((n - 1) * s).offset for n, s in zip(stage.shape, strides_of(stage), strict=True)]
    return Reach(0, sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends))


def strides_of(stage: Stage) -> tuple[Poly, ...]:
    return stage.strides if isinstance(stage, Window) else dense_strides(stage.shape)


def is_plain(definition: Definition) -> bool:
    """Whether its shapes are fixed, and nothing in it can fail."""
    stages = definition.inputs + definition.stages
    return (
        all(stage.points.constant for stage in stages)
        and not any(s.args for stage in stages for s in strides_of(stage))
        and all(is_on_sizes(r) for stage in stages for r in stage.requires)
        and not find(CheckedIndex, [value for stage in stages for value in stage.body])
    )


def rows_of(definition: Definition) -> Rows | None:
    """None unless each row of its outputs needs only a few of each stage, at a fixed distance."""
    outputs, whole = definition.outputs, set[Stage]()
    if len({stage.shape[:1] for stage in outputs}) > 1 or outputs[0].shape[:1] in ((), (ONE,)):
        return None
    rows = Rows(outputs[0].shape[0].offset, dict.fromkeys(outputs, (0, 0)), {})
    for stage in reversed(definition.stages):
        reduce, reads = reduction_of(stage.body), find(Read, stage.body)
        if stage not in rows.halos:
            whole.update(read.stage for read in reads)
            if (reduce or find(Call, stage.body)) and stage.points.offset > MAX_REPEATED:
                return None
            continue
        is_deep = stage.points.offset > MAX_DEPTH * volume(stage)
        if stage in whole or is_deep or isinstance(reduce, ScanOrScatter):
            return None
        if reduce and not _is_inside(stage, rows):
            return None
        whole.update(read.stage for read in reads if stage.axes[0] not in read.free)
        own = [stage.read(stage.axes)] * (stage in outputs)
        if not all(_note(read, stage, rows) for read in reads + own if stage.axes[0] in read.free):
            return None
    for stage in whole.intersection(definition.inputs):
        rows.reaches.setdefault(stage, []).append(span(stage))
    return rows if all(rows.halos[stage] == (0, 0) for stage in outputs) else None


def _note(read: Read, reader: Stage, rows: Rows) -> bool:
    """Add what `read` needs to `rows`, if it moves on evenly from row to row."""
    row, (before, after), source = reader.axes[0], rows.halos[reader], read.stage
    is_operand = source.is_input or source is reader
    offset = total(map(Poly.__mul__, read.indices, strides_of(source)))
    index = offset if is_operand else read.indices[0]
    pitch = (index.slope(row) or poly(0)).constant or 0
    rest = index - poly(row) * pitch
    loops = [(axis, axis.extent) for axis in find(Axis, [rest])]
    low, high = (
        None if end is None else end.constant for end in (lower(rest, loops), upper(rest, loops))
    )
    if pitch < 1 or low is None or high is None:
        return False
    low, high = low + before * pitch, high + after * pitch
    if is_operand:
        rows.reaches.setdefault(source, []).append(Reach(pitch, low, high))
        return True
    least, most = rows.halos.get(source, (low, high))
    rows.halos[source] = min(least, low), max(most, high)
    return pitch == 1 and not any(row in other.free for other in read.indices[1:])


def _is_inside(stage: Stage, rows: Rows) -> bool:
    """Whether it has every row that the halos ask for. Those that a guard keeps out, it has not."""
    before, after = rows.halos[stage]
    return before >= 0 and rows.extent + after <= stage.shape[0].offset


def strip_indices(rows: int, most: int) -> tuple[StripIndex, StripIndex]:
    """The first row of a strip, and how many it has."""
    first = StripIndex("first", rows // 2, poly(rows))
    return first, StripIndex("count", min(most, rows), minimum(most, rows - poly(first)) + 1)


def strip_of(definition: Definition, rows: Rows, most: int) -> Definition:
    """It takes `strip_indices` as two more sizes."""
    first, count = strip_indices(rows.extent, most)
    new: dict[Stage, Stage] = {
        x: replace(x, shift=None) for x in definition.inputs if isinstance(x, Window)
    }

    def moved(node: Node) -> Node:
        if not isinstance(node, Read) or node.stage not in new:
            return node
        indices = list(node.indices)
        if node.stage in rows.halos:
            indices[0] -= poly(first) + rows.halos[node.stage][0]
        return new[node.stage].read(indices, node.part)

    for stage in definition.stages:
        axes, body = stage.axes, stage.body
        if stage in rows.halos:
            before, after = rows.halos[stage]
            axes = (Axis(axes[0].name, poly(count) + after - before), *axes[1:])
            row = poly(first) + before + axes[0]
            body = substitute_all(body, {stage.axes[0]: row})
            if not _is_inside(stage, rows):
                body = tuple(map(partial(select, within(row, stage.shape[0]), otherwise=0), body))
        new[stage] = replace(stage, axes=axes, body=rewrite(body, moved))
    inputs, outputs = (
        [new.get(x, x) for x in xs] for xs in (definition.inputs, definition.outputs)
    )
    return Definition([*definition.sizes, first, count, *inputs], outputs)
