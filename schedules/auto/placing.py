"""Where to compute a stored stage: in the innermost loop of its readers that wastes little."""

from __future__ import annotations

import math
from contextlib import suppress
from itertools import takewhile
from statistics import fmean

from cinnlite.errors import ScheduleError
from cinnlite.ir.expr import CheckedIndex
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import ONE, ZERO, IndexOp, Size
from cinnlite.ir.walk import find
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto.accesses import OFTEN
from cinnlite.schedules.auto.pipeline import FEW_TASKS, WORTH_THREADS, Pipeline
from cinnlite.schedules.auto.tasks import LONG_RUN
from cinnlite.schedules.language.primitives import StageSchedule
from cinnlite.schedules.placement.regions import Box, Level, Levels, Placement

#: How many times over a stage may be computed, as at the seams of strips.
MAX_RECOMPUTATION = 1.3
MAX_DEPTH = 12
SAMPLES = 6
MAX_PARTNERS = 4  # the outputs that one tries to join


def choose_place(placement: Placement, stage: Stage, pipeline: Pipeline) -> list[int]:
    """Place `stage`, and return the typical shape of what it computes at a time."""
    state, typical, whole = placement.state, pipeline.typical, pipeline.whole(stage)
    if stage in state.definition.roots:
        return _join_an_output(placement, stage, pipeline) or whole
    levels = tuple(takewhile(_may_host, placement.shared_levels(stage)))
    for depth, level in enumerate(levels, 1):
        if level.loop is pipeline.hosts.get(stage):
            _compute_at(StageSchedule(state, stage), outer := levels[:depth], slides=False)
            shape = _Visits(outer, typical).shape(placement.region(stage, outer))
            return [max(1, n) for n in shape]
    is_parted = state.plans[stage].reduce and pipeline.candidates(stage).parts > 1
    if is_parted or _loses_threads(stage, levels, pipeline):
        return whole

    budget = MAX_RECOMPUTATION * typical.volume(stage.shape)
    for depth in range(min(len(levels), MAX_DEPTH), 0, -1):
        outer = levels[:depth]
        if outer[-1].loop in pipeline.too_short:
            continue
        region, visits = placement.region(stage, outer), _Visits(outer, typical)
        if any(_may_repeat(level, region, typical) for level in outer):
            continue
        if any(n <= 0 < typical(m) for n, m in zip(visits.shape(region), stage.shape, strict=True)):
            continue  # only some iterations read it, as they do a part of a concatenation
        points, window = visits.points(region), None
        if points > budget and outer[-1].mark.kind == "serial":
            window = placement.window(stage, outer)
        if window:
            region, first = window.fresh, 1 / visits.trips[-1]
            points = first * visits.points(window.needed) + (1 - first) * visits.points(region)
        shape = [max(1, n) for n in visits.shape(region)]
        if points <= budget and _runs_well(stage, region, shape, pipeline):
            _compute_at(StageSchedule(state, stage), outer, slides=window is not None)
            return shape
    return whole


def place_in_lanes(placement: Placement, stage: Stage, pipeline: Pipeline) -> bool:
    """Put a brief fold of small operands in the vector loop of its one reader, if that suits."""
    state, typical, uses = placement.state, pipeline.typical, placement.uses.get(stage, [])
    if not state.plans[stage].reduce or len(uses) != 1 or stage in state.definition.roots:
        return False
    outer, points = placement.shared_levels(stage), typical.volume(stage.shape)
    candidates = pipeline.candidates(stage)
    own, axis = candidates.accesses, candidates.lanes
    if not outer or not own.is_brief or candidates.partner or axis is None or axis not in own.data:
        return False
    lanes, trips = outer[-1], _Visits(outer, typical).trips
    fits = (
        lanes.mark.kind == "vector"
        and all(map(_may_host, outer[:-1]))
        and all(typical.volume(read.stage.shape) * OFTEN <= points for read in own.reads)
        and uses[0].read.indices[own.data.index(axis)].slope(lanes.loop._var) is ONE
        and trips[-1] >= 8 * own.lanes
        and math.prod(trips) <= MAX_RECOMPUTATION * points
        and not any(_may_repeat(level, placement.region(stage, outer), typical) for level in outer)
    )
    if fits:
        _compute_at(StageSchedule(state, stage), outer, slides=False)
    return fits


