"""The outer loops of a stage: the blocks that go to threads, and that hold its producers."""

from __future__ import annotations

from collections.abc import Sequence

from cinnlite.ir.index import Size, unclamped
from cinnlite.ir.walk import find
from cinnlite.schedules.auto.candidates import MANY_TASKS
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.pipeline import FEW_TASKS, WORTH_THREADS
from cinnlite.schedules.language.plan import LoopHandle

TASK_WORK = 2**16
#: A producer is no use in a loop with fewer operations to an iteration: its latency would show.
SHORT_ITERATION = 3000
#: The elements of a row that stream from memory at full speed.
LONG_RUN = 512
WINDOW_ROWS = 4


def arrange_blocks(
    loops: Loops,
    outer: list[LoopHandle],
    lanes: LoopHandle | None,
    inside: Sequence[LoopHandle],
    around: Sequence[LoopHandle] = (),
    period: int = 1,
) -> None:
    """Order the loops as `outer, around, lanes, inside`. A root's `outer` and `lanes` are cut."""
    within: list[LoopHandle] = []
    if not loops.is_root:
        pass
    elif blocks := _for_contraction(loops, outer, lanes):
        outer, within, lanes = blocks
    else:
        outer, within, longest = _for_producers(loops, outer, lanes)
        if lanes and (run := _run(loops, outer, lanes, bool(around), longest)):
            runs, lanes = loops.split(lanes, -(-run // period) * period)
            outer = [*outer, runs]
    arrange(loops, outer, [*within, *around, *filter(None, [lanes]), *inside])


def arrange(loops: Loops, outer: Sequence[LoopHandle], inner: Sequence[LoopHandle]) -> None:
    """Put the loops in this order, and give the `outer` ones of a root to threads."""
    at = max((n for n, loop in enumerate(outer) if loops.extent[loop] > 1), default=-1)
    rest = [*outer[at + 1 :], *inner]
    if loops.is_root and at >= 0 and (height := _short_rows(loops, outer[: at + 1], rest)):
        strips, row = loops.split(outer[at], height)
        outer, inner = [*outer[:at], strips], [row, *rest]
    order = (*outer, *inner)
    if order != loops.s.loops:
        loops.s.reorder(*order)
    hosts = inner if loops.is_root else order
    loops.pipeline.too_short.update(
        loop for n, loop in enumerate(hosts) if _work(loops, hosts[n + 1 :]) < SHORT_ITERATION
    )
    definition = loops.pipeline.state.definition
    is_long = loops.pipeline.work[loops.stage] > WORTH_THREADS / 2 or definition.sizes
    if loops.is_root and outer and is_long and not definition.is_strip:
        tasks, *rest = outer
        while rest and (
            loops.extent[tasks] < MANY_TASKS or (len(rest) > 1 and _is_guessed(loops, tasks))
        ):
            tasks = loops.fuse(tasks, rest.pop(0))
        loops.s.parallel(tasks)


def _for_contraction(
    loops: Loops, outer: list[LoopHandle], lanes: LoopHandle | None
) -> tuple[list[LoopHandle], list[LoopHandle], LoopHandle | None] | None:
    """Blocks in which a contraction before this stage can be made, and stay in the cache."""
    blocks = loops.pipeline.blocks.get(loops.stage)
    if blocks is None:
        return None
    if (rows := loops.of[blocks.rows]) is lanes:  # each row has been reduced to an element
        if loops.count([*outer, rows]) < FEW_TASKS * blocks.whole_rows:
            return None
        tasks, lanes = loops.split(rows, blocks.whole_rows)
        return [*outer, tasks], [], lanes
    if rows not in outer:
        return None
    batch, after = outer[: outer.index(rows)], outer[outer.index(rows) + 1 :]
    if lanes and blocks.columns and loops.of[blocks.columns] is lanes:
        (groups, lanes), (tasks, rows) = (
            loops.split(lanes, blocks.width),
            loops.split(rows, blocks.height),
        )
        strips = loops.split(rows, blocks.strip) if blocks.strip < blocks.height else [rows]
        return [*batch, groups, tasks], [*strips, *after], lanes
    if loops.count([*batch, rows]) < FEW_TASKS * blocks.whole_rows:
        return None
    tasks, rows = loops.split(rows, blocks.whole_rows)
    return [*batch, tasks], [rows, *after], lanes


def _for_producers(
    loops: Loops, outer: list[LoopHandle], lanes: LoopHandle | None
) -> tuple[list[LoopHandle], list[LoopHandle], int]:
    """The loops over tasks, those within one, and the longest run of `lanes` to leave whole."""
    choices = loops.choices
    if rows := _stencil_rows(loops, outer):
        at, columns = (
            outer.index(rows),
            loops.extent[lanes] // _strip_columns(loops) if lanes else 1,
        )
        tall = loops.count(outer[: at + 1]) * max(columns, 1) // MANY_TASKS
        height = max(8, min(choices.strip_rows, loops.extent[rows] // 16, max(16, tall)))
        strips, row = loops.split(rows, height)
        return [*outer[:at], strips], [row, *outer[at + 1 :]], 2 * _strip_columns(loops)
    # A reduction before this stage is made once for all of the loops that it is broadcast along.
    spread = {loops.of[axis] for axis in loops.pipeline.spread[loops.stage]}
    outside, within = ([k for k in outer if (k in spread) == inner] for inner in (False, True))
    runs = loops.extent[lanes] // LONG_RUN if lanes else 1
    if within and loops.count(outside) * max(1, runs) >= FEW_TASKS:
        run = loops.pipeline.target.caches.l2 // 8 // loops.count(within) // LONG_RUN * LONG_RUN
        return outside, within, 2 * max(LONG_RUN, min(choices.block, run))
    return outer, [], 2 * choices.block


def _strip_columns(loops: Loops) -> int:
    """As many as let a few rows of each stage of a stencil stay in L1."""
    pipeline = loops.pipeline
    row_bytes = sum(stage.dtypes[0].bytes for stage in pipeline.stored_before(loops.stage))
    columns = pipeline.target.caches.l1 // WINDOW_ROWS // max(row_bytes, 1)
    return loops.choices.strip_columns or max(LONG_RUN // 2, columns // 64 * 64)


def _run(
    loops: Loops, outer: Sequence[LoopHandle], lanes: LoopHandle, folds_rows: bool, longest: int
) -> int:
    """The length to cut rows to, if they are too few for threads or too long for the cache."""
    few, run = loops.count(outer) < 2 * FEW_TASKS, longest // 2
    while (
        few
        and not folds_rows
        and run * loops.work_per_point > TASK_WORK
        and run > 2 * loops.accesses.lanes
    ):
        run //= 2
    length = loops.extent[lanes]
    if length <= (run if few else longest):
        return 0
    count = -(-length // run)
    return min(run, -(-length // (64 * count)) * 64) if count < FEW_TASKS else run  # evenly


def _short_rows(loops: Loops, outer: Sequence[LoopHandle], rest: Sequence[LoopHandle]) -> int:
    """How many rows to take at a time, where one is too little for its producers."""
    work = _work(loops, rest)
    has_producers = any(not read.stage.is_input for read in loops.accesses.reads)
    has_producers |= len(loops.pipeline.state.definition.outputs) > 1
    height = min(64, 1 << int(8 * SHORT_ITERATION / max(work, 1)).bit_length() >> 1)
    if loops.pipeline.work[loops.stage] > WORTH_THREADS:  # which its producers must not lose
        height = min(height, loops.count(outer) // (2 * FEW_TASKS))
    is_short = work < SHORT_ITERATION and 1 < height < loops.extent[outer[-1]] / 2
    return height if has_producers and is_short else 0


def _work(loops: Loops, inner: Sequence[LoopHandle]) -> float:
    """The operations of the loops `inner`, with their part of the producers'."""
    folded = loops.count(loop for loop in inner if loop.reduces) / loops.accesses.depth
    return loops.work_per_point * loops.count(k for k in inner if not k.reduces) * min(folded, 1)


def _stencil_rows(loops: Loops, outer: Sequence[LoopHandle]) -> LoopHandle | None:
    """The outermost loop along which a stencil reads a stored stage."""
    halos = [unclamped(n) for s in loops.plan.sources for n in loops.pipeline.halos.get(s, ())]
    for axis, loop in loops.of.items():
        margins = [(n - unclamped(axis.extent)).constant for n in halos]
        if (
            loop in outer
            and loops.extent[loop] >= 16
            and any(m is not None and abs(m) <= loops.extent[loop] // 2 for m in margins)
        ):
            return loop
    return None


def _is_guessed(loops: Loops, loop: LoopHandle) -> bool:
    """Whether nothing tells its extent, which may then well be 1."""
    extents = [axis.extent for axis, own in loops.of.items() if own is loop]
    return any(size.estimate is None for size in find(Size, extents))
