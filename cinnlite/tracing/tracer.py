"""The trace of `cl.jit`: which values are data, and how NumPy's calls are traced."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType
from typing import Any, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.codegen.replay import likeness
from cinnlite.errors import ArgumentError, DTypeError, TraceError, also, user_line
from cinnlite.lang.convert import as_dtype, weak
from cinnlite.runtime.aliasing import elements_of, memory_order
from cinnlite.runtime.arguments import view_of
from cinnlite.tracing import prelude
from cinnlite.tracing.constants import ConstantArray, first_traced, run
from cinnlite.tracing.flow.lists import Rows
from cinnlite.tracing.flow.stacks import Stack
from cinnlite.tracing.hooks import Hooks
from cinnlite.tracing.library_calls import call_library
from cinnlite.tracing.memory import Memory, View
from cinnlite.tracing.operands import PLAIN_ARRAYS, refuse_subclass
from cinnlite.tracing.registry import (
    CREATORS,
    FUNCTIONS,
    IN_LOOPS,
    IN_PYTHON,
    PYTHONS,
    NotCompiled,
    Trait,
    has,
    implementation,
)
from cinnlite.tracing.selection import Selection
from cinnlite.tracing.sites import Site
from cinnlite.tracing.state.journal import is_numpys
from cinnlite.tracing.state.library import Foreign, reached_from
from cinnlite.tracing.state.numbers import Number, computed, present, settled
from cinnlite.tracing.state.origins import is_numeric, module_of
from cinnlite.tracing.state.proxy import (
    Place,
    Role,
    StandIn,
    all_plain,
    class_of,
    handler_of,
    leaves,
    mapped,
)
from cinnlite.tracing.state.refusal import Restart, noted, refuse
from cinnlite.tracing.state.script import IS_LIKE
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.state.values import ABSENT, has_contents, is_constant, is_number
from cinnlite.tracing.trace import MAX_PRINTED, Input
from cinnlite.tracing.traced import (
    Traced,
    check_targets,
    early,
    scalar_input,
    sized,
    with_data,
)

_ARRAY_LIBRARIES = "numpy", "scipy", "ml_dtypes"
_DISPATCHER = type(np.sum)
_OF_VECTORIZE = "pyfunc", "otypes", "signature", "excluded"

#: How often a trace starts again for the classes of the variables that paths merge.
MAX_ATTEMPTS = 16


class Tracer(Hooks):
    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        #: Each array that has entered, with its stand-in and its place.
        self.arrays: list[tuple[Any, Any, Place]] = []
        self.slices_are_early = False
        self._inputs_by_elements: dict[Any, Input] = {}
        self._by_identity: dict[int, tuple[Any, str]] = {}

    def can_do_better(self, error: BaseException) -> bool:
        """After a failure, whether another attempt has something new to assume."""
        assumed = self.assumptions
        if self.is_too_long or self.counting:
            assumed.is_counted = True
            return not self.is_too_long or self._try_other_lists()
        if self.loops.must_restart and assumed.attempts < MAX_ATTEMPTS:
            assumed.attempts += 1
            return True
        has_twins = len({id(value) for value, _, _ in self.arrays}) < len(self.arrays)
        has_twins |= self.has_twin_tuples
        if has_twins and self.sees_identity and not (assumed.joins_twins or assumed.is_standalone):
            assumed.joins_twins = True
            return True
        if not self.selections <= assumed.compacted and self.refusals:
            assumed.compacted |= self.selections
            return True
        may_freeze = bool(self.refusals and not assumed.freezes_all)
        suspects = self.suspects - assumed.frozen - {""} if may_freeze else set()
        assumed.frozen |= suspects
        if self.loops.give_up(error, any_loop=not suspects) or suspects:
            return True
        if may_freeze and (self.has_numbers or any(x.labels - {""} for x in self.inputs.values())):
            assumed.freezes_all = True
            return True
        return self._try_other_lists()

    def _try_other_lists(self) -> bool:
        """The last resort. What the other attempts have learnt no longer holds."""
        if has_changed := self.assumptions.lists.reconsider():
            fresh = {"loops": Site(), "attempts": 0, "frozen": set(), "freezes_all": False}
            vars(self.assumptions).update(fresh)
        return has_changed

    def has_changes(self) -> bool:
        return bool(self.stores()) or any(x.is_written for x in self.inputs.values())

    def data(self, value: Any, place: Place) -> Any:
        kind, is_argument = type(value), place.role is Role.ARGUMENT
        if issubclass(kind, StandIn):
            refuse("a traced value has left the call that made it. Return it instead.")
        if kind in PLAIN_ARRAYS:
            self._guard_class(value, place)
            if kind is not np.ndarray:
                code = self.script.let(self.script.call(np.asarray, place.code))
                value, place = np.asarray(value), place._replace(code=code)
            return self._array(value, place)
        if not is_argument or issubclass(kind, type):
            return ABSENT
        if kind in (float, complex) or (issubclass(kind, np.generic) and _is_supported(value)):
            self._guard_class(value, place)
            given: Any = place.title, (), np.result_type(value), place.code, value, frozenset()
            return self._given(
                scalar_input(self.new_input(*given, place.parameter).tensor, kind), place
            )
        if getattr(kind, "__array_ufunc__", None) and not issubclass(kind, np.generic):
            refuse_subclass(value)
        if (view := view_of(value, f"{user_line()}: an argument")) is None:
            return ABSENT
        self._guard_class(value, place)
        code = self.script.call(view_of, place.code, self.script.constant(place.label))
        return self._array(view, place._replace(code=self.script.let(code)))

    def may_vary(self, label: str) -> bool:
        return label not in self.assumptions.frozen and not self.assumptions.freezes_all

    def joins_twins(self) -> bool:
        return self.assumptions.joins_twins

    def code_of(self, value: Any) -> str:
        if issubclass(type(value), StandIn) and value.__class__ is np.ndarray:
            self.sees_identity = True
            return self.given.get(id(value), (None, ""))[1]
        return ""

    def early_array(self, value: Any) -> str:
        if type(value) is ConstantArray and not value._is_traced():
            if id(value) in self.given:
                return self.script.call(_read_only, self.given[id(value)][1])
            value = value._array
        if type(value) is np.ndarray:
            return self.script.constant(_read_only(value.copy("K")))
        if not issubclass(type(value), StandIn):
            return super().early_array(value)
        value = value._now()
        if not self._is_early(value):
            self.blame([value])
            refuse(
                f"{value!r} has no value until the kernel runs, and library code that cl.jit does "
                "not support runs before that. Pass it constants and work on its result, or call "
                "it outside the function."
            )
        code = self.given[id(value)][1]
        return self.script.call(_read_only, code) if isinstance(value, np.ndarray) else code

    def outside_arrays(self) -> list[tuple[str, Any, bool]]:
        return [(x.code, x.value, x.is_written) for x in self.inputs.values() if x.memory]

    def refuse_text(self, text: str) -> NoReturn:
        self.blame(self.shown[:])
        super().refuse_text(text)

    def guard_identities(self) -> None:
        super().guard_identities()
        if self.sees_identity and not self.assumptions.is_standalone:
            if self.has_twin_tuples or len({id(x) for x, _, _ in self.arrays}) < len(self.arrays):
                self.assumptions.joins_twins = True
                raise Restart
            self.guard_distinct([place.code for _, _, place in self.arrays])

    def as_operand(self, value: Any) -> Any:
        return mapped(self._as_array, all_plain(value))

    def slice_early(self, array: Any, key: Any) -> Any:
        numbers = [x for x in leaves(key) if type(x) is Number]
        if not numbers or not self.assumptions.slices_early or id(array) not in self.given:
            return None
        items = key if type(key) is tuple else (key,)
        is_basic = all(is_constant(x) or type(x) is Number for x in leaves(key))
        if (
            not is_basic
            or any(type(x) in (list, tuple) for x in items)
            or array._held.memory.written_at
        ):
            return None
        source, _, place = next(found for found in self.arrays if found[1] is array)
        try:
            view = source[present(key)]
        except (IndexError, TypeError):
            return None
        if type(view) is not np.ndarray or place.dynamic or self.resizer.is_used:
            return None
        self.slices_are_early = True
        code = self.script.let(f"{place.code}[{Speller(self)(key)}]")
        labels = frozenset([place.label]).union(*(number._labels for number in numbers))
        own = Place(code, f"{place.label}[...]", place.title, Role.FRESH)
        self.arrays.append((view, traced := self._input(view, own, labels), own))
        return traced

    def call_pure(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if function in (np.array, np.asarray) and [*map(type, args), *kwargs] == [Stack]:
            self.of_lists.add((made := args[0]._stacked())._stage())
            return made
        if function is np.full and args:
            args = sized(args[0]), *args[1:]
        elif function not in CREATORS and function not in FUNCTIONS:
            args = early(args)
        own = PYTHONS.get(function) if type(function) is BuiltinFunctionType else None
        if own and (result := _of_python(own, args, kwargs)) is not NotImplemented:
            return result
        owner = getattr(function, "__self__", None)
        owner = owner if isinstance(owner, np.ufunc) else function
        module = module_of(function).partition(".")[0]
        is_operator = module == "_operator" and any(type(x) is np.ndarray for x in args)
        if not (is_operator or isinstance(owner, np.ufunc) or module in _ARRAY_LIBRARIES):
            return super().call_pure(function, args, kwargs)
        args, kwargs = all_plain((tuple(args), kwargs))
        found = list(leaves((args, kwargs)))
        is_foreign = any(isinstance(handler_of(x), Foreign) and not callable(x) for x in found)
        if is_foreign and first_traced([x for x in found if type(x) is not Number]) is None:
            place = Place("", getattr(function, "__name__", "np"), "array")
            return self.call_foreign(function, args, kwargs, place)
        if any(type(x) is Number for x in found):
            is_scalar = all(type(x) is Number or is_constant(x) for x in found)
            if is_scalar and function not in CREATORS and is_number(_tried(function, args, kwargs)):
                return computed(function, *args, **kwargs)
            is_supported = function in FUNCTIONS or CREATORS.get(function) or owner is not function
            takes_data = bool(is_supported) or isinstance(owner, np.ufunc) or is_operator
            takes_data |= first_traced([x for x in found if type(x) is not Number]) is not None
            args, kwargs = (
                with_data(owner, (args, kwargs)) if takes_data else settled((args, kwargs))
            )
        if isinstance(owner, np.ufunc):
            check_targets(args[owner.nin :] if owner is function else args[: function == owner.at])
        check_targets((args[: has(function, Trait.WRITES)], kwargs.get("out")))
        args, kwargs = self.as_operand((args, kwargs))
        if (traced := first_traced((args, kwargs))) is None:
            empty: dict[Any, Any] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
            return run(empty.get(function, function), *args, **kwargs)
        if create := CREATORS.get(function):
            try:
                return create(*args, **kwargs)
            except NotCompiled:
                return call_library(function, args, kwargs, (args, kwargs))
        if own := IN_PYTHON.get(function):
            return own(*args, **kwargs)
        if type(function) is _DISPATCHER or implementation(function):
            traced = next((x for x in found if type(x) is Selection), traced)
            result = traced.__array_function__(function, (), args, kwargs)  # it may be in a list
            own = (
                None
                if self.assumptions.adds_no_loops or self.differentiating
                else IN_LOOPS.get(function)
            )
            return own(result, *args, **kwargs) if own else result
        if isinstance(owner, np.ufunc) and function != owner.at:
            args = [CREATORS[np.array](x) if _is_listed(x) else x for x in args]  # type: ignore[misc]
        if is_operator or isinstance(owner, np.ufunc):
            return function(*args, **kwargs)
        return self._through_or_back(function, args, kwargs)

    def _through_or_back(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Those of NumPy's functions that only look at shapes and dtypes can take stand-ins."""
        owner = getattr(function, "__self__", function)
        if not self.refusals and "scipy" not in module_of(function) + module_of(type(owner)):
            suspects = self.suspects.copy(), self.loops.suspects[:]
            with suppress(Exception):
                result = function(*args, **kwargs)
                if not self.refusals:
                    return result
            self.refusals.clear()
            self.suspects, self.loops.suspects = suspects
        return call_library(function, args, kwargs)

    def call_back(self, function: Any, args: Any, kwargs: Any, shaping: Any = ()) -> Any:
        return call_library(function, args, kwargs, shaping)

    def call_foreign(self, function: Any, args: Any, kwargs: Any, place: Place) -> Any:
        """A shuffle of an array is a gather by shuffled positions, which take the same draws."""
        method = handler.value if (handler := handler_of(function)) else None
        name = getattr(method, "__name__", "")
        owner: Any = getattr(method, "__self__", None)
        is_array = len(args) == 1 and not kwargs and class_of(args[0]) is np.ndarray
        if name in ("shuffle", "permutation") and is_numpys(owner) and is_array and args[0].ndim:
            assert handler
            own = handler.place.attribute(f"{handler.code}.__self__.permutation", "permutation")
            shuffled = args[0][self.lift(owner.permutation, own)(args[0]._length())]
            return shuffled if name == "permutation" else operator.setitem(args[0], ..., shuffled)
        if name.endswith(("shares_memory", "share_memory")) and not all(
            map(self.code_of, args[:2])
        ):
            refuse(f"np.{name} takes only the caller's own arrays. Call it outside the function.")
        if is_numeric(method or function) and self._is_late(method or function, args, kwargs):
            return call_library(function, *self.as_operand((tuple(args), kwargs)))
        return super().call_foreign(function, args, kwargs, place)

    def _is_late(self, function: Any, args: Any, kwargs: Any) -> bool:
        """Whether a foreign call cannot be made before the kernel."""
        given = list(leaves(all_plain((tuple(args), kwargs))))
        if self.loops.open or self.loops.guarded_since or not all(map(self._is_early, given)):
            return True
        values = [function, *(handler.value for handler in map(handler_of, given) if handler)]
        values += [np.random.mtrand._rand] * module_of(function).startswith("scipy")
        return bool(self.late_objects) and any(
            id(x) in self.late_objects for x in reached_from(values)
        )

    def _is_early(self, value: Any) -> bool:
        """Whether the script has its value."""
        if not issubclass(type(value), StandIn) or type(value) is Number or not value._is_traced():
            return True
        value = value._now() if type(value) is ConstantArray else value
        held = value._held if type(value) is Traced else None
        return id(value) in self.given and not (isinstance(held, View) and held.memory.written_at)

    def callee(self, function: Any) -> Any:
        if type(function) is BuiltinFunctionType and function in PYTHONS:
            return partial(self._built_in, function)
        is_class = type(function) is type
        if is_class and (function in PYTHONS):
            return partial(self._converted, function)
        if function is np.ndarray:
            return partial(run, function)
        if class_of(function) is np.vectorize:
            return partial(self._vectorized, function)
        is_own = not issubclass(type(function), StandIn) and not handler_of(function)
        if (
            is_own
            and is_numeric(function)
            and not isinstance(getattr(function, "__self__", 0), np.ndarray)
        ):
            return partial(self._of_library, function)
        return super().callee(function)

    def _of_library(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A class of NumPy or SciPy, or an object or a method that the trace has got from one."""
        if (
            first_traced([x for x in leaves(all_plain((args, kwargs))) if type(x) is not Number])
            is None
        ):
            return function(*args, **kwargs)
        if type(function) is _DISPATCHER or isinstance(function, np.ufunc):
            return self.call_pure(function, args, kwargs)
        return self._through_or_back(function, *self.as_operand((args, kwargs)))

    def _vectorized(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if handler := handler_of(function):
            parts = [
                self.lift(
                    getattr(handler.value, name),
                    handler.place.attribute(f"{handler.code}.{name}", name),
                )
                for name in _OF_VECTORIZE
            ]
        else:
            parts = [getattr(function, name) for name in _OF_VECTORIZE]
        if parts[2] is not None or parts[3]:
            refuse("cl.jit takes np.vectorize without signature= and excluded=. Write its loop.")
        return self.followed(prelude.vectorized)(parts[0], parts[1], args, kwargs)

    def _built_in(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_mixed = function in (min, max) and float in map(class_of, args)
        if (is_mixed or function in (round, float, complex)) and any(
            type(x) is Number for x in early(args)
        ):
            return computed(function, *early(args), **kwargs)
        result = _of_python(PYTHONS[function], args, kwargs)
        return function(*args, **kwargs) if result is NotImplemented else result

    def _converted(self, kind: type, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs and type(args[0]) is Number:
            return computed(kind, args[0])
        return self._built_in(kind, *args, **kwargs)

    def _as_array(self, value: Any) -> Any:
        """What NumPy would take for an array, as one."""
        if type(value) in (Rows, Stack):
            return value._stacked()
        handler = handler_of(value)
        if not handler or isinstance(handler.value, type) or callable(handler.value):
            return value
        kind = type(handler.value)
        if getattr(kind, "__array_ufunc__", None):
            refuse_subclass(handler.value)
        if not isinstance(handler, Foreign):
            return value.__array__() if hasattr(kind, "__array__") else value
        if hasattr(kind, "__array__") or view_of(handler.value, handler.place.label) is not None:
            return self.call_foreign(np.asarray, (value,), {}, handler.place)
        return value

    def _given(self, stand_in: Any, place: Place) -> Any:
        self.given[id(stand_in)] = stand_in, place.code
        return stand_in

    def _array(self, value: Any, place: Place) -> Any:
        assumed = self.assumptions
        is_captured = place.role is not Role.ARGUMENT
        is_frozen = place.role is Role.STATIC or (is_captured and not self.may_vary(place.label))
        is_frozen |= (
            place.role is Role.CAPTURED and assumed.freezes_small and value.size <= MAX_PRINTED
        )
        is_frozen |= is_captured and not _is_supported(value)
        known = self._by_identity.get(id(value))
        if known and (assumed.joins_twins or (is_frozen and type(known[0]) is ConstantArray)):
            self.script.guard(f"{place.code} is {known[1]}")
            return known[0]
        labels = frozenset([place.label] * is_captured)
        stand_in = self._frozen(value, place) if is_frozen else self._input(value, place, labels)
        self._by_identity[id(value)] = stand_in, place.code
        self.arrays.append((value, stand_in, place))
        return stand_in

    def _frozen(self, value: Any, place: Place) -> ConstantArray:
        if value.dtype.hasobject:
            refuse(f"{place.label} is an array of Python objects. Keep them in a list.")
        snapshot = _read_only(value.copy("K"))
        self.script.guard(
            self.script.call(has_contents, place.code, self.script.constant(snapshot))
        )
        self.note(f"the contents of {place.label}", hash(snapshot.tobytes()))
        if place.label == place.title:
            self.titles[id(snapshot)] = place.title
        original = partial(self._input, value, place, frozenset([place.label]))
        stand_in: ConstantArray = self._given(ConstantArray(snapshot, original), place)
        return stand_in

    def _input(self, value: Any, place: Place, labels: frozenset[str]) -> Traced:
        try:
            as_dtype(value.dtype)
        except DTypeError as error:
            raise noted(also(error, TraceError)) from None
        shape = self._shape(value, place)
        order = self._guard_layout(value, place, shape)
        code, lying = place.code, value.transpose(order) if order else value
        if order:
            code = self.script.let(f"{code}.transpose({self.script.constant(order)})")
        twin = self._inputs_by_elements.get(elements_of(lying))
        if twin and self.assumptions.joins_twins:
            its = twin
            self.script.guard(
                " == ".join(self.script.call(elements_of, c) for c in (code, its.code))
            )
        else:
            shape = [shape[d] for d in order or range(value.ndim)]
            parameter = "" if labels else place.parameter
            its = self.new_input(place.title, shape, value.dtype, code, lying, labels, parameter)
            its.is_fresh = place.role is Role.FRESH
            its.memory = Memory(its.tensor, is_argument=True, born=0)
            its.memory.is_swapped = not value.dtype.isnative
            self._inputs_by_elements[elements_of(lying)] = its
        assert its.memory
        view, axes = View.whole(its.memory), np.argsort(order).tolist() if order else None
        traced = Traced(
            (axes and view.through(pe.transpose(view.tensor, axes))) or view, np.ndarray
        )
        self._given(traced, place)._loop = None
        return traced

    def _guard_layout(self, value: Any, place: Place, extents: list[Any]) -> tuple[int, ...] | None:
        """Its axes as they lie in memory, if they are permuted."""
        script, code, order = self.script, place.code, memory_order(value)
        dtype = script.constant(value.dtype)
        fixed = {d: n for d, n in enumerate(extents) if type(n) is int}
        if is_dynamic := len(fixed) < value.ndim:
            shape = [f"{code}.ndim == {value.ndim}"]
            shape += [f"{code}.shape[{d}] == {n}" for d, n in fixed.items()]
        else:
            shape = [f"{code}.shape == {value.shape}"]
        self.note(f"the shape of {place.label}", tuple(fixed.values()))
        self.note(f"the dtype of {place.label}", value.dtype)
        tests = [f"({code}.dtype is {dtype} or {code}.dtype == {dtype})", *shape]
        if value.ndim > 1:
            tests.append(f"{script.call(memory_order, code)} == {order}")
        quick = f"{IS_LIKE}({code}, {script.constant(likeness(value))}) or " * (not is_dynamic)
        script.guard(quick + " and ".join(tests))
        return order

    def _shape(self, value: Any, place: Place) -> list[Any]:
        if not all(-value.ndim <= d < value.ndim for d in place.dynamic):
            raise ArgumentError(
                f"{user_line()}: dynamic= names axes {list(place.dynamic)} of the shape "
                f"{value.shape}."
            )
        extents: list[Any] = []
        for d, length in enumerate(value.shape):
            name, code = f"{place.title}_n{d}", f"{place.code}.shape[{d}]"
            if d in place.dynamic or d - value.ndim in place.dynamic:
                size = self.resizer.dynamic(name, code, length, self.assumptions.is_short)
            else:
                size = self.resizer.length(f"{place.label} {d} of {value.ndim}", name, code, length)
            extents.append(weak(size) if size else length)
        return extents


def _of_python(own: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Only those of the prelude take keywords."""
    return own(*args, **kwargs) if not kwargs or hasattr(own, "takes_keywords") else NotImplemented


def _is_listed(value: Any) -> bool:
    return type(value) in (list, tuple) and first_traced(value) is not None


def _is_supported(value: Any) -> bool:
    try:
        return bool(as_dtype(value.dtype))
    except DTypeError:
        return False


def _read_only(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def _tried(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    try:
        return function(*present(args), **present(kwargs))
    except Exception:
        return None
