"""`cl.grad` and its kin: a function is traced, and its backward pass joins the same trace."""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cinnlite import pe
from cinnlite.errors import ArgumentError, DTypeError, ShapeError, TraceError, also, user_line
from cinnlite.gradients.building import Frame, Frames
from cinnlite.gradients.expressions import Zeros, cotangent_type
from cinnlite.gradients.regions import Region
from cinnlite.gradients.reversal import Reversal
from cinnlite.gradients.shares import Share, stage_of
from cinnlite.ir.control import Evaluation
from cinnlite.ir.expr import const
from cinnlite.ir.graph import Stage, next_serial
from cinnlite.ir.update import copy_of
from cinnlite.lang.compute import as_tensor
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.maths import exact
from cinnlite.programs.graph import is_on_sizes
from cinnlite.tracing.checks import emit
from cinnlite.tracing.constants import ConstantArray
from cinnlite.tracing.flow.values import is_data
from cinnlite.tracing.function import Jitted
from cinnlite.tracing.memory import View
from cinnlite.tracing.operands import array, requiring
from cinnlite.tracing.selection import Selection
from cinnlite.tracing.state.functions import Wrapper
from cinnlite.tracing.state.proxy import class_of, handler_of, leaves
from cinnlite.tracing.state.refusal import noted
from cinnlite.tracing.state.values import is_named_tuple
from cinnlite.tracing.state.world import ACTIVE
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import Traced, as_data, value_of

Argnums = int | Sequence[int]


