"""`cl.tune`. `search` finds the fastest schedule, and `records` keeps it.

Both are imported where they are used, so taking a recorded schedule does not load the scheduler.
"""

from __future__ import annotations

import reprlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

from cinnlite.driver import Compilation
from cinnlite.errors import ArgumentError, TraceError, user_line
from cinnlite.lang.compute import as_program
from cinnlite.lang.tensor import Tensor
from cinnlite.runtime.arguments import Signature
from cinnlite.runtime.kernel import Kernel
from cinnlite.schedules.schedule import Schedule
from cinnlite.target import find_target
from cinnlite.tracing.function import Jitted
from cinnlite.tracing.state.functions import Wrapper
from cinnlite.tracing.trace import MAX_OPERATIONS, Assumptions
from cinnlite.tracing.variants import Variant

if TYPE_CHECKING:
    from cinnlite.schedules.language.state import State

MAX_SECONDS = sys.float_info.max


def tune(*arguments: Any, seconds: float = 30, **keywords: Any) -> Schedule:
    """The fastest schedule for some example arguments that a search of about `seconds` finds.

    cl.tune(inputs, outputs, *arguments)     # as for cl.build, then as for its kernel
    cl.tune(kernel, *arguments)              # for its target, and with its fast_math
    cl.tune(jitted, *arguments, **keywords)  # which uses that schedule from then on

    The search goes on from where earlier ones ended. With `seconds=0` nothing runs, and the result
    is the best that they found, or else the automatic schedule. The arguments are never written to.
    """
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, Real)
        or not 0 <= seconds <= MAX_SECONDS
    ):
        raise ArgumentError(
            f"{user_line()}: seconds is a finite number from 0 up, not {reprlib.repr(seconds)}."
        )
    match arguments:
        case partial(func=Jitted() as jitted) as method, *rest:
            return tune(jitted, *method.args, *rest, seconds=seconds, **method.keywords | keywords)
        case Jitted() as jitted, *rest:
            return _tune_jitted(jitted, rest, keywords, float(seconds))
        case Wrapper() as function, *rest:  # from vector.jit, which leaves nothing to choose
            kernel: Kernel = cast(Any, function).kernel(*rest, **keywords)
            return kernel.schedule
        case Kernel() as given, *rest if not keywords:
            return _schedule(_tuned(given._compilation, tuple(rest), float(seconds)))
        case (list() | tuple() | Tensor()) as inputs, outputs, *rest if not keywords:
            default = Compilation(as_program(inputs, outputs), "kernel", find_target("host"))
            return _schedule(_tuned(default, tuple(rest), float(seconds)))
    raise ArgumentError(
        f"{user_line()}: call cl.tune(inputs, outputs, *arguments, seconds=30), or "
        "cl.tune(f, *arguments, seconds=30) where f is from cl.jit or cl.build."
    )


def _tune_jitted(jitted: Jitted, args: Any, kwargs: Any, seconds: float) -> Schedule:
    from cinnlite.tuning.records import has_other_releases

    variant, inputs = jitted._standalone(args, kwargs)
    compilation = variant.kernel._compilation
    if not (seconds or _fastest(compilation, inputs, 0)) and has_other_releases():
        for assumed in _earlier_traces(variant):
            with suppress(TraceError):
                old, its_inputs = jitted._standalone(args, kwargs, assumed)
                if _fastest(its := jitted._compilation(old.recorded), its_inputs, 0):
                    variant, inputs, compilation = old, its_inputs, its
                    break
    jitted._adopt(variant, kernel := Kernel(_tuned(compilation, inputs, seconds)))
    return kernel.schedule


def _earlier_traces(variant: Variant) -> Iterator[Assumptions]:
    """The records of 0.1.0 are of one step, with captured arrays as constants and no loops."""
    program = variant.kernel._program
    may_unroll = program.unrolled_size <= MAX_OPERATIONS
    yield Assumptions(freezes_small=True, adds_no_loops=True)
    for freezes, unrolls in ((False, True), (True, False), (True, True)):
        if freezes <= variant.has_captured and unrolls <= may_unroll and not program.written:
            yield Assumptions(
                freezes_small=not freezes,
                freezes_all=freezes,
                unrolls_all=unrolls,
                adds_no_loops=True,
            )


def _tuned(old: Compilation, arguments: tuple[Any, ...], seconds: float) -> Compilation:
    return replace(old, chosen={**old.chosen, **_fastest(old, arguments, seconds)})


def _fastest(old: Compilation, arguments: tuple[Any, ...], seconds: float) -> dict[int, State]:
    """The recorded schedules after a search of `seconds`, by the number of their step."""
    from cinnlite.tuning.records import Records

    *_, sizes = Signature(old.name, old.program).bind(arguments)
    records = Records.of_steps(old, sizes)
    if seconds and records:
        from cinnlite.tuning.search import search

        search(replace(old, chosen={}), arguments, sizes, records, seconds)
    return {n: state for n, own in enumerate(records) if (state := own.read().state)}


def _schedule(compilation: Compilation) -> Schedule:
    return Schedule._of(compilation.program, compilation.schedules)
