"""`jit`: the variants of a function, and the traces that make them."""

from __future__ import annotations

import os
import reprlib
import threading
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from typing import Any, overload

import numpy as np

from cinnlite.driver import Compilation
from cinnlite.errors import ArgumentError, Error, Misprediction, TraceError, user_line
from cinnlite.programs.assembly import Recorded, assemble
from cinnlite.runtime.kernel import Kernel
from cinnlite.runtime.profiling import Profile
from cinnlite.runtime.writes import on_copies
from cinnlite.target import find_target
from cinnlite.tracing import pickles
from cinnlite.tracing.flow.branches import Left
from cinnlite.tracing.parameters import Parameters
from cinnlite.tracing.recovery import MAX_MISPREDICTIONS, learn, unrepeatable
from cinnlite.tracing.resizing import FixedSizes
from cinnlite.tracing.state.functions import Wrapper
from cinnlite.tracing.state.journal import EMPTY, Journal
from cinnlite.tracing.state.proxy import MARK, leaves
from cinnlite.tracing.state.refusal import Restart
from cinnlite.tracing.state.values import is_constant
from cinnlite.tracing.state.world import ACTIVE, History
from cinnlite.tracing.trace import Assumptions
from cinnlite.tracing.tracer import Tracer
from cinnlite.tracing.variants import Variant

#: A function warns at this many traces, and keeps this many.
MANY_TRACES, MAX_VARIANTS = 16, 256
#: How often a call traces again because another thread has changed what it reads.
MAX_RACES = 8

Dynamic = Mapping[str, int | Sequence[int]] | None

#: A script that serves no call, and its kernel.
_UNKNOWN: Any = (lambda args, kwargs, journal, _: journal), None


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
    """Compile a function of NumPy arrays, for each set of dtypes and shapes.

    `static` names the parameters that are constants of the trace. `dynamic` maps a parameter to
    its axes that may have any length from the first call on.
    `fast_math` is as in `cl.build`.
    """
    if function is None:
        return partial(jit, static=static, dynamic=dynamic, fast_math=fast_math)
    return Jitted(function, static, dynamic, fast_math)


class _Inputs(BaseException):
    """Stops a script at its kernel, with what that would be given."""


