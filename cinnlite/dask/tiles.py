"""The definition of one chunk, and the windows of its inputs that it needs.

A chunk's start and length along each split axis are sizes, so one kernel serves every chunk. From
the results back, each stage is cut down to the box that its readers need.

A box may stick out of its tensor, as beside a padded border. That keeps indices plain, and does no
harm: every primitive is total, and the guards still keep those points from being used.
"""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from cinnlite.dask.chunks import Grid, is_split, loops_of
from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import CheckedIndex, Expr
from cinnlite.ir.graph import Read, Reduce, Stage, producers
from cinnlite.ir.index import (
    ZERO,
    Axis,
    Poly,
    Size,
    evaluate,
    lower,
    maximum,
    minimum,
    poly,
    unclamped,
    upper,
)
from cinnlite.ir.node import Node
from cinnlite.ir.walk import find, nodes, postorder, rebuilt, rewrite, substitute_all

Place = tuple[int, ...]  # of a chunk in its grid


class ChunkRange(NamedTuple):
    start: Poly
    stop: Poly


ChunkBox = tuple[ChunkRange, ...]


@dataclasses.dataclass(eq=False)
class Region:
    """A box of a stage. There are several where reads lie far apart, as in `x + x.T`."""

    stage: Stage
    box: ChunkBox
    #: For each read, the region that serves it and the axes along which its index is a guess.
    sources: dict[Read, tuple[Region, list[int]]] = dataclasses.field(default_factory=dict)

    def at(self, sizes: Mapping[Node, int]) -> list[range]:
        return [range(evaluate(start, sizes), evaluate(stop, sizes)) for start, stop in self.box]

    def volume(self, sizes: Mapping[Node, int]) -> int:
        return math.prod(map(len, self.at(sizes)))


