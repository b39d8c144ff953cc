"""What users hold: tensors and scalar expressions, with Python's operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np

from cinnlite.errors import TraceError, user_line
from cinnlite.ir.expr import Const, Expr, Index, index_value
from cinnlite.ir.graph import Stage
from cinnlite.ir.text import show, show_shape

#: The emitter behind each operator. `cinnlite.pe` is built on this module, and fills it in.
OPERATORS: dict[str, Callable[..., Any]] = {}


def _operator(name: str) -> Callable[..., Any]:
    return lambda self, *operands: OPERATORS[name](self, *operands)


def _both_ways(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), lambda self, other: OPERATORS[name](other, self)


class Operand:
    """NumPy's operators, with NumPy's broadcasting and promotion."""

    __array_priority__ = 1000  # so that `np.float32(2) * x` comes here

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("mod")
    __pow__, __rpow__ = _both_ways("pow")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")
    __neg__ = _operator("negative")
    __pos__ = _operator("identity")
    __abs__ = _operator("abs")
    __invert__ = _operator("bitwise_not")
    __hash__ = object.__hash__

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def astype(self, dtype: Any) -> Any:
        """The same values as another dtype."""
        return OPERATORS["cast"](self, dtype)

    @property
    def real(self) -> Any:
        return OPERATORS["real"](self)

    @property
    def imag(self) -> Any:
        return OPERATORS["imag"](self)

    def conj(self) -> Any:
        return OPERATORS["conj"](self)

    def __bool__(self) -> bool:
        self._refuse(
            "`if`, `and`, `or`, `not`, max(), min() and `a < i < b`",
            "Use cl.select(condition, a, b), join conditions with &, | and ~, "
            "or use pe.maximum and pe.minimum.",
        )

    def __index__(self) -> int:
        self._refuse(
            "range(), int(), float() and the math module",
            "Loop with cl.compute or cl.reduce_axis, convert with .astype, "
            "and take functions from cinnlite.pe.",
        )

    def __iter__(self) -> NoReturn:
        self._refuse("`for`, sum() and unpacking", "Index it, or reduce it with pe.reduce_sum.")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self._refuse(
            "NumPy's functions and arrays, and a kernel's call,",
            "Define with cinnlite.pe and placeholders, and call the kernel with arrays.",
        )

    def _refuse(self, what: str, way_out: str) -> NoReturn:
        raise TraceError(
            f"{user_line()}: {self!r} has no value until the kernel runs, "
            f"so {what} cannot use it. {way_out}"
        )


class Scalar(Operand):
    """One symbolic value: an index, an extent, an element, or an expression of those.

    A weak one adapts to the dtype of the other operand, as Python's numbers do in NumPy.
    """

    shape = ()
    ndim = 0

    def __init__(self, expr: Expr, weak: bool = False) -> None:
        self._expr = expr
        self._weak = weak and not expr.dtype.is_bool
        self._tensor: Tensor | None = None  # once it has served as a tensor with no axes

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._expr.dtype.numpy

    def __bool__(self) -> bool:
        return bool(self._expr.value) if isinstance(self._expr, Const) else super().__bool__()

    def __repr__(self) -> str:
        if isinstance(self._expr, Index):
            return show(self._expr.poly)
        return f"<{self.dtype} expression>"


class Tensor(Operand):
    """An array that a kernel takes or computes."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    @property
    def name(self) -> str:
        return self._stage.name

    @property
    def shape(self) -> tuple[Any, ...]:
        """An int for each fixed extent, and an expression for each symbolic one."""
        return tuple(
            Scalar(index_value(extent), weak=True) if extent.constant is None else extent.constant
            for extent in self._stage.shape
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._stage.dtypes[0].numpy

    @property
    def ndim(self) -> int:
        return len(self._stage.axes)

    @property
    def T(self) -> Tensor:
        transposed: Tensor = OPERATORS["transpose"](self)
        return transposed

    def __getitem__(self, key: Any) -> Any:
        """An element, given an index for every axis. Else a slice, as in NumPy."""
        return OPERATORS["subscript"](self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TraceError(
            f"{user_line()}: {self.name!r} cannot be written to: tensors never change. "
            "Make a new one with cl.compute and cl.select, or with pe.where."
        )

    def __repr__(self) -> str:
        return f"<tensor {self.name!r}: {self.dtype} {show_shape(self._stage.shape)}>"


#: What an elementwise emitter takes.
Value: TypeAlias = Tensor | Scalar | bool | int | float | complex | np.generic
