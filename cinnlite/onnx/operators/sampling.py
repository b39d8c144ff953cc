"""Resizing images, and sampling them at points."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from cinnlite.onnx.operators.windows import windows
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import along, bounded, is_known, lifted, listed, made

_ROUNDINGS = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}


def _weight(distance: Any, radius: int, a: float = -0.75) -> Any:
    """The tent, or for a radius of 2 the cubic of Keys."""
    d = abs(distance)
    if radius == 1:
        return np.maximum(1 - d, 0)
    return np.where(
        d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0)
    )


def _sources(mode: str, n: int, count: int, scale: float, start: float, end: float) -> Any:
    """Where each of `count` new points lies among the `n` old ones."""
    x, spans = made(np.arange, count), count - 1 if count > 1 else 1
    centred = (x + 0.5) / scale - 0.5
    return {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + n / 2 * (1 - count / (n * scale)),
        "pytorch_half_pixel": centred if count > 1 else x * 0.0,
        "align_corners": x * (n - 1) / spans,
        "asymmetric": x / scale,
        "tf_half_pixel_for_nn": (x + 0.5) / scale,
        "tf_crop_and_resize": (start + (end - start) * (x / spans if count > 1 else x + 0.5))
        * (n - 1),
    }[mode]


@operator("Resize Upsample", Trait.WIDE | Trait.ALONG | Trait.GATHERS)
def resize(x: Any, *inputs: Any, mode: str, place: Any, axes: Any = None, **how: Any) -> Any:
    if "nearest_mode" not in how:  # before opset 11
        inputs = None, *(inputs or [how["scales"]])
        how = {"coordinate_transformation_mode": "asymmetric"}
    roi, scales, sizes = map(listed, (*inputs, None, None)[:3])
    axes = [*map(place, axes or range(x.ndim))]
    lengths, policy = (
        [x.shape[d] for d in axes],
        how.get("keep_aspect_ratio_policy", "stretch"),
    )
    if not sizes:
        sizes = [
            n * int(s) if s == int(s) else int(np.float32(int(n)) * np.float32(s))
            for n, s in zip(lengths, scales, strict=True)
        ]
    else:
        scales = [1 if n == m or n == 0 else m / n for n, m in zip(lengths, sizes, strict=True)]
        if policy != "stretch":
            scales = [{"not_larger": min, "not_smaller": max}[policy](scales)] * len(scales)
            sizes = [int(n * scales[0] + 0.5) for n in lengths]
    y, roi = x, roi or [0.0] * len(axes) + [1.0] * len(axes)
    bounded(sizes, x)
    for k, (axis, n, count, scale) in enumerate(zip(axes, lengths, sizes, scales, strict=True)):
        crops = (mapping := how["coordinate_transformation_mode"]) == "tf_crop_and_resize"
        ends = (roi[k], roi[k + len(axes)]) if crops else (0, 1)
        if count != n or (scale, *ends) != (1, 0, 1):
            at = _sources(mapping, n, bounded([count])[0], scale, *ends)
            y = _resampled(y, axis, at, scale, mode, **how)
            if crops:
                y = np.where(
                    along((at < 0) | (at > n - 1), axis, x.ndim), how["extrapolation_value"], y
                )
    return y.astype(x.dtype)


def _resampled(x: Any, axis: int, at: Any, scale: float, mode: str, **how: Any) -> Any:
    x, n = lifted(x, at), x.shape[axis]
    if mode == "nearest":
        rounding: Any = _ROUNDINGS[how.get("nearest_mode") or ("ceil" if scale < 1 else "floor")]
        return _taken(x, np.clip(rounding(at), 0, n - 1).astype(int), axis)
    radius, shrink = {"linear": 1, "cubic": 2}[mode], min(scale, 1) if how.get("antialias") else 1
    reach = math.ceil(radius / shrink)
    places = np.floor(at).astype(int) + np.arange(1 - reach, reach + 1)[:, None]
    weights = _weight((places - at) * shrink, radius, how.get("cubic_coeff_a", 0))
    weights *= (places >= 0) & (places < n) if how.get("exclude_outside") else 1
    weights = (weights / weights.sum(0)).astype(np.result_type(x.dtype, np.float32))
    terms = (
        np.take(x, np.clip(own, 0, n - 1), axis) * along(w, axis, x.ndim)
        for own, w in zip(places, weights, strict=True)
    )
    return reduce(np.add, terms)


def _taken(x: Any, places: Any, axis: int) -> Any:
    """Where it repeats each element, it needs no table."""
    n = x.shape[axis]
    if (
        is_known(places)
        and type(n) is int
        and n
        and np.array_equal(places, np.arange(n).repeat(len(places) // n))
    ):
        return np.repeat(x, len(places) // n, axis)
    return np.take(x, places, axis)


def _reflected(at: Any, low: float, high: float) -> Any:
    return high - abs((at - low) % (2 * (high - low)) - (high - low)) if high > low else at * 0


@operator("GridSample", Trait.WIDE)
def grid_sample(x: Any, grid: Any, align_corners: int, mode: str, padding_mode: str) -> Any:
    radius, taps = {"nearest": 0, "linear": 1, "cubic": 2}[mode.removeprefix("bi")], []
    for d, n in enumerate(x.shape[2:]):
        low, high = (0, n - 1) if align_corners else (-0.5, n - 0.5)
        at = (grid[..., -1 - d] + 1) * (high - low) / 2 + low
        first, own = np.floor(at) if radius else np.rint(at), []
        for step in range(1 - radius, radius + 1) if radius else [0]:
            place = first + step
            weight = _weight(place - at, radius) if radius else np.ones_like(at)
            if padding_mode == "zeros":
                weight = np.where((place < 0) | (place > n - 1), 0, weight)
            place = _reflected(place, low, high) if padding_mode == "reflection" else place
            own.append((np.clip(place, 0, n - 1).astype(np.int64), weight))
        taps.append(own)
    images, batch = (
        np.moveaxis(lifted(x, grid), 1, -1),
        along(made(np.arange, x.shape[0]), 0, grid.ndim - 1),
    )
    return np.moveaxis(_blended(images, [batch], taps), -1, 1).astype(x.dtype)


def _blended(images: Any, items: Sequence[Any], taps: Sequence[Sequence[tuple[Any, Any]]]) -> Any:
    """Of the pixels of `items`. `taps` has places and weights for each axis of an image."""
    corners = (zip(*corner, strict=True) for corner in itertools.product(*taps))
    terms = (
        images[*items, *places] * reduce(np.multiply, weights)[..., None]
        for places, weights in corners
    )
    return reduce(np.add, terms)


@operator("DeformConv", Trait.WIDE)
def deformed_convolution(
    x: Any,
    weights: Any,
    offsets: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Any = None,
    **how: Any,
) -> Any:
    """Each tap of each window is sampled at an offset of its own."""
    n, image, rank = len(x), [*map(int, x.shape[2:])], x.ndim - 2
    own, lengths = windows(image, weights.shape[2:], **how), [*map(int, offsets.shape[2:])]
    if lengths != [
        (m + w.before + w.after - w.span) // w.stride + 1 for m, w in zip(image, own, strict=True)
    ]:
        raise ValueError(f"offsets of shape {offsets.shape} are not one for each window")
    grid = np.indices(bounded([*(w.length for w in own), *lengths])).reshape(2 * rank, -1, *lengths)
    moves, taps = offsets.reshape(n, offset_group, grid.shape[1], rank, *lengths), []
    for d, (m, w) in enumerate(zip(image, own, strict=True)):
        at = moves[:, :, :, d] + (
            grid[d] * w.dilation + grid[rank + d] * w.stride - w.before
        ).astype(x.dtype)
        sides = (np.floor(at) + step for step in (0, 1))
        taps.append(
            [
                (
                    np.clip(p, 0, m - 1).astype(np.int64),
                    np.where((p < 0) | (p >= m), 0, _weight(p - at, 1)),
                )
                for p in sides
            ]
        )
    images = np.moveaxis(lifted(x, offsets).reshape(n, offset_group, -1, *image), 2, -1)
    seen = _blended(
        images, [along(np.arange(m), d, rank + 3) for d, m in enumerate((n, offset_group))], taps
    )
    seen = seen if mask is None else seen * mask.reshape(*seen.shape[:-1], 1)
    seen = np.moveaxis(seen, -1, 2).reshape(n, group, -1, math.prod(lengths))
    y = (weights.reshape(group, len(weights) // group, -1) @ seen).reshape(n, -1, *lengths)
    return y if bias is None else y + along(bias, 1, y.ndim)
