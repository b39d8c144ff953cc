"""How an implementation of a NumPy function takes its operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cinnlite import pe
from cinnlite.errors import Error, ShapeError
from cinnlite.ir.expr import Expr
from cinnlite.ir.walk import find
from cinnlite.lang.compute import as_tensor, define, new_axes, required
from cinnlite.lang.convert import as_dtype, as_expr, polynomial
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.checks import fitted
from cinnlite.tracing.repeating import joined
from cinnlite.tracing.state.proxy import handler_of, mapped
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current

#: The classes of array that mean no more than their elements.
PLAIN_ARRAYS = (np.ndarray, np.memmap)


def array(value: Any) -> Tensor:
    """`np.asarray(value)`."""
    if isinstance(value, Tensor | Scalar):
        return as_tensor(value)
    if isinstance(value, list | tuple) and holds_tensors(value):
        return joined([array(item)[None] for item in value], 0)
    if handler := handler_of(value):
        refuse(f"{handler.place.label} is no array or number. Take the array out of it.")
    if hasattr(value, "__array_ufunc__") and type(value) not in PLAIN_ARRAYS:
        refuse_subclass(value)
    return current().capture(np.asarray(value))


def operand(value: Any) -> Any:
    """`array(value)`, but a Python number stays weak."""
    if isinstance(value, Scalar | np.generic | int | float | complex):
        return value
    return array(value)


def refuse_subclass(value: Any) -> None:
    if hasattr(value, "__dask_graph__"):
        refuse("cl.jit does not take a Dask collection. Use cinnlite.dask.apply(f, ...).")
    plain = "its .filled(...)" if hasattr(value, "mask") else "np.asarray of it"
    refuse(
        f"the class {type(value).__name__} has a meaning of its own, which cl.jit would lose. "
        f"Pass {plain} instead."
    )


def cast(value: Any, dtype: Any) -> Tensor:
    """`np.asarray(value, dtype)`. A dtype of None leaves it as it is."""
    if dtype is not None and isinstance(value, int | float | complex):
        value = np.asarray(value, dtype)  # so that an int which does not fit is an error
    x = array(value if dtype is None else mapped(lambda item: fitted(item, as_dtype(dtype)), value))
    return x if dtype is None or x.dtype == dtype else as_tensor(pe.cast(x, dtype))


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"


def widened(x: Tensor) -> Tensor:
    """`x` in the dtype for the steps of a formula: float32, if it is a narrower float."""
    return cast(x, np.float32) if is_inexact(x.dtype) and x.dtype.itemsize < 4 else x


def size(x: Tensor, axis: Any = None) -> Any:
    return math.prod(x.shape[d] for d in axes_of(x, axis))


def axes_of(x: Tensor, axis: Any) -> tuple[int, ...]:
    """The axes that `axis` names: one, several, or None for all."""
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def replaced(items: Sequence[Any], at: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:at], *new, *items[at + 1 :])


def along(x: Tensor, axis: int, item: Any) -> Tensor:
    """`x` indexed by `item` along one axis."""
    return as_tensor(x[replaced([slice(None)] * x.ndim, axis, item)])


def requiring(x: Tensor, condition: Any, message: str, error: type[Error] = ShapeError) -> Tensor:
    """`x`, given that a condition on sizes holds. One on dynamic axes is checked at the call."""
    if not (requires := [r._replace(error=error) for r in required(as_expr(condition), message)]):
        return x
    axes = new_axes(x._stage.shape)
    return define("checked", None, axes, Scalar(x._stage.read(axes)), requires)


def is_fixed(value: Any) -> bool:
    """Whether it depends on sizes at most, and not on data."""
    if isinstance(value, list | tuple):
        return all(map(is_fixed, value))
    if isinstance(value, Scalar):
        return (p := polynomial(value)) is not None and not find(Expr, [p])
    return not isinstance(value, Tensor)


def holds_tensors(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_tensors, value))
    return isinstance(value, Tensor | Scalar)


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    def example(x: Any) -> Any:
        if isinstance(x, Scalar) and x._weak:
            return x.dtype.type(0).item()
        return x.dtype if isinstance(x, Tensor | Scalar) else x

    return np.result_type(*map(example, arrays_and_dtypes))
