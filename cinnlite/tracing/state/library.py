"""Proxies of library code and its objects, which the trace does not look into.

A pure function is called while tracing. Anything else is *foreign*: the script calls it on every
call, before the kernel runs, and what it gives is an input. The tracer leaves to the kernel those
calls of NumPy and SciPy that cannot be made so early.
"""

from __future__ import annotations

import copy
import gc
import inspect
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from cinnlite.errors import user_line
from cinnlite.tracing.state import source
from cinnlite.tracing.state.containers import Container
from cinnlite.tracing.state.functions import traced_copy
from cinnlite.tracing.state.journal import EMPTY, Journal, Raised, bits_of, is_generator, is_numpys
from cinnlite.tracing.state.numbers import Number
from cinnlite.tracing.state.objects import Class, Object, new_object
from cinnlite.tracing.state.origins import (
    is_logging,
    is_numeric,
    is_standard,
    module_of,
    only_reads,
)
from cinnlite.tracing.state.proxy import (
    MARK,
    Handler,
    Place,
    Role,
    StandIn,
    Store,
    all_plain,
    handler_of,
    leaves,
    mapped,
    plain,
)
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.script import listed
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.state.values import ABSENT

if TYPE_CHECKING:
    from cinnlite.tracing.state.world import World

#: How many objects are searched for what a foreign call could see.
MAX_REACHED = 100_000


class Pure(Handler):
    """A function, or an object such as `np.r_`, that depends on its arguments alone."""

    def attribute(self, name: str) -> Any:
        value = getattr(self.value, name)
        place = self.place.attribute(self.script.constant(value), name)
        return Pure(self.world, value, place).proxy if callable(value) else value

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "__get__" and type(self.value) is FunctionType:
            return self.proxy if args[0] is None else MethodType(self.proxy, args[0])
        if name == "__get__":  # a built-in method in the user's class, as `dict.get` may be
            owner = handler_of(args[0])
            return getattr(owner.items, self.value.__name__) if owner else self.proxy
        if name in ("__copy__", "__deepcopy__", "__bool__"):
            return self.proxy if name != "__bool__" else True
        if name not in ("__call__", "__getitem__"):
            return getattr(self.value, name)(*map(plain, args))
        first = handler_of(args[0]) if args else None
        if isinstance(first, Class) and getattr(self.value, "__name__", "") == "__new__":
            is_tuple = self.value.__self__ is tuple
            return new_object(self.world, first.value, tuple(*args[1:]) if is_tuple else None).proxy
        builds = module_of(self.value) == "dataclasses" or self.value is vars(copy).get("replace")
        if isinstance(first, Object | Class) and builds:
            return traced_copy(self.world, self.value, self.place)(*args, **kwargs)
        if is_logging(self.value):
            return self.value(*args, **kwargs)
        function = self.value if name == "__call__" else self.value.__getitem__
        return self.world.call_pure(function, args, kwargs)

    def plain(self) -> Any:
        return self.value


