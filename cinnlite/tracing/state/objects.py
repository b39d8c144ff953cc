"""Proxies of the user's objects, classes and modules. They look up attributes as Python does."""

from __future__ import annotations

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from types import GetSetDescriptorType, MemberDescriptorType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from cinnlite.tracing.state.containers import KINDS
from cinnlite.tracing.state.journal import Watched
from cinnlite.tracing.state.proxy import MARK, Handler, Place, Store, class_of, handler_of
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import ABSENT

if TYPE_CHECKING:
    from cinnlite.tracing.state.spelling import Speller
    from cinnlite.tracing.state.world import World

_IMMUTABLE_CLASS = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
#: In a subclass of one of the dicts of `collections`, these call the subclass's own methods.
_COMPOUND = {"update", "subtract", "setdefault", "pop", "popitem", "copy", "__or__", "__ior__"}


class Builtin(NamedTuple):
    """An attribute of a class that is written in C."""

    base: type
    value: Any


def is_written_in_python(kind: type) -> bool:
    """Whether a proxy can follow all that its instances hold."""
    known = object, SimpleNamespace, *KINDS
    return all(base in known or not base.__flags__ & _IMMUTABLE_CLASS for base in kind.__mro__)


def look_up(world: World, kind: type, name: str, after: type | None = None) -> Any:
    """What the classes of `kind`, or those of them past `after`, have under `name`."""
    for base in kind.__mro__[kind.__mro__.index(after) + 1 if after else 0 :]:
        if base.__flags__ & _IMMUTABLE_CLASS or base in KINDS:
            if name in vars(base):
                return Builtin(base, vars(base)[name])
        elif (found := world.namespace(base).get(name)) is not ABSENT:
            return found
    return ABSENT


def bound(found: Any, instance: Any, owner: Any) -> Any:
    """A class's attribute as an instance, or the class itself, gives it."""
    if not hasattr(class_of(found), "__get__"):
        return found
    if handler := handler_of(found):
        return handler.special("__get__", instance, owner)
    return found.__get__(instance, owner)


def _is_native(found: Any) -> bool:
    """Whether it is a slot, or another field that C code keeps."""
    kind = type(found.value if type(found) is Builtin else found)
    return kind in (MemberDescriptorType, GetSetDescriptorType) or kind.__name__ == "_tuplegetter"


