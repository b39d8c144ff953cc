"""From a schedule to the loop IR that a back end prints."""

from __future__ import annotations

from cinnlite import mkl
from cinnlite.ir.stmt import Function
from cinnlite.ir.verify import verify
from cinnlite.schedules.analysis.overflow import overflow_check
from cinnlite.schedules.analysis.proofs import checks
from cinnlite.schedules.analysis.typical import Typical
from cinnlite.schedules.language.state import State
from cinnlite.schedules.passes.access import access
from cinnlite.schedules.passes.accumulate import accumulate
from cinnlite.schedules.passes.chain import chain
from cinnlite.schedules.passes.cse import cse
from cinnlite.schedules.passes.fast_math import apply_fast_math
from cinnlite.schedules.passes.index_splitting import split_index_sets
from cinnlite.schedules.passes.legalize import legalize
from cinnlite.schedules.passes.narrowing import narrow_reductions
from cinnlite.schedules.passes.nest import Nester, expand_calls
from cinnlite.schedules.passes.outline import outline
from cinnlite.schedules.passes.partition import partition
from cinnlite.schedules.passes.prune import prune
from cinnlite.schedules.passes.ragged import spare_short_rows
from cinnlite.schedules.passes.reciprocals import by_reciprocals
from cinnlite.schedules.passes.routines import call_routines
from cinnlite.schedules.passes.skipping import skip_unchosen
from cinnlite.schedules.passes.storage import assign_storage
from cinnlite.schedules.passes.strip import strip
from cinnlite.schedules.passes.unroll import unroll
from cinnlite.schedules.passes.vectorize import vectorize
from cinnlite.schedules.placement.audit import audit
from cinnlite.schedules.placement.regions import Placement
from cinnlite.target import Target


def lower(state: State, target: Target, fast_math: bool = False) -> Function:
    entry_checks, trip_checks = (
        legalize(expand_calls(c), target) for c in checks(state.definition)
    )
    placement = Placement.of(state)
    audit(placement)
    nester, facts = Nester(placement), placement.facts

    body = prune(nester.stages_in(None), facts)
    if fast_math:
        body = apply_fast_math(body)
    body = split_index_sets(body, facts)
    if mkl.is_used(state.definition):
        body = prune(call_routines(body), facts)
    body = expand_calls(body)
    body = strip(spare_short_rows(body), target)
    body = narrow_reductions(body, facts)
    body = partition(body, facts, Typical.of(state.definition))
    body = chain(unroll(body))
    body = vectorize(body)
    body = accumulate(body)
    body = skip_unchosen(access(body))
    body = by_reciprocals(body, target)
    body = legalize(body, target)
    body, scratch = assign_storage(body)
    entry_checks = cse(overflow_check(state.definition, body, scratch) + entry_checks)
    body = cse(body)
    body = cse(trip_checks) + outline(body)

    function = Function(
        state.definition.sizes, nester.parameters, entry_checks, body, scratch, nester.tables
    )
    verify(function)
    return function
