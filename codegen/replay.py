"""Plans for `replay.c`, which repeats a call that has passed Python's checks without them.

A plan serves every call whose arguments have the same types, dtypes, shapes, strides and flags,
and whose ints have the same values.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from cinnlite.codegen._ffi import ffi

MAX_PLANS = 256  # for each kernel

# As in replay.c.
MAX_OPERANDS, MAX_WORDS = 2048, 16384
FIXED, READ, WRITTEN, FLOAT32, FLOAT64, NUMPY_SCALAR, ALIAS = range(7)

_MAKER = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object, ctypes.c_ssize_t)


class Plans:
    def __init__(self, runtime: Any) -> None:
        self._plans: dict[bytes, tuple[bytes, object]] = {}
        table = import_module("numpy._core._multiarray_umath")._ARRAY_API
        # cffi would release the GIL for this call.
        make = _MAKER(_address(runtime.cinnlite_replayer))
        #: `replay(arguments, out, threads)` gives the result, or else bytes: the key for `learn`.
        self.replay: Callable[[tuple[Any, ...], Any, int | Callable[[], int]], Any]
        #: By the id of a thread, what a signal's handler or a call back has raised in its kernel.
        self.raised: dict[int, BaseException]
        #: `is_like(array, likeness(other))` tells whether the two differ only in their data.
        self.is_like: Callable[[Any, bytes], bool]
        made = make(self._plans, table, object.__basicsize__)
        self.replay, self._empty, self._bind, self.is_like, self.raised = made

    def direct(self, threads: Callable[[], int], checked: Callable[..., Any]) -> Callable[..., Any]:
        """A function that replays its arguments, or calls `checked(arguments, None, key)`."""
        function: Callable[..., Any] = self._bind((self._plans, threads, checked))
        return function

    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
        """An array for a result, as a replay makes it: see `results.c`."""
        array: NDArray[Any] = self._empty(dtype, dtype.itemsize, *shape)
        return array

    def learn(
        self,
        key: bytes,
        entry: Any,
        words: Sequence[int],
        arrays: dict[int, NDArray[Any]],
        operands: Sequence[tuple[Any, int | None]],
        written: Collection[int],
        results: Sequence[int],
        several: bool,
        aliases: Collection[int] = (),
        is_light: bool = False,
    ) -> None:
        """Store a plan for a call that went well, unless an array of it had to be copied.

        `entry` was given `words`, of which those numbered in `arrays` are their addresses.
        `operands` has each argument and each array of `out`, with the number of its word if it has
        one. `written` and `results` are numbers of words too. The operands numbered in `aliases`
        have no word of their own, and lie in the array of another.
        """
        plan = [_address(entry), len(words), len(results), several, is_light, *words]
        kept: list[object] = [array.dtype for array in arrays.values()]  # for their addresses
        for number, (value, at) in enumerate(operands):
            if type(value) is int:
                kept.append(at is not None and arrays[at])
                plan += [FIXED, 0, 0, 0]
            elif at is None:
                return
            elif number in aliases and type(value) is np.ndarray:
                kept.append(value.dtype)
                plan += [ALIAS, at, value.ctypes.data - words[at], 0]
            elif value is arrays[at] and type(value) is np.ndarray:
                inside = [operands[n][0] for n in aliases if operands[n][1] == at]
                bounds = [byte_bounds(a) for a in (value, *inside) if type(a) is np.ndarray]
                low, high = bounds[0][0], max(end for _, end in bounds)
                plan += [WRITTEN if at in written else READ, at, low - words[at], high - words[at]]
            elif at not in written and (kind := _scalar_kind(value, arrays[at].dtype)):
                plan += [kind, at, 0, 0]
            else:
                return
        given = {at: number for number, (_, at) in enumerate(operands, 1)}
        for at in results:
            kept.append(shape := np.array(arrays[at].shape, np.intp))
            dtype = arrays[at].dtype
            plan += [given.get(at, 0), at, id(dtype), shape.ctypes.data, len(shape), dtype.itemsize]
        if len(words) <= MAX_WORDS and len(results) <= MAX_OPERANDS:
            if len(self._plans) >= MAX_PLANS:
                self._plans.clear()
            self._plans[key] = np.array(plan, np.intp).tobytes(), kept


def likeness(array: NDArray[Any]) -> bytes:
    """It holds only while the dtype lives."""
    axes = (n for axis in zip(array.shape, array.strides, strict=True) for n in axis)
    return np.array([id(array.dtype), array.ndim, *axes], np.intp).tobytes()


def failure_code(key: bytes) -> int:
    """What the kernel returned, if `replay` gave that in place of a key. Else 0."""
    return int.from_bytes(key, sys.byteorder, signed=True) if len(key) == 4 else 0


def _scalar_kind(value: Any, dtype: np.dtype[Any]) -> int | None:
    if type(value) is float:
        return {np.float32: FLOAT32, np.float64: FLOAT64}.get(dtype.type)
    return NUMPY_SCALAR if type(value) is dtype.type and dtype.isbuiltin == 1 else None


def _address(function: Any) -> int:
    return int(ffi.cast("intptr_t", function))
