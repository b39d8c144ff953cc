"""An array of constants, as from `np.zeros`. NumPy works on it until data is written to it.

A captured array is one too if the trace needs its values. NumPy then works on a read-only copy.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from cinnlite.errors import user_line
from cinnlite.ir.graph import next_serial
from cinnlite.ir.update import needs
from cinnlite.ir.walk import postorder
from cinnlite.tracing.memory import View
from cinnlite.tracing.operands import array
from cinnlite.tracing.registry import Trait, has
from cinnlite.tracing.state.proxy import StandIn, leaves, mapped
from cinnlite.tracing.state.refusal import refuse
from cinnlite.tracing.trace import current
from cinnlite.tracing.traced import (
    NOT_TRACED,
    Traced,
    check_targets,
    copied,
    sized_slice,
    with_data,
)

_BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = "lt le gt ge eq ne neg pos abs invert contains index"
_BUILTINS = divmod, len, bool, int, float, complex, round, repr, str, format
_RESHAPING = "shape", "strides", "dtype", "resize"
_OF_MEMORY = "base", "ctypes", "data", "flags", "strides"  # which a copy does not share

#: From the array that a result is a view of, a function that takes that view again.
Again = Callable[["ConstantArray"], Callable[[], Any]]


class ConstantArray(StandIn):
    """`array` is NumPy's own. A view has a `root` whose memory it shares, and is made `again`.

    A captured one has an `original`, which gives the caller's array as an input.
    """

    __slots__ = (
        "_again",
        "_array",
        "_born",
        "_line",
        "_original",
        "_root",
        "_serials",
        "_trace",
        "_traced",
    )
    __hash__ = None  # type: ignore[assignment]

    def __init__(
        self,
        array: Any,
        original: Callable[[], Traced] | None = None,
        root: ConstantArray | None = None,
        again: Any = None,
    ) -> None:
        self._array, self._original, self._root, self._again = array, original, root, again
        self._traced: Any = None
        self._trace = current()
        self._serials = [next_serial() for _ in range(4)]  # for the stages of its values
        self._born, self._line = self._trace.loops.tick(), user_line()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    def _is_traced(self) -> bool:
        """A loop keeps the values that its body first saw, to tell if a trip changes them."""
        root, trace = self if self._root is None else self._root, self._trace
        for loop in trace.loops.open if root._traced is None else ():
            if loop.number > root._born and id(root) not in loop.constants:
                if root._line in trace.assumptions.written_constants:
                    root._writable()
                    break
                values = root._array
                loop.constants[id(root)] = root, values.copy() if values.flags.writeable else None
        if root._traced is None and root._is_guarded() and id(root) not in trace.loops.constants:
            trace.loops.constants[id(root)] = root._array, root._array.copy()
        return root._traced is not None

    def _is_guarded(self) -> bool:
        """Whether a write to it now may not be made."""
        root = self if self._root is None else self._root
        return root._born < self._trace.loops.guarded_since

    def _now(self) -> Any:
        if not self._is_traced():
            return self._array
        if self._traced is None:
            self._adopt(self._again())
        return self._traced

    def _writable(self) -> Traced:
        root = self if self._root is None else self._root
        if root._traced is None:
            root._adopt(root._original() if root._original else _traced(root._array, "", root))
        traced: Traced = self._now()
        return traced

    def _adopt(self, traced: Traced) -> None:
        self._traced, traced._loop = (
            traced,
            next(reversed(self._trace.loops.around(self._born)), None),
        )

    def _length(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Any:
        result = run(operator.getitem, self, sized_slice(key) if type(key) is slice else key)
        is_view = type(result) is Traced and result._origin is not None
        if is_view and not self._is_traced():
            return self._writable()[key]  # through which data may be written
        return result

    def _example_shape(self) -> Any:
        return self._array.shape

    def _example(self) -> Any:
        return self._array.copy()

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self._array)))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and self._is_traced():
            raise AttributeError(name)
        if name in ("tofile", "dump") or (name in _OF_MEMORY and _is_captured(self)):
            refuse(f"cl.jit does not support .{name}. Use it outside the function.")
        if not callable(getattr(np.ndarray, name, None)):
            return run(getattr, self, name)
        if name in _RESHAPING:
            _refuse_reshaping(name)
        call = _write if name == "fill" else run
        return partial(call, lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs), self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            object.__setattr__(self, name, value)
        elif name in _RESHAPING:
            _refuse_reshaping(name)
        else:
            _write(setattr, self, name, value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._now(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        inputs = with_data(ufunc, inputs)
        _prepare(inputs[:1] if method == "at" else keywords.get("out"))
        if (traced := first_traced((self, inputs, keywords))) is not None:
            return traced.__array_ufunc__(ufunc, method, *inputs, **keywords)
        return run(getattr(ufunc, method), *inputs, **keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        _prepare((args[:1] if has(function, Trait.WRITES) else (), kwargs.get("out")))
        if (traced := first_traced((self, args, kwargs))) is not None:
            return traced.__array_function__(function, types, args, kwargs)
        if not any(
            type(x) is ConstantArray for x in leaves((args, kwargs))
        ):  # it is in a deque, say
            return function._implementation(*args, **kwargs)
        return run(np.zeros_like if function is np.empty_like else function, *args, **kwargs)

    def __copy__(self, memo: Any = None) -> Any:
        return run(copy, self)

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._now().__reduce_ex__(protocol)


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` on what the known arrays hold now. The arrays that NumPy gives are known."""
    check_targets(kwargs.get("out"))
    args, kwargs = current().as_operand((args, kwargs))
    _prepare(kwargs.get("out"))
    plain, named = _plain(args), _plain(kwargs)
    if first_traced((plain, named)) is not None:
        if type(plain[0]) is np.ndarray:  # whose methods would not look for a tracer
            plain = (_traced(plain[0], NOT_TRACED), *plain[1:])
        return function(*plain, **named)
    operands = [x for x in leaves((args, kwargs)) if isinstance(x, np.ndarray)]

    def again(viewed: ConstantArray) -> Callable[[], Any]:
        return partial(run, function, *_frozen(args, viewed), **_frozen(kwargs, viewed))

    try:
        return _wrapped(function(*plain, **named), operands, again)
    except ValueError as error:
        if "read-only" in str(error) and any(map(_is_captured, operands)):
            refuse("cl.jit cannot make this change to a captured array. Assign to it: a[...] = b.")
        raise


