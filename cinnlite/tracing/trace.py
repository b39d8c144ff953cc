"""The trace in progress: the kernel's inputs, and what happens around each array operation."""

from __future__ import annotations

import dis
import math
import numbers
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce, wraps
from operator import and_, eq
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import LIBRARY_FRAME, Error, TraceError, also, source_of, user_frame, user_line
from cinnlite.ir.control import Control
from cinnlite.ir.definition import fresh_name
from cinnlite.ir.graph import Stage, next_serial
from cinnlite.ir.index import Measured, Poly, evaluate
from cinnlite.ir.node import Node
from cinnlite.ir.update import Entry, depends_on
from cinnlite.ir.walk import postorder
from cinnlite.lang.compute import compute, placeholder
from cinnlite.lang.convert import as_dtype
from cinnlite.lang.tensor import Tensor
from cinnlite.pe.choice import select
from cinnlite.programs.graph import counters_of
from cinnlite.tracing.counting import Counting
from cinnlite.tracing.growing import Growing
from cinnlite.tracing.labels import labelled
from cinnlite.tracing.resizing import Resizer
from cinnlite.tracing.sites import Nesting, Site
from cinnlite.tracing.state.journal import Journal
from cinnlite.tracing.state.proxy import Store, class_of, handler_of, leaves, mapped
from cinnlite.tracing.state.refusal import Restart, noted, refuse
from cinnlite.tracing.state.source import ORIGINALS
from cinnlite.tracing.state.world import ACTIVE, History, World

if TYPE_CHECKING:
    from cinnlite.tracing.memory import Memory

MAX_OPERATIONS = 20_000
#: From this many on, a trace is counted before it is made.
MANY_OPERATIONS = 1200
MAX_INPUTS = 10_000
#: A constant array of up to this many elements is printed into the C. A larger one is an input.
MAX_PRINTED = 64
#: One of this many is computed instead, if no more than these differ from the others.
MANY_ELEMENTS, MAX_ODD = 2**14, 4
#: NumPy is asked about a failed operation only if its operands are no larger than this.
MAX_EXAMPLE = 2**26

_NOT_ROLLED = (
    "it unrolls a loop over anything but ranges and arrays, or whose source it cannot read"
)


