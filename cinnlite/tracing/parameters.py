"""A jitted function's parameters: its options, and the place of each argument of a call."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import ArgumentError, user_line
from cinnlite.tracing.state.proxy import Place, Role
from cinnlite.tracing.state.world import World


class _Given(NamedTuple):
    value: Any
    code: str


class Parameters:
    def __init__(self, function: Any, title: str, static: Any, dynamic: Any) -> None:
        try:
            self._static = [static] if isinstance(static, str) else list(static)
            self._dynamic = {
                name: [int.__index__(d) for d in ([given] if isinstance(given, int) else given)]
                for name, given in dict(dynamic or {}).items()
            }
        except (TypeError, ValueError):
            raise ArgumentError(
                f"{user_line()}: cl.jit takes options such as static=['alpha'] and "
                f"dynamic={{'x': [0]}}, not static={static!r} and dynamic={dynamic!r}."
            ) from None
        self._function, self._title = function, title
        special = [*self._static, *self._dynamic]
        names = list(self._signature(bool(special)).parameters) if special else []
        for name in special:
            if name not in names or (name in self._static and name in self._dynamic):
                raise ArgumentError(
                    f"{user_line()}: static= and dynamic= each take their own of the parameters "
                    f"{names}, not {name!r}."
                )

    def lifted(self, world: World, args: Any, kwargs: Any) -> tuple[list[Any], dict[str, Any]]:
        """Stand-ins for the arguments and defaults, made in the order of the parameters."""
        script, signature = world.script, self._signature(bool(self._static or self._dynamic))
        script.guard(f"[*kwargs] == {script.constant(list(kwargs))}" if kwargs else "not kwargs")
        by_position = list(map(_Given, args, script.unpack("args", len(args))))
        by_name = {k: _Given(x, f"kwargs[{script.constant(k)}]") for k, x in kwargs.items()}
        try:
            bound = signature.bind(*by_position, **by_name)
        except TypeError as error:
            raise ArgumentError(f"{user_line()}: {self._title}(): {error}.") from None
        is_wrapper = (self._static or self._dynamic) and hasattr(self._function, "__wrapped__")
        package = str(getattr(self._function, "__module__", "")).partition(".")[0]
        if not is_wrapper and package not in ("numpy", "scipy"):  # else they are best left out
            for name, parameter in signature.parameters.items():
                if name not in bound.arguments and parameter.default is not parameter.empty:
                    default = _Given(parameter.default, script.constant(parameter.default))
                    self._guard_default(world, parameter)
                    if parameter.kind is not parameter.POSITIONAL_ONLY:
                        by_name[name] = bound.arguments[name] = default
        made = {
            id(given): world.lift(given.value, place)
            for name in signature.parameters
            for given, place in self._places(name, bound.arguments.get(name, ()))
        }
        return [made[id(x)] for x in by_position], {k: made[id(x)] for k, x in by_name.items()}

    def _guard_default(self, world: World, parameter: inspect.Parameter) -> None:
        own, function = world.script.constant, self._function
        if parameter.name in (getattr(function, "__kwdefaults__", None) or ()):
            default = f"{own(function)}.__kwdefaults__[{own(parameter.name)}]"
            world.script.guard(f"{default} is {own(function.__kwdefaults__[parameter.name])}")
        elif hasattr(function, "__defaults__"):
            world.script.guard(f"{own(function)}.__defaults__ is {own(function.__defaults__)}")

    def _places(self, name: str, given: Any) -> Iterator[tuple[_Given, Place]]:
        role = Role.STATIC if name in self._static else Role.ARGUMENT
        place = Place("", name, name, role, name, self._dynamic.get(name, ()))
        if type(given) is _Given:
            yield given, place._replace(code=given.code)
            return
        for key, item in given.items() if type(given) is dict else enumerate(given):
            yield item, place.item(item.code, key)

    def _signature(self, looks_through_decorators: bool) -> inspect.Signature:
        if not isinstance(self._function, np.ufunc):  # whose defaults cannot all be passed
            with suppress(ValueError):
                return inspect.signature(self._function, follow_wrapped=looks_through_decorators)
        return inspect.signature(lambda *args, **kwargs: None)