class Foreign(Handler):
    """Every use of it is a foreign call, except that stores to it are held back."""

    def __init__(self, world: World, value: Any, place: Place) -> None:
        super().__init__(world, value, place)
        self._stores: list[Store] = []
        self._methods: dict[str, Any] = {}  # of a generator, or of NumPy or SciPy

    def attribute(self, name: str) -> Any:
        if is_logging(getattr(type(self.value), name, None)):
            return getattr(self.value, name)
        setting = self.script.call(setattr, self.code, "{}", "{}")
        for last in self._stores[-1:]:
            if last.template == setting and last.values[0] == name:
                return last.values[1]
        place = self.place.attribute("", name)
        if name in self._methods:
            return self._methods[name]
        is_known = is_generator(self.value) or is_numeric(type(self.value))
        if is_known and inspect.isroutine(getattr(type(self.value), name, None)):
            code = self.script.call(getattr, self.code, self.script.constant(name))
            self._methods[name] = self.world.lift(
                getattr(self.value, name), place._replace(code=code)
            )
            return self._methods[name]
        return call_foreign(self.world, getattr, (self.proxy, name), {}, place, is_call=False)

    def assign(self, name: str, value: Any) -> None:
        self._hold_back(*((delattr, name) if value is ABSENT else (setattr, name, value)))

    def special(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        kind = type(self.value)
        match name:
            case "__setitem__" | "__delitem__":
                return self._hold_back(getattr(kind, name), *args)
            case "__get__" if kind is FunctionType:
                return self.proxy if args[0] is None else MethodType(self.proxy, args[0])
            case "__repr__":
                return f"{MARK}{kind.__name__}>"
            case "__next__" | "__iter__" if hasattr(kind, "__next__"):
                refuse(
                    f"{self.place.label} is an iterator, whose items cl.jit could not put back. "
                    "Take the item outside the function and pass it in, or pass a list."
                )
            case "__enter__" if hasattr(kind, "acquire"):
                refuse("cl.jit cannot hold a lock while its kernel runs. Take it around the call.")
            case "__iter__":
                return iter(self._call(list))
            case "__bool__":
                return self._call(bool)
            case "__len__" | "__hash__" | "__index__" | "__int__" | "__float__" | "__complex__":
                result = self._call(getattr(kind, name))
                return result._now() if type(result) is Number else result
            case "__call__" if callable(self.value) and not _needs_tracing((args, kwargs)):
                return self.world.call_foreign(self.proxy, args, kwargs, self.place)
        if _needs_tracing((args, kwargs)) and (method := self._traced(name)):
            return method(*args, **kwargs)
        if name == "__call__":
            return self.world.call_foreign(self.proxy, args, kwargs, self.place)
        if not hasattr(kind, name):
            refuse(f"cl.jit cannot copy {self.place.label}. Copy it outside the function.")
        return self._call(getattr(kind, name), *args, **kwargs)

    def stores(self) -> Iterator[Store]:
        return iter(self._stores)

    def held(self) -> dict[str, Any]:
        return {"_stores": len(self._stores)} if self._stores else {}

    def _call(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.world.call_foreign(function, (self.proxy, *args), kwargs, self.place)

    def _hold_back(self, function: Any, *values: Any) -> None:
        if function not in (setattr, delattr):  # it copies the elements, as they are now
            values = mapped(lambda x: x.copy() if _is_array(x) else x, values)
        code = self.script.call(function, self.code, *["{}"] * len(values))
        self._stores.append(Store(self.value, code, values))

    def _traced(self, name: str) -> Any:
        """The method as code that can take stand-ins, if it is Python from another package."""
        function, place, receiver = self.value, self.place, []
        if type(function) is MethodType and not is_numeric(function):
            receiver = [self.attribute("__self__")]
            function, place = function.__func__, place._replace(code=f"{self.code}.__func__")
        elif type(function) is not FunctionType:
            function, receiver = getattr(type(function), name, None), [self.proxy]
            place = place._replace(code=self.script.constant(function))
        package = module_of(function).partition(".")[0]
        if type(function) is not FunctionType or package == "scipy" or is_standard(package):
            return None
        return partial(traced_copy(self.world, function, place), *receiver)


def _is_array(value: Any) -> bool:
    return issubclass(type(value), StandIn) and value.__class__ is np.ndarray


def _needs_tracing(given: Any) -> bool:
    """Whether it holds what only traced code can use."""
    return any(
        type(x) is FunctionType
        or isinstance(handler_of(x), Object | Class)
        or (issubclass(type(x), StandIn) and type(x) is not Number and x._is_traced())
        for x in leaves(all_plain(given))
    )


def call_foreign(
    world: World,
    function: Any,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    place: Place,
    is_call: bool = True,
) -> Any:
    """Make the call now and in the script. It gets copies of containers, and read-only arrays."""
    world.before_foreign_call()
    script, speller = world.script, Speller(world)
    args, kwargs = mapped(_opened, (tuple(args), kwargs))
    for x in leaves((args, kwargs)):
        if isinstance(handler := handler_of(x), Object):
            refuse(
                f"{place.label} is library code, where cl.jit cannot follow {handler.place.label}. "
                "Pass it plain numbers and arrays, or call it outside the function."
            )
    codes = [speller(function) if handler_of(function) else script.constant(function)]
    codes += [script.let(speller(x)) for x in (*args, *kwargs.values())]
    values = list(map(script.evaluate, codes))
    pairs = list(zip(codes, values, strict=True))
    is_deep = is_call or _is_pending(world, values[1])
    reached = list(reached_from(values)) if is_deep else []
    if any(id(x) in world.late_objects for x in reached):
        refuse(
            f"{place.label} is library code that runs before the kernel, and would miss what that "
            "has drawn or changed by now. Call it earlier, or outside the function."
        )
    touched = reachable(world, reached, place) + world.watched(reached)
    touched += [code for code, value in pairs if type(value) in (list, dict, set)]
    generators = [code for code, value in pairs[1:] if is_call and is_generator(value)]
    if is_generator(getattr(values[0], "__self__", None)):
        generators.append(f"{codes[0]}.__self__")
    elif module_of(values[0]).startswith(("numpy.random", "scipy")):
        generators.append(script.constant(np.random.mtrand._rand))
    world.guard_identities()
    is_draw = is_call and bool(generators) and is_numeric(values[0])
    for late, code in world.late_objects.values() if is_draw else ():
        for own in generators if is_numpys(late) and code else ():
            script.guard(f"{script.call(bits_of, own)} is not {script.call(bits_of, code)}")
    if not (world.foreign_calls or world.draws):
        empty = script.constant(EMPTY)
        script.prologue.append(f"if journal is {empty}: journal = {script.call(Journal)}")
    named = zip(map(script.constant, kwargs), codes[1 + len(args) :], strict=True)
    given = [
        str(world.draws if is_draw else world.foreign_calls),
        codes[0],
        listed(codes[1 : 1 + len(args)]),
    ]
    given += [f"{{{', '.join(map(': '.join, named))}}}", listed(generators), listed(touched)]
    token = (object() if world.late_objects else True) if is_draw else None
    given += map(script.constant, (user_line(), token))
    code = script.let(f"journal.call({', '.join(given)})")
    world.draws += is_draw
    world.foreign_calls += not is_draw
    if is_call and not generators and not only_reads(values[0]):
        world.acted_at = user_line()
    with world.suspended():
        result = script.evaluate(code)
    if type(result) is Raised:
        if isinstance(result.error, ValueError) and "read-only" in str(result.error):
            refuse(f"{place.label} writes to its argument. Use the array that it returns instead.")
        script.guard(f"type({code}.error) is {script.constant(type(result.error))}")
        raise result.error
    if is_call:
        count = world.foreign_calls + world.draws
        place = Place("", f"{place.label}() #{count}", place.title, Role.FRESH)
    return world.lift(result, place._replace(code=code))


def _opened(value: Any) -> Any:
    handler = handler_of(value)
    return mapped(_opened, handler.opened()) if isinstance(handler, Container) else value


def _is_pending(world: World, value: Any) -> bool:
    return any(store.target is value for store in world.stores())


def reachable(world: World, reached: Sequence[Any], place: Place) -> list[str]:
    """The code of the kernel's inputs that the call can reach. It must reach nothing held back."""
    pending, arrays = {id(store.target) for store in world.stores()}, world.outside_arrays()
    found = []
    for item in reached:
        is_pending = id(item) in pending
        for code, array, is_written in arrays if type(item) is np.ndarray else ():
            if np.may_share_memory(item, array):
                is_pending |= is_written
                found += [code] * item.flags.writeable
        if is_pending:
            refuse(
                f"{place.label} is library code that could see a change which cl.jit makes only "
                "after its kernel. Call it before the change, or outside the function."
            )
    return list(dict.fromkeys(found))


def reached_from(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(roots), set[int]()
    while pending and len(seen) < MAX_REACHED:
        if id(item := pending.pop()) in seen:
            continue
        seen.add(id(item))
        yield item
        if type(item) is FunctionType:
            pending += [item.__closure__, item.__defaults__]
            if "-packages" not in item.__code__.co_filename and not is_standard(module_of(item)):
                names = (name for code in source.codes_in(item.__code__) for name in code.co_names)
                pending += [item.__globals__.get(name) for name in names]
                yield item.__globals__
        elif not isinstance(item, type | ModuleType | FrameType):
            pending += gc.get_referents(item)
