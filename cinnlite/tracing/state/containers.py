"""Proxies of lists, dicts, sets and deques.

A container is read as little as possible, so that a growing history or a large table costs no
guard: an item is read when it is asked for, and an `append` reads nothing. Any other use *opens*
it. From then on it is a real copy with stand-ins in it, which is written back if it has changed.
"""

from __future__ import annotations

import copy
import dis
import operator
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from cinnlite.errors import user_frame
from cinnlite.tracing.state.journal import Watched
from cinnlite.tracing.state.numbers import Number
from cinnlite.tracing.state.proxy import Handler, Place, Role, StandIn, Store, class_of, handler_of
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import ABSENT, are_same, is_constant, is_number

if TYPE_CHECKING:
    from cinnlite.tracing.state.world import World

#: The numbers in a longer container stay constants, however they change.
MAX_VARYING = 256
_COMBINING = {"__add__", "__iadd__", "__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"}
_COMBINING |= {f"__{s}{n}__" for n in ("or", "and", "xor", "sub") for s in ("", "r", "i")}
_REFLECTED = {f"__r{n}__": n for n in ("add", "or", "and", "xor", "sub")}


class Container(Handler):
    """`base` is the built-in class whose methods it has: the value's own, or one that it extends.

    A method `lazy_x` stands for the method `x` until the container is opened.
    """

    def __init__(self, world: World, value: Any, place: Place, base: Any = None) -> None:
        super().__init__(world, value, place)
        self.base = base or type(value)
        self.copy: Any = None
        self._found: dict[Any, Any] = {}  # the items that have been read
        self._before: list[Any] = []  # the contents when it was opened
        self._has_changed = False  # at any time since
        self._in_order: list[Any] = []  # a set's, as its copy may have another order

    def attribute(self, name: str) -> Any:
        if not callable(getattr(self.base, name)):
            return getattr(self.opened(), name)
        return partial(self.special, name)

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        lazy = getattr(self, f"lazy_{name.strip('_')}", None)
        is_lazy = self.copy is None and not kwargs and name != "__add__"
        if lazy and is_lazy and (result := lazy(*args)) is not NotImplemented:
            return result
        if function := {"__bool__": bool, "__copy__": copy.copy}.get(name):
            return function(self.opened())  # type: ignore[operator]
        if name == "__deepcopy__":
            return copy.deepcopy(self.opened(), *args)
        if name == "__hash__":
            return hash(self.opened())
        if name in _COMBINING and isinstance(other := handler_of(args[0]), Container):
            args = (other.opened(),)
        if name in _REFLECTED:  # Python asks the right side of `[] += proxy` too
            side = "i" if _is_in_place() else ""
            return getattr(operator, f"__{side}{_REFLECTED[name]}__")(args[0], self.opened())
        if name == "__iter__" and self.base is set and next(self.stores(), None) is None:
            self.opened()
            return iter(self._in_order)
        result = getattr(self.opened(), name)(*args, **kwargs)
        return self.proxy if result is self.copy else result

    def plain(self) -> Any:
        return self.opened()

    def opened(self) -> Any:
        if self.copy is None:
            self.copy = self._read()
            self._before = self._contents()
            self._catch_up()
        return self.copy

    def stores(self) -> Iterator[Store]:
        if self.copy is None:
            yield from self._held_back()
        elif issubclass(type(self.copy), StandIn):  # a loop has put its own here
            yield from (self._store("clear"), self._store("extend", self.copy))
        elif not _are_identical(self._before, self._contents()):
            yield from self._write_back()

    def watched(self) -> str:
        return self.script.call(Watched, self.script.constant(_contents_of), self.code)

    def hold_back(self) -> None:
        self.opened()
        self._has_changed = True

    def held(self) -> dict[str, Any]:
        if self.copy is None:
            return self._pending()
        self._has_changed = self._has_changed or not _are_identical(self._before, self._contents())
        return {"copy": self.copy} if self._has_changed else {}

    def lazy_len(self) -> Any:
        return NotImplemented

    def lazy_bool(self) -> Any:
        if next(self.stores(), None) is not None:
            return NotImplemented
        self.script.guard(f"{'' if self.value else 'not '}{self._method('__len__')}")
        return bool(self.base.__len__(self.value))

    def length(self) -> Any:
        """What `len` gives: a number, if it keeps changing."""
        length = self.lazy_len() if self.copy is None else NotImplemented
        return len(self.opened()) if length is NotImplemented else length

    def _read(self) -> Any:
        raise NotImplementedError

    def _catch_up(self) -> None:
        """Make in the copy the changes that were held back before it was opened."""
        raise NotImplementedError

    def _pending(self) -> dict[str, Any]:
        raise NotImplementedError

    def _held_back(self) -> Iterator[Store]:
        raise NotImplementedError

    def _write_back(self) -> Iterator[Store]:
        fill = "update" if self.base is set else "extend"
        yield self._store("clear")
        yield self._store(fill, tuple(self.copy))

    def _contents(self) -> list[Any]:
        return list(self.copy)

    def _method(self, name: str, *arguments: str) -> str:
        if name == "__getitem__" and self.base is type(self.value):
            return f"{self.code}[{arguments[0]}]"
        return self.script.call(getattr(self.base, name), self.code, *arguments)

    def _store(self, name: str, *values: Any) -> Store:
        return Store(self.value, self._method(name, *["{}"] * len(values)), values)

    def _original_length(self) -> Any:
        place = Place(self._method("__len__"), f"len({self.place.label})", "length")
        return self.world.lift(self.base.__len__(self.value), place)

    def _items(self, code: str, values: Sequence[Any], keys: Sequence[Any]) -> list[Any]:
        """Stand-ins for all the `values` that `code` gives. Constants share one guard."""
        place, world = self.place, self.world
        if all(map(is_constant, values)):
            has_numbers = place.role is not Role.STATIC and any(map(is_number, values))
            is_input = place.role is not Role.CAPTURED or world.varies(place.label, tuple(values))
            if not (has_numbers and is_input and len(values) <= self._most_numbers()):
                snapshot = self.script.constant(tuple(values))
                self.script.guard(self.script.call(are_same, code, snapshot))
                return [self._found.get(key, x) for key, x in zip(keys, values, strict=True)]
            place = place._replace(role=Role.FRESH) if place.role is Role.CAPTURED else place
        codes = self.script.unpack(code, len(values))
        return [
            self._found[key] if key in self._found else world.lift(x, self._at(place, own, key))
            for key, x, own in zip(keys, values, codes, strict=True)
        ]

    def _most_numbers(self) -> int:
        return self.world.MAX_ARGUMENTS if self.place.role is Role.ARGUMENT else MAX_VARYING

    def _at(self, place: Place, code: str, key: Any) -> Place:
        return place.item(code, key)


