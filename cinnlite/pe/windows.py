"""The layers that slide a window over images, with the arguments of `torch.nn.functional`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import ArgumentError, user_line
from cinnlite.ir.expr import equal, nonnegative
from cinnlite.ir.index import ZERO
from cinnlite.lang import reducers
from cinnlite.lang.compute import compute, required
from cinnlite.lang.convert import as_dtype, as_size
from cinnlite.lang.tensor import Tensor
from cinnlite.pe import binary
from cinnlite.pe.joining import pad
from cinnlite.pe.layers import checked, finished, ranked, shaped, widened
from cinnlite.pe.listing import listed
from cinnlite.pe.reshaping import reshape

__all__ = ["avg_pool2d", "conv2d", "max_pool2d"]


class _FilterAxis(NamedTuple):
    """How a window goes along one axis."""

    size: Any
    stride: int
    dilation: int
    before: Any
    after: Any

    @property
    def span(self) -> Any:
        return (self.size - 1) * self.dilation + 1

    def places(self, extent: Any, ceil_mode: bool) -> Any:
        """How many places it has. With `ceil_mode` the last may stick out, if it starts inside."""
        room = extent + self.before + self.after - self.span
        if ceil_mode:
            room = binary.minimum(room + self.stride - 1, extent + self.before - 1)
        return room // self.stride + 1


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    *,
    name: str | None = None,
) -> Tensor:
    """The cross-correlation of images `(n, c, h, w)` with filters `(o, c // groups, kh, kw)`."""
    input = ranked("conv2d", "input", input, range(3, 5))
    w = widened("conv2d", ranked("conv2d", "weight", weight, range(4, 5)))
    strides, dilations = _pair("conv2d", "stride", stride), _pair("conv2d", "dilation", dilation)
    windows = [
        _FilterAxis(*each, 0, 0) for each in zip(w.shape[2:], strides, dilations, strict=True)
    ]
    if isinstance(padding, str) and padding == "same" and strides == [1, 1]:
        windows = [v._replace(before=(v.span - 1) // 2, after=v.span // 2) for v in windows]
    elif not (isinstance(padding, str) and padding == "valid"):
        widths = _pair("conv2d", "padding", padding, 0, ", 'valid', or with a stride of 1 'same'")
        windows = [v._replace(before=n, after=n) for v, n in zip(windows, widths, strict=True)]
    (outputs, depth), batch = w.shape[:2], input.shape[:-3]
    wrong = f"conv2d got groups={groups!r} for {outputs} filters. It takes a divisor of that"
    if not isinstance(groups, int | np.integer) or groups < 1:
        raise ArgumentError(f"{user_line()}: {wrong}.")
    w = checked(w, w._stage.shape, required(equal(as_size(outputs) % int(groups), ZERO), wrong))
    x = shaped("conv2d", "input", input, (*batch, depth * groups, *input.shape[-2:]))
    x, counts, taps = _patches("conv2d", x, windows, 0)
    each, c = outputs // groups, reducers.reduce_axis(depth, "c")

    def element(n: Sequence[Any], group: Any, o: Any, place: Sequence[Any]) -> Any:
        pixel = x[(*n, group * depth + c, *_under(windows, place, taps))]
        return reducers.sum(pixel * w[(group * each + o, c, *taps)], [c, *taps])

    shape = (*batch, outputs, *counts)
    y: Any
    if groups == 1:
        y = compute(shape, lambda *i: element(i[:-3], 0, i[-3], i[-2:]))
    else:  # with an axis for the groups, the filters of one can share what they read
        grouped = (*batch, groups, each, *counts)
        y = reshape(compute(grouped, lambda *i: element(i[:-4], i[-4], i[-3], i[-2:])), shape)
    if bias is not None:
        y = y + shaped("conv2d", "bias", bias, outputs)[:, None, None]
    return finished("conv2d", name, y, input)


def max_pool2d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The greatest value in each window of images `(n, c, h, w)`, or NaN if there is one."""
    input = ranked("max_pool2d", "input", input, range(3, 5))
    windows = _pooling("max_pool2d", kernel_size, stride, padding, dilation)
    x = input if input.dtype.kind in "iu" else widened("max_pool2d", input)
    x, counts, taps = _patches("max_pool2d", x, windows, as_dtype(x.dtype).limits[0], ceil_mode)
    y = compute(
        (*x.shape[:-2], *counts),
        lambda *i: reducers.max(x[(*i[:-2], *_under(windows, i[-2:], taps))], taps),
    )
    return finished("max_pool2d", name, y, input)


