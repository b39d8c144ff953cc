"""The caller's side of one trace: values enter through `lift`, and leave as `stores`."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any, NoReturn

import numpy as np

from cinnlite.errors import LIBRARY_FRAME, Error
from cinnlite.tracing.state import library, origins
from cinnlite.tracing.state.containers import KINDS, Container, Dict, List
from cinnlite.tracing.state.functions import Cell, Function, Type, Wrapper
from cinnlite.tracing.state.journal import Journal
from cinnlite.tracing.state.library import Foreign, Pure
from cinnlite.tracing.state.numbers import Number, computed
from cinnlite.tracing.state.objects import Builtin, Class, Module, Object, is_written_in_python
from cinnlite.tracing.state.proxy import Handler, Place, Role, Store, handler_of, plain
from cinnlite.tracing.state.refusal import REFUSALS, refuse
from cinnlite.tracing.state.script import Script
from cinnlite.tracing.state.spelling import refuse_to_keep
from cinnlite.tracing.state.text import Text
from cinnlite.tracing.state.values import (
    ABSENT,
    identity,
    is_constant,
    is_named_tuple,
    is_number,
    is_same,
)

ACTIVE: ContextVar[World | None] = ContextVar("trace", default=None)

MAX_DEPTH = 32

#: The standard library's classes whose instances are as plain as the user's own.
_PLAIN = ["types.SimpleNamespace", "argparse.Namespace", "collections.ChainMap", "builtins.object"]
_PLAIN += ["collections.UserDict", "collections.UserList", "contextlib._GeneratorContextManager"]
#: The attributes from which each of these is made again, around stand-ins.
_PARTS: dict[type, Sequence[str]] = {
    MethodType: ["__func__", "__self__"],
    property: ["fget", "fset", "fdel"],
    classmethod: ["__func__"],
    staticmethod: ["__func__"],
    cached_property: ["func"],
}


class History:
    """What the traces of one function have seen, by the label of each place."""

    def __init__(self) -> None:
        self.seen: dict[str, Any] = {}
        self.varying: set[str] = set()
        self.causes: Counter[str] = Counter()  # how often each has differed, under a guard
        #: The first values of each length, and how many traces have met a new one.
        self.lengths: dict[str, set[int]] = {}
        self.resizes = 0
        #: The assumptions about data that some call has found to be false.
        self.mispredicted: set[Any] = set()
        self.short_versions = 0  # the traces for short lengths of `dynamic=` axes


class World:
    """A front end extends it with the values that it takes as data."""

    #: How many arrays and floats the containers among the arguments give, at most.
    MAX_ARGUMENTS = 1000
    #: Whether it has the hooks of `source.control`.
    FOLLOWS_CONTROL = False

    def __init__(
        self, package: str, history: History, journal: Journal, args: Any = (), kwargs: Any = None
    ) -> None:
        """`package` is that of the jitted function, whose code is the user's wherever it lies."""
        self.script = Script(args=args, kwargs=kwargs, journal=journal)
        self.package, self.history, self.journal = package, history, journal
        self.handlers: list[Handler] = []
        #: By id, what was made in a value's image, with the code of that value.
        self.originals: dict[int, tuple[Any, str]] = {}
        self.refusals: list[Error] = []
        self.foreign_calls = self.draws = 0  # the second are those that only draw from NumPy
        #: By id, the library's objects that the kernel uses, with the code of each.
        self.late_objects: dict[int, tuple[Any, str]] = {}
        self.has_numbers = False
        self.asked: list[Number] = []  # those that a test has been made of
        self.acted_at = ""  # the line of a foreign call that may have done what cannot be undone
        self.passing_ids: set[int] = set()  # what `id` gave for values of the trace's own
        self.has_twin_tuples = False  # whether one tuple has two images
        self.sees_identity = self.sees_identity_of_bools = False
        #: The numbers that the function both reads as constants and changes.
        self.counters: set[str] = set()
        self._seen: dict[str, Any] = {}
        self._guarded: dict[str, Any] = {}
        self._lifted: dict[int, tuple[Any, Any, str]] = {}  # by id: a value, its proxy, its code
        self._namespaces: dict[int, Dict] = {}
        self._classes: dict[type, Dict] = {}
        self._cells: dict[int, Cell] = {}
        self._depth = 0

    @contextmanager
    def active(self) -> Iterator[None]:
        """A refusal ends the trace, even if NumPy or the function catches it."""
        tokens = ACTIVE.set(self), REFUSALS.set(self.refusals)
        try:
            yield
        except Exception:
            if not self.refusals:
                raise
        finally:
            ACTIVE.reset(tokens[0])
            REFUSALS.reset(tokens[1])
        if self.refusals:
            raise self.refusals[0]

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For code that runs on real values, and may call jitted functions of its own."""
        token = ACTIVE.set(None)
        try:
            yield
        finally:
            ACTIVE.reset(token)

    def lift(self, value: Any, place: Place) -> Any:
        """What traced code gets for `value`. The script guards all that the trace may assume."""
        place = place._replace(code=self.script.let(place.code))
        if (data := self.data(value, place)) is not ABSENT:
            return data
        if is_number(value) and self._is_varying(value, place):
            self._guard_class(value, place)
            self.has_numbers = True
            return Number(self, value, place.code, frozenset([place.label]))
        if type(value) is tuple or (is_named_tuple(type(value)) and is_constant(type(value))):
            return self._tuple(value, place)
        if is_constant(value):
            self.expect(place.code, value, place.label)
            return Type if value is type else value
        if known := self._lifted.get(id(value)):
            self.script.guard(f"{place.code} is {known[2]}")
            return known[1]
        if (image := self._image(value, place)) is not ABSENT:
            self.originals[id(image)] = image, place.code
            return image
        handler = self._handler(value, place)
        self._lifted[id(value)] = value, handler.proxy, handler.code
        if place.role is Role.ARGUMENT and type(value) in KINDS:
            self._flatten(handler)
        return handler.proxy

    def root(self, function: Any, name: str) -> Any:
        """The jitted function itself."""
        return self.lift(function, Place(self.script.constant(function), name, name))

    def constant(self, value: Any, label: str) -> Any:
        return self.lift(value, Place(self.script.constant(value), label, label, Role.STATIC))

    def expect(self, code: str, value: Any, label: str) -> None:
        """Guard that `code` is this constant."""
        own = self.script.constant(value)
        if code == own:
            return
        self.note(label, key := identity(value))
        if value is None or type(value) is bool or type(key) is int:
            self.script.guard(f"{code} is {own}")
        elif type(value) in (int, str):
            self.script.guard(f"type({code}) is {type(value).__name__} and {code} == {own}")
        else:
            self.script.guard(f"{code} is {own} or {self.script.call(is_same, code, own)}")

    def note(self, label: str, key: Any) -> None:
        """For the warning that names what keeps changing."""
        self._guarded[f"={label}"] = key

    def varies(self, label: str, value: Any) -> bool:
        """Whether the constant at `label` has differed from one trace to another."""
        self._seen[label] = key = identity(value)
        if self.history.seen.get(label, key) != key:
            self.history.varying.add(label)
        return label in self.history.varying and self.may_vary(label)

    def note_store(self, label: str, value: Any) -> None:
        is_new = is_number(value) and self._seen.get(label, identity(value)) != identity(value)
        if is_new and label not in self.history.varying:
            self.counters.add(label)

    def remember(self) -> None:
        """Add what this trace has seen to the history."""
        seen = self.history.seen
        changed = (label for label, key in self._guarded.items() if seen.get(label, key) != key)
        self.history.causes.update(label[1:] for label in changed)
        seen |= self._seen | self._guarded

    def stores(self) -> list[Store]:
        """All that the function has changed so far."""
        for handler in self.handlers:
            if isinstance(handler, Object):
                handler.absorb()
        holders: list[Handler | Cell] = [*self.handlers, *self._cells.values()]
        return [store for holder in holders for store in holder.stores()]

    def holdings(self) -> Iterator[tuple[str, Handler | CellType]]:
        """Where the stores to the caller's objects are held back, with the label of each."""
        yield from ((x.place.label, x) for x in self.handlers if x.code and x.held())
        yield from ((x.place.label, x.copy) for x in self._cells.values() if x.has_changed())

    def hold_back(self, places: Collection[tuple[str, Any]]) -> None:
        """Store to each of `places` what it holds. It has a label, and a key if it is no cell."""
        for label, key in places:
            for x in [x for x in self.handlers if x.code and x.place.label == label]:
                owner = handler_of(x.fields) if isinstance(x, Object) else x
                if key is None and isinstance(owner, Container):
                    owner.hold_back()
                elif isinstance(owner, Dict) and (value := owner.get(key)) is not ABSENT:
                    owner.special("__setitem__", key, value)
            for cell in self._cells.values():
                if cell.place.label == label and key is None:
                    cell.hold_back()

    def watched(self, values: Sequence[Any]) -> list[str]:
        """The code of all that has been read of `values`, which a foreign call must not change."""
        ids = set(map(id, values))
        codes = [x.watched() for x in self.handlers if x.code and id(x.value) in ids]
        return [
            *filter(None, codes),
            *(x.watched() for x in self._cells.values() if id(x.real) in ids),
        ]

    def guard_identities(self) -> None:
        """Objects that the trace took to be two must be two."""
        groups: defaultdict[Any, list[str]] = defaultdict(list)
        for value, proxy, code in self._lifted.values():
            is_fixed = isinstance(handler_of(proxy), Pure | Class | Module)
            if not is_fixed and (not isinstance(value, FunctionType | tuple) or self.sees_identity):
                groups[type(value)].append(code)
        for cell in self._cells.values():
            if next(cell.stores(), None):
                groups[CellType] = [other.place.code for other in self._cells.values()]
        for codes in groups.values():
            self.guard_distinct(codes)

    def guard_distinct(self, codes: Sequence[str]) -> None:
        if len(codes) == 2:
            self.script.guard(" is not ".join(codes))
        elif len(codes) > 2:
            self.script.guard(f"len({{{', '.join(f'id({c})' for c in codes)}}}) == {len(codes)}")

    def attributes(self, names: dict[str, Any], place: Place, owner: Any) -> Dict:
        """The handler of an object's `__dict__`, which may also be reached as a plain dict."""
        place = place._replace(code=self.script.let(place.code))
        if known := self._lifted.get(id(names)):
            self.script.guard(f"{place.code} is {known[2]}")
            handler: Dict = handler_of(known[1])
            return handler
        handler = Dict(self, names, place, owner=owner)
        self._lifted[id(names)] = names, handler.proxy, place.code
        return handler

    def globals_of(self, names: dict[str, Any]) -> Dict:
        if id(names) not in self._namespaces:
            place = Place(self.script.constant(names), "", "")
            self._namespaces[id(names)] = Dict(self, names, place, owner=None)
        return self._namespaces[id(names)]

    def namespace(self, kind: type) -> Dict:
        if kind not in self._classes:
            place = Place(self.script.constant(names := vars(kind)), kind.__name__, "")
            self._classes[kind] = Dict(self, names, place, owner=kind)
        return self._classes[kind]

    def cell(self, real: CellType, place: Place) -> CellType:
        place = place._replace(code=self.script.let(place.code))
        if known := self._cells.get(id(real)):
            self.script.guard(f"{place.code} is {known.place.code}")
            return known.copy
        cell = self._cells[id(real)] = Cell(self, real, place)
        cell.read()
        return cell.copy

    def is_library(self, module: str) -> bool:
        return origins.is_library(module, self.package)

    def is_caller_traced(self) -> bool:
        """Whether the code that called a proxy's method is a function's copy."""
        return LIBRARY_FRAME in sys._getframe(2).f_globals

    # What a front end may extend.

    def data(self, value: Any, place: Place) -> Any:
        """A stand-in for `value` if it is an array or another input. Else `ABSENT`."""
        return ABSENT

    def may_vary(self, label: str) -> bool:
        return False

    def joins_twins(self) -> bool:
        """Whether two places that hold one tuple get one image."""
        return True

    def code_of(self, value: Any) -> str:
        """The script's code for a stand-in that is one of the caller's arrays."""
        return ""

    def early_array(self, value: Any) -> str:
        """The code of an array that is needed before the kernel runs."""
        return refuse_to_keep(value)

    def outside_arrays(self) -> list[tuple[str, Any, bool]]:
        """The code and the value of each of the caller's arrays, and whether it is written."""
        return []

    def refuse_text(self, text: str) -> NoReturn:
        Text(text).refuse()

    def call_pure(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        proxies = {id(plain(x)): x for x in args}
        args, kwargs = list(map(plain, args)), {name: plain(x) for name, x in kwargs.items()}
        others = [x for x in (*args, *kwargs.values()) if type(x) is not Number]
        if len(others) < len(args) + len(kwargs) and is_constant(tuple(others)):
            return computed(function, *args, **kwargs)
        result = function(*args, **kwargs)
        return proxies.get(id(result), result)

    def call_foreign(self, function: Any, args: Any, kwargs: Any, place: Place) -> Any:
        return library.call_foreign(self, function, args, kwargs, place)

    def callee(self, function: Any) -> Any:
        """What rewritten source calls in place of `function`."""
        is_unbound = type(function) in (MethodDescriptorType, WrapperDescriptorType)
        if is_unbound and function.__objclass__ in (object, *KINDS):
            return partial(_call_unbound, function)
        return function

    def before_foreign_call(self) -> None:
        pass

    def _is_varying(self, value: Any, place: Place) -> bool:
        if place.role in (Role.STATIC, Role.FRESH):
            return place.role is Role.FRESH and self.may_vary(place.label)
        return self.varies(place.label, value)

    def _guard_class(self, value: Any, place: Place) -> None:
        self.note(f"type({place.label})", type(value))
        if type(value) is not FunctionType or not self.script.is_constant(place.code):
            self.script.guard(f"type({place.code}) is {self.script.constant(type(value))}")

    def _tuple(self, value: Any, place: Place) -> Any:
        if (depth := self._depth) > 10 * MAX_DEPTH:
            refuse(f"tuples nest at most {10 * MAX_DEPTH} deep. Flatten them.")
        if (known := self._lifted.get(id(value))) and self.joins_twins():
            self.script.guard(f"{place.code} is {known[2]}")
            return known[1]
        self._guard_class(value, place)
        self._depth += 1
        items = List(self, value, place, tuple).opened()
        self._depth = depth
        image = items if type(value) is tuple else value._make(items)
        if image:
            self.originals[id(image)] = image, place.code
            self.has_twin_tuples |= known is not None
            self._lifted[id(value)] = value, image, place.code
        return image

    def _flatten(self, handler: Any) -> None:
        """The items of an argument are inputs in their order, unless it grows or is huge."""
        grows = self.varies(f"len({handler.place.label})", len(handler.value))
        if self._depth < MAX_DEPTH and len(handler.value) <= self.MAX_ARGUMENTS and not grows:
            self._depth += 1
            handler.opened()
            self._depth -= 1
        else:
            handler.place = handler.place._replace(role=Role.CAPTURED)

    def _image(self, value: Any, place: Place) -> Any:
        """A real object like `value` with stand-ins for its parts, if it has nothing else."""

        def part(name: str) -> Any:
            own = place._replace(code=f"{place.code}.{name}", role=Role.CAPTURED)
            return self.lift(getattr(value, name), own)

        kind = type(value)
        if kind is MethodType and origins.is_logging(value):
            return value
        if kind is MethodType and not self._is_followed(type(value.__self__), value.__self__):
            return ABSENT
        if kind in _PARTS:
            self._guard_class(value, place)
            image = kind(*map(part, _PARTS[kind]))
            if kind is cached_property:
                image.attrname = value.attrname
            return image
        if kind is partial:
            self._guard_class(value, place)
            made: Any = partial(print)  # its keywords are the copy that is written back
            made.__setstate__((part("func"), part("args"), plain(part("keywords")), None))
            return made
        if kind is BuiltinMethodType and type(value.__self__) in (*KINDS, np.ndarray):
            self._guard_class(value, place)
            return getattr(part("__self__"), part("__name__"))
        return ABSENT

    def _is_followed(self, kind: type, value: Any = None) -> bool:
        """Whether the trace looks into the instances of `kind`."""
        kind = value if isinstance(value, type) else kind
        module = origins.module_of(kind)
        is_plain = not self.is_library(module) or f"{module}.{kind.__name__}" in _PLAIN
        return is_plain and is_written_in_python(kind) and not hasattr(kind, "_member_map_")

    def _handler(self, value: Any, place: Place) -> Handler:
        kind, own = type(value), self.script.constant
        make: type[Handler] = Foreign
        if id(value) in self._namespaces:
            self.script.guard(f"{place.code} is {own(value)}")
            return self._namespaces[id(value)]
        if issubclass(kind, type):
            is_plain = kind.__call__ is type.__call__ and self._is_followed(kind, value)
            make = Class if is_plain else Foreign
        elif issubclass(kind, ModuleType):
            make = Module
        elif kind in KINDS:
            make = KINDS[kind]
        elif issubclass(kind, Wrapper) or (kind is FunctionType and self._is_traced(value)):
            make = Function
        elif self._is_followed(kind):
            make = Object
        elif origins.is_pure_callable(value) or origins.is_logging(value):
            make = Pure
        if make in (Pure, Module) or issubclass(kind, type):
            self.note(place.label, id(value))
            if kind is not BuiltinMethodType and place.code != own(value):
                self.script.guard(f"{place.code} is {own(value)}")
            elif place.code != own(value):
                self.script.guard(f"{place.code} == {own(value)}")
        else:
            self._guard_class(value, place)
        return make(self, value, place)

    def _is_traced(self, function: FunctionType) -> bool:
        """A library's decorator leaves a closure, through which the user's own code is reached."""
        return not self.is_library(origins.module_of(function)) or (
            bool(function.__closure__) and not self._is_librarys_own(function)
        )

    def _is_librarys_own(self, function: FunctionType) -> bool:
        if function.__code__.co_qualname == "singledispatch.<locals>.dispatch":  # it keeps a cache
            return True
        inner = getattr(function, "__wrapped__", None)
        if inner is None:
            return "<locals>" not in function.__code__.co_qualname
        return self.is_library(origins.module_of(inner))


def _call_unbound(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As in `dict.__setitem__(self, key, value)`, where C would not take a proxy."""
    handler, name = handler_of(args[0]) if args else None, method.__name__
    if handler and isinstance(handler.value, method.__objclass__):
        if isinstance(handler, Object):
            return handler.bind(Builtin(method.__objclass__, method), name)(*args[1:], **kwargs)
        if isinstance(handler, Container):
            return handler.special(name, *args[1:], **kwargs)
    return method(*args, **kwargs)
