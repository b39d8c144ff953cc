"""Functions of Python, `math` and NumPy that are best said in Python. The trace follows them as it
does the user's own, so their loops and branches may be on data.
"""

# ruff: noqa: SIM110

import cmath
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

IS_FOLLOWED = True


def some(items: Iterable[Any], test: Callable[[Any], Any]) -> bool:
    for item in items:
        if test(item):
            return True
    return False


def every(items: Iterable[Any], test: Callable[[Any], Any]) -> bool:
    for item in items:
        if not test(item):
            return False
    return True


def total(items: Iterable[Any], start: Any) -> Any:
    for item in items:
        start = start + item
    return start


def contains(items: Iterable[Any], wanted: Any) -> bool:
    for item in items:
        if _equal(item, wanted):
            return True
    return False


def _equal(a: Any, b: Any) -> Any:
    if isinstance(a, tuple) != isinstance(b, tuple):
        return False
    if not isinstance(a, tuple):
        return a == b
    return len(a) == len(b) and all(_equal(a[n], b[n]) for n in range(len(a)))


def gcd(*numbers: int) -> int:
    a = 0
    for number in numbers:
        b = abs(int(number))
        while b:
            a, b = b, a % b
    return a


def lcm(*numbers: int) -> int:
    a = 1
    for number in numbers:
        b = abs(int(number))
        a = a // gcd(a, b) * b if b else 0
    return a


def isqrt(number: int) -> int:
    """A float's root is within one of it."""
    n = int(number)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = min(int(math.sqrt(n)), 3037000499)
    return root - 1 if root * root > n else root + (n - root * root > 2 * root)


def factorial(number: int) -> int:
    if number < 0:
        raise ValueError("factorial() not defined for negative values")
    product = 1
    for factor in range(2, int(number) + 1):
        product *= factor
    return product


def comb(among: int, chosen: int) -> int:
    n, k = int(among), int(chosen)
    if n < 0 or k < 0:
        raise ValueError("n and k must be non-negative integers")
    ways = int(k <= n)
    for step in range(1, min(k, n - k) + 1):
        common = gcd(ways, step)
        ways = ways // common * ((n - step + 1) // (step // common))
    return ways


def power_modulo(base: int, exponent: int, modulus: int) -> int:
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size, rest = abs(modulus), abs(exponent)
    result, square = 1 % size, _inverse(base % size, size) if exponent < 0 else base % size
    while rest:
        if rest & 1:
            result = _product_modulo(result, square, size)
        square, rest = _product_modulo(square, square, size), rest >> 1
    return result % modulus


def _inverse(a: int, modulus: int) -> int:
    b, x, y = modulus, 1, 0
    while b:
        a, b, x, y = b, a % b, y, x - a // b * y
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return x % modulus


def _product_modulo(a: int, b: int, modulus: int) -> int:
    """By doubling, where the product itself could pass 64 bits."""
    if modulus <= 3037000500:
        return a * b % modulus
    total = 0
    while b:
        if b & 1:
            total = total - (modulus - a) if total >= modulus - a else total + a
        a, b = a - (modulus - a) if a >= modulus - a else a + a, b >> 1
    return total


def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = float(a), float(b)
    gap, is_finite = abs(x - y), math.isfinite(x) and math.isfinite(y)
    return x == y or (is_finite and gap <= max(rel_tol * max(abs(x), abs(y)), abs_tol))


def hypot(*sides: float) -> float:
    length = 0.0
    for side in sides:
        length = math.hypot(length, side)
    return length


def modf(number: float) -> tuple[float, float]:
    x = float(number)
    part = math.copysign(0.0, x) if math.isinf(x) else math.fmod(x, 1.0)
    return part, math.copysign(x - part, x)


def complex_sqrt(number: complex) -> complex:
    z = complex(number)
    x, y = abs(z.real), abs(z.imag)
    scale = 2.0**60 if max(x, y) < 1e-290 else 0.25
    large = math.sqrt((x * scale + math.hypot(x * scale, y * scale)) / 2) / math.sqrt(scale)
    large = y if math.isinf(y) else large
    small = y if y == 0 and large == 0 else large if math.isinf(y) else y / (2 * large)
    if z.real < 0:
        return complex(small, math.copysign(large, z.imag))
    return complex(large, math.copysign(small, z.imag))


