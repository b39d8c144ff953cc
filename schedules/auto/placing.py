"""Where to compute a stored stage: in the innermost loop of its readers that wastes little."""

from __future__ import annotations

from itertools import takewhile

from cinnlite.ir.expr import Pick
from cinnlite.ir.walk import find
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import ZERO
from cinnlite.schedules.auto.cost import Accesses
from cinnlite.schedules.auto.pipeline import FEW_TASKS, WORTH_THREADS, Pipeline
from cinnlite.schedules.auto.tasks import LONG_RUN
from cinnlite.schedules.intervals import Typical
from cinnlite.schedules.primitives import StageSchedule
from cinnlite.schedules.regions import Box, Level, Levels, Placement

#: How many times over a stage may be computed, as at the seams of strips.
MAX_RECOMPUTATION = 1.3
MAX_DEPTH = 12


def choose_place(placement: Placement, stage: Stage, pipeline: Pipeline) -> list[int]:
    """Place `stage`, and return the typical shape of what it computes at a time."""
    state, typical, whole = placement.state, pipeline.typical, pipeline.whole(stage)
    if stage in state.definition.roots:
        return whole
    levels = tuple(takewhile(_may_host, placement.shared_levels(stage)))
    tasks = max(
        (typical(level.stop) for level in levels if level.mark.kind == "parallel"), default=1
    )
    if tasks < FEW_TASKS and pipeline.work[stage] > WORTH_THREADS:
        return whole

    accesses = pipeline.accesses(stage, whole)
    budget = MAX_RECOMPUTATION * typical.volume(stage.shape)
    for depth in range(min(len(levels), MAX_DEPTH), 0, -1):
        outer, middle, visits = levels[:depth], typical, 1
        if outer[-1].loop in pipeline.too_short:
            continue
        for level in outer:
            visits *= (trips := max(1, middle(level.stop)))
            middle = middle.inside(level.loop._var, level.stop)
        region = placement.region(stage, outer)
        if any(
            middle(span.extent) <= 0 < typical(n)
            for span, n in zip(region, stage.shape, strict=True)
        ):
            continue  # only some iterations read it, as they do a part of a concatenation
        points, window = visits * _volume(region, middle), None
        if points > budget and outer[-1].mark.kind == "serial":
            window = placement.window(stage, outer)
        if window:
            region = window.fresh
            strip = _volume(window.needed, middle) + (trips - 1) * _volume(region, middle)
            points = visits // trips * strip
        # The middle of a fused loop may be an edge tile, where its first iteration is a whole one.
        shape = [max(1, middle(s.extent), 0 if window else typical(s.extent)) for s in region]
        if points <= budget and _runs_well(accesses, region, shape, pipeline.choices.block_rows):
            _compute_at(StageSchedule(state, stage), outer, slides=window is not None)
            return shape
    return whole


def _may_host(level: Level) -> bool:
    """Where data decides how often a loop runs, nothing tells what it would compute twice."""
    return level.mark.kind in ("serial", "parallel") and not find(Pick, [level.stop])


def _volume(box: Box, typical: Typical) -> int:
    return typical.volume(span.extent for span in box)


def _runs_well(accesses: Accesses, region: Box, shape: list[int], block_rows: int) -> bool:
    """Whether a reduction across rows has long ones there, and a contraction whole tiles."""
    lanes, rows = accesses.axis, accesses.partner
    if lanes is None or lanes not in accesses.data:
        return True
    d, whole = accesses.data.index(lanes), accesses.extents[lanes]
    if rows is None:
        return accesses.depth <= 16 or shape[d] >= min(whole, LONG_RUN)
    is_aligned = shape[d] % (2 * accesses.lanes) == 0 and region[d].first % shape[d] is ZERO
    has_rows = shape[accesses.data.index(rows)] >= min(accesses.extents[rows], block_rows)
    return has_rows and (is_aligned or (region[d].first is ZERO and shape[d] >= whole))


def _compute_at(stage: StageSchedule, outer: Levels, slides: bool) -> None:
    stage.compute_at(outer[-1].owner, outer[-1].loop)
    if slides and len(outer) > 1:
        stage.store_at(outer[-2].owner, outer[-2].loop)
    elif slides:
        stage.store_root()
