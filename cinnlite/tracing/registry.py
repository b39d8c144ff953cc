"""The tables of what `cl.jit` supports, which `cinnlite.numpy_ops` fills.

An implementation is a function from tensors to tensors, with those of NumPy's parameters that it
supports.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, Error, ShapeError, TraceError, user_line
from cinnlite.lang.convert import as_size
from cinnlite.lang.tensor import Scalar
from cinnlite.tracing.operands import is_fixed
from cinnlite.tracing.state.proxy import leaves
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current

F = TypeVar("F", bound=Callable[..., Any])


class Gives(Enum):
    """What NumPy's result is, which decides what a write to it means."""

    NEW = auto()  # a new array, or a scalar if it has no axes
    ARRAY = auto()  # a new array, even with no axes
    VIEW = auto()  # perhaps the memory of an operand


class Trait(Enum):
    """What else the tracer must know of a function."""

    WRITES = auto()  # to its first argument, which the implementation gets as an array
    READ_ONLY = auto()  # its view cannot be written to
    KEEPS_ORDER = auto()  # its result has C order if its operands do
    FLATTENS = auto()  # it gives a view only of what has no gaps
    PART = auto()  # it gives a part of each complex element
    IS_SAME = auto()  # where it has nothing to do, it gives its operand itself
    CONVERTS = auto()  # it would copy an array that is in the other byte order
    TAKES_INTS = auto()  # its Python ints are values, and say nothing of shapes
    ELEMENTWISE = auto()
    TAKES_WHERE = auto()  # it is a reduction that needs no initial value beside where=


class Implementation(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    gives: Gives

    @classmethod
    def of(cls, function: Callable[..., Any], gives: Gives = Gives.NEW) -> Implementation:
        return cls(function, inspect.signature(function), gives)


FUNCTIONS: dict[Callable[..., Any], Implementation] = {}
TRAITS: dict[Trait, set[Any]] = {trait: set() for trait in Trait}
#: The functions that NumPy never shows to a stand-in. Each has what it does with traced operands.
CREATORS: dict[Callable[..., Any], Callable[..., Any] | None] = {}
#: Those that are sooner done as plain Python, for some operands. Each gets the usual result first.
IN_LOOPS: dict[Callable[..., Any], Callable[..., Any]] = {}
#: Python's built-in functions and those of `math`. Each gives NotImplemented, or the result.
PYTHONS: dict[Callable[..., Any], Callable[..., Any]] = {}
#: Of an array, as functions of stand-ins.
ATTRIBUTES: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}

#: The ufuncs that one emitter computes, and those that are a formula: SciPy's by their names.
EMITTERS: dict[np.ufunc, Callable[..., Any]] = {}
FORMULAS: dict[np.ufunc | str, Callable[..., Any]] = {}
#: Those that work on whole axes.
GENERALIZED: dict[np.ufunc, Callable[[Any, Any], Any]] = {}
UFUNC_METHODS: dict[str, Implementation] = {}

#: For some of what is not supported, by name, what to write instead.
WAYS_OUT: dict[str, str] = {}


def named(names: str) -> list[Any]:
    """Those of NumPy's functions of `names` that this version of it has."""
    found = []
    for name in names.split():
        function: Any = np
        for part in name.split("."):
            function = getattr(function, part, None)
        found += [function] if function else []
    return found


def implements(names: str, gives: Gives = Gives.NEW) -> Callable[[F], F]:
    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(named(names), Implementation.of(function, gives)))
        return function

    return register


def has(function: Any, trait: Trait) -> bool:
    return function in TRAITS[trait]


def formula_of(ufunc: np.ufunc) -> Callable[..., Any] | None:
    is_scipys = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return FORMULAS.get(ufunc.__name__ if is_scipys else ufunc)


#: The values of keywords that ask for nothing, and so need no parameter in a row.
_NEUTRAL: dict[str, Sequence[Any]] = {
    "order": [None, "C", "K"],
    "subok": [True, False],
    "device": [None, "cpu"],
    "where": [True],
    "dtype": [None],
}

