"""`build` and `auto_schedule`."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite.driver import Compilation
from cinnlite.errors import ArgumentError, user_line
from cinnlite.lang.compute import as_program
from cinnlite.lang.convert import as_name
from cinnlite.runtime.kernel import Kernel
from cinnlite.schedules.schedule import Schedule
from cinnlite.target import find_target


def build(
    inputs: Any,
    outputs: Any = None,
    *,
    name: str | None = None,
    target: str = "host",
    fast_math: bool = False,
) -> Kernel:
    """Compile `outputs` from `inputs` under the automatic schedule, or compile a `Schedule`.

    A list of outputs makes the kernel return a tuple. `fast_math` allows fused multiply-adds and
    multiplying by reciprocals.
    """
    if not isinstance(fast_math, bool | np.bool_):
        raise ArgumentError(f"{user_line()}: fast_math is True or False, not {fast_math!r}.")
    if isinstance(inputs, Schedule) != (outputs is None):
        raise ArgumentError(
            f"{user_line()}: call cl.build(inputs, outputs), or cl.build(schedule)."
        )
    if isinstance(inputs, Schedule):
        program, chosen = inputs._program, {n: s.copy() for n, s in enumerate(inputs._states)}
    else:
        program, chosen = as_program(inputs, outputs), {}
    options = as_name(name, "kernel"), find_target(target), bool(fast_math)
    return Kernel(Compilation(program, *options, chosen))


def auto_schedule(inputs: Any, outputs: Any, *, target: str = "host") -> Schedule:
    """The schedule that `build` would choose, open to edits."""
    compilation = Compilation(as_program(inputs, outputs), "kernel", find_target(target))
    return Schedule._of(compilation.program, compilation.schedules)
