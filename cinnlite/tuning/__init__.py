"""`cl.tune`. `search` finds the fastest schedule, and `records` keeps it.

Both are imported where they are used, so taking a recorded schedule does not load the scheduler.
"""

from __future__ import annotations

import reprlib
import sys
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

from cinnlite.errors import ArgumentError, TraceError, user_line
from cinnlite.lang.compute import as_definition
from cinnlite.lang.tensor import Tensor
from cinnlite.runtime.arguments import Signature
from cinnlite.runtime.compilation import Compilation, ProgramCompilation
from cinnlite.runtime.kernel import Kernel
from cinnlite.schedules.schedule import Schedule
from cinnlite.target import find_target
from cinnlite.tracing.function import Jitted

if TYPE_CHECKING:
    from cinnlite.schedules.language.state import State

MAX_SECONDS = sys.float_info.max


def tune(*arguments: Any, seconds: float = 30, **keywords: Any) -> Schedule:
    """The fastest schedule for some example arguments that a search of about `seconds` finds.

    cl.tune(inputs, outputs, *arguments)     # as for cl.build, then as for its kernel
    cl.tune(kernel, *arguments)              # for its target, and with its fast_math
    cl.tune(jitted, *arguments, **keywords)  # which uses that schedule from then on

    The search goes on from where earlier ones ended. With `seconds=0` nothing runs, and the result
    is the best that they found, or else the automatic schedule.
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
        case Kernel() as kernel, *rest if not keywords:
            return _tuned(kernel, tuple(rest), float(seconds)).schedule
        case (list() | tuple() | Tensor()) as inputs, outputs, *rest if not keywords:
            definition = as_definition(inputs, outputs)
            default = Compilation(definition, None, "kernel", find_target("host"))
            state = _fastest(default, tuple(rest), float(seconds)) or default.state
            return Schedule._of(state, isinstance(outputs, list | tuple))
    raise ArgumentError(
        f"{user_line()}: call cl.tune(inputs, outputs, *arguments, seconds=30), or "
        "cl.tune(f, *arguments, seconds=30) where f is from cl.jit or cl.build."
    )


def _tune_jitted(jitted: Jitted, args: Any, kwargs: Any, seconds: float) -> Schedule:
    variant, inputs = jitted._standalone(args, kwargs)
    if not seconds and variant.has_captured and not _is_recorded(variant.kernel, inputs):
        # The first release's records are of traces in which every captured array is a constant.
        with suppress(TraceError):
            old, its_inputs = jitted._standalone(args, kwargs, freezes_all=True)
            if _is_recorded(old.kernel, its_inputs):
                variant, inputs = old, its_inputs
    kernel = _tuned(variant.kernel, inputs, seconds)
    jitted._adopt(variant, kernel)
    return kernel.schedule


def _is_recorded(kernel: Kernel, arguments: tuple[Any, ...]) -> bool:
    old = kernel._compilation
    return not isinstance(old, ProgramCompilation) and bool(_fastest(old, arguments, 0))


def _tuned(kernel: Kernel, arguments: tuple[Any, ...], seconds: float) -> Kernel:
    old = kernel._compilation
    if isinstance(old, ProgramCompilation):
        raise old.has_no_schedule()
    state = _fastest(old.of(old.definition), arguments, seconds) or old.state
    return kernel._from(old.of(old.definition, state))


def _fastest(default: Compilation, arguments: tuple[Any, ...], seconds: float) -> State | None:
    from cinnlite.tuning.records import Records

    *_, sizes = Signature(default.name, default.definition).bind(arguments)
    records = Records(default, sizes)
    if seconds:
        from cinnlite.tuning.search import search

        search(default, arguments, sizes, records, seconds)
    return records.read().state
