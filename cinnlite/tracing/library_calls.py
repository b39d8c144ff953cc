"""A call of NumPy or SciPy that is not compiled becomes a call back from the kernel."""

from __future__ import annotations

import copy
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from cinnlite.errors import Error, user_line
from cinnlite.ir.control import Failure
from cinnlite.ir.expr import FALSE
from cinnlite.ir.graph import Requirement
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Tensor
from cinnlite.runtime.threaded import by_matrices
from cinnlite.tracing import registry
from cinnlite.tracing.callbacks import Held, Hole, Invocation, Leaf, leaves_of, rebuilt, with_holes
from cinnlite.tracing.checks import emit
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.externs import called_back
from cinnlite.tracing.flow.branches import Left
from cinnlite.tracing.memory import Memory, View, unchanging
from cinnlite.tracing.operands import array
from cinnlite.tracing.probing import Findings, Object, Operand, predicted, probed
from cinnlite.tracing.registry import DRAWS, NotCompiled, Trait, has
from cinnlite.tracing.selection import Selection
from cinnlite.tracing.state.journal import bits_of, is_numpys
from cinnlite.tracing.state.library import Foreign, reachable, reached_from
from cinnlite.tracing.state.origins import is_numeric, is_pure_callable, module_of
from cinnlite.tracing.state.proxy import (
    ARITHMETIC,
    MARK,
    Place,
    Role,
    StandIn,
    class_of,
    handler_of,
    leaves,
    mapped,
)
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.values import is_constant
from cinnlite.tracing.trace import current, one_operation
from cinnlite.tracing.traced import Traced, as_data, number_of, sized, value_of
from cinnlite.tracing.writes import Picked


@one_operation(lambda *given: None)
def call_library(function: Any, args: Any, kwargs: Any, shaping: Any = ()) -> Any:
    """`function` may be a proxy. It would be compiled if the operands in `shaping` were known."""
    handler = handler_of(function)
    real = handler.value if handler else function
    title = handler.place.label if handler else registry.title(real)
    if has(real, Trait.SEES_MEMORY):
        refuse(
            f"{title} depends on how an array lies in memory, which the kernel decides. "
            "Use slices or sliding_window_view, or call it outside the function."
        )
    args, kwargs = as_data(mapped(lambda x: sized(x) if class_of(x) is int else x, (args, kwargs)))
    if not handler:
        _prefer_constants(title, shaping, even_arrays=True)
        _prefer_constants(title, (args, kwargs), even_arrays=False)
    elif (drawn := _drawn(handler, args, kwargs)) is not None:
        return drawn
    kwargs = {k: False if k.startswith("overwrite_") else x for k, x in kwargs.items()}
    if has(real, Trait.WRITES) or title.endswith((".at", ".shuffle")):
        args[0][...] = _Call(title, _on_a_copy, (function, *args), kwargs).result()
        return None
    if has(real, Trait.BATCHED) and args and getattr(args[0], "ndim", 0) > 2:
        function, args = by_matrices, (function, *args)
    if (out := kwargs.get("out")) is None:
        return _Call(title, function, args, kwargs).result(has(real, Trait.REGULAR))
    made = _Call(title, _into_a_copy, (function, *args), kwargs).result()
    results = []
    for old, new in zip(leaves(out), leaves(made), strict=True):
        if old is not None:
            old[...] = new
        results.append(new if old is None else old)
    return tuple(results) if results[1:] else results[0]


def _prefer_constants(title: str, values: Any, even_arrays: bool) -> None:
    """After this refusal the trace starts again, with loops unrolled or captured values frozen."""
    found = [x for x in leaves(values) if issubclass(type(x), StandIn) and x._is_traced()]
    if all(type(x) in (Traced, ConstantArray) for x in found):
        traced = [x._now() for x in found]
        if current().could_be_constant(traced, even_arrays):
            refuse(f"{title} needs constants here. Call it outside the function.")


def _drawn(method: Foreign, args: Any, kwargs: Any) -> Any:
    """A draw that the kernel makes by NumPy's functions in C, or else None."""
    generator, name = getattr(method.value, "__self__", None), getattr(method.value, "__name__", "")
    if type(generator) not in (np.random.Generator, np.random.RandomState) or name not in DRAWS:
        return None
    call = _Call(method.place.label, method.proxy, (), {})
    (owner,) = call.operands
    assert isinstance(owner, Object)
    try:
        return DRAWS[name](owner.handle, generator, method.place.label, args, kwargs)
    except NotCompiled:
        return None


