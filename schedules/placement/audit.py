"""Proofs about a placed schedule, by isl, from the loop bounds that will be printed.

The primitives and region inference are right by construction; this is the independent check.
isl decides only what is affine. Where a fused loop divides by a symbolic extent, it can neither
prove nor refute, and the definition of `divmod` has to stand in.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from cinnlite.errors import ScheduleError
from cinnlite.ir.expr import Expr, conjunction, equal, nonnegative, within
from cinnlite.ir.graph import reduction_of
from cinnlite.ir.index import Poly, Var, poly, unclamped
from cinnlite.ir.walk import find, substitute_all
from cinnlite.schedules.analysis.isl import System, Undecided
from cinnlite.schedules.placement.regions import Box, Levels, Placement, Site

T = TypeVar("T")


def audit(placement: Placement) -> None:
    for stage, site in placement.sites.items():
        if site.plan.cuts:
            # Iterations that differ in a data loop write different elements, so none can race.
            point = _unswept(site, site.point)
            _require(_is_one_to_one(site, site.data_levels, point), site, "writes an element twice")
            _require(
                _is_one_to_one(site, site.levels, point + site.folded),
                site,
                "computes a point twice",
            )
            _require(
                _visits_its_region(site), site, "leaves out a point, or goes beyond its region"
            )
        for use in placement.uses[stage] if site.outer else ():
            inside = [
                within(i, unclamped(n)) for i, n in zip(use.read.indices, stage.shape, strict=True)
            ]
            outside = ~conjunction(_in_box(use.read.indices, site.needed))
            known = use.levels[-1].facts.conditions
            _require(
                not _is_possible([*known, *inside, outside]),
                site,
                f"does not cover what {use.reader!r} reads",
            )


def _require(holds: bool, site: Site, fault: str) -> None:
    if not holds:
        raise ScheduleError(
            f"as scheduled, {site.plan.name!r} {fault}. That is a fault in cinnlite: please report "
            "it with the schedule's as_python(). A plain cl.Schedule avoids it."
        )


def _unswept(site: Site, per_axis: Sequence[T]) -> tuple[T, ...]:
    return tuple(item for d, item in enumerate(per_axis) if d not in site.plan.filled)


def _is_possible(conditions: Sequence[Expr]) -> bool:
    with suppress(Undecided):
        system = System(conditions)
        return system.exact and not system.is_empty()
    return False


def _iterations(levels: Levels) -> list[Expr]:
    return [
        nonnegative(p)
        for level in levels
        for p in (level.stop - 1 - level.loop._var, *level.guards)
    ]


def _in_box(point: Sequence[Poly], box: Box) -> list[Expr]:
    return [within(index - span.first, span.extent) for index, span in zip(point, box, strict=True)]


def _is_one_to_one(site: Site, levels: Levels, point: Sequence[Poly]) -> bool:
    """Whether no two iterations of `levels` are at the same `point`."""
    twins = {level.loop._var: Var(level.loop.name) for level in levels}
    ours = _iterations(levels)
    same = [equal(a, b) for a, b in zip(point, substitute_all(point, twins), strict=True)]
    differ = ~conjunction([nonnegative(poly(var) - twin) for var, twin in twins.items()])
    return not _is_possible(
        [*site.facts.conditions, *ours, *substitute_all(ours, twins), *same, differ]
    )


def _visits_its_region(site: Site) -> bool:
    plan, reduce = site.plan, site.plan.reduce
    axes = [poly(axis) for axis in plan.roots]
    point, box = _unswept(site, site.point), _unswept(site, site.region)
    wanted = _in_box(axes[: len(box)], box)
    if reduce is not None:
        wanted += [within(poly(k), unclamped(k.extent)) for k in reduce.axes]
        wanted += map(nonnegative, reduce.where)
    wanted = [*site.facts.conditions, *wanted]
    actual = [*site.facts.conditions, *_iterations(site.levels)]
    if (placed := reduction_of(site.body)) is not None and not placed.axes:
        actual += map(nonnegative, placed.where)  # no loop tests these, so the fold itself does
    own = {*plan.roots, *(level.loop._var for level in site.levels)}
    given = [poly(var) for var in find(Var, [*wanted, *actual, *point]) if var not in own]
    with suppress(Undecided):
        region, loops = (
            System(wanted, given + axes),
            System(actual, [*given, *point, *site.folded]),
        )
        return not (region.exact and loops.exact) or (loops.covers(region) and region.covers(loops))
    return True
