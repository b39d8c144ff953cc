"""How the arrays of a call lie in memory."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cinnlite.ir.program import Aliases
from cinnlite.runtime.arguments import Array


def is_flat(array: Array) -> bool:
    """Whether a kernel can use `array` where it lies."""
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def find_aliases(arrays: Mapping[int, Array]) -> Aliases:
    """Flat arrays of one dtype join if they overlap. Any others join only if they are the same."""
    aliases = []
    runs: dict[object, tuple[int, int, int]] = {}  # the first array, its address, the end
    for address, number in sorted((a.ctypes.data, n) for n, a in arrays.items() if a.size):
        array = arrays[number]
        where = (
            address % array.itemsize if is_flat(array) else (address, array.shape, array.strides)
        )
        first, start, end = runs.get((array.dtype, where), (number, address, address))
        if address < end:
            aliases.append((number, first, (address - start) // array.itemsize))
        else:
            first, start = number, address
        runs[array.dtype, where] = first, start, max(end, address + array.nbytes)
    return tuple(aliases)


def overlaps_itself(array: Array) -> bool:
    """Whether two elements may share bytes. No slice or transpose of a plain array is taken to."""
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return array.size > 0
        reach += stride * (length - 1)
    return False


def elements_of(array: Array) -> tuple[Any, ...]:
    """Equal for two arrays just if they are the same elements of memory."""
    return array.ctypes.data, array.dtype, array.shape, array.strides


def memory_order(array: Array) -> tuple[int, ...] | None:
    """The axes from the longest stride to the shortest, if a dense one is not the last."""
    if array.flags.c_contiguous:
        return None
    moving = [d for d in range(array.ndim) if array.shape[d] > 1 and array.strides[d]]
    order = sorted(moving, key=lambda d: -abs(array.strides[d]))
    if not order or order[-1] == moving[-1] or array.strides[order[-1]] != array.itemsize:
        return None
    return *(d for d in range(array.ndim) if d not in moving), *order


def first_overlap(
    arrays: Sequence[Any], written: Collection[int], homes: Sequence[int] = ()
) -> tuple[int, int] | None:
    """The numbers of an array that is written, and of another that shares memory with it.

    Two that have the same number in `homes` may overlap.
    """
    written, around = set(written), list[tuple[int, int]]()
    spans = sorted((*byte_bounds(a), n) for n, a in enumerate(arrays) if written and a.size)
    for start, end, n in spans:
        around = [(stop, other) for stop, other in around if stop > start]
        for _, other in around:
            is_allowed = written.isdisjoint((n, other)) or (homes and homes[n] == homes[other])
            if not is_allowed and np.shares_memory(arrays[n], arrays[other]):
                return (other, n) if other in written else (n, other)
        around.append((end, n))
    return None
