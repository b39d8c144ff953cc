"""What an operator works on: arrays that are *known* at the trace, and stand-ins for the rest.

An operator is NumPy code, so on known arrays it folds, and on stand-ins it is compiled.
"""

from __future__ import annotations

import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from onnx import helper

from cinnlite.errors import ShapeError
from cinnlite.ir.dtype import DTYPES
from cinnlite.tracing.memory import View
from cinnlite.tracing.operands import array
from cinnlite.tracing.state.proxy import StandIn
from cinnlite.tracing.state.world import ACTIVE
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, value_of

#: No constant that a model computes has more elements.
MAX_CONSTANT = 2**27
HUGE_PAGE = 2**21  # bytes


class UnknownError(Exception):
    """An operator needs the values of this stand-in, as for a shape."""

    def __init__(self, value: Any) -> None:
        self.value = value


def is_known(value: Any) -> bool:
    return not issubclass(type(value), StandIn)


def known(value: Any) -> Any:
    """As Python's numbers, in lists."""
    if not is_known(value):
        raise UnknownError(value)
    return np.asarray(value).tolist()


def listed(value: Any) -> list[Any]:
    """Those of an attribute or an input. One that is left out has none."""
    return [] if value is None else known(value if not is_known(value) else np.ravel(value))


def number(value: Any) -> Any:
    (found,) = listed(value)
    return found


def lifted(value: Any, *others: Any) -> Any:
    """A stand-in for it, if one of the `others` is a stand-in, which is to index it or shape it."""
    if not is_known(value) or all(map(is_known, others)):
        return value
    return _stand_in(value)


def followed(function: Any) -> Any:
    """That function, with its loops and branches traced as a user's are."""
    return function if ACTIVE.get() is None else current().followed(function)


def made(function: Any, *sizes: Any) -> Any:
    """What one of NumPy's functions that take no array gives, for sizes that may be stand-ins."""
    return (
        function(*sizes) if all(map(is_known, sizes)) else current().call_pure(function, sizes, {})
    )


def bounded(shape: Sequence[Any], *operands: Any) -> tuple[Any, ...]:
    """The shape of a result, which must not be huge if its `operands` are all known."""
    is_constant = all(map(is_known, (*shape, *operands)))
    if is_constant and math.prod(shape) > MAX_CONSTANT:
        raise ShapeError(f"a constant of shape {(*shape,)} has over {MAX_CONSTANT:,} elements")
    return (*shape,)


def dtype_of(code: int) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def is_compiled(dtype: np.dtype[Any]) -> bool:
    return any(dtype.name == str(own) for own in DTYPES)


def is_narrow(value: Any) -> bool:
    return hasattr(value, "dtype") and "float" in value.dtype.name and value.dtype.itemsize < 4


def along(values: Any, axis: int, rank: int) -> Any:
    """A vector, to broadcast along that axis of an array."""
    return values.reshape(-1, *[1] * (rank - 1 - range(rank)[axis]))


def sliced(x: Any, axis: int, index: Any) -> Any:
    return x[(*[slice(None)] * range(x.ndim)[axis], index)]


def own_array(value: Any) -> Any:
    """A result, which shares memory with no input and no weight."""
    if is_known(value) and ACTIVE.get() is None:
        return np.array(value)
    return np.copy(value if not is_known(value) else _stand_in(value), order="C")


def as_results(values: Sequence[Any], inputs: Sequence[Any]) -> tuple[Any, ...]:
    """Arrays that share no memory with the inputs, the weights or each other."""
    taken, found = {*map(id, inputs)}, []
    for y in values:
        is_new = (
            type(y) is Traced and y._class is np.ndarray and not y._origin and id(y) not in taken
        )
        found.append(y if is_new else own_array(y))
        taken.add(id(y))
    return (*found,)


@contextmanager
def to_last(shape: Sequence[int], dtype: Any) -> Iterator[Any]:
    """Zeros to fill in, which then never change, so that kernels read them where they lie.

    Pages of their own align their vectors, and go back to the system with them.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < mmap.PAGESIZE or np.dtype(dtype).hasobject:
        yield np.zeros(shape, dtype)
    else:
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(AttributeError, OSError):  # where there are none
            pages.madvise(mmap.MADV_HUGEPAGE if size >= HUGE_PAGE else mmap.MADV_NORMAL)
        yield (values := np.ndarray(shape, dtype, pages))
        values.flags.writeable = False


def lasting(value: Any, dtype: Any = None) -> Any:
    with to_last(value.shape, dtype or value.dtype) as copy:
        copy[...] = value
    return copy


def _stand_in(value: Any) -> Any:
    value = np.asarray(value)
    is_lasting = value.flags.c_contiguous and not value.flags.writeable
    return Traced(View.new(current().capture(value, is_lasting)), np.ndarray)


def emitted(emitter: Any, *operands: Any) -> Any:
    """What an emitter that NumPy lacks gives, with a tensor for each stand-in."""
    given = (array(value_of(y)) if type(y) is Traced else y for y in operands)
    return Traced(View.new(array(emitter(*given))), np.ndarray)
