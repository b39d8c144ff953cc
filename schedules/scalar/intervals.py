"""Interval arithmetic on integers and bools, which wrap as the primitives do."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from cinnlite.ir.dtype import INT64, DType
from cinnlite.ir.expr import OVERFLOWS
from cinnlite.ir.index import MODEST, SMALL_STEP, LoopIndex, Monomial, Poly, Size, poly

NEAR = 2**50  # past any index


class Interval(NamedTuple):
    low: int
    high: int
    #: Whether it has come from within `NEAR` by small steps, and so stays within `MODEST`.
    is_modest: bool = False
    cap: Poly | None = None  # a polynomial of sizes that it does not pass


ZERO, EITHER = Interval(0, 0, True), Interval(0, 1, True)


def whole(dtype: DType) -> Interval:
    low, high = map(int, dtype.limits)
    return Interval(low, high, high <= NEAR)


def of(low: int, high: int, dtype: DType) -> Interval:
    """Of a result whose true value is within these."""
    limits = whole(dtype)
    fits = limits.low <= low and high <= limits.high
    return Interval(low, high, max(-low, high) <= NEAR) if fits else limits


def join(*given: Interval) -> Interval:
    lows, highs, modest, caps = zip(*given, strict=True)
    above = (a for a in caps if a and all(b and (a - b).is_nonnegative for b in caps))
    return Interval(min(lows), max(highs), all(modest), next(above, None))


def meet(a: Interval, b: Interval) -> Interval | None:
    low, high = max(a.low, b.low), min(a.high, b.high)
    is_modest = a.is_modest or b.is_modest or max(-low, high) <= NEAR
    cap = b.cap if not a.cap or (b.cap and (a.cap - b.cap).is_nonnegative) else a.cap
    return Interval(low, high, is_modest, cap) if low <= high else None


def widened(old: Interval, new: Interval, dtype: DType) -> Interval:
    """An interval over both. An end that has moved goes on to the next of a few marks."""
    both, limits = join(old, new), whole(dtype)
    far = [MODEST] * both.is_modest
    lows = [x for x in (0, -1, -NEAR, *(-x for x in far)) if limits.low <= x <= both.low]
    highs = [x for x in (NEAR, *far) if both.high <= x <= limits.high]
    return Interval(
        old.low if both.low == old.low else max(lows, default=limits.low),
        old.high if both.high == old.high else min(highs, default=limits.high),
        both.is_modest,
        old.cap if both.cap is old.cap else None,
    )


def polynomial(terms: Sequence[tuple[Monomial, int]], atom: Callable[[Any], Interval]) -> Interval:
    total, caps = ZERO, []
    for monomial, c in terms:
        term = reduce(lambda a, b: _true("mul", a, b), map(atom, monomial), Interval(c, c))
        total = _true("add", total, term)
        own = atom(monomial[0]).cap if len(monomial) == c == 1 else None
        is_sizes = all(map(is_size, monomial)) and len(monomial) < 2
        caps.append(Poly(((monomial, c),)) if is_sizes else own or poly(term.high))
    cap = sum(caps, poly(0))
    is_plain = bool(cap.args) and max(abs(c) for _, c in cap.terms) <= SMALL_STEP
    is_plain &= total.low >= -(2**63)
    return of(total.low, total.high, INT64)._replace(cap=cap if is_plain else None)


def is_size(atom: object) -> bool:
    """Whether it is one that the call gives."""
    return isinstance(atom, Size) and not isinstance(atom, LoopIndex)


def exact(name: str, a: Interval, b: Interval) -> Interval | None:
    """Of an operation on int64s that has not overflowed."""
    return meet(_true(name, a, b), whole(INT64))


def apply(name: str, operands: Sequence[Interval], dtype: DType) -> Interval:
    """Of a primitive or an `IndexOp`. "rest" is C's remainder."""
    if len(operands) > 2 and name in ("min", "max"):
        return reduce(lambda a, b: apply(name, [a, b], dtype), operands)
    a, b = operands[0], operands[-1]
    if name in ("lt", "le", "eq", "ne"):
        yes, no = (compared(name, outcome, a, b) is not None for outcome in (True, False))
        return Interval(int(not no), int(yes), True) if yes or no else EITHER
    if name in OVERFLOWS:
        true = _true(name[:3], a, b)
        return ZERO if exact(name[:3], a, b) == true else EITHER
    if name == "not" and dtype.is_bool:
        return Interval(1 - a.high, 1 - a.low, True)
    if name in ("and", "or") and dtype.is_bool:
        name = "min" if name == "and" else "max"
    if (ends := _ends(name, a, b)) is None or (dtype.is_bool and name == "cast"):
        return whole(dtype)
    is_wide = dtype == INT64
    cap = _cap(name, a, b) if is_wide and ends.low >= -(2**63) else None
    if is_wide and ends.is_modest:
        return Interval(max(ends.low, -MODEST), min(ends.high, MODEST), True, cap)
    return of(ends.low, ends.high, dtype)._replace(cap=cap)


