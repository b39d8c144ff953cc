"""What is served, and what is said of the rest."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from cinnlite.errors import ArgumentError, DTypeError, Error, ShapeError, TraceError, user_line
from cinnlite.tracing import (
    elementwise,
    indexing,
    products,
    reductions,
    running,
    sampled,
    shapes,
    statistics,
    ufuncs,
)
from cinnlite.tracing.rows import FUNCTIONS, Row, is_fixed, row
from cinnlite.tracing.trace import current, refuse

#: The modules whose rows fill `FUNCTIONS`.
FAMILIES = elementwise, reductions, products, shapes, indexing, running, sampled, statistics


def _gathered(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that takes `(2, 3)` also as `2, 3`."""
    return lambda x, *ints, **keywords: function(
        x, ints[0] if len(ints) == 1 else ints or None, **keywords
    )


def _astype(x: Any, dtype: Any, **keywords: Any) -> Any:
    return x.__array_function__(np.astype, (), (x, dtype), keywords)


def _fill(x: Any, value: Any) -> None:
    if np.ndim(value):
        raise ShapeError(f"{user_line()}: fill takes one value, not an array of them.")
    x[...] = value


ATTRIBUTES: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ["shape", "ndim", "size", "real", "imag"]},
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
}

_AS_FUNCTIONS = """
    all any argmax argmin cumprod cumsum diagonal dot max mean min prod ravel repeat round
    squeeze std sum swapaxes take trace var
"""

METHODS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_FUNCTIONS.split()},
    **dict.fromkeys(["conj", "conjugate"], lambda x: np.conj(x) if x.dtype.kind == "c" else x),
    "astype": _astype,
    "clip": lambda x, min=None, max=None, **keywords: np.clip(x, min, max, **keywords),
    "copy": lambda x, order="C": np.copy(x, order=order),
    "fill": _fill,
    "flatten": lambda x, order="C": np.copy(np.ravel(x, order)),
    "reshape": _gathered(np.reshape),
    "transpose": _gathered(np.transpose),
}

#: The values of keywords that ask for nothing, and so need no parameter in a row.
_NEUTRAL: dict[str, Sequence[Any]] = {
    "order": [None, "C", "K"],
    "subok": [True, False],
    "device": [None, "cpu"],
    "where": [True],
    "dtype": [None],
}

#: The parameters that decide the shape of a result.
_SHAPING = {"shape", "reps", "repeats", "pad_width", "window_shape", "indices_or_sections"}
_SHAPING |= {"axis", "axes", "axis1", "axis2", "source", "destination", "offset", "n"}

_WAYS_OUT = {
    "nonzero flatnonzero argwhere unique compress extract trim_zeros": (
        "Its shape depends on the data: keep the mask, and use np.where(mask, x, 0)"
    ),
    "item tolist tobytes": "It needs the value: keep it an array, and convert the result",
    "put putmask place at": "Assign to it, as in a[ids] = v or a[mask] = v",
}

#: The functions whose views cannot be written to.
READ_ONLY = {
    "np.broadcast_to",
    "np.diag",
    "np.diagonal",
    "np.lib.stride_tricks.sliding_window_view",
}

#: The functions, beside ufuncs, whose results have C order if their operands do.
_KEEP_ORDER = """
    arange array astype clip concatenate copy dot empty empty_like full full_like ones ones_like
    outer pad roll stack where zeros zeros_like
"""

UFUNC_METHODS = {
    "__call__": row(ufuncs.call),
    "outer": row(ufuncs.outer),
    "reduce": row(reductions.reduce),
    "accumulate": row(running.accumulate),
}
_GENERALIZED = row(lambda ufunc, x1, x2: products.GENERALIZED[ufunc](x1, x2))


def function_row(function: Any) -> tuple[str, Row]:
    name = title(function)
    return name, FUNCTIONS.get(function) or refuse_unserved(name)


def ufunc_row(ufunc: np.ufunc, method: str) -> tuple[str, Row]:
    name = title(ufunc) + f".{method}" * (method != "__call__")
    if ufunc in products.GENERALIZED and method == "__call__":
        return name, _GENERALIZED
    if not ufuncs.is_served(ufunc) or method not in UFUNC_METHODS:
        refuse_unserved(name)
    return name, UFUNC_METHODS[method]


def gives_c_order(name: str, args: Sequence[Any], arrays: Sequence[Any]) -> bool:
    """Whether NumPy is sure to give the result C order. `arrays` are the traced operands."""
    is_ufunc = bool(args) and isinstance(args[0], np.ufunc)
    return (
        (is_ufunc or name.removeprefix("np.") in _KEEP_ORDER.split())
        and all(x.is_c_order for x in arrays)
        and all(x.flags.c_contiguous for x in args if type(x) is np.ndarray)
    )


def refuse_unserved(name: str) -> NoReturn:
    ways = (way for names, way in _WAYS_OUT.items() if name.split(".")[-1] in names.split())
    way_out = next(ways, "Call it outside the jitted function, and pass its result in")
    refuse(f"cl.jit does not serve {name}. {way_out}.")


def check_arguments(name: str, row: Row, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords to give `row`. One that it lacks is refused, unless it asks for nothing."""
    asked = {
        key: value
        for key, value in keywords.items()
        if key in row.signature.parameters
        or not any(type(value) is type(v) and value == v for v in _NEUTRAL.get(key, ()))
    }
    try:
        bound = row.signature.bind(*args, **asked).arguments
    except TypeError as error:
        refuse(f"under cl.jit, {name} takes only {parameters(row)}: {error}. Leave that out.")
    for key in _SHAPING.intersection(bound):
        if not is_fixed(bound[key]):
            refuse(
                f"the shape that {name} gives would depend on the data in {key!r}. Give it a "
                "Python int, or name the argument in static=."
            )
    return asked


def reraise(name: str, error: Exception) -> NoReturn:
    """Raise what a row raised, as one of our errors and in the words of traced code."""
    if isinstance(error, TraceError) and not current().refusal:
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


def parameters(row: Row) -> str:
    shown = [
        parameter.replace(annotation=parameter.empty, default=parameter.empty)
        for parameter in row.signature.parameters.values()
        if parameter.name != "ufunc"
    ]
    return str(inspect.Signature(shown))
