"""A jitted function's arguments: what identifies their trace, and what stands in for them."""

from __future__ import annotations

import dataclasses
import inspect
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.errors import ArgumentError, user_line
from cinnlite.ir.definition import fresh_name
from cinnlite.lang.compute import placeholder, var
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar
from cinnlite.runtime.arguments import view_of
from cinnlite.tracing.known import Known
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.rows import PLAIN_ARRAYS, refuse_subclass
from cinnlite.tracing.trace import current, refuse
from cinnlite.tracing.traced import Traced, value_of

MAX_DEPTH = 32
MAX_INPUTS = 1000

#: A key is a tuple that starts with a class. An input's is `(class, dtype, shape, order)`, where a
#: dynamic extent is None and `order` lists the axes as they lie in memory, if they are permuted.
Key = tuple[Any, ...]

_FLOAT: Key = float, np.dtype(float), (), None
_COMPLEX: Key = complex, np.dtype(complex), (), None
_ATOMS = {int, bool, str, bytes, type(None)}
_CONTAINER, _CONSTANT = "container", "constant"


def binder(signature: inspect.Signature) -> Callable[..., tuple[Any, ...]]:
    """A function of `signature` that returns its parameters. It is 30 times as fast as `bind`."""
    parameters = signature.parameters.values()
    bare = [p.replace(annotation=p.empty, default=p.empty) for p in parameters]
    names = "".join(f"{p.name}," for p in parameters)
    function: Any = eval(f"lambda {str(inspect.Signature(bare))[1:-1]}: ({names})")
    given = [p for p in parameters if p.default is not p.empty]
    function.__defaults__ = tuple(p.default for p in given if p.kind is not p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in given if p.kind is p.KEYWORD_ONLY}
    return function  # type: ignore[no-any-return]


def describe(value: Any, inputs: list[Any], axes: Sequence[int] = (), depth: int = 0) -> Key:
    """The key of an argument. What the kernel takes of it is added to `inputs`."""
    kind = type(value)
    if kind is np.ndarray:
        shape = _with_dynamic(value.shape, axes) if axes else value.shape
        order = None if value.flags.c_contiguous else _order(value)
        inputs.append(value.transpose(order) if order else value)
        return kind, value.dtype, shape, order
    if kind is float:
        inputs.append(value)
        return _FLOAT
    if kind in _ATOMS:
        return _CONSTANT, kind, value
    if kind is Known:  # kept from a trace
        return describe(value._now(), inputs, axes, depth)
    if kind is Traced:
        value_of(value)  # refuses it: inside its own trace, a jitted function is just called
    if (items := items_of(value, depth)) is not None:
        keys = [(_constant(k), describe(v, inputs, axes, depth + 1)) for k, v in items]
        return _CONTAINER, kind, *keys
    if kind is complex or (isinstance(value, np.generic) and not isinstance(value, np.flexible)):
        inputs.append(value)
        return _COMPLEX if kind is complex else (kind, value.dtype, (), None)
    if (array := _as_array(value)) is not None:
        return describe(array, inputs, axes)
    return describe_static(value, inputs)


def describe_static(value: Any, inputs: list[Any]) -> Key:
    return _CONSTANT, _constant(value)


def stand_in(value: Any, key: Key, parameter: str, constants: list[Any], name: str = "") -> Any:
    """`value` with placeholders for its inputs. The rest is added to `constants`."""
    name, trace = name or parameter, current()
    if key[0] is _CONSTANT:
        constants.append(value)
        return trace.scope(value)
    if key[0] is _CONTAINER:
        pairs = zip(items_of(value) or (), key[2:], strict=True)
        parts = [stand_in(v, k, parameter, constants, f"{name}_{at}") for (at, v), (_, k) in pairs]
        return rebuilt(value, parts)
    if (number := len(trace.memories)) == MAX_INPUTS:
        refuse(f"a jitted function takes at most {MAX_INPUTS} arrays and floats. Use np.array.")
    kind, dtype, shape, order = key
    if trace.twins and trace.twins[number] < number:
        memory = trace.memories[trace.twins[number]]
    else:
        name = fresh_name(name, {x.name for x in trace.parameters})
        extents = [var(f"{name}_n{d}") if n is None else n for d, n in enumerate(shape)]
        tensor = placeholder([extents[d] for d in order or range(len(shape))], dtype, name)
        trace.parameters[tensor], memory = parameter, Memory(tensor, is_argument=True)
        memory.is_swapped = not dtype.isnative
    trace.memories.append(memory)
    if kind is not np.ndarray:
        is_weak = kind in (float, complex)
        return Traced(Scalar(as_expr(memory.tensor), weak=True) if is_weak else memory.tensor, kind)
    view, axes = View.whole(memory), np.argsort(order).tolist() if order else None
    traced = Traced((axes and view.through(pe.transpose(view.tensor, axes))) or view, kind)
    trace.arrays[id(traced)] = traced, number, axes
    return traced


