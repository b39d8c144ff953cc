"""`jit`: the cache of a function's kernels, and the trace that fills it."""

from __future__ import annotations

import inspect
import reprlib
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from typing import Any, NamedTuple, overload

import numpy as np

from cinnlite.errors import ArgumentError, user_line
from cinnlite.ir.definition import Definition
from cinnlite.ir.graph import Stage
from cinnlite.lang.compute import as_tensor
from cinnlite.programs.program import Program, cut
from cinnlite.runtime.compilation import Compilation, ProgramCompilation
from cinnlite.runtime.kernel import Kernel
from cinnlite.target import find_target
from cinnlite.tracing import results
from cinnlite.tracing.arguments import Key, binder, describe, describe_static, stand_in, twins_among
from cinnlite.tracing.kernels import OverlapError, ProgramKernel, TracedKernel
from cinnlite.tracing.scope import Scope
from cinnlite.tracing.trace import ACTIVE, Trace, current
from cinnlite.tracing.watch import Watch, watches

#: A function warns at this many traces, and keeps the kernels of this many.
MANY_TRACES, MAX_KERNELS = 16, 256

Dynamic = Mapping[str, int | Sequence[int]] | None


class Entry(NamedTuple):
    kernel: Kernel
    run: Callable[..., Any]  # from the inputs to the function's result
    watches: Sequence[Watch]
    hidden: Sequence[Any]  # what the kernel takes after the inputs
    runner: Callable[[Kernel], Callable[..., Any]]  # makes `run`, for any schedule's kernel


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    static: str | Sequence[str] = (),
    dynamic: Dynamic = None,
    fast_math: bool = False,
) -> Jitted: ...
@overload
def jit(
    *, static: str | Sequence[str] = (), dynamic: Dynamic = None, fast_math: bool = False
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Any = None,
    /,
    *,
    static: str | Sequence[str] = (),
    dynamic: Dynamic = None,
    fast_math: bool = False,
) -> Any:
    """Compile a function of NumPy arrays, once for each set of shapes and dtypes.

    `static` names the parameters that are constants of the trace. `dynamic` maps a parameter to
    its axes that may have any length. `fast_math` is as in `cl.build`.
    """
    if function is None:
        return partial(jit, static=static, dynamic=dynamic, fast_math=fast_math)
    return Jitted(function, static, dynamic, fast_math)


