"""Finding out quickly whether a long trace is too long.

Once a trace is long, the rest of the function runs only to be counted: an operation on operands
like those of an earlier one gives that one's result, and builds nothing. If the count stays within
the limit, the trace starts again in earnest.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from cinnlite.tracing.state.proxy import StandIn, leaves
from cinnlite.tracing.state.values import is_constant, is_number


class Counting:
    def __init__(self) -> None:
        #: Each result, or the number of the operand that it was.
        self._known: dict[Hashable, tuple[Any, int | None]] = {}

    def result(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        is_shaping = function.__name__ == "__array_function__"  # as in np.repeat(x, 3)
        shape = args[0]._example_shape() if hasattr(type(args[0]), "_example_shape") else ()
        key = function, _like(args, is_shaping, shape), _like(tuple(kwargs.items()), True, shape)
        operands = list(leaves((args, kwargs)))
        if key not in self._known:
            made = function(*args, **kwargs)
            self._known[key] = made, next((n for n, x in enumerate(operands) if x is made), None)
        made, number = self._known[key]
        return made if number is None else operands[number]


def _like(value: Any, is_exact: bool, shape: Any) -> Any:
    """Equal for operands that give results of one shape and dtype. An int may index `shape`."""
    kind = type(value)
    if kind in (tuple, list):
        return kind, *[_like(item, is_exact, shape) for item in value]
    if kind is dict:
        return _like(tuple(value.items()), True, shape)
    if kind is slice:
        return _like((value.start, value.stop, value.step), True, shape)
    if issubclass(kind, StandIn) and hasattr(kind, "_example_shape") and value.__class__ is not int:
        return value.__class__, getattr(value, "dtype", None), *value._example_shape()
    if is_number(value) and not is_exact:
        return kind, *[-n <= value < n for n in shape if kind is int]
    return (kind, value) if is_constant(value) or callable(value) else object()
