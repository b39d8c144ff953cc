"""The calls that cannot be repeated, such as a random draw, as one call of a function made them.

A guard may fail after such a call, and a trace may start again. The next attempt takes the same
path up to there, so it is given the recorded result, and each call is made once.

Draws from NumPy's generators are counted apart. Another attempt may leave some of them to its
kernel, and then takes them back.
"""

from __future__ import annotations

import operator
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cinnlite.errors import TraceError
from cinnlite.tracing.state.values import has_contents


class Raised(NamedTuple):
    error: Exception


class Watched:
    """The values that `read(*given)` lists, which a call must leave as they are."""

    def __init__(self, read: Callable[..., list[Any]], *given: Any) -> None:
        self.copy = partial(read, *given)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.copy())


class Journal:
    """A script that gives up returns its journal."""

    __slots__ = ("_draws", "_results", "_states", "lessons", "mispredictions", "needs_constants")

    def __init__(self) -> None:
        self._results: list[Any] = []
        self._draws: list[tuple[Any, Any, Callable[[], Any]]] = []  # a token, a result, the call
        #: What kernels have seen in this call, by the site of each misprediction, and their count.
        self.lessons: dict[Any, Any] = {}
        self.mispredictions = 0
        self._states: dict[int, tuple[Callable[[Any], Any], Any]] = {}
        #: Whether the call has failed on a kernel that serves many sizes.
        self.needs_constants = False

    def call(
        self,
        number: int,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        generators: Iterable[Any] = (),
        inputs: Sequence[Any] = (),
        line: str = "",
        token: Any = None,
    ) -> Any:
        """The result of the call of this `number`.

        It may draw from `generators`, and must leave the arrays and containers of `inputs` alone.
        A draw has a `token`, which is the same in two attempts if they have come the same way.
        """
        if token is None and number < len(self._results):
            return self._results[number]
        if token is not None and number < len(self._draws):
            if self._draws[number][0] is token:
                return self._draws[number][1]
            self.undraw(number)
        for generator in generators:
            if id(generator) not in self._states:
                self._states[id(generator)] = saved(generator)
        snapshots = [value.copy() for value in inputs]
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            result = Raised(error)
        if inputs and not all(map(_is_unchanged, inputs, snapshots)):
            raise TraceError(
                f"{line}: this call has changed its argument, or something that the function read "
                "before it. Use what the call returns, or make it outside the jitted function."
            )
        if token is None:
            self._results.append(result)
        else:
            self._draws.append((token, result, partial(function, *args, **kwargs)))
        return result

    def undraw(self, count: int) -> None:
        """Leave NumPy's generators as the first `count` draws did."""
        if len(self._draws) > count:
            del self._draws[count:]
            for restore, state in reversed(self._states.values()):
                if type(state) is dict:  # that of Python's own generator is a tuple
                    restore(state)
            for _, _, again in self._draws:
                with suppress(Exception):
                    again()

    def undo(self) -> None:
        """Put the random generators back as they were."""
        for restore, state in reversed(self._states.values()):
            restore(state)
        self._states.clear()
        self._results.clear()
        self._draws.clear()


#: The journal of a call that has made no entry. It stays empty: a script makes its own.
EMPTY = Journal()


def is_generator(value: Any) -> bool:
    kinds = np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random
    return issubclass(type(value), kinds) and not isinstance(value, random.SystemRandom)


def is_numpys(generator: Any) -> bool:
    return is_generator(generator) and not isinstance(generator, random.Random)


def bits_of(generator: Any) -> Any:
    return getattr(generator, "_bit_generator", generator)


def _is_unchanged(value: Any, snapshot: Any) -> bool:
    if type(value) is np.ndarray:
        return has_contents(value, snapshot)
    now, then = ([*x, *(x.values() if type(x) is dict else ())] for x in (value, snapshot))
    return len(now) == len(then) and (type(value) is set or all(map(operator.is_, now, then)))


def saved(generator: Any) -> tuple[Callable[[Any], Any], Any]:
    if isinstance(generator, random.Random):
        return generator.setstate, generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.set_state, generator.get_state(legacy=False)
    bits = bits_of(generator)
    return lambda state: setattr(bits, "state", state), bits.state
