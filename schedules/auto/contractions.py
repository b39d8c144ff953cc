"""The loops of a contraction: a tile of results in registers, and blocks for the caches.

parallel for each block of columns and of rows:
    for block of steps:                # whose panels of columns are packed, and stay in a cache
        for tile of rows:              # whose operand is read where it lies
            for tile of columns:
                for k: ...
"""

from __future__ import annotations

from collections.abc import Sequence

from cinnlite.ir.graph import Read
from cinnlite.ir.index import Axis, greatest, poly, product
from cinnlite.ir.walk import find
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.auto.candidates import LONGEST_SUM
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.model import Packing
from cinnlite.schedules.auto.tasks import arrange
from cinnlite.schedules.language.plan import LoopHandle

STRIP = 8  # tiles of rows, which are packed together


def tile_contraction(loops: Loops) -> None:
    accesses, s, model = loops.accesses, loops.s, loops.candidates.model
    columns, vectors, rows, height = model.tile
    assert rows and loops.plan.reduce
    whole_rows = loops.pipeline.whole_rows(loops.stage) if loops.is_root else 0
    blocking = loops.candidates.blocking(rows=-(-whole_rows // height) * height)
    outer = [loops.of[a] for a in accesses.data if a not in (rows, columns)]
    io, ii = loops.split(loops.of[rows], height)
    jo, ji = loops.split(loops.of[columns], model.width)
    groups, jo = loops.split(jo, blocking.columns // model.width)
    blocks = list[LoopHandle]()
    if loops.is_root:
        *blocks, io = loops.split(io, blocking.rows // height)
    outer, within = ([*outer, *blocks], [groups]) if whole_rows else ([*outer, groups, *blocks], [])
    if model.makes_panels and loops.is_root and not whole_rows:
        *outer, last = [loop for loop in outer if loop not in (groups, *blocks)] or [groups]
        outer, within = (
            ([groups, *outer], [last, *blocks]) if last is not groups else ([groups], blocks)
        )

    folded = [loops.of[a] for a in accesses.folded]
    depth = product(a.extent for a in accesses.folded)
    if (greatest(depth).constant or LONGEST_SUM + 1) > blocking.steps:
        slow, folded = loops.in_runs(
            accesses.folded, max(blocking.steps, 0 if depth.constant else 8)
        )
        within += slow
        if loops.plan.reduce.reducer.is_float_sum:
            s.subtotal()
    is_own, packs_left = blocking.packing is Packing.OWN, model.packs_left(blocking)
    if packs_left and is_own:
        strip, io = loops.split(io, STRIP)
        within.append(strip)
    arrange(loops, outer, [*within, io, jo, *folded, ii, ji])
    s.unroll(ii)
    s.vectorize(ji, vectors)
    if accesses.operations <= 2 and accesses.folded[-1].extent.constant in (2, 3, 4) and folded:
        s.unroll(folded[-1])

    above = s.loops.index(io) - 1  # the loop over strips, or else that over blocks
    if blocking.packing is not Packing.NONE:
        _pack(loops, columns, model.width, rows, s.loops[above - packs_left] if is_own else None)
    if packs_left:
        _pack(loops, rows, height, columns, s.loops[above] if is_own else None)


def _pack(loops: Loops, axis: Axis, width: int, reused_along: Axis, at: LoopHandle | None) -> None:
    """Copy the operands that `axis` indexes into panels, each as wide as a tile."""
    reads = find(Read, loops.plan.body)
    if any({axis, reused_along} <= read.free for read in reads):  # the operands are inside it
        reads = loops.accesses.reads
    for read in reads:
        along = [d for d, index in enumerate(read.indices) if axis in index.free]
        if (
            [read.indices[d] for d in along] == [poly(axis)]
            and reused_along not in read.free
            and not read.free.isdisjoint(loops.accesses.folded)
            and sum(other.stage is read.stage for other in reads) == 1
            and not _is_one_panel(read, axis, width, loops.accesses.folded)
        ):
            others = [d for d in range(len(read.indices)) if d not in along]
            panels = loops.s.cache_read(Tensor(read.stage), [*along, *others, (along[0], width)])
            stage = loops.adopt(panels, loops.pipeline.typical.volume(read.stage.shape))
            if at:
                loops.pipeline.hosts[stage] = at


def _is_one_panel(read: Read, axis: Axis, width: int, folded: Sequence[Axis]) -> bool:
    """Whether it is an input whose last axis is one tile wide, with a step of the sum before it."""
    if not read.stage.is_input or len(read.indices) < 2 or read.stage.shape[-1].constant != width:
        return False
    return read.indices[-1].atom is axis and read.indices[-2].atom in folded
