"""What a traced function holds in place of arrays and numbers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import Error
from cinnlite.ir.expr import Const
from cinnlite.ir.graph import producers
from cinnlite.ir.index import Size
from cinnlite.ir.text import show_shape
from cinnlite.ir.walk import find, postorder
from cinnlite.lang.convert import as_expr
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing import indexing, served, ufuncs
from cinnlite.tracing.rows import Gives, Row, array, cast
from cinnlite.tracing.trace import ACTIVE, current, refuse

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


class Traced:
    """An array, a NumPy scalar or a Python number, whose value is known when the kernel runs."""

    __slots__ = ("_bases", "_class", "_is_own", "_trace", "_value")

    def __init__(
        self, value: Tensor | Scalar, stands_for: type, bases: Sequence[Traced] | None = ()
    ) -> None:
        """`bases` are the arrays that it may be a view of, or None if it is an argument."""
        self._value, self._class, self._trace = value, stands_for, current()
        self._is_own = bases == ()
        self._bases: dict[int, tuple[Traced, Any]] = {}  # each with the value that it has now
        for base in bases or ():
            self._bases |= base._bases or {id(base): (base, base._value)}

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
        "range(), a shape, or an index into a list or a captured array",
        "Pass the array as an argument to index it, and make arrays with np.zeros_like",
    )
    __array__ = __dlpack__ = _needs_value(
        "np.asarray, np.array, or an index into a captured array or a write to one",
        "Use it as it is, convert it with .astype, join several with np.stack, "
        "or pass the captured array as an argument",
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

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        result = _attempt("indexing", indexing.subscript, *_unwrap((self, items)))
        is_element = not result.ndim and not any(item is Ellipsis for item in items)
        is_copy = any(isinstance(item, list | tuple) or getattr(item, "ndim", 0) for item in items)
        return _wrap(result, Gives.NEW if is_element or is_copy else Gives.VIEW, [self])

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        refuse(
            "cl.jit cannot write to part of an array. Make a new one with "
            "np.where(mask, new, old), np.concatenate or np.pad."
        )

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

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **keywords: Any
    ) -> Any:
        name, row = served.ufunc_row(ufunc, method)
        if method != "__call__":
            return _call(name, row, (ufunc, *inputs), {"out": out or None, **keywords})
        where = keywords.pop("where", True)
        results = _call(name, row, (ufunc, *inputs), keywords)
        if where is not True and not out:
            refuse(f"{name} with where= and no out= leaves elements unset. Use np.where.")
        if not out:
            return results
        if ufunc.nout > 1 or type(out[0]) is not Traced:
            refuse(
                "cl.jit cannot write to a captured array, one made by np.zeros and its kin, or "
                "several at once. Write `a = a + b` for `a += b`, and leave out= out."
            )
        return out[0]._write(results, where, keywords.get("casting", "same_kind"))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _call(*served.function_row(function), args, kwargs)

    def __copy__(self, memo: Any = None) -> Traced:
        return Traced(_unwrap(self), self._class)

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

    def _write(self, result: Traced, where: Any, casting: Any) -> Traced:
        """Replace all of an array that the function made itself."""
        if not self._is_own or self._class is not np.ndarray:
            refuse(
                "cl.jit cannot write to an argument or a view. "
                "Write `a = a + b` for `a += b`, leave out= out, and return the result."
            )
        old, new, mask = _unwrap((self, result, where))

        def written() -> Tensor:
            if not np.can_cast(new.dtype, old.dtype, casting):
                raise TypeError(f"a result of {new.dtype} cannot be written to {old.dtype}")
            value = cast(new, old.dtype)
            value = value if mask is True else array(pe.where(array(mask), value, old))
            return pe.broadcast_to(value, old.shape)

        self._value = _attempt("out=", written)
        return self

    def _refuse(self, what: str, way_out: str) -> NoReturn:
        stages = postorder([array(_unwrap(self))._stage], lambda stage: producers(stage.body))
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
    if any(base._value is not value for base, value in traced._bases.values()):
        refuse(
            "this is a view of an array that has since been written to, which cl.jit cannot "
            "follow. Take the view again, or write `a = a + b` for `a += b`."
        )
    return traced._value


def _unwrap(value: Any, found: list[Traced] | None = None) -> Any:
    """`value` with tensors for what is traced, which is also added to `found`."""
    if type(value) is Traced:
        if found is not None:
            found.append(value)
        return value_of(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_unwrap(v, found) for v in value)
    if isinstance(value, slice):
        return slice(*_unwrap((value.start, value.stop, value.step)))
    return value


def _wrap(value: Any, gives: Gives = Gives.NEW, operands: Sequence[Traced] = ()) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_wrap(item, gives, operands) for item in value)
    if isinstance(value, Scalar) and value._weak:
        return _number(value._expr)
    if not isinstance(value, Tensor | Scalar):
        return value
    if gives is Gives.NEW and not value.ndim:
        return Traced(array(value), value.dtype.type)
    return Traced(array(value), np.ndarray, operands if gives is Gives.VIEW else ())


def _number(expr: Any) -> Any:
    """A Python number. Arithmetic on sizes may leave a constant, as in `n - n`."""
    if isinstance(expr, Const):
        return expr.value
    return Traced(Scalar(expr, weak=True), _NUMBERS[expr.dtype.numpy.kind])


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


def _call(name: str, row: Row, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    operands: list[Traced] = []
    args = _unwrap(args, operands)
    keywords = {key: _unwrap(value, operands) for key, value in keywords.items()}
    keywords = served.check_arguments(name, row, args, keywords)
    result = _attempt(name, partial(row.function, *args, **keywords))
    return _wrap(result, row.gives if keywords.get("copy", True) else Gives.VIEW, operands)


def _attempt(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """One operation of the trace. Whatever it finds wrong is an error at the user's line."""
    current().count()
    try:
        return function(*args)
    except (Error, ValueError, TypeError, IndexError, OverflowError) as error:
        served.reraise(name, error)