def _is_captured(value: Any) -> bool:
    return (
        type(value) is ConstantArray
        and (value if value._root is None else value._root)._original is not None
    )


def _prepare(targets: Any) -> None:
    """Even constants must reach a captured array through the kernel."""
    for target in leaves(targets):
        if _is_captured(target) or (type(target) is ConstantArray and target._is_guarded()):
            target._writable()


def first_traced(value: Any) -> Any:
    for leaf in leaves(value):
        if issubclass(type(leaf), StandIn) and leaf._is_traced():
            return leaf._now() if type(leaf) is ConstantArray else leaf
    return None


def _refuse_reshaping(name: str) -> None:
    refuse(f"cl.jit cannot change an array in place by .{name}. Write `a = a.reshape(...)`.")


def _write(
    function: Callable[..., Any], target: ConstantArray, /, *args: Any, **kwargs: Any
) -> Any:
    if first_traced((args, kwargs)) is not None or _is_captured(target) or target._is_guarded():
        target._writable()
    result = run(function, target, *args, **kwargs)
    return target if result is target._traced and result is not None else result


def _traced(values: Any, refusal: str, root: ConstantArray | None = None) -> Traced:
    """The stages of a `root` count as made when it was, so that they are computed on every path."""
    born = current().loops.tick() if root is None else root._born
    view = View.new(array(values), values.flags.c_contiguous, born)
    if root is not None:
        for serial, stage in zip(
            root._serials, postorder([view.memory._tensor._stage], needs), strict=False
        ):
            vars(stage).update(serial=min(stage.serial, serial), line=root._line)
    view.memory.refusal, view.is_writable = refusal, values.flags.writeable
    return Traced(view, np.ndarray)


def _wrapped(result: Any, operands: Sequence[Any], again: Again) -> Any:
    if type(result) in (list, tuple) and any(type(item) is np.ndarray for item in result):
        items = (_wrapped(x, operands, partial(_item, again, n)) for n, x in enumerate(result))
        return type(result)(items)
    if type(result) is not np.ndarray or result.dtype.kind in "OSUMm":
        return result
    for operand in operands:
        values = operand._array if type(operand) is ConstantArray else operand
        if type(operand) is ConstantArray and result is values:
            return operand
        if np.may_share_memory(result, values):
            if type(operand) is not ConstantArray:
                return result
            root = operand if operand._root is None else operand._root
            return ConstantArray(result, None, root, again(operand))
    return ConstantArray(result)


def _item(again: Again, number: int, viewed: ConstantArray) -> Callable[[], Any]:
    make = again(viewed)
    return lambda: make()[number]


def _frozen(value: Any, viewed: ConstantArray) -> Any:
    """The arguments that made a view as they are now, apart from the array that it is of."""

    def one(x: Any) -> Any:
        return np.array(_plain(x)) if isinstance(x, np.ndarray) and x is not viewed else x

    return mapped(one, copied(value))


def _plain(value: Any) -> Any:
    return mapped(lambda x: x._now() if type(x) is ConstantArray else x, value)


def _forward(name: str, function: Callable[..., Any], call: Any = run) -> None:
    setattr(ConstantArray, f"__{name}__", lambda *operands: call(function, *operands))


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda right, left: function(left, right)


for _name in _BINARY.split():
    _forward(_name, getattr(operator, f"__{_name}__"))
    _forward(f"r{_name}", _reflected(getattr(operator, f"__{_name}__")))
    _forward(f"i{_name}", getattr(operator, f"__i{_name}__"), _write)
for _name in _OTHERS.split():
    _forward(_name, getattr(operator, _name))
for _builtin in _BUILTINS:
    _forward(_builtin.__name__, _builtin)
_forward("rdivmod", _reflected(divmod))
_forward("setitem", operator.setitem, _write)