def twins_among(inputs: Sequence[Any]) -> tuple[int, ...]:
    """For each input, the number of the first that is the same elements of memory."""
    places = [
        (x.ctypes.data, x.dtype, x.shape, x.strides) if type(x) is np.ndarray else n
        for n, x in enumerate(inputs)
    ]
    return tuple(map(places.index, places))


def items_of(value: Any, depth: int = 0) -> Iterator[tuple[Any, Any]] | None:
    """The keys and values of a tuple, a list or a dict. None for anything else."""
    if not isinstance(value, tuple | list | dict):
        return None
    if depth > MAX_DEPTH:
        refuse(f"tuples, lists and dicts nest at most {MAX_DEPTH} deep. Flatten them.")
    return iter(value.items()) if isinstance(value, dict) else enumerate(value)


def rebuilt(container: Any, values: Sequence[Any]) -> Any:
    """A container like this one, with other values."""
    if not isinstance(container, dict):
        return getattr(container, "_make", type(container))(values)
    copy = container.copy()
    copy.update(zip(container, values, strict=True))
    return copy


class _Identity:
    """Equal only for the same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def _constant(value: Any, depth: int = 0) -> Any:
    """Equal only for values that no function could tell apart, as it can 1 and 1.0."""
    kind = type(value)
    if kind in _ATOMS:
        return kind, value
    if kind is Traced:
        value_of(value)
    if isinstance(value, np.generic) or kind in PLAIN_ARRAYS:
        return kind, value.dtype, value.shape, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if kind is slice:
        return kind, _constant((value.start, value.stop, value.step))
    if (items := items_of(value, depth)) is not None:
        return kind, *((_constant(k), _constant(v, depth + 1)) for k, v in items)
    if not isinstance(value, Hashable) or (dataclasses.is_dataclass(value) and kind is not type):
        if getattr(getattr(value, "__dataclass_params__", None), "frozen", False):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return kind, _constant(fields, depth + 1)
        return _Identity(value)
    return kind, value


def _as_array(value: Any) -> Any:
    """An array over the memory of anything that shares it. None for what is no array."""
    if isinstance(value, type):
        return None
    if hasattr(type(value), "__array_ufunc__") and type(value) not in PLAIN_ARRAYS:
        refuse_subclass(value)
    view = view_of(value, f"{user_line()}: an argument")
    if view is None and not hasattr(type(value), "__array__"):
        return None
    return np.asarray(value if view is None else view)


def _with_dynamic(shape: tuple[int, ...], axes: Sequence[int]) -> tuple[int | None, ...]:
    extents: list[int | None] = list(shape)
    for d in axes:
        if not -len(shape) <= d < len(shape):
            raise ArgumentError(f"{user_line()}: dynamic= names axis {d} of the shape {shape}.")
        extents[d] = None
    return tuple(extents)


def _order(array: Any) -> tuple[int, ...] | None:
    """The axes from the longest stride to the shortest, if a dense one is not the last."""
    moving = [d for d in range(array.ndim) if array.shape[d] > 1 and array.strides[d]]
    order = sorted(moving, key=lambda d: -abs(array.strides[d]))
    if not order or order[-1] == moving[-1] or array.strides[order[-1]] != array.itemsize:
        return None
    return *(d for d in range(array.ndim) if d not in moving), *order
