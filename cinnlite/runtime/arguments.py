"""Checking a call's arguments, and putting them in the form that a kernel takes."""

from __future__ import annotations

import contextlib
import ctypes
import math
import reprlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cinnlite.errors import ArgumentError, DTypeError, ShapeError
from cinnlite.ir.expr import Const, const
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import MAX_ELEMENTS, Size, poly
from cinnlite.ir.node import Node
from cinnlite.ir.program import Program
from cinnlite.ir.sizes import concrete, solve
from cinnlite.ir.text import show_shape
from cinnlite.lang.convert import as_dtype

Array = NDArray[Any]
Shape = tuple[int, ...]

_KINDS_TAKEN = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}  # a float takes "biuf"

_CAPSULE_NAME = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_CAPSULE_POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Sizes(NamedTuple):
    values: dict[Node, int]
    ordered: tuple[int, ...]
    outputs: tuple[Shape, ...]

    def __str__(self) -> str:
        return ", ".join(
            f"{size.name} = {n}" for size, n in self.values.items() if isinstance(size, Size)
        )


class Signature:
    def __init__(self, name: str, program: Program) -> None:
        self.name, self.program = name, program
        self.definition = definition = program.interface
        self._dtypes = {
            stage: stage.dtypes[0].numpy for stage in definition.inputs + definition.outputs
        }
        self.output_dtypes = [self._dtypes[stage] for stage in definition.outputs]
        self._shapes = {stage.shape: stage for stage in definition.names if stage.shape}
        self._sizes = lru_cache(maxsize=256)(self._solve)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self._title(a) for a in self.definition.arguments)})"

    def bind(self, arguments: Sequence[Any]) -> tuple[list[Array], list[int], Sizes]:
        """The input arrays, the strides that go with them in elements, and the sizes."""
        wanted = self.definition.arguments
        if len(arguments) != len(wanted):
            missing = [self._title(a) for a in wanted[len(arguments) :]]
            raise ArgumentError(
                f"{self} takes {len(wanted)} argument{'s' * (len(wanted) != 1)}, "
                f"and got {len(arguments)}. "
                + (
                    f"It lacks {', '.join(missing)}."
                    if missing
                    else "Arrays for results go in out=."
                )
            )
        arrays, key = [], []
        for n, (parameter, value) in enumerate(zip(wanted, arguments, strict=True)):
            if n in self.program.objects and type(value) is not np.int64:
                value = 0  # only a `Host` can make a handle of it
            if isinstance(parameter, Stage):
                if type(value) is not np.ndarray or value.dtype is not self._dtypes[parameter]:
                    what = f"{self.name}: {self._title(parameter)!r}"
                    value = checked_array(value, self._dtypes[parameter], what)
                arrays.append(value)
                key.append(self._flat(parameter, value) if self.program.lowered else value.shape)
            else:
                key.append((self._size(parameter, value),))
        sizes = self._sizes(tuple(key))
        strides = []
        for n, stage in enumerate(self.definition.inputs):
            array = arrays[n]
            flags = array.flags
            is_dense = flags.c_contiguous or (
                not self.program.lowered and _is_dense_enough(stage, array)
            )
            if not (flags.aligned and is_dense):
                array = arrays[n] = array.copy()
            strides += [array.strides[d] // array.itemsize for d in stage.strided_axes]
        return arrays, strides, sizes

    def check_out(self, outs: Sequence[Any], sizes: Sizes) -> list[Array]:
        outputs, arrays = self.definition.outputs, list[Array]()
        if len(outs) != len(outputs):
            raise ArgumentError(
                f"{self} has {len(outputs)} results, so out= takes as many arrays, not {len(outs)}."
            )
        for out, stage, shape in zip(outs, outputs, sizes.outputs, strict=True):
            what = f"{self.name}: out for {self._title(stage)!r}"
            if (array := view_of(out, what)) is None or hasattr(array, "mask"):
                raise ArgumentError(
                    f"{what} must be a plain NumPy array, or a DLPack or buffer object, "
                    f"not {type(out).__name__}."
                )
            if array.dtype.newbyteorder("=") != self._dtypes[stage]:
                raise DTypeError(f"{what} is {array.dtype}, and must be {self._dtypes[stage]}.")
            if array.shape != shape:
                raise ShapeError(f"{what} has shape {array.shape}, and must have {shape}.")
            if not array.flags.writeable:
                raise ArgumentError(
                    f"{what} is read-only. Pass a writeable array, or leave out= out."
                )
            if any(np.shares_memory(array, other) for other in arrays):
                raise ArgumentError(
                    f"{what} overlaps an earlier one. Give each result an array of its own."
                )
            arrays.append(array)
        return arrays

    def _title(self, parameter: Stage | Size) -> str:
        return self.definition.names[parameter] if isinstance(parameter, Stage) else parameter.name

    def _flat(self, parameter: Stage, array: Array) -> Shape:
        """The shape of `parameter`, where any array of its size will do."""
        shape = concrete(parameter.shape, {})
        if array.size != math.prod(shape):
            raise ShapeError(
                f"{self.name}: {self._title(parameter)!r} has {array.size} elements, "
                f"and must have {math.prod(shape)}."
            )
        return shape

    def _size(self, size: Size, value: Any) -> int:
        is_int = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if not is_int or not 0 <= value <= MAX_ELEMENTS:
            raise (ShapeError if is_int else DTypeError)(
                f"{self.name}: the size {size.name!r} is an int from 0 to 2**48, "
                f"not {reprlib.repr(value)}."
            )
        return int(value)

    def _solve(self, given: tuple[Shape, ...]) -> Sizes:
        definition = self.definition
        wanted = [a.shape if isinstance(a, Stage) else (poly(a),) for a in definition.arguments]
        rows = list(zip(definition.arguments, wanted, given, strict=True))

        def mismatch(
            parameter: Stage | Size, shape: Sequence[Node], got: Shape, detail: str = ""
        ) -> ShapeError:
            return ShapeError(
                f"{self.name}: {self._title(parameter)!r} has shape {got}, "
                f"and must have {show_shape(shape)}{detail}."
            )

        for parameter, shape, got in rows:
            if len(shape) != len(got):
                raise mismatch(parameter, shape, got)
        values: dict[Node, int] = {a: got[0] for a, _, got in rows if isinstance(a, Size)}
        solve([pair for _, shape, got in rows for pair in zip(shape, got, strict=True)], values)
        for size in definition.sizes:
            if size not in values:
                raise ShapeError(
                    f"{self.name}: the shapes {list(given)} give no one value for the "
                    f"size {size.name!r}. Check them, or list it among the inputs and pass it as "
                    "an int."
                )
        ordered = tuple(values[size] for size in definition.sizes)
        sizes = Sizes(
            values,
            ordered,
            tuple(concrete(stage.shape, values) for stage in definition.outputs),
        )
        for parameter, shape, got in rows:
            if (expected := concrete(shape, values)) != got:
                raise mismatch(
                    parameter,
                    shape,
                    got,
                    f", which is {expected} with {sizes}" * any(n.free for n in shape),
                )
        for shape, stage in self._shapes.items():
            if math.prod(n or 1 for n in concrete(shape, values)) > MAX_ELEMENTS:
                raise ShapeError(
                    f"{self.name}: with {sizes}, {self._title(stage)!r} has over 2**48 elements."
                )
        return sizes


def checked_array(value: Any, dtype: np.dtype[Any], what: str) -> Array:
    """An argument as an array of `dtype`, in any layout."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise DTypeError(
            f"{what} is a masked array, whose mask would be lost. Pass its .filled(...)."
        )
    view = view_of(value, what)
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(value if view is None else view)
            # Numbers, alone or in lists, take the dtype unless it is of a lower kind.
            if isinstance(value, int | float | complex | list | tuple | np.number) and (
                not array.size or array.dtype.kind in _KINDS_TAKEN.get(dtype.kind, "biuf")
            ):
                array = _converted(array, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise DTypeError(f"{what} takes {dtype}, and got {reprlib.repr(value)}: {error}.") from None
    if array.dtype.newbyteorder("=") != dtype:
        got = reprlib.repr(value) if array.dtype.kind in "OSU" else array.dtype
        raise DTypeError(
            f"{what} takes {dtype}, and got {got}. Pass an array of {dtype}, "
            f"as from .astype({str(dtype)!r})."
        )
    return array.astype(dtype, copy=False)


def view_of(value: Any, what: str) -> Array | None:
    """An array over the memory of a NumPy array, a DLPack object or a buffer. Else None."""
    if isinstance(value, np.ndarray):
        return value
    if hasattr(value, "__dlpack__"):
        try:
            if hasattr(value, "__array__"):  # which, unlike early DLPack, keeps it writeable
                with contextlib.suppress(TypeError):  # PyTorch's answer if NumPy lacks the dtype
                    return np.asarray(value)
            bits = _AsBits(value)
            array = np.from_dlpack(bits)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise ArgumentError(
                f"{what} is a {type(value).__name__} whose memory cannot be used: {error}"
            ) from None
        return array.view(as_dtype(bits.dtype).numpy) if bits.dtype else array
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, np.generic | bytes):
            return np.asarray(memoryview(value))
    return None


class _AsBits:
    """A DLPack object whose narrow floats, which NumPy would refuse, pass as unsigned integers."""

    _UNSIGNED, _NARROW = 1, ((4, "bfloat16"), (10, "float8_e4m3fn"), (12, "float8_e5m2"))
    _TYPE_CODE_AT = ((b"dltensor", 20), (b"dltensor_versioned", 52))

    def __init__(self, source: Any) -> None:
        self.source, self.dtype = source, ""

    def __dlpack_device__(self) -> Any:
        return self.source.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        name = _CAPSULE_NAME(capsule)
        if offset := dict(self._TYPE_CODE_AT).get(name):
            code = ctypes.c_uint8.from_address(_CAPSULE_POINTER(capsule, name) + offset)
            if dtype := dict(self._NARROW).get(code.value):
                self.dtype, code.value = dtype, self._UNSIGNED
        return capsule


def _converted(numbers: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.isbuiltin == 1:
        return np.array(numbers.tolist(), dtype)
    # Other packages' dtypes take a float64 through float32, which rounds twice.
    rounded = [const(number, as_dtype(dtype)) for number in numbers.ravel().tolist()]
    data = b"".join(number.data for number in rounded if isinstance(number, Const))
    return np.frombuffer(data, dtype).reshape(numbers.shape)


def _is_dense_enough(stage: Stage, array: Array) -> bool:
    """Whether a kernel can read `array` where it lies."""
    dense = array.itemsize
    for d in reversed(range(array.ndim)):
        length, stride = array.shape[d], array.strides[d]
        if length > 1 and (stride % array.itemsize if d in stage.strided_axes else stride != dense):
            return False
        dense *= length
    return True