class Object(Handler):
    """An instance. One that the function made has no code, and is built only if it is kept."""

    def __init__(self, world: World, value: Any, place: Place, items: Any = None) -> None:
        super().__init__(world, value, place)
        self._class: Any = type(value)
        self._base: Any = next((base for base in self._class.__mro__ if base in KINDS), None)
        self._own_items = items
        self._slots: dict[str, Any] = {}  # as they were read
        self._set_slots: dict[str, Any] = {}

    @cached_property
    def fields(self) -> Any:
        """Its `__dict__`, if it has one."""
        if not self._class.__dictoffset__:
            return None
        if not self.code:
            return {}
        code = self.script.call(object.__getattribute__, self.code, "'__dict__'")
        if self._class.__getattribute__ is object.__getattribute__:
            code = f"{self.code}.__dict__"
        own = object.__getattribute__(self.value, "__dict__")
        return self.world.attributes(own, self.place._replace(code=code), self.value).proxy

    @cached_property
    def items(self) -> Any:
        """It as the built-in container that its class extends."""
        assert self._base
        if not self.code:
            return self._base() if self._own_items is None else self._own_items
        return KINDS[self._base](self.world, self.value, self.place, self._base).proxy

    def attribute(self, name: str) -> Any:
        try:
            return self.special("__getattribute__", name)
        except AttributeError:
            if look_up(self.world, self._class, "__getattr__") is ABSENT:
                raise
        return self.special("__getattr__", name)

    def assign(self, name: str, value: Any) -> None:
        if value is ABSENT:
            self.special("__delattr__", name)
        else:
            self.special("__setattr__", name, value)

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if (found := look_up(self.world, self._class, name)) is not ABSENT:
            return self.bind(found, name)(*args, **kwargs)
        if name == "__bool__":
            return not hasattr(self._class, "__len__") or len(self.proxy) > 0
        return self._copy(*args)

    def bind(self, found: Any, name: str) -> Any:
        """What `look_up` found, for this instance."""
        if _is_native(found):
            return self._slot(name)
        if type(found) is not Builtin:
            return bound(found, self.proxy, self.kind())
        if own := getattr(self, f"_inherited_{name.strip('_')}", None):
            return own
        if name in _COMPOUND and self._base in (OrderedDict, Counter, defaultdict):
            self._refuse_overrides(name)
        if found.base in KINDS:
            return getattr(self.items, name)
        if not callable(found.value):
            return found.value
        return lambda *args, **kwargs: refuse(
            f"cl.jit cannot follow {found.base.__name__}.{name}. Call it outside the function."
        )

    def stores(self) -> Iterator[Store]:
        for name, value in self._set_slots.items() if self.code else ():
            if self._slots.get(name, ABSENT) is not value:
                self.world.note_store(self.place.attribute("", name).label, value)
                code = self.script.call(object.__setattr__, self.code, "{}", "{}")
                yield Store(self.value, code, (name, value))

    def held(self) -> dict[str, Any]:
        self.absorb()
        own = {} if self.code else {"fields": self.fields, "items": self._base and self.items}
        return own | ({"_set_slots": self._set_slots} if self._set_slots else {})

    def watched(self) -> str:
        given = self.script.constant(_slots_of), self.code, self.script.constant(tuple(self._slots))
        return self.script.call(Watched, *given) if self._slots else ""

    def spell(self, speller: Speller) -> str:
        if self.code:
            return self.code
        self.absorb()
        base, call = self._base or object, self.script.call
        first = [speller(self.items)] if base is tuple else []
        made = call(base.__new__, self.script.constant(self._class), *first)
        name = speller.new(self.proxy, made)
        if issubclass(base, dict):
            factory = [speller(self.items.default_factory)] if base is defaultdict else []
            speller.lines.append(call(base.__init__, name, *factory))
            setter = self._base.__setitem__
            for pair in self.items.items():
                speller.lines.append(call(setter, name, *map(speller, pair)))
        elif base not in (object, tuple):
            limit = [speller(self.items.maxlen)] if base is deque else []
            speller.lines.append(call(base.__init__, name, speller(self.items), *limit))
        if self.fields:
            own = call(object.__getattribute__, name, "'__dict__'")
            speller.lines.append(f"{own}.update({speller.pairs(self.fields.items())})")
        for pair in self._set_slots.items():
            speller.lines.append(call(object.__setattr__, name, *map(speller, pair)))
        return name

    def absorb(self) -> None:
        """Take over what `object.__setattr__` has put into the proxy itself."""
        pending = object.__getattribute__(self.proxy, "__dict__")
        for name in list(pending):
            self._inherited_setattr(name, pending.pop(name))

    def _slot(self, name: str) -> Any:
        if name in ("__dict__", "__class__"):
            return self.fields if name == "__dict__" else self.kind()
        if name in self._set_slots:
            return self._set_slots[name]
        if self._base is tuple and name in getattr(self._class, "_fields", ()):
            return self.items[self._class._fields.index(name)]
        if name not in self._slots:
            code = self.script.call(_slot_of, self.code, self.script.constant(name))
            value = _slot_of(self.value, name)
            place = self.place.attribute(code, name)
            self._slots[name] = self.world.lift(value, place) if self.code else ABSENT
        if self._slots[name] is ABSENT:
            raise self._lacks(name)
        return self._slots[name]

    def _lacks(self, name: str) -> AttributeError:
        return AttributeError(f"{self._class.__name__!r} object has no attribute {name!r}")

    def _has_own(self, name: str) -> bool:
        found = look_up(self.world, self._class, name)
        return found is not ABSENT and type(found) is not Builtin

    def _refuse_overrides(self, name: str) -> None:
        if any(map(self._has_own, ("__getitem__", "__setitem__", "__delitem__"))):
            refuse(
                f"cl.jit cannot follow {self._base.__name__}.{name} into the methods of "
                f"{self._class.__name__}. Read and set its items one by one."
            )

    def _inherited_getitem(self, key: Any) -> Any:
        if issubclass(self._base, dict) and self._has_own("__missing__") and key not in self.items:
            return self.special("__missing__", key)
        return self.items[key]

    def _inherited_getattribute(self, name: str) -> Any:
        self.absorb()
        found = look_up(self.world, self._class, name)
        if not _is_native(found) and not hasattr(class_of(found), "__set__"):
            own = ABSENT if self.fields is None else self.fields.get(name, ABSENT)
            if own is not ABSENT:
                return own
        if found is ABSENT:
            raise self._lacks(name)
        return self.bind(found, name)

    def _inherited_setattr(self, name: str, value: Any) -> None:
        found = look_up(self.world, self._class, name)
        if type(found) is MemberDescriptorType:
            self._set_slots[name] = value
        elif _is_native(found):
            Handler.assign(self, name, value)
        elif hasattr(class_of(found), "__set__"):
            found.__set__(self.proxy, value)
        elif self.fields is None:
            raise self._lacks(name)
        else:
            self.fields[name] = value

    def _inherited_delattr(self, name: str) -> None:
        found = look_up(self.world, self._class, name)
        if _is_native(found):
            Handler.assign(self, name, ABSENT)
        elif hasattr(class_of(found), "__delete__"):
            found.__delete__(self.proxy)
        elif self.fields is None or self.fields.pop(name, ABSENT) is ABSENT:
            raise self._lacks(name)

    def _inherited_init(self, *args: Any, **kwargs: Any) -> None:
        if self._base in (OrderedDict, Counter) and (args or kwargs):
            self._refuse_overrides("__init__")
        if self._base not in (None, tuple):
            getattr(self.items, "__init__")(*args, **kwargs)  # noqa: B009
        elif issubclass(self._class, SimpleNamespace):
            self.fields.update(*args, **kwargs)
        elif (args or kwargs) and self._class.__new__ is object.__new__:
            raise TypeError(f"{self._class.__name__}() takes no arguments")

    def _inherited_eq(self, other: Any) -> Any:
        if self._base:
            return self.items == other
        if issubclass(self._class, SimpleNamespace) and isinstance(other, SimpleNamespace):
            return self.fields == other.__dict__
        return other is self.proxy or NotImplemented

    def _inherited_ne(self, other: Any) -> Any:
        is_equal = self.special("__eq__", other)
        return is_equal if is_equal is NotImplemented else not is_equal

    def _inherited_hash(self) -> int:
        return hash(self.items) if self._base else object.__hash__(self.value)

    def _inherited_repr(self) -> str:
        return f"{MARK}{self._class.__name__}>"

    def _inherited_str(self) -> str:
        return repr(self.proxy)

    def _inherited_format(self, specification: str) -> str:
        return format(str(self.proxy), specification)

    def _copy(self, memo: Any = None) -> Any:
        hooks = "__reduce_ex__", "__reduce__", "__getstate__", "__setstate__"
        if any(map(self._has_own, hooks)):
            refuse(f"cl.jit cannot copy a {self._class.__name__}. Call the class to make another.")
        same: Any = (lambda x: x) if memo is None else partial(copy.deepcopy, memo=memo)
        other = new_object(self.world, self._class, self._base and same(copy.copy(self.items)))
        if memo is not None:
            memo[id(self.proxy)] = other.proxy
        self.absorb()
        if self.fields is not None:
            other.fields.update({name: same(value) for name, value in self.fields.items()})
        for base in self._class.__mro__:
            for name, slot in vars(base).items():
                is_slot = type(slot) is MemberDescriptorType and name != "__dict__"
                if is_slot and hasattr(self.proxy, name):
                    other._set_slots[name] = same(self._slot(name))
        return other.proxy


