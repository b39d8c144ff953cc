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
from cinnlite.tracing.checks import assume, may_assume
from cinnlite.tracing.operands import array, is_fixed
from cinnlite.tracing.state.proxy import leaves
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
    REGULAR = auto()  # its operands' shapes and dtypes decide those of its result
    BATCHED = auto()  # it takes each matrix of its first operand by itself
    SEES_MEMORY = auto()  # its result depends on how its operand lies there
    TAKES_WHERE = auto()  # it is a reduction that needs no initial value beside where=


class Implementation(NamedTuple):
    function: Callable[..., Any]
    signature: inspect.Signature
    gives: Gives

    @classmethod
    def of(cls, function: Callable[..., Any], gives: Gives = Gives.NEW) -> Implementation:
        return cls(function, inspect.signature(function), gives)


#: SciPy's go by their titles, as only the user imports it.
FUNCTIONS: dict[Callable[..., Any] | str, Implementation] = {}
TRAITS: dict[Trait, set[Any]] = {trait: set() for trait in Trait}
#: The draws that a kernel makes itself, by name. Each takes a generator's handle, and its class.
DRAWS: dict[str, Callable[..., Any]] = {}
#: The functions that are written over stand-ins, as those must be that take the user's own.
IN_PYTHON: dict[Callable[..., Any], Callable[..., Any]] = {}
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
#: What stands for some of the above under a gradient, and the rules of libraries' loops by name.
SMOOTH_FUNCTIONS: dict[Callable[..., Any] | str, Implementation] = {}
SMOOTH_FORMULAS: dict[np.ufunc | str, Callable[..., Any]] = {}
LOOP_ADJOINTS: dict[str, Callable[..., Any]] = {}
UFUNC_METHODS: dict[str, Implementation] = {}


class NotCompiled(BaseException):
    """There is no implementation for these arguments, so the call is left to the library.

    There would be one if `shaping` were known: the names of parameters, or True for all integers.
    """

    def __init__(self, shaping: Sequence[str] | bool = ()) -> None:
        self.shaping = shaping


def decline() -> NoReturn:
    raise NotCompiled


def rely_on(holds: Any, what: str) -> None:
    """Assume it, unless a call has found it false. The library then has the call."""
    if not may_assume(what):
        decline()
    assume(array(holds), what)


def named(names: str) -> list[Any]:
    """Those of NumPy's functions of `names` that this version of it has, and SciPy's names."""
    found = []
    for name in names.split():
        if name.startswith("scipy."):
            found.append(name)
            continue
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


def implementation(function: Any) -> Implementation | None:
    smooth = SMOOTH_FUNCTIONS.get(_key(function)) if current().differentiating else None
    return smooth or FUNCTIONS.get(_key(function))


def has(function: Any, trait: Trait) -> bool:
    return _key(function) in TRAITS[trait]


def _key(function: Any) -> Any:
    module = getattr(function, "__module__", None)
    return title(function) if type(module) is str and module.startswith("scipy.") else function


def formula_of(ufunc: np.ufunc) -> Callable[..., Any] | None:
    key = ufunc.__name__ if _is_scipys(ufunc) else ufunc
    return (SMOOTH_FORMULAS.get(key) if current().differentiating else None) or FORMULAS.get(key)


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
    return title(function), implementation(function) or decline()


def of_ufunc(ufunc: np.ufunc, method: str) -> tuple[str, Implementation]:
    name = title(ufunc) + f".{method}" * (method != "__call__")
    if ufunc in GENERALIZED and method == "__call__":
        return name, _GENERALIZED
    is_own = ufunc in EMITTERS or formula_of(ufunc) or method in ("__call__", "outer")
    if ufunc.signature or not is_own or method not in UFUNC_METHODS:
        decline()
    return name, UFUNC_METHODS[method]


def check_arguments(
    name: str, its: Implementation, args: Any, keywords: dict[str, Any]
) -> dict[str, Any]:
    """The keywords to pass on. It declines one that it lacks, unless that asks for nothing."""
    asked = {
        key: value
        for key, value in keywords.items()
        if key in its.signature.parameters
        or not any(type(value) is type(v) and value == v for v in _NEUTRAL.get(key, ()))
    }
    try:
        bound = its.signature.bind(*args, **asked).arguments
    except TypeError:
        decline()
    if unknown := [key for key in _SHAPING.intersection(bound) if not is_fixed(bound[key])]:
        raise NotCompiled(unknown)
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
        raise NotCompiled(True)
    if isinstance(error, Error):
        raise error
    kinds = {TypeError: DTypeError, OverflowError: DTypeError, ValueError: ShapeError}
    kind = next((ours for k, ours in kinds.items() if isinstance(error, k)), ArgumentError)
    raise kind(f"{user_line()}: {name}: {str(error).rstrip('.')}.") from None


def title(function: Any) -> str:
    """Its name as users write it."""
    name: str = getattr(function, "__name__", type(function).__name__)
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{title(owner)}.{name}"
    module = "numpy" if getattr(np, name, None) is function else getattr(function, "__module__", "")
    module = "scipy.special" if _is_scipys(function) else (module or "").partition("._")[0]
    return f"{module.replace('numpy', 'np')}.{name}" if module else name


def _is_scipys(ufunc: Any) -> bool:
    special = sys.modules.get("scipy.special")
    return isinstance(ufunc, np.ufunc) and getattr(special, ufunc.__name__, None) is ufunc


def parameters(its: Implementation) -> str:
    shown = [
        parameter.replace(annotation=parameter.empty, default=parameter.empty)
        for parameter in its.signature.parameters.values()
        if parameter.name != "ufunc"
    ]
    return str(inspect.Signature(shown))
