"""The cost model: the cycles that a candidate schedule takes on a core of the target.

A `Tile` is what a stage's innermost loop keeps in registers. Its time is that of the busiest of
the core's units, or of its latency. A `Blocking` cuts a contraction for the caches and the threads,
and adds the traffic at each level. Every figure of the machine comes from `target.py`.
"""

from __future__ import annotations

import math
from enum import Enum, auto
from typing import NamedTuple

from cinnlite.ir.expr import NonNegative, Op
from cinnlite.ir.graph import Read
from cinnlite.ir.index import Axis
from cinnlite.ir.walk import find, usual_nodes
from cinnlite.schedules.auto.accesses import Accesses
from cinnlite.schedules.auto.cost import cost, longest_chain
from cinnlite.schedules.passes.access import MAX_INTERLEAVE
from cinnlite.schedules.passes.cse import CACHE_LINE
from cinnlite.target import Target

#: The cycles of a loop's own work in each iteration, and of leaving it.
LOOP, EXIT = 1, 20
#: The instructions that load a vector through a transposed square, and that mask one by a test.
TRANSPOSED, MASKED = 4, 2
#: What 100 operations more in the C are worth, as a share of the time. Each vector's
#: tails and edges count as so many more.
CODE, COPY = 0.02, 25
#: The share of a wait for memory that shows, where the processor sees the stream coming,
EXPOSED = 0.25
#: and the bytes that could have come in the time that it takes to see that.
RAMP = 1024
#: A schedule serves any number of threads. These are how much each number counts.
TEAMS = {2: 0.85, 16: 0.1, 64: 0.05}
#: The operations that a task must have, to be worth the taking.
LEAST_TASK = 20_000
TASKS_IN_L3 = 8


class Tile(NamedTuple):
    """`vectors` of the axis that has the lanes, for each of `height` steps of `rows`."""

    lanes: Axis
    vectors: int = 1
    rows: Axis | None = None
    height: int = 1


class Packing(Enum):
    NONE = auto()
    OWN = auto()  # each task copies the block that it is at
    SHARED = auto()  # all is copied once, before the tasks


class Blocking(NamedTuple):
    """A task has `rows` by `columns` of the result, and one of `parts` of the steps."""

    rows: int
    columns: int
    parts: int
    steps: int  # that it takes at a time
    packing: Packing


def overlapped(*cycles: float) -> float:
    """Units work at once, but never quite without getting in each other's way."""
    return 0.95 * max(cycles) + 0.05 * sum(cycles)


def per_byte(target: Target, footprint: float, sharers: int = 1) -> float:
    """The cycles to bring in a byte of what is read over and over. It may fill half of a cache."""
    caches, rates = target.caches, target.core.bandwidth
    if footprint <= caches.l2 / 2:
        return 0 if footprint <= caches.l1 / 2 else 1 / rates.l2
    return 1 / (rates.l3 if footprint * sharers <= caches.l3 / 2 else rates.memory)


