"""An array's attributes and methods, most of which are NumPy's functions under another spelling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cinnlite.errors import ShapeError, user_line
from cinnlite.gradients.expressions import no_rule
from cinnlite.tracing.registry import ATTRIBUTES, METHODS
from cinnlite.tracing.trace import current


def _view(x: Any, *args: Any, **keywords: Any) -> Any:
    result = current().call_back(np.ndarray.view, (x, *args), keywords)
    if current().differentiating and x.dtype.kind in "iu" and result.dtype.kind in "fc":
        raise no_rule(user_line(), "a float that is made from bits")
    return result


def _gathered(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that takes `(2, 3)` also as `2, 3`."""
    return lambda x, *ints, **keywords: function(
        x, ints[0] if len(ints) == 1 else ints or None, **keywords
    )


def _in_place(function: Callable[..., Any]) -> Callable[..., None]:
    return lambda x, *args, **keywords: x.__setitem__(..., function(x, *args, **keywords))


def _astype(x: Any, dtype: Any, **keywords: Any) -> Any:
    return x.__array_function__(np.astype, (), (x, dtype), keywords)


def _fill(x: Any, value: Any) -> None:
    if np.ndim(value):
        raise ShapeError(f"{user_line()}: fill takes one value, not an array of them.")
    x[...] = value


ATTRIBUTES |= {
    **{name: getattr(np, name) for name in ["shape", "ndim", "size", "real", "imag"]},
    "T": np.transpose,
    "mT": np.matrix_transpose,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
}

_AS_FUNCTIONS = """
    all any argmax argmin argpartition argsort choose cumprod cumsum diagonal dot max mean min
    nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace var
"""

METHODS |= {
    **{name: getattr(np, name) for name in _AS_FUNCTIONS.split()},
    **dict.fromkeys(["conj", "conjugate"], lambda x: np.conj(x) if x.dtype.kind == "c" else x),
    "astype": _astype,
    "clip": lambda x, min=None, max=None, **keywords: np.clip(x, min, max, **keywords),
    "compress": lambda x, condition, *rest, **named: np.compress(condition, x, *rest, **named),
    "copy": lambda x, order="C": np.copy(x, order=order),
    "fill": _fill,
    "flatten": lambda x, order="C": np.copy(np.ravel(x, order)),
    "partition": _in_place(np.partition),
    "sort": _in_place(np.sort),
    "reshape": _gathered(np.reshape),
    "view": _view,
    "transpose": _gathered(np.transpose),
}
