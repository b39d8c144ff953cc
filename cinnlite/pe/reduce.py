"""The emitters that reduce tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from cinnlite.errors import ShapeError, user_line
from cinnlite.ir.dtype import FLOAT16, FLOAT32, FLOAT64
from cinnlite.ir.expr import from_parts, index_value, parts
from cinnlite.ir.index import ONE, Axis, product
from cinnlite.lang import reducers
from cinnlite.lang.compute import as_tensor, define, new_axes
from cinnlite.lang.ranges import ReduceAxis
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.maths import exact
from cinnlite.pe.binary import multiply
from cinnlite.pe.broadcast import Meeting, stretched
from cinnlite.pe.choice import cast
from cinnlite.pe.listing import Axes, as_axes
from cinnlite.pe.promotion import common_dtype
from cinnlite.pe.unary import imag, real

__all__ = [
    "matmul",
    "reduce_all",
    "reduce_any",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_sum",
]


class Reduction(Protocol):
    def __call__(
        self,
        x: Tensor,
        axis: Axes | None = None,
        keepdims: bool = False,
        *,
        name: str | None = None,
    ) -> Tensor: ...


def _row(what: str, reducer: Callable[[Scalar, list[ReduceAxis]], Scalar], doc: str) -> Reduction:
    def emitter(
        x: Tensor, axis: Axes | None = None, keepdims: bool = False, *, name: str | None = None
    ) -> Tensor:
        stage = as_tensor(x)._stage
        rank = len(stage.axes)
        gone = sorted(as_axes(range(rank) if axis is None else axis, rank, what))
        kept = [d for d in range(rank) if keepdims or d not in gone]
        axes = new_axes([ONE if d in gone else stage.shape[d] for d in kept])
        along = {d: Axis("k" if len(gone) == 1 else f"k{d}", stage.shape[d]) for d in gone}
        element = stage.read([along.get(d) or axes[kept.index(d)] for d in range(rank)])
        return define(
            what, name, axes, reducer(Scalar(element), list(map(ReduceAxis, along.values())))
        )

    emitter.__name__ = emitter.__qualname__ = what
    emitter.__doc__ = f"{doc} along `axis`: an int, several, or None for all."
    return emitter


def _mean(element: Scalar, axes: list[ReduceAxis]) -> Scalar:
    dtype = FLOAT64 if element.dtype.kind in "biu" else element._expr.dtype
    total = reducers.fold("sum", exact.computable(exact.convert(element._expr, dtype)), axes)._expr
    count = index_value(product(k._axis.extent for k in axes))
    if dtype.is_complex:
        return Scalar(from_parts(*(part / count.cast(part.dtype) for part in parts(total))))
    return Scalar(exact.convert(total / count.cast(total.dtype), dtype))


reduce_sum = _row("reduce_sum", reducers.sum, "The sum")
reduce_prod = _row("reduce_prod", reducers.prod, "The product")
reduce_mean = _row("reduce_mean", _mean, "The mean")
reduce_max = _row("reduce_max", reducers.max, "The greatest value")
reduce_min = _row("reduce_min", reducers.min, "The least value")
reduce_all = _row("reduce_all", reducers.all, "Whether all are true")
reduce_any = _row("reduce_any", reducers.any, "Whether any is true")


def matmul(x: Tensor, y: Tensor, *, name: str | None = None) -> Tensor:
    """`x @ y`, with NumPy's rules for vectors and for stacks of matrices."""
    x, y = as_tensor(x), as_tensor(y)
    if not x.ndim or not y.ndim:
        raise ShapeError(
            f"{user_line()}: matmul takes tensors with an axis or more, not {x!r} and {y!r}. "
            "Use * to scale."
        )
    a, b, meeting = x._stage.shape, y._stage.shape, Meeting("matmul", [x, y])
    k = Axis("k", meeting.same(a[-1], b[-2:][0]))
    stack = meeting.broadcast([a[:-2], b[:-2]])
    axes = new_axes(stack + a[-2:-1] + (b[-1:] if y.ndim > 1 else ()))
    outer, inner = axes[: len(stack)], axes[len(stack) :]
    left = x._stage.read([*stretched(a[:-2], outer), *inner[: x.ndim > 1], k])
    right = y._stage.read([*stretched(b[:-2], outer), k, *inner[x.ndim > 1 :]])
    dtype = common_dtype([Scalar(left), Scalar(right)])
    dtype = FLOAT32 if dtype.is_narrow and dtype != FLOAT16 else dtype  # as in ml_dtypes
    if dtype.is_complex and axes:
        return by_real_products(matmul, meeting, dtype.numpy, name)
    p, q = (Scalar(exact.computable(exact.convert(read, dtype))) for read in (left, right))
    total = reducers.fold("any" if dtype.is_bool else "sum", multiply(p, q)._expr, ReduceAxis(k))
    return define("matmul", name, axes, Scalar(exact.convert(total._expr, dtype)), meeting.requires)


def by_real_products(
    product: Callable[[Tensor, Tensor], Tensor], meeting: Meeting, dtype: Any, name: str | None
) -> Tensor:
    """The complex product of two tensors as four real ones, which have register tiles."""
    (a, b), (c, d) = ([part(cast(z, dtype)) for part in (real, imag)] for z in meeting.tensors)
    terms = [product(*pair)._stage for pair in ((a, c), (b, d), (a, d), (b, c))]
    axes = new_axes(terms[0].shape)
    ac, bd, ad, bc = (term.read(axes) for term in terms)
    return define(meeting.what, name, axes, Scalar(from_parts(ac - bd, ad + bc)), meeting.requires)