class Tile:
    """`roots` on a chunk of `grid`, which has their own axes and perhaps those that they reduce."""

    def __init__(self, roots: Sequence[Stage], grid: Grid) -> None:
        self.grid, self.roots = grid, roots
        self._sizes = {
            d: (Size(f"start{d}", 0), Size(f"length{d}", 1 << _longest(edges).bit_length() - 1))
            for d, edges in enumerate(grid)
            if is_split(edges)
        }
        box = [ChunkRange(ZERO, poly(edges[-1])) for edges in grid]
        for d, (start, length) in self._sizes.items():
            box[d] = ChunkRange(poly(start), poly(start) + length)
        self._corners = [self.sizes(at) for at in product(*({0, len(e) - 2} for e in grid))]
        self._results = [Region(root, tuple(box)) for root in roots]
        self._regions = defaultdict(list, {region.stage: [region] for region in self._results})
        #: Each region over its box, still reading whole tensors. Readers come first.
        self._moved: dict[Region, Stage] = {}
        for stage in reversed(postorder(roots, lambda stage: producers(stage.body))):
            for region in self._regions[stage]:
                self._move(region)
        self.windows = [region for region in self._moved if region.stage.is_input]

    def sizes(self, place: Place) -> dict[Node, int]:
        """The kernel's first arguments, for the chunk at `place`."""
        values: dict[Node, int] = {}
        for d, (start, length) in self._sizes.items():
            low, high = self.grid[d][place[d] : place[d] + 2]
            values |= {start: low, length: high - low}
        return values

    def largest(self, window: Region) -> int:
        """About how many bytes a window has at most."""
        lengths: dict[Node, int] = {
            length: _longest(self.grid[d]) for d, (_, length) in self._sizes.items()
        }
        volume = max(window.volume({**sizes, **lengths}) for sizes in self._corners)
        return volume * window.stage.dtypes[0].bytes

    def definition(self) -> Definition:
        """It takes the sizes and then the windows, and gives each value of each root."""
        made: dict[Region, Stage] = {}
        for region, stage in reversed(self._moved.items()):
            new: dict[Node, Any] = {}
            for node in nodes(stage.body):
                new[node] = rebuilt(node, [new[arg] for arg in node.args])
                if isinstance(node, Read):
                    source, guessed = region.sources[node]
                    indices = _inside(new[node], source.box, guessed)
                    new[node] = made[source].read(indices, node.part)
            made[region] = dataclasses.replace(stage, body=tuple(new[e] for e in stage.body))
        sizes = [size for pair in self._sizes.values() for size in pair]
        outputs = [part for region in self._results for part in made[region].one_for_each_value()]
        return Definition([*sizes, *(made[window] for window in self.windows)], outputs)

    def _move(self, region: Region) -> None:
        """Put a region over its box, and ask for what it reads."""
        ranges = dict(zip(loops_of(region.stage), region.box, strict=False))
        axes = {a: Axis(a.name, maximum(stop - start, 0)) for a, (start, stop) in ranges.items()}
        places = {axis: bounds.start + axes[axis] for axis, bounds in ranges.items()}
        stage = self._moved[region] = over(region.stage, axes, places)
        loops = [(axis, unclamped(axis.extent)) for axis in loops_of(stage)]
        roaming = {
            axes[axis] for axis, bounds in ranges.items() if not _is_within(bounds, axis.extent)
        }
        for read in find(Read, stage.body):
            box, guessed = [], []
            for d, (index, extent) in enumerate(zip(read.indices, read.stage.shape, strict=True)):
                low, high = lower(index, loops), upper(index, loops)
                roams = not roaming.isdisjoint(index.free)
                if low is None or high is None or find(Expr, [index]):
                    box.append(ChunkRange(ZERO, extent))
                    guessed += [d] * (roams and not isinstance(index.atom, CheckedIndex))
                elif roams:
                    box.append(ChunkRange(low, high + 1))
                else:
                    box.append(ChunkRange(maximum(low, 0), minimum(high + 1, extent)))
            region.sources[read] = self._holding(Region(read.stage, tuple(box))), guessed

    def _holding(self, wanted: Region) -> Region:
        """A region that holds `wanted`: one that can grow to at little cost, or else itself."""
        for region in self._regions[wanted.stage]:
            if region.box == wanted.box:
                return region
            pairs = zip(region.box, wanted.box, strict=False)
            box = tuple(ChunkRange(minimum(a, c), maximum(b, d)) for (a, b), (c, d) in pairs)
            if region not in self._results and all(
                Region(region.stage, box).volume(at) <= region.volume(at) + wanted.volume(at)
                for at in self._corners
            ):
                region.box = box
                return region
        self._regions[wanted.stage].append(wanted)
        return wanted


def over(stage: Stage, axes: Mapping[Axis, Axis], values: Mapping[Any, Node]) -> Stage:
    """`stage` with `values` in its body, and other `axes` for its loops. It requires nothing."""

    def rule(node: Any) -> Any:
        if not isinstance(node, Reduce):
            return node
        fields = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        fields["axes"] = tuple(axes.get(k, k) for k in node.axes)
        return type(node)(*fields.values())

    own, body = tuple(axes[a] for a in stage.axes), substitute_all(stage.body, values)
    return Stage(stage.name, own, stage.dtypes, rewrite(body, rule), stage.line, stage.named)


def _longest(edges: Sequence[int]) -> int:
    return max(map(int.__sub__, edges[1:], edges))


def _is_within(bounds: ChunkRange, extent: Poly) -> bool:
    return (
        not bounds.start.args and bounds.start.offset >= 0 and (extent - bounds.stop).is_nonnegative
    )


def _inside(read: Read, box: ChunkBox, guessed: Sequence[int]) -> list[Poly]:
    """The indices of `read` in `box`. One with no known bounds is kept within its tensor."""
    return [
        (maximum(minimum(index, extent - 1), 0) if d in guessed else index) - bounds.start
        for d, (index, extent, bounds) in enumerate(
            zip(read.indices, read.stage.shape, box, strict=False)
        )
    ]