def _cap(name: str, a: Interval, b: Interval) -> Poly | None:
    if name in ("lesser", "min"):
        return a.cap or b.cap
    step = b.high if name == "add" else -b.low
    return a.cap + step if a.cap and name in ("add", "sub") and abs(step) <= SMALL_STEP else None


def _ends(name: str, a: Interval, b: Interval) -> Interval | None:
    is_shift = name in ("shl", "shr") and b.low >= 0 and b.high < 64
    match name:
        case "add" | "sub":
            steps = [(a, b), (b, a)][: 1 + (name == "add")]
            is_modest = any(x.is_modest and max(-y.low, y.high) <= SMALL_STEP for x, y in steps)
            return _true(name, a, b)._replace(is_modest=is_modest)
        case "mul":
            return _true(name, a, b)
        case "neg":
            return Interval(-a.high, -a.low)
        case "cast" | "bitcast":
            return Interval(a.low, a.high)
        case "lesser" | "min" | "greater" | "max":
            pick = min if name in ("lesser", "min") else max
            return Interval(pick(a.low, b.low), pick(a.high, b.high), a.is_modest and b.is_modest)
        case "shl" | "shr" if is_shift:
            return _corners(operator.lshift if name == "shl" else operator.rshift, a, b)
        case "div" | "floordiv" if b.low > 0:  # whichever way it rounds
            up = _corners(lambda x, y: -(-x // y), a, b)
            down = _corners(operator.floordiv, a, b)
            return Interval(down.low, down.high if a.low >= 0 else up.high)
        case "mod" if b.low >= 0:
            return Interval(0, max(b.high - 1, 0))
        case "rest" if b.low > 0:
            return Interval(min(max(a.low, 1 - b.high), 0), max(min(a.high, b.high - 1), 0))
        case "and" if a.low >= 0 or b.low >= 0:
            return Interval(0, min(x.high for x in (a, b) if x.low >= 0))
        case "or" | "xor" if a.low >= 0 and b.low >= 0:
            return Interval(0, 2 ** max(a.high, b.high).bit_length() - 1)
    return None


def _true(name: str, a: Interval, b: Interval) -> Interval:
    low, high, *_ = _corners(getattr(operator, name), a, b)
    return Interval(low, high, max(-low, high) <= NEAR)


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    values = [function(x, y) for x in a[:2] for y in b[:2]]
    return Interval(min(values), max(values))


def compared(
    name: str, outcome: bool, a: Interval, b: Interval
) -> tuple[Interval, Interval] | None:
    """The operands, where a comparison has that outcome. None if it cannot have it."""
    if name in ("lt", "le") and not outcome:
        swapped = compared("le" if name == "lt" else "lt", True, b, a)
        return swapped and (swapped[1], swapped[0])
    if name in ("lt", "le"):
        gap = int(name == "lt")
        first, second = (
            Interval(a.low, b.high - gap, cap=b.cap and b.cap - gap),
            Interval(a.low + gap, b.high),
        )
    elif (name == "eq") == outcome:
        first, second = b, a
    else:
        first, second = _without(a, b), _without(b, a)
    left, right = meet(a, first), meet(b, second)
    return (left, right) if left and right else None


def _without(a: Interval, b: Interval) -> Interval:
    if b.low != b.high:
        return a
    return Interval(a.low + (a.low == b.low), a.high - (a.high == b.low))
