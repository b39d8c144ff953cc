"""One trace of a function, made ready to call: its script and its kernel.

The script is guards and reads, then the kernel, then the stores that were held back and the result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from cinnlite.errors import ArgumentError, TraceError, also
from cinnlite.programs.assembly import Recorded
from cinnlite.programs.graph import Graph
from cinnlite.runtime.aliasing import elements_of, first_overlap
from cinnlite.runtime.kernel import Kernel
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.outputs import Outputs
from cinnlite.tracing.recovery import Recovery
from cinnlite.tracing.state.proxy import Store
from cinnlite.tracing.state.refusal import Restart, noted, refuse
from cinnlite.tracing.state.script import IS_LIKE, indented, listed
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.trace import Input
from cinnlite.tracing.tracer import MAX_ATTEMPTS, Tracer


class Variant:
    """`run(args, kwargs, journal, kernel)` gives the result, or a journal if it does not apply."""

    def __init__(
        self, trace: Tracer, result: Any, function: Any, build: Callable[[Recorded], Kernel]
    ) -> None:
        trace.stop_counting()
        trace.loops.check()
        if trace.loops.must_restart:
            trace.assumptions.attempts += 1
            if trace.assumptions.attempts > MAX_ATTEMPTS:
                refuse(
                    "the types of this function's variables do not settle. Keep to one for each."
                )
            raise Restart
        script, outputs, after = trace.script, Outputs(trace), list[str]()
        speller = Speller(trace, after, outputs)
        code = script.let(speller(result), after)
        for store in (stores := trace.stores()):
            speller.store(store)
        outputs.define()
        _learn_from(trace, stores)

        written = {
            s: x.memory.tensor._stage for s, x in trace.inputs.items() if x.memory and x.is_written
        }
        results = [tensor._stage for tensor in outputs.tensors]
        order = trace.order.tensor._stage if trace.order else None
        graph = Graph([*results, *written.values(), *filter(None, [order])])
        used = [x for stage, x in trace.inputs.items() if stage in graph.needs]
        inputs = [x for x in trace.inputs.values() if x.parameter]
        inputs += [x for x in used if not x.parameter]
        _check_overlaps(trace, used)
        trace.resizer.check(bool(written))
        if not trace.resizer.is_the_right_version(
            [(x.code, x.tensor._stage.points) for x in inputs]
        ):
            trace.assumptions.is_short = True
            raise Restart
        shown = {size for x in inputs for extent in x.tensor._stage.shape for size in extent.free}
        sizes = {size: its[0] for size, its in trace.resizer.sizes.items() if size not in shown}
        trace.guard_identities()

        several = len(results) != 1 or not isinstance(result, np.ndarray | np.generic)
        several |= id(result) in trace.given and bool(written)
        reshaped = [n for n, x in enumerate(inputs) if x.memory and x.memory.is_reshaped]
        stages, is_whole = [x.tensor._stage for x in inputs], trace.assumptions.unrolls_all
        objects = [n for n, x in enumerate(inputs) if x in trace.objects.values()]
        #: Whether its kernel relies on predictions, and whether it stops short for want of one.
        self.predicts, self.is_partial = trace.predicts_after is not None, trace.is_partial
        self.recorded = Recorded(
            stages,
            results,
            written,
            reshaped,
            several,
            is_whole,
            order,
            [*sizes],
            objects,
            trace.cuts,
        )
        self._build = partial(build, self.recorded)
        self.has_work = bool(results or written or order)
        #: Whether its kernel is what `kernel()` gives, and whether it is right for plain calls.
        self.is_standalone = trace.assumptions.is_standalone
        self.serves_calls = not self.is_standalone or not (
            outputs.has_copies
            or (trace.sees_identity and (len(trace.arrays) > 1 or trace.has_twin_tuples))
        )
        self.is_resized = trace.resizer.is_used
        #: Whether it would serve calls that another variant has been built for.
        self.is_general = self.is_resized or trace.resizer.has_any_length
        self.is_short = trace.resizer.is_short
        self.has_captured = any(x.memory and x.labels for x in inputs)
        #: The numbers of the inputs that it only reads from outside. None if it assigns to state.
        self.constants = (
            None
            if stores
            else [n for n, x in enumerate(inputs) if x.labels and not (x.is_written or x.is_fresh)]
        )
        self.has_frozen = any(type(x) is ConstantArray for _, x, _ in trace.arrays)

        recovery = Recovery(trace, function, inputs, can_fail=bool(graph.checks or order))
        call = f"kernel({', '.join([*(x.code for x in inputs), *sizes.values()])})"
        if results:
            call = f"{listed(outputs.codes) if several else outputs.codes[0]} = {call}"
        if trace.late_objects:  # another attempt may have made the kernel's draws already
            script.prologue.append(f"journal.undraw({trace.draws})")
        body = [
            *recovery.before,
            "try:",
            f"    {call}",
            "except Exception as error:",
        ]
        body += indented(recovery.after)
        self.run = script.function([*body, *outputs.lines, *after, f"return {code}"])

    @cached_property
    def kernel(self) -> Kernel:
        return self._build()

    def build(self) -> None:
        if self.has_work:
            self.kernel = self._build()
            self.run.__globals__[IS_LIKE] = self.kernel._plans.is_like

    @property
    def call(self) -> Callable[..., Any]:
        """What `run` is given for its kernel. A function with no array work needs no build."""
        return self.kernel._direct() if self.has_work else _nothing


def _nothing(*inputs: Any) -> None:
    return None


def _learn_from(trace: Tracer, stores: Sequence[Store]) -> None:
    """State changes from call to call, so it is better an input from the first."""
    counters = {label for label in trace.counters if trace.may_vary(label)}
    has_state = bool(stores) or any(x.is_written and x.labels for x in trace.inputs.values())
    if counters or (has_state and trace.assumptions.freezes_small):
        trace.history.varying |= counters
        trace.assumptions.freezes_small &= not has_state
        raise Restart


def _check_overlaps(trace: Tracer, inputs: Sequence[Input]) -> None:
    """Nothing that is written may share memory with another input, or with a frozen array."""
    arrays = [x for x in inputs if x.memory]
    written = [n for n, x in enumerate(arrays) if x.is_written]
    for value, stand_in, place in trace.arrays:
        for x in (arrays[n] for n in written if type(stand_in) is ConstantArray):
            if stand_in._traced is None or stand_in._traced._held.memory is not x.memory:
                if np.may_share_memory(value, x.value):
                    _refuse_overlap(trace, x, place.label)
                trace.script.guard(
                    f"not {trace.script.call(np.may_share_memory, place.code, x.code)}"
                )
    assumed = trace.assumptions
    if assumed.is_standalone:  # examples for `kernel()` often repeat an array
        arrays = [x for x in arrays if not x.parameter]
        written = [n for n, x in enumerate(arrays) if x.is_written]
    if pair := first_overlap([x.value for x in arrays], written):
        first, second = (arrays[n] for n in pair)
        if elements_of(first.value) == elements_of(second.value) and not assumed.joins_twins:
            assumed.joins_twins = True
            raise Restart
        if trace.slices_are_early:
            assumed.slices_early = False
            raise Restart
        _refuse_overlap(trace, first, second.tensor.name)


def _refuse_overlap(trace: Tracer, written: Input, other: str) -> NoReturn:
    assert written.memory
    if trace.assumptions.freezes_small:
        trace.assumptions.freezes_small = False
        raise Restart
    message = (
        f"{written.memory.written_at}: this writes to {written.tensor.name!r}, and it overlaps "
        f"{other!r}. Use a copy of one, or take the views of the whole array inside the function."
    )
    raise noted(also(ArgumentError(message), TraceError))
