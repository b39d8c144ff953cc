"""Constant tensors."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from cinnlite.errors import DTypeError, ShapeError, user_line
from cinnlite.ir.narrow import FORMATS
from cinnlite.ir.table import Table
from cinnlite.lang.compute import define, new_axes
from cinnlite.lang.convert import as_dtype, as_name, as_shape
from cinnlite.lang.tensor import Scalar, Tensor

__all__ = ["assign_value"]

#: A table is printed into the C, and a compiler takes seconds over this many elements.
MAX_TABLE = 2**20


def assign_value(values: Any, dtype: Any = "float32", *, name: str | None = None) -> Tensor:
    """A constant tensor: `values` as `np.array(values, dtype)` has them."""
    element, line = as_dtype(dtype), user_line()
    try:
        kind = np.asarray(values).dtype.kind
        if np.ma.is_masked(values) or kind in "OSUMm" or (kind == "c" != element.kind):
            raise ValueError("they are not numbers of its kind")
        with np.errstate(over="ignore", invalid="raise"):
            if element.is_narrow and np.asarray(values).dtype != element.numpy:
                array = FORMATS[element.kind].codes(values)
            else:
                array = np.array(values, element.numpy)
    except (ValueError, TypeError, OverflowError, FloatingPointError) as error:
        raise DTypeError(
            f"{line}: assign_value got {reprlib.repr(values)}, and takes numbers, nested lists "
            f"or an array that {element} can hold: {error}."
        ) from None
    if not 0 < array.size <= MAX_TABLE:
        raise ShapeError(
            f"{line}: assign_value got {array.size} values. It takes from 1 to {MAX_TABLE}: "
            "make an empty tensor with pe.full, and pass a larger one as an input."
        )
    shape, title = as_shape(array.shape), f"{as_name(name, 'assign_value')}_table"
    table = Table(title, new_axes(shape), (element,), (), line, data=array.tobytes())
    axes = new_axes(shape)
    return define("assign_value", name, axes, Scalar(table.read(axes)))
