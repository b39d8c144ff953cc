"""Writing at indices that come from data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from cinnlite.errors import ShapeError, user_line
from cinnlite.ir.dtype import INT64, DType
from cinnlite.ir.expr import CheckedIndex, Temp
from cinnlite.ir.graph import Reducer, Scatter
from cinnlite.ir.index import ONE, Axis, poly
from cinnlite.lang.compute import as_tensor, define, new_axes
from cinnlite.lang.convert import as_expr
from cinnlite.lang.reducers import simple_reducer
from cinnlite.lang.tensor import Scalar, Tensor, Value
from cinnlite.maths import exact
from cinnlite.pe.binary import add
from cinnlite.pe.broadcast import Meeting, stretched
from cinnlite.pe.gather import as_indices
from cinnlite.pe.repeating import spread

__all__ = ["scatter_add"]

Combine = Callable[[Scalar, Scalar], Any]


def scatter_add(x: Tensor, indices: Any, values: Value, *, name: str | None = None) -> Tensor:
    """`x` with `values` added at `indices` along axis 0: what `np.add.at` leaves in a copy of it.

    A negative index counts from the end. One that is out of range raises at the call.
    """
    x = as_tensor(x)
    if not x.ndim:
        raise ShapeError(f"{user_line()}: scatter_add takes a tensor with an axis, not {x!r}.")
    return scatter(x, {0: indices}, values, 0, add, what="scatter_add", name=name)


def scatter(
    x: Tensor,
    indices: Mapping[int, Any],
    values: Any,
    start: int,
    combine: Combine | None = None,
    *,
    what: str = "scatter",
    name: str | None = None,
) -> Tensor:
    """`x` with `values` written at `indices`, which has an array of ints for some of its axes.

    The arrays broadcast to one shape, which goes in among the other axes at `start` to give the
    shape of `values`. Elements are written in C order, as `combine(old, value)` or else as they
    are, and cast to the dtype of `x`.
    """
    old, along = x._stage, tuple(sorted(indices))
    arrays = [as_indices(indices[d], what) for d in along]
    meeting = Meeting(what, arrays)
    shape = meeting.broadcast([ids._stage.shape for ids in arrays])
    steps = tuple(Axis("k" if len(shape) == 1 else f"k{d}", n) for d, n in enumerate(shape))
    places = tuple(
        poly(CheckedIndex(INT64, ids._stage.read(stretched(ids._stage.shape, steps)), old.shape[d]))
        for d, ids in zip(along, arrays, strict=True)
    )
    axes = new_axes(old.shape)
    rest = [axis for d, axis in enumerate(axes) if d not in along]
    at = [*rest[:start], *steps, *rest[start:]]
    given = as_tensor(values)
    if given._stage.shape != (extents := tuple(axis.extent for axis in at)):
        given = spread(what, None, given, extents)
    item = given._stage.read(at)
    reducer = _reducer(combine, old.dtypes[0], item.dtype)
    items = (exact.convert(item, reducer.item[0].dtype),)
    node = Scatter(reducer, items, steps or (Axis("k", ONE),), (), (old.read(axes),), along, places)
    return define(what, name, axes, Scalar(node.parts[0]), meeting.requires)


def _reducer(combine: Combine | None, dtype: DType, given: DType) -> Reducer:
    """Only a sum of integers is the same in any order."""
    if combine is add and dtype.is_integer and not given.is_inexact:
        return simple_reducer("sum", dtype)
    old, item = Temp(dtype, "state"), Temp(given if combine else dtype, "item")
    new = exact.convert(as_expr(combine(Scalar(old), Scalar(item))), dtype) if combine else item
    name = "sum" if combine is add else "update" if combine else "last"
    return Reducer(name, (old,), (item,), (new,), (), False, False)