class _Call:
    """It makes a `Hole` of each argument that the kernel has to supply."""

    def __init__(self, title: str, function: Any, args: Sequence[Any], kwargs: Any) -> None:
        self._title, self._trace, self._draws = title, current(), False
        self.operands: list[Operand] = []
        self._memories: dict[int, Memory] = {}  # by the number of an operand
        self._held: dict[Held, list[Any]] = {}
        function, args = self._part(function), mapped(self._part, tuple(args))
        if type(function) is _Bound:
            function, args = _method, (*function, *args)
        args = tuple((_method, *x) if type(x) is _Bound else x for x in args)
        self._invocation = Invocation(function, args, mapped(self._part, kwargs))

    def result(self, is_regular: bool = False, is_part: bool = False) -> Any:
        """One that `is_part` of an object must not be written to."""
        trace, operands, invocation = self._trace, self.operands, self._invocation
        tensors = [x.handle if isinstance(x, Object) else array(x) for x in operands]
        is_regular &= not any(n.args for x in tensors for n in x._stage.shape)
        findings = probed(invocation, operands, self._held, 1 if is_regular else 2)
        if findings.writes or f"{user_line()}: {self._title}" in trace.history.mispredicted:
            refuse(
                f"{self._title} writes to its argument, which cl.jit does not support. Use a "
                "function that returns its result, or call it outside the jitted function."
            )
        likes = tuple((x.dtype, *(n.constant for n in x._stage.shape)) for x in tensors)
        trace.sites[kind := (user_line(), self._title, likes)] += 1
        site = *kind, trace.sites[kind]
        prediction = predicted(findings, operands, site)
        outline, shapes, lengths = prediction or (None, [], [])
        parts = list(leaves_of(outline)) if outline else []
        has_objects = any(x.dtype is None and x.kind is not type(None) for x in parts)
        if findings.needs_copies or has_objects or self._held:  # which may keep their operands
            invocation = with_holes(invocation, lambda hole: hole._replace(is_copied=True))
        for n in (n for probe in findings.probes if probe and has_objects for n in probe.kept):
            if n in self._memories:
                self._memories[n].refusal = (
                    f"what {self._title} has made keeps this array, and would not see a write to "
                    "it. Make that from a .copy(), and again after each write."
                )
        if not (is_regular and findings.probes[0]):
            trace.may_mispredict()
        given = self._title, invocation, tensors, outline, shapes, lengths, site, self._draws
        made = iter(called_back(*given))
        if outline is None:
            _end_path()
        return rebuilt(
            outline, (self._stand_in(*x, made, findings, is_part) for x in enumerate(parts))
        )

    def _stand_in(
        self, number: int, leaf: Leaf, made: Iterator[Tensor], findings: Findings, is_part: bool
    ) -> Any:
        if leaf.dtype is None:
            examples = [probe and probe.objects.get(number) for probe in findings.probes]
            held = Held(self._trace.call_backs, number)
            return None if leaf.kind is type(None) else Opaque(leaf.kind, held, (examples * 2)[:2])
        tensor = next(made)
        if leaf.kind is not np.ndarray:
            is_numpys = issubclass(leaf.kind, np.generic)
            return (
                Traced(unchanging(tensor), leaf.kind) if is_numpys else number_of(as_expr(tensor))
            )
        if leaf.is_view or is_part:
            return Traced(View.unsure(tensor, [*self._memories.values()]), np.ndarray)
        return Traced(View.new(tensor, is_c_order=False), np.ndarray)

    def _part(self, value: Any) -> Any:
        value = value._now() if type(value) is ConstantArray else value
        if type(value) is Traced:
            self.operands.append(value_of(value))
            if isinstance(value._held, View | Picked):
                self._memories[len(self.operands) - 1] = value._held.memory
            return Hole(len(self.operands) - 1, value._class)
        if type(value) is Opaque:
            self._held[value._held] = value._examples
            return value._held
        if type(value) is Selection:
            value._refuse()
        if isinstance(handler := handler_of(value), Foreign) and is_numeric(handler.value):
            return self._foreign(handler.value, handler.place)
        if type(value) is np.ndarray:
            (value := value.copy("K")).flags.writeable = False
            return value
        if not handler and not issubclass(type(value), StandIn):
            if is_constant(value) or is_pure_callable(value) or value is setattr:
                return value
            if is_numeric(value):
                return copy.deepcopy(value)
        refuse(
            f"{self._title} runs in its library, which cl.jit cannot give "
            f"{handler.place.label if handler else 'a ' + class_of(value).__name__}. Pass it "
            "arrays, numbers and the library's own objects, or call it outside the function."
        )

    def _foreign(self, value: Any, place: Place) -> Any:
        """One of the caller's objects is a constant until it changes, and then an input."""
        trace, script, owner = self._trace, self._trace.script, getattr(value, "__self__", None)
        if inspect.isroutine(value) and owner is not None and not inspect.ismodule(owner):
            trace.expect(f"{place.code}.__name__", value.__name__, place.label)
            own = Place(
                script.let(f"{place.code}.__self__"), place.label.rpartition(".")[0], "", place.role
            )
            script.guard(f"type({own.code}) is {script.constant(type(owner))}")
            return _Bound((self._foreign(owner, own), value.__name__))
        reached = list(reached_from([value]))
        reachable(trace, reached, place)
        reached += [np.random.mtrand._rand] * module_of(value).startswith("scipy")
        is_code = inspect.isroutine(value) or isinstance(value, type)
        for x in [*[value] * (not is_code), *filter(is_numpys, reached)]:
            code = (
                place.code
                if x is value
                else script.constant(x) * (not isinstance(x, np.random.BitGenerator))
            )
            trace.late_objects.setdefault(id(x), (x, code))
            trace.late_objects.setdefault(id(bits_of(x)), (bits_of(x), ""))
            self._draws |= is_numpys(x)
        is_fixed = place.role is Role.CAPTURED and not trace.varies(f"{place.label} itself", value)
        if is_fixed and not is_numpys(value):
            script.guard(f"{place.code} is {script.constant(value)}")
            return value
        if id(value) not in trace.objects:
            title = place.label.rpartition(".")[2] or "generator"
            trace.objects[id(value)] = trace.new_input(title, (), int, place.code, value)
        script.guard(f"{place.code} is {trace.objects[id(value)].code}")
        self.operands.append(Object(trace.objects[id(value)].tensor, value))
        return Hole(len(self.operands) - 1, object)


