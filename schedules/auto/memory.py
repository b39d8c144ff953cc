"""Keeping memory busy: prefetches, and stores that pass the caches."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from cinnlite.ir.expr import CheckedIndex, NonNegative
from cinnlite.ir.graph import Read
from cinnlite.ir.index import ONE, ZERO, IndexOp
from cinnlite.ir.update import Window
from cinnlite.ir.walk import find
from cinnlite.lang.tensor import Tensor
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.cost import operations
from cinnlite.schedules.auto.pipeline import Pipeline
from cinnlite.schedules.language.plan import LoopHandle
from cinnlite.schedules.language.primitives import StageSchedule
from cinnlite.schedules.passes.cse import CACHE_LINE
from cinnlite.schedules.placement.regions import Placement, Site

#: How many bytes a prefetch must be ahead, and may be before they would leave the cache unused.
AHEAD, FARTHEST = 3584, 2**16
#: A loop must run this many times as far as a prefetch is ahead, or too much of it has none.
LONG = 8
#: With more operations to an element, streaming stores only get in their way.
BOUND_BY_MEMORY = 24
MAX_STREAMS = 8
MAX_TILES = 48  # of rows, of which only the first waits for its weights
MAX_REPEATS = 8  # of the request for one line

Request = tuple[LoopHandle, int]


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


def prefetch(placement: Placement, pipeline: Pipeline) -> None:
    """Ask ahead for each tensor that comes from beyond L2, unless it is one plain stream.

    The request goes in the innermost loop that is long enough, and if it can, in one around all the
    passes of the nest. The longest pass that uses the tensor makes it, while memory stands idle.
    """
    nests: defaultdict[str, list[Site]] = defaultdict(list)
    for site in placement.sites.values():
        _prefetch_panels(site, placement, pipeline)
        nests[site.outer[0].owner if site.outer else site.plan.name].append(site)
    for root, *others in nests.values():
        shared = max(
            (sum(x.owner == root.plan.name for x in p.outer) for p in others), default=None
        )
        users = {
            read.stage: (site, read)
            for site in sorted([root, *others], key=lambda site: operations(site.body))
            for read in _streams(site, placement, pipeline)
            if site.outer[:shared] == root.levels[:shared][: len(site.outer)]
        }
        for source, (site, read) in users.items() if len(users) <= MAX_STREAMS else ():
            if request := _request(site, read, shared, pipeline.typical):
                StageSchedule(placement.state, site.plan.stage).prefetch(Tensor(source), *request)


def _prefetch_panels(site: Site, placement: Placement, pipeline: Pipeline) -> None:
    """While the tiles of rows work on some packed weights, they fetch those that come next."""
    typical = pipeline.typical
    for read in _packed(site, pipeline):
        read, trips = site.levels[-1].facts.simplify(read), {}
        for level in site.outer + site.levels:
            trips[level.loop] = typical(level.stop) * (level.mark.kind in ("serial", "parallel"))
            typical = typical.inside(level.loop._var, level.stop)
        loops = [loop for loop, count in trips.items() if count > 1]
        again = [n for n, loop in enumerate(loops) if loop._var not in read.free]
        if again and trips[loops[again[-1]]] <= MAX_TILES:
            for loop in [k for k in loops[: again[-1]] if k._var in read.free][-1:]:
                StageSchedule(placement.state, site.plan.stage).prefetch(Tensor(read.stage), loop)


def _packed(site: Site, pipeline: Pipeline) -> list[Read]:
    if not site.plan.reduce or site.plan.filled:
        return []
    own = pipeline.candidates(site.plan.stage)
    is_packed = own.partner and own.model.is_in_panels and not own.model.makes_panels
    return [r for r in find(Read, site.body) if is_packed and r.stage is own.model.right.stage]


def _streams(site: Site, placement: Placement, pipeline: Pipeline) -> Iterator[Read]:
    """Its accesses to large tensors that are stored whole."""
    plan, typical = placement.state.plans[site.plan.stage], pipeline.typical
    if (
        plan.filled
        or _packed(site, pipeline)
        or not any(level.mark.kind == "vector" for level in site.levels)
    ):
        return
    written = [plan.stage.read(site.point)] * (not plan.streams and not plan.reduce)
    for read in find(Read, site.body) + written:
        own, size = placement.sites.get(read.stage), read.dtype.bytes
        is_whole = own is None or not own.outer or own.plan.partner
        is_large = typical.volume(read.stage.shape) * size > 2 * pipeline.target.caches.l2
        if is_whole and is_large and not find(CheckedIndex, read.indices):
            yield read


def _request(site: Site, read: Read, shared: int | None, typical: Typical) -> Request | None:
    """The loop and the distance. Of the loops around `site`, the first `shared` have all passes."""
    levels, reads = site.outer + site.levels, find(Read, site.body)
    read = levels[-1].facts.simplify(read)
    lanes = {level.loop._var for level in levels if level.mark.kind == "vector"}
    if any(not lanes.isdisjoint(op.free) for op in find(IndexOp, read.indices)):
        return None  # a second quotient would have the lanes' range split again
    for level in levels:
        typical = typical.inside(level.loop._var, level.stop)
    is_bent = any(not lanes.isdisjoint(test.free) for test in find(NonNegative, site.body))
    is_plain = shared is None and len({other.stage for other in reads}) == len(reads)
    moved, repeats, found = float(read.dtype.bytes), 1, None
    for depth, (loop, _, mark, stop, _, _) in reversed(list(enumerate(levels))):
        trips, distance = max(1, typical(stop)), math.ceil(AHEAD / moved)
        if loop._var not in read.free:
            repeats *= (
                1 if mark.kind == "unrolled" else -(-trips // (8 if loop._var in lanes else 1))
            )
            continue
        if repeats > MAX_REPEATS or moved > FARTHEST:
            break
        is_long = trips >= LONG * distance or (distance == 1 and mark.kind != "unrolled")
        is_dense = read.indices[-1].slope(loop._var) is ONE
        if is_dense and lanes.isdisjoint(read.free):  # each element of a line would ask for it
            is_long, repeats = False, repeats * min(trips, CACHE_LINE // read.dtype.bytes)
        elif is_dense and moved > read.dtype.bytes:  # several rows at once, whose starts would wait
            is_long &= moved * trips > FARTHEST
        elif is_dense and depth == len(levels) - 1:
            if is_plain and moved * trips >= AHEAD / 8:
                break
            if trips >= 0.8 * typical(read.stage.shape[-1]):  # it goes on in the next row
                is_long, distance = True, distance // 2
        if (is_long or not depth) and not (is_bent and loop._var in lanes):
            if depth < (shared or len(levels)):
                return loop, distance
            found = found or (loop, distance)
        moved *= trips
    return found
