"""Convolutions, with any number of axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from operator import and_, mul
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang import reducers
from cinnlite.lang.compute import compute
from cinnlite.lang.reducers import reduce_axis
from cinnlite.lang.tensor import Tensor
from cinnlite.onnx.layouts import Panels, Rows, panel_width
from cinnlite.onnx.operators import winograd
from cinnlite.onnx.operators.layers import IMAGE
from cinnlite.onnx.operators.products import axis_to_pack, by_panels, packed, unravelled
from cinnlite.onnx.operators.windows import Window, given_windows, halves, patches, windows
from cinnlite.onnx.registry import Trait, operator
from cinnlite.onnx.values import bounded, emitted, is_known, lasting, lifted, sliced


def _filter_axis(weights: Any, attributes: Any) -> int | None:
    """No panel may be in two groups."""
    group = max(attributes.get("group", 1), 1)
    is_whole = weights.ndim > 2 and (
        group == 1 or len(weights) % (group * panel_width(weights)) == 0
    )
    return axis_to_pack(weights, 0) if is_whole else None


def convolved(
    x: Rows, weights: Any, own: Sequence[Window], group: int, is_exact: bool = False
) -> Rows:
    """One that `is_exact` only multiplies and adds what it is given."""
    (count, depth), channels = weights.shape[:2], x.array.shape[-1]
    if channels != depth * group or count % group:
        raise ValueError(
            f"weights of shape {weights.shape} in {group} groups do not fit {channels} channels"
        )
    if type(weights := packed(weights, _filter_axis, x, group=group)) is not Panels:
        return _by_any_weights(x.whole, weights, own, group)
    if group == 1 and all(w[:2] + w[3:] == (1, 1, 0, 0, 0) for w in own):
        panels = weights.array.reshape(-1, *weights.array.shape[-2:])
        return Rows(by_panels(x.array, panels, count), x.lead, 1)
    if group == 1 and not is_exact and winograd.pays(x, weights, own):
        return winograd.convolved(x.whole, weights, own)
    seen, rank = patches(x.whole, own), len(own)
    lead, panels = seen.shape[: rank + 1], weights.array
    if group > 1:
        seen = seen.reshape(*lead, group, depth, *seen.shape[-rank:])
        panels = panels.reshape(group, -1, *panels.shape[1:])
    y = by_panels(np.moveaxis(seen, -1 - rank, -1), panels, count // group, group > 1)
    return Rows(y.reshape(y.shape[0], count) if group > 1 else y, lead, 1)


def _by_any_weights(x: Any, weights: Any, own: Sequence[Window], group: int) -> Rows:
    rank, (count, depth), seen = len(own), weights.shape[:2], patches(x, own)
    taps, places, lead = "rstuvw"[:rank], "hijklm"[:rank], seen.shape[: rank + 1]
    bounded([*lead, count], x, weights)
    if depth == 1 and group == count and not is_known(x) and x.dtype.kind == "f":
        turned = np.moveaxis(weights[:, 0], 0, -1)
        turned = lifted(lasting(turned), x) if is_known(turned) else turned.copy()
        return Rows(emitted(_depthwise, x, seen, turned, own), lead, 1)
    turned = np.moveaxis(weights.reshape(group, count // group, *weights.shape[1:]), 1, -1).copy()
    seen = seen.reshape(*lead, group, depth, *seen.shape[-rank:])
    y = np.einsum(f"n{places}gc{taps},gc{taps}o->n{places}go", seen, turned)
    return Rows(y.reshape(*lead, count), lead, 1)


def _depthwise(x: Tensor, seen: Tensor, weights: Tensor, own: Sequence[Window]) -> Tensor:
    """It tests for the padding, which it reads too seldom to store. Its rows suit a product's."""
    lead = seen.shape[: len(own) + 1]

    def element(row: Any, channel: Any) -> Any:
        (item, *place), taps = unravelled(row, lead), [reduce_axis(w.length) for w in own]
        each = zip(place, taps, own, strict=True)
        at = [i * w.stride + k * w.dilation - w.before for i, k, w in each]
        inside = reduce(and_, ((i >= 0) & (i < n) for i, n in zip(at, x.shape[1:], strict=False)))
        value = pe.where(inside, x[item, *at, channel], 0)
        return reducers.sum(value * weights[*taps, channel], taps)

    return compute((math.prod(lead), x.shape[-1]), element)


@operator("Conv", IMAGE | Trait.ROWS, _filter_axis)
def convolution(
    x: Rows, weights: Any, bias: Any = None, *, group: int, kernel_shape: Any = None, **how: Any
) -> Rows:
    y = convolved(x, weights, windows(x.lead[1:], weights.shape[2:], **how), group)
    return y if bias is None else Rows(y.array + bias, y.lead, 1)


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
    """A convolution with channels for each place within a stride, which are then interleaved."""
    rank, own, cuts = x.ndim - 2, [], []
    given, (depth, count) = (
        given_windows(weights.shape[2:], strides, dilations, pads),
        weights.shape[:2],
    )
    for d, (n, w) in enumerate(zip(x.shape[1:-1], given, strict=True)):
        extra = w.span - w.stride + (output_padding[d] if output_padding else 0)  # beyond n strides
        if output_shape or auto_pad.startswith("SAME"):
            spare = extra + (int(n) * w.stride - output_shape[d - rank] if output_shape else 0)
            w = w._replace(**halves(max(spare, 0), auto_pad == "SAME_UPPER"))
            w = w._replace(after=spare - w.before)
        taps = -(-w.span // w.stride)
        weights = _spaced(weights, d + 2, w.dilation, taps * w.stride)
        own.append(Window(taps, 1, 1, taps - 1, max(-((w.after - extra) // w.stride), 0)))
        cuts.append(slice(w.before, n * w.stride + extra - w.after))
    phases, lengths = [w.stride for w in given], [w.length for w in own]
    parts = weights.reshape(
        group, depth // group, count, *chain(*zip(lengths, phases, strict=True))
    )
    steps = range(3, parts.ndim, 2)
    turned = np.flip(parts, (*steps,)).transpose(0, *(d + 1 for d in steps), 2, 1, *steps)
    y = convolved(
        Rows(x, x.shape[:-1], 1), turned.reshape(-1, depth // group, *lengths), own, group
    )
    n, *image = y.lead
    order = chain(*((d + 1, d + rank + 2) for d in range(rank)))
    z = y.array.reshape(*y.lead, group, *phases, count).transpose(0, *order, rank + 1, -1)
    z = z.reshape(n, *map(mul, image, phases), group * count)[:, *cuts]
    return z if bias is None else z + bias


def _spaced(x: Any, axis: int, step: int, length: int) -> Any:
    """With zeros between its elements along that axis, and after them up to `length`."""
    bounded([x.size // max(x.shape[axis], 1), length + step], x)
    widths = [(0, (step - 1) * (d == axis + 1)) for d in range(x.ndim + 1)]
    shape = [n * step if d == axis else n for d, n in enumerate(x.shape)]
    x = np.pad(np.expand_dims(x, axis + 1), widths).reshape(shape)
    x = np.pad(x, [(0, max(length - n, 0) * (d == axis)) for d, n in enumerate(shape)])
    return sliced(x, axis, slice(length))
