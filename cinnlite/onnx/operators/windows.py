"""Windows and pools, with any number of axes. Images have their channels last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cinnlite.onnx.operators.layers import IMAGE
from cinnlite.onnx.operators.reductions import limit
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import along, bounded, lifted, listed


class Window(NamedTuple):
    """Along one axis."""

    length: int
    stride: int
    dilation: int
    before: int
    after: int
    overhang: int = 0  # what the last one takes beyond the padding

    @property
    def span(self) -> int:
        return (self.length - 1) * self.dilation + 1


def given_windows(
    kernel_shape: Sequence[int], strides: Any, dilations: Any, pads: Any
) -> list[Window]:
    rank = len(kernel_shape)
    pads = pads or [0] * 2 * rank
    each = kernel_shape, strides or [1] * rank, dilations or [1] * rank, pads[:rank], pads[rank:]
    found = [Window(*numbers) for numbers in zip(*each, strict=True)]
    if any(min(w[:3]) < 1 or min(w[3:]) < 0 for w in found):
        raise ValueError("a length, a stride or a dilation is below 1, or a pad is negative")
    return found


def halves(total: int, is_upper: bool) -> dict[str, int]:
    before = total // 2 if is_upper else total - total // 2
    return {"before": before, "after": total - before}


def _remainder(n: Any, divisor: int) -> int:
    """A kernel for many sizes serves those that have the same."""
    return n % divisor if type(n) is int else next(r for r in range(divisor) if n % divisor == r)


def windows(
    image: Sequence[Any],
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    ceil_mode: int = 0,
) -> list[Window]:
    found = []
    for n, w in zip(image, given_windows(kernel_shape, strides, dilations, pads), strict=True):
        if auto_pad.startswith("SAME"):
            total = max(w.span - (_remainder(n, w.stride) or w.stride), 0)
            w = w._replace(**halves(total, auto_pad == "SAME_UPPER"))
        elif auto_pad == "VALID":
            w = w._replace(before=0, after=0)
        elif ceil_mode:
            overhang = (w.span - w.before - w.after - _remainder(n, w.stride)) % w.stride
            w = w._replace(overhang=overhang * (w.after + overhang < w.span))
        found.append(w)
    return found


def patches(x: Any, own: Sequence[Window], fill: Any = 0) -> Any:
    """Its axes are the batch, the places, the channels and then those of a window."""
    widths = [(0, 0), *((w.before, w.after + w.overhang) for w in own), (0, 0)]
    bounded([n + sum(ends) for n, ends in zip(x.shape, widths, strict=True)], x)
    x = np.pad(x, widths, constant_values=fill) if np.any(widths) else x
    view = sliding_window_view(x, [w.span for w in own], range(1, len(own) + 1))  # type: ignore[call-overload]
    strides, dilations = ([slice(None, None, w[k]) for w in own] for k in (1, 2))
    bounded((seen := view[:, *strides, :, *dilations]).shape, x)  # which is its work
    return seen


def _taps(own: Sequence[Window]) -> tuple[int, ...]:
    return (*range(-len(own), 0),)


@operator("MaxPool", IMAGE)
def max_pool(x: Any, *, outputs: int, storage_order: int = 0, **how: Any) -> Any:
    own = windows(x.shape[1:-1], **how)
    seen = patches(x, own, limit(x.dtype, False))
    y = seen.max(_taps(own))
    if outputs == 1:
        return y
    n, *image, c = map(int, x.shape)
    numbers = np.arange(math.prod(image)).reshape(image, order="F" if storage_order else "C")
    places = patches(numbers[None, ..., None], own, -1).reshape(1, *y.shape[1:-1], 1, -1)
    wins = (seen.reshape(*y.shape, -1) == y[..., None]) & (places >= 0)
    at = np.take_along_axis(lifted(places, wins), wins.argmax(-1, keepdims=True), -1)[..., 0]
    return y, np.moveaxis(
        at + np.arange(n * c).reshape(n, *[1] * len(own), c) * numbers.size, -1, 1
    )


@operator("AveragePool", IMAGE)
def average_pool(x: Any, *, count_include_pad: int, **how: Any) -> Any:
    own = windows(x.shape[1:-1], **how)
    counts: Any = 1
    for d, (n, w) in enumerate(zip(x.shape[1:-1], own, strict=True)):
        if count_include_pad:
            n, w = n + w.before + w.after, w._replace(before=0, after=0)
        each: Any = w.length
        if w.before or w.after or w.overhang:
            ones = np.broadcast_to(lifted(np.ones((), x.dtype), n), (1, n, 1))
            each = along(patches(ones, [w]).sum(-1), d + 1, x.ndim)
        counts = counts * each
    return patches(x, own).sum(_taps(own)) / counts


@operator("LpPool", IMAGE)
def lp_pool(x: Any, *, p: int, **how: Any) -> Any:
    return patches(abs(x) ** p, own := windows(x.shape[1:-1], **how)).sum(_taps(own)) ** (1 / p)


def _image(x: Any) -> tuple[int, ...]:
    return (*range(1, x.ndim - 1),)


operator("GlobalAveragePool", IMAGE)(lambda x: x.mean(_image(x), keepdims=True))
operator("GlobalMaxPool", IMAGE)(lambda x: x.max(_image(x), keepdims=True))
operator("GlobalLpPool", IMAGE)(lambda x, p: (abs(x) ** p).sum(_image(x), keepdims=True) ** (1 / p))


@operator("MaxUnpool", Trait.WIDE)
def unpool(
    x: Any,
    places: Any,
    output_shape: Any = None,
    *,
    kernel_shape: Any,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    own = zip(x.shape[2:], given_windows(kernel_shape, strides, None, pads), strict=True)
    shape = [*x.shape[:2], *((n - 1) * w.stride + w.span - w.before - w.after for n, w in own)]
    shape = [*map(int, listed(output_shape) or shape)]
    y = lifted(np.zeros(math.prod(bounded(shape)), x.dtype), x, places).copy()
    y[places.ravel()] = x.ravel()
    return y.reshape(shape)


@operator("Col2Im", Trait.WIDE)
def columns_to_image(x: Any, image_shape: Any, block_shape: Any, **how: Any) -> Any:
    image = bounded(listed(image_shape))
    numbers = np.arange(1, math.prod(image) + 1).reshape(1, *image, 1)  # 0 is the padding
    own = windows(image, listed(block_shape), **how)
    places = patches(numbers, own).reshape(-1, math.prod(w.length for w in own)).T
    columns = x.reshape(len(x), -1, *places.shape).transpose(2, 3, 0, 1)
    y = lifted(np.zeros((numbers.size + 1, *map(int, columns.shape[2:])), x.dtype), x).copy()
    np.add.at(y, places, columns)
    return y[1:].transpose(1, 2, 0).reshape(len(x), -1, *image)
