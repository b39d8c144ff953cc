"""The automatic scheduler. It decides from access patterns and sizes, and uses the primitives.

First `siblings` joins reductions that read the same, `fusion` inlines what is cheap, and `pipeline`
notes what each stage needs of its readers. Then, from the outputs back, `placing` puts each stored
stage in a loop of its readers. `candidates` lists the tiles and blocks that it could have there,
`model` ranks them, and `tiling` arranges the loops for the best, with `partials`, `contractions`
and `tasks`. Last, `memory` adds prefetches and streaming stores.
"""

from __future__ import annotations

from cinnlite.ir.definition import Definition
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.auto import irregular
from cinnlite.schedules.auto.choices import Choices
from cinnlite.schedules.auto.fusion import fuse
from cinnlite.schedules.auto.loops import Loops
from cinnlite.schedules.auto.memory import prefetch, stream_large_outputs
from cinnlite.schedules.auto.pipeline import Pipeline
from cinnlite.schedules.auto.placing import choose_place, place_in_lanes
from cinnlite.schedules.auto.siblings import fold_siblings
from cinnlite.schedules.auto.tiling import tile, write_out
from cinnlite.schedules.language.state import State
from cinnlite.schedules.placement.regions import Placement
from cinnlite.target import Target


def schedule_automatically(
    definition: Definition,
    target: Target,
    choices: Choices | None = None,
    typical: Typical | None = None,
) -> State:
    """`typical` has the sizes to schedule for, if they are known better than by their estimates."""
    state, typical, choices = (
        State(definition),
        typical or Typical.of(definition),
        choices or Choices(),
    )
    fold_siblings(state)
    pipeline = Pipeline(state, fuse(state, typical, choices), typical, target, choices)
    placement = Placement(state)
    pending = [plan.stage for plan in state.in_order() if not plan.inlined]
    pending.sort(key=pipeline.may_host_outputs)
    while pending:
        stage = pending.pop()
        if stage not in placement.uses and stage not in definition.roots:
            continue
        if irregular.serves(stage, pipeline):
            pending += irregular.schedule(stage, pipeline, placement)
            continue
        if place_in_lanes(placement, stage, pipeline):
            write_out(loops := Loops(pipeline, stage, pipeline.whole(stage)))
        else:
            tile(loops := Loops(pipeline, stage, choose_place(placement, stage, pipeline)))
        pending += loops.added
        placement.place(state.plans[stage])
    stream_large_outputs(placement, pipeline)
    if choices.prefetches and not definition.is_strip:  # whose rows are in the cache
        prefetch(placement, pipeline)
    return state