class _Failed(Exception):
    """The function has raised `error`, and what Python would have done by then is not yet done."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class Jitted(Wrapper):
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
        self._parameters = Parameters(function, self._name, static, dynamic)
        self._history, self._traces = History(), 0
        self._variants: list[Variant] = []  # the newest first, but those for many sizes last
        self._tuned: list[Variant] = []  # which go before any other
        self._likely: dict[Any, Variant] = {}  # by the shapes of the arguments
        self._last: tuple[Callable[..., Any], Any] = _UNKNOWN
        self._kernels: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()
        self._lock = threading.RLock()
        _ALIVE.add(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get() is not None:
            return self._function(*args, **kwargs)
        run, kernel = self._last
        result = run(args, kwargs, EMPTY, kernel)
        return self._search(args, kwargs, result) if type(result) is Journal else result

    def kernel(self, /, *args: Any, **kwargs: Any) -> Kernel:
        """The kernel for these arguments, which can be called, read and exported by itself."""
        return self._standalone(args, kwargs)[0].kernel

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """The time of each step of that kernel. No array, state or generator is changed."""
        variant, inputs = self._standalone(args, kwargs)
        return variant.kernel.profile(*inputs)

    def export(
        self, folder: str | os.PathLike[str], /, *args: Any, **kwargs: Any
    ) -> tuple[Path, ...]:
        """Export that kernel, with a file of the arrays that it now reads from outside."""
        variant, inputs = self._standalone(args, kwargs)
        if variant.constants is None:
            raise TraceError(
                f"{user_line()}: {self._name} assigns to what it reads from outside, which a file "
                "would not follow. Export its .kernel(...), which takes those arrays as inputs."
            )
        return variant.kernel._export(folder, {n: inputs[n] for n in variant.constants})

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> Any:
        return pickles.reduced(self)

    @cached_property
    def _handles(self) -> Any:
        return pickles.handles(self._function, self.__module__, vars(self)["__qualname__"])

    def __repr__(self) -> str:
        return f"<jitted function {self._name}>"

    def _search(self, args: Any, kwargs: Any, journal: Journal) -> Any:
        key = _shapes(args)
        tried: set[Variant] = set()
        attempt = 0
        while attempt < MAX_RACES + journal.mispredictions:
            likely = [self._likely[key]] if key in self._likely else []
            for variant in (*self._tuned, *likely, *self._variants):
                if variant not in tried and (variant in self._tuned or _serves_calls(variant)):
                    tried.add(variant)
                    result = variant.run(args, kwargs, journal, variant.call)
                    if type(result) is not Journal:
                        self._prefer(variant, key)
                        return result
                    journal = result
            journal = Journal() if journal is EMPTY else journal
            if journal.mispredictions > MAX_MISPREDICTIONS:
                journal.undo()
                error: BaseException = TraceError("the dtypes that a library gives keep changing")
                break
            is_first = attempt <= journal.mispredictions
            assumed = Assumptions(is_hopeful=is_first and not journal.needs_constants)
            attempt += 1
            try:
                with self._lock:
                    if all(v in tried or not _serves_calls(v) for v in self._variants):
                        variant = self._trace(args, kwargs, journal, self._history, assumed)
                        self._add(variant, journal)
            except _Failed as failed:
                error = failed.error
                break
        else:
            journal.undo()
            raise TraceError(
                f"{user_line()}: what {self._name} reads has changed during each of "
                f"{MAX_RACES} traces. Pass it as an argument."
            )
        return self._fail_as_python(error, args, kwargs)

    def _prefer(self, variant: Variant, key: Any) -> None:
        """One for many sizes must not take the calls that another has been built for."""

        def run(args: Any, kwargs: Any, journal: Journal, kernel: Any) -> Any:
            return variant.run(args, kwargs, journal, kernel) if _shapes(args) == key else journal

        if len(self._likely) > 4 * MAX_VARIANTS:
            self._likely.clear()
        self._likely[key] = variant
        if variant.is_standalone or not self._tuned:
            self._last = run if _is_general(variant) else variant.run, variant.call

    def _fail_as_python(self, error: BaseException, args: Any, kwargs: Any) -> Any:
        """The plain function makes the changes that come before its error, and raises that."""
        try:
            result = self._function(*args, **kwargs)
        except Exception as own:
            shared = set(type(error).__mro__).intersection(type(own).__mro__)
            shared -= {LookupError, ArithmeticError}  # of which the kinds differ
            if isinstance(error, Error) and shared > set(Exception.__mro__):
                raise error from None
            raise
        warnings.warn(
            f"{self._name} has run as plain Python, as its trace failed with {error!r}.",
            RuntimeWarning,
            stacklevel=4,
        )
        return result

    def _standalone(
        self, args: Any, kwargs: Any, assumed: Assumptions | None = None
    ) -> tuple[Variant, Any]:
        """The variant of `kernel()`, and the inputs of its kernel. Nothing is changed.

        Under other assumptions it is a new variant, which is neither built nor kept.
        """

        def stop(*inputs: Any) -> None:
            raise _Inputs(*inputs)

        journal, usual, history = Journal(), Assumptions(freezes_small=True), History()
        with self._lock:
            try:
                for is_new in (False, *[True] * (MAX_RACES + MAX_MISPREDICTIONS)):
                    variants = [] if assumed else self._tuned + self._variants
                    if is_new:
                        own = replace(assumed or usual, is_standalone=True, frozen=set())
                        variants = [self._trace(args, kwargs, journal, history, own)]
                        if not assumed and not variants[0].is_partial:
                            self._add(variants[0], journal)
                        history.seen.clear()  # nothing has changed
                    for variant in (v for v in variants if v.is_standalone):
                        try:
                            variant.run(args, kwargs, journal, stop)
                        except _Inputs as found:
                            if not _mispredicts(variant, found.args, journal, history):
                                return variant, found.args
            except _Failed as failed:
                raise failed.error from None
            finally:
                journal.undo()
        raise TraceError(f"{user_line()}: what {self._name} reads keeps changing. Pass it in.")

    def _adopt(self, variant: Variant, kernel: Kernel) -> None:
        """Serve the calls of `variant` with `kernel`, its program under other schedules."""
        with self._lock:
            old = self._kernels.get(key := _key(kernel._compilation))
            for other in self._variants:
                if old and vars(other).get("kernel") is old:
                    other.kernel = kernel
            variant.kernel = self._kernels[key] = kernel
            if variant.serves_calls and variant not in self._tuned:
                self._tuned.insert(0, variant)
            self._last = _UNKNOWN

    def _add(self, variant: Variant, journal: Journal) -> None:
        try:
            variant.build()
        except BaseException as error:
            if variant.is_resized and isinstance(error, Error):
                return
            journal.undo()
            raise
        self._variants = sorted([variant, *self._variants[: MAX_VARIANTS - 1]], key=_is_general)
        self._traces += not (variant.is_standalone or variant.is_short)
        if variant.is_standalone and _is_general(self._variants[-1]):
            self._likely.clear()  # as the general one may have had its calls
            self._last = _UNKNOWN
        if self._traces == MANY_TRACES and not (variant.is_standalone or variant.is_short):
            causes = self._history.causes.most_common(1)
            warnings.warn(
                f"{self._name} has been traced {MANY_TRACES} times, as "
                f"{causes[0][0] if causes else 'what it reads'} keeps changing. {self._advice()}",
                RuntimeWarning,
                stacklevel=4,
            )

    def _advice(self) -> str:
        return (
            "Use a number that varies only in arithmetic, ranges and shapes. With dynamic=, a "
            "refusal shows what needs a length as a constant."
        )

    def _trace(
        self, args: Any, kwargs: Any, journal: Journal, history: History, assumed: Assumptions
    ) -> Variant:
        """Trace until nothing more is learnt. No attempt changes anything of the caller's."""
        package = str(getattr(self, "__module__", "")).partition(".")[0]
        while True:
            trace = Tracer(package, history, journal, args, kwargs, assumed)
            try:
                with trace.active():
                    given, named = self._parameters.lifted(trace, args, kwargs)
                    result = None  # which stands if every path raises
                    with suppress(Left):
                        result = trace.root(self._function, self._name)(*given, **named)
                    variant = Variant(trace, result, self._function, self._build)
            except Restart:
                continue
            except (Exception, SystemExit, FixedSizes) as error:
                if not isinstance(error, FixedSizes) and trace.can_do_better(error):
                    continue
                if trace.resizer.is_used or trace.resizer.has_risked:
                    assumed = Assumptions()
                    continue
                journal.undo()
                is_done = isinstance(error, Error) or bool(trace.acted_at and _is_plain(error))
                is_done &= not (trace.has_changes() or trace.order)  # data may have failed first
                if isinstance(error, TraceError) or is_done:
                    raise
                if trace.acted_at:
                    raise unrepeatable(trace.acted_at, error) from None
                raise _Failed(error) from None
            trace.remember()
            return variant

    def _compilation(self, traced: Recorded) -> Compilation:
        return Compilation(assemble(traced), self._name, find_target("host"), self._options[2])

    def _build(self, traced: Recorded) -> Kernel:
        key = _key(compilation := self._compilation(traced))
        kernel = self._kernels[key] = self._kernels.get(key) or Kernel(compilation)
        return kernel


