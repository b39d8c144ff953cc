"""What the layers of neural networks share: the checks of their operands, and their dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cinnlite.errors import DTypeError, ShapeError, user_line
from cinnlite.ir.expr import conjunction, equal
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import Poly
from cinnlite.ir.text import show_shape
from cinnlite.lang.compute import as_tensor, define, new_axes, required
from cinnlite.lang.convert import as_dtype, as_name, as_shape
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.choice import cast
from cinnlite.pe.promotion import type_of


def widened(what: str, x: Any) -> Any:
    """A tensor or a scalar of floats, in float32 if it is narrower."""
    dtype = as_dtype(x.dtype if isinstance(x, Tensor) else type_of(x))
    if not dtype.is_float and not dtype.is_narrow:
        raise DTypeError(
            f"{user_line()}: {what} got {dtype}. It takes floats: convert with .astype."
        )
    return cast(x, "float32") if dtype.is_narrow else x


def ranked(what: str, role: str, x: Tensor, ranks: range) -> Tensor:
    """`x`, whose number of axes must be among `ranks`."""
    x = as_tensor(x)
    if x.ndim not in ranks:
        raise ShapeError(
            f"{user_line()}: {what} got {x!r} as its {role}. "
            f"It takes one of {ranks[0]}{f' to {ranks[-1]}' * (len(ranks) > 1)} axes."
        )
    return x


def shaped(what: str, role: str, x: Tensor, shape: Any) -> Any:
    """`x`, widened, which must have just `shape`."""
    x, extents = widened(what, as_tensor(x)), as_shape(shape)
    pairs = zip(x._stage.shape, extents, strict=False)
    fits = conjunction([equal(*pair) for pair in pairs]) & (x.ndim == len(extents))
    message = f"{what} got {x!r} as its {role}. It takes the shape {show_shape(extents)}"
    return checked(x, extents, required(fits, message))


def checked(x: Tensor, shape: Sequence[Poly], requires: Sequence[Requirement]) -> Tensor:
    """`x`, for calls that meet `requires`, under which it has `shape`."""
    own = new_axes(shape)
    return define(x.name, None, own, Scalar(x._stage.read(own)), requires) if requires else x


def finished(what: str, name: str | None, result: Tensor, like: Tensor) -> Tensor:
    """`result`, which nothing else reads, under its name and in the dtype of `like`."""
    stage = (result if result.dtype == like.dtype else cast(result, like.dtype))._stage
    return Tensor(replace(stage, name=as_name(name, what), named=bool(name)))