#: The parameters that decide the shape of a result.
_LENGTHS = {"shape", "reps", "repeats", "pad_width", "window_shape"}
_SHAPING = {*_LENGTHS, "indices_or_sections"}
_SHAPING |= {"axis", "axes", "axis1", "axis2", "source", "destination", "offset", "n"}

_GENERALIZED = Implementation.of(lambda ufunc, x1, x2: GENERALIZED[ufunc](x1, x2))


def of_function(function: Any) -> tuple[str, Implementation]:
    name = title(function)
    return name, FUNCTIONS.get(function) or refuse_unsupported(name)


def of_ufunc(ufunc: np.ufunc, method: str) -> tuple[str, Implementation]:
    name = title(ufunc) + f".{method}" * (method != "__call__")
    if ufunc in GENERALIZED and method == "__call__":
        return name, _GENERALIZED
    if not (ufunc in EMITTERS or formula_of(ufunc)) or method not in UFUNC_METHODS:
        refuse_unsupported(name)
    return name, UFUNC_METHODS[method]


def refuse_unsupported(name: str) -> NoReturn:
    outside = "Call it outside the jitted function, and pass its result in"
    refuse(f"cl.jit does not support {name}. {WAYS_OUT.get(name.split('.')[-1], outside)}.")


def check_arguments(
    name: str, its: Implementation, args: Any, keywords: dict[str, Any]
) -> dict[str, Any]:
    """The keywords to pass on. One that it lacks is refused, unless it asks for nothing."""
    asked = {
        key: value
        for key, value in keywords.items()
        if key in its.signature.parameters
        or not any(type(value) is type(v) and value == v for v in _NEUTRAL.get(key, ()))
    }
    try:
        bound = its.signature.bind(*args, **asked).arguments
    except TypeError as error:
        refuse(f"under cl.jit, {name} takes only {parameters(its)}: {error}. Leave that out.")
    for key in _SHAPING.intersection(bound):
        if not is_fixed(bound[key]):
            refuse(
                f"the shape that {name} gives would depend on the data in {key!r}. Give it a "
                "Python int, or name the argument in static=."
            )
    return asked


def lengths(its: Implementation, args: Any, keywords: dict[str, Any]) -> list[Any]:
    """The sizes that it is given as lengths, which the language would take as 0 if negative."""
    if _LENGTHS.isdisjoint(its.signature.parameters):
        return []
    bound = its.signature.bind(*args, **keywords).arguments
    given = leaves([value for key, value in bound.items() if key in _LENGTHS])
    return [x for x in given if isinstance(x, Scalar) and as_size(x).args]


def reraise(name: str, error: Exception) -> NoReturn:
    """Raise what an implementation raised, as one of our errors and in the words of traced code."""
    if isinstance(error, TraceError) and not current().refusals:
        refuse(
            f"{name} needs a constant where it got a traced value. Use a Python number, name "
            "the argument in static=, or leave the axis out of dynamic=."
        )
    if isinstance(error, Error):
        raise error
    kinds = {TypeError: DTypeError, OverflowError: DTypeError, ValueError: ShapeError}
    kind = next((ours for k, ours in kinds.items() if isinstance(error, k)), ArgumentError)
    raise kind(f"{user_line()}: {name}: {str(error).rstrip('.')}.") from None


def title(function: Any) -> str:
    name: str = function.__name__
    module = "numpy" if getattr(np, name, None) is function else getattr(function, "__module__", "")
    return f"{module.replace('numpy', 'np')}.{name}" if module else name


def parameters(its: Implementation) -> str:
    shown = [
        parameter.replace(annotation=parameter.empty, default=parameter.empty)
        for parameter in its.signature.parameters.values()
        if parameter.name != "ufunc"
    ]
    return str(inspect.Signature(shown))
