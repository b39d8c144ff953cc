"""Filters, from `scipy.ndimage`. Each is a window over a padded array."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from cinnlite import pe
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.numpy_ops import ordering, products, quantiles, shapes
from cinnlite.pe.ordering import at_ranks
from cinnlite.tracing.checks import assume, may_assume
from cinnlite.tracing.operands import array, cast, holds_tensors, replaced
from cinnlite.tracing.probing import given_value
from cinnlite.tracing.registry import decline, implements, rely_on
from cinnlite.tracing.trace import current

#: SciPy has faster ways with a wider window of a minimum, a maximum or a mean.
WIDEST = 32

_MODES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}
_SAME = "the size of a filter stays the same"
_FINITE = "a filter meets only finite numbers"


@implements("scipy.ndimage.correlate")
def correlate(input: Any, weights: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
    return _weighted(_floats(input), _taps(weights), mode, cval)


@implements("scipy.ndimage.convolve")
def convolve(input: Any, weights: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
    return _weighted(_floats(input), shapes.flip(_taps(weights)), mode, cval, is_flipped=True)


@implements("scipy.ndimage.gaussian_filter")
def gaussian_filter(
    input: Any, sigma: Any, *, mode: Any = "reflect", cval: Any = 0.0, truncate: Any = 4.0
) -> Tensor:
    x = _floats(input)
    for d, spread in enumerate(_each(sigma, x)):
        if spread > 1e-15:
            offsets = np.arange(-(radius := int(_each(truncate, x)[0] * spread + 0.5)), radius + 1)
            bell = np.exp(-0.5 * (offsets / spread) ** 2)
            x = _along(x, d, bell / bell.sum(), mode, cval)
    return x


@implements("scipy.ndimage.uniform_filter")
def uniform_filter(input: Any, size: Any = 3, *, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
    x = _floats(input)
    for d, width in enumerate(_widths(size, x)):
        x = _along(x, d, np.full(width, 1 / width), mode, cval)
    return x


@implements("scipy.ndimage.sobel")
def sobel(input: Any, axis: int = -1, *, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
    x = _floats(input)
    first = normalize_axis_index(axis, x.ndim)
    for d in first, *(d for d in range(x.ndim) if d != first):
        x = _along(x, d, np.array([-1.0, 0, 1] if d == first else [1.0, 2, 1]), mode, cval)
    return x


@implements("scipy.ndimage.median_filter")
def median_filter(input: Any, size: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
    x = _finite(input)
    windows = _windows(x, _widths(size, x), mode, cval)
    rows = pe.reshape(windows, (*x.shape, count := math.prod(windows.shape[x.ndim :])))
    return at_ranks(rows, [count // 2])[0] if count <= quantiles.SHORT else decline()


def _extremes(name: str, pick: Callable[..., Any]) -> None:
    @implements(f"scipy.ndimage.{name}_filter")
    def extreme(input: Any, size: Any, *, mode: Any = "reflect", cval: Any = 0.0) -> Tensor:
        x = _finite(input)
        for d, width in enumerate(_widths(size, x)):
            windows = _windows(x, replaced([1] * x.ndim, d, width), mode, cval)
            x = pick(windows, tuple(range(x.ndim, 2 * x.ndim)))
        return x


_extremes("minimum", pe.reduce_min)
_extremes("maximum", pe.reduce_max)


def _taps(weights: Any) -> Tensor:
    """SciPy leaves out the tiny ones."""
    x = cast(ordering.real(weights), float)
    return array(pe.where(abs(x) > np.finfo(float).eps, x, 0))


def _along(x: Tensor, d: int, weights: Any, mode: Any, cval: Any) -> Tensor:
    return _weighted(x, array(weights.reshape(replaced([1] * x.ndim, d, -1))), mode, cval)


def _weighted(x: Tensor, weights: Tensor, mode: Any, cval: Any, is_flipped: bool = False) -> Tensor:
    """The sums are in float64, whatever the array's dtype."""
    if weights.ndim != x.ndim:
        decline()
    windows = _windows(cast(x, float), weights.shape, mode, cval, is_flipped)
    return cast(products.tensordot(windows, cast(weights, float), x.ndim), x.dtype)


def _windows(
    x: Tensor, widths: Sequence[Any], mode: Any, cval: Any, is_flipped: bool = False
) -> Tensor:
    """One of an even width has more before its element than after, unless it is flipped."""
    is_plain = isinstance(mode, str) and mode in _MODES and not holds_tensors(cval)
    pairs = zip(widths, x.shape, strict=True)
    if not is_plain or not all(type(w) is int and type(n) is int and w <= n for w, n in pairs):
        decline()
    if mode == "constant" and not (np.isfinite(cval) and np.array(cval).astype(x.dtype) == cval):
        decline()
    ends = [(w // 2, (w - 1) // 2)[:: -1 if is_flipped else 1] for w in widths]
    padded = pe.pad(x, ends, _MODES[mode], constant_values=cval if mode == "constant" else None)
    return shapes.sliding_window_view(padded, widths)


def _finite(a: Any) -> Tensor:
    """How far a NaN or an infinity spreads depends on SciPy's order of work."""
    x = ordering.real(a)
    if x.dtype == bool or (x.dtype.itemsize > 4 and x.dtype.kind != "f"):
        decline()
    if x.dtype.kind == "f":
        rely_on(pe.reduce_all(pe.isfinite(x)), _FINITE)
    return x


def _floats(a: Any) -> Tensor:
    return _finite(a) if array(a).dtype.kind == "f" else decline()


def _each(value: Any, x: Tensor) -> list[Any]:
    """A number for each axis. An argument is taken as a constant, until it changes."""
    is_hopeful = not current().assumptions.is_standalone and may_assume(_SAME)
    if isinstance(value, Scalar) and is_hopeful and (now := given_value(value)) is not None:
        assume(array(value == now.item()), _SAME)
        value = now.item()
    if (
        holds_tensors(value)
        or np.shape(value) not in ((), (x.ndim,))
        or not np.all(np.greater_equal(value, 0))
    ):
        decline()
    numbers: list[Any] = np.broadcast_to(value, x.ndim).tolist()
    return numbers


def _widths(size: Any, x: Tensor) -> list[int]:
    widths = _each(size, x) if size is not None else decline()
    return widths if all(type(w) is int and 0 < w <= WIDEST for w in widths) else decline()
