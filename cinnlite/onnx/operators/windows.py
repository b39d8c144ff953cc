"""Convolutions and pools, with any number of axes. Images have their channels last."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cinnlite.onnx.operators.layers import IMAGE, PANEL
from cinnlite.onnx.operators.reductions import limit
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import bounded, is_known, lifted, listed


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


def _given(kernel_shape: Sequence[int], strides: Any, dilations: Any, pads: Any) -> list[Window]:
    rank = len(kernel_shape)
    pads = pads or [0] * 2 * rank
    each = kernel_shape, strides or [1] * rank, dilations or [1] * rank, pads[:rank], pads[rank:]
    found = [Window(*numbers) for numbers in zip(*each, strict=True)]
    if any(min(w[:3]) < 1 or min(w[3:]) < 0 for w in found):
        raise ValueError("a length, a stride or a dilation is below 1, or a pad is negative")
    return found


def _halves(total: int, is_upper: bool) -> dict[str, int]:
    before = total // 2 if is_upper else total - total // 2
    return {"before": before, "after": total - before}


def windows(
    x: Any,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    strides: Any = None,
    dilations: Any = None,
    pads: Any = None,
    ceil_mode: int = 0,
) -> list[Window]:
    found = []
    for n, w in zip(x.shape[1:-1], _given(kernel_shape, strides, dilations, pads), strict=True):
        if auto_pad.startswith("SAME"):
            total = max((-(-int(n) // w.stride) - 1) * w.stride + w.span - int(n), 0)
            w = w._replace(**_halves(total, auto_pad == "SAME_UPPER"))
        elif auto_pad == "VALID":
            w = w._replace(before=0, after=0)
        elif ceil_mode:
            room = int(n) + w.before + w.after - w.span
            last = -(-room // w.stride) * w.stride
            w = w._replace(overhang=last - room) if last < int(n) + w.before else w
        found.append(w)
    return found


def patches(x: Any, own: Sequence[Window], fill: Any = 0) -> Any:
    """Its axes are the batch, the places, the channels and then those of a window."""
    widths = [(0, 0), *((w.before, w.after + w.overhang) for w in own), (0, 0)]
    bounded([n + sum(ends) for n, ends in zip(x.shape, widths, strict=True)], x)
    x = np.pad(x, widths, constant_values=fill) if np.any(widths) else x
    view = sliding_window_view(x, [w.span for w in own], range(1, len(own) + 1))  # type: ignore[call-overload]
    strides, dilations = ([slice(None, None, w[k]) for w in own] for k in (1, 2))
    return view[:, *strides, :, *dilations]


def convolved(x: Any, weights: Any, own: Sequence[Window], group: int) -> Any:
    """The weights are laid out as the loops read them, which is done once if they are known."""
    rank, (count, depth) = len(own), weights.shape[:2]
    if x.shape[-1] != depth * group or count % group:
        raise ValueError(
            f"weights of shape {weights.shape} in {group} groups do not fit {x.shape[-1]} channels"
        )
    taps, places, seen = "rstuvw"[:rank], "hijklm"[:rank], patches(x, own)
    shape = (*seen.shape[: rank + 1], count)
    bounded(shape, x, weights)
    width = PANEL if count // group % PANEL == 0 else count // group
    weights = weights.reshape(group, -1, width, depth, *weights.shape[2:])
    if depth == 1 and group == count:
        return np.einsum(
            f"n{places}c{taps},{taps}c->n{places}c",
            seen,
            np.moveaxis(weights[:, 0, 0, 0], 0, -1).copy(),
        )
    packed = np.moveaxis(weights, 2, -1).copy()
    if group == 1:
        return np.einsum(f"n{places}c{taps},pc{taps}o->n{places}po", seen, packed[0]).reshape(shape)
    seen = seen.reshape(*shape[:-1], group, depth, *seen.shape[rank + 2 :])
    return np.einsum(f"n{places}gc{taps},gpc{taps}o->n{places}gpo", seen, packed).reshape(shape)


def _is_for_winograd(x: Any, weights: Any, own: Sequence[Window]) -> bool:
    """It takes a quarter of the products, and four times the weights, which must be known."""
    if [w[:3] for w in own] != [(3, 1, 1)] * 2 or not is_known(weights) or is_known(x):
        return False
    count, depth = weights.shape[:2]
    is_large = all(type(n) is int and n >= 12 for n in x.shape[1:3])
    return is_large and x.dtype.kind == "f" and count % PANEL == 0 and min(count, depth) >= 32


def _by_winograd(x: Any, weights: Any, own: Sequence[Window]) -> Any:
    """Each tile of 4x4 results comes from 6x6 products, of polynomials at six points."""
    points = [0, 1, -1, 2, -0.5]  # and infinity

    def values(terms: int) -> Any:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    inward, outward = (m.T.astype(x.dtype) for m in (np.linalg.inv(values(6)), values(4)))
    panels = weights.reshape(-1, PANEL, *weights.shape[1:])
    filters = np.einsum("ar,bs,pocrs->abpco", values(3), values(3), panels, optimize=True)
    lengths = [n + w.before + w.after - 2 for n, w in zip(x.shape[1:3], own, strict=True)]
    tiles = [
        w._replace(length=6, stride=4, overhang=-n % 4) for n, w in zip(lengths, own, strict=True)
    ]
    half = np.einsum("ar,nhwcrs->nhwasc", inward, seen := patches(x, tiles))
    whole = np.einsum("bs,nhwasc->abnhwc", inward, half).reshape(6, 6, -1, x.shape[-1])
    products = np.einsum("abtc,abpco->tabpo", whole, filters.astype(x.dtype, "C"))
    half = np.einsum("ia,nhwabc->nhwibc", outward, products.reshape(*seen.shape[:3], 6, 6, -1))
    y = np.einsum("jb,nhwibc->nhiwjc", outward, half)
    return y.reshape(x.shape[0], 4 * y.shape[1], 4 * y.shape[3], -1)[:, : lengths[0], : lengths[1]]


@operator("Conv", IMAGE)
def convolution(
    x: Any, weights: Any, bias: Any = None, *, group: int, kernel_shape: Any = None, **how: Any
) -> Any:
    own = windows(x, weights.shape[2:], **how)
    if group == 1 and _is_for_winograd(x, weights, own):
        y = _by_winograd(x, weights, own)
    else:
        y = convolved(x, weights, own, group)
    return y if bias is None else y + bias


@operator("ConvTranspose", IMAGE)
def transposed_convolution(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    auto_pad: str,
    group: int,
    dilations: Any = None,
    kernel_shape: Any = None,
    output_padding: Any = None,
    output_shape: Any = None,
    pads: Any = None,
    strides: Any = None,
) -> Any:
    """The convolution of an image with zeros between its points, by weights turned round."""
    rank, own, cuts = x.ndim - 2, [], []
    for d, w in enumerate(_given(weights.shape[2:], strides, dilations, pads)):
        n = int(x.shape[d + 1])
        whole = (n - 1) * w.stride + w.span + (output_padding[d] if output_padding else 0)
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[d - rank] if output_shape else n * w.stride
            w = w._replace(**_halves(max(whole - wanted, 0), auto_pad == "SAME_UPPER"))
            w = w._replace(after=whole - wanted - w.before)
        x = _spaced(x, d + 1, w.stride)
        after = max(whole - w.after - n * w.stride, 0)
        own.append(Window(w.length, 1, w.dilation, w.span - 1, after))
        cuts.append(slice(w.before, whole - w.after))
    turned = np.flip(weights, (*range(2, rank + 2),)).reshape(group, -1, *weights.shape[1:])
    turned = turned.swapaxes(1, 2).reshape(-1, len(weights) // group, *weights.shape[2:])
    y = convolved(x, turned, own, group)[:, *cuts]
    return y if bias is None else y + bias


def _spaced(x: Any, axis: int, stride: int) -> Any:
    bounded([*x.shape, stride], x)
    widths = [(0, (stride - 1) * (d == axis + 1)) for d in range(x.ndim + 1)]
    shape = [n * stride if d == axis else n for d, n in enumerate(x.shape)]
    return np.pad(np.expand_dims(x, axis + 1), widths).reshape(shape)


def _taps(own: Sequence[Window]) -> tuple[int, ...]:
    return (*range(-len(own), 0),)


@operator("MaxPool", IMAGE)
def max_pool(x: Any, *, outputs: int, storage_order: int = 0, **how: Any) -> Any:
    own = windows(x, **how)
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
    own = windows(x, **how)
    counts: Any = 1
    for d, (n, w) in enumerate(zip(x.shape[1:-1], own, strict=True)):
        if count_include_pad:
            n, w = n + w.before + w.after, w._replace(before=0, after=0)
        is_full = not (w.before or w.after or w.overhang)
        each = w.length if is_full else patches(np.ones((1, int(n), 1), x.dtype), [w]).sum(-1)
        counts = counts * (each if is_full else np.reshape(each, (-1, *[1] * (len(own) - d))))
    return patches(x, own).sum(_taps(own)) / counts


@operator("LpPool", IMAGE)
def lp_pool(x: Any, *, p: int, **how: Any) -> Any:
    return patches(abs(x) ** p, own := windows(x, **how)).sum(_taps(own)) ** (1 / p)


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
    own = zip(x.shape[2:], _given(kernel_shape, strides, None, pads), strict=True)
    shape = [*x.shape[:2], *((n - 1) * w.stride + w.span - w.before - w.after for n, w in own)]
    shape = [*map(int, listed(output_shape) or shape)]
    y = lifted(np.zeros(math.prod(bounded(shape)), x.dtype), x, places).copy()
    y[places.ravel()] = x.ravel()
    return y.reshape(shape)


@operator("Col2Im", Trait.WIDE)
def columns_to_image(x: Any, image_shape: Any, block_shape: Any, **how: Any) -> Any:
    image = bounded(listed(image_shape))
    numbers = np.arange(1, math.prod(image) + 1).reshape(1, *image, 1)  # 0 is the padding
    own = windows(numbers, listed(block_shape), **how)
    places = patches(numbers, own).reshape(-1, math.prod(w.length for w in own)).T
    columns = x.reshape(len(x), -1, *places.shape).transpose(2, 3, 0, 1)
    y = lifted(np.zeros((numbers.size + 1, *map(int, columns.shape[2:])), x.dtype), x).copy()
    np.add.at(y, places, columns)
    return y[1:].transpose(1, 2, 0).reshape(len(x), -1, *image)
