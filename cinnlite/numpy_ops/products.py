"""Products. Each is a contraction over labelled axes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.ir.graph import Read
from cinnlite.ir.index import ONE, ZERO, Axis, Poly, poly
from cinnlite.ir.update import at, viewed
from cinnlite.lang import reducers
from cinnlite.lang.compute import compute, define, new_axes
from cinnlite.lang.ranges import ReduceAxis
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.numpy_ops.elementwise import conjugate
from cinnlite.numpy_ops.shapes import at_least
from cinnlite.pe.broadcast import Meeting
from cinnlite.pe.reduce import by_real_products
from cinnlite.tracing.operands import array, axes_of, cast, is_inexact, requiring
from cinnlite.tracing.registry import GENERALIZED, Gives, decline, implements
from cinnlite.tracing.trace import current

Labels = Sequence[Hashable]
Term = tuple[Tensor, Labels]

#: A symmetric product is cut into panels if its sums are long enough to pay for mirroring them.
PANELS, PANEL_ROWS, LONG_SUM = 4, 48, 512


def _contract(what: str, terms: Sequence[Term], output: Labels, stretch: bool = False) -> Tensor:
    """The product of `terms`, summed over the labels that are not in `output`."""
    dtype = np.result_type(*(x.dtype for x, _ in terms))
    meeting = Meeting(what, [x for x, _ in terms])
    extents: dict[Hashable, Poly] = {}
    for x, labels in terms:
        for label, n in zip(labels, x._stage.shape, strict=True):
            old = extents.setdefault(label, n)
            extents[label] = (
                meeting.broadcast([(old,), (n,)])[0] if stretch else meeting.same(old, n)
            )
    own = new_axes([extents[label] for label in output])
    summed = {label: Axis("k", n) for label, n in extents.items() if label not in output}
    if dtype.kind == "c" and summed and len(terms) == 2 and output:
        (_, left), (_, right) = terms

        def of_reals(a: Tensor, b: Tensor) -> Tensor:
            return _contract(what, [(a, left), (b, right)], output, stretch)

        return by_real_products(of_reals, meeting, dtype, None)
    axes = dict(zip(output, own, strict=True)) | summed

    def factor(x: Tensor, labels: Labels) -> Any:
        at = [ZERO if n is ONE else axes[k] for k, n in zip(labels, x._stage.shape, strict=True)]
        return pe.cast(Scalar(x._stage.read(at)), dtype)

    value = reduce(pe.multiply, (factor(*term) for term in terms))
    if summed:
        ks = list(map(ReduceAxis, summed.values()))
        if is_inexact(dtype):
            value = reducers.sum(value, ks)
        else:  # integers wrap in their own width
            value = reducers.fold("any" if dtype.kind == "b" else "sum", value._expr, ks)
    return define(what, None, own, value, meeting.requires)


@implements("einsum", Gives.VIEW)
def einsum(subscripts: str, *operands: Any, dtype: Any = None, optimize: Any = False) -> Any:
    """Whatever `optimize` says, three operands or more are taken in NumPy's greedy order."""
    if not isinstance(subscripts, str):
        decline()
    arrays = list(map(array, operands))
    shapes = [[n if isinstance(n, int) else 1 for n in x.shape] for x in arrays]
    np.einsum(subscripts, *(np.ones([1] * len(shape)) for shape in shapes))  # checks the syntax
    dtype = np.result_type(*(x.dtype for x in arrays)) if dtype is None else dtype
    if not all(np.can_cast(x.dtype, dtype) for x in arrays):
        raise TypeError(f"an operand cannot safely become {np.dtype(dtype)}")
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = [
        (cast(x, dtype), _labels(s, x.ndim)) for x, s in zip(arrays, left.split(","), strict=True)
    ]
    if not arrow:
        right = "..." + "".join(
            sorted(c for c, n in Counter(left).items() if n == 1 and c.isalpha())
        )
    terms = [(_square(x, labels), labels) for x, labels in terms]
    dots = max(sum(isinstance(label, int) for label in labels) for _, labels in terms)
    output = _labels(right, len(right.replace("...", "")) + dots)
    for step in _order(terms, output)[:-1]:
        taken = [terms.pop(n) for n in sorted(step, reverse=True)][::-1]
        needed = {*output, *(label for _, labels in terms for label in labels)}
        kept = list(dict.fromkeys(k for _, labels in taken for k in labels if k in needed))
        terms.append((_contract("einsum", taken, kept, stretch=True), kept))
    return _contract("einsum", terms, output, stretch=True)


def _labels(subscripts: str, rank: int) -> Labels:
    """A letter for each axis, and for those of `...` their places from its end."""
    before, _, after = subscripts.partition("...")
    return [*before, *range(len(before + after) - rank, 0), *after]


def _square(x: Tensor, labels: Labels) -> Tensor:
    """`x`, whose axes of one label must have one length: they do not stretch."""
    for label, n in zip(labels, x.shape, strict=True):
        x = requiring(x, n == x.shape[labels.index(label)], f"the axes {label!r} differ in length")
    return x