def _join_an_output(placement: Placement, stage: Stage, pipeline: Pipeline) -> list[int] | None:
    """Put an output in the loop of a later one, unless its producers need loops of their own."""
    state, plan = placement.state, placement.state.plans[stage]
    if stage not in state.definition.outputs or stage in pipeline.blocks or plan.filled:
        return None
    if pipeline.candidates(stage).partner or any(
        pipeline.halos.get(source) for source in plan.sources
    ):
        return None
    partials = (
        s for s in placement.sites if state.plans[s].partial and _share_reads(s, stage, pipeline)
    )
    sites = map(placement.sites.get, [*partials, *reversed(state.definition.outputs)])
    for host in [s for s in sites if s and not s.outer and not s.plan.filled][:MAX_PARTNERS]:
        for depth in range(host.first_reduction, 0, -1):
            outer = host.levels[:depth]
            if outer[-1].loop in pipeline.too_short or _loses_threads(stage, outer, pipeline):
                continue
            with suppress(ScheduleError):
                region = placement.partner_region(stage, host.plan.stage, outer)
                shape = [max(1, n) for n in _Visits(outer, pipeline.typical).shape(region)]
                if _runs_well(stage, region, shape, pipeline):
                    StageSchedule(state, stage).compute_with(host.plan.name, outer[-1].loop)
                    return shape
    return None


def _share_reads(first: Stage, second: Stage, pipeline: Pipeline) -> bool:
    """Whether both read an input that is too large to stay in L2."""
    ours, theirs = (pipeline.candidates(stage).accesses for stage in (first, second))
    shared = {read.stage for read in ours.reads} & {read.stage for read in theirs.reads}
    return any(s.is_input and ours.bytes[s] > pipeline.target.caches.l2 for s in shared)


def _may_host(level: Level) -> bool:
    """Where data decides how often a loop runs, nothing tells what it would compute twice."""
    return level.mark.kind in ("serial", "parallel") and not find(CheckedIndex, [level.stop])


def _may_repeat(level: Level, region: Box, typical: Typical) -> bool:
    """Whether a loop that typically runs once would, at larger sizes, make `region` again."""
    is_once = bool(find(Size, [level.stop])) and typical(level.stop) <= 1
    return is_once and all(level.loop._var not in end.free for span in region for end in span)


def _loses_threads(stage: Stage, levels: Levels, pipeline: Pipeline) -> bool:
    tasks = [pipeline.typical(level.stop) for level in levels if level.mark.kind == "parallel"]
    return max(tasks, default=1) < FEW_TASKS and pipeline.work[stage] > WORTH_THREADS


class _Visits:
    """Iterations from the middle of some loops. Of a fused one, some may be tiles at an edge."""

    def __init__(self, levels: Levels, typical: Typical) -> None:
        count = max(1, typical(levels[0].stop))
        first = max(0, count - SAMPLES) // 2
        self.samples: list[tuple[Typical, list[int]]] = []
        for value in range(first, min(count, first + SAMPLES)):
            sample, trips = Typical({**typical, levels[0].loop._var: value}), [count]
            for level in levels[1:]:
                trips.append(max(1, sample(level.stop)))
                sample = sample.inside(level.loop._var, level.stop)
            self.samples.append((sample, trips))
        self.trips = max(trips for _, trips in self.samples)

    def points(self, box: Box) -> float:
        """The size of `box`, over all the iterations."""
        extents = [span.extent for span in box]
        return fmean(math.prod(trips) * sample.volume(extents) for sample, trips in self.samples)

    def shape(self, box: Box) -> list[int]:
        return [max(sample(span.extent) for sample, _ in self.samples) for span in box]


def _runs_well(stage: Stage, region: Box, shape: list[int], pipeline: Pipeline) -> bool:
    """Whether a reduction across rows has long ones there, and a contraction whole tiles."""
    candidates = pipeline.candidates(stage)
    accesses, lanes, rows = candidates.accesses, candidates.lanes, candidates.partner
    if (stacked := accesses.stacked) and shape[stage.axes.index(stacked)] < accesses.extents[
        stacked
    ]:
        return False
    if lanes is None or lanes not in accesses.data:
        return True
    d, whole = accesses.data.index(lanes), accesses.extents[lanes]
    if rows is None:
        return accesses.depth <= 16 or shape[d] >= min(whole, LONG_RUN)
    first = region[accesses.data.index(rows)].first
    if any(op.name in ("min", "max") for op in find(IndexOp, [first])):
        return False  # as the height of a tile would be too long a formula to bound
    is_aligned = shape[d] % candidates.model.width == 0 and region[d].first % shape[d] is ZERO
    merger = pipeline.blocked.get(stage)  # whose loops were cut for it
    blocks = (merger and pipeline.blocks.get(merger)) or pipeline.own_blocks(candidates)
    least = min(blocks.strip, blocks.whole_rows) if shape[d] >= whole else blocks.strip
    has_rows = shape[accesses.data.index(rows)] >= min(accesses.extents[rows], least)
    return has_rows and (is_aligned or (region[d].first is ZERO and shape[d] >= whole))


def _compute_at(stage: StageSchedule, outer: Levels, slides: bool) -> None:
    stage.compute_at(outer[-1].owner, outer[-1].loop)
    if slides and len(outer) > 1:
        stage.store_at(outer[-2].owner, outer[-2].loop)
    elif slides:
        stage.store_root()