def imbalance(tasks: int, work: float) -> float:
    """How many times as long it takes as it would if each thread had an equal share."""
    teams = ((max(1, min(n, int(work // LEAST_TASK))), weight) for n, weight in TEAMS.items())
    return math.prod(math.pow(-(-tasks // n) * n / tasks, weight) for n, weight in teams)


class TileModel:
    """The tiles that have their lanes along one axis and their rows along another."""

    def __init__(self, accesses: Accesses, lanes: Axis, rows: Axis | None, extent: int = 0) -> None:
        """`extent` is that of the lanes' loop, if that has more than their axis."""
        self.accesses, self.core = accesses, accesses.target.core
        self.lanes, self.rows = lanes, rows
        self.phases, self.is_contraction = accesses.phases(lanes), accesses.contracts(lanes, rows)
        self.extent = extent or accesses.extents[lanes] // self.phases
        #: The cycles of arithmetic, loads, division and traffic. They go by whether the work is
        #: done for each vector, and for each row.
        self.units = [[[0.0] * 4 for _ in range(2)] for _ in range(2)]
        moving = set(accesses.folded) or {lanes}
        for node in usual_nodes(accesses.step):
            if not moving.isdisjoint(node.free):
                own = self.units[lanes in node.free][rows in node.free]
                if isinstance(node, Read):
                    self._add_read(node, own)
                elif isinstance(node, Op) and node.name in ("div", "sqrt") and node.dtype.is_float:
                    own[2] += self.core.division[node.dtype.bits == 64]
                else:
                    own[0] += cost(node) / self.core.operations
        self.units[1][1][0] += accesses.folding / self.core.operations
        self.units[1][1][1] += not accesses.folded  # the store
        if lanes in accesses.folded:  # where no pass can narrow a window to its array
            tests = [test for test in find(NonNegative, accesses.body) if lanes in test.free]
            self.units[1][1][0] += MASKED * len(tests) / self.core.operations
        self.size = accesses.operations + len(accesses.reads) + 1
        self.chain = max(1, longest_chain(accesses.step))
        #: The registers that one vector needs. The less of it is one chain, the more.
        self.live = accesses.results or 1 + 2 * max(1, accesses.operations / self.chain)

    def _moving(self, read: Read) -> float:
        """The instructions that load or store a vector."""
        stride = self.accesses.stride(read, self.lanes, self.phases)
        if self.extent < self.accesses.lanes and abs(stride) > 1:  # masks allow no shuffles
            return 2 * self.extent + 2
        if stride in (0, 1):
            return 1
        return 2 if -1 <= stride <= MAX_INTERLEAVE else 2 * self.accesses.lanes

    def _add_read(self, read: Read, units: list[float]) -> None:
        accesses, count = self.accesses, self._moving(read)
        if self.is_contraction and self.rows and self.lanes in read.free:  # from a packed panel
            count = 1 + 2 * min(count, TRANSPOSED) / accesses.extents[self.rows]
            units[3] += accesses.target.vector_bytes / self.core.bandwidth.l2
        elif self.is_contraction:
            count += 0.2 * accesses.is_across(read)
        elif accesses.is_worth_turning(read, self.lanes):
            count = 1.05  # so that a tie needs no copy
        elif self.extent < accesses.lanes and self.lanes in read.free:
            count += self.extent if read.dtype.bytes < 4 else 1  # few can mask narrow lanes
        if not self.is_contraction and set(accesses.extents) <= read.free | accesses.single:
            size = accesses.lanes * read.dtype.bytes / accesses.uses[read.stage]
            size *= 2 if count > MAX_INTERLEAVE else 1  # as its lines come in no order
            footprint = accesses.bytes[read.stage] * read.stage.is_input
            units[3] += size * per_byte(accesses.target, footprint)
        units[0] += (count - 1) / self.core.operations
        units[1] += 1 / self.core.loads

    def fits(self, vectors: int, height: int) -> bool:
        """Whether the running results, and the operands that its rows share, have registers."""
        accesses = self.accesses
        spare = min(max(accesses.operations - accesses.results, 2), 6)
        held = (height * accesses.results + (height > 1)) * vectors
        return held + spare <= accesses.target.registers or vectors * height == 1

    def step(self, vectors: int, height: int) -> float:
        """The cycles of one iteration of the innermost loop."""
        accesses, core, count = self.accesses, self.core, vectors * height
        (once, row), (vector, each) = self.units
        busy = [
            a + b * height + c * vectors + d * count
            for a, b, c, d in zip(once, row, vector, each, strict=True)
        ]
        busy[3] *= 1 if self.is_contraction else 1 + 0.5 / height  # one stream cannot fill the bus
        spilled = max(0, 1 - accesses.target.registers / (self.live * count))
        busy[0] += spilled * accesses.operations * count / core.operations / 2
        # Out of order, a core works on as many iterations, or whole folds, as its window holds.
        size = self.size * count
        waits = [self.chain * core.latency / (1 + core.window / size)]
        if accesses.folded:
            at_once = vectors * accesses.lanes if self.lanes in accesses.folded else 1
            steps = accesses.depth / at_once
            waits.append(1.2 * accesses.carried * core.latency / (1 + core.window / (size * steps)))
        own = overlapped(*busy[:3], max(*waits, LOOP))
        return overlapped(own, busy[3]) + EXPOSED * min(own, busy[3]) * (not self.is_contraction)

    def cycles(self, vectors: int, height: int) -> float:
        """For each point and each step of the reduction, with the tiles at the edges."""
        accesses, rows = self.accesses, self.accesses.extents[self.rows] if self.rows else 1
        if self.is_contraction and self.rows and self.rows.extent.constant is None:
            rows += -rows % height  # as its edge is only a guess
        count = -(-self.extent // accesses.lanes)
        (down, low), (across, narrow) = divmod(rows, height), divmod(count, vectors)
        total = down * across * self.step(vectors, height)
        if not self.is_contraction:  # a tail takes a vector at a time
            total += across * self.step(vectors, low) if low else 0
            total += -(-rows // height) * (narrow * self.step(1, height) + LOOP * (across > 1))
        elif low and narrow:  # then each edge has a whole tile, and masks
            total += (down + across + 1) * self.step(vectors, height) * 1.6
        elif low or narrow:
            total += across * self.step(vectors, low) if low else down * self.step(narrow, height)
        store = self._moving(accesses.write)
        if self.lanes in accesses.folded:
            finish = (2 * math.log2(accesses.lanes) + vectors) * accesses.results
        else:
            finish = (1.1 + 2 * self.is_contraction) * store * count / self.extent
        each = total / (rows * self.extent) + finish / self.core.operations / accesses.depth
        if store > MAX_INTERLEAVE and self.lanes in accesses.data:  # a line for each element
            apart = abs(accesses.stride(accesses.write, self.lanes)) * accesses.write.dtype.bytes
            rate = per_byte(accesses.target, accesses.region_bytes)
            each += min(CACHE_LINE, apart) * rate / accesses.depth
        code = (self.size + COPY * (not self.is_contraction)) * vectors * height
        return each * (1 + CODE * code / 100)


class BlockingModel:
    """The blockings of a contraction. One that `is_root` makes tasks for threads."""

    def __init__(self, accesses: Accesses, tile: Tile, is_root: bool) -> None:
        assert tile.rows
        self.accesses, self.tile, self.is_root = accesses, tile, is_root
        self.rows, self.columns = accesses.extents[tile.rows], accesses.extents[tile.lanes]
        self.width, self.depth = tile.vectors * accesses.lanes, accesses.depth
        self.points = math.prod(accesses.extents[axis] for axis in accesses.data)
        self.batch = self.points // (self.rows * self.columns)
        self.each = TileModel(accesses, tile.lanes, tile.rows).cycles(tile.vectors, tile.height)
        operands = [r for r in accesses.reads if not r.free.isdisjoint(accesses.folded)]
        self.left = next(r for r in operands if tile.rows in r.free and tile.lanes not in r.free)
        self.right = next(r for r in operands if tile.lanes in r.free and tile.rows not in r.free)
        self.bytes = sum(accesses.bytes[r.stage] for r in (self.left, self.right, accesses.write))
        self.is_whole = accesses.is_whole(tile.rows)
        self.may_grow = is_root and tile.rows.extent.constant is None
        self.is_dense = abs(accesses.stride(self.right, tile.lanes)) <= 1
        self.is_in_panels = bool(accesses.panel(tile.lanes))
        #: Whether they are computed. Each task then makes its own, for all of a batch's last axis.
        self.makes_panels = self.is_in_panels and not self.right.stage.is_input
        self.weights = accesses.bytes[self.right.stage]
        self.right_is_across, self.left_is_across = map(accesses.is_across, (self.right, self.left))

    def _fetch(self, read: Read, run: float = math.inf, gap: int = CACHE_LINE) -> float:
        """The cycles for each element of an operand, in runs that each waste `gap` bytes."""
        size = self.accesses.bytes[read.stage]  # it shares the last cache with the others
        rate = per_byte(self.accesses.target, size, max(1, self.bytes // size))
        return (read.dtype.bytes + gap / run) * rate

    def _stream(self, read: Read, run: float = math.inf) -> float:
        """The same, as far as it shows while the tiles are at work."""
        return EXPOSED * self._fetch(read, run, RAMP)

    def packs_left(self, blocking: Blocking) -> bool:
        """Rows that are read down their columns are packed too, if several tiles use them."""
        is_reused = blocking.columns > 2 * self.width and blocking.packing is not Packing.NONE
        is_large = self.accesses.bytes[self.left.stage] > self.accesses.target.caches.l2 / 2
        is_aligned = self.rows % self.tile.height == 0 or self.is_whole
        return self.left_is_across and is_reused and is_large and is_aligned

    def tasks(self, blocking: Blocking) -> int:
        down, across = -(-self.rows // blocking.rows), -(-self.columns // blocking.columns)
        return self.batch * down * across * blocking.parts

    def cycles(self, blocking: Blocking) -> float:
        """For each point and each step."""
        accesses, target, core = self.accesses, self.accesses.target, self.accesses.target.core
        rows, columns, parts, steps, packing = blocking
        height, size, result = self.tile.height, self.right.dtype.bytes, accesses.write.dtype.bytes
        # Each tile of rows reads the panels again.
        panel = per_byte(target, steps * columns * size, TASKS_IN_L3) * size / height
        right = self._fetch(self.right, columns if self.is_dense else steps)
        copy = (1 if self.is_dense else TRANSPOSED) * 2 / accesses.lanes
        memory = 0.0
        if self.is_in_panels:  # which come from memory, and are prefetched all the while
            memory = size / core.bandwidth.memory / rows
            waits = EXPOSED * memory
        elif packing is Packing.NONE:  # only the first tiles of rows have the wait to hide
            is_lost = self.right_is_across and steps > core.streams  # none is fetched ahead
            memory = self._fetch(self.right, self.width if is_lost else columns, RAMP) / rows
            waits = memory * (1 if is_lost else 1 - min(1, 2 * height / rows))
            panel *= 3 if is_lost else 1
            if self.columns % accesses.lanes:  # the last tile's loads have masks
                waits += self.each * self.width / self.columns / 2
        elif packing is Packing.OWN:
            waits = (right + copy) / rows
        else:
            read = self.points * self.depth * accesses.visits * size
            uses = read / accesses.bytes[self.right.stage]
            waits = (2 * right + copy) / uses + self._stream(self.right) / rows
        if self.packs_left(blocking):
            left = self._fetch(self.left, 8 * height) + 1 / core.loads
            waits += left / (self.columns if packing is Packing.SHARED else columns)
        elif self.left_is_across:
            waits += EXPOSED * self._fetch(self.left, height) / self.width
        else:
            waits += self._stream(self.left, steps if steps < self.depth else math.inf) / columns
        if columns < self.columns and not self.left.stage.is_input:  # which is then stored whole
            waits += 2 * self._fetch(self.left) / self.columns
        waits += self._stream(accesses.write, columns) / self.depth
        block = (rows * result + steps * size) * columns
        waits += (2 / accesses.lanes + EXIT * (steps > 16) / (height * self.width)) / steps
        if steps * parts < self.depth and block > target.caches.l2 / 2:
            waits += 2 * result * per_byte(target, block, TASKS_IN_L3) / steps
        if parts > 1:
            partials = self.points * parts * result
            waits += 2 * result * per_byte(target, partials) * parts / self.depth
        work = self.points * self.depth / accesses.lanes
        slowness = imbalance(self.tasks(blocking), work) if self.is_root else 1
        return (overlapped(self.each, panel, memory) + waits) * slowness