class List(Container):
    """A list, a deque or a set. Or the items of a tuple whose class has methods of its own."""

    def __init__(self, world: World, value: Any, place: Place, base: Any = None) -> None:
        super().__init__(world, value, place, base)
        self._added: list[Any] = []

    def lazy_append(self, item: Any) -> None:
        self._added.append(item)

    def lazy_add(self, item: Any) -> Any:
        return NotImplemented if class_of(item).__hash__ is None else self._added.append(item)

    def lazy_len(self) -> Any:
        if self._added and self.base is not list:
            return NotImplemented
        return self._original_length() + len(self._added)

    def lazy_getitem(self, index: Any) -> Any:
        if self._added and self.base is not list:
            return NotImplemented
        if type(index) is Number and index.__class__ is int and not self._added:
            return self._varying_item(index)
        if type(index) is not int:
            return NotImplemented
        if -len(self._added) <= index < 0:
            return self._added[index]
        index += len(self._added) * (index < 0)
        if not -(length := self.base.__len__(self.value)) <= index < length:
            return NotImplemented
        if index not in self._found:
            code = self._method("__getitem__", str(index))
            item = self.base.__getitem__(self.value, index)
            self._found[index] = self.world.lift(item, self.place.item(code, index))
        return self._found[index]

    def _varying_item(self, index: Number) -> Any:
        if not -(length := self.base.__len__(self.value)) <= index._value < length:
            return NotImplemented
        place = self.place.item(self._method("__getitem__", index._code), "...")
        return self.world.lift(self.base.__getitem__(self.value, index._value), place)

    def _read(self) -> Any:
        values = list(self.base.__iter__(self.value))
        items = self._in_order = self._items(self._method("__iter__"), values, range(len(values)))
        if self.base is not deque:
            return self.base(items)
        self.world.expect(f"{self.code}.maxlen", self.value.maxlen, self.place.label)
        return deque(items, self.value.maxlen)

    def _catch_up(self) -> None:
        if self._added:
            (self.copy.update if self.base is set else self.copy.extend)(self._added)

    def _pending(self) -> dict[str, Any]:
        return {"_added": self._added} if type(self._added) is not list or self._added else {}

    def _held_back(self) -> Iterator[Store]:
        if type(self._added) is not list:  # a loop has put its own stand-in here
            return iter([self._store("update" if self.base is set else "extend", self._added)])
        return (self._store("add" if self.base is set else "append", x) for x in self._added)

    def _write_back(self) -> Iterator[Store]:
        if self.base is not list or len(self.copy) != len(self._before):
            yield from super()._write_back()
            return
        for n, (old, new) in enumerate(zip(self._before, self.copy, strict=True)):
            if new is not old:
                yield self._store("__setitem__", n, new)

    def _at(self, place: Place, code: str, key: Any) -> Place:
        place = place.item(code, key)
        return place._replace(role=Role.STATIC) if self.base is set else place  # it is hashed


