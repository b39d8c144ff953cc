"""Proxies of Python functions. A call runs a copy whose globals, cells and defaults are traced."""

from __future__ import annotations

import builtins
import dis
import sys
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from types import CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from cinnlite.errors import LIBRARY_FRAME
from cinnlite.tracing.state import source
from cinnlite.tracing.state.containers import Container, Dict
from cinnlite.tracing.state.journal import Watched
from cinnlite.tracing.state.numbers import Number, computed
from cinnlite.tracing.state.objects import Object, Super
from cinnlite.tracing.state.proxy import MARK, Place, StandIn, Store, class_of, handler_of, mapped
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.text import Text
from cinnlite.tracing.state.values import ABSENT, is_number

if TYPE_CHECKING:
    from cinnlite.tracing.state.world import World


class Wrapper:
    """The base of a jitted function, which inside a trace is the function that it wraps."""

    _function: Callable[..., Any]
    _settings: Any = ()  # the constants that decide what `_around` does

    def _around(self, function: Any) -> Any:
        """What it is, given the function."""
        return function


class Function(Object):
    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__call__":
            return self.traced(*args, **kwargs)
        if name == "__get__":
            return self.proxy if args[0] is None else MethodType(self.proxy, args[0])
        if name in ("__copy__", "__deepcopy__"):
            return self.proxy
        return super().special(name, *args, **kwargs)

    def attribute(self, name: str) -> Any:
        return self.proxy if name == "__call__" else self._inherited_getattribute(name)

    @cached_property
    def traced(self) -> Any:
        if isinstance(self.value, Wrapper):
            place = self.place._replace(code=f"{self.code}._function")
            if settings := self.value._settings:
                self.world.script.guard(
                    f"{self.code}._settings == {self.world.script.constant(settings)}"
                )
            return self.value._around(self.world.lift(self.value._function, place))
        return traced_copy(self.world, self.value, self.place)


class Cell:
    """A closure's variable. The functions that share the real cell share the copy."""

    def __init__(self, world: World, real: CellType, place: Place) -> None:
        self.world, self.real, self.place, self.copy = world, real, place, CellType()
        self._before, self._has_changed = ABSENT, False

    def read(self) -> None:
        code, value = f"{self.place.code}.cell_contents", contents(self.real)
        if value is ABSENT:
            code = self.world.script.call(contents, self.place.code)
        self._before = self.world.lift(value, self.place._replace(code=code))
        if value is not ABSENT:
            self.copy.cell_contents = self._before

    def hold_back(self) -> None:
        self._has_changed = True

    def has_changed(self) -> bool:
        """Now or at any time that this was asked."""
        self._has_changed |= contents(self.copy) is not self._before
        return self._has_changed

    def watched(self) -> str:
        script = self.world.script
        return script.call(Watched, script.constant(lambda x: [contents(x)]), self.place.code)

    def stores(self) -> Iterator[Store]:
        if (value := contents(self.copy)) is ABSENT and self._before is not ABSENT:
            yield Store(self.real, f"del {self.place.code}.cell_contents")
        elif value is not self._before:
            self.world.note_store(self.place.label, value)
            yield Store(self.real, f"{self.place.code}.cell_contents = {{}}", (value,))


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def traced_copy(world: World, function: FunctionType, place: Place) -> FunctionType:
    script, code, own = world.script, function.__code__, place.code
    script.guard(f"{own}.__code__ is {script.constant(code)}")
    if not script.is_constant(own):  # they cannot be replaced
        script.guard(f"{own}.__globals__ is {script.constant(function.__globals__)}")
    if (uses := uses_of(code)).deletes_a_global:
        refuse(f"{function.__name__} deletes a global, which cl.jit cannot do. Set it to None.")
    world.sees_identity |= uses.identity
    world.sees_identity_of_bools |= uses.identity_of_bools
    names = world.globals_of(function.__globals__)
    if not names.reserved:
        module = function.__globals__.get("__name__")
        names.reserved = {"__builtins__": Builtins(world, names), "__warningregistry__": {}}
        names.reserved |= {"__name__": module, LIBRARY_FRAME: world.is_library(str(module))}
        names.stored |= names.reserved
    cells = {
        name: world.cell(cell, Place(f"{own}.__closure__[{n}]", name, name))
        for n, (name, cell) in enumerate(
            zip(code.co_freevars, function.__closure__ or (), strict=True)
        )
    }
    code = source.rewritten(code, function.__globals__, world.FOLLOWS_CONTROL)
    closure = tuple(cells.get(name, CellType()) for name in code.co_freevars)
    copy = FunctionType(code, names.stored, function.__name__, None, closure)
    if code.co_argcount:
        defaults = place.attribute(f"{own}.__defaults__", "default")
        copy.__defaults__ = world.lift(function.__defaults__, defaults)
    if code.co_kwonlyargcount:
        defaults = place.attribute(f"{own}.__kwdefaults__", "default")
        copy.__kwdefaults__ = dict(world.lift(function.__kwdefaults__, defaults) or {})
    return copy


class Uses(NamedTuple):
    """What a function does that no proxy can see."""

    identity: bool  # whether it has an `is` with no literal on the right
    identity_of_bools: bool
    deletes_a_global: bool


@lru_cache(maxsize=4096)
def uses_of(code: CodeType) -> Uses:
    steps = [step for inner in source.codes_in(code) for step in dis.get_instructions(inner)]
    rights = [a for a, b in pairwise(steps) if b.opname == "IS_OP"]
    return Uses(
        any(right.opname != "LOAD_CONST" for right in rights),
        any(right.opname == "LOAD_CONST" and type(right.argval) is bool for right in rights),
        any(step.opname == "DELETE_GLOBAL" for step in steps),
    )


