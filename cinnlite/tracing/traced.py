"""What a traced function holds in place of arrays and numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import DTypeError, Error, user_line
from cinnlite.ir.expr import Const
from cinnlite.ir.graph import Stage, producers
from cinnlite.ir.index import Size
from cinnlite.ir.text import show_shape
from cinnlite.ir.update import Number
from cinnlite.ir.walk import find, postorder
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing import indexing, served, ufuncs, writes
from cinnlite.tracing.memory import View, unchanging
from cinnlite.tracing.rows import Gives, Row, array
from cinnlite.tracing.selection import Selection, is_mask
from cinnlite.tracing.trace import ACTIVE, StandIn, current, one_operation, refuse
from cinnlite.tracing.writes import Array, Picked

CAPTURED = (
    "cl.jit cannot write data to an array that is captured, or that was made out of its sight. "
    "Pass it as an argument, write to np.array of it, or write `a = a + b` for `a += b`."
)

_NUMBERS = {"b": bool, "i": int, "f": float, "c": complex}


def _operator(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *operands: _operate(ufunc, *operands)


def _three_ways(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    def in_place(self: Traced, other: Any) -> Any:
        if self._class is not np.ndarray:
            return _operate(ufunc, self, other)
        return ufunc(self, other, out=self)

    return _operator(ufunc), lambda self, other: _operate(ufunc, other, self), in_place


def _needs_value(what: str, way_out: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self._refuse(what, way_out)


class Traced(StandIn):
    """An array, a NumPy scalar or a Python number, whose value is known when the kernel runs."""

    __slots__ = ("_class", "_held", "_trace")

    def __init__(self, held: Array | Tensor | Scalar, stands_for: type) -> None:
        """Only an array can change, so only that is held as a view."""
        self._held, self._class, self._trace = held, stands_for, current()

    @property
    def _value(self) -> Tensor | Scalar:
        return self._held if isinstance(self._held, Tensor | Scalar) else self._held.tensor

    @property  # type: ignore[misc]
    def __class__(self) -> Any:  # so that `isinstance` answers as it would without the trace
        return self._class

    __add__, __radd__, __iadd__ = _three_ways(np.add)
    __sub__, __rsub__, __isub__ = _three_ways(np.subtract)
    __mul__, __rmul__, __imul__ = _three_ways(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _three_ways(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _three_ways(np.floor_divide)
    __mod__, __rmod__, __imod__ = _three_ways(np.remainder)
    __pow__, __rpow__, __ipow__ = _three_ways(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _three_ways(np.matmul)
    __and__, __rand__, __iand__ = _three_ways(np.bitwise_and)
    __or__, __ror__, __ior__ = _three_ways(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _three_ways(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _three_ways(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _three_ways(np.right_shift)
    __divmod__, __rdivmod__ = _three_ways(np.divmod)[:2]
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    __float__ = __int__ = __complex__ = __round__ = __trunc__ = _needs_value(
        "float(), int(), round(), .item() and the math module",
        "Keep it an array: convert with .astype, and use np.round, np.sqrt and their kin",
    )
    __index__ = _needs_value(
        "range(), a shape, or an index into a list or an array out of cl.jit's sight",
        "Index np.asarray of the list or array, and make arrays with np.zeros_like",
    )
    __array__ = __dlpack__ = _needs_value(
        "code or an array that is out of cl.jit's sight",
        "Use it as it is, join several with np.stack, index np.asarray(table), and make an array "
        "that is to be written to with np.zeros_like(x, shape=...)",
    )
    __hash__ = __reduce_ex__ = _needs_value("a dict, a set or pickle", "Keep it in a list")
    __contains__ = _needs_value("`in`", "Use np.any(x == value)")

    def __bool__(self) -> bool:
        if isinstance(self._value, Scalar) and isinstance(self._value._expr, Const):
            return bool(self._value)
        self._refuse(
            "`if`, `while`, `assert`, `and`, `or`, `not`, max() and min()",
            "Use np.where(condition, a, b), join conditions with &, | and ~, "
            "or use np.maximum and np.minimum",
        )

    def __len__(self) -> int:
        if not self._value.shape:
            raise TypeError("len() of unsized object")
        if not isinstance(length := self._value.shape[0], int):
            refuse("len() and `for` need an int, and this axis is dynamic. Use .shape[0].")
        return length

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @one_operation
    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if any(map(is_mask, items)):
            return Selection.of(self, items).copy()
        source, plain = _unwrap((self, items))
        result = _attempt("indexing", indexing.subscript, source, plain)
        is_element = not result.ndim and not any(item is Ellipsis for item in items)
        is_copy = any(isinstance(item, list | tuple | range | np.ndarray) for item in items)
        if is_element or is_copy:
            return _wrap(result, Gives.NEW, partial(View.new, is_c_order=False))
        if not isinstance(held := self._held, View | Picked):
            return _wrap(result, Gives.ARRAY)
        return Traced(held.through(result) or Picked(held, plain, result), np.ndarray)

    @one_operation
    def __setitem__(self, key: Any, value: Any) -> None:
        items, target = key if isinstance(key, tuple) else (key,), _target(self)
        if any(map(is_mask, items)):
            Selection.of(self, items).write(value)
            return
        plain, value = _unwrap(value), value._now() if isinstance(value, StandIn) else value
        given = value._held if type(value) is Traced else plain
        _attempt("assignment", writes.assign, target, _unwrap(items), given)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._class, name):
            raise AttributeError(f"{self._class.__name__!r} object has no attribute {name!r}")
        if name == "dtype":
            return self._value.dtype
        if name in served.ATTRIBUTES:
            return self._method(served.ATTRIBUTES[name])
        if name not in served.METHODS:
            served.refuse_unserved(f".{name}")
        return partial(self._method, served.METHODS[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__slots__:
            refuse(f"cl.jit cannot set .{name}. Assign to x[...], or take x.reshape(...).")
        object.__setattr__(self, name, value)

    @one_operation
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **keywords: Any
    ) -> Any:
        if any(type(operand) is Selection for operand in (*inputs, *out)):
            return NotImplemented
        if method == "at":
            return _at(ufunc, *inputs)
        name, row = served.ufunc_row(ufunc, method)
        if method != "__call__":
            return call(name, row, (ufunc, *inputs), {"out": out[0] if out else None, **keywords})
        where = keywords.pop("where", True)
        results = call(name, row, (ufunc, *inputs), keywords)
        if where is not True and (not out or any(given is None for given in out)):
            refuse(f"{name} with where= and no out= leaves elements unset. Use np.where.")
        if not out:
            return results
        results = results if ufunc.nout > 1 else (results,)
        mask, casting = _unwrap(where), keywords.get("casting", "same_kind")
        for given, result in zip(out, results, strict=True):
            if given is not None:
                _attempt(name, writes.store, _target(given), _unwrap(result), mask, casting)
        results = [new if old is None else old for old, new in zip(out, results, strict=True)]
        return tuple(results) if ufunc.nout > 1 else results[0]

    @one_operation
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if Selection in types:
            return NotImplemented
        if function in writes.FUNCTIONS:
            return _write(served.title(function), writes.FUNCTIONS[function], args, kwargs)
        return call(*served.function_row(function), args, kwargs)

    def __copy__(self, memo: Any = None) -> Any:
        return np.copy(self) if self._class is np.ndarray else self

    __deepcopy__ = __copy__

    def __format__(self, specification: str) -> str:
        if specification:
            self._refuse("a format", "Return it, and print it outside the function")
        return repr(self)

    def __repr__(self) -> str:
        if self._class is np.ndarray:
            shape = show_shape(array(self._value)._stage.shape)
            return f"<traced {self._value.dtype} array of shape {shape}>"
        return f"<traced {self._class.__name__}>"

    def _method(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A scalar's methods give scalars, where NumPy's functions may give arrays."""
        result = method(self, *args, **kwargs)
        if self._class is np.ndarray or type(result) is not Traced or result._value.shape:
            return result
        if self._class in _NUMBERS.values():
            return _number(as_expr(result._value))
        return _wrap(result._value)

    def _stage(self) -> Stage:
        return array(value_of(self))._stage

    def _refuse(self, what: str, way_out: str) -> NoReturn:
        stages = postorder([self._stage()], lambda stage: producers(stage.body))
        inputs = {x: name for x, name in self._trace.parameters.items() if x._stage in stages}
        if inputs and not any(x.ndim for x in inputs):
            way_out += f". Or make it a constant, with static={sorted(set(inputs.values()))}"
        elif not inputs and find(Size, [e for stage in stages for e in stage.body]):
            way_out += ". Or leave the axis out of dynamic="
        refuse(f"{self!r} has no value until the kernel runs, so {what} cannot use it. {way_out}.")