def complex_log(number: complex) -> complex:
    """Near the unit circle, the logarithm of the size would lose its digits."""
    z = complex(number)
    large, small = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
    size = math.hypot(z.real, z.imag)
    near = math.log1p((large - 1) * (large + 1) + small * small) / 2
    far = math.log(math.hypot(z.real / 2, z.imag / 2)) + math.log(2) if size > 2 else math.log(size)
    return complex(near if 0.7 < size < 1.5 else far, cmath.phase(z))


def polar(number: complex) -> tuple[float, float]:
    return abs(complex(number)), cmath.phase(number)


def rect(size: float, angle: float) -> complex:
    return complex(size * math.cos(angle), size * math.sin(angle))


def complex_sin(number: complex) -> complex:
    x, y = complex(number).real, complex(number).imag
    return complex(math.sin(x) * math.cosh(y), math.cos(x) * math.sinh(y))


def complex_cos(number: complex) -> complex:
    x, y = complex(number).real, complex(number).imag
    return complex(math.cos(x) * math.cosh(y), -math.sin(x) * math.sinh(y))


def interpolate(points: Any, xs: Any, ys: Any, left: Any, right: Any) -> Any:
    """`np.interp`. Each block of points remembers the segment of the last one."""
    count, last, size = len(points), len(xs) - 1, 1024
    found = np.empty(count)
    for block in range(-(-count // size)):
        x0 = x1 = y0 = y1 = slope = xs[0]
        for i in range(block * size, min(count, block * size + size)):
            x = points[i]
            y = slope * (x - x0) + y0
            if (x0 < x) & (x < x1) & (y == y):
                found[i] = y
            elif (xs[0] <= x) & ~(x >= xs[last]):  # which may be NaN
                j = _segment(xs, x)
                x0, x1, y0, y1 = xs[j], xs[j + 1], ys[j], ys[j + 1]
                slope = (y1 - y0) / (x1 - x0)
                y = slope * (x - x0) + y0
                y = y if y == y else slope * (x - x1) + y1  # an infinity at one end
                found[i] = y0 if (x == x0) | (y != y) & (y0 == y1) else y
            else:
                y = ys[last] if x == x else x
                found[i] = left if x < xs[0] else right if x > xs[last] else y
    return found


def _segment(xs: Any, x: Any) -> int:
    """The last of `xs` that is at most `x`, which is less than the very last."""
    low, high = int(xs[0] > x), len(xs) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        is_passed = int(xs[middle] <= x)
        low, high = low + (middle - low) * is_passed, middle + (high - middle) * is_passed
    return low


def vectorized(function: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
    """`np.vectorize`. A first call shows the dtypes, and the others get Python's numbers."""
    arrays = np.broadcast_arrays(*args, *kwargs.values())
    lines, count = [np.ravel(x) for x in arrays], len(args)

    def applied(values: Any) -> Any:
        return function(*values[:count], **dict(zip(kwargs, values[count:], strict=True)))

    if kinds is None and not len(lines[0]):
        raise ValueError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    if kinds is None:
        first = applied([x[0] for x in lines])
        kinds = [np.asarray(x).dtype for x in (first if isinstance(first, tuple) else [first])]
    results = [np.empty(len(lines[0]), kind) for kind in kinds]
    for i in range(len(lines[0])):
        values = applied([x[i].item() for x in lines])
        for result, value in zip(results, values if results[1:] else [values], strict=True):
            result[i] = value
    results = [result.reshape(arrays[0].shape) for result in results]
    return tuple(results) if results[1:] else results[0]


def along_axis(func1d: Any, axis: int, arr: Any, /, *args: Any, **kwargs: Any) -> Any:
    x = np.moveaxis(np.asarray(arr), axis, -1)
    rows, place = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]), axis % x.ndim
    if not len(rows):
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = np.array([func1d(row, *args, **kwargs) for row in rows])
    added = range(results.ndim - 1)
    results = results.reshape((*x.shape[:-1], *results.shape[1:]))
    return np.moveaxis(results, [x.ndim - 1 + d for d in added], [place + d for d in added])


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x = np.asarray(x)
    is_one = np.isscalar(condlist) or (x.ndim and not isinstance(condlist[0], list | np.ndarray))
    masks = [np.asarray(mask, bool) for mask in ([condlist] if is_one else condlist)]
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(masks, axis=0))
    if len(funclist) != len(masks):
        raise ValueError("there must be a function for each condition, and at most one more")
    y = np.zeros_like(x if x.ndim else x[None])
    for mask, piece in zip(masks, funclist, strict=True):
        values, mask = (x, mask) if x.ndim else (x[None], mask[None])
        y[mask] = piece(values[mask], *args, **kwargs) if callable(piece) else piece
    return y.reshape(x.shape)