class Dict(Container):
    """A dict. With an `owner` it is the attributes of an object, a class or a module."""

    def __init__(
        self, world: World, value: Any, place: Place, base: Any = None, owner: Any = ABSENT
    ) -> None:
        super().__init__(world, value, place, base)
        self.owner = owner
        #: What has been stored. A function's copy has this for its globals, and stores to it.
        self.stored: dict[Any, Any] = {}
        self.reserved: dict[str, Any] = {}  # what is in `stored` only so that it can serve so
        self._unhashed: list[tuple[Number, Any]] = []  # stored later, under keys that change

    def get(self, key: Any) -> Any:
        """The item, or `ABSENT`."""
        if self.copy is not None or self._unhashed or not is_constant(key):
            return self.opened().get(key, ABSENT)
        if key in self.stored and key not in self.reserved:
            return self.stored[key]
        if key not in self._found:
            own = self.script.constant(key)
            if self.base.__contains__(self.value, key):
                if self.base not in (dict, MappingProxyType):  # which may fill in what is missing
                    self.script.guard(f"{own} in {self.code}")
                place = self._at(self.place, self._method("__getitem__", own), key)
                self._found[key] = self.world.lift(self.base.__getitem__(self.value, key), place)
            else:
                self.script.guard(f"not {self._contains(own)}")
                self._found[key] = ABSENT
        return self._found[key]

    def watched(self) -> str:
        if self.copy is not None or self.owner is ABSENT:
            return super().watched()
        names = self.script.constant(tuple(self._found))
        return self.script.call(Watched, self.script.constant(_values_of), self.code, names)

    def lazy_get(self, key: Any, default: Any = None) -> Any:
        return default if (item := self.get(key)) is ABSENT else item

    def lazy_getitem(self, key: Any) -> Any:
        if (item := self.get(key)) is ABSENT and self.base in (dict, MappingProxyType):
            raise KeyError(key)
        return NotImplemented if item is ABSENT else item

    def lazy_contains(self, key: Any) -> Any:
        if self._unhashed or not is_constant(key):
            return NotImplemented
        if key in self.stored or key in self._found:
            return self.get(key) is not ABSENT
        is_there = self.base.__contains__(self.value, key)
        self.script.guard(
            f"{'' if is_there else 'not '}{self._contains(self.script.constant(key))}"
        )
        return is_there

    def lazy_setitem(self, key: Any, value: Any) -> Any:
        if type(key) is Number:
            return self._unhashed.append((key, value))
        if self._unhashed or not is_constant(key):
            return NotImplemented
        self.stored[key] = value
        return None

    def lazy_len(self) -> Any:
        return NotImplemented if next(self.stores(), None) else self._original_length()

    def _contains(self, key: str) -> str:
        if self.base is type(self.value):
            return f"{key} in {self.code}"
        return self._method("__contains__", key)

    def _read(self) -> Any:
        if self.reserved or isinstance(self.owner, type):
            refuse(
                f"cl.jit cannot follow all the variables of {self.place.label or 'a module'} at "
                "once, or the deletion of one. Name those that it needs, and set one to None."
            )
        keys, values = list(self.base.keys(self.value)), list(self.base.values(self.value))
        if all(map(is_constant, keys)):
            snapshot = self.script.constant(tuple(keys))
            self.script.guard(self.script.call(are_same, self._method("keys"), snapshot))
            own = keys
        else:
            codes = enumerate(self.script.unpack(self._method("keys"), len(keys)))
            places = (self.place.item(code, n)._replace(role=Role.STATIC) for n, code in codes)
            own, keys = list(map(self.world.lift, keys, places)), list(range(len(keys)))
            self._found = {n: self._found[k] for n, k in enumerate(own) if k in self._found}
        items = dict(zip(own, self._items(self._method("values"), values, keys), strict=True))
        if self.base is defaultdict:
            factory = self.place.attribute(f"{self.code}.default_factory", "default_factory")
            return defaultdict(self.world.lift(self.value.default_factory, factory), items)
        return self.base(items) if self.base in (OrderedDict, Counter) else items

    def _changes(self) -> list[tuple[Any, Any]]:
        stored = [(k, v) for k, v in self.stored.items() if k not in self.reserved]
        return stored + self._unhashed

    def _catch_up(self) -> None:
        for key, value in self._changes():
            self.copy[key] = value

    def _pending(self) -> dict[str, Any]:
        return {"stored": self.stored, "_unhashed": self._unhashed} if self._changes() else {}

    def _held_back(self) -> Iterator[Store]:
        for key, value in self._changes():
            if self._unhashed or self._found.get(key, ABSENT) is not value:
                yield self._set(key, value)

    def _write_back(self) -> Iterator[Store]:
        old = dict(zip(self._before[::2], self._before[1::2], strict=True))
        if not _are_identical(list(old), list(self.copy)[: len(old)]):
            old.clear()
            yield self._store("clear")
        for key, value in self.copy.items():
            if old.get(key, ABSENT) is not value:
                yield self._set(key, value)

    def _set(self, key: Any, value: Any) -> Store:
        self.world.note_store(
            self._at(self.place, "", key).label if is_constant(key) else "", value
        )
        if isinstance(self.owner, type):
            code = self.script.call(type.__setattr__, self.script.constant(self.owner), "{}", "{}")
            return Store(self.owner, code, (key, value))
        if self.base is type(self.value):
            return Store(self.value, f"{self.code}[{{}}] = {{}}", (key, value))
        return self._store("__setitem__", key, value)

    def _contents(self) -> list[Any]:
        return [part for pair in self.copy.items() for part in pair]

    def _at(self, place: Place, code: str, key: Any) -> Place:
        return place.item(code, key) if self.owner is ABSENT else place.attribute(code, str(key))


#: The handler for each built-in container.
KINDS: dict[type, type[Container]] = dict.fromkeys([list, deque, set, tuple], List)
KINDS |= dict.fromkeys([dict, OrderedDict, defaultdict, Counter, MappingProxyType], Dict)


def _contents_of(container: Any) -> list[Any]:
    return [*container, *(container.values() if isinstance(container, dict) else ())]


def _values_of(names: Any, keys: Sequence[str]) -> list[Any]:
    return [names.get(key, ABSENT) for key in keys]


def _is_in_place() -> bool:
    """Whether the operator that the user's code is at is one such as `+=`."""
    frame = user_frame()
    step = next(x for x in dis.get_instructions(frame.f_code) if x.offset >= frame.f_lasti)
    return step.opname == "BINARY_OP" and step.argrepr.endswith("=")


def _are_identical(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))