def value_of(traced: Traced) -> Tensor | Scalar:
    if traced._trace is not ACTIVE.get():
        refuse(
            f"a traced {traced._class.__name__} has left the call and thread that made it. "
            "Return it from the jitted function instead of keeping it."
        )
    return traced._value


def _unwrap(value: Any, found: list[Traced] | None = None) -> Any:
    """`value` with tensors for what is traced, which is also added to `found`."""
    if type(value) is Traced:
        if found is not None:
            found.append(value)
        return value_of(value)
    if type(value) is Selection:
        np.asarray(value)  # refuses it
    if isinstance(value, StandIn):
        return _unwrap(value._now(), found)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_unwrap(v, found) for v in value)
    if isinstance(value, slice):
        return slice(*_unwrap((value.start, value.stop, value.step)))
    return value


def _wrap(value: Any, gives: Gives = Gives.NEW, held: Callable[[Tensor], View] = View.new) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_wrap(item, gives, held) for item in value)
    if isinstance(value, Scalar) and value._weak:
        return _number(value._expr)
    if not isinstance(value, Tensor | Scalar):
        return value
    if gives is Gives.NEW and not value.ndim:
        return Traced(unchanging(array(value)), value.dtype.type)
    return Traced(held(array(value)), np.ndarray)


def _number(expr: Any) -> Any:
    """A Python number. Arithmetic on sizes may leave a constant, as in `n - n`."""
    if isinstance(expr, Const):
        return expr.value
    if expr.dtype.is_inexact:  # or `t += dt` would be a longer expression on each trip of a loop
        expr = Number("number", (), (expr.dtype,), (expr,), user_line()).read(())
    return Traced(Scalar(expr, weak=True), _NUMBERS[expr.dtype.numpy.kind])