def _slot_of(value: Any, name: str) -> Any:
    try:
        return object.__getattribute__(value, name)
    except AttributeError:
        return ABSENT


def _slots_of(value: Any, names: Sequence[str]) -> list[Any]:
    return [_slot_of(value, name) for name in names if not name.startswith("__")]


def new_object(world: World, kind: type, items: Any = None) -> Object:
    if not is_written_in_python(kind) or hasattr(kind, "__del__"):
        refuse(f"cl.jit cannot make a {kind.__name__}. Make it outside, and pass it in.")
    base: Any = next(b for b in kind.__mro__ if b.__flags__ & _IMMUTABLE_CLASS)
    return Object(world, base.__new__(kind), Place("", kind.__name__, kind.__name__), items)


class Class(Handler):
    def attribute(self, name: str) -> Any:
        found = look_up(self.world, self.value, name)
        if found is ABSENT and (own := self._of_metaclass(name)) is not ABSENT:
            return own
        if found is ABSENT or type(found) is Builtin or name == "__dict__":
            if name == "__dict__":
                return self.world.namespace(self.value).proxy
            value = getattr(self.value, name)
            return self.world.constant(value, f"{self.place.label}.{name}")
        return found if _is_native(found) else bound(found, None, self.proxy)

    def assign(self, name: str, value: Any) -> None:
        if value is ABSENT or name.startswith("__"):
            super().assign(name, value)
        self.world.namespace(self.value).special("__setitem__", name, value)

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if (own := self._of_metaclass(name)) is not ABSENT:
            return own(*args, **kwargs)
        match name:
            case "__call__":
                made = self.attribute("__new__")(self.proxy, *args, **kwargs)
                if issubclass(class_of(made), self.value) and handler_of(made):
                    handler_of(made).special("__init__", *args, **kwargs)
                return made
            case "__getitem__" if any(
                "__class_getitem__" in vars(base) and not self.world.is_library(base.__module__)
                for base in self.value.__mro__
            ):
                return self.attribute("__class_getitem__")(*args)
            case "__getitem__" | "__copy__" | "__deepcopy__":  # as in `Layer[float]`
                return self.proxy
            case "__instancecheck__":
                return issubclass(class_of(args[0]), self.value)
            case "__eq__" | "__ne__":
                return (args[0] is self.proxy) == (name == "__eq__")
            case "__bool__":
                return True
        real = [handler.value if (handler := handler_of(x)) else x for x in args]
        result = getattr(type(self.value), name)(self.value, *real)
        return self.world.constant(result, self.place.label)

    def _of_metaclass(self, name: str) -> Any:
        """What a metaclass of the user's has under `name`."""
        for base in type(self.value).__mro__:
            is_own = not self.world.is_library(base.__module__)
            if is_own and (found := self.world.namespace(base).get(name)) is not ABSENT:
                return bound(found, self.proxy, self.kind())
        return ABSENT