def avg_pool2d(
    input: Tensor,
    kernel_size: int | Sequence[int],
    stride: int | Sequence[int] | None = None,
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    name: str | None = None,
) -> Tensor:
    """The mean of each window of images `(n, c, h, w)`."""
    input = ranked("avg_pool2d", "input", input, range(3, 5))
    if divisor_override == 0:
        raise ArgumentError(f"{user_line()}: avg_pool2d got divisor_override=0. It takes another.")
    windows = _pooling("avg_pool2d", kernel_size, stride, padding, 1)
    x, counts, taps = _patches("avg_pool2d", widened("avg_pool2d", input), windows, 0, ceil_mode)

    def covered(window: _FilterAxis, extent: Any, place: Any) -> Any:
        first, margin = place * window.stride - window.before, window.before * count_include_pad
        return binary.minimum(first + window.size, extent + margin) - binary.maximum(first, -margin)

    def body(*i: Any) -> Any:
        total = reducers.sum(x[(*i[:-2], *_under(windows, i[-2:], taps))], taps)
        rows, columns = map(covered, windows, input.shape[-2:], i[-2:])
        return total / (divisor_override or rows.astype(x.dtype) * columns.astype(x.dtype))

    return finished("avg_pool2d", name, compute((*x.shape[:-2], *counts), body), input)


def _pair(what: str, role: str, given: Any, least: int = 1, others: str = "") -> list[int]:
    items = listed(given)
    if len(items) not in (1, 2) or not all(
        isinstance(n, int | np.integer) and n >= least for n in items
    ):
        raise ArgumentError(
            f"{user_line()}: {what} got the {role} {given!r}. "
            f"It takes an int from {least} up, a pair of them{others}."
        )
    return [int(items[0]), int(items[-1])]


def _pooling(what: str, size: Any, stride: Any, padding: Any, dilation: Any) -> list[_FilterAxis]:
    sizes, widths = _pair(what, "kernel_size", size), _pair(what, "padding", padding, 0)
    if any(2 * width > n for width, n in zip(widths, sizes, strict=True)):
        raise ArgumentError(
            f"{user_line()}: {what} got the padding {padding} for the kernel_size {size}. "
            "It takes half of that at most."
        )
    strides = sizes if stride is None else _pair(what, "stride", stride)
    return list(map(_FilterAxis, sizes, strides, _pair(what, "dilation", dilation), widths, widths))


def _patches(
    what: str, x: Tensor, windows: Sequence[_FilterAxis], fill: float, ceil_mode: bool = False
) -> tuple[Any, list[Any], list[Any]]:
    """`x` padded to hold every window, how many there are along each axis, and axes within one."""
    counts = [v.places(n, ceil_mode) for v, n in zip(windows, x.shape[-2:], strict=True)]
    spans = " by ".join(str(v.span) for v in windows)
    message = f"{what} got {x!r} for a window of {spans}. It takes images that hold one, padded"
    requires = [r for n in counts for r in required(nonnegative(as_size(n) - 1), message)]
    x = checked(x, x._stage.shape, requires)
    widths = [(v.before, v.after + (v.stride - 1) * ceil_mode) for v in windows]
    taps = [reducers.reduce_axis(v.size, n) for v, n in zip(windows, ("kh", "kw"), strict=True)]
    return pad(x, [(0, 0)] * (x.ndim - 2) + widths, constant_values=fill), counts, taps


def _under(windows: Sequence[_FilterAxis], place: Sequence[Any], taps: Sequence[Any]) -> list[Any]:
    return [i * v.stride + k * v.dilation for v, i, k in zip(windows, place, taps, strict=True)]
