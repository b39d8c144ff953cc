"""Random pipelines, each stage with a NumPy function beside it.

Floats hold small whole numbers wherever they are summed, so every schedule gives the same bits.
"""

from typing import Any, NamedTuple

import numpy as np

import cinnlite as cl
from cinnlite import pe

EXTENTS = [1, 2, 3, 3, 4, 5, 7, 8, 9, 13, 16, 17, 23, 31, 33, 47, 64, 67]
DTYPES = ["float32"] * 4 + [
    "float64",
    "int32",
    "int32",
    "int64",
    "int16",
    "int8",
    "uint8",
    "uint32",
]
MAX_ELEMENTS = 40_000


class Value(NamedTuple):
    tensor: Any
    numpy: Any  # a function of the dict of input arrays
    shape: tuple  # at the pipeline's own sizes


class Pipeline:
    def __init__(self, random, shaping=False):
        """With `shaping`, about half of the stages reshape, repeat, join or pad."""
        self.random, self.inputs, self.sizes, self.values = random, [], {}, []
        shape = [random.choice(EXTENTS) for _ in range(random.choice([1, 2, 2, 2, 3]))]
        self._input([self._extent(n) for n in shape], random.choice(DTYPES))
        wanted = random.randint(2, 6)
        while len(self.values) < wanted or self.values[-1].tensor in dict.fromkeys(self.inputs):
            source = self.values[-1] if random.random() < 0.8 else random.choice(self.values)
            made = random.choice(_STAGES + _SHAPING * 3 * shaping)(self, source)
            if made is not None:
                self._add(*made)
        computed = [v for v in self.values[:-1] if v.tensor not in dict.fromkeys(self.inputs)]
        self.outputs = [
            self.values[-1],
            *random.sample(computed, min(len(computed), random.random() < 0.3)),
        ]

    def arrays(self, sizes=None):
        rng = np.random.default_rng(self.random.getrandbits(32))
        sizes = sizes or self.sizes
        shapes = [[sizes.get(repr(n), n) for n in x.shape] for x in self.inputs]
        return [
            rng.integers(-4, 5, shape).astype(x.dtype)
            for x, shape in zip(self.inputs, shapes, strict=True)
        ]

    def expected(self, arrays):
        known = dict(zip(self.inputs, arrays, strict=True))
        return [value.numpy(known) for value in self.outputs]

    def _extent(self, length):
        if self.random.random() < 0.55:
            return length
        name = f"n{len(self.sizes)}"
        self.sizes[name] = length
        return cl.var(name, estimate=self.random.choice([None, None, length, 5000]))

    def _input(self, shape, dtype):
        x = cl.placeholder(shape, dtype, name=f"x{len(self.inputs)}")
        self.inputs.append(x)
        self.values.append(
            Value(x, lambda known: known[x], tuple(self.sizes.get(repr(n), n) for n in shape))
        )
        return self.values[-1]

    def _add(self, tensor, function, *sources):
        def numpy(known):
            if tensor not in known:
                known[tensor] = np.asarray(function(*(source.numpy(known) for source in sources)))
            return known[tensor]

        try:
            shape = np.shape(function(*(np.zeros(s.shape, s.tensor.dtype) for s in sources)))
        except ValueError:  # the maximum of nothing
            return
        if 0 < np.prod(shape) <= MAX_ELEMENTS and len(shape) <= 4:
            self.values.append(Value(tensor, numpy, shape))


def _at(axis, item):
    return (slice(None),) * axis + (item,)


def _with(indices, axis, index):
    return (*indices[:axis], index, *indices[axis + 1 :])


def _along(stage):
    """Gives `stage` an axis of its source, if that has one."""
    return lambda p, v: stage(p, v, v.tensor, p.random.randrange(len(v.shape))) if v.shape else None


def _small(xp, x):
    """Back to where sums of products are exact."""
    return xp.minimum(xp.maximum(x, 0 if x.dtype.kind == "u" else -9), 9)


def pointwise(p, v):
    dtype = p.random.choice(DTYPES)
    f = p.random.choice(
        [
            lambda xp, x: _small(xp, x * 2 + 1),
            lambda xp, x: xp.where(x > 1, x - 2, _small(xp, x * x)),
            lambda xp, x: _small(xp, x.astype("int32").astype(dtype)),
        ]
    )
    return f(pe, v.tensor), lambda a: f(np, a), v


def join(p, v):
    """With an earlier tensor of the same shape, or with a new input that broadcasts."""
    peers = [w for w in p.values if repr(w.tensor.shape) == repr(v.tensor.shape) and w is not v]
    if peers and p.random.random() < 0.7:
        other = p.random.choice(peers)
    else:
        shape = [n if repr(n) in p.sizes or isinstance(n, int) else 1 for n in v.tensor.shape]
        other = p._input(
            [n if p.random.random() < 0.7 else 1 for n in shape][p.random.random() < 0.3 :],
            v.tensor.dtype,
        )
    return _small(pe, v.tensor + other.tensor), lambda a, b: _small(np, a + b), v, other


