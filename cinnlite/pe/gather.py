"""Reading at indices that come from data."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite.errors import DTypeError, user_line
from cinnlite.ir.index import poly
from cinnlite.lang.compute import as_tensor, define, new_axes
from cinnlite.lang.convert import as_axis
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.making import full
from cinnlite.pe.reshaping import reshape
from cinnlite.pe.slicing import index_into
from cinnlite.pe.tables import assign_value

__all__ = ["take"]


def take(x: Tensor, indices: Any, axis: int | None = None, *, name: str | None = None) -> Tensor:
    """The slices of `x` at `indices` along `axis`. None flattens `x` first, as in NumPy.

    A negative index counts from the end. One that is out of range raises at the call.
    """
    x = as_tensor(x)
    x = reshape(x, -1) if axis is None and x.ndim != 1 else x
    along, shape = as_axis(axis or 0, x.ndim, "take"), x._stage.shape
    ids = as_indices(indices, "take")._stage
    axes, end = new_axes(shape[:along] + ids.shape + shape[along + 1 :]), along + len(ids.shape)
    index = index_into(x, Scalar(ids.read(axes[along:end])), shape[along])
    element = x._stage.read([*map(poly, axes[:along]), index, *map(poly, axes[end:])])
    return define("take", name, axes, Scalar(element))


def as_indices(indices: Any, who: str) -> Tensor:
    if isinstance(indices, list | tuple | range | np.ndarray):
        known = np.asarray(indices)
        indices = assign_value(known, known.dtype) if known.size else full(known.shape, 0)
    ids = as_tensor(indices)
    if not (dtype := ids._stage.dtypes[0]).is_integer:
        raise DTypeError(f"{user_line()}: {who} got indices of {dtype}. It takes integers.")
    return ids
