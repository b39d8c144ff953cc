"""All that a loop's body could change in Python, by paths from its variables and from the world."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from cinnlite.errors import LIBRARY_FRAME
from cinnlite.tracing.flow.items import Items
from cinnlite.tracing.state.functions import Type, contents
from cinnlite.tracing.state.origins import is_logging, is_pure_callable
from cinnlite.tracing.state.proxy import Handler, StandIn, handler_of
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import ABSENT, is_constant, is_named_tuple
from cinnlite.tracing.state.world import World

Path = tuple[Hashable, ...]
Closure = Callable[[], Any]

#: The root of the value that an expression or a function gives.
RESULT = "the result"

MAX_DEPTH = 64
_UNSPOKEN = None, "stored", "copy", "fields", "items", "_added", "_set_slots"
_RESERVED = "__builtins__", "__warningregistry__", "__name__", LIBRARY_FRAME  # among globals
_DICTS = dict, OrderedDict, defaultdict, Counter


class Alias(NamedTuple):
    """A container that was first reached by another path."""

    path: Path


class Snapshot(NamedTuple):
    leaves: dict[Path, Any]
    containers: dict[Path, Any]
    contents: dict[Path, dict[Any, Any]]  # of each of those


class Variables:
    def __init__(self, world: World, closures: Iterable[Closure]) -> None:
        """`closures` have the cells of the variables that matter."""
        self._world, self.result = world, CellType()
        self._cells = {
            name: cell
            for closure in closures
            for name, cell in zip(
                closure.__code__.co_freevars, closure.__closure__ or (), strict=True
            )
        }

    def snapshot(self) -> Snapshot:
        found, seen = Snapshot({}, {}, {}), dict[int, Path]()
        pending: list[tuple[Path, Any]] = [((k,), x) for k, x in reversed(self._roots().items())]
        while pending:
            path, value = pending.pop()
            if id(value) in seen:
                found.leaves[path] = Alias(seen[id(value)])
            elif (inside := _parts(value, path)) is None:
                found.leaves[path] = value
            else:
                found.containers[path], found.contents[path] = value, inside
                seen |= {} if is_tuple(value) else {id(value): path}
                pending += [((*path, key), item) for key, item in reversed(inside.items())]
        return found

    def restore(self, snapshot: Snapshot) -> None:
        """Put back what each container held."""
        for path, container in snapshot.containers.items():
            old, kind = snapshot.contents[path], type(container)
            if kind is CellType and old[None] is not ABSENT:
                container.cell_contents = old[None]
            elif kind is CellType and contents(container) is not ABSENT:
                del container.cell_contents
            elif kind in (list, deque, set):
                container.clear()
                container.update(old) if kind is set else container.extend(old.values())
            elif kind in _DICTS:
                for key in _parts(container, path) or ():
                    del container[key]
                dict.update(container, old) if kind is Counter else container.update(old)

    def get(self, path: Path) -> Any:
        value = self._roots().get(path[0], ABSENT)
        for key in path[1:]:
            value = (_parts(value, path) or {}).get(key, ABSENT)
        return value

    def set(self, path: Path, value: Any) -> None:
        holder, key = self.get(path[:-1]), path[-1]
        if is_tuple(holder):
            items = [value if n == key else item for n, item in enumerate(holder)]
            self.set(path[:-1], getattr(type(holder), "_make", tuple)(items))
        elif type(holder) is CellType:
            holder.cell_contents = value
        elif handler := _handler(holder):
            setattr(handler, str(key), value)
        else:
            holder[key] = value

    def _roots(self) -> dict[Hashable, Any]:
        roots: dict[Hashable, Any] = dict(self._cells.items())
        counts = Counter[str]()
        for label, holding in self._world.holdings():
            counts[label] += 1
            roots[label, counts[label]] = holding
        return roots | {RESULT: self.result}


def is_tuple(value: Any) -> bool:
    return type(value) is tuple or is_named_tuple(type(value))


def title(path: Path) -> str:
    """A variable in the user's words."""
    root = "result" if path[0] == RESULT else path[0][0] if type(path[0]) is tuple else path[0]
    keys = [key for key in path[1:] if key not in _UNSPOKEN]
    return (str(root) + "".join(f".{k}" if type(k) is str else f"[{k}]" for k in keys)).lstrip(".")


class Sealed(partial[Any]):
    """A function of cinnlite's own, which changes nothing that traced code can reach."""


def _handler(value: Any) -> Handler | None:
    found: Handler | None = value if issubclass(type(value), Handler) else handler_of(value)
    return found


def _parts(value: Any, path: Path) -> dict[Any, Any] | None:
    """What is in a container. None for any other value that traced code may hold."""
    kind = type(value)
    if len(path) > MAX_DEPTH:
        _refuse(path[:2])
    if kind in (Items, Sealed):
        return None
    if kind in (list, deque) or is_tuple(value):
        return dict(enumerate(value))
    if kind in _DICTS:
        return {k: x for k, x in value.items() if LIBRARY_FRAME not in value or k not in _RESERVED}
    if handler := _handler(value):
        return None if handler.code and handler is not value else handler.held()
    if issubclass(kind, StandIn) or value is Type or is_constant(value):
        return None
    if kind is CellType:
        return {None: contents(value)}
    if kind is FunctionType:
        return dict(
            enumerate(
                (
                    value.__code__,
                    value.__closure__,
                    value.__defaults__,
                    value.__kwdefaults__,
                    vars(value),
                )
            )
        )
    if kind in _FIELDS and not is_logging(value) and not is_pure_callable(value):
        return {name: getattr(value, name) for name in _FIELDS[kind]}
    if kind is set:
        return dict.fromkeys(value)
    if is_logging(value) or is_pure_callable(value):
        return None
    _refuse(path)


def _refuse(path: Path) -> NoReturn:
    refuse(f"cl.jit cannot see how {title(path)} changes. Keep it out of a branch on data.")


_FIELDS: dict[type, list[str]] = {
    MethodType: ["__func__", "__self__"],
    BuiltinMethodType: ["__self__", "__name__"],
    partial: ["func", "args", "keywords"],
    slice: ["start", "stop", "step"],
    SimpleNamespace: ["__dict__"],
}
