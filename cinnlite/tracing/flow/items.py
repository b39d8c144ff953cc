"""What a loop can run over with a symbolic counter, and Python's ints that depend on one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import DomainError
from cinnlite.ir.dtype import BOOL
from cinnlite.ir.expr import FALSE, const, constant_value, index_value, op, select
from cinnlite.ir.index import MAX_ELEMENTS, ZERO, Poly, maximum, minimum, poly
from cinnlite.lang.convert import as_expr, polynomial
from cinnlite.lang.tensor import Scalar
from cinnlite.tracing.checks import Test, bound_of, checked
from cinnlite.tracing.measuring import as_int64, measured
from cinnlite.tracing.state.proxy import StandIn, class_of
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, number_of, sized, value_of


class Items(NamedTuple):
    """`at` gives the item at a position, and `plain` what Python itself would iterate over."""

    length: Poly
    at: Callable[[Poly], Any]
    plain: Callable[[], Iterable[Any]]
    is_shifted: bool = False  # whether its items are, or start with, other ints than the positions


def as_int(value: Poly) -> Any:
    return number_of(index_value(value))


def as_poly(value: Any) -> Poly | None:
    """The polynomial of one of Python's ints, or of one of NumPy's that is a constant."""
    if type(value) is Traced:
        held = value._value
        return (
            polynomial(held)
            if value._class is int and isinstance(held, Scalar) and value._is_set is None
            else None
        )
    return poly(int(value)) if issubclass(type(value), int | np.integer) else None


def items_of(value: Any) -> Items | None:
    if type(value) is Items:
        return value
    if type(value) is range:
        return _range(value.start, value.stop, value.step)
    if issubclass(type(value), StandIn) and hasattr(type(value), "_length"):
        length = as_poly(value._length()) if class_of(value) in (np.ndarray, list) else None
        at = value._at if hasattr(type(value), "_at") else lambda at: value[as_int(at)]
        return Items(length, at, lambda: value) if length else None
    return None


def plain(value: Any) -> Any:
    return value.plain() if type(value) is Items else value


def sequence(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A call in the head of a `for`."""
    make = next((own for kind, own in _MAKERS if kind is function), None)
    try:
        items = make and make(*args, **kwargs)
    except TypeError:  # Python's own has the better message
        items = None
    return items or function(*map(plain, args), **kwargs)


def _range(*given: Any) -> Items | None:
    bounds = list(map(as_poly, own := sized(given)))
    known = [bound for bound in bounds if bound]
    if not 0 < len(bounds) <= 3 or any(abs(p.offset) > MAX_ELEMENTS for p in known):
        return None
    is_refused = known[2:] == [ZERO] and not current().loops.guarded_since
    if len(known) < len(bounds) or (known[2:] and not known[2].constant and not is_refused):
        return _range_from_data(own)
    start, stop, by = (*[poly(0)] * (len(known) == 1), *known, poly(1))[:3]
    if not (step := by.constant):
        return None
    length = maximum(((stop - start) * (1 if step > 0 else -1)).ceildiv(abs(step)), 0)
    is_shifted = (start.constant, step) != (0, 1)
    return Items(length, lambda at: as_int(start + at * step), partial(range, *given), is_shifted)


def _range_from_data(given: Sequence[Any]) -> Items | None:
    """No more than `MAX_ELEMENTS` of its trips are made, which would take days."""
    if not all(issubclass(class_of(x), int | np.integer) for x in given):
        return None
    bounds = (*[0] * (len(given) == 1), *given, 1)[:3]
    start, stop, step = (
        as_int64(as_expr(value_of(x) if type(x) is Traced else int(x))) for x in bounds
    )
    most = max(bound_of(as_expr(x._value if type(x) is Traced else int(x))) for x in bounds[:2])
    is_down = step < 0 if constant_value(step) is None else const(constant_value(step) < 0, BOOL)
    low, high = select(is_down, stop, start), select(is_down, start, stop)
    span, stride = (high - low).bitcast("u"), select(is_down, -step, step).bitcast("u")
    if constant_value(step) not in (1, -1):
        span = (span - 1) / select(stride.eq(0), stride.like(1), stride) + 1
    limit = min(2 * most, MAX_ELEMENTS - 1)
    count = select(low < high, op("lesser", span, span.like(limit)).bitcast("i"), 0)
    is_wrong = FALSE if constant_value(step) else step.eq(0)
    count = checked(count, Test(is_wrong, DomainError, "the step of a range is zero"))
    first, by = as_poly(bounds[0]), constant_value(step)

    def at(position: Poly) -> Any:
        if first and by and abs(by) < 2**12:
            return as_int(first + position * by)
        return number_of(checked(start + index_value(position) * step, bound=most))

    is_shifted = (constant_value(start), by) != (0, 1)
    return Items(measured(count, poly(limit + 1), "count"), at, partial(range, *given), is_shifted)


def _enumerate(iterable: Any, start: Any = 0) -> Items | None:
    if not (items := items_of(iterable)) or not (first := as_poly(sized(start))):
        return None
    if abs(first.offset) > MAX_ELEMENTS:
        return None
    return Items(
        items.length,
        lambda at: (as_int(first + at), items.at(at)),
        lambda: enumerate(items.plain(), operator.index(start)),
        first.constant != 0,
    )


def _zip(*iterables: Any, strict: bool = False) -> Items | None:
    each = [items for items in map(items_of, iterables) if items]
    lengths = {items.length for items in each}
    if not 0 < len(each) == len(iterables) or (strict and len(lengths) > 1):
        return None
    return Items(
        minimum(*(items.length for items in each)),
        lambda at: tuple([items.at(at) for items in each]),
        lambda: zip(*(items.plain() for items in each), strict=strict),
        each[0].is_shifted,
    )


def _reversed(iterable: Any, /) -> Items | None:
    if not (items := items_of(iterable)):
        return None
    if type(iterable) is Items and getattr(items.plain, "func", None) is not range:
        return None  # which Python cannot reverse
    last = items.length - 1
    return Items(
        items.length, lambda at: items.at(last - at), lambda: reversed(plain(iterable)), True
    )


_MAKERS: list[tuple[Any, Callable[..., Items | None]]] = [
    (range, _range),
    (enumerate, _enumerate),
    (zip, _zip),
    (reversed, _reversed),
]