@one_operation
def _operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator. Among Python's numbers it follows Python's rules, and gives another."""
    first, last = operands[0], operands[-1]
    if any(x is None or isinstance(x, str) for x in operands) and np.isscalar(first):
        return NotImplemented
    if not all(x.__class__ in _NUMBERS.values() for x in operands):
        is_square = ufunc is np.power and type(last) is int and last == 2
        return np.square(first) if is_square and first._class is np.ndarray else ufunc(*operands)
    if ufunc is np.divmod:
        return first // last, first % last
    numbers = _unwrap(operands)
    if ufunc not in (np.bitwise_and, np.bitwise_or, np.bitwise_xor):
        numbers = [
            Scalar(as_expr(pe.cast(n, int)), weak=True) if x.__class__ is bool else n
            for x, n in zip(operands, numbers, strict=True)
        ]
    if ufunc is np.power and type(last) is int and last < 0:
        numbers = [numbers[0], float(last)]
    emitter = pe.identity if ufunc is np.positive else ufuncs.EMITTERS.get(ufunc, pe.matmul)
    return _number(as_expr(_attempt(ufunc.__name__, emitter, *numbers)))


@one_operation
def call(name: str, row: Row, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Trace one of NumPy's functions."""
    out, operands = keywords.pop("out", None), list[Traced]()
    args = _unwrap(args, operands)
    keywords = {key: _unwrap(value, operands) for key, value in keywords.items()}
    arrays = [x._held for x in operands if isinstance(x._held, View | Picked)]
    is_c_order = keywords.get("order") == "C" or served.gives_c_order(name, args, arrays)
    keywords = served.check_arguments(name, row, args, keywords)
    result = _attempt(name, partial(row.function, *args, **keywords))
    if out is not None:
        _attempt(name, writes.store_result, _target(out), result)
        return out
    if row.gives is Gives.VIEW or not keywords.get("copy", True):
        return _wrap(result, Gives.VIEW, partial(_view, name, arrays))
    return _wrap(result, row.gives, partial(View.new, is_c_order=is_c_order))


def _view(name: str, arrays: Sequence[Array], tensor: Tensor) -> View:
    """The array of a function that gives a view where it can."""
    for source in arrays:
        if view := source.through(tensor, name == "np.ravel", name not in served.READ_ONLY):
            if name == "np.astype":
                view.memory.convert()
            return view
    if name in ("np.real", "np.imag"):
        return View.unsure(tensor, [source.memory for source in arrays])
    return View.new(tensor, is_c_order=False)


def _target(value: Any) -> Array:
    """The array that is to be written to."""
    if not isinstance(value, np.ndarray):
        raise DTypeError(f"{user_line()}: only an array can be written to, not {value!r}.")
    if not isinstance(value, StandIn):
        refuse(CAPTURED)
    value_of(traced := value._writable())
    held: Array = traced._held
    return held


def _write(name: str, row: Row, args: Sequence[Any], keywords: dict[str, Any]) -> None:
    """Trace a function that writes to its first argument."""
    keywords = served.check_arguments(name, row, args, keywords)
    target, *others = row.signature.bind(*args, **keywords).arguments.items()
    given = {key: _unwrap(value) for key, value in others}
    _attempt(name, partial(row.function, _target(target[1]), **given))


def _at(ufunc: np.ufunc, a: Any, key: Any, b: Any = None) -> None:
    name, items = f"{served.title(ufunc)}.at", key if isinstance(key, tuple) else (key,)
    if ufunc.nin != 2 or ufunc not in ufuncs.EMITTERS:
        served.refuse_unserved(name)
    _attempt(name, writes.assign, _target(a), *_unwrap((items, b)), ufuncs.EMITTERS[ufunc])


def _attempt(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """One operation of the trace. Whatever it finds wrong is an error at the user's line."""
    try:
        return function(*args)
    except (Error, ValueError, TypeError, IndexError, OverflowError) as error:
        served.reraise(name, error)