class Jitted:
    """What `cl.jit` returns. Call it as the function, from any thread."""

    def __init__(self, function: Any, static: Any, dynamic: Any, fast_math: bool) -> None:
        if not callable(function):
            raise ArgumentError(
                f"{user_line()}: cl.jit takes a function, not {reprlib.repr(function)}. "
                "Its options go by keyword, as in cl.jit(static=['alpha'])."
            )
        if not isinstance(fast_math, bool):
            raise ArgumentError(f"{user_line()}: fast_math is True or False, not {fast_math!r}.")
        update_wrapper(self, function, updated=())
        self._function, self._options = function, (static, dynamic, fast_math)
        self._name = getattr(getattr(function, "func", function), "__name__", "kernel").strip("<>")
        self._signature = _signature(function, needs_names=bool(static or dynamic))
        self._bind = binder(self._signature)
        self._bind.__qualname__ = self._name
        self._describers = _describers(list(self._signature.parameters), static, dynamic)
        self._entries: dict[Key, Entry] = {}
        self._causes: Counter[str] = Counter()  # how often each thing has called for a trace
        self._traces, self._lock = 0, threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get():
            return current().scope(self._function)(*args, **kwargs)
        inputs: list[Any] = []
        try:
            return self._entry(args, kwargs, inputs).run(*inputs)
        except OverlapError:  # one array as two arguments has a trace of its own
            if len(set(twins := twins_among(inputs))) == len(twins):
                raise
        return self._entry(args, kwargs, [], twins).run(*inputs)

    def kernel(self, /, *args: Any, **kwargs: Any) -> Kernel:
        """The kernel that serves these arguments."""
        return self._entry(args, kwargs, []).kernel

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Jitted, (self._function, *self._options))

    def __repr__(self) -> str:
        return f"<jitted function {self._name}>"

    def _entry(self, args: Any, kwargs: Any, inputs: list[Any], twins: Key = ()) -> Entry:
        try:
            values = self._bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"{user_line()}: {error}.") from None
        key: Key = ()
        for n, describer in self._describers:
            key += (describer(values[n], inputs),)
        entry = self._entries.get(key := key + twins)
        if entry is None:
            return self._renew(key, values)
        for read, value, _ in entry.watches:
            if read() is not value:
                return self._renew(key, values)
        return entry

    def _swap(self, entry: Entry, kernel: Kernel) -> None:
        """Serve the calls of `entry` with `kernel`, its definition under another schedule."""
        with self._lock:
            for key in [key for key, other in self._entries.items() if other is entry]:
                self._entries[key] = entry._replace(kernel=kernel, run=entry.runner(kernel))

    def _renew(self, key: Key, values: Sequence[Any]) -> Entry:
        with self._lock:
            if entry := self._entries.get(key):
                causes = [name for read, value, name in entry.watches if read() is not value]
                if not causes:
                    return entry  # another thread has traced it
            else:
                last = next(reversed(self._entries), key)
                pairs = zip(self._signature.parameters, key, last, strict=False)
                causes = [name for name, new, old in pairs if new != old]
            entry = self._entries[key] = self._trace(key, values)
            if len(self._entries) > MAX_KERNELS:
                del self._entries[next(iter(self._entries))]
            self._causes.update(causes)
            self._traces += 1
            if self._traces == MANY_TRACES:
                warnings.warn(
                    f"{self._name} has been traced {MANY_TRACES} times, as "
                    f"{self._causes.most_common(1)[0][0]!r} keeps changing. Pass a number that "
                    "varies as a float argument, and name an axis that varies in dynamic=.",
                    RuntimeWarning,
                    stacklevel=4,
                )
            return entry

    def _trace(self, key: Key, values: Sequence[Any]) -> Entry:
        twins = key[len(values) :]
        trace, roots = Trace(twins), [self._function]
        trace.scope = Scope(getattr(self, "__module__", None))
        with trace.active():
            given = zip(self._signature.parameters, values, key, strict=False)
            arguments: Any = {name: stand_in(v, k, name, roots) for name, v, k in given}
            call, before = inspect.BoundArguments(self._signature, arguments), watches(roots)
            outputs, finish = results.split(trace.scope(self._function)(*call.args, **call.kwargs))
        kernel = self._compiled(trace, [y._stage for y in outputs], bool(finish))
        # What the function itself changes, such as a count of its calls, is not watched.
        steady = [watch for watch in before if watch.read() is watch.value]
        hidden, finished = list(trace.hidden.values()), finish or (lambda result, inputs: result)

        def runner(kernel: Kernel) -> Callable[..., Any]:
            run = kernel.__call__

            def finishing(*inputs: Any) -> Any:
                own = [x for n, x in enumerate(inputs) if twins[n] == n] if twins else inputs
                return finished(run(*own, *hidden), inputs)

            return finishing if hidden or finish or twins else run

        return Entry(kernel, runner(kernel), steady, hidden, runner)

    def _compiled(self, trace: Trace, outputs: list[Stage], several: bool) -> Kernel:
        inputs = [x._stage for x in (*trace.parameters, *trace.hidden)]
        memories = dict(zip(inputs, dict.fromkeys(trace.memories), strict=False))
        written = {x: m.tensor._stage for x, m in memories.items() if m.tensor._stage is not x}
        program = cut(inputs, outputs, written)
        options = self._name, find_target("host"), self._options[2]
        if isinstance(program, Program):
            reshaped = [n for n, memory in enumerate(memories.values()) if memory.is_reshaped]
            return ProgramKernel(ProgramCompilation(program, *options), several, reshaped)
        definition = Definition(inputs, program or [as_tensor(False)._stage])  # it needs an output
        return TracedKernel(Compilation(definition, None, *options), several)


class _Method(partial[Any]):
    """A jitted method of an object, which is a constant of the trace."""

    def kernel(self, /, *args: Any, **kwargs: Any) -> Kernel:
        assert isinstance(self.func, Jitted)
        return self.func.kernel(*self.args, *args, **kwargs)


def _signature(function: Any, needs_names: bool) -> inspect.Signature:
    """A decorator may change the parameters, so it is looked through only for their names."""
    if not isinstance(function, np.ufunc):  # whose defaults cannot all be passed
        with suppress(ValueError):
            return inspect.signature(function, follow_wrapped=needs_names)
    return inspect.signature(lambda *args, **kwargs: None)


def _describers(names: list[str], static: Any, dynamic: Any) -> list[tuple[int, Any]]:
    """For each parameter, its place and the function that gives its key."""
    try:
        static = [static] if isinstance(static, str) else list(static)
        axes = {
            name: [int.__index__(d) for d in ([given] if isinstance(given, int) else given)]
            for name, given in dict(dynamic or {}).items()
        }
    except (TypeError, ValueError):
        raise ArgumentError(
            f"{user_line()}: cl.jit takes options such as static=['alpha'] and "
            f"dynamic={{'x': [0]}}, not static={static!r} and dynamic={dynamic!r}."
        ) from None
    for name in [*static, *axes]:
        if name not in names or (name in static and name in axes):
            raise ArgumentError(
                f"{user_line()}: static= and dynamic= each take their own of the parameters "
                f"{names}, not {name!r}."
            )
    special: dict[str, Any] = dict.fromkeys(static, describe_static)
    special |= {name: partial(describe, axes=its) for name, its in axes.items()}
    return [(n, special.get(name, describe)) for n, name in enumerate(names)]
