"""The discrete Fourier transform, by Stockham's passes, whose reads and writes are all dense."""

from __future__ import annotations

import cmath
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import ShapeError, user_line
from cinnlite.ir.expr import from_parts
from cinnlite.ir.index import poly
from cinnlite.lang.compute import as_tensor, compute, new_axes
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.pe import functions, unary
from cinnlite.pe.choice import cast, where
from cinnlite.pe.joining import concatenate, pad
from cinnlite.pe.lines import along_last, fixed_length, together
from cinnlite.pe.making import arange

__all__ = ["fft"]

LONGEST = 2**24
#: The radices of the passes, the best first. A length with another factor is a convolution.
RADICES = 8, 4, 2, 3, 5, 7, 11, 13


class Split(NamedTuple):
    """Complex numbers as their two parts, which may be tensors or expressions."""

    re: Any
    im: Any

    def plus(self, other: Split) -> Split:
        return Split(self.re + other.re, self.im + other.im)

    def minus(self, other: Split) -> Split:
        return Split(self.re - other.re, self.im - other.im)

    def times(self, other: Split) -> Split:
        (a, b), (c, d) = self, other
        return Split(a * c - b * d, a * d + b * c)

    def turned(self, steps: int, n: int) -> Split:
        """Times `exp(-2 pi i steps / n)`. Quarter turns need no product."""
        quarters, rest = divmod(4 * steps % (4 * n), n)
        root = cmath.exp(-0.5j * math.pi * rest / n)
        a, b = self.times(Split(root.real, root.imag)) if rest else self
        return [Split(a, b), Split(b, -a), Split(-a, -b), Split(-b, a)][quarters]

    @property
    def joined(self) -> Tensor:
        re, im = self
        return compute(re.shape, lambda *at: Scalar(from_parts(as_expr(re[at]), as_expr(im[at]))))

    @property
    def swapped(self) -> Split:
        """The transform between two swaps is the inverse, but for its scale."""
        return Split(self.im, self.re)


def fft(x: Tensor, axis: int = -1, *, inverse: bool = False, name: str | None = None) -> Tensor:
    """`np.fft.fft` along an axis of fixed length, or with `inverse` `np.fft.ifft`."""

    def rows(x: Tensor) -> Tensor:
        if not (n := fixed_length(x, "fft", LONGEST)):
            raise ShapeError(f"{user_line()}: fft takes an axis with a point or more.")
        is_single = x.dtype.kind not in "biu" and x.dtype not in (np.float64, np.complex128)
        z = cast(x, np.complex64 if is_single else np.complex128)
        parts = Split(unary.real(z), unary.imag(z))
        re, im = _transform(parts.swapped).swapped if inverse else _transform(parts)
        re, im = (re / n, im / n) if inverse else (re, im)
        return Split(re, im).joined

    return along_last(rows, x, axis, "fft", name)


def _transform(z: Split) -> Split:
    """Element `[k, j]` is term `k` of the transform of every `m`-th point from `j` on."""
    n, radices = z.re.shape[-1], []
    for radix in RADICES:
        while n % radix == 0:
            n //= radix
            radices.append(radix)
    if n > 1:
        return _bluestein(z)
    z = Split(z.re[..., None, :], z.im[..., None, :])
    for radix in reversed(radices):
        z = _pass(z, radix)
    return Split(z.re[..., 0], z.im[..., 0])


def _pass(z: Split, radix: int) -> Split:
    done, left = z.re.shape[-2:]
    *at, k, j = axes = new_axes([*z.re._stage.shape[:-1], poly(left // radix)])
    twiddles = roots(arange(radix)[:, None] * arange(done), done * radix, z.re.dtype)
    points = []
    for p in range(radix):
        point = Split(*(x._stage.read([*at, k, poly(j) + p * (left // radix)]) for x in z))
        points.append(
            point.times(Split(*(x._stage.read([p, k]) for x in twiddles)))
            if p and done > 1
            else point
        )
    made = together("butterfly", axes, [part for term in _butterfly(points) for part in term])
    return Split(concatenate(made[::2], -2), concatenate(made[1::2], -2))


def _butterfly(points: Sequence[Split]) -> Sequence[Split]:
    n, half = len(points), len(points) // 2
    if n % 2 == 0:
        even, odd = _butterfly(points[::2]), _butterfly(points[1::2])
        pairs = [(a, b.turned(k, n)) for k, (a, b) in enumerate(zip(even, odd, strict=True))]
        return [a.plus(b) for a, b in pairs] + [a.minus(b) for a, b in pairs]
    terms = [points[0]] * n
    for p in range(1, half + 1):  # a point and its mirror image share a cosine and a sine
        both, gap = points[p].plus(points[-p]), points[p].minus(points[-p])
        terms[0] = terms[0].plus(both)
        for k in range(1, half + 1):
            root = cmath.exp(2j * math.pi * (p * k % n) / n)
            even = Split(both.re * root.real, both.im * root.real)
            odd = Split(gap.im * root.imag, gap.re * -root.imag)
            terms[k], terms[-k] = terms[k].plus(even).plus(odd), terms[-k].plus(even).minus(odd)
    return terms


def roots(steps: Tensor, n: int, dtype: Any = np.float64) -> Split:
    """`exp(-2 pi i steps / n)`, which is exact at each quarter turn."""
    quarters = unary.round(steps * (4 / n))
    angle = (4.0 * steps - quarters * n) * (-math.pi / 2 / n)
    a, b, turns = functions.cos(angle), functions.sin(angle), cast(quarters, np.int32)
    a, b = where(turns & 1, b, a), where(turns & 1, -a, b)
    return Split(*(as_tensor(cast(where(turns & 2, -x, x), dtype)) for x in (a, b)))


def _bluestein(z: Split) -> Split:
    """As `2 j k = j^2 + k^2 - (k - j)^2`, the transform is a convolution with a chirp."""
    n, dtype = z.re.shape[-1], z.re.dtype
    length = 2 ** (2 * n - 2).bit_length()
    chirp = roots(arange(n) * arange(n) % (2 * n), 2 * n, dtype)
    lag = (arange(length) + n) % length - n
    taps = roots(-(lag * lag % (2 * n)), 2 * n, dtype)
    widths = [(0, 0)] * (z.re.ndim - 1) + [(0, length - n)]
    product = _transform(Split(*(pad(x, widths) for x in z.times(chirp)))).times(_transform(taps))
    return Split(*(x[..., :n] / length for x in _transform(product.swapped).swapped)).times(chirp)
