"""Where to compute a stored stage: in the innermost loop of its readers that wastes little."""

from __future__ import annotations

from itertools import takewhile

from cinnlite.ir.graph import Stage
from cinnlite.schedules.auto.cost import Accesses
from cinnlite.schedules.auto.fusion import Pipeline
from cinnlite.schedules.intervals import Typical
from cinnlite.schedules.primitives import StageSchedule
from cinnlite.schedules.regions import Box, Levels, Placement
from cinnlite.target import Target

#: How many times over a stage may be computed, as at the seams of strips.
MAX_RECOMPUTATION = 1.3
MAX_DEPTH = 12
#: A stage with this much work, its producers' counted, must not lose its threads to a reader.
WORTH_THREADS = 400_000
FEW_TASKS = 8
#: How much of its axes a reduction across rows, or a contraction, needs to run well.
LONG_RUN = 512


def choose_place(
    placement: Placement, stage: Stage, pipeline: Pipeline, typical: Typical, target: Target
) -> list[int]:
    """Place `stage`, and return the typical shape of what it computes at a time."""
    state = placement.state
    whole = [max(1, typical(extent)) for extent in stage.shape]
    if stage in state.definition.roots:
        return whole
    levels = tuple(
        takewhile(
            lambda level: level.mark.kind in ("serial", "parallel"), placement.shared_levels(stage)
        )
    )
    tasks = max(
        (typical(level.stop) for level in levels if level.mark.kind == "parallel"), default=1
    )
    if tasks < FEW_TASKS and pipeline.work[stage] > WORTH_THREADS:
        return whole

    least = _least_shape(Accesses(state, state.plans[stage], whole, typical, target))
    budget = MAX_RECOMPUTATION * typical.volume(stage.shape)
    for depth in range(min(len(levels), MAX_DEPTH), 0, -1):
        outer, middle, visits = levels[:depth], typical, 1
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
        shape = [max(1, middle(span.extent)) for span in region]
        if points <= budget and all(n >= floor for n, floor in zip(shape, least, strict=True)):
            _compute_at(StageSchedule(state, stage), outer, slides=window is not None)
            return shape
    return whole


def _volume(box: Box, typical: Typical) -> int:
    return typical.volume(span.extent for span in box)


def _least_shape(accesses: Accesses) -> list[int]:
    lanes = accesses.best_axis(may_reorder=True)
    long = (
        [lanes, accesses.tile_partner(lanes)]
        if lanes in accesses.data and lanes and accesses.depth > 16
        else []
    )
    return [min(accesses.extents[axis], LONG_RUN) if axis in long else 1 for axis in accesses.data]


def _compute_at(stage: StageSchedule, outer: Levels, slides: bool) -> None:
    stage.compute_at(outer[-1].owner, outer[-1].loop)
    if slides and len(outer) > 1:
        stage.store_at(outer[-2].owner, outer[-2].loop)
    elif slides:
        stage.store_root()
