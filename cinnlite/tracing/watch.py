"""What a function reads besides its arguments, so that rebinding any of it is noticed.

That is each global and closure variable that it names, each attribute that it names of what those
hold, the items of small lists and dicts, and the same again for every function found on the way.
"""

from __future__ import annotations

import dis
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

#: A longer list or dict is a constant as of the trace, as an array is.
MAX_ITEMS = 256

_LIBRARIES = {"cinnlite", "numpy", "scipy", "sympy", "ml_dtypes", *sys.stdlib_module_names}
_LIBRARIES -= {"__main__", "test"}
_MISSING = object()


class Watch(NamedTuple):
    read: Callable[[], Any]
    value: Any  # the object that `read` gave at the trace
    name: str


def watches(roots: Iterable[Any]) -> list[Watch]:
    found: list[Watch] = []
    pending, seen = [(root, "an argument") for root in roots], set()
    attributes: dict[str, None] = {}  # those that any function found so far names
    holders: list[tuple[Any, set[str]]] = []  # objects, each with the attributes looked for

    def watch(read: Callable[[], Any], name: str) -> None:
        found.append(Watch(read, value := read(), name))
        pending.append((value, name))

    while pending:
        value, name = pending.pop()
        if id(value) not in seen and not _is_inert(value):
            seen.add(id(value))
            pending += [(part, name) for part in _parts(value)]
            if isinstance(value, list | dict) and len(value) <= MAX_ITEMS:
                found.append(Watch(partial(_holds, value, _items(value)), True, name))
            elif isinstance(value, FunctionType):
                codes = list(codes_in(value.__code__))
                attributes |= dict.fromkeys(n for code in codes for n in code.co_names)
                for variable in _globals(codes):
                    watch(partial(value.__globals__.get, variable, _MISSING), variable)
                cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
                for variable, cell in cells:
                    watch(partial(_contents, cell), variable)
            holders.append((value, set()))
        if not pending:
            for holder, done in holders:
                for attribute in attributes.keys() - done:
                    done.add(attribute)
                    if read := _reader(holder, attribute):
                        watch(read, f".{attribute}")
    return found


def is_library(package: str) -> bool:
    return package in _LIBRARIES


def _is_inert(value: Any) -> bool:
    """Whether nothing that a user rebinds can be reached from it."""
    if isinstance(value, ModuleType | FunctionType | type):
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        is_wrapper = isinstance(value, FunctionType) and hasattr(value, "__wrapped__")
        return is_library(str(module).partition(".")[0]) and not is_wrapper
    return value is _MISSING or isinstance(value, int | float | str | np.ndarray | np.generic)


def _parts(value: Any) -> list[Any]:
    """What it calls or holds, other than by an attribute that a function would name."""
    if isinstance(value, tuple | list | dict):
        return _items(value) if len(value) <= MAX_ITEMS else []
    if isinstance(value, FunctionType):
        return [value.__defaults__, *(value.__kwdefaults__ or {}).values()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, type):
        special = (v for k, v in vars(value).items() if k.startswith("__") and k != "__init__")
        return [*value.__bases__, *(v for v in special if isinstance(v, FunctionType))]
    return [type(value), _stored(value, "__wrapped__")]


def _reader(holder: Any, attribute: str) -> Callable[[], Any] | None:
    """How to read an attribute that `holder` stores, or that its class stores for it."""
    static = inspect.getattr_static(holder, attribute, _MISSING)
    own = getattr(holder, "__dict__", None)
    is_library = _is_inert(type(holder)) and attribute not in (own or ())
    if static is _MISSING or is_library or attribute.startswith("__"):
        return None
    if own is None:
        return partial(_stored, holder, attribute)
    return partial(own.get, attribute, _MISSING)


def _stored(holder: Any, attribute: str) -> Any:
    """An attribute, without running a property."""
    value = inspect.getattr_static(holder, attribute, _MISSING)
    return getattr(holder, attribute, _MISSING) if inspect.ismemberdescriptor(value) else value


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def _globals(codes: Iterable[CodeType]) -> Iterable[str]:
    steps = (step for code in codes for step in dis.get_instructions(code))
    return dict.fromkeys(s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME"))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _holds(container: Any, items: list[Any]) -> bool:
    now = _items(container)
    return len(now) == len(items) and all(map(operator.is_, now, items))
