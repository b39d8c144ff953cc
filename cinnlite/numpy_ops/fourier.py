"""Fourier transforms. A native routine takes four lines at a time, and a long line is a matrix."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from cinnlite import pe
from cinnlite.errors import OutOfMemoryError, user_line
from cinnlite.ir.expr import FALSE
from cinnlite.ir.graph import Requirement
from cinnlite.ir.index import ONE, ZERO, likely, poly, product
from cinnlite.ir.routine import Batch, Routine
from cinnlite.lang.compute import compute
from cinnlite.lang.convert import as_size
from cinnlite.lang.tensor import Tensor
from cinnlite.numpy_ops import ordering, shapes
from cinnlite.pe.fourier import roots
from cinnlite.pe.lines import along_last
from cinnlite.tracing.checks import may_assume, wariness
from cinnlite.tracing.externs import extern
from cinnlite.tracing.operands import along, array, cast, replaced
from cinnlite.tracing.registry import Gives, decline, implements

#: As in routines.c: the longest line, the greatest prime factor, and the lines in a vector.
LONGEST, GREATEST_FACTOR, LANES = 4096, 127, 4

_FINITE = "a Fourier transform meets only finite numbers"
_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}


def _transforms(prefix: str, is_real: bool, is_inverse: bool) -> None:
    def names(suffix: str) -> str:
        return f"fft.{prefix}fft{suffix} scipy.fft.{prefix}fft{suffix}"

    @implements(names(""))
    def fft(a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Tensor:
        return fftn(a, None if n is None else [n], [axis], norm)

    @implements(names("2"))
    def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Tensor:
        return fftn(a, s, axes, norm)

    @implements(names("n"))
    def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Tensor:
        x = array(a)
        is_known = x.dtype.kind in "iu" or x.dtype.char in (
            "fd" if is_real > is_inverse else "fdFD"
        )
        if (
            not is_known
            or norm not in _POWERS
            or (axes is None and s is not None)
            or ZERO in x._stage.shape
        ):
            decline()
        axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim, None, True)
        lengths = [x.shape[d] for d in axes] if s is None else list(s)
        if not axes or len({*axes}) != len(lengths):
            decline()
        if s is None and is_real and is_inverse:
            lengths[-1] = 2 * lengths[-1] - 2
        if not all(
            type(n) is not bool and isinstance(n, int | np.integer) and n > 0 for n in lengths
        ):
            decline()
        is_single = x.dtype.char in "fF"
        power = 1 - _POWERS[norm] if is_inverse else _POWERS[norm]
        steps = [(d, int(n), is_real and d == axes[-1]) for d, n in zip(axes, lengths, strict=True)]
        for d, n, is_half in steps if is_inverse else reversed(steps):
            x = transform(x, d, n, is_half, is_inverse, n**-power)
        return cast(x, x.dtype.char.replace("d", "f").replace("D", "F")) if is_single else x


for _prefix in "", "i", "r", "ir":
    _transforms(_prefix, "r" in _prefix, "i" in _prefix)


def _shifts(name: str, sign: int) -> None:
    @implements(f"fft.{name}", Gives.ARRAY)
    def shift(x: Any, axes: Any = None) -> Tensor:
        x = array(x)
        axes = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim, None, True)
        return shapes.roll(x, [sign * (x.shape[d] // 2) for d in axes], axes) if axes else decline()


_shifts("fftshift", 1)
_shifts("ifftshift", -1)


def transform(x: Tensor, d: int, n: int, is_real: bool, is_inverse: bool, scale: float) -> Tensor:
    """Of `n` points along the axis `d`, in double precision. Real points have half the terms."""
    half = n // 2 + 1
    x = _resized(x, d, half if is_real and is_inverse else n)
    x = cast(x, float if is_real and not is_inverse else complex)
    is_smooth = math.prod(_factors(n)) == n and n <= LONGEST * _rows(n, is_real and n % 2 == 0)
    if not (is_smooth and may_assume(_FINITE)):
        return along_last(lambda y: _by_numpy(y, n, is_real, is_inverse, scale), x, d, "fft", None)
    if is_real and n % 2:
        if not is_inverse:
            return along(transform(x, d, n, False, False, scale), d, slice(half))
        first = cast(pe.real(along(x, d, slice(1))), complex)
        whole = [first, along(x, d, slice(1, None)), pe.conj(along(x, d, slice(None, 0, -1)))]
        return array(pe.real(transform(pe.concatenate(whole, d), d, n, False, True, scale)))
    lines = likely(product(replaced(x._stage.shape, d)), 1024)
    if (n <= LONGEST and lines >= LANES - 1) or _rows(n, is_real) < LANES:
        return _native(x, d, d, n, is_real, is_inverse, scale)
    return along_last(lambda y: _in_four_steps(y, n, is_real, is_inverse, scale), x, d, "fft", None)


def _in_four_steps(x: Any, n: int, is_real: bool, is_inverse: bool, scale: float) -> Tensor:
    """Bailey's: the points are a matrix. Its columns are transformed, twiddled, and then its rows.

    That leaves the terms transposed. Of real points it has half the rows, whose mirror images are
    the others.
    """
    rows = _rows(n, is_real)
    *outer, _ = x.shape
    d, columns, kept = len(outer), n // rows, rows // 2 + 1 if is_real else rows
    if not (is_real and is_inverse):
        z = _native(pe.reshape(x, (*outer, rows, columns)), d, d, rows, is_real, is_inverse, 1.0)
        terms: Any = _native(z, d + 1, d, columns, False, is_inverse, scale, rows)
        if is_real:
            terms = pe.concatenate([terms, pe.conj(terms[..., ::-1, kept - 2 : 0 : -1])], -1)
        return array(pe.reshape(terms, (*outer, n))[..., : n // 2 + 1 if is_real else n])
    inner = x[..., 1:-1]
    first, last = (cast(pe.real(end), complex) for end in (x[..., :1], x[..., -1:]))
    whole = pe.concatenate([first, inner, last, pe.conj(inner[..., ::-1])], -1)
    terms = pe.reshape(whole, (*outer, columns, rows))[..., :kept]
    z = _native(terms, d, d + 1, columns, False, True, 1.0)
    return pe.reshape(_native(z, d, d, rows, True, True, scale, columns), (*outer, n))


def _native(
    x: Tensor,
    source: int,
    target: int,
    n: int,
    is_real: bool,
    is_inverse: bool,
    scale: float,
    parts: int = 1,
) -> Tensor:
    """Along the axis `source`, which moves to `target`. With several `parts`, it twiddles first."""
    others = replaced(x._stage.shape, source)
    length = n // 2 + 1 if is_real and not is_inverse else n
    shape = *others[:target], as_size(length), *others[target:]
    message = f"{user_line()}: there is no room for the scratch memory of a Fourier transform"
    is_wary, failure = wariness(_FINITE, Requirement(FALSE, OutOfMemoryError, message))
    title = f"np.fft.{'i' * is_inverse}{'r' * is_real}fft"
    adjoint = partial(_adjoint, source, target, n, is_real, is_inverse, scale, parts)
    routine = Routine(
        title, None, "fft", Batch(ONE, (), (ZERO,) * 4), failure, is_threaded=True, adjoint=adjoint
    )
    sizes = [poly(n), product(others), product(others[source:]), product(others[target:])]
    sizes += [poly(parts), product(others[-1:]), poly(+is_real), poly(+is_inverse), is_wary]
    powers = compute([n + parts], lambda i: pe.where(i < n, i * parts, i - n))
    inputs = [x, roots(powers, n * parts).joined, cast(scale, float)]
    return extern(routine, sizes, inputs, [(shape, float if is_real and is_inverse else complex)])[
        0
    ]


def _by_numpy(x: Tensor, n: int, is_real: bool, is_inverse: bool, scale: float) -> Any:
    function = getattr(np.fft, f"{'i' * is_inverse}{'r' * is_real}fft")
    length = n // 2 + 1 if is_real and not is_inverse else n
    norm = "ortho" if 1 / n < scale < 1 else "forward" if (scale == 1) == is_inverse else "backward"
    dtype = float if is_real and is_inverse else complex
    adjoint = partial(_adjoint, x.ndim - 1, x.ndim - 1, n, is_real, is_inverse, scale, 1)
    return ordering.in_threads(function, x, dtype, length, adjoint, n=n, norm=norm)


def _adjoint(
    source: int,
    target: int,
    n: int,
    is_real: bool,
    is_inverse: bool,
    scale: float,
    parts: int,
    *given: Any,
) -> list[Any]:
    """It is the transform the other way. A term of real points stands for its mirror image too."""
    (x, *_), _, (cotangent,) = given
    y = shapes.moveaxis(cotangent, target, source) if source != target else cotangent
    k: Any = pe.arange(n // 2 + 1 if is_real else n)[(..., *[None] * (y.ndim - 1 - source))]
    copies = pe.where((k == 0) | (2 * k == n), 1.0, 2.0)
    y = y * (1 / copies) if is_real and not is_inverse else y
    y = transform(y, source, n, is_real, not is_inverse, 1.0) * scale
    y = y * copies if is_real and is_inverse else y
    if parts > 1:  # the lines that are twiddled lie along the other of the last two axes
        steps = pe.arange(x.shape[-2])[:, None] * pe.arange(x.shape[-1])
        y = y * roots(steps if is_inverse else -steps, n * parts).joined
    return [y]


def _resized(x: Tensor, d: int, length: int) -> Tensor:
    if isinstance(n := x.shape[d], int) and n >= length:
        return x if n == length else along(x, d, slice(length))
    widths = replaced([(0, 0)] * x.ndim, d, (0, length - n if isinstance(n, int) else length))
    return along(pe.pad(x, widths), d, slice(length))


def _factors(n: int) -> list[int]:
    """Its prime factors, as far as the native routine takes them."""
    found = []
    for p in range(2, GREATEST_FACTOR + 1):
        while n % p == 0:
            n //= p
            found.append(p)
    return found


def _divisors(n: int) -> list[int]:
    return [k for k in range(1, min(n, LONGEST) + 1) if n % k == 0]


def _rows(n: int, is_even: bool) -> int:
    """Of the matrix that is nearest to a square."""
    counts = (k for k in _divisors(n) if not (is_even and k % 2))
    return min(counts, key=lambda k: (max(k, n // k), -k), default=1)