def _mispredicts(variant: Variant, inputs: Any, journal: Journal, history: History) -> bool:
    """A kernel that stands alone must suit the example at least, so it is tried on copies."""
    try:
        if variant.predicts:
            variant.kernel(*on_copies(variant.kernel._signature, inputs))
    except Misprediction as error:
        learn(error, journal, history)
        return True
    except Exception:
        if variant.is_partial:
            raise
    return False


def _shapes(args: Any) -> Any:
    return tuple([x.shape if type(x) is np.ndarray else type(x) is int and x for x in args])


def _is_general(variant: Variant) -> bool:
    return variant.is_general and not variant.is_standalone


def _is_plain(error: BaseException) -> bool:
    """Whether it holds no stand-in, and does not speak of one."""
    held = leaves((error.args, vars(error)))
    return all(is_constant(x) and MARK not in repr(x) for x in held)


def _key(compilation: Compilation) -> str:
    """Equal for the traces that one kernel serves, whatever its schedule."""
    program = compilation.program
    callbacks = [x.routine.callback.key for x in program.externs if x.routine.callback]
    return ascii((program.fingerprint, program.several, program.reshaped, callbacks))


def _serves_calls(variant: Variant) -> bool:
    """One that has frozen an array only for `kernel()` would cost a build when that changes."""
    return variant.serves_calls and not (variant.is_standalone and variant.has_frozen)


class _Method(partial[Any]):
    """A jitted method of an object."""

    def kernel(self, /, *args: Any, **kwargs: Any) -> Kernel:
        assert isinstance(self.func, Jitted)
        return self.func.kernel(*self.args, *args, **kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        assert isinstance(self.func, Jitted)
        return self.func.profile(*self.args, *args, **kwargs)

    def export(
        self, folder: str | os.PathLike[str], /, *args: Any, **kwargs: Any
    ) -> tuple[Path, ...]:
        assert isinstance(self.func, Jitted)
        return self.func.export(folder, *self.args, *args, **kwargs)


_ALIVE: weakref.WeakSet[Jitted] = weakref.WeakSet()


def _forget_locks() -> None:
    """The thread that held one is not in the child."""
    for jitted in _ALIVE:
        jitted._lock = threading.RLock()


os.register_at_fork(after_in_child=_forget_locks)
