"""Transposing a read: from the cotangent at each place that reads, to that of each element read.

The read's indices are solved for the reader's axes, which makes a gather. Only where data has a
say in them is it a scatter.

    y[i] = f(x[i + 1])            ->     dx[p] = share[p - 1] if 0 <= p - 1 < n else 0
    y[i] = sum(f(x[2 i + k]))     ->     dx[p] = sum(share[(p - k) / 2, k] where that is whole)
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from cinnlite.gradients.expressions import Zeros
from cinnlite.gradients.recomputing import at_hand, recomputed
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import (
    TRUE,
    CheckedIndex,
    Const,
    Expr,
    Temp,
    conjunction,
    const,
    from_parts,
    index_value,
    nonnegative,
    parts,
    select,
)
from cinnlite.ir.graph import Reduce, Reducer, Scatter, Stage, open_axes, reduction_of
from cinnlite.ir.index import (
    ONE,
    ZERO,
    Axis,
    IndexOp,
    Poly,
    dense_strides,
    likely,
    lower,
    poly,
    product,
    total,
    twins,
    upper,
)
from cinnlite.ir.walk import find, substitute, substitute_all
from cinnlite.lang.compute import new_axes
from cinnlite.lang.reducers import simple_reducer

#: A sum over so few overlapping reads is written out.
FEW = 9
#: An index with more cases than these is scattered to.
MAX_CASES = 27
#: The name of a stage that reads an adjoint's memory. It must do so before the next write.
HELD = "total"
_LONG = 1024


class Share(NamedTuple):
    """At each point of `axes` where no limit is negative, `value` goes to the element at `indices`.

    Where its `guard` is false the value is zero, and the indices mean nothing.
    """

    value: Expr
    axes: tuple[Axis, ...]
    indices: tuple[Poly, ...]
    line: str
    zeros: Zeros = Zeros.NONE
    limits: tuple[Poly, ...] = ()
    guard: Expr = TRUE

    @classmethod
    def of(cls, whole: Stage, zeros: Zeros) -> Share:
        """All of a cotangent, for a stage of the same shape."""
        value = next((x for x in whole.body if isinstance(x, Const)), whole.read(whole.axes))
        return cls(value, whole.axes, (*map(poly, whole.axes),), whole.line, zeros)

    @property
    def volume(self) -> int:
        """About how many elements it goes to."""
        used = {axis for index in self.indices for axis in open_axes(index)}
        return likely(product(axis.extent for axis in used), _LONG)

    def covers(self, shape: Sequence[Poly]) -> bool:
        pairs = zip(self.indices, shape, strict=True)
        atoms = [index.atom for index, n in pairs if n is not ONE]
        is_whole = [getattr(a, "extent", None) for a in atoms] == [n for n in shape if n is not ONE]
        return is_whole and len({*atoms}) == len(atoms) and all(isinstance(a, Axis) for a in atoms)


def stage_of(name: str, line: str, axes: Sequence[Axis], *body: Expr) -> Stage:
    """One with axes of its own."""
    own, body = twins(axes), recomputed(body) if reduction_of(body) else body
    body = substitute_all(body, dict(zip(axes, own, strict=True)))
    made = Stage(name, own, tuple(x.dtype for x in body), body, line)
    return made if name == HELD else at_hand(made)


def summed(
    shares: Sequence[Share], shape: Sequence[Poly], name: str, start: Any = None, line: str = ""
) -> Stage:
    """The cotangent that `shares` make up, and what the function `start` gives for its axes."""
    axes, scatters = new_axes(shape), list[Share]()
    terms = [start(axes)] if start else []
    for share in map(reduced, shares):
        term = gathered(share, axes)
        terms += [] if term is None else [term]
        scatters += [share] * (term is None)
    body = reduce(Expr.__add__, terms) if terms else const(0, shares[0].value.dtype)
    made = Stage(name, axes, (body.dtype,), (body,), shares[-1].line if shares else line)
    return reduce(scattered, scatters, made if start else at_hand(made))


def reduced(share: Share) -> Share:
    """The same, summed over the axes that its indices do not have."""
    ones = {axis: ZERO for axis in share.axes if axis.extent is ONE}
    value, guard, *rest = _substituted(
        [share.value, share.guard, *share.indices, *share.limits], ones
    )
    indices, limits = (*rest[: len(share.indices)],), (*rest[len(share.indices) :],)
    is_from_data = bool(find(CheckedIndex, [*indices, *limits]))
    roots = [*indices, *[guard, *limits] * is_from_data]
    kept = [*dict.fromkeys(a for root in roots for a in share.axes if a in root.free)]
    others = [axis for axis in share.axes if axis not in kept and axis not in ones]
    if others:
        own = () if is_from_data else limits
        value = _sum(
            select(conjunction([*map(nonnegative, limits)]), value, 0) if is_from_data else value,
            kept,
            others,
            own,
            share.line,
        )
        limits, guard = (limits, guard) if is_from_data else ((), TRUE)
    return Share(value, (*kept,), indices, share.line, share.zeros, limits, guard)


def gathered(share: Share, axes: Sequence[Axis]) -> Expr | None:
    """What a reduced share gives to the element at `axes`, if its indices can be solved."""
    solutions = _solutions(share, axes)
    if solutions is None:
        return None
    terms = []
    for value, tests, free in solutions:
        inner = [test for test in tests if not test.free.isdisjoint(free)]
        if free:
            used = [a for a in axes if a in value.free or any(a in test.free for test in inner)]
            known = [test for test in tests if open_axes(test) <= {*used, *free}]
            value = _sum(
                select(conjunction([*map(nonnegative, known)]), value, 0),
                used,
                free,
                (),
                share.line,
            )
        outer = conjunction([nonnegative(test) for test in tests if test not in inner])
        terms.append(select(outer, value, 0))
    return reduce(Expr.__add__, terms) if terms else const(0, share.value.dtype)


def covered(share: Share, axes: Sequence[Axis]) -> Expr | None:
    """Whether a reduced share goes to the element at `axes`, if that takes no search."""
    solutions = _solutions(share, axes)
    if not solutions or any(free for _, _, free in solutions):
        return None
    return reduce(
        Expr.__or__, (conjunction([*map(nonnegative, tests)]) for _, tests, _ in solutions)
    )


def scattered(start: Stage, share: Share) -> Stage:
    """`start`, with a reduced share added in order."""
    axes, dense = new_axes(start.shape), dict[Axis, Axis]()
    for d, index in enumerate(share.indices):
        others = [*share.indices[:d], *share.indices[d + 1 :], *share.limits, share.guard]
        is_own = isinstance(a := index.atom, Axis) and a.extent is start.shape[d]
        if is_own and isinstance(a, Axis) and not any(a in x.free for x in others):
            dense[a] = axes[d]
    along = [d for d, axis in enumerate(axes) if axis not in dense.values()]
    places = [_kept_inside(share.indices[d], start.shape[d], share.guard) for d in along]
    steps = {axis: axis.twin() for axis in share.axes if axis not in dense}
    value, *rest = _substituted([share.value, *places, *share.limits], dense | steps)
    old, item = Temp(value.dtype, "state"), Temp(value.dtype, "item")
    adding = Reducer("sum", (old,), (item,), (old + item,), (), False, False)
    ks, limits = (*steps.values(),) or (Axis("k", ONE),), (*rest[len(along) :],)
    node = Scatter(
        adding, (value,), ks, limits, (start.read(axes),), (*along,), (*rest[: len(along)],)
    )
    return Stage(start.name, axes, start.dtypes, node.parts, share.line)


def _kept_inside(index: Poly, extent: Poly, guard: Expr) -> Poly:
    if isinstance(index.atom, CheckedIndex) and guard is TRUE:
        return index
    return poly(CheckedIndex(INT64, select(guard, index_value(index), 0), extent))


def _sum(
    value: Expr, kept: Sequence[Axis], over: Sequence[Axis], limits: Sequence[Poly], line: str
) -> Expr:
    if value.dtype.is_complex:
        return from_parts(*(_sum(part, kept, over, limits, line) for part in parts(value)))
    free = value.free.union(*(limit.free for limit in limits))
    kept, steps = [a for a in kept if a in free], {k: k.twin() for k in over if k in free}
    if steps:
        item, *where = _substituted([value, *limits], steps)
        node = Reduce(simple_reducer("sum", value.dtype), (item,), (*steps.values(),), (*where,))
        value = stage_of("sum", line, kept, *node.parts).read(kept)
    else:
        value = select(conjunction([*map(nonnegative, limits)]), value, 0)
    copies = product(k.extent for k in over if k not in steps)
    return value if copies is ONE else value * index_value(copies).cast(value.dtype)


def _substituted(mixed: Sequence[Expr | Poly], values: Any) -> tuple[Any, ...]:
    return substitute_all(mixed, values)


def _point(axes: Sequence[Axis]) -> tuple[Poly, ...]:
    return tuple(ZERO if axis.extent is ONE else poly(axis) for axis in axes)


class _Solution(NamedTuple):
    """`value` counts at each point of the `free` axes where no test is negative."""

    value: Expr
    tests: list[Poly]
    free: list[Axis]


def _solutions(share: Share, axes: Sequence[Axis]) -> list[_Solution] | None:
    if any(find(Expr, [p]) for p in (*share.indices, *share.limits)):
        return None
    own = dict(zip(share.axes, twins(share.axes), strict=True))
    value, *polys = _substituted([share.value, *share.indices, *share.limits], own)
    indices, limits, unknown = polys[: len(axes)], polys[len(axes) :], [*own.values()]
    cases = [*itertools.islice(_cases(_equations(indices, axes), limits, unknown), MAX_CASES + 1)]
    found = [_solved(value, *case, list(unknown)) for case in cases]
    if len(cases) > MAX_CASES or None in found:
        return None
    points = (each for solution in filter(None, found) for each in _written_out(solution))
    return [solution for each in points if (solution := _simplified(each, axes))]


def _equations(indices: Sequence[Poly], axes: Sequence[Axis]) -> list[Poly]:
    """Polynomials that are zero. Where a reshape has unravelled a position, it is one of them."""
    equations, point, d = [], _point(axes), 0
    while d < len(axes):
        for end in range(d + 1, len(axes) + 1):
            strides = dense_strides([axis.extent for axis in axes[d:end]])
            flat = total((indices[k] - point[k]) * stride for k, stride in enumerate(strides, d))
            for op in reversed(_operations([flat], "mod")):
                flat = substitute(
                    flat, {op: op.operands[0] - op.operands[0] // op.operands[1] * op.operands[1]}
                )
            is_unravelled = (
                end == d + 1
                or bool(_operations([indices[end - 1]], "mod"))
                or point[end - 1] is ZERO
            )
            if is_unravelled and not _operations([flat], "floordiv", "mod"):
                break
        else:
            flat, end = indices[d] - point[d], d + 1
        equations.append(flat)
        d = end
    return equations


def _operations(polys: Sequence[Poly], *names: str, on: Any = None) -> list[IndexOp]:
    """Those on axes, the innermost first."""
    found = (op for op in find(IndexOp, polys) if op.name in names)
    return [op for op in found if (open_axes(op) if on is None else not op.free.isdisjoint(on))]


def _cases(
    equations: Sequence[Poly], tests: Sequence[Poly], unknown: Sequence[Axis]
) -> Iterator[tuple[list[Poly], list[Poly]]]:
    """For each operand of a minimum or a maximum, the equations and tests where that is the one."""
    for op in _operations(equations, "min", "max", on=unknown)[-1:]:
        sign = 1 if op.name == "max" else -1
        for n, chosen in enumerate(op.operands):
            wins = [(chosen - x) * sign - (k < n) for k, x in enumerate(op.operands) if k != n]
            yield from _cases(substitute_all(equations, {op: chosen}), [*tests, *wins], unknown)
        return
    yield list(equations), list(tests)


def _solved(
    value: Expr, equations: list[Poly], tests: list[Poly], free: list[Axis]
) -> _Solution | None:
    def replace(values: Any) -> None:
        nonlocal value
        value, *polys = _substituted([value, *equations, *tests], values)
        equations[:], tests[:] = polys[: len(equations)], polys[len(equations) :]

    while ops := _operations(equations, "floordiv", "mod", on=free):
        (a, b), loops = ops[0].operands, [(k, k.extent) for k in free]
        low, high = lower(a, loops), upper(a, loops)
        if low is None or high is None or not b.free.isdisjoint(free) or not b.is_nonnegative:
            return None
        quotient, rest = Axis("q", high // b - low // b + 1), Axis("r", b)
        replace(
            {IndexOp("floordiv", (a, b)): low // b + quotient, IndexOp("mod", (a, b)): poly(rest)}
        )
        equations.append(a - (low // b + quotient) * b - rest)
        free += [quotient, rest]
    while equations:
        equations.sort(key=lambda p: -len(p.free.intersection(free)))
        equation = equations[-1]
        slopes: Any = {k: equation.slope(k) for k in free if k in equation.free}
        if None in slopes.values() and (-equation).is_nonnegative:  # a remainder must be zero
            tests.append(equations.pop())
            continue
        if any(
            a is None or open_axes(a) or not (a.is_nonnegative or (-a).is_nonnegative)
            for a in slopes.values()
        ):
            return None
        if not slopes:
            tests += [equations.pop(), -equation]
        elif turned := [k for k, a in slopes.items() if not a.is_nonnegative]:
            replace({k: k.extent - 1 - k for k in turned})
        else:
            k, known, rest_of_it = _one_unknown(equation, slopes)
            equations[-1:] = [rest_of_it]
            tests += [poly(k), k.extent - 1 - k]
            free.remove(k)
            replace({k: known})
    return _Solution(value, tests, free)


def _one_unknown(equation: Poly, slopes: dict[Axis, Poly]) -> tuple[Axis, Poly, Poly]:
    """An axis, its value, and what is left of the equation.

    One that steps over all the others together is a quotient. Else the longest takes up the slack.
    """
    first = max(slopes, key=lambda k: likely(slopes[k], _LONG))
    given = total(a * k for k, a in slopes.items()) - equation
    others = total(a * k for k, a in slopes.items() if k is not first)
    span = total(a * (k.extent - 1) for k, a in slopes.items() if k is not first)
    if not (slopes[first] - 1 - span).is_nonnegative:
        first = max(slopes, key=lambda k: likely(k.extent, _LONG))
        given, others = slopes[first] * first - equation, ZERO
    return first, given // slopes[first], others - given % slopes[first]


def _written_out(solution: _Solution) -> Iterator[_Solution]:
    value, tests, free = solution
    if (product(k.extent for k in free).constant or FEW + 1) > FEW:
        yield solution
        return
    for point in itertools.product(*(range(k.extent.offset) for k in free)):
        own, *rest = _substituted([value, *tests], dict(zip(free, map(poly, point), strict=True)))
        yield _Solution(own, rest, [])


def _simplified(solution: _Solution, axes: Sequence[Axis]) -> _Solution | None:
    """Without the tests that always pass, or None if one never does."""
    loops, tests = [(k, k.extent) for k in (*axes, *solution.free)], []
    for test in dict.fromkeys(solution.tests):
        low, high = lower(test, loops), upper(test, loops)
        if high is not None and (-1 - high).is_nonnegative:
            return None
        tests += [test] * (low is None or not low.is_nonnegative)
    return solution._replace(tests=tests)


def zeros_of(shares: Sequence[Share], shape: Sequence[Poly]) -> Zeros:
    """Those of their sum."""
    if any(share.covers(shape) for share in shares):
        own = Zeros.NONE
    else:
        is_short = sum(share.volume for share in shares) < likely(product(shape), _LONG)
        is_picked = any(find(CheckedIndex, share.indices) for share in shares)
        own = Zeros.MASKED if shares and (is_short or is_picked) else Zeros.UNREAD
    return max([own, *(share.zeros for share in shares)])
