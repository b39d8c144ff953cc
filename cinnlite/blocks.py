"""Memory for large results, used again once its array is gone.

The system zeroes fresh pages as they are first touched, which takes longer than most kernels do.
"""

from __future__ import annotations

import math
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHE_LINE = 64
LEAST_BYTES = 2**22
MAX_HELD_BYTES = 2**28  # in blocks that no array uses

# A lease can end in any thread, even inside this module. A deque's own steps need no lock.
_free: deque[NDArray[Any]] = deque()


class _Lease:
    """The base of a result. It gives its block back when the last view of that has gone."""

    def __init__(self, block: NDArray[Any]) -> None:
        self.block, self.free, self.most = block, _free, MAX_HELD_BYTES
        self.__array_interface__ = block.__array_interface__

    def __del__(self) -> None:
        self.free.append(self.block)
        with suppress(IndexError):
            while sum(map(len, self.free.copy())) > self.most:
                self.free.popleft()


def empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    size = math.prod(shape) * dtype.itemsize
    if size < LEAST_BYTES:
        return np.empty(shape, dtype)
    block = np.asarray(_Lease(_block(size))) if size <= MAX_HELD_BYTES else _aligned(size)
    return block[:size].view(dtype).reshape(shape)


def _aligned(size: int) -> NDArray[Any]:
    block = np.empty(size + CACHE_LINE, np.uint8)
    return block[-block.ctypes.data % CACHE_LINE :][:size]


def _block(size: int) -> NDArray[Any]:
    """The latest free block that wastes little, as that is likeliest to be in the cache."""
    passed = []
    try:
        while not size <= len(block := _free.pop()) <= 1.25 * size:
            passed.append(block)
    except IndexError:
        block = _aligned(size)
    _free.extend(reversed(passed))
    return block
