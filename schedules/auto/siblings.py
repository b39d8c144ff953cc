"""Sibling fusion: reductions that go through the same elements become one, and read them once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from cinnlite.ir.graph import Read
from cinnlite.ir.index import ONE, Axis, poly
from cinnlite.ir.walk import find, substitute_all
from cinnlite.schedules.language.inlining import at_point
from cinnlite.schedules.language.plan import Plan
from cinnlite.schedules.language.primitives import StageSchedule
from cinnlite.schedules.language.state import State

#: More running results than these would leave no registers to interleave vectors.
MAX_RESULTS = 4
#: How many elements are looked at on the way back from a reduction, and reductions before it.
MAX_READS, MAX_EARLIER = 32, 8


def fold_siblings(state: State) -> None:
    kinds: defaultdict[Hashable, list[Plan]] = defaultdict(list)
    for plan in state.in_order():
        reducer = plan.reduce and plan.reduce.reducer
        if plan.kind_of_fold and reducer and reducer.commutative and reducer.is_settled is None:
            kinds[plan.kind_of_fold].append(plan)
    for plans in (plans for plans in kinds.values() if len(plans) > 1):
        reads = {plan.stage: _elements(plan, list(plans[0].roots), state) for plan in plans}
        while plans:
            group = [plans.pop(0)]
            for plan in plans[:MAX_EARLIER]:
                stages = [each.stage for each in group]
                if (
                    any(not reads[plan.stage].isdisjoint(reads[stage]) for stage in stages)
                    and sum(len(p.reduce.parts) for p in (*group, plan) if p.reduce) <= MAX_RESULTS
                    and {*state.upstream([plan.stage])}.isdisjoint(stages)
                    and plan.stage not in state.upstream(stages)
                ):
                    group.append(plan)
            plans = [plan for plan in plans if all(plan is not taken for taken in group)]
            if group[1:]:
                StageSchedule(state, group[0].stage).fold_with(*(plan.name for plan in group[1:]))


def _elements(plan: Plan, axes: Sequence[Axis], state: State) -> set[Read]:
    """What it reads anew at every step, directly or through other stages, in terms of `axes`."""
    assert plan.reduce
    items = substitute_all(plan.reduce.items, dict(zip(plan.roots, map(poly, axes), strict=True)))
    long, found, pending = {a for a in axes if a.extent is not ONE}, set[Read](), find(Read, items)
    while pending and len(found) < MAX_READS:
        if (read := pending.pop(0)) not in found and long <= read.free:
            found.add(read)
            if not read.stage.is_input and not (source := state.plans[read.stage]).reduce:
                pending += find(Read, at_point(source, read.indices))
    return found
