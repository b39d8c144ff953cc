"""Which stages become Dask arrays of their own. Others are fused into the chunks that read them."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import format_bytes, parse_bytes

from cinnlite.dask.chunks import Edges, Grid, follow, is_split, loops_of, whole, wraps
from cinnlite.dask.tasks import arrays_of, edges_of
from cinnlite.dask.tiles import Region, Tile, over
from cinnlite.driver import Compilation
from cinnlite.errors import ArgumentError, Error, ShapeError, user_line
from cinnlite.ir.definition import Definition
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import FALSE, Expr, index_value
from cinnlite.ir.graph import (
    Read,
    Reduce,
    Scan,
    ScanOrScatter,
    Scatter,
    Stage,
    filled_axes,
    reduction_of,
)
from cinnlite.ir.index import Axis, Poly, poly
from cinnlite.ir.node import Node
from cinnlite.ir.program import Program
from cinnlite.ir.sizes import concrete
from cinnlite.ir.walk import find, rewrite, substitute, substitute_all
from cinnlite.lang.compute import new_axes
from cinnlite.runtime.arguments import Sizes
from cinnlite.runtime.kernel import Kernel
from cinnlite.schedules.analysis import proofs

#: How many partial results one task combines.
FAN_IN = 8
#: A window may be this many times the largest chunk of its array, or Dask's `array.chunk-size`.
MAX_GROWTH = 4

StageValue = tuple[Stage, int]  # a stage, and which of its values


class Planner:
    def __init__(self, compilation: Compilation) -> None:
        if da.Array is not da.core.Array:  # its arrays have no public way to take a graph of tasks
            raise ArgumentError(
                f"{user_line()}: apply does not work under Dask's array.query-planning. Turn that "
                "off before dask.array is imported, as with DASK_ARRAY__QUERY_PLANNING=False."
            )
        self._compilation = compilation
        self._arrays: dict[Stage, da.Array] = {}  # by the input that stands for each
        self._grids: dict[Stage, Grid] = {}

    def results(self, sources: Mapping[Stage, Any], sizes: Sizes) -> list[da.Array]:
        """The outputs, given a Dask or NumPy array for each input."""
        definition, name = self._compilation.program.interface, self._compilation.name
        fixed = _at_sizes(
            definition, sizes, f"in a call of {name}{f' with {sizes}' * bool(str(sizes))}"
        )
        tables: dict[Stage, Any] = {
            table: np.frombuffer(table.data, table.dtypes[0].numpy).reshape(_shape(table))
            for table in definition.tables
        }
        homes: dict[Stage, list[StageValue]] = {}
        for stage, array in {**sources, **tables}.items():
            if not isinstance(array, da.Array):
                array = da.from_array(array, chunks=-1)
            homes[fixed[stage]] = [(self._input(fixed[stage], array), 0)]
        for stage in definition.stages:
            homes[fixed[stage]] = self._add(_reading(fixed[stage], homes))
        checks = []
        for stage, (_, error, message, _) in definition.checks.items():
            (is_wrong,) = self._computed([homes[fixed[stage]][0][0]])
            problem = error(f"{message}, in a call of {name}.")
            checks.append(is_wrong.map_blocks(_raise_if, problem, meta=is_wrong._meta))
        outputs = [homes[fixed[stage]][0][0] for stage in definition.outputs]
        alike = defaultdict[Grid, list[Stage]](list)  # which share a kernel, and so their work
        for stage in outputs:
            alike[self._grids[stage]].append(stage)
        arrays: dict[Stage, da.Array] = {}
        for stages in alike.values():
            arrays.update(zip(stages, self._computed(stages, checks), strict=True))
        return [arrays[stage] for stage in outputs]

    def _input(self, like: Stage, array: da.Array, part: int = 0) -> Stage:
        axes = new_axes([poly(int(n)) for n in array.shape])
        stage = Stage(like.name, axes, (like.dtypes[part],), (), like.line, like.named)
        self._arrays[stage] = array
        self._grids[stage] = tuple(
            (0, *sorted(set(e) - {0, e[-1]}), e[-1]) for e in edges_of(array)
        )
        return stage

    def _add(self, stage: Stage) -> list[StageValue]:
        """Where the values of `stage` are to be read."""
        stage = dataclasses.replace(stage, body=rewrite(stage.body, self._unwrapped))
        grid, rank = follow(stage, self._grids), len(stage.axes)
        reduce = reduction_of(stage.body)
        while reduce and _can_be_split(reduce) and any(map(is_split, grid[rank:])):
            stage = self._combining(stage, reduce, grid)
            reduce = reduction_of(stage.body)
            groups = [(*range(0, n, FAN_IN), n) for _, n in map(whole, loops_of(stage)[rank:])]
            grid = (*follow(stage, self._grids)[:rank], *groups)
        self._grids[stage] = grid[:rank]
        if isinstance(reduce, ScanOrScatter) or any(map(is_split, grid[rank:])):
            arrays = self._computed([stage])  # once, rather than for each chunk that reads it
            return [(self._input(stage, array, part), 0) for part, array in enumerate(arrays)]
        return [(stage, part) for part in range(len(stage.dtypes))]

    def _combining(self, stage: Stage, reduce: Reduce, grid: Grid) -> Stage:
        """`stage` as a fold of partial results: one for each chunk of what it reduces."""
        reducer, partial = reduce.reducer, reduce
        if isinstance(reduce, Scatter):
            partial = reduce.rebuild([*reducer.initial, *reduce.args[len(reduce.start) :]])
        dtypes = tuple(part.dtype for part in partial.parts)
        first = dataclasses.replace(stage, dtypes=dtypes, body=partial.parts)
        arrays = self._tiled([first], grid)
        counts = arrays[0].shape[len(stage.axes) :]
        across = tuple(Axis("chunk", poly(int(count))) for count in counts)
        items = [self._input(first, a, n).read(stage.axes + across) for n, a in enumerate(arrays)]
        totals = Reduce(reducer, tuple(items), across, ()).parts
        if isinstance(reduce, Scatter):
            operands = zip(reducer.state + reducer.item, reduce.start + totals, strict=True)
            totals = substitute_all(reducer.combined, dict(operands))
        body = substitute_all(stage.body, dict(zip(reduce.parts, totals, strict=True)))
        return dataclasses.replace(stage, body=body)

    def _unwrapped(self, read: Node) -> Node:
        """An index that wraps, as at a periodic or mirrored border, has no useful bounds.

        Along a split axis, Dask takes the elements in that order, and they are read plainly.
        """
        for d in range(len(read.args)) if isinstance(read, Read) else ():
            assert isinstance(read, Read)
            index, axes = read.indices[d], find(Axis, [read.indices[d]])
            is_alone = len(axes) == 1 == sum(axes[0] in other.free for other in read.indices)
            is_plain = is_alone and not find(Expr, [index]) and axes[0].extent.offset
            if is_plain and wraps(index) and is_split(self._grids[read.stage][d]):
                array = self._computed([read.stage])[read.part]
                array = array.rechunk({d: tuple(filter(None, array.chunks[d]))})  # or take fails
                order = self._values(index, axes[0]).clip(0, array.shape[d] - 1)
                taken = self._input(read.stage, da.take(array, order, d), read.part)
                read = taken.read([*read.indices[:d], axes[0], *read.indices[d + 1 :]])
        return read

    def _values(self, index: Poly, axis: Axis) -> Any:
        stage = Stage("index", (axis,), (INT64,), (index_value(index),), "")
        target = self._compilation.target
        return Kernel(Compilation(Program.of(Definition([], [stage])), "index", target))()

    def _computed(self, stages: Sequence[Stage], checks: Sequence[da.Array] = ()) -> list[da.Array]:
        """An array for each value of `stages`, which have one grid."""
        if len(stages) == 1 and stages[0].is_input and not checks:
            return [self._arrays[stages[0]]]
        roots = [_copy(stage) if stage.is_input else stage for stage in stages]
        return self._tiled(roots, self._grids[stages[0]], checks)

    def _tiled(
        self, roots: Sequence[Stage], grid: Grid, checks: Sequence[da.Array] = ()
    ) -> list[da.Array]:
        """Where a chunk needs too much, as when an axis is read whole, others are cut finer."""
        tile, filled = Tile(roots, grid), filled_axes(roots[0].body)
        while (excess := self._excess(tile)) > 1:
            finer = [
                Tile(roots, (*tile.grid[:d], _halved(edges), *tile.grid[d + 1 :]))
                for d, edges in enumerate(tile.grid)
                if d not in filled
            ]
            best = min(finer, key=self._demand, default=tile)
            if self._demand(best) > 0.95 * self._demand(tile):
                raise self._refusal(tile, excess)
            tile = best
        return arrays_of(tile, self._compilation, self._arrays, checks)

    def _fraction(self, tile: Tile, window: Region) -> float:
        """The size of a window, as a fraction of what it may have."""
        array = self._arrays[window.stage]
        chunk = math.prod(array.chunksize) * array.itemsize
        limit = max(MAX_GROWTH * chunk, parse_bytes(dask.config.get("array.chunk-size")))
        return float(tile.largest(window) / limit)

    def _excess(self, tile: Tile) -> float:
        return max((self._fraction(tile, window) for window in tile.windows), default=0)

    def _demand(self, tile: Tile) -> float:
        return sum(max(self._fraction(tile, window) - 0.5, 0) for window in tile.windows)

    def _refusal(self, tile: Tile, excess: float) -> Error:
        window = next(w for w in tile.windows if self._fraction(tile, w) == excess)
        root, size = tile.roots[0], format_bytes(tile.largest(window))
        match reduction_of(root.body):
            case Scan():
                reason = "a scan takes its axis in order"
            case Scatter(reducer=reducer) if not reducer.commutative:
                reason = "a scatter writes in order, unless it adds integers"
            case Scatter():
                reason = "a scatter can write anywhere along its axis"
            case Reduce(reducer=reducer) if not reducer.commutative:
                reason = "its reducer folds in order, unless it is given commutative=True"
            case _:
                reason = "its indices come from data, or range over a whole axis"
        return ShapeError(
            f"{root.line}: {root.name!r} cannot be chunked, as {reason}: one task would need "
            f"{size} of {window.stage.name!r}. If a worker can hold that, rechunk the array into "
            "one chunk, or raise Dask's array.chunk-size."
        )


def _at_sizes(definition: Definition, sizes: Sizes, when: str) -> dict[Stage, Stage]:
    """Each stage with numbers for its sizes. This raises what a call at those sizes would."""
    values = {size: poly(n) for size, n in sizes.values.items()}
    for condition, error, message, _ in definition.requirements:
        if substitute(condition, values) is FALSE:
            raise error(f"{message}, {when}.")
    homes: dict[Stage, list[StageValue]] = {}
    for stage, name in definition.names.items():
        axes = {a: Axis(a.name, substitute(a.extent, values)) for a in loops_of(stage)}
        fixed = _reading(over(stage, axes, {**values, **axes}), homes)
        fixed = dataclasses.replace(fixed, name=name)
        homes[stage] = [(fixed, part) for part in range(len(stage.dtypes))]
    stages = {stage: home[0][0] for stage, home in homes.items()}
    inputs = [stages[stage] for stage in definition.inputs + definition.tables]
    if any(proofs.checks(Definition(inputs, [stages[stage] for stage in definition.roots]))):
        raise ShapeError(
            f"a read cannot be proved in bounds {when}, so it cannot be chunked. "
            "Keep its index in range with %, or with pe.minimum and pe.maximum."
        )
    return stages


def _reading(stage: Stage, homes: Mapping[Stage, Sequence[StageValue]]) -> Stage:
    def rule(node: Any) -> Any:
        if not isinstance(node, Read):
            return node
        source, part = homes[node.stage][node.part]
        return source.read(node.indices, part)

    return dataclasses.replace(stage, body=rewrite(stage.body, rule))


def _can_be_split(reduce: Reduce) -> bool:
    return reduce.reducer.commutative and not isinstance(reduce, Scan)


def _copy(stage: Stage) -> Stage:
    axes = new_axes(stage.shape)
    return dataclasses.replace(stage, axes=axes, body=(stage.read(axes),))


def _shape(stage: Stage) -> tuple[int, ...]:
    return concrete(stage.shape, {})


def _halved(edges: Edges) -> Edges:
    """With the longer chunks cut in two."""
    longest = max(high - low for low, high in pairwise(edges))
    middles = [
        (low + high) // 2 for low, high in pairwise(edges) if high - low > max(longest // 2, 1)
    ]
    return tuple(sorted([*edges, *middles]))


def _raise_if(is_wrong: Any, error: Error) -> Any:
    if is_wrong:
        raise error
    return is_wrong
