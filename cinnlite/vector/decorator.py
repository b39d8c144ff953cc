"""`vector.jit`: which arguments are data, and which kernel serves a call."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, overload

import numpy as np

from cinnlite.errors import ArgumentError, user_line
from cinnlite.lang.convert import as_dtype
from cinnlite.runtime.aliasing import Aliases, find_aliases
from cinnlite.runtime.arguments import Array, view_of
from cinnlite.target import Target, find_target
from cinnlite.tracing.state.functions import Wrapper
from cinnlite.tracing.state.journal import EMPTY, Journal
from cinnlite.tracing.state.world import History, World
from cinnlite.vector.kernel import Argument, Recording, VectorKernel
from cinnlite.vector.trace import ACTIVE
from cinnlite.vector.variants import Constants, Variant

MAX_KERNELS = 256  # that a function keeps loaded

_USUAL_DATA = (np.ndarray, float)
_NEVER_DATA = (int, np.integer, np.bool_, str, bytes, type, list, tuple, dict)


class Arguments:
    """The arguments of a call, taken apart into data and all that a trace depends on."""

    def __init__(self, given: dict[str, Any], static: Collection[str]) -> None:
        self.given, self.static = given, static
        self.names: list[str] = []
        self.values: list[Any] = []
        self.arrays: dict[int, Array] = {}
        self.key = tuple([self._key(value, name, name in static) for name, value in given.items()])

    def _key(self, value: Any, name: str, static: bool) -> object:
        if not static and (type(value) in _USUAL_DATA or _is_data(value)):
            self.names.append(name)
            self.values.append(value)
            if type(value) is float or (array := view_of(value, name)) is None:
                return type(value)
            self.arrays[len(self.values) - 1] = array
            return type(array), array.dtype, array.size
        if isinstance(value, dict | list | tuple):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return type(value), *((k, self._key(v, f"{name}_{k}", static)) for k, v in items)
        if not isinstance(value, Hashable):
            raise ArgumentError(
                f"{user_line()}: {name!r} is {reprlib.repr(value)}. vector.jit takes arrays, "
                "floats, constants that can be hashed, and tuples, lists and dicts of those."
            )
        return type(value), repr(value) if isinstance(
            value, float | complex | np.generic
        ) else value

    def arguments(self) -> Iterator[Argument]:
        for number, (name, value) in enumerate(zip(self.names, self.values, strict=True)):
            if (array := self.arrays.get(number)) is not None:
                yield Argument(name, as_dtype(array.dtype), array.size)
            else:
                dtype = as_dtype(np.asarray(value).dtype)
                yield Argument(name, dtype, None, weak=not isinstance(value, np.generic))

    def run(self, world: World, function: Callable[..., Any], stand_ins: Sequence[Any]) -> Any:
        """Call `function` with `stand_ins` in place of the data."""
        rest = iter(stand_ins)

        def replaced(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: replaced(item) for key, item in value.items()}
            if isinstance(value, list | tuple):
                return getattr(value, "_make", type(value))(map(replaced, value))
            return next(rest) if _is_data(value) else world.constant(value, "an argument")

        given = {
            n: world.constant(value, n) if n in self.static else replaced(value)
            for n, value in self.given.items()
        }
        bound = inspect.signature(function).bind_partial()
        bound.arguments.update(given)
        return world.root(function, "the function")(*bound.args, **bound.kwargs)


class VectorFunction(Wrapper):
    def __init__(self, function: Callable[..., Any], static: Any, target: Target) -> None:
        if not callable(function):
            raise ArgumentError(f"{user_line()}: vector.jit takes a function, not {function!r}.")
        update_wrapper(self, function)
        self._function, self._signature = function, inspect.signature(function)
        self._name, self._target = getattr(function, "__name__", "kernel"), target
        self._static = list(static) if isinstance(static, list | tuple | set) else [static]
        if not all(name in list(self._signature.parameters) for name in self._static):
            raise ArgumentError(
                f"{user_line()}: vector.jit got static = {static!r}. "
                f"It takes names from {list(self._signature.parameters)}."
            )
        parameters = self._signature.parameters.values()
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._variants: dict[object, dict[Aliases, Variant]] = {}

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if ACTIVE.get() is not None:
            return self._function(*arguments, **named)
        call = self._call(arguments, named)
        values, journal = tuple(call.values), EMPTY
        # A replay refuses arrays that overlap in another way than its kernel's do.
        for variant in tuple(self._variants.get(call.key, {}).values()):
            if (result := variant.run(values, None, journal, variant.replay)) is None:
                return None
            journal = result
        variant = self._variant(call, journal := Journal() if journal is EMPTY else journal)
        return variant.run(values, None, journal, variant.call)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def kernel(self, /, *arguments: Any, **named: Any) -> VectorKernel:
        """The kernel that serves these arguments."""
        kernel = self._variant(self._call(arguments, named), journal := Journal()).kernel
        journal.undo()
        return kernel

    def _call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Arguments:
        if not named and len(arguments) == len(self._positional) == len(self._signature.parameters):
            return Arguments(dict(zip(self._positional, arguments, strict=True)), self._static)
        try:
            bound = self._signature.bind(*arguments, **named)
        except TypeError as error:
            raise ArgumentError(f"{user_line()}: {self._name}{self._signature}: {error}.") from None
        bound.apply_defaults()
        return Arguments(bound.arguments, self._static)

    def _variant(self, call: Arguments, journal: Journal) -> Variant:
        aliases = find_aliases(call.arrays)
        variant = self._variants.get(call.key, {}).get(aliases)
        if variant is None or not variant.applies(journal):
            recording = Recording(self._name, self._target, list(call.arguments()), aliases)
            world = Constants(str(self.__module__).partition(".")[0], History(), journal)
            with world.active():
                recording.record(partial(call.run, world, self._function))
                variant = Variant(world, VectorKernel(recording))
            if sum(map(len, tuple(self._variants.values()))) >= MAX_KERNELS:
                self._variants.clear()
            self._variants.setdefault(call.key, {})[aliases] = variant
        return variant


@overload
def jit(
    function: Callable[..., Any], *, static: Sequence[str] = (), target: str = ...
) -> VectorFunction: ...
@overload
def jit(
    *, static: Sequence[str] = (), target: str = ...
) -> Callable[[Callable[..., Any]], VectorFunction]: ...
def jit(function: Any = None, *, static: Sequence[str] = (), target: str = "host") -> Any:
    """Compile the instructions that `function` issues. Its arrays are written in place.

    Arrays become `LocalTensor`s and floats run-time scalars. Other arguments, and those that
    `static` names, are constants: the function is traced again for each new value.
    """
    if function is None:
        return partial(jit, static=static, target=target)
    return VectorFunction(function, static, find_target(target))


def _is_data(value: Any) -> bool:
    if isinstance(value, _NEVER_DATA):
        return False
    return isinstance(value, float | complex | np.generic) or view_of(value, "an array") is not None