class Module(Handler):
    def attribute(self, name: str) -> Any:
        names = self.world.globals_of(vars(self.value))
        if name == "__dict__":
            return names.proxy
        is_lazy = name not in vars(self.value) and "__getattr__" in vars(self.value)
        if is_lazy and name not in names.stored:
            return self.world.call_foreign(getattr, (self.proxy, name), {}, self.place)
        if (found := names.get(name)) is ABSENT:
            raise AttributeError(f"module {self.value.__name__!r} has no attribute {name!r}")
        return found

    def assign(self, name: str, value: Any) -> None:
        if value is ABSENT or self.world.is_library(self.value.__name__):
            super().assign(name, value)
        self.world.globals_of(vars(self.value)).stored[name] = value

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name in ("__eq__", "__ne__"):
            return (args[0] is self.proxy) == (name == "__eq__")
        return True if name == "__bool__" else getattr(self.value, name)(*args)


class Super:
    """What `super()` gives for a proxy."""

    def __init__(self, after: type, instance: Any) -> None:
        self.given = after, handler_of(instance)

    def __getattribute__(self, name: str) -> Any:
        after, handler = object.__getattribute__(self, "given")
        is_class = isinstance(handler, Class)
        kind = handler.value if is_class else type(handler.value)
        if (found := look_up(handler.world, kind, name, after)) is ABSENT:
            raise AttributeError(f"'super' object has no attribute {name!r}")
        if not is_class:
            return handler.bind(found, name)
        if type(found) is Builtin:
            return handler.world.constant(getattr(found.base, name), name)
        return bound(found, None, handler.proxy)
