"""Making, reshaping, cutting and joining tensors."""

from __future__ import annotations

import math
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np

from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.sizes import is_sizes, sizes
from cinnlite.onnx.values import (
    bounded,
    dtype_of,
    is_known,
    is_narrow,
    lifted,
    listed,
    made,
    number,
    sliced,
)


@operator("Constant")
def constant(**given: Any) -> Any:
    ((name, value),) = given.items()
    if "string" in name:
        raise TypeError("strings are not supported")
    return np.asarray(value, np.float32 if "float" in name else np.int64 if "int" in name else None)


@operator("ConstantOfShape")
def full(shape: Any, value: Any = None) -> Any:
    extents, element = listed(shape), np.float32(0) if value is None else value.reshape(())
    return np.broadcast_to(lifted(element, *extents), bounded(extents))


@operator("EyeLike")
def eye(x: Any, k: int, dtype: int = 0) -> Any:
    rows, columns = bounded([*map(int, x.shape)])
    return np.eye(rows, columns, k, dtype_of(dtype) if dtype else x.dtype)


@operator("Range")
def arange(start: Any, limit: Any, delta: Any, stash_type: int = 1) -> Any:
    first, last, step = map(number, (start, limit, delta))
    if any(map(is_sizes, (start, limit, delta))):
        return made(np.arange, first, last, step)
    (count,) = bounded(
        [
            max(
                0,
                int(-((first - last) // step))
                if type(step) is int
                else math.ceil((last - first) / step),
            )
        ]
    )
    dtype = np.float32 if is_narrow(start) else start.dtype
    return (first + np.arange(count).astype(dtype) * step).astype(start.dtype)


@operator("Shape", Trait.SHAPE)
def shape_of(x: Any, start: int = 0, end: int | None = None) -> Any:
    return sizes(x.shape[start:end])


@operator("Size")
def size_of(x: Any) -> Any:
    return sizes([x.size], ())


@operator("Reshape")
def reshape(x: Any, shape: Any, allowzero: int = 0) -> Any:
    return np.reshape(
        lifted(x, *listed(shape)),
        [
            x.shape[d] if type(n) is int and not (n or allowzero) else n
            for d, n in enumerate(listed(shape))
        ],
    )


@operator("Flatten")
def flatten(x: Any, axis: int) -> Any:
    return np.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Any, axes: Any = None) -> Any:
    return np.squeeze(x, None if axes is None else (*listed(axes),))


@operator("Unsqueeze")
def unsqueeze(x: Any, axes: Any) -> Any:
    return np.expand_dims(x, (*listed(axes),))


@operator("Transpose")
def transpose(x: Any, perm: Any = None) -> Any:
    return np.transpose(x, perm)


@operator("Expand")
def expand(x: Any, shape: Any) -> Any:
    pairs = zip_longest(reversed(x.shape), reversed(listed(shape)), fillvalue=1)
    extents = [_stretched(*pair) for pair in pairs]
    return np.broadcast_to(lifted(x, *extents), bounded(extents[::-1], x))


def _stretched(n: Any, m: Any) -> Any:
    if type(n) is int and n == 1:
        return m
    return n if (type(m) is int and m == 1) or n == m else np.broadcast_shapes(int(n), int(m))[0]


@operator("Tile")
def tile(x: Any, repeats: Any) -> Any:
    bounded([n * times for n, times in zip(x.shape, listed(repeats), strict=True)], x)
    return np.tile(lifted(x, *listed(repeats)), listed(repeats))


@operator("Concat", Trait.ALONG | Trait.JOINS)
def concatenate(*xs: Any, axis: int, place: Any) -> Any:
    bounded([sum(x.size for x in xs)], *xs)
    return np.concatenate(xs, place(axis))


@operator("Split", Trait.ALONG)
def split(
    x: Any, split: Any = None, *, axis: int, outputs: int, place: Any, num_outputs: int = 0
) -> Any:
    axis = place(axis)
    lengths = listed(split) or [-(-x.shape[axis] // outputs)] * outputs
    if listed(split) and (sum(lengths) != x.shape[axis] or min(lengths) < 0):
        raise ValueError(f"the lengths {lengths} do not make up {x.shape[axis]}")
    return [sliced(x, axis, slice(*ends)) for ends in pairwise(accumulate(lengths, initial=0))]


@operator("Slice", Trait.ALONG)
def cut(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None, *, place: Any) -> Any:
    starts = listed(starts)
    axes, steps = listed(axes) or range(len(starts)), listed(steps) or [1] * len(starts)
    for axis, start, end, step in zip(map(place, axes), starts, listed(ends), steps, strict=True):
        if step < 0:  # Python would take nothing from before the first element
            start = max(int(start), -int(x.shape[axis]))
        is_open = step > 0 and type(end) is int and end >= 2**48
        x = sliced(lifted(x, start, end), axis, slice(start, None if is_open else end, step))
    return x


@operator("Pad", Trait.ALONG)
def pad(x: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str, place: Any) -> Any:
    pads, widths = listed(pads), [(0, 0)] * x.ndim
    ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    for axis, before, after in zip(map(place, listed(axes) or range(x.ndim)), *ends, strict=True):
        n = x.shape[axis]
        x = sliced(x, axis, slice(max(-before, 0), after if after < 0 else None))
        widths[axis] = max(before, 0), max(after, 0)
        if min(before, after) < 0 and not x.shape[axis]:  # the cut reaches into the other end's pad
            widths[axis] = n + before + after, 0
    bounded([n + sum(own) for n, own in zip(x.shape, widths, strict=True)], x)
    if mode != "constant":
        return np.pad(x, widths, {"edge": "edge", "reflect": "reflect", "wrap": "wrap"}[mode])  # type: ignore[call-overload]
    if value is None or is_known(value):
        return (
            np.pad(x, widths, constant_values=np.ravel(0 if value is None else value)[0])
            if x.ndim
            else x
        )
    return np.where(np.pad(np.ones_like(x, bool), widths), np.pad(x, widths), np.reshape(value, ()))


@operator("Trilu")
def triangle(x: Any, k: Any = None, *, upper: int) -> Any:
    return (np.triu if upper else np.tril)(x, 0 if k is None else number(k))


@operator("DepthToSpace")
def depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        parts = x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        parts = x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return parts.reshape(n, c // b**2, h * b, w * b)


@operator("SpaceToDepth")
def space_to_depth(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    parts = x.reshape(n, c, h // b, b, w // b, b).transpose(order)
    return parts.reshape(n, c * b * b, h // b, w // b)
