"""Keeping memory busy: prefetches, and stores that pass the caches.

While a pass over a row runs in the cache, memory stands idle. So the passes ask for the next row.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict

from cinnlite.ir.expr import NonNegative
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import ONE, ZERO, Axis, IndexOp
from cinnlite.ir.update import Window
from cinnlite.ir.walk import find
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.pipeline import Pipeline
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.language.primitives import StageSchedule
from cinnlite.schedules.passes.cse import CACHE_LINE
from cinnlite.schedules.placement.regions import Placement, Site

#: Smaller tensors are likely in the cache, the processor fetches short rows ahead by itself,
#: and long ones would be gone before their use.
MIN_TENSOR_BYTES = 2**20
MIN_ROW_BYTES = 256
MAX_ROW_BYTES = 2**16
MAX_STREAMS = 8
PAGE = 4096
AHEAD = 2048  # bytes
SQUARES_AHEAD = 3
#: With more operations to an element, streaming stores only get in their way.
BOUND_BY_MEMORY = 24


def stream_large_outputs(placement: Placement, pipeline: Pipeline) -> None:
    """Those that are written once, in whole cache lines, and would not stay in the cache."""
    least = pipeline.choices.streams_past * pipeline.target.caches.l3
    for stage in placement.state.definition.outputs:
        site, size = placement.sites[stage], stage.dtypes[0].bytes
        if placement.uses.get(stage) or site.plan.reduce or not site.levels:
            continue
        if isinstance(stage, Window) and stage.overlaps:  # reading it brings it into the cache
            continue
        shape, inner = pipeline.whole(stage), site.levels[-1]
        if (
            math.prod(shape) * size >= least
            and operations(site.body) <= BOUND_BY_MEMORY
            and inner.mark.kind == "vector"
            and site.point[-1].slope(inner.loop._var) is ONE
            and (len(shape) == 1 or (stage.shape[-1] * size % CACHE_LINE) is ZERO)
        ):
            StageSchedule(placement.state, stage).stream()


def prefetch_short_rows(loops: Loops, groups: LoopHandle) -> None:
    """A reduction down rows that end before the processor sees a stream asks for the next group.

    Rows that lie a multiple of a page apart would push one another out of L1.
    """
    accesses, pipeline = loops.accesses, loops.pipeline
    for read in accesses.reads if loops.choices.prefetches else ():
        row = abs(accesses.stride(read, accesses.folded[-1])) * read.dtype.bytes
        if (
            read.stage.is_input
            and _bytes(read.stage, pipeline.typical) >= MIN_TENSOR_BYTES
            and MIN_ROW_BYTES <= row <= pipeline.target.caches.l1 // loops.choices.rows_at_once
            and row % (PAGE // 2)
        ):
            loops.s.prefetch(Tensor(read.stage), groups)


def prefetch_columns(loops: Loops, lanes: Axis, squares: LoopHandle) -> None:
    """What is read down its columns comes a part of a line at a time: ask for the next lines."""
    for read in loops.accesses.reads if loops.choices.prefetches else ():
        is_far = abs(loops.accesses.stride(read, lanes)) * read.dtype.bytes >= MIN_ROW_BYTES
        if is_far and _bytes(read.stage, loops.pipeline.typical) >= MIN_TENSOR_BYTES:
            loops.s.prefetch(Tensor(read.stage), squares, SQUARES_AHEAD)


def prefetch_beyond_runs(loops: Loops, lanes: LoopHandle, rows: int) -> None:
    """Short runs from many `rows` are more streams than the processor follows."""
    for read in loops.accesses.reads if loops.choices.prefetches and rows > 2 * MAX_STREAMS else ():
        if _bytes(read.stage, loops.pipeline.typical) >= MIN_TENSOR_BYTES:
            loops.s.prefetch(Tensor(read.stage), lanes, MIN_ROW_BYTES // read.dtype.bytes)


def prefetch_along_rows(placement: Placement, pipeline: Pipeline) -> None:
    """A lone pass through large arrays asks for them a little ahead of its lanes.

    The processor follows long plain rows by itself, but loses a stencil's and short ones.
    """
    definition = placement.state.definition
    hosts = {site.outer[0].owner for site in placement.sites.values() if site.outer}
    for stage, site in placement.sites.items():
        is_alone = not site.outer and site.plan.name not in hosts and stage in definition.names
        if not is_alone or not site.levels or _is_tiled_reduction(site):
            continue
        lanes, reads = site.levels[-1], find(Read, site.body)
        bends = [*find(IndexOp, site.body), *find(NonNegative, site.body)]
        if lanes.mark.kind != "vector" or any(lanes.loop._var in bend.free for bend in bends):
            continue
        is_written = not site.plan.reduce and not placement.state.plans[stage].streams
        streams = Counter(
            read.stage
            for read in reads + [stage.read(site.point)] * is_written
            if _bytes(read.stage, pipeline.typical) >= 4 * MIN_TENSOR_BYTES  # beyond every L2
            and read.indices[-1].slope(lanes.loop._var) is ONE
        )
        is_short = pipeline.typical(lanes.stop) * stage.dtypes[0].bytes < 2 * MIN_ROW_BYTES
        if len(streams) <= MAX_STREAMS and (is_short or streams.total() > len(streams)):
            for source in streams:
                distance = AHEAD // source.dtypes[0].bytes
                StageSchedule(placement.state, stage).prefetch(Tensor(source), lanes.loop, distance)


def prefetch_next_rows(placement: Placement, typical: Typical) -> None:
    groups: defaultdict[str, list[Site]] = defaultdict(list)
    for site in placement.sites.values():
        groups[site.outer[0].owner if site.outer else site.plan.name].append(site)
    for root, *passes in groups.values():
        depth = max(
            (sum(level.owner == root.plan.name for level in p.outer) for p in passes), default=0
        )
        if not depth or root.levels[depth - 1].loop.reduces or _is_tiled_reduction(root):
            continue
        row, count = (
            root.levels[depth - 1].loop,
            typical.volume(level.stop for level in root.levels[:depth]),
        )
        fetched: dict[Stage, Site] = {root.plan.stage: root}
        if placement.state.plans[root.plan.stage].streams:
            fetched.clear()
        for site in sorted([root, *passes], key=lambda site: operations(site.body)):
            for read in (
                find(Read, site.body)
                if _runs_in(site, row) and not _is_tiled_reduction(site)
                else ()
            ):
                is_whole = read.stage.is_input or not placement.sites[read.stage].outer
                if is_whole and any(level.loop._var in read.free for level in root.levels[:depth]):
                    fetched[read.stage] = site  # the longest pass that reads it is left
        for stage, site in fetched.items() if len(fetched) <= MAX_STREAMS else ():
            size = _bytes(stage, typical)
            if size >= MIN_TENSOR_BYTES and MIN_ROW_BYTES <= size / count <= MAX_ROW_BYTES:
                StageSchedule(placement.state, site.plan.stage).prefetch(Tensor(stage), row)


def _bytes(stage: Stage, typical: Typical) -> int:
    return typical.volume(stage.shape) * stage.dtypes[0].bytes


def _is_tiled_reduction(site: Site) -> bool:
    """Such a stage would ask for the same lines at every step."""
    return site.first_reduction < len(site.data_levels)


def _runs_in(site: Site, loop: LoopHandle) -> bool:
    return any(level.loop is loop for level in site.outer + site.levels)
