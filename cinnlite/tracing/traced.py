"""What a traced function holds in place of arrays and numbers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from cinnlite import pe
from cinnlite.errors import DomainError, DTypeError, Error, UnsetError, user_line
from cinnlite.ir.dtype import INT64
from cinnlite.ir.expr import Const, Expr, index_value
from cinnlite.ir.graph import Stage
from cinnlite.ir.index import Poly, Size
from cinnlite.ir.text import show_shape
from cinnlite.ir.update import Number, needs
from cinnlite.ir.walk import find, postorder
from cinnlite.lang.convert import as_dtype, as_expr, literal, polynomial
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing import indexing, integers, registry, writes
from cinnlite.tracing.checks import Test, checked, fitted, require
from cinnlite.tracing.memory import View, unchanging
from cinnlite.tracing.operands import array, requiring
from cinnlite.tracing.registry import Gives, Implementation, NotCompiled, Trait, has
from cinnlite.tracing.selection import Selection
from cinnlite.tracing.state import numbers
from cinnlite.tracing.state.proxy import MARK, StandIn, class_of, handler_of, leaves, mapped
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.state.text import Text
from cinnlite.tracing.state.values import is_constant
from cinnlite.tracing.state.world import ACTIVE
from cinnlite.tracing.trace import current, error_in_numpy, one_operation, unpacked_to
from cinnlite.tracing.writes import Array, Picked

NOT_TRACED = (
    "cl.jit cannot write data to an array that library code has made. "
    "Write to np.array of it, or write `a = a + b` for `a += b`."
)

_COMPARISONS = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal
_BITWISE = np.bitwise_and, np.bitwise_or, np.bitwise_xor
_IN_PYTHON = {np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul}
_IN_PYTHON |= {np.divide: operator.truediv, np.floor_divide: operator.floordiv, np.power: pow}
_NUMBERS = {"b": bool, "i": int, "f": float, "c": complex}


class Origin(NamedTuple):
    """How NumPy takes a view of `source` again: it is this call's result, or an `item` of that."""

    source: Traced
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    item: int | None = None


def _operator(ufunc: np.ufunc) -> Callable[..., Any]:
    def operate(*operands: Any) -> Any:
        if len(operands) > ufunc.nin:
            return current().callee(pow)(*operands)
        return NotImplemented if _defers(operands[-1]) else _operate(ufunc, *operands)

    return operate


