"""What the emitters that work on whole lines of a tensor share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from cinnlite.errors import ShapeError, user_line
from cinnlite.ir.expr import Expr
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import Axis
from cinnlite.lang.compute import as_tensor, define, new_axes
from cinnlite.lang.convert import as_axis
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe.slicing import transpose


def along_last(
    rows: Callable[[Tensor], Tensor], x: Tensor, axis: int, who: str, name: str | None
) -> Tensor:
    """`rows` of `x`, with `axis` as its last meanwhile."""
    d = as_axis(axis, (x := as_tensor(x)).ndim, who)
    made = rows(x if d == x.ndim - 1 else transpose(x, [*range(d), *range(d + 1, x.ndim), d]))
    if d == x.ndim - 1 and name is None:
        return made
    *others, length = made._stage.shape
    axes = new_axes([*others[:d], length, *others[d:]])
    return define(who, name, axes, Scalar(made._stage.read([*axes[:d], *axes[d + 1 :], axes[d]])))


def fixed_length(x: Tensor, who: str, most: int) -> int:
    """That of its last axis."""
    if not isinstance(n := x.shape[-1], int) or n > most:
        raise ShapeError(
            f"{user_line()}: {who} takes an axis of a fixed length up to {most:,}, not {n}. "
            "Under cl.jit, NumPy's own function takes any."
        )
    return n


def together(name: str, axes: Sequence[Axis], values: Sequence[Expr]) -> list[Tensor]:
    """A tensor for each value. One stage computes them all, so they share their work."""
    dtypes = tuple(value.dtype for value in values)
    stage = Stage(name, tuple(axes), dtypes, tuple(values), user_line())
    return list(map(Tensor, stage.one_for_each_value()))
