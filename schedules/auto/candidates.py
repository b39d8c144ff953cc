"""The candidate schedules of a stage, from the best to the worst by the cost model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import product
from operator import itemgetter
from typing import TypeVar

from cinnlite.ir.graph import Read
from cinnlite.ir.index import Axis, greatest
from cinnlite.schedules.auto.accesses import SHORT, Accesses
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.auto.model import Blocking, BlockingModel, Packing, Tile, TileModel

T = TypeVar("T")

MAX_CODE = 320  # operations in a tile
#: How many floats are added in a row, as steps of a block or as subtotals. It bounds the error.
LONGEST_SUM = 2048
#: The most bytes of an operand that all tasks share, and of what each task keeps.
MAX_SHARED, MAX_OWN = 2**23, 2**21
MANY_TASKS = 64
MANY_TILES = 16  # of rows, that a task has room for if their number is not known


class Candidates:
    """`lanes` leaves that axis no choice. A stage that `is_root` makes tasks for threads."""

    def __init__(
        self, accesses: Accesses, choices: Choices, is_root: bool, lanes: Axis | None = None
    ) -> None:
        self.accesses, self.choices, self.is_root = accesses, choices, is_root
        self._blockings: dict[tuple[bool, int], Blocking] = {}
        axes = [*accesses.folded * accesses.may_reorder, *accesses.data]
        axes = [axis for axis in axes if accesses.panel(axis)] or axes
        self._axes = [lanes] if lanes else [a for a in reversed(axes) if accesses.extents[a] > 1]

    @cached_property
    def tiles(self) -> list[tuple[float, Tile]]:
        """Among equals, the lanes go to the innermost axis."""
        return sorted((x for a in self._axes for x in self.tiles_along(a)), key=itemgetter(0))

    @cached_property
    def tile(self) -> Tile | None:
        """None if it has but one point."""
        return _ranked(self.tiles, self.choices.tile) if self._axes else None

    def keep(self, tile: Tile) -> None:
        """Take the tile of a whole contraction, if this is a region that was cut for it."""
        extents, width = self.accesses.extents, tile.vectors * self.accesses.lanes
        has_rows = tile.rows and extents[tile.rows] % tile.height == 0
        if has_rows and tile.lanes in self._axes and extents[tile.lanes] % width == 0:
            self.tile = tile

    @property
    def lanes(self) -> Axis | None:
        return self.tile and self.tile.lanes

    @property
    def partner(self) -> Axis | None:
        """If the stage is a contraction, the axis that runs down the rows of its tiles."""
        tile = self.tile
        return tile.rows if tile and self.accesses.contracts(tile.lanes, tile.rows) else None

    def vectors(self, lanes: Axis, extent: int) -> int:
        """How many to interleave, where the lanes have come to a loop of `extent`."""
        return _ranked(sorted(self.tiles_along(lanes, extent), key=itemgetter(0)), 0).vectors

    def tiles_along(self, lanes: Axis, extent: int = 0) -> Iterator[tuple[float, Tile]]:
        accesses = self.accesses
        rows, heights = (None, [1]) if extent else self._rows(lanes)
        model = TileModel(accesses, lanes, rows, extent)
        count = -(-model.extent // accesses.lanes)
        long = [] if lanes in accesses.folded else [6, 8] if accesses.folded else [6]
        most = max(1, min(count, MAX_CODE // model.size))
        widths = [n for n in (1, 2, 3, 4, *long) if n <= most]
        if panel := accesses.panel(lanes):
            widths = [panel]
        elif model.is_contraction and rows:  # the tiles of every region must meet the same panels
            widths = [n for n in widths[:4] if accesses.is_whole(lanes) or count % n == 0]
        elif not accesses.folded and count > 2:
            widths = widths[1:] or widths
        for vectors, height in product(widths, heights):
            is_small = model.size * vectors * height <= MAX_CODE and model.fits(vectors, height)
            if is_small or (vectors, height) == (widths[0], heights[0]):
                own = rows if height > 1 or model.is_contraction else None
                yield model.cycles(vectors, height), Tile(lanes, vectors, own, height)

    def _rows(self, lanes: Axis) -> tuple[Axis | None, Sequence[int]]:
        """The axis that may be unrolled and jammed, and how many of its steps."""
        accesses = self.accesses
        partners = [axis for axis in accesses.data if accesses.contracts(lanes, axis)]
        if partners:
            return partners[-1], range(1, min(8, accesses.extents[partners[-1]]) + 1)
        if channel := accesses.channel(lanes):
            return channel, [accesses.extents[channel]]
        before = accesses.data[: (*accesses.data, lanes).index(lanes)]
        if not before or accesses.extents[rows := before[-1]] < SHORT:
            return None, [1]
        if lanes in accesses.folded:  # rows that share an operand, and have no producers
            shared = [read for read in accesses.reads if rows not in read.free]
            is_lone = all(read.stage.is_input or read in shared for read in accesses.reads)
            may_jam = is_lone and any(lanes in read.free for read in shared)
        else:  # rows too short to hide a chain's latency
            is_short = accesses.extents[lanes] <= 2 * accesses.lanes and accesses.operations >= 8
            may_jam = is_short and not accesses.folded and lanes is accesses.data[-1]
        return (rows, [1, 2, 4]) if may_jam else (None, [1])

    @cached_property
    def model(self) -> BlockingModel:
        assert self.tile
        return BlockingModel(self.accesses, self.tile, self.is_root)

    @cached_property
    def _cycles(self) -> Callable[[Blocking], float]:
        return cache(self.model.cycles)

    @cached_property
    def may_share(self) -> bool:
        """Whether a contraction's operands are small enough to be packed whole, at every size."""
        model = self.model
        reads = [model.right, *[model.left] * model.left_is_across]
        return model.is_in_panels or all(self._most_bytes(read) <= MAX_SHARED for read in reads)

    def _most_bytes(self, read: Read) -> float:
        """Of one of a batch, if that has tasks enough by itself."""
        accesses, tile = self.accesses, self.model.tile
        batch = [a for a in accesses.data if a not in (tile.lanes, tile.rows)]
        count = math.prod(accesses.typical(axis.extent) for axis in batch)
        extents = (
            greatest(extent).constant or math.inf
            for extent, index in zip(read.stage.shape, read.indices, strict=True)
            if count < MANY_TASKS or index.atom not in batch
        )
        return math.prod(extents) * read.dtype.bytes

    def blockings(self, may_part: bool = False, rows: int = 0) -> list[tuple[float, Blocking]]:
        """Given `rows`, each task has so many, and all the columns."""
        model, found = self.model, dict[Blocking, None]()
        tiles, size = -(-model.columns // model.width), model.right.dtype.bytes
        groups = {_evenly(tiles, 1 << n) * model.width for n in range(8)}
        groups = {model.width} if model.makes_panels else groups
        packings = [Packing.NONE] * model.is_dense + [Packing.OWN]
        packings += [Packing.SHARED] * self.may_share
        packings = [Packing.NONE] if model.is_in_panels else packings
        counts = (1, 2, 8, 16, MANY_TASKS, 2 * MANY_TASKS) if self.is_root and not rows else (1,)
        counts = (1,) if model.makes_panels else counts
        least = model.tile.height * (MANY_TILES if model.is_in_panels and model.may_grow else 1)
        for columns, count in product(sorted(groups), counts):
            wanted = -(-count // (model.batch * -(-model.columns // columns)))
            most = MAX_OWN // (columns * self.accesses.write.dtype.bytes)
            for parts in {1, min(wanted, model.depth // 256) or 1 if may_part else 1}:
                down = max(-(-wanted // parts), -(-model.rows // most) if self.is_root else 1)
                height = model.tile.height * -(-model.rows // (model.tile.height * down))
                height = max(height, least)
                depth = -(-model.depth // parts)
                for packing, steps in product(packings, (8, 256, 512, 1024, LONGEST_SUM)):
                    steps = _evenly(depth, steps)
                    blocking = Blocking(rows or height, columns, parts, steps, packing)
                    is_bounded = steps * columns * size <= MAX_OWN or columns == model.width
                    is_bounded &= parts == 1 or parts * model.points * size <= MAX_SHARED
                    if is_bounded and depth <= steps * LONGEST_SUM ** (1 + (steps > 512)):
                        found[blocking] = None
        return sorted(((self._cycles(each), each) for each in found), key=itemgetter(0))

    def blocking(self, may_part: bool = False, rows: int = 0) -> Blocking:
        if (key := (may_part, rows)) not in self._blockings:
            self._blockings[key] = _ranked(self.blockings(*key), self.choices.blocking)
        return self._blockings[key]

    @property
    def parts(self) -> int:
        """Into how many its steps are best cut, each for tasks of its own."""
        may_part = self.partner and self.is_root and self.accesses.may_reorder
        is_cut = may_part and not self.model.is_in_panels  # whose columns make tasks enough
        return self.blocking(may_part=True).parts if is_cut else 1


def _ranked(candidates: Sequence[tuple[float, T]], rank: int) -> T:
    return candidates[min(rank, len(candidates) - 1)][1]


def _evenly(extent: int, most: int) -> int:
    """The length of equal blocks of `most` at most."""
    return -(-extent // -(-extent // most))
