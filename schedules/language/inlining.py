"""Putting the bodies of inlined stages where they are read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from cinnlite.errors import ScheduleError
from cinnlite.ir.expr import Expr, nonnegative
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import Axis, IndexOp, Poly, unclamped
from cinnlite.ir.walk import find, postorder, substitute_all
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.language.plan import Plan

#: How many different elements of inlined stages one element may need, and how long an index
#: may grow. Only chains of stencils or of shuffles, inlined by hand, come near either.
MAX_INLINED = 100_000
MAX_INDEX_WEIGHT = 500


def at_point(plan: Plan, indices: Sequence[Poly]) -> tuple[Expr, ...]:
    """The body of `plan` at `indices`, without divisions that they undo, as two reshapes may."""
    body = substitute_all(plan.body, dict(zip(plan.stage.axes, indices, strict=True)))
    ops = [op for op in find(IndexOp, body) if op.name in ("floordiv", "mod")]
    facts = Facts([nonnegative(unclamped(axis.extent) - 1 - axis) for axis in find(Axis, ops)])
    return (
        substitute_all(body, dict(zip(ops, facts.simplify_all(ops), strict=True))) if ops else body
    )


def expand(plan: Plan, plans: Mapping[Stage, Plan]) -> tuple[Expr, ...]:
    """The body of `plan`, reading only what is stored. Each element is expanded just once."""
    values = inlined_values(plan, plans)
    return substitute_all(plan.body, {r: values[r] for r in _inlined_reads(plan.body, plans)})


def inlined_values(plan: Plan, plans: Mapping[Stage, Plan]) -> dict[Read, Expr]:
    """Each element of an inlined stage that `plan` needs, in terms of what is stored."""
    bodies: dict[Read, Expr] = {}
    inner: dict[Read, list[Read]] = {}

    def children(read: Read) -> list[Read]:
        if len(bodies) > MAX_INLINED or any(i.weight > MAX_INDEX_WEIGHT for i in read.indices):
            raise ScheduleError(
                f"too much is inlined into {plan.name!r}. Store a stage of the chain, such as "
                f"{plans[read.stage].name!r}, with compute_at or compute_root."
            )
        bodies[read] = at_point(plans[read.stage], read.indices)[read.part]
        inner[read] = _inlined_reads([bodies[read]], plans)
        return inner[read]

    values: dict[Read, Expr] = {}
    for read in postorder(_inlined_reads(plan.body, plans), children):
        values[read] = substitute_all([bodies[read]], {r: values[r] for r in inner[read]})[0]
    return values


def _inlined_reads(body: Sequence[Expr], plans: Mapping[Stage, Plan]) -> list[Read]:
    return [r for r in find(Read, body) if not r.stage.is_input and plans[r.stage].inlined]
