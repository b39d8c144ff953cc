"""Numbers that change from call to call, such as a step count or a learning rate.

The script computes them, in Python itself and before the kernel runs. Where the trace needs the
value of one, to branch or for a shape, it takes the present value, under a guard.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from cinnlite.tracing.state.proxy import ARITHMETIC, StandIn, leaves, mapped
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.state.values import is_number

if TYPE_CHECKING:
    from cinnlite.tracing.state.world import World

#: A script that is this long takes no more arithmetic: the numbers become constants.
MAX_LINES = 20_000


class Number(StandIn):
    """`labels` are the places that it was computed from."""

    __slots__ = ("_code", "_labels", "_made_by", "_value", "_world")

    def __init__(self, world: World, value: Any, code: str, labels: frozenset[str]) -> None:
        self._world, self._value, self._code, self._labels = world, value, code, labels
        self._made_by: tuple[Any, Any] = None, ()  # a function and its arguments

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._value)

    def _now(self) -> Any:
        self._world.expect(self._code, self._value, min(self._labels))
        return self._value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not callable(getattr(self._value, name)):
            return computed(getattr, self, name)
        return lambda *args, **kwargs: computed(
            lambda *given, **named: getattr(given[0], name)(*given[1:], **named),
            self,
            *args,
            **kwargs,
        )

    def __bool__(self) -> bool:
        return bool(computed(bool, self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._now(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self._world.call_pure(function, inputs, keywords)

    def __copy__(self, memo: Any = None) -> Any:
        return self

    __deepcopy__ = __copy__


def settled(value: Any) -> Any:
    """`value` with constants for the numbers in it."""
    return mapped(lambda item: item._now() if type(item) is Number else item, value)


def present(value: Any) -> Any:
    """`value` with what its numbers are in this call. Nothing guards that."""
    return mapped(lambda item: item._value if type(item) is Number else item, value)


def computed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A pure `function` of numbers and constants. The script repeats it if it gives a number."""
    numbers = [item for item in leaves((args, kwargs)) if type(item) is Number]
    world = numbers[0]._world
    try:
        result = function(*present(args), **present(kwargs))
    except Exception:
        settled(numbers)  # the error may be caught
        raise
    parts = result if type(result) is tuple else (result,)
    is_scalar = all(is_number(part) or type(part) in (bool, np.bool_) for part in parts)
    if not is_scalar or len(world.script.prologue) > MAX_LINES:
        settled(numbers)
        return result
    world.asked += numbers[: type(result) is bool]
    code = world.script.let(Speller(world).call(function, args, kwargs))
    codes = world.script.unpack(code, len(parts)) if parts is result else [code]
    labels = frozenset().union(*(number._labels for number in numbers))
    made = [_result(world, *pair, labels) for pair in zip(parts, codes, strict=True)]
    if parts is not result and type(made[0]) is Number:
        made[0]._made_by = function, args
    return tuple(made) if parts is result else made[0]


def _result(world: World, value: Any, code: str, labels: frozenset[str]) -> Any:
    if not is_number(value):
        world.expect(code, value, min(labels))
        return value
    world.script.guard(f"type({code}) is {world.script.constant(type(value))}")
    return Number(world, value, code, labels)


def _operator(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        operands = operands[::-1] if is_reflected else operands
        if all(type(x) in (Number, bool, np.bool_) or is_number(x) for x in operands):
            return computed(function, *operands)
        if any(issubclass(type(x), StandIn) and type(x) is not Number for x in operands):
            return NotImplemented
        own = operands[-is_reflected]
        if any(type(x) is np.ndarray for x in operands):
            return own._world.call_pure(function, operands, {})
        return function(*settled(operands))

    return operate


def _constant(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*settled(operands))


_BOTH_WAYS = {name: getattr(operator, f"__{name}__") for name in ARITHMETIC} | {"divmod": divmod}
for _name, _function in (_BOTH_WAYS | {"pow": pow}).items():
    setattr(Number, f"__{_name}__", _operator(_function))
    setattr(Number, f"__r{_name}__", _operator(_function, is_reflected=True))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"]:
    setattr(Number, f"__{_name}__", _operator(getattr(operator, _name)))
for _function in (round, math.floor, math.ceil, math.trunc):
    setattr(Number, f"__{_function.__name__}__", _operator(_function))
for _function in (operator.index, int, float, complex, hash, repr, str, format):
    setattr(Number, f"__{_function.__name__}__", _constant(_function))