class Builtins(dict[str, Any]):
    """Where a copy finds each name that it has not stored itself: its module's, then Python's."""

    def __init__(self, world: World, names: Dict) -> None:
        super().__init__(__import__=self._import, __build_class__=_build_class)
        self[source.HOOKS] = self.world = world
        self._names = names

    def __missing__(self, name: str) -> Any:
        if (found := self._names.get(name)) is not ABSENT:
            return found
        if own := getattr(self, f"_{name}_of", None):
            return own
        if name in _ANSWERING:
            return _ANSWERING[name]
        if not hasattr(builtins, name):
            raise KeyError(name)
        if name in _HARMLESS:
            return getattr(builtins, name)
        return self.world.globals_of(vars(builtins)).get(name)

    def _import(
        self, name: str, _: Any = None, __: Any = None, parts: Any = (), level: int = 0
    ) -> Any:
        own = {key: self._names.value.get(key) for key in ("__name__", "__package__", "__spec__")}
        script = self.world.script
        code = script.call(__import__, *map(script.constant, (name, own, None, parts, level)))
        try:
            with self.world.suspended():
                module = __import__(name, own, None, parts, level)
        except ImportError:
            script.guard(f"{script.constant(name)} not in {script.constant(sys.modules)}")
            raise
        return self.world.lift(module, Place(code, name, name))

    def _globals_of(self) -> Any:
        return self._names.proxy

    def _id_of(self, value: Any) -> Any:
        code = handler.code if (handler := handler_of(value)) else self.world.code_of(value)
        if not code:
            self.world.passing_ids.add(id(value))
        return self._of_identity("id", code) if code else id(value)

    def _sum_of(self, items: Any, /, start: Any = 0) -> Any:
        return (self.world.callee(sum) if _stands_in(items) else _sum)(items, start)

    def _hash_of(self, value: Any) -> Any:
        handler = handler_of(value)
        method: Any = class_of(value).__hash__
        if handler and handler.code and method is object.__hash__:
            return self._of_identity("hash", handler.code)
        return hash(value)

    def _of_identity(self, function: str, code: str) -> Number:
        own = self.world.script.let(f"{function}({code})")
        return Number(self.world, self.world.script.evaluate(own), own, frozenset(["id()"]))


def _stands_in(value: Any) -> bool:
    return issubclass(type(value), StandIn)


def _real(kinds: Any) -> Any:
    def real(kind: Any) -> Any:
        return handler.value if (handler := handler_of(kind)) else type if kind is Type else kind

    return mapped(real, kinds)


def _isinstance(value: Any, kinds: Any) -> bool:
    if _stands_in(value):
        return issubclass(class_of(value), _real(kinds))
    return isinstance(_real(value) if handler_of(value) else value, _real(kinds))


def _hasattr(value: Any, name: str) -> bool:
    return hasattr(class_of(value) if _stands_in(value) else value, name)


def _getattr(value: Any, name: str, *default: Any) -> Any:
    if _stands_in(value) and not _hasattr(value, name):
        return getattr(class_of(value), name, *default)
    return getattr(value, name, *default)


def _len(value: Any) -> Any:
    if isinstance(value, str) and MARK in value:
        Text(value).refuse()
    if _stands_in(value) and hasattr(type(value), "_length"):
        return value._length()
    handler = handler_of(value)
    return handler.length() if isinstance(handler, Container) else len(value)


def _sum(items: Any, /, start: Any = 0) -> Any:
    """Python 3.12 makes up for rounding in a sum of floats, but only of real ones."""
    items, numbers, rest = iter(items), [], []
    for item in items:
        if type(item) is not Number and not is_number(item):
            rest = [item]
            break
        numbers.append(item)
    if Number in map(type, numbers) and (type(start) is Number or is_number(start)):
        start, numbers = computed(sum, numbers, start), []
    return sum(chain(numbers, rest, items), start)


def _super(*given: Any) -> Any:
    if not given:
        frame = sys._getframe(1)
        given = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    return Super(_real(given[0]), given[1]) if handler_of(given[-1]) else super(*given)


def _build_class(body: Any, name: str, *bases: Any, **keywords: Any) -> Any:
    if any(map(handler_of, bases)):
        refuse(f"cl.jit cannot follow the bases of {name}. Define it outside the function.")
    return builtins.__build_class__(body, name, *bases, **keywords)


class _AnswersAsType(type):
    def __call__(cls, value: Any, *others: Any) -> Any:
        if others:
            return type(value, *others)
        kind = handler.kind() if (handler := handler_of(value)) else class_of(value)
        return Type if kind is type else kind


class Type(metaclass=_AnswersAsType):
    """Stands for `type`."""


_ANSWERING: dict[str, Any] = {
    "isinstance": _isinstance,
    "issubclass": lambda kind, kinds: issubclass(_real(kind), _real(kinds)),
    "hasattr": _hasattr,
    "getattr": _getattr,
    "len": _len,
    "super": _super,
    "type": Type,
}

#: Those that reach a proxy only through its special methods, or that look at the caller's frame.
_HARMLESS = [
    "abs",
    "all",
    "any",
    "callable",
    "delattr",
    "divmod",
    "eval",
    "exec",
    "format",
    "iter",
    "locals",
    "max",
    "min",
    "next",
    "pow",
    "print",
    "repr",
    "round",
    "setattr",
    "sorted",
    "vars",
    "bool",
    "complex",
    "dict",
    "enumerate",
    "filter",
    "float",
    "frozenset",
    "int",
    "list",
    "map",
    "object",
    "range",
    "reversed",
    "set",
    "slice",
    "str",
    "tuple",
    "zip",
]