def _order(terms: Sequence[Term], output: Labels) -> list[Any]:
    if len(terms) < 3:
        return []
    numbers = {k: n for n, k in enumerate(dict.fromkeys(k for _, ks in terms for k in ks))}
    extents = {
        k: n
        for x, ks in terms
        for k, n in zip(ks, x.shape, strict=True)
        if not (isinstance(n, int) and n == 1)
    }
    typical = {k: n if isinstance(n, int) else 256 for k, n in extents.items()}
    arguments: list[Any] = []
    for _, labels in terms:
        shape = [typical.get(k) or 1 for k in labels]
        arguments += [np.broadcast_to(0.0, shape), [numbers[k] for k in labels]]
    return np.einsum_path(*arguments, [numbers[k] for k in output], optimize="greedy")[0][1:]


@implements("tensordot", Gives.ARRAY)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    x, y = array(a), array(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    pairs = dict(zip(axes_of(y, right), axes_of(x, left), strict=True))
    labels = [pairs.get(d, x.ndim + d) for d in range(y.ndim)]
    output = [k for k in range(x.ndim + y.ndim) if (k < x.ndim) != (k in labels)]
    return _contract("dot", [(x, range(x.ndim)), (y, labels)], output)


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """Of a matrix times its own transpose, only the panels that reach the diagonal are found."""
    if not _is_long_gram(x, y):
        return pe.matmul(x, y)
    n = x.shape[0]
    step = -(-n // (PANELS * PANEL_ROWS)) * PANEL_ROWS
    ends = [*range(0, n - PANEL_ROWS + 1, step), n]
    panels = [pe.pad(x[a:b] @ y[:, a:], [(0, 0), (a, 0)]) for a, b in pairwise(ends)]
    upper = pe.concatenate(panels, 0)
    return compute((n, n), lambda i, j: pe.where(i <= j, upper[i, j], upper[j, i]))


def _is_long_gram(x: Tensor, y: Tensor) -> bool:
    def element(tensor: Tensor, *indices: Poly) -> Read:
        read = tensor._stage.read(indices)
        while viewed(read.stage) is not None:
            read = at(read.stage, read.indices)
        return read

    if x.ndim != 2 or x._stage.shape != y._stage.shape[::-1] or current().differentiating:
        return False
    (i, k), (n, depth) = map(poly, x._stage.axes), (extent.constant for extent in x._stage.shape)
    is_long = (n or 0) >= 2 * PANEL_ROWS and (depth or LONG_SUM) >= LONG_SUM
    return is_long and element(x, i, k) is element(y, k, i)


@implements("dot")
def dot(a: Any, b: Any) -> Any:
    x, y = array(a), array(b)
    if _is_long_gram(x, y):
        return matmul(x, y)
    return tensordot(x, y, (-1, max(y.ndim - 2, 0))) if x.ndim and y.ndim else x * y


@implements("inner")
def inner(a: Any, b: Any, /) -> Any:
    x, y = array(a), array(b)
    return tensordot(x, y, (-1, -1)) if x.ndim and y.ndim else x * y


@implements("vdot")
def vdot(a: Any, b: Any, /) -> Any:
    return dot(conjugate(pe.reshape(array(a), -1)), pe.reshape(array(b), -1))


@implements("outer")
def outer(a: Any, b: Any) -> Any:
    return pe.reshape(array(a), -1)[:, None] * pe.reshape(array(b), -1)


@implements("kron")
def kron(a: Any, b: Any) -> Tensor:
    rank = max(array(a).ndim, array(b).ndim)
    x, y = at_least(a, rank), at_least(b, rank)
    blocks = pe.expand_dims(x, range(1, 2 * rank, 2)) * pe.expand_dims(y, range(0, 2 * rank, 2))
    return pe.reshape(blocks, [n * m for n, m in zip(x.shape, y.shape, strict=True)])


@implements("cross")
def cross(a: Any, b: Any) -> Tensor:
    x, y = array(a), array(b)
    if (x.shape[-1], y.shape[-1]) != (3, 3):
        decline()
    turns = [(1, 2), (2, 0), (0, 1)]
    parts = [x[..., i] * y[..., j] - x[..., j] * y[..., i] for i, j in turns]
    return pe.concatenate([array(part)[..., None] for part in parts], -1)


def _vecmat(a: Any, b: Any) -> Tensor:
    return pe.squeeze(pe.matmul(conjugate(array(a))[..., None, :], array(b)), -2)


#: The ufuncs that work on whole axes.
GENERALIZED |= {
    np.matmul: lambda a, b: matmul(array(a), array(b)),
    np.vecdot: lambda a, b: pe.squeeze(_vecmat(a, array(b)[..., None]), -1),
}
if hasattr(np, "matvec"):  # from NumPy 2.2
    GENERALIZED[np.matvec] = lambda a, b: pe.squeeze(pe.matmul(array(a), array(b)[..., None]), -1)
    GENERALIZED[np.vecmat] = _vecmat
