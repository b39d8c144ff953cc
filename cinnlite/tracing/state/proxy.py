"""What traced code holds in place of a value that it must not have: stand-ins, and proxies."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import ABSENT

if TYPE_CHECKING:
    from cinnlite.tracing.state.spelling import Speller
    from cinnlite.tracing.state.world import World

#: How the text of a stand-in starts. No string with it in may leave the trace.
MARK = "<traced "

ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]
_OTHERS = """
    divmod rdivmod neg pos abs invert lt le gt ge int float complex index round trunc floor ceil
    len getitem setitem delitem contains iter next reversed call enter exit get set delete fspath
"""
_OPTIONAL = [side + name for name in ARITHMETIC for side in ("", "r", "i")] + _OTHERS.split()
_ALWAYS = ["bool", "eq", "ne", "hash", "repr", "str", "format", "dir", "copy", "deepcopy"]


class StandIn:
    """What a function holds in place of an array or a number."""

    __slots__ = ()

    def _is_traced(self) -> bool:
        """Whether its value is unknown until the call."""
        return True

    def _now(self) -> Any:
        """What is traced, or else the plain value."""
        return self

    def _writable(self) -> Any:
        """It as a traced array, for data to be written to."""
        return self


class Role(Enum):
    ARGUMENT = auto()  # or an item of one: its floats are inputs
    STATIC = auto()  # a constant, whatever it is
    CAPTURED = auto()  # its numbers are constants until they are seen to change
    FRESH = auto()  # the result of a call that cannot be repeated


class Place(NamedTuple):
    """Where a value came from."""

    code: str  # in the script
    label: str  # in the user's words, such as `self.m`. It is the same in every trace.
    title: str  # the name for a kernel's input
    role: Role = Role.CAPTURED
    parameter: str = ""
    dynamic: Sequence[int] = ()

    def item(self, code: str, key: object) -> Place:
        title = f"{self.title}_{key}"
        return self._replace(code=code, label=f"{self.label}[{key!r}]", title=title)

    def attribute(self, code: str, name: str) -> Place:
        role = Role.FRESH if self.role is Role.FRESH else Role.CAPTURED
        return Place(code, f"{self.label}.{name}".lstrip("."), name, role)


class Store(NamedTuple):
    """A change to `target` that is held back: `template` over the code of each of `values`."""

    target: object
    template: str
    values: tuple[Any, ...] = ()


class Handler:
    """Answers for one proxy. The value is only ever read through it while tracing."""

    def __init__(self, world: World, value: Any, place: Place) -> None:
        self.world, self.value, self.place = world, value, place
        self.script, self.code = world.script, place.code
        self.proxy: Any = object.__new__(_proxy_class(type(value), isinstance(value, type)))
        _HANDLER.__set__(self.proxy, self)
        world.handlers.append(self)

    def attribute(self, name: str) -> Any:
        raise NotImplementedError

    def assign(self, name: str, value: Any) -> None:
        """Set an attribute, or delete it if `value` is `ABSENT`."""
        refuse(f"cl.jit cannot change {self.place.label}.{name}. Do so outside the function.")

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """An operator or another method that Python looks up on the class, such as `__len__`."""
        return self.attribute(name)(*args, **kwargs)

    def kind(self) -> Any:
        """What `type` gives."""
        return self.world.constant(type(self.value), type(self.value).__name__)

    def stores(self) -> Iterator[Store]:
        """What the function has changed in it so far."""
        return iter(())

    def watched(self) -> str:
        """The code of a `Watched` for what has been read of it, if there is any such."""
        return ""

    def held(self) -> dict[str, Any]:
        """Those of its own attributes in which it keeps what the function has stored."""
        return {}

    def spell(self, speller: Speller) -> str:
        return self.code

    def plain(self) -> Any:
        """What pure library code is given for it."""
        return self.proxy


class Proxy:
    """It has only those special methods that the value's class has."""

    __slots__ = ("__dict__", "__weakref__", "handler")

    def __getattribute__(self, name: str) -> Any:
        handler = _HANDLER.__get__(self)
        if name == "__class__":  # `isinstance` and `super` need the real one
            is_traced_code = handler.world.is_caller_traced()
            return handler.kind() if is_traced_code else type(handler.value)
        if name in ("__copy__", "__deepcopy__") and not handler.world.is_caller_traced():
            return object.__getattribute__(self, name)
        return handler.attribute(name)

    def __setattr__(self, name: str, value: Any) -> None:
        _HANDLER.__get__(self).assign(name, value)

    def __delattr__(self, name: str) -> None:
        _HANDLER.__get__(self).assign(name, ABSENT)


_HANDLER = vars(Proxy)["handler"]


def handler_of(value: Any) -> Any:
    """The handler of a proxy. None for anything else."""
    return _HANDLER.__get__(value) if issubclass(type(value), Proxy) else None


def class_of(value: Any) -> type:
    """The real class of what `value` stands for."""
    if handler := handler_of(value):
        return type(handler.value)
    return value.__class__ if issubclass(type(value), StandIn) else type(value)


def leaves(value: Any) -> Iterator[Any]:
    """What is in nested tuples, lists, dicts and slices."""
    if type(value) is slice:
        value = value.start, value.stop, value.step
    if type(value) in (list, tuple, dict):
        for item in value.values() if type(value) is dict else value:
            yield from leaves(item)
    else:
        yield value


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """`value` with `change` applied to each of its `leaves`. What has not changed is not copied."""
    kind = type(value)
    if kind not in (list, tuple, dict, slice):
        return change(value)
    old = value.values() if kind is dict else value
    old = (value.start, value.stop, value.step) if kind is slice else old
    new = [mapped(change, item) for item in old]
    if all(map(operator.is_, old, new)):
        return value
    if kind is dict:
        return dict(zip(value, new, strict=True))
    return slice(*new) if kind is slice else kind(new)


def plain(value: Any) -> Any:
    """What pure library code is given for `value`: a real container or function for a proxy."""
    return handler.plain() if (handler := handler_of(value)) else value


def all_plain(value: Any) -> Any:
    """`value`, with all that is in it `plain`."""
    return mapped(lambda x: x if (new := plain(x)) is x else all_plain(new), value)


def _proxy_class(kind: type, is_class: bool) -> type:
    names = [n for n in _OPTIONAL if any(vars(base).get(f"__{n}__") for base in kind.__mro__)]
    names += ["getitem", "instancecheck", "subclasscheck"] * is_class
    names += ["radd"] * (kind in (list, deque))
    protocol = next((abc for abc in (Mapping, Sequence) if issubclass(kind, abc)), None)
    return _made(kind.__name__, (*names, *_ALWAYS), protocol)


@lru_cache(maxsize=1024)
def _made(title: str, names: tuple[str, ...], protocol: Any) -> type:
    def forward(name: str) -> Callable[..., Any]:
        return lambda self, /, *args, **kwargs: _HANDLER.__get__(self).special(
            name, *args, **kwargs
        )

    methods = {f"__{name}__": forward(f"__{name}__") for name in names}
    made = type(f"{MARK}{title}>", (Proxy,), {"__slots__": (), **methods})
    if protocol:
        protocol.register(made)  # for `match`
    return made
