"""The proof that a definition reads within bounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cinnlite.errors import BoundsError
from cinnlite.ir.definition import Definition
from cinnlite.ir.expr import TRUE, CheckedIndex, Expr, conjunction, nonnegative
from cinnlite.ir.graph import Read, Requirement, Stage, reduction_of
from cinnlite.ir.guards import guarded_reads, guards, without_data
from cinnlite.ir.index import (
    MAX_ELEMENTS,
    Axis,
    IndexOp,
    Poly,
    Size,
    counters,
    lower,
    poly,
    product,
    unclamped,
)
from cinnlite.ir.stmt import Body, Fail, For, If, all_nodes
from cinnlite.ir.text import show_all, show_shape
from cinnlite.ir.walk import find
from cinnlite.schedules.analysis.facts import Facts
from cinnlite.schedules.analysis.isl import System, Undecided


def checks(definition: Definition) -> tuple[Body, Body]:
    """Prove every read in bounds. What is left is checked at the call, or on each trip of a loop.

    A read such as `x[3]`, which fails only for small sizes, is left to the call. So is one that
    isl cannot decide. Any other that can fail raises `BoundsError`, with an example.
    """
    facts = Facts([requirement.condition for requirement in definition.requirements])
    body = [If(~r.condition, (Fail(r),)) for r in definition.requirements]
    late = [x for x in body if counters(x.condition) and not Facts().excludes(x.condition)]
    body = [check for check in body if not counters(check.condition)]
    for stage in definition.stages:
        for read, axes, guard in _reads(stage):
            pairs = [
                (i, n)
                for i, n in zip(read.indices, read.stage.shape, strict=True)
                if not _spans(i, n)
            ]
            if not pairs:
                continue
            domain = facts.assuming(*(nonnegative(unclamped(a.extent) - 1 - a) for a in axes))
            margins = [m for i, n in pairs for m in (i, unclamped(n) - 1 - i)]
            unproved = [m for m in margins if not _proves(m, axes, domain, guard)]
            if unproved:
                message = (
                    f"{stage.line}: {definition.names[stage]!r} reads "
                    f"{definition.names[read.stage]}"
                    f"[{show_all(read.indices)}] outside shape {show_shape(read.stage.shape)}"
                )
                for margin in unproved:
                    _refute(
                        [*domain.conditions, guard, ~nonnegative(margin)],
                        axes,
                        message,
                        definition.names[stage],
                    )
                fails = without_data(guard) & ~conjunction(
                    [nonnegative(margin) for margin in unproved]
                )
                search = _search(fails, axes, Requirement(~fails, BoundsError, message))
                (late if counters(*all_nodes((search,))) else body).append(search)
    return tuple(body), tuple(late)


def _reads(stage: Stage) -> Iterator[tuple[Read, tuple[Axis, ...], Expr]]:
    """Each read, with the axes around it and the guard that it is under."""
    reduce = reduction_of(stage.body)
    if reduce is not None:
        for node, guard in guards(reduce.parts).items():
            if isinstance(node, Read):
                yield node, stage.axes + reduce.axes, guard
    for read, guard in guarded_reads(stage.body).items():
        yield read, stage.axes, guard


def _spans(index: Poly, extent: Poly) -> bool:
    """An index from data has a check of its own, which is part of the definition."""
    return isinstance(index.atom, Axis | CheckedIndex) and index.atom.extent is extent


def _proves(margin: Poly, axes: Sequence[Axis], domain: Facts, guard: Expr) -> bool:
    loops = [(axis, unclamped(axis.extent)) for axis in axes]
    least = lower(margin, loops)
    if least is not None and least.is_nonnegative:
        return True
    known = domain.assuming(guard)
    if known.proves(margin) or (least is not None and known.proves(least)):
        return True
    # isl knows little of a division by a size, as in a reshape, until it is multiplied out.
    ops = [op for op in find(IndexOp, [margin]) if op.name in ("floordiv", "mod")]
    known = known.assuming(nonnegative(product(axis.extent for axis in axes) - 1))
    divisors = [b for op in ops if (b := op.operands[1]).args and known.is_positive(b)]
    known = known.assuming(*(nonnegative(divisor - 1) for divisor in divisors))
    for axis in axes:
        margin = known.without_quotients(margin, axis)
    bounds = (margin, lower(margin, loops)) if divisors else ()
    return any(bound is not None and known.proves(bound) for bound in bounds)


def _refute(failing: Sequence[Expr], axes: Sequence[Axis], message: str, name: str) -> None:
    """Raise, if there is an example of `failing` and no sizes are large enough to rule one out."""
    if counters(*failing):
        return
    sizes = find(Size, failing)
    try:
        large = System([*failing, *(nonnegative(poly(size) - MAX_ELEMENTS) for size in sizes)])
        if not large.exact or large.is_empty():
            return
        roomy = [*failing, *(nonnegative(poly(size) - 5) for size in sizes)]
        point = System(roomy, [poly(var) for var in (*sizes, *axes)]).example()
    except Undecided:
        return
    example = "".join(
        f" {word} {', '.join(f'{var.name} = {point[var]}' for var in group)}"
        for word, group in (("at", axes), ("when", sizes))
        if group
    )
    raise BoundsError(
        f"{message}{example and ', for example'}{example}.\n"
        f"Shrink {name!r}, give extents that are equal one cl.var, or put the read on one side "
        "of a cl.select whose condition is on the indices."
    )


def _search(fails: Expr, axes: Sequence[Axis], requirement: Requirement) -> If:
    """Loops that look for a point where `fails` is true."""
    body: Body = (If(fails, (Fail(requirement),)),)
    others = TRUE
    for axis in reversed(axes):
        if axis in fails.free:
            body = (For(axis, unclamped(axis.extent), body),)
        else:
            others &= nonnegative(unclamped(axis.extent) - 1)
    return If(others, body)