def grad(
    function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Jitted:
    """A jitted function that gives the gradient of `function`, whose result is a real scalar.

    It is by the argument at `argnums`, or a tuple by several. With `has_aux`, `function` gives a
    pair, whose second comes back beside the gradient. The `options` are those of `cl.jit`.
    """
    return _jitted("grad", function, argnums, has_aux, **options)


def value_and_grad(
    function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Jitted:
    """As `cl.grad`, but it gives the function's own result first."""
    return _jitted("value_and_grad", function, argnums, has_aux, **options)


def vjp(
    function: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, **options: Any
) -> Jitted:
    """As `cl.value_and_grad`, for a function that gives arrays. It takes their cotangents first."""
    return _jitted("vjp", function, argnums, has_aux, **options)


def _jitted(
    kind: str,
    function: Any,
    argnums: Any,
    has_aux: bool,
    static: Any = (),
    dynamic: Any = None,
    fast_math: bool = False,
    **others: Any,
) -> Jitted:
    if others:
        raise ArgumentError(f"{user_line()}: cl.{kind} has no option {next(iter(others))!r}.")
    if not callable(function):
        raise ArgumentError(
            f"{user_line()}: cl.{kind} takes a function, not {reprlib.repr(function)}."
        )
    numbers = [*argnums] if isinstance(argnums, list | tuple) else [argnums]
    if not all(isinstance(n, int | np.integer) and type(n) is not bool for n in numbers):
        raise ArgumentError(
            f"{user_line()}: argnums is an int or a tuple of them, not {argnums!r}."
        )
    settings = _Settings(
        kind, (*map(int, numbers),), isinstance(argnums, list | tuple), bool(has_aux)
    )
    return _Gradient(_Differentiated(function, settings), static, dynamic, fast_math)


class _Settings(NamedTuple):
    kind: str
    argnums: tuple[int, ...]
    has_several: bool
    has_aux: bool


class _Gradient(Jitted):
    def _fail_as_python(self, error: BaseException, args: Any, kwargs: Any) -> Any:
        """Plain Python has no gradient to fall back on."""
        raise error


class _Differentiated(Wrapper):
    def __init__(self, function: Any, settings: _Settings) -> None:
        self._function, self._settings = function, settings
        self.__name__ = f"{getattr(function, '__name__', 'function').strip('<>')}_{settings.kind}"
        self.__module__, self.__qualname__ = getattr(function, "__module__", ""), self.__name__
        self._names: list[str] = []
        with suppress(ValueError, TypeError):
            parameters = [*inspect.signature(function).parameters.values()]
            self._names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
            name = next(x for n in range(99) if (x := "cotangent" + "_" * n) not in self._names)
            first = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY)]
            self.__signature__ = inspect.Signature(first * (settings.kind == "vjp") + parameters)

    def _around(self, function: Any) -> Any:
        return partial(self._traced, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """With no trace, it is called only so that the function may fail as it does in Python."""
        if ACTIVE.get() is not None:
            return self._traced(self._function, *args, **kwargs)
        args, kwargs = _tree(lambda x: x.copy() if isinstance(x, np.ndarray) else x, (args, kwargs))
        self._function(*args[self._settings.kind == "vjp" :], **kwargs)
        raise TraceError(
            f"{user_line()}: {self.__name__} has failed, though the plain function does not."
        )

    def _traced(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        (kind, argnums, has_several, has_aux), trace = self._settings, current()
        if kind == "vjp" and not args:
            raise _wrong(ArgumentError, f"{self.__name__} takes a cotangent first")
        cotangents, args = (args[0], args[1:]) if kind == "vjp" else (1.0, args)
        trace.stop_counting()
        trace.loops.unmask()
        trace.differentiating += 1
        begin, arguments = next_serial(), dict[Any, Any](enumerate(args)) | kwargs
        keys = [self._key(n, len(args), kwargs) for n in argnums]
        seeds = {key: _tree(partial(_Seed, self.__name__), arguments[key]) for key in keys}
        lent = _lent([x for key, x in arguments.items() if key not in seeds])
        for key, x in arguments.items():
            arguments[key] = _tree(_Seed.given, seeds[key]) if key in seeds else _private(x)
        whole = function(
            *(arguments[n] for n in range(len(args))), **{k: arguments[k] for k in kwargs}
        )
        trace.stop_counting()
        for x, writes, before in lent:
            if x._held.memory.writes != writes:
                x[...] = before
        if has_aux and not (class_of(whole) in (tuple, list) and len(whole) == 2):
            raise _wrong(
                ArgumentError,
                "with has_aux=True, the function returns a pair: its result, and the rest",
            )
        result = whole[0] if has_aux else whole
        reversal = _reversed(begin, _leaves(seeds), self._pairs(result, cotangents))
        slopes = {
            key: _tree(lambda seed: seed.gradient(reversal), own) for key, own in seeds.items()
        }
        trace.differentiating -= 1
        gradient = tuple(slopes[key] for key in keys) if has_several else slopes[keys[0]]
        if kind == "grad":
            return (gradient, whole[1]) if has_aux else gradient
        return whole, gradient

    def _key(self, number: int, count: int, kwargs: Any) -> Any:
        if -count <= number < count:
            return number % count
        if 0 <= number < len(self._names) and self._names[number] in kwargs:
            return self._names[number]
        raise _wrong(
            ArgumentError, f"argnums has {number}, and the function is given {count} by position"
        )

    def _pairs(self, result: Any, cotangents: Any) -> list[tuple[Stage, Stage]]:
        """Each result, and its cotangent."""
        kind, results = self._settings.kind, _leaves(result)
        if kind != "vjp":
            x = _tensor(result) if _is_numeric(result) else None
            if x is None or x.ndim or not x._stage.dtypes[0].is_inexact or x.dtype.kind == "c":
                got = (
                    f"a {class_of(result).__name__}"
                    if x is None
                    else f"{x.dtype} of shape {x.shape}"
                )
                raise _wrong(
                    DTypeError if x is None or not x.ndim else ShapeError,
                    f"cl.{kind} takes a function that returns a real scalar, and this returns "
                    f"{got}. Sum it, or use has_aux=True or cl.vjp",
                )
        if _tree(lambda x: None, result) != _tree(lambda x: None, cotangents):
            raise _wrong(
                ArgumentError, "the cotangent must have the structure of the function's result"
            )
        pairs = []
        for y, given in zip(results, _leaves(cotangents, like=result), strict=True):
            if (
                _is_numeric(y)
                and (own := _tensor(y))._stage.dtypes[0].is_inexact
                and given is not None
            ):
                seed = _tensor(given) if _is_numeric(given) else None
                if (
                    seed is None
                    or seed.ndim != own.ndim
                    or (seed.dtype.kind == "c") > (own.dtype.kind == "c")
                ):
                    raise _wrong(
                        ShapeError,
                        f"a result is {own.dtype} of shape {own.shape}, and its cotangent is not",
                    )
                for n, m in zip(own.shape, seed.shape, strict=True):
                    seed = requiring(
                        seed,
                        n == m,
                        f"a result has the shape {own.shape}, and its cotangent {seed.shape}",
                    )
                dtype = cotangent_type(own._stage.dtypes[0])
                seed = pe.broadcast_to(as_tensor(pe.cast(seed, dtype.numpy)), own.shape)
                one = stage_of("one", user_line(), (), const(1, dtype))
                pairs.append((own._stage, seed._stage if kind == "vjp" else one))
        return pairs


class _Seed:
    """A copy of an array or a number that the gradient is by."""

    def __init__(self, name: str, value: Any) -> None:
        x, self._kind = _tensor(value) if _is_numeric(value) else None, class_of(value)
        if x is None or not x._stage.dtypes[0].is_inexact:
            is_array = x is not None and self._kind is np.ndarray
            got = (
                f"an array of {x.dtype}"
                if x is not None and is_array
                else f"a {self._kind.__name__}"
            )
            raise _wrong(
                DTypeError,
                f"{name} differentiates by floats, in arrays, tuples, lists and dicts, and got "
                f"{got}. Convert it to floats, or choose another argument with argnums=",
            )
        self.stage = copy_of(x._stage, user_line())

    def given(self) -> Any:
        return self._as_its_kind(Tensor(copy_of(self.stage, self.stage.line)))

    def gradient(self, reversal: Reversal) -> Any:
        total, _ = reversal.adjoint(self.stage).take()
        element = exact.convert(total.read(total.axes), self.stage.dtypes[0])
        made = stage_of("gradient", self.stage.line, total.axes, element)
        return self._as_its_kind(Tensor(replace(made, requires=reversal.requirements)))

    def _as_its_kind(self, x: Tensor) -> Any:
        if self._kind is np.ndarray:
            return Traced(View.new(x), np.ndarray)
        return Traced(
            Scalar(as_expr(x), weak=True) if self._kind in (float, complex) else x, self._kind
        )


def _reversed(begin: int, seeds: Sequence[_Seed], pairs: Sequence[tuple[Stage, Stage]]) -> Reversal:
    trace, results = current(), [result for result, _ in pairs]
    memories = [x for x in (*trace.loops.written, trace.order) if x and not x.is_gone]
    region = Region(begin, [*results, *(memory._tensor._stage for memory in memories)])
    active = region.active({seed.stage for seed in seeds}, results)
    if not all(is_on_sizes(r) for stage in region.stages for r in stage.requires):
        for result in results:  # which must fail as it would have, even if nothing uses it
            emit(Evaluation, result)
    reversal = Reversal(region, active, Frames([Frame()]))
    for result, cotangent in pairs:
        if result in active:
            reversal.adjoint(result).add(Share.of(cotangent, Zeros.NONE))
    if not trace.loops.must_restart:  # else this graph will not be used, and may not be whole
        reversal.run(region.blocks)
    return reversal


def _tree(change: Callable[[Any], Any], value: Any) -> Any:
    """`value` in tuples, lists and dicts of its own, with `change` applied to what is in them."""
    kind = class_of(value)
    if issubclass(kind, dict):
        return {key: _tree(change, value[key]) for key in value}
    if kind in (tuple, list) or is_named_tuple(kind):
        make: Any = getattr(kind, "_make", kind)
        return make(_tree(change, item) for item in value)
    return change(value)


def _leaves(value: Any, like: Any = None) -> list[Any]:
    """Those of a dict come in the order of the keys that `like` has."""
    like = value if like is None else like
    kind = class_of(like)
    if issubclass(kind, dict):
        return [x for key in like for x in _leaves(value[key], like[key])]
    if kind in (tuple, list) or is_named_tuple(kind):
        return [x for pair in zip(value, like, strict=True) for x in _leaves(*pair)]
    return [value]


def _private(value: Any) -> Any:
    """With arrays that the function may write to. A list or a dict is state, and stays itself."""
    if (kind := class_of(value)) is tuple or is_named_tuple(kind):
        make: Any = getattr(kind, "_make", kind)
        return make(map(_private, value))
    return value.copy() if kind is np.ndarray else value


def _lent(values: Sequence[Any]) -> list[tuple[Any, int, Any]]:
    """Each array in their lists and dicts, with its count of writes and a copy to put back."""
    holders = (x for x in values if np.ndarray in map(class_of, leaves(_real(x))))
    arrays = (x for holder in holders for x in _leaves(holder) if class_of(x) is np.ndarray)
    own: list[Any] = [x for x in arrays if type(x) is Traced]
    return [(x, x._held.memory.writes, x.copy()) for x in own]


def _real(value: Any) -> Any:
    """The caller's own, to look into with no guard."""
    return getattr(handler_of(value), "value", value)


def _is_numeric(value: Any) -> bool:
    return is_data(value) or type(value) in (np.ndarray, Selection)


def _tensor(value: Any) -> Tensor:
    if type(value) is Selection:
        value._refuse()
    value = value._now() if type(value) is ConstantArray else as_data(value)
    return array(value_of(value) if type(value) is Traced else value)


def _wrong(kind: Any, message: str) -> Exception:
    return noted(also(kind(f"{user_line()}: {message}."), TraceError))
