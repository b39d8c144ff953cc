"""What a script does if its kernel fails.

A bad index must leave what Python would: the stores before it, and none of those after. If they
are the same wherever it comes, the script makes them. Else it takes all back, and the plain
function runs until it meets that index itself. After a misprediction it takes all back too, and
another variant has its turn.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from cinnlite.errors import (
    ArgumentError,
    Error,
    Misprediction,
    OutOfMemoryError,
    RangeError,
    TraceError,
    also,
    is_from_data,
)
from cinnlite.runtime.writes import OverlapError, UnwritableError
from cinnlite.tracing.state.journal import EMPTY, Journal, is_numpys, saved
from cinnlite.tracing.state.numbers import Number
from cinnlite.tracing.state.proxy import Store, leaves
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.script import indented, listed
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.state.values import is_constant
from cinnlite.tracing.state.world import History
from cinnlite.tracing.trace import Input, Trace

#: After so many in one call, the plain function runs.
MAX_MISPREDICTIONS = 64

Saved = Sequence[tuple[Callable[[Any], Any], Any]]


class Recovery:
    """The lines of the script `before` its kernel, and `after` that has raised `error`."""

    def __init__(
        self, trace: Trace, function: Any, inputs: Sequence[Input], can_fail: bool
    ) -> None:
        self._function, self._handled_at = function, trace.handled_at if can_fail else ""
        self._acted_at, self._is_resized = trace.acted_at, trace.resizer.is_used
        self._may_overflow, self._history = trace.resizer.is_at_risk, trace.history
        self._acts_after_predictions = trace.predicts_after != trace.foreign_calls
        self._lines = [x.memory.written_at if x.memory else "" for x in inputs]
        self._reruns, early, written = False, list[str](), list[Input]()
        if can_fail and trace.checkpoints:
            first, last = trace.checkpoints[0], trace.checkpoints[-1]
            if self._handled_at and last.written:
                refuse(
                    "cl.jit cannot hand a bad index to `try` once it has written to an array. "
                    "Put the `try` around the call of the jitted function.",
                    self._handled_at,
                )
            values = [x for store in first.stores for x in leaves(store.values)]
            self._reruns = trace.has_cleanup or not (
                first.foreign_calls == trace.foreign_calls + trace.draws
                and all(type(x) is Number or is_constant(x) for x in values)
                and len(first.stores) == len(last.stores)
                and all(map(_are_alike, first.stores, last.stores))
            )
            written = last.written if self._reruns or trace.predicts_after is not None else []
            for store in () if self._reruns or self._handled_at else first.stores:
                Speller(trace, early).store(store)
        call = trace.script.call
        kept = [call(_contents, x.code) for x in written]
        kept += dict.fromkeys(
            call(saved, c) for x, c in trace.late_objects.values() if is_numpys(x) and c
        )
        self.before = [f"saved = {listed(kept)}"] * bool(kept)
        self.after = [f"if {call(self._is_final, 'error')}:", *indented(early)] * bool(early)
        given = "error", "args", "kwargs", "journal", "saved" if kept else "()"
        self.after.append(f"return {call(self._recover, *given)}")

    def _is_final(self, error: Exception) -> bool:
        is_retried = isinstance(error, Misprediction) or self._needs_constants(error)
        return is_from_data(error) and not is_retried

    def _needs_constants(self, error: Exception) -> bool:
        """Whether it may be due to a run-time value that the user's own code has as a constant."""
        if is_from_data(error):
            return self._may_overflow and isinstance(error, RangeError)
        return self._is_resized and not isinstance(error, OutOfMemoryError | UnwritableError)

    def _recover(
        self, error: Exception, args: Any, kwargs: Any, journal: Journal, kept: Saved
    ) -> Any:
        if not isinstance(error, Error) and not (
            is_from_data(error) and (self._reruns or self._handled_at)
        ):
            raise  # as it is, from the script's handler
        if isinstance(error, OverlapError):
            return journal
        if self._is_final(error) and not (self._reruns or self._handled_at):
            raise _as_raised(error) from None
        for restore, state in reversed(kept):
            restore(state)
        if isinstance(error, Misprediction) or self._needs_constants(error):
            return self._for_another_variant(error, Journal() if journal is EMPTY else journal)
        journal.undo()
        if isinstance(error, UnwritableError):
            error = ArgumentError(f"{self._lines[error.number]}: {error}")
        elif is_from_data(error) and self._handled_at and isinstance(error, Error):
            error = TraceError(  # no IndexError, or a `try` around the call would hide it
                f"{self._handled_at}: cl.jit cannot hand this error to `try`. Test for it first, "
                f"or put the `try` around the call. {error}"
            )
        elif is_from_data(error) and self._acted_at:
            error = unrepeatable(self._acted_at, error)
        elif not isinstance(error, Error):
            return self._function(*args, **kwargs)
        elif is_from_data(error):
            with suppress(IndexError, ValueError):
                return self._function(*args, **kwargs)
            raise _as_raised(error) from None
        assert isinstance(error, Error)
        raise (error if isinstance(error, OutOfMemoryError) else also(error, TraceError)) from None

    def _for_another_variant(self, error: Exception, journal: Journal) -> Journal:
        if not isinstance(error, Misprediction):
            journal.needs_constants = True
        elif self._acted_at and self._acts_after_predictions:
            journal.undo()
            raise unrepeatable(self._acted_at, error) from None
        else:
            journal.undraw(0) if self._acted_at else journal.undo()
            learn(error, journal, self._history)
        return journal


def learn(error: Misprediction, journal: Journal, history: History) -> None:
    """A length or an assumption is not trusted again. A dtype is a lesson for this call alone."""
    own: Any = error.raised or error
    journal.mispredictions += 1
    if own.seen is None:
        history.mispredicted.add(own.site)
        return
    earlier = journal.lessons.get(own.site)
    if earlier and earlier.outline != own.seen.outline:  # it differs from trip to trip
        journal.mispredictions += MAX_MISPREDICTIONS
    journal.lessons[own.site] = own.seen
    history.mispredicted.update((own.site[:-1], *axis) for axis in own.seen.wrong)


def unrepeatable(line: str, error: BaseException) -> TraceError:
    """The refusal where only the plain function could leave what comes before `error`."""
    return TraceError(
        f"{line}: cl.jit cannot make this call a second time, as it must to fail as Python does. "
        f"Make it outside the function. The failure is {error!r}"
    )


def _contents(array: Any) -> tuple[Callable[[Any], Any], Any]:
    return partial(np.copyto, array), array.copy()


def _as_raised(error: Exception) -> BaseException:
    """The user's own exception, made anew, if `error` stands for one."""
    if (old := getattr(error, "raised", None)) is None:
        return error
    new: BaseException = type(old).__new__(type(old), *old.args)
    new.args = old.args
    vars(new).update(vars(old))
    return new


def _are_alike(first: Store, last: Store) -> bool:
    return first.template == last.template and all(map(operator.is_, first.values, last.values))