@dataclass
class Assumptions:
    """What earlier attempts at one trace have found that it must do."""

    #: Whether it is for a kernel that is called by itself, and so cannot return a view.
    is_standalone: bool = False
    #: The captured arrays and changing numbers whose values it needs, and so takes as constants.
    frozen: set[str] = field(default_factory=set)
    freezes_all: bool = False
    freezes_small: bool = False
    #: Whether changing lengths may become sizes, and exact ints 64 bits: a failure traces again.
    is_hopeful: bool = False
    #: Whether two places that hold one array get one stand-in.
    joins_twins: bool = False
    #: Whether the script takes a slice whose bounds change, and passes it to the kernel.
    slices_early: bool = True
    #: Whether every loop is unrolled, and a graph with no writes is one definition however long.
    unrolls_all: bool = False
    #: Whether NumPy's functions stay whole-array stages, even where a loop would be faster.
    adds_no_loops: bool = False
    #: Whether it is a version for short lengths of `dynamic=` axes.
    is_short: bool = False
    #: Whether it is long, and has been found not to be too long.
    is_counted: bool = False
    attempts: int = 0  # that ran to their end, and learnt how variables merge
    loops: Site = field(default_factory=Site)
    lists: Growing = field(default_factory=Growing)
    #: The lines that make arrays of constants which a loop both reads and writes.
    written_constants: set[str] = field(default_factory=set)
    #: The lines on which `x[mask]` must be an array of its own.
    compacted: set[str] = field(default_factory=set)
    #: What probes have found of library functions.
    findings: dict[Hashable, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Input:
    """What the kernel takes: `code` in the script, which is `value` in the call that is traced."""

    tensor: Tensor
    code: str
    value: Any
    #: The places that would have to be frozen for it to be a constant. An argument has none.
    labels: frozenset[str] = frozenset()
    parameter: str = ""  # if it is an argument
    memory: Memory | None = None
    is_fresh: bool = False  # whether a call of the script's makes it anew each time

    @property
    def is_written(self) -> bool:
        return self.memory is not None and bool(self.memory.writes)


class Checkpoint(NamedTuple):
    """What had been done when an operation began that data could make fail."""

    stores: list[Store]
    foreign_calls: int
    written: list[Input]


class Trace(World):
    def __init__(
        self,
        package: str,
        history: History,
        journal: Journal,
        args: Any,
        kwargs: Any,
        assumptions: Assumptions,
    ) -> None:
        super().__init__(package, history, journal, args, kwargs)
        self.assumptions = assumptions
        self.inputs: dict[Stage, Input] = {}
        #: By id, each stand-in for one of the caller's own values, with the code of that.
        self.given: dict[int, tuple[Any, str]] = {}
        self.resizer = Resizer(
            self, assumptions.is_hopeful, not assumptions.is_standalone, self._fresh
        )
        self.held: set[Stage] = set()  # the stages that are some array's already
        self.titles: dict[int, str] = {}  # of the frozen arrays, by id
        self.suspects: set[str] = set()  # what, if it were frozen, might spare the first refusal
        self.shown: list[Any] = []  # the stand-ins that have been turned into text
        self.numbers: dict[str, Any] = {}  # the stand-ins of changing numbers, by their code
        self.checkpoints: list[Checkpoint] = []  # the first and the last
        self.handled_at = ""  # the line of such an operation that is inside a `try`
        self.loops = Nesting(assumptions.loops)
        self.has_cleanup = False  # whether one is inside a `with`, or is a library's and in a `try`
        #: How many calls the script had made when the kernel first came to rely on a prediction.
        self.predicts_after: int | None = None
        self.call_backs = 0
        self.differentiating = 0  # how many gradients of it are being taken
        self.is_partial = False  # whether a path ends at a call back whose result is yet to be seen
        self.objects: dict[int, Input] = {}  # by id, the handles of the caller's objects
        self.sites = Counter[Hashable]()  # how many call backs of each kind there have been
        self.selections: set[str] = set()  # the lines on which `x[mask]` has been put off
        self.order: Memory | None = None  # of its control flow
        self.bounds: dict[Node, int] = {}  # how far from 0 some of its integers can be
        #: By id, the place in the source of each list. One that has died may leave a wrong entry.
        self.list_places: dict[int, Hashable] = {}
        self.extents: dict[Hashable, Poly] = {}  # the lengths that have come from data
        self.positions: list[tuple[Hashable, Tensor, Tensor]] = []  # a scope, a mask and its ones
        self.of_lists: set[Stage] = set()  # the arrays that are float64 and flat if they are empty
        self.cuts: list[int] = []  # the serials at which steps must begin
        self.operations = 0
        self.is_too_long = False
        self.counting: Counting | None = None
        self.is_busy = False  # inside an operation
        self.error_modes = np.geterr()
        self._constants: dict[Any, Tensor] = {}
        self._names: set[str] = set()

    def new_input(self, title: str, shape: Any, dtype: Any, *rest: Any) -> Input:
        """`rest` has the fields of an `Input` after its tensor."""
        if len(self.inputs) == MAX_INPUTS:
            refuse(f"a jitted function reads at most {MAX_INPUTS:,} arrays and floats. Stack them.")
        tensor = placeholder(shape, dtype, self._fresh(title))
        self.inputs[tensor._stage] = Input(tensor, *rest)
        return self.inputs[tensor._stage]

    def _fresh(self, title: str) -> str:
        self._names.add(name := fresh_name(title, self._names))
        return name

    def remember(self) -> None:
        super().remember()
        self.resizer.remember()

    def capture(self, array: Any, is_lasting: bool = False) -> Tensor:
        """A tensor with the values that `array` has now. One that lasts is not read or copied."""
        dtype = as_dtype(array.dtype).numpy
        if is_lasting and array.size > MAX_PRINTED:
            if (place := (dtype, array.shape, array.ctypes.data)) not in self._constants:
                self._constants[place] = self._captured(array, "weights")
                self.held.add(self._constants[place]._stage)
            return self._constants[place]
        is_zeros = array.flags.c_contiguous and not array.reshape(-1).view(np.uint8).any()
        data = b"" if is_zeros else array.astype(dtype, copy=False).tobytes()
        key = dtype, array.shape, data
        if key not in self._constants:
            values = np.frombuffer(data, dtype).reshape(array.shape) if data else array
            if data == data[: dtype.itemsize] * values.size:
                tensor = pe.full(values.shape, values.flat[0] if data else 0, dtype)
            elif values.size <= MAX_PRINTED:
                tensor = pe.assign_value(values, dtype)
            elif (nearly_full := _nearly_full(values)) is not None:
                tensor = nearly_full
            else:
                tensor = self._captured(values, self.titles.get(id(array), "captured"))
            self._constants[key] = tensor
            self.held.add(tensor._stage)
        return self._constants[key]

    def cut(self) -> None:
        """Let a new step of the program begin here, unless that is in a loop."""
        self.cuts += [next_serial()] * (not self.loops.open)

    def _captured(self, values: Any, title: str) -> Tensor:
        given = self.script.constant(values), values, frozenset([""])
        return self.new_input(title, values.shape, values.dtype, *given).tensor

    def size_of(self, extent: Poly) -> int:
        """What it is in the call that is traced."""
        sizes = self.resizer.sizes
        return evaluate(extent, {size: sizes.get(size, ("", 1))[1] for size in extent.free})

    def inputs_of(self, stage: Stage) -> list[Input]:
        return [self.inputs[s] for s in postorder([stage], depends_on) if s in self.inputs]

    def blame(self, values: Iterable[Any]) -> None:
        """Note those of `values` that depend on no argument, after a refusal that involves them."""
        for value in values if len(self.refusals) <= 1 else ():
            if hasattr(type(value), "_stage") and value._trace is self:
                stages, labels = self._sources(value._stage())
                self.suspects.update(*labels if all(labels) else ())
                self.loops.blame(stages, all(labels), self.loops.open)

    def blame_conditions(self) -> None:
        """Note the latest tests that Python could have made itself, as a refusal is for one."""
        for test, around in self.loops.tests:
            stages, labels = self._sources(Stage("test", (), (test.dtype,), (test,), ""))
            if all(labels):
                self.suspects.update(*labels)
                self.loops.blame(stages, True, around)

    def could_be_constant(self, values: Sequence[Any], even_arrays: bool) -> bool:
        """Whether they would all be known if loops were unrolled, or captured values frozen."""
        stages = postorder([x._stage() for x in values], depends_on)
        labels = [self.inputs[stage].labels for stage in stages if stage in self.inputs]
        is_late = any(isinstance(x, Control) or (isinstance(x, Entry) and x.axes) for x in stages)
        if not values or is_late or not all(labels):
            return False
        if any(isinstance(x, Entry) for x in stages) and not even_arrays:
            return False
        if set().union(*labels) - {""}:
            return (
                even_arrays or self.assumptions.freezes_small
            ) and not self.assumptions.freezes_all
        sizes = [x for stage in stages for x in counters_of(stage) if not isinstance(x, Measured)]
        return bool(sizes or self.resizer.is_used or (self.loops.open and even_arrays))

    def _sources(self, root: Stage) -> tuple[Sequence[Stage], list[frozenset[str]]]:
        """What it depends on, and the labels of each input among that."""
        stages = postorder([root], depends_on)
        return stages, [self.inputs[stage].labels for stage in stages if stage in self.inputs]

    def as_operand(self, value: Any) -> Any:
        """`value` with real containers, and arrays, in place of the proxies in it."""
        raise NotImplementedError

    def slice_early(self, array: Any, key: Any) -> Any:
        """`array[key]` as an input of its own, if the script is to take it. Else None."""
        raise NotImplementedError

    def call_back(self, function: Any, args: Any, kwargs: Any, shaping: Any = ()) -> Any:
        """Leave a call to the kernel. The operands in `shaping` are better known now."""
        raise NotImplementedError

    def let_grow(self, items: Any, name: str, is_needed: bool = False) -> None:
        """Start again, with a stack in place of that list, if there may be one."""
        is_list = class_of(items) is list and not self.assumptions.unrolls_all
        if is_list and self.assumptions.lists.add(self.list_places.get(id(items)), name, is_needed):
            self.assumptions.loops, self.assumptions.attempts = Site(), 0
            raise Restart

    def suspect_lists(self) -> None:
        """Note the lists of numbers on the user's line, as stacks might spare it a refusal."""
        variables = user_frame().f_locals
        for name in re.findall(r"\w+", source_of(user_line())):
            items = variables.get(name)
            is_plain = type(items) is list and not self.assumptions.unrolls_all
            if is_plain and all(
                issubclass(class_of(x), numbers.Number | np.generic) for x in leaves(items)
            ):
                self.assumptions.lists.suspects[self.list_places.get(id(items))] = name

    def followed(self, function: Any) -> Any:
        """A function of a module that `IS_FOLLOWED`, which is traced as the user's own are."""
        return self.root(function, function.__name__)

    def _is_traced(self, function: FunctionType) -> bool:
        return "IS_FOLLOWED" in function.__globals__ or super()._is_traced(function)

    def stop_counting(self) -> None:
        """Start again in earnest, if the trace is only being counted."""
        if self.counting:
            self.assumptions.is_counted = True
            raise Restart

    def may_mispredict(self) -> None:
        if self.predicts_after is None:
            self.predicts_after = self.foreign_calls

    def may_fail(self, under_mask: bool = False, is_library: bool = False) -> None:
        """An operation begins that data can make fail. It may do so only `under_mask`."""
        if not under_mask or self.stores():
            self.loops.unmask()
        written = [x for x in self.inputs.values() if x.is_written]
        self.checkpoints[1:] = [Checkpoint(self.stores(), self.foreign_calls + self.draws, written)]
        frame: FrameType | None = sys._getframe(1)
        while frame and not self.handled_at:
            if LIBRARY_FRAME in frame.f_globals and _is_in_try(frame.f_code, frame.f_lineno):
                line = f"{frame.f_code.co_filename.rpartition('/')[2]}:{frame.f_lineno}"
                self.handled_at, self.has_cleanup = line * (not is_library), True
            if LIBRARY_FRAME in frame.f_globals:
                self.has_cleanup |= _is_in_with(frame.f_code, frame.f_lineno)
            frame = frame.f_back


def _nearly_full(values: Any) -> Tensor | None:
    """A large array of one value but for a few, as the table of a dynamic program starts."""
    if values.size < MANY_ELEMENTS:
        return None
    raw = values.reshape(-1).view(f"V{values.itemsize}")
    odd = np.flatnonzero(raw != raw[middle := raw.size // 2 - 1])
    if len(odd) > MAX_ODD:
        return None

    def element(*indices: Any) -> Any:
        value = values.flat[middle]
        for at in odd:
            place = map(int, np.unravel_index(at, values.shape))
            value = select(reduce(and_, map(eq, indices, place)), values.flat[at], value)
        return value

    return compute(values.shape, element, name="full")


def current() -> Trace:
    trace = ACTIVE.get()
    assert isinstance(trace, Trace)
    return trace


def one_operation(in_numpy: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a function one operation of the trace, whatever others it is made of.

    `in_numpy` is the same operation on real arrays, which shows how NumPy fails.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def operation(*args: Any, **kwargs: Any) -> Any:
            if not isinstance(trace := ACTIVE.get(), Trace) or trace.is_busy:
                return function(*args, **kwargs)
            _begin(trace)
            args, kwargs = trace.as_operand((args, kwargs))
            trace.is_busy = True
            try:
                if trace.counting:
                    return trace.counting.result(function, args, kwargs)
                return labelled(function(*args, **kwargs), args)
            except Error as error:
                if trace.loops.open and not trace.refusals:  # unrolled, it may be no error
                    noted(error)
                elif not trace.refusals:
                    error = _as_numpy_would(error, in_numpy, args, kwargs)
                if trace.refusals:
                    trace.blame(leaves((args, kwargs)))
                raise error from None
            finally:
                trace.is_busy = False

        return operation

    return decorate


def refuse_length() -> NoReturn:
    trace = current()
    trace.is_too_long = True
    site = next((site for site in reversed(trace.loops.sites) if site.why_unrolled), None)
    why = f"this loop is unrolled, as {site.why_unrolled}" if site else _NOT_ROLLED
    refuse(
        f"a trace takes at most {MAX_OPERATIONS:,} operations, and {why}. Work on whole arrays, "
        "or jit some trips of the loop and call that again and again.",
        site.line if site else "",
    )


def spend(operations: int) -> None:
    (trace := current()).operations += operations
    if trace.operations > MAX_OPERATIONS:
        refuse_length()


def _begin(trace: Trace) -> None:
    spend(1)
    is_long = trace.operations > MANY_OPERATIONS and not trace.assumptions.is_counted
    if is_long and not (trace.counting or trace.loops.open or trace.loops.guarded_since):
        trace.counting = Counting()
    for what, mode in np.geterr().items():
        if mode in ("raise", "call") and trace.error_modes[what] != mode:  # type: ignore[literal-required]
            refuse(
                f"a kernel follows IEEE quietly, and cannot obey {what}={mode!r}. "
                "Test the result with np.isfinite, outside the function."
            )


def _as_numpy_would(error: Error, in_numpy: Callable[..., Any], args: Any, kwargs: Any) -> Error:
    """`error`, and of NumPy's class too. Where NumPy has no error, it is a refusal."""
    if (theirs := error_in_numpy(in_numpy, args, kwargs)) is None:
        return noted(also(error, TraceError))
    return also(error, next(k for k in type(theirs).__mro__ if k.__name__[0] != "_"))


def error_in_numpy(function: Callable[..., Any], args: Any, kwargs: Any) -> Exception | None:
    """What it raises on arrays of zeros, if it can be tried."""

    def example(value: Any) -> Any:
        if not hasattr(type(value), "_example"):
            return value
        if math.prod(value._example_shape()) > MAX_EXAMPLE:
            raise MemoryError
        return value._example()

    try:
        args, kwargs = mapped(example, (args, kwargs))
        if not any(map(handler_of, leaves((args, kwargs)))):
            with warnings.catch_warnings(action="ignore"), current().suspended():
                function(*args, **kwargs)
    except (MemoryError, TraceError):
        pass
    except Exception as theirs:
        return theirs
    return None


def unpacked_to() -> int | None:
    """How many targets the user's code is unpacking something to, as in `a, b = x`, if it is."""
    frame = user_frame()
    steps = (x for x in dis.get_instructions(frame.f_code) if x.offset <= frame.f_lasti)
    *_, step = steps
    return step.arg if step.opname == "UNPACK_SEQUENCE" else None


def _is_in_try(code: CodeType, line: int) -> bool:
    """Whether the user's code could catch an error there, or has something to do if it came."""
    names, lines = _handlers(code)
    has_try = names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START")
    return line in lines and (has_try or "suppress" in names)


def _is_in_with(code: CodeType, line: int) -> bool:
    """Whether an `__exit__` may have something to do if an error came there."""
    names, lines = _handlers(code)
    return line in lines and names.count("WITH_EXCEPT_START") > names.count("errstate")


@lru_cache(maxsize=4096)
def _handlers(code: CodeType) -> tuple[list[str], set[int | None]]:
    """The instructions and names of the user's own code, and the lines that a handler covers."""
    steps = list(own := dis.Bytecode(ORIGINALS.get(code, code)))
    entries = own.exception_entries  # type: ignore[attr-defined]
    covered = (x for x in steps if any(e.start <= x.offset < e.end for e in entries))
    names = [x.opname for x in steps] + [x.argval for x in steps if isinstance(x.argval, str)]
    return names, {step.positions.lineno for step in covered if step.positions}
