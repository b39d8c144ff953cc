"""`x[mask]` with a traced mask. As long as it can be, it is all of `x` and the mask, which fuse.

Once a use needs its elements side by side, the trace starts again and gathers them at that line.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cinnlite.errors import BoundsError, user_line
from cinnlite.programs.graph import are_equal
from cinnlite.tracing.indexing import is_slicing
from cinnlite.tracing.registry import EMITTERS, Trait, formula_of, has
from cinnlite.tracing.state.proxy import StandIn, class_of
from cinnlite.tracing.state.refusal import Restart
from cinnlite.tracing.trace import current, one_operation


def is_mask(item: Any) -> bool:
    is_traced = isinstance(item, StandIn) and item._is_traced() and class_of(item) is not int
    return is_traced and np.result_type(item._now()) == "?"


class Selection(NDArrayOperatorsMixin, StandIn):
    """The elements of `values` where `mask` is true. The mask's axes start at the axis `at`.

    It can be computed with, element by element, and then written back or reduced.
    """

    def __init__(self, values: Any, mask: Any, at: int, lines: frozenset[str]) -> None:
        self._values, self._mask, self._at, self._lines = values, mask, at, lines
        self._after: int = values.ndim - at - mask.ndim

    @classmethod
    def of(cls, x: Any, key: Sequence[Any]) -> Selection | None:
        """`x[key]`, over the memory of `x`, if it has a mask and can be put off."""
        if not any(map(is_mask, key)) or user_line() in current().assumptions.compacted:
            return None
        current().selections.add(user_line())
        (n, mask), *others = ((n, item) for n, item in enumerate(key) if is_mask(item))
        rest = [*key[:n], *key[n + 1 :]]
        if others or not all(is_slicing(k) or isinstance(k, int | np.integer) for k in rest):
            return None
        dots = [] if any(item is Ellipsis for item in key) else [...]
        values = x[(*key[:n], *[slice(None)] * mask.ndim, *key[n + 1 :], *dots)]
        if any(item is Ellipsis for item in key[:n]):
            at = values.ndim - mask.ndim - sum(map(is_slicing, key[n + 1 :]))
        else:
            at = sum(map(is_slicing, key[:n]))
        if at and not all(map(is_slicing, rest)):  # NumPy may move the selected axis
            return None
        shape = values.shape[at : at + mask.ndim]
        if any(
            type(a) is type(b) is int and a != b for a, b in zip(shape, mask.shape, strict=True)
        ):
            raise BoundsError(
                f"{user_line()}: a mask of shape {mask.shape} does not fit axes of shape {shape}."
            )
        return cls(values, mask.copy(), at, frozenset([user_line()]))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    @property
    def dtype(self) -> Any:
        return self._values.dtype

    @property
    def ndim(self) -> int:
        return self._at + 1 + self._after

    def copy(self) -> Selection:
        return Selection(self._values.copy(), self._mask, self._at, self._lines)

    def write(self, value: Any) -> None:
        np.copyto(self._values, self._spread(value), "unsafe", self._where())

    @one_operation(lambda _, ufunc, method, *args, **kwargs: ufunc(*args, **kwargs))
    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = (), **keywords: Any
    ) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or "where" in keywords:
            self._refuse(*inputs)
        if ufunc not in EMITTERS and not formula_of(ufunc):  # a library would see every element
            self._refuse()
        if not out:
            return self._mapped(ufunc, *inputs, **keywords)
        if type(out[0]) is not Selection:
            self._refuse()
        self._mapped(partial(ufunc, out=self._spread(out[0])), *inputs, **keywords)
        return out[0]

    @one_operation(lambda _, function, types, args, kwargs: function(*args, **kwargs))
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if has(function, Trait.TAKES_WHERE) and len(args) in (1, 2) and args[0] is self:
            return self._reduced(function, *args[1:], **kwargs)
        if (
            not has(function, Trait.ELEMENTWISE)
            or "out" in kwargs
            or (function is np.where and len(args) < 3)
        ):
            self._refuse()
        return self._mapped(function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        if name in ("real", "imag"):
            return self._mapped(getattr(np, name), self)
        if has(getattr(np, name, None), Trait.TAKES_WHERE):
            return partial(getattr(np, name), self)
        if name == "copy":
            return self.copy
        if name != "conj" and not has(getattr(np, name, None), Trait.ELEMENTWISE):
            self._refuse()
        return partial(self._mapped, lambda x, *a, **k: getattr(x, name)(*a, **k), self)

    __array__ = __bool__ = __len__ = __iter__ = lambda x, *args, **kwargs: x._refuse()
    __getitem__ = __setitem__ = __float__ = __int__ = __index__ = __contains__ = __array__
    __copy__ = __deepcopy__ = lambda x, *memo: x.copy()

    def _refuse(self, *others: Any) -> NoReturn:
        for x in (self, *others):
            current().assumptions.compacted |= x._lines if type(x) is Selection else set()
        raise Restart

    def _where(self) -> Any:
        return self._mask[(..., *[None] * self._after)]

    def _spread(self, operand: Any) -> Any:
        """What stands for an operand beside `values`."""
        if type(operand) is Selection:
            is_alike = (operand._at, operand._after) == (self._at, self._after)
            if not is_alike or not are_equal(self._mask._stage(), operand._mask._stage()):
                self._refuse(operand)
            return operand._values
        if not isinstance(operand, type | np.dtype) and np.ndim(operand) > self._after:
            self._refuse()
        return operand

    def _mapped(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Selection:
        named = {name: self._spread(value) for name, value in kwargs.items()}
        lines = (x._lines for x in (*args, *kwargs.values()) if type(x) is Selection)
        values = function(*map(self._spread, args), **named)
        return Selection(values, self._mask, self._at, self._lines.union(*lines))

    def _reduced(self, function: Any, axis: Any = None, **keywords: Any) -> Any:
        if axis not in (None, self._at, self._at - self.ndim) or set(keywords) - {"dtype", "ddof"}:
            self._refuse()
        axes = None if axis is None else tuple(range(self._at, self._at + self._mask.ndim))
        return function(self._values, axes, where=self._where(), **keywords)