@_along
def stencil(p, v, x, axis):
    reach = p.random.choice([1, 2, 2, 3])

    def f(a):
        return a[_at(axis, slice(reach, None))] - a[_at(axis, slice(None, -reach))]

    return f(x), f, v


@_along
def padded(p, v, x, axis):
    before, after, n = p.random.randint(0, 3), p.random.randint(0, 3), x.shape[axis]

    def body(*i):
        at = i[axis] - before
        return cl.select((at >= 0) & (at < n), x[_with(i, axis, at)], 1)

    widths = [(before, after) if d == axis else (0, 0) for d in range(x.ndim)]
    return (
        cl.compute(_with(x.shape, axis, n + before + after), body),
        lambda a: np.pad(a, widths, constant_values=1),
        v,
    )


@_along
def gathered(p, v, x, axis):
    """Clamped borders, rolls and repeats."""
    n, shift = x.shape[axis], p.random.randint(1, 3)
    scale, index = p.random.choice(
        [
            (1, lambda xp, i, n: xp.maximum(i - shift, 0)),
            (1, lambda xp, i, n: xp.minimum(i + shift, n - 1)),
            (1, lambda xp, i, n: (i - shift) % n),
            (2, lambda xp, i, n: i // 2),
        ]
    )
    tensor = cl.compute(
        _with(x.shape, axis, n * scale),
        lambda *i: (
            x[_with(i, axis, index(pe, i[axis], n))]
            - x[_with(i, axis, i[axis] // scale)] * (scale - 1) * 2
        ),
    )

    def numpy(a):
        i = np.arange(a.shape[axis] * scale)
        return (
            a[_at(axis, index(np, i, a.shape[axis]))] - a[_at(axis, i // scale)] * (scale - 1) * 2
        )

    return tensor, numpy, v


@_along
def sliced(p, v, x, axis):
    key = _at(
        axis,
        slice(
            *(
                p.random.choice(c)
                for c in ([None, None, 1, 2, -3], [None, None, -1, 20], [1, -1, -1, 2, 3, 4, 5, -2])
            )
        ),
    )
    return x[key], lambda a: a[key], v


def transposed(p, v):
    order = p.random.sample(range(len(v.shape)), len(v.shape))
    return pe.transpose(v.tensor, order), lambda a: a.transpose(order), v


@_along
def stacked(p, v, x, axis):
    """A new short innermost axis, made from the indices."""
    count = p.random.randint(2, 4)
    tensor = cl.compute(
        (*x.shape, count),
        lambda *i: cl.select(i[-1] < 1, x[i[:-1]], x[i[:-1]] + (i[-1] + i[axis]) % 3),
    )

    def numpy(a):
        i = np.indices((*a.shape, count))
        return np.where(
            i[-1] < 1, a[..., None], a[..., None] + ((i[-1] + i[axis]) % 3).astype(a.dtype)
        )

    return tensor, numpy, v


@_along
def reduced(p, v, x, axis):
    name, keepdims = (
        p.random.choice(["sum", "sum", "sum", "max", "min", "any"]),
        p.random.random() < 0.5,
    )
    axes = tuple({axis, p.random.randrange(x.ndim)} if p.random.random() < 0.4 else {axis})

    def f(xp, a):
        reduce = getattr(np, name) if xp is np else getattr(pe, f"reduce_{name}")
        result = reduce(a > 3 if name == "any" else a, axis=axes, keepdims=keepdims)
        result = result.astype("int32").astype(a.dtype) if name == "any" else result
        result = (result.astype("int64") % 7).astype(a.dtype) if name == "sum" else result
        return a - result if keepdims else result

    return f(pe, x), lambda a: f(np, a), v


@_along
def position(p, v, x, axis):
    k, name = cl.reduce_axis(x.shape[axis]), p.random.choice(["argmax", "argmin"])
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    tensor = cl.compute(
        shape, lambda *i: getattr(cl, name)(x[(*i[:axis], k, *i[axis:])], axis=k) % 9
    )
    return tensor, lambda a: getattr(a, name)(axis=axis) % 9, v


@_along
def in_order(p, v, x, axis):
    """A fold whose result depends on the order."""
    k, shape = cl.reduce_axis(x.shape[axis]), x.shape[:axis] + x.shape[axis + 1 :]
    tensor = cl.compute(
        shape,
        lambda *i: (
            cl.reduce(lambda s, e: s * 3 + e, 1, x[(*i[:axis], k, *i[axis:])].astype("int32"), k)
            % 7
        ),
    )

    def numpy(a):
        state = np.ones(a.shape[:axis] + a.shape[axis + 1 :], "int32")
        for row in np.moveaxis(a.astype("int32"), axis, 0):
            state = state * 3 + row
        return state % 7

    return tensor, numpy, v


@_along
def convolved(p, v, x, axis):
    taps, n = p.random.choice([2, 3, 5]), x.shape[axis]
    weights, k = p._input([taps], x.dtype), cl.reduce_axis(taps)

    def body(*i):
        at = i[axis] + k - 1
        return cl.sum(
            cl.select((at >= 0) & (at < n), x[_with(i, axis, at)], 0) * weights.tensor[k], axis=k
        )

    def numpy(a, w):
        wide = np.pad(a, [(1, taps) if d == axis else (0, 0) for d in range(a.ndim)])
        return _small(
            np,
            np.sum(
                [wide[_at(axis, slice(t, t + a.shape[axis]))] * w[t] for t in range(taps)], axis=0
            ),
        )

    return _small(pe, cl.compute(x.shape, body)), numpy, v, weights


def product(p, v):
    depth = v.tensor.shape[-1] if v.shape else None
    if not (isinstance(depth, int) or repr(depth) in p.sizes):
        return None
    other = p._input([depth, p._extent(p.random.choice(EXTENTS))], v.tensor.dtype)
    return _small(pe, v.tensor @ other.tensor), lambda a, b: _small(np, a @ b), v, other


def _both(f, *sources):
    return f(pe, *(v.tensor for v in sources)), lambda *arrays: f(np, *arrays), *sources


def reshaped(p, v):
    """Two neighbouring axes merged or swapped in the shape, an axis split, or all flattened."""
    d, factor = p.random.randrange(max(1, len(v.shape))), p.random.choice([2, 3, 4, 17])
    choices = [lambda s: [-1], lambda s: [*s[:d], *s[d : d + 2][::-1], *s[d + 2 :]]]
    if d + 1 < len(v.shape):
        choices += [lambda s: [*s[:d], s[d] * s[d + 1], *s[d + 2 :]]] * 2
    if v.shape and isinstance(n := v.tensor.shape[d], int) and n % factor == 0:
        choices += [lambda s: [*s[:d], factor, n // factor, *s[d + 1 :]]] * 2
    shape = p.random.choice(choices)
    return _both(lambda xp, x: xp.reshape(x, shape(x.shape)), v)


def tiled(p, v):
    repeats = [p.random.choice([1, 1, 2, 3, 7]) for _ in range(len(v.shape) + (len(v.shape) < 2))]
    return _both(lambda xp, x: xp.tile(x, repeats), v)


def stretched(p, v):
    d, count = p.random.randint(0, len(v.shape)), p.random.choice(EXTENTS)
    return _both(
        lambda xp, x: xp.broadcast_to(xp.expand_dims(x, d), (*x.shape[:d], count, *x.shape[d:])), v
    )


@_along
def concatenated(p, v, x, axis):
    """Slices of a tensor, a constant, and perhaps a new input."""
    cuts = [slice(None), slice(None), slice(1, None), slice(None, 2), slice(None, None, -1)]
    keys, others = p.random.choices(cuts, k=p.random.randint(1, 4)), []
    if all(isinstance(n, int) or repr(n) in p.sizes for n in x.shape):
        others = [p._input(_with(x.shape, axis, p._extent(p.random.choice(EXTENTS))), x.dtype)]

    def f(xp, a, *rest):
        parts = [a[_at(axis, key)] for key in keys]
        return xp.concatenate([parts[0], *(rest or [xp.full_like(a, 3)]), *parts[1:]], axis)

    return _both(f, v, *others)


def bordered(p, v):
    mode = p.random.choice(["constant", "edge", "reflect", "symmetric", "wrap"])
    widths = [p.random.choices([0, 0, 1, 2, 5, 20], k=2) for _ in v.shape]
    return _both(lambda xp, x: xp.pad(x, widths, mode), v) if v.shape else None


@_along
def triangle(p, v, x, axis):
    """A mask from the indices along two axes."""

    def f(xp, a):
        rows = xp.reshape(xp.arange(a.shape[axis]), (a.shape[axis], *[1] * (a.ndim - 1 - axis)))
        return xp.where(xp.arange(a.shape[-1]) * 2 <= rows + 20, a, xp.clip(a, 1, 2))

    return _both(f, v)


def _nonempty(stage):
    def guarded(p, v):
        try:
            return stage(p, v)
        except cl.ShapeError as error:
            if "of nothing" not in str(error) and "empty axis" not in str(error):
                raise

    return guarded


_STAGES = [
    _nonempty(s)
    for s in (
        pointwise,
        join,
        join,
        stencil,
        stencil,
        stencil,
        padded,
        gathered,
        sliced,
        transposed,
        stacked,
        reduced,
        reduced,
        position,
        in_order,
        convolved,
        product,
        product,
    )
]
_SHAPING = [
    _nonempty(s)
    for s in (reshaped, reshaped, tiled, stretched, concatenated, concatenated, bordered, triangle)
]
