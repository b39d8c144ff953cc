"""The functions that make arrays from nothing. NumPy never shows them to a tracer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang.convert import as_expr
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.flow.items import as_int
from cinnlite.tracing.measuring import extent
from cinnlite.tracing.memory import View
from cinnlite.tracing.operands import cast, is_fixed
from cinnlite.tracing.registry import CREATORS, Gives, Implementation
from cinnlite.tracing.state.proxy import class_of, leaves, mapped
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current, one_operation
from cinnlite.tracing.traced import Traced, call, value_of


def _made(name: str, function: Callable[..., Any]) -> Any:
    its = Implementation.of(function, Gives.ARRAY)
    own = getattr(np, name)
    return one_operation(own)(
        lambda *args, **kwargs: call(own, f"np.{name}", its, *_measured(name, args, kwargs))
    )


def _measured(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments, with a size for each length that data gives."""
    if name in ("arange", "array"):
        return args, kwargs
    named = {key: _shape(x) if key == "shape" else x for key, x in kwargs.items()}
    return [*map(_shape, args[:1]), *args[1:]], named


def _is_data(length: Any) -> bool:
    is_int = type(length) is Traced and issubclass(class_of(length), int | np.integer)
    return is_int and not is_fixed(value_of(length))


def _shape(given: Any) -> Any:
    count = sum(map(_is_data, leaves(given)))
    return mapped(
        lambda x: as_int(extent(as_expr(value_of(x)), count)) if _is_data(x) else x, given
    )


def _arange(*given: Any, **keywords: Any) -> Any:
    """Between ends from data, it is one from 0 to a length."""
    padded: Any = *[0] * (len(given) == 1), *given, 1, 1, 1
    start, stop, step = padded[:3]
    is_ints = all(class_of(x) in (int, np.int64, np.int32) for x in (start, stop))
    if not (is_ints and any(map(_is_data, given)) and type(step) is int and step):
        return _from_sizes(*given, **keywords)
    start, stop = (x.astype(np.int64) if class_of(x) is np.int32 else x for x in (start, stop))
    values = start + step * _from_sizes(_shape(np.maximum(-((start - stop) // step), 0)))
    dtype = (*given[3:], keywords.get("dtype"))[0]
    return values if dtype is None else values.astype(dtype)


def _filled(name: str, value: int) -> Any:
    return _made(name, lambda shape, dtype=None: pe.full(shape, value, np.dtype(dtype)))


_from_sizes = _made(
    "arange", lambda start, stop=None, step=1, dtype=None: pe.arange(start, stop, step, dtype)
)
_copied = _made("array", lambda object, dtype=None: cast(object, dtype))


def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = None,
    ndmin: int = 0,
    **keywords: Any,
) -> Any:
    x = object._now() if type(object) is ConstantArray else object
    is_same = type(x) is Traced and isinstance(x, np.ndarray) and x.dtype == (dtype or x.dtype)
    if str(order).upper() == "F":
        refuse("cl.jit makes arrays in C order. Leave out order='F'.")
    if is_same and not copy and str(order).upper() == "C" and not _is_contiguous(x):
        if isinstance(x._held, View) and x._held.is_whole and x._held.memory.is_argument:
            return _array(x, dtype, ndmin=ndmin)
        object = x.ravel().reshape(x.shape)  # which is a view only where NumPy's would be
    elif not is_same or copy:
        if copy is False:
            raise ValueError("Unable to avoid copy while creating an array as requested.")
        object = _copied(object, dtype, **keywords, **{"order": order} if order else {})
    if is_same and not copy and dtype is not None:
        x._held.memory.convert()
    return object[(None,) * (ndmin - object.ndim)] if ndmin > object.ndim else object


def _is_contiguous(x: Traced) -> bool:
    """Whether it is sure to be."""
    if not isinstance(view := x._held, View) or not view.is_whole or not view.memory.is_c_order:
        return False
    trace = current()
    given = next((its for its in trace.inputs.values() if its.memory is view.memory), None)
    if given:
        trace.expect(f"{given.code}.flags.c_contiguous", given.value.flags.c_contiguous, "a layout")
    return given is None or bool(given.value.flags.c_contiguous)


def _asarray(a: Any, dtype: Any = None, *, copy: bool | None = None, **keywords: Any) -> Any:
    return _array(a, dtype, copy=copy, **keywords)


def _contiguous(a: Any, dtype: Any = None) -> Any:
    return _asarray(a, dtype, order="C", ndmin=1)


_CREATORS: dict[Any, Any] = {
    np.zeros: _filled("zeros", 0),
    np.empty: _filled("empty", 0),
    np.ones: _filled("ones", 1),
    np.full: _made(
        "full",
        lambda shape, fill_value, dtype=None: pe.full(shape, cast(fill_value, dtype)),
    ),
    np.arange: _arange,
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.ascontiguousarray: _contiguous,
    **dict.fromkeys([np.eye, np.identity, np.tri, np.indices, np.linspace, np.fromfunction]),
}
CREATORS |= _CREATORS