def _defers(other: Any) -> bool:
    """Whether it is an object to whose own reflected operator NumPy would leave the work."""
    if not (handler := handler_of(other)):
        return False
    kind = type(handler.value)
    return getattr(kind, "__array_ufunc__", 0) is None or hasattr(kind, "__array_priority__")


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

    __slots__ = ("_class", "_held", "_is_set", "_loop", "_origin", "_trace")

    def __init__(self, held: Array | Tensor | Scalar, stands_for: type) -> None:
        """Only an array can change, so only that is held as a view."""
        self._held, self._class, self._trace = held, stands_for, current()
        self._origin: Origin | None = None
        #: Of a variable that some paths do not set: whether the path taken has.
        self._is_set: Expr | None = None
        #: The innermost loop whose body made it.
        self._loop = next(reversed(self._trace.loops.open), None)

    @property
    def _value(self) -> Tensor | Scalar:
        if self._loop and self._loop.is_closed and self._trace is ACTIVE.get():
            self._loop.site.peel_last("a value of its last trip is used after it")
        if isinstance(held := self._held, Scalar):  # which would keep a stage that a path has made
            return Scalar(held._expr, held._weak)
        return held if isinstance(held, Tensor) else held.tensor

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
        "this function, which takes only Python's own numbers,",
        "Use NumPy's function in its place",
    )
    __index__ = _needs_value(
        "a shape, an index into a list, or a function that takes only Python's own ints",
        "Index np.asarray of the list, and make arrays with np.zeros_like",
    )
    __array__ = __dlpack__ = _needs_value(
        "library code that cl.jit does not support",
        "Call that outside the function, or make the array that it writes to with np.zeros",
    )
    __hash__ = __reduce_ex__ = _needs_value("a dict, a set or pickle", "Keep it in a list")
    __contains__ = _needs_value("`in`, in a function with no source,", "Use np.any(x == value)")

    def __bool__(self) -> bool:
        if isinstance(self._value, Scalar) and isinstance(self._value._expr, Const):
            return bool(self._value)
        if isinstance(self._value, Scalar):
            outcome = self._trace.resizer.decided(
                as_expr(self._value != 0 if self._class is int else self._value)
            )
            if outcome is not None:
                return outcome
        self._refuse(
            "`match`, a generator, library code, or a function with no source",
            "Test it with a plain `if` or `while` in a function of a file, or use np.where",
        )

    def __len__(self) -> int:
        return operator.index(self._length())

    def __iter__(self) -> Iterator[Any]:
        if type(length := self._length()) is Traced and (count := unpacked_to()) is not None:
            message = f"there are not {count} values to unpack"
            require(array(value_of(length) == count), DomainError, message, ValueError(message))
            length = count
        return map(self.__getitem__, range(length))

    @one_operation(operator.getitem)
    def __getitem__(self, key: Any) -> Any:
        if (early := current().slice_early(self, key)) is not None:
            return early
        items = _indices(key)
        if (selection := Selection.of(self, items)) is not None:
            return selection.copy()
        source, plain = _unwrap((self, items))
        _note_indices(items)
        result = _attempt("indexing", indexing.subscript, source, plain)
        is_element = not result.ndim and not any(item is Ellipsis for item in items)
        is_copy = any(
            isinstance(item, list | tuple | range | np.ndarray | np.bool_) for item in items
        )
        if is_element or is_copy:
            return _wrap(result, Gives.NEW, partial(View.new, is_c_order=False))
        if not isinstance(held := self._held, View | Picked):
            return _wrap(result, Gives.ARRAY)
        view = Traced(held.through(result) or Picked(held, plain, result), np.ndarray)
        view._origin = Origin(self, operator.getitem, (self, _kept(items, self)), {})
        return view

    @one_operation(operator.setitem)
    def __setitem__(self, key: Any, value: Any) -> None:
        items, target = _indices(key), _target(self)
        value = as_data(value, [self])
        if (selection := Selection.of(self, items)) is not None:
            selection.write(value)
            return
        plain, value = _unwrap(value), value._now() if isinstance(value, StandIn) else value
        given = value._held if type(value) is Traced else plain
        _note_indices(items)
        _attempt("assignment", writes.assign, target, _unwrap(items), given)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._class, name):
            raise AttributeError(f"{self._class.__name__!r} object has no attribute {name!r}")
        if name == "dtype":
            return self._value.dtype
        if name in registry.ATTRIBUTES:
            return self._method(registry.ATTRIBUTES[name])
        if name not in registry.METHODS:
            self._trace.blame([self])
            refuse(f"cl.jit does not support .{name}. Keep it an array, or use that outside.")
        return partial(self._method, registry.METHODS[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__slots__:
            refuse(f"cl.jit cannot set .{name}. Assign to x[...], or take x.reshape(...).")
        object.__setattr__(self, name, value)

    @one_operation(lambda _, ufunc, name, *args, **kwargs: getattr(ufunc, name)(*args, **kwargs))
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **keywords: Any
    ) -> Any:
        if any(type(operand) is Selection for operand in (*inputs, *out)):
            return NotImplemented
        inputs = with_data(ufunc, inputs, out) if method in ("__call__", "at") else inputs
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        compiled = partial(_ufunc, ufunc, method, inputs, out, dict(keywords))
        return _or_called_back(
            compiled, function, inputs, keywords | {"out": out} if out else keywords
        )

    @one_operation(lambda _, function, types, args, kwargs: function(*args, **kwargs))
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if Selection in types:
            return NotImplemented
        args, kwargs = with_data(function, (args, kwargs))
        return _or_called_back(partial(_function, function, args, kwargs), function, args, kwargs)

    def __copy__(self, memo: Any = None) -> Any:
        return np.copy(self) if self._class is np.ndarray else self

    __deepcopy__ = __copy__

    def __format__(self, specification: str) -> str:
        if specification:
            self._refuse("a format", "Return it, and print it outside the function")
        return repr(self)

    def __repr__(self) -> str:
        self._trace.shown.append(self)
        if self._class is np.ndarray:
            shape = show_shape(array(self._value)._stage.shape)
            return Text(f"{MARK}{self._value.dtype} array of shape {shape}>")
        return Text(f"{MARK}{self._class.__name__}>")

    def _method(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A scalar's methods give scalars, where NumPy's functions may give arrays."""
        check_targets(kwargs.get("out"))
        result = method(self, *current().as_operand(args), **kwargs)
        if self._class is np.ndarray or type(result) is not Traced or result._value.shape:
            return result
        if self._class in _NUMBERS.values():
            return number_of(as_expr(result._value))
        return _wrap(result._value)

    def _length(self) -> Any:
        if not self._value.shape:
            raise TypeError("len() of unsized object")
        return _wrap(self._value.shape[0])

    def _stage(self) -> Stage:
        return array(value_of(self))._stage

    def _example_shape(self) -> list[int]:
        return list(map(self._trace.size_of, array(self._value)._stage.shape))

    def _example(self) -> Any:
        """A real value of its class, dtype and shape."""
        zeros = np.zeros(self._example_shape(), self._value.dtype)
        if isinstance(self._held, View):
            zeros.flags.writeable = self._held.is_writable and 0 not in self._held.strides
        return zeros if self._class is np.ndarray else self._class(zeros[()])

    def _refuse(self, what: str, way_out: str) -> NoReturn:
        stages, inputs = postorder([self._stage()], needs), self._trace.inputs_of(self._stage())
        self._trace.blame([self])
        self._trace.suspect_lists()
        if inputs and all(x.parameter and not x.tensor.ndim for x in inputs):
            way_out += (
                f". Or make it a constant, with static={sorted({x.parameter for x in inputs})}"
            )
        elif not inputs and find(Size, [e for stage in stages for e in stage.body]):
            way_out += ". Or leave the axis out of dynamic="
        refuse(f"{self!r} has no value until the kernel runs, so {what} cannot use it. {way_out}.")


def value_of(traced: Traced) -> Tensor | Scalar:
    if traced._trace is not ACTIVE.get():
        refuse(
            f"a traced {traced._class.__name__} has left the call and thread that made it. "
            "Return it from the jitted function instead of keeping it."
        )
    if traced._is_set is None:
        return traced._value
    test = Test(~traced._is_set, UnsetError, "a variable is used that has not been set")
    return Scalar(checked(as_expr(traced._value), test), getattr(traced._value, "_weak", False))


def _unwrap(value: Any, found: list[Traced] | None = None) -> Any:
    """`value` with tensors for what is traced, which is also added to `found`."""
    if type(value) is Traced:
        if found is not None:
            found.append(value)
        return value_of(value)
    if type(value) is Selection:
        value._refuse()
    if isinstance(value, StandIn):
        return _unwrap(value._now(), found)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_unwrap(v, found) for v in value)
    if isinstance(value, slice):
        return slice(*_unwrap((value.start, value.stop, value.step)))
    return value


def _wrap(value: Any, gives: Gives = Gives.NEW, held: Callable[[Tensor], View] = View.new) -> Any:
    if isinstance(value, list | tuple):
        make = getattr(type(value), "_make", type(value))
        return make(_wrap(item, gives, held) for item in value)
    if isinstance(value, Scalar) and value._weak:
        return number_of(value._expr)
    if not isinstance(value, Tensor | Scalar):
        return value
    if gives is Gives.NEW and not value.ndim:
        return Traced(unchanging(array(value)), value.dtype.type)
    return Traced(held(array(value)), np.ndarray)


def number_of(expr: Any) -> Any:
    """A Python number. Arithmetic on sizes may leave a constant, as in `n - n`."""
    if isinstance(expr, Const):
        return expr.value
    if expr.dtype.is_bool and current().sees_identity_of_bools:
        refuse("`is` cannot test a bool that the kernel computes. Use == or np.where.")
    if expr.dtype.is_inexact:  # or `t += dt` would be a longer expression on each trip of a loop
        expr = Number("number", (), (expr.dtype,), (expr,), user_line()).read(())
    return Traced(Scalar(expr, weak=True), _NUMBERS[expr.dtype.numpy.kind])


def as_data(value: Any, others: Any = ()) -> Any:
    """`value` with a kernel's input for each changing number in it. They are to meet `others`."""

    def one(number: Any) -> Any:
        if type(number) is not numbers.Number:
            return number
        trace, kind, code = current(), number.__class__, number._code
        if kind is int:
            dtypes = [x.dtype for x in leaves(others) if isinstance(x, np.ndarray | np.generic)]
            low, high = integers.room_in([as_dtype(dtype) for dtype in dtypes])
            if not low <= number._value <= high:
                return number._now()
            trace.script.guard(f"{low} <= {code} <= {high}")
            code = trace.script.call(np.int64, code)
        if code not in trace.numbers:
            title = min(number._labels).rpartition(".")[2]
            given = title, (), np.result_type(kind), code, number._value, number._labels
            trace.numbers[code] = scalar_input(trace.new_input(*given).tensor, kind)
            trace.given[id(trace.numbers[code])] = trace.numbers[code], number._code
        return trace.numbers[code]

    return mapped(one, value)


def sized(value: Any) -> Any:
    """`value` with a size, or else a constant, for each changing number in it."""

    def one(x: Any) -> Any:
        size = current().resizer.number(x) if type(x) is numbers.Number else None
        return number_of(index_value(size)) if size else numbers.settled(x)

    return mapped(one, value)


def early(operands: Sequence[Any]) -> Sequence[Any]:
    """If no data has a say in them, the script's numbers stand for the lengths among them."""
    resizer, sizes = current().resizer, list(map(_size_in, operands))
    others = (x for x, size in zip(operands, sizes, strict=True) if not size)
    if not any(sizes) or not all(type(x) is numbers.Number or is_constant(x) for x in others):
        return operands
    return tuple(resizer.in_script(n) if n else x for x, n in zip(operands, sizes, strict=True))


def _size_in(value: Any) -> Poly | None:
    """Its polynomial, if it is an int of the lengths that have become sizes by themselves."""
    if type(value) is not Traced or value._class is not int or value._is_set is not None:
        return None
    size = polynomial(held) if isinstance(held := value._value, Scalar) else None
    return size if size and value._trace.resizer.has(size) else None


def with_data(function: Any, operands: Any, others: Any = ()) -> Any:
    """A changing number is data to `function`, unless it is an int that may shape the result."""
    takes_ints = has(function, Trait.TAKES_INTS) or (
        isinstance(function, np.ufunc) and function is not np.power
    )
    if not takes_ints:
        operands = mapped(lambda x: sized(x) if class_of(x) is int else x, operands)
    return as_data(operands, (operands, others))


def scalar_input(tensor: Tensor, kind: type) -> Traced:
    is_weak = kind in _NUMBERS.values()
    traced = Traced(Scalar(as_expr(tensor), weak=True) if is_weak else tensor, kind)
    traced._loop = None
    return traced


def as_number(scalar: Traced, kind: type) -> Any:
    """A NumPy scalar as one of Python's numbers, if that is what `kind` is."""
    return number_of(as_expr(value_of(scalar))) if kind in _NUMBERS.values() else scalar


def _indices(key: Any) -> tuple[Any, ...]:
    items = key if isinstance(key, tuple) else (key,)
    return tuple(sized_slice(x) if type(x) is slice else as_data(x) for x in items)


def sized_slice(key: slice) -> slice:
    return slice(sized(key.start), sized(key.stop), numbers.settled(key.step))


def _note_indices(operands: Any) -> None:
    if any(isinstance(x, StandIn) and x._is_traced() and _is_integer(x) for x in leaves(operands)):
        current().may_fail()


def _is_integer(value: Any, even_positions: bool = False) -> bool:
    is_integer = type(x := value._now()) is Traced and x._value.dtype.kind in "iu"
    return is_integer and (even_positions or not indexing.is_position(x._value))


def _kept(value: Any, source: Traced) -> Any:
    """The operands of a view as they are now, apart from the array that it is of."""

    def one(x: Any) -> Any:
        is_other = isinstance(x, np.ndarray) and getattr(x, "_now", lambda: x)() is not source
        return np.copy(x) if is_other else source if isinstance(x, np.ndarray) else x

    return mapped(one, copied(value))


def copied(value: Any) -> Any:
    """`value` in lists and dicts of its own."""
    if type(value) is dict:
        return {name: copied(item) for name, item in value.items()}
    return type(value)(map(copied, value)) if type(value) in (list, tuple) else value


def _operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """An operator. Among Python's numbers it follows Python's rules, and gives another."""
    if any(x is None or isinstance(x, str) for x in operands) and np.isscalar(operands[0]):
        return NotImplemented
    if any(issubclass(class_of(x), Sequence) for x in operands):
        kinds = set(map(class_of, operands))  # a number repeats a sequence, or has no use for it
        if kinds & {*_NUMBERS.values()} or (ufunc is np.multiply and np.ndarray not in kinds):
            return NotImplemented
    return _on_numbers(ufunc, *operands)


@one_operation(lambda ufunc, *operands: ufunc(*operands))
def _on_numbers(ufunc: np.ufunc, *operands: Any) -> Any:
    first, last = operands[0], operands[-1]
    if not all(x.__class__ in _NUMBERS.values() for x in operands):
        last = numbers.settled(last) if ufunc is np.power and class_of(last) is int else last
        if ufunc is np.power and type(last) in (int, float) and first._class is np.ndarray:
            if type(last) is int and last == 2:
                return np.square(first)
            if last == 0.5 and first.dtype.kind == "c":
                return np.sqrt(first)
        return ufunc(*operands)
    is_ints = all(class_of(x) in (int, bool) for x in operands) and ufunc not in _COMPARISONS
    is_logic = ufunc in _BITWISE and all(class_of(x) is bool for x in operands)
    is_whole = all(class_of(x) is int for x in operands) and ufunc is not np.divide
    if not is_whole and ufunc in _IN_PYTHON and (known := early(operands)) is not operands:
        return _IN_PYTHON[ufunc](*known)
    if is_ints and not is_logic and (result := _on_ints(ufunc, operands)) is not NotImplemented:
        return result
    first, last = (operands := as_data(operands))[0], operands[-1]
    if ufunc is np.divmod:
        return first // last, first % last
    values = _unwrap(operands)
    if not is_logic:
        values = [
            Scalar(as_expr(pe.cast(n, int)), weak=True) if x.__class__ is bool else n
            for x, n in zip(operands, values, strict=True)
        ]
    if ufunc is np.power and type(last) is int and last < 0:
        values = [values[0], float(last)]
    emitter = pe.identity if ufunc is np.positive else registry.EMITTERS.get(ufunc, pe.matmul)
    return number_of(as_expr(_attempt(ufunc.__name__, emitter, *values)))


def _on_ints(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    """An operator of Python's ints, if it needs more than NumPy's on int64."""
    if any(type(x) is Traced and (indexing.is_position(x._value) or _size_in(x)) for x in operands):
        operands = sized(operands)
    plain = [value_of(x) if type(x) is Traced else x for x in operands]
    if integers.is_exact(ufunc, plain):
        return NotImplemented
    if integers.is_known_early(plain):
        return integers.in_python(ufunc, plain)
    if ufunc is np.divmod:
        return operands[0] // operands[1], operands[0] % operands[1]
    given = [
        as_expr(x) if isinstance(x, Scalar) else literal(x, INT64)
        for x in _unwrap(as_data(operands))
    ]
    result = integers.in_kernel(
        ufunc, [integers.from_number(x) if x.dtype.is_bool else x for x in given]
    )
    return NotImplemented if result is None else number_of(result)


def _or_called_back(compiled: Callable[[], Any], function: Any, args: Any, kwargs: Any) -> Any:
    shaping: Any = ()
    try:
        return compiled()
    except NotCompiled as declined:
        shaping = declined.shaping
    except DTypeError:
        theirs = None if current().refusals else error_in_numpy(function, args, kwargs)
        if current().refusals or isinstance(theirs, TypeError | OverflowError):
            raise
    if shaping is True:
        shaping = [x for x in leaves((args, kwargs)) if type(x) is Traced and _is_integer(x, True)]
    elif shaping and (its := registry.implementation(function)):
        own = {key: x for key, x in kwargs.items() if key in its.signature.parameters}
        shaping = [its.signature.bind(*args, **own).arguments[key] for key in shaping]
    return current().call_back(function, args, kwargs, shaping)


def _function(function: Any, args: Any, kwargs: Any) -> Any:
    name, its = registry.of_function(function)
    if has(function, Trait.WRITES):
        return _write(name, its, args, kwargs)
    return call(function, name, its, args, kwargs)


def _ufunc(ufunc: np.ufunc, method: str, inputs: Any, out: Any, keywords: dict[str, Any]) -> Any:
    if method == "at":
        return _at(ufunc, *inputs)
    name, its = registry.of_ufunc(ufunc, method)
    if method != "__call__":
        return call(
            ufunc, name, its, (ufunc, *inputs), {"out": out[0] if out else None, **keywords}
        )
    where = keywords.pop("where", True)
    results = call(ufunc, name, its, (ufunc, *inputs), keywords)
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


def call(
    function: Any, name: str, its: Implementation, given: Sequence[Any], named: dict[str, Any]
) -> Any:
    """Trace one of NumPy's functions."""
    named = dict(named)
    out, operands = named.pop("out", None), list[Traced]()
    args = _unwrap(given, operands)
    keywords = {key: _unwrap(value, operands) for key, value in named.items()}
    arrays = {x._held: x for x in operands if isinstance(x._held, View | Picked)}
    is_ufunc = isinstance(function, np.ufunc)
    if any(x.tensor.ndim for x in arrays) and its.gives is not Gives.VIEW:
        current().loops.unmask()
    if is_ufunc and function not in (*_COMPARISONS, np.divide) and name == registry.title(function):
        args = _fitted(args)
    is_c_order = keywords.get("order") == "C" or (
        (is_ufunc or has(function, Trait.KEEPS_ORDER))
        and all(x.is_c_order for x in arrays)
        and all(x.flags.c_contiguous for x in args if type(x) is np.ndarray)
    )
    keywords = registry.check_arguments(name, its, args, keywords)
    if not is_ufunc and its.gives is not Gives.VIEW:
        _note_indices(operands)
    result = _attempt(name, partial(its.function, *args, **keywords))
    for length in registry.lengths(its, args, keywords) if isinstance(result, Tensor) else ():
        result = _attempt(name, requiring, result, length >= 0, "a length is negative")
    if out is not None:
        _attempt(name, writes.store_result, _target(out), result)
        return out
    if its.gives is not Gives.VIEW and keywords.get("copy", True):
        return _wrap(result, its.gives, partial(View.new, is_c_order=is_c_order))
    for held, operand in arrays.items() if has(function, Trait.IS_SAME) else ():
        if _is_all_of(result, held):
            if has(function, Trait.CONVERTS):
                held.memory.convert()
            return operand
    views = _wrap(result, Gives.VIEW, partial(_view, function, list(arrays)))
    several = isinstance(views, list | tuple)
    for n, view in enumerate(views if several else [views]):
        memory = view._held.memory if class_of(view) is np.ndarray else None
        for held, source in arrays.items():
            if memory and (held.memory is memory or (memory.sources and len(arrays) == 1)):
                kept = _kept((given, named), source)
                view._origin = Origin(source, function, kept[0], kept[1], n if several else None)
    return views


def _fitted(args: Sequence[Any]) -> Sequence[Any]:
    """A ufunc and its operands, where Python's ints have the dtype of the integers beside them."""
    typed = [x for x in args if isinstance(x, Tensor | Scalar | np.generic | np.ndarray)]
    strong = [x.dtype for x in typed if not getattr(x, "_weak", False)]
    if len(strong) != 1 or len(typed) != 2 or strong[0].kind not in "iu":
        return args
    return [fitted(x, as_dtype(strong[0]), is_operand=True) for x in args]


def _is_all_of(result: Any, held: Array) -> bool:
    tensor = held.tensor
    is_alike = isinstance(result, Tensor) and result._stage.shape == tensor._stage.shape
    return is_alike and result.dtype == tensor.dtype and held.through(result) is not None


def _view(function: Any, arrays: Sequence[Array], tensor: Tensor) -> View:
    """The array of a function that gives a view where it can."""
    for source in arrays:
        is_writable = not has(function, Trait.READ_ONLY)
        if view := source.through(tensor, has(function, Trait.FLATTENS), is_writable):
            return view
    if has(function, Trait.PART) and any(x.tensor.dtype.kind == "c" for x in arrays):
        return View.unsure(tensor, [source.memory for source in arrays])
    return View.new(tensor, is_c_order=False)


def check_targets(targets: Any) -> None:
    """NumPy reads an object through its `__array__`, but does not write to it so."""
    for target in filter(handler_of, leaves(targets)):
        raise TypeError(f"only an array can be written to, not a {class_of(target).__name__}")


def _target(value: Any) -> Array:
    """The array that is to be written to."""
    if not isinstance(value, np.ndarray):
        raise DTypeError(f"{user_line()}: only an array can be written to, not {value!r}.")
    if not isinstance(value, StandIn):
        refuse(NOT_TRACED)
    value_of(traced := value._writable())
    held: Array = traced._held
    return held


def _write(name: str, its: Implementation, args: Sequence[Any], keywords: dict[str, Any]) -> None:
    """Trace a function that writes to its first argument."""
    keywords = registry.check_arguments(name, its, args, keywords)
    target, *others = its.signature.bind(*args, **keywords).arguments.items()
    given = {key: _unwrap(value) for key, value in others}
    _attempt(name, partial(its.function, _target(target[1]), **given))


def _at(ufunc: np.ufunc, a: Any, key: Any, b: Any = None) -> None:
    name, items = f"{registry.title(ufunc)}.at", key if isinstance(key, tuple) else (key,)
    if ufunc.nin != 2 or ufunc not in registry.EMITTERS:
        registry.decline()
    _note_indices(items)
    _attempt(name, writes.assign, _target(a), *_unwrap((items, b)), registry.EMITTERS[ufunc])


def _attempt(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """One operation of the trace. Whatever it finds wrong is an error at the user's line."""
    try:
        return function(*args)
    except (Error, ValueError, TypeError, IndexError, OverflowError) as error:
        registry.reraise(name, error)
