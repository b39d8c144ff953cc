"""The functions that make arrays from nothing. NumPy never shows them to a tracer."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.tracing.known import first_traced, run
from cinnlite.tracing.memory import View
from cinnlite.tracing.rows import Gives, cast, row
from cinnlite.tracing.traced import Traced, call


def _made(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: call(f"np.{name}", row(function, Gives.ARRAY), args, kwargs)


def _filled(name: str, value: int) -> Callable[..., Any]:
    return _made(name, lambda shape, dtype=None: pe.full(shape, value, np.dtype(dtype)))


_copied = _made("array", lambda object, dtype=None: cast(object, dtype))


def _array(object: Any, dtype: Any = None, *, copy: bool | None = True, **keywords: Any) -> Any:
    is_same = isinstance(object, np.ndarray) and (dtype is None or object.dtype == dtype)
    if not is_same or copy or keywords:
        return _copied(object, dtype, **keywords)
    if dtype is not None and type(object) is Traced and isinstance(object._held, View):
        object._held.memory.convert()
    return object


def _asarray(a: Any, dtype: Any = None, *, copy: bool | None = None, **keywords: Any) -> Any:
    return _array(a, dtype, copy=copy, **keywords)


def _contiguous(a: Any, dtype: Any = None) -> Any:
    x = _asarray(a, dtype)
    return x.ravel().reshape(x.shape or 1)


#: What each does when an argument is traced, as a dynamic length is.
TRACED: dict[Any, Callable[..., Any] | None] = {
    np.zeros: _filled("zeros", 0),
    np.empty: _filled("empty", 0),
    np.ones: _filled("ones", 1),
    np.full: _made(
        "full", lambda shape, fill_value, dtype=None: pe.full(shape, cast(fill_value, dtype))
    ),
    np.arange: _made(
        "arange", lambda start, stop=None, step=1, dtype=None: pe.arange(start, stop, step, dtype)
    ),
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.ascontiguousarray: _contiguous,
    **dict.fromkeys([np.eye, np.identity, np.tri, np.indices, np.linspace, np.fromfunction]),
}


def _stand_in(maker: Any) -> Callable[..., Any]:
    @wraps(maker)
    def make(*args: Any, **kwargs: Any) -> Any:
        if first_traced((args, kwargs)) is None:
            return run(np.zeros if maker is np.empty else maker, *args, **kwargs)
        return (TRACED[maker] or maker)(*args, **kwargs)

    return make


class _Grid:
    def __init__(self, grid: Any) -> None:
        self._grid = grid

    def __getitem__(self, key: Any) -> Any:
        return run(lambda: self._grid[key])


#: The stand-in for each, by its id.
STAND_INS: dict[int, Any] = {id(maker): _stand_in(maker) for maker in TRACED}
STAND_INS |= {id(grid): _Grid(grid) for grid in (np.mgrid, np.ogrid)}
