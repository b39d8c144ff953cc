"""The code that builds, on each call, a value that traced code holds: a result, or one to store."""

from __future__ import annotations

import reprlib
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from cinnlite.tracing.state.proxy import MARK, StandIn, Store, handler_of
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.script import listed
from cinnlite.tracing.state.text import Text
from cinnlite.tracing.state.values import is_constant, is_named_tuple

if TYPE_CHECKING:
    from cinnlite.tracing.state.world import World

MAX_DEPTH = 100


class Speller:
    """It writes `lines`, which are the prologue's unless others are given.

    `array` gives the code of an array. A value that is met twice is built once.
    """

    def __init__(
        self,
        world: World,
        lines: list[str] | None = None,
        array: Callable[[Any], str] | None = None,
    ) -> None:
        self.world, self.script, self._array = world, world.script, array or world.early_array
        self.lines = world.script.prologue if lines is None else lines
        self._made: dict[int, tuple[Any, str]] = {}
        self._depth = 0

    def __call__(self, value: Any) -> str:
        if known := self._made.get(id(value)) or self.world.originals.get(id(value)):
            return known[1]
        if handler := handler_of(value):
            code: str = handler.spell(self)
            return code
        if issubclass(type(value), StandIn) and hasattr(type(value), "_code"):
            return str(value._code)
        if issubclass(type(value), StandIn) and hasattr(type(value), "_spell"):
            return str(value._spell(self))
        if type(value) is Text:
            self.world.refuse_text(value)
        if type(value) is not tuple and is_constant(value):
            if type(value) in (str, bytes) and MARK in repr(value):
                self.world.refuse_text(value)
            if type(value) is int and value in self.world.passing_ids:
                refuse("this keeps the id() of a value that is not made yet. Keep the value.")
            return self.script.constant(value)
        if (depth := self._depth) > MAX_DEPTH:
            refuse(f"a result or a stored value nests at most {MAX_DEPTH} deep. Flatten it.")
        self._depth += 1
        try:
            return self._built(value)
        finally:
            self._depth = depth

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        named = [f"**{self.pairs(kwargs.items())}"] if kwargs else []
        return self.script.call(function, *map(self, args), *named)

    def pairs(self, items: Iterable[tuple[Any, Any]]) -> str:
        return f"{{{', '.join(f'{self(key)}: {self(value)}' for key, value in items)}}}"

    def store(self, store: Store) -> None:
        self.lines.append(store.template.format(*map(self, store.values)))

    def new(self, value: Any, code: str) -> str:
        """A variable for `value`. It is made before its contents, which may lead back to it."""
        name = self.script.let(code, self.lines)
        self._made[id(value)] = value, name
        return name

    def _built(self, value: Any) -> str:
        kind, call = type(value), self.script.call
        if kind is tuple:
            return self.new(value, listed(map(self, value)))
        if kind is slice:
            return call(slice, *map(self, (value.start, value.stop, value.step)))
        if kind is MethodType:
            return call(MethodType, self(value.__func__), self(value.__self__))
        if is_named_tuple(kind):
            return self.new(value, call(kind._make, listed(map(self, value))))
        if kind is frozenset:
            return call(kind, listed(map(self, value)))
        if kind in (list, deque, set):
            name = self.new(value, call(kind, *["()", self(value.maxlen)] if kind is deque else []))
            fill, items = "update" if kind is set else "extend", listed(map(self, value))
            self.lines.append(f"{name}.{fill}({items})")
        elif kind in (dict, OrderedDict, Counter, defaultdict):
            factory = [self(value.default_factory)] if kind is defaultdict else []
            name = self.new(value, call(kind, *factory))
            self.lines.append(f"{name}.update({self.pairs(value.items())})")
        elif kind is SimpleNamespace:
            name = self.new(value, call(kind))
            self.lines.append(f"{name}.__dict__.update({self.pairs(vars(value).items())})")
        else:
            return self._array(value)
        return name


def refuse_to_keep(value: Any) -> str:
    refuse(
        f"cl.jit cannot return {reprlib.repr(value)}, store it or pass it to a library. Use "
        "arrays and numbers, alone or in tuples, lists, dicts and objects of a class that is "
        "defined outside the function."
    )