class _Bound(tuple[Any, str]):
    """An object, and the name of its method."""


def _end_path() -> NoReturn:
    """No probe has shown the result. The call back will raise, or else teach the next trace."""
    trace = current()
    trace.is_partial = True
    trace.loops.jumps += 1
    emit(Failure, requirement=Requirement(FALSE, Error, f"{user_line()}: this is never reached"))
    raise Left


def _method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)


def _applied(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A method comes as a tuple: `_method`, and its first arguments."""
    function, *first = function if type(function) is tuple else (function,)
    return function(*first, *args, **kwargs)


def _on_a_copy(function: Any, target: Any, /, *args: Any, **kwargs: Any) -> Any:
    _applied(function, target := np.array(target), *args, **kwargs)
    return target


def _into_a_copy(function: Any, /, *args: Any, out: Any, **kwargs: Any) -> Any:
    copies = mapped(lambda x: x if x is None else np.array(x), out)
    return _applied(function, *args, out=copies, **kwargs)


class Opaque(StandIn):
    """An object that a call back has made, such as a spline. Each use is another call back."""

    __slots__ = ("_examples", "_held", "_kind")

    def __init__(self, kind: type, held: Held, examples: list[Any]) -> None:
        self._kind, self._held, self._examples = kind, held, examples

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return object if self._kind is np.ndarray else self._kind

    def _now(self) -> NoReturn:
        raise NotCompiled

    @one_operation(lambda *given, **named: None)
    def _use(self, title: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        call = _Call(f"{self._kind.__name__}.{title}", function, *as_data((args, kwargs)))
        return call.result(is_part=function in (getattr, operator.getitem, list))

    def __getattr__(self, name: str) -> Any:
        shown = [x for x in self._examples if x is not None]
        if name.startswith("_") or (shown and not hasattr(shown[0], name)):
            raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
        if inspect.isroutine(getattr(self._kind, name, None)):
            return partial(self._use, name, _method, self, name)
        return self._use(name, getattr, self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            return object.__setattr__(self, name, value)
        self._use(name, setattr, self, name, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._use("__call__", operator.call, self, *args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        items = self._use("__iter__", list, self)
        return iter(items) if type(items) is list else self._refuse()

    def _length(self) -> Any:
        return self._use("__len__", len, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return call_library(getattr(ufunc, method), inputs, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_library(function, args, kwargs)

    def __repr__(self) -> str:
        return f"{MARK}{self._kind.__name__}>"

    def _refuse(self, *given: Any, **named: Any) -> NoReturn:
        refuse(
            f"this {self._kind.__name__} is made as the kernel runs, so cl.jit can only call it, "
            "read it and pass it to NumPy and SciPy. Use or return the arrays and numbers in it."
        )

    __bool__ = __len__ = __array__ = __index__ = __float__ = __hash__ = _spell = _refuse


def _forward(name: str, function: Callable[..., Any], is_reflected: bool = False) -> None:
    def method(self: Opaque, *others: Any) -> Any:
        return self._use(name, function, *((*others, self) if is_reflected else (self, *others)))

    setattr(Opaque, f"__{name}__", method)


for _name in [*ARITHMETIC, "neg", "abs", "getitem", "setitem", "lt", "le", "gt", "ge", "eq", "ne"]:
    _forward(_name, getattr(operator, f"__{_name}__"))
for _name in ARITHMETIC:
    _forward(f"r{_name}", getattr(operator, f"__{_name}__"), is_reflected=True)
