"""A copy of the user's state, so that a function can be timed and leave no mark."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from cinnlite.errors import Error
from cinnlite.runtime.arguments import view_of
from cinnlite.tracing.state.functions import Wrapper, contents
from cinnlite.tracing.state.journal import is_generator, saved
from cinnlite.tracing.state.origins import is_library, module_of
from cinnlite.tracing.state.source import codes_in
from cinnlite.tracing.state.values import ABSENT, is_constant


class Snapshot:
    """The arrays, containers, objects, variables and generators that `roots` lead to."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._undo: list[Callable[[], Any]] = []
        for _, value in reached(("", root) for root in roots):
            self._undo += _undoers(value)

    def restore(self) -> None:
        for undo in self._undo:
            undo()


def reached(roots: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Each value, with the path to it. A library's objects are not looked into."""
    pending, seen = deque(roots), dict[int, Any]()
    while pending:
        path, value = pending.popleft()
        if id(value) not in seen or is_constant(value):
            seen[id(value)] = value
            yield path, value
            pending += ((path + step, part) for step, part in _parts(value))


def array_of(value: Any) -> Any:
    with suppress(Error):
        return None if isinstance(value, type) else view_of(value, "an argument")


def _is_users(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else module_of(value)
    return not is_library(module, "")


def _variables(value: Any) -> tuple[Any, list[str]]:
    """The namespace of a function, a module or a class, and the names in it that may change."""
    if type(value) is FunctionType and _is_users(value):
        return value.__globals__, [n for code in codes_in(value.__code__) for n in code.co_names]
    if isinstance(value, ModuleType | type) and _is_users(value):
        return vars(value), [name for name in vars(value) if not name.startswith("__")]
    return {}, []


def _slots(value: Any) -> list[str]:
    owners = filter(_is_users, type(value).__mro__)
    return [k for o in owners for k, v in vars(o).items() if type(v) is MemberDescriptorType]


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    names, keys = _variables(value)
    yield from ((f".{key}", names[key]) for key in keys if key in names)
    if isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, tuple | list | deque):
        yield from ((f"[{n}]", item) for n, item in enumerate(value))
    elif isinstance(value, Wrapper):
        yield "", value._function
    elif isinstance(value, partial):
        yield from (("", part) for part in (value.func, value.args, value.keywords))
    elif isinstance(value, MethodType):
        yield from (("", part) for part in (value.__func__, value.__self__))
    elif isinstance(value, CellType):
        yield "", contents(value)
    elif type(value) is FunctionType and _is_users(value):
        yield from (("", part) for part in (value.__closure__, value.__defaults__, vars(value)))
    elif value is np:
        yield ".random", np.random.mtrand._rand
    elif isinstance(value, ModuleType) and value.__name__ == "random":
        yield "", value.random.__self__
    is_plain = _is_users(type(value)) or type(value).__name__.endswith("Namespace")
    if is_plain and not isinstance(value, type):
        yield from (("", part) for part in (getattr(value, "__dict__", None), type(value)))
        yield from ((f".{name}", getattr(value, name, None)) for name in _slots(value))


def _undoers(value: Any) -> Iterator[Callable[[], Any]]:
    names, keys = _variables(value)
    put = partial(setattr, value) if isinstance(value, type) else names.__setitem__
    yield from (partial(_rebind, names, put, key, names[key]) for key in keys if key in names)
    if is_generator(value):
        restore, state = saved(value)
        yield partial(restore, state)
    elif isinstance(value, CellType) and (held := contents(value)) is not ABSENT:
        yield partial(setattr, value, "cell_contents", held)
    elif isinstance(value, dict | list | set | deque):
        yield partial(_refill, value, dict(value) if isinstance(value, dict) else list(value))
    elif (array := array_of(value)) is not None and array.flags.writeable:
        yield partial(_rewrite, array, array.copy("K"))
    for name in _slots(value):
        if hasattr(value, name):
            yield partial(object.__setattr__, value, name, getattr(value, name))


def _rebind(names: Any, put: Callable[[str, Any], None], key: str, value: Any) -> None:
    if names.get(key, ABSENT) is not value:
        put(key, value)


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)


def _rewrite(array: Any, copy: Any) -> None:
    if array.tobytes("A") != copy.tobytes("A"):  # a mapped file that is not written stays clean
        array[...] = copy
