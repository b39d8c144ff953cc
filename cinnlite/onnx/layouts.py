"""Values in other layouts than the model's, with the axis last along which the vectors run."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cinnlite.onnx.values import is_narrow, to_last
from cinnlite.target import Target

#: That of the model which is being loaded or traced.
TARGET = ContextVar[Target]("target")


@dataclass(eq=False)
class Rows:
    """A value whose `axis` is the last of `array`: the channels of an image, or else its own last.

    Its other axes have the extents `lead`. After a product they are one axis of `array`, so that
    tiles run on across pixels, tokens and the batch, and so do the pointwise operators after it.
    """

    array: Any
    lead: tuple[Any, ...]
    axis: int

    @classmethod
    def of(cls, value: Any, axis: int) -> Rows:
        if type(value) is Rows and (value.axis == axis or value.ndim == 2):
            return Rows(value.array, value.lead, axis)
        array = _moved(plain(value), axis, -1)
        return cls(array, array.shape[:-1], axis)

    @property
    def ndim(self) -> int:
        return len(self.lead) + 1

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        at = range(self.ndim)[self.axis]
        return (*self.lead[:at], self.array.shape[-1], *self.lead[at:])

    @property
    def is_merged(self) -> bool:
        return bool(self.array.ndim < self.ndim)

    @property
    def whole(self) -> Any:
        """`array` with all its axes."""
        return (
            self.array.reshape(*self.lead, self.array.shape[-1]) if self.is_merged else self.array
        )

    @property
    def matrix(self) -> Any:
        x = self.array
        return x if x.ndim == 2 else x.reshape(math.prod(self.lead), x.shape[-1])

    def place(self, axis: int) -> int:
        """Where that axis of the value lies in `whole`."""
        own, axis = range(self.ndim)[self.axis], range(self.ndim)[axis]
        return self.ndim - 1 if axis == own else axis - (axis > own)

    def holding(self, array: Any) -> Rows:
        """Another value in this layout."""
        return Rows(array, self.lead if array.ndim < self.ndim else array.shape[:-1], self.axis)

    def astype(self, dtype: Any) -> Rows:
        return Rows(self.array.astype(dtype), self.lead, self.axis)


@dataclass(eq=False)
class Panels:
    """Weights of `shape`, whose `axis` is cut into panels that are each as wide as a tile.

    The axes of `array` are the panels, those of a window if there is one, the axis that is summed
    over, and the panel's width. The last panel is filled with zeros.
    """

    array: Any
    shape: tuple[int, ...]
    axis: int
    #: Other forms that have been made of them, for all of a model's kernels.
    forms: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, weights: Any, axis: int) -> Panels:
        """Narrow floats are widened, as their operators would do."""
        rows, width = np.moveaxis(weights, (axis, 1 - axis), (-1, -2)), panel_width(weights)
        dtype, count = (
            np.float32 if is_narrow(weights) else weights.dtype,
            -(-rows.shape[-1] // width),
        )
        with to_last((count, *rows.shape[:-1], width), dtype) as array:
            for n, panel in enumerate(array):
                own = rows[..., n * width : (n + 1) * width]
                panel[..., : own.shape[-1]] = own
        return cls(array, weights.shape, axis)

    @classmethod
    def shared(cls, weights: Any, axis: int) -> Panels:
        """The same ones each time, for a part of an array that lasts."""
        pages = weights
        while type(pages) is np.ndarray:
            pages = pages.base
        known = _PACKED.setdefault(pages, {}) if type(pages) is mmap.mmap else {}
        key = weights.ctypes.data, weights.shape, weights.strides, weights.dtype, axis
        return known.get(key) or known.setdefault(key, cls.of(weights, axis))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def unpacked(self) -> Any:
        rows = np.moveaxis(self.array, -1, 1).reshape(-1, *self.array.shape[1:-1])
        return np.moveaxis(rows[: self.shape[self.axis]], (0, -1), (self.axis, 1 - self.axis))


_PACKED = WeakKeyDictionary[mmap.mmap, dict[Any, Panels]]()


def panel_width(weights: Any) -> int:
    """Two vectors."""
    return 2 * TARGET.get().vector_bytes // max(int(weights.dtype.itemsize), 4)


def plain(value: Any) -> Any:
    if type(value) is Panels:
        return value.unpacked()
    return _moved(value.whole, -1, value.axis) if type(value) is Rows else value


def aligned(operands: Sequence[Any]) -> tuple[list[Any], Rows | None]:
    """Arrays that broadcast as `operands` do, and the operand whose layout they have, if any."""
    given = [x for x in operands if x is not None]
    first = max((x for x in given if type(x) is Rows), key=lambda x: x.is_merged, default=None)
    if first is None or any(x.ndim > first.ndim for x in given):
        return [*map(plain, operands)], None

    def rows(x: Any) -> Rows:
        if x.ndim < first.ndim:
            x = np.reshape(plain(x), (*[1] * (first.ndim - x.ndim), *x.shape))
        return Rows.of(x, first.axis)

    def is_like(lead: Sequence[Any]) -> bool:
        pairs = zip(lead, first.lead, strict=True)
        return all(type(n) is int and n == 1 for n in lead) or all(
            (type(n) is int) == (type(m) is int) and (n is m or n == m) for n, m in pairs
        )

    own = [x if x is None or not x.ndim else rows(x) for x in operands]
    merges = first.is_merged and all(is_like(x.lead) for x in own if type(x) is Rows)
    return [(x.matrix if merges else x.whole) if type(x) is Rows else x for x in own], first


def as_they_lie(
    operands: Sequence[Any], count: int, gathers: bool
) -> tuple[list[Any], Rows | None]:
    """The first `count` of them in the layout of an image that is among those, and that image."""
    first = next((x for x in operands[:count] if type(x) is Rows and x.axis == 1), None)
    if gathers and operands[0].ndim > 3 and type(n := operands[0].shape[1]) is int and n >= 8:
        first = Rows.of(operands[0], 1)  # so that it takes whole vectors
    own = [Rows.of(x, 1).whole for x in operands[:count]] if first else []
    return [*own, *map(plain, operands[len(own) :])], first


def _moved(x: Any, source: int, destination: int) -> Any:
    return x if source == destination or x.ndim == 2 else np.moveaxis(x, source, destination)
