"""What is written over stand-ins, as it takes the user's functions or is no plain function."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cinnlite.numpy_ops import shapes
from cinnlite.tracing import prelude
from cinnlite.tracing.constants import first_traced
from cinnlite.tracing.operands import cast, operand, result_type
from cinnlite.tracing.registry import IN_PYTHON, Gives, Implementation, NotCompiled, decline
from cinnlite.tracing.trace import current, one_operation
from cinnlite.tracing.traced import call


def _followed(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return current().followed(function)(*args, **kwargs)


def _nan_to_num(x: Any, copy: Any = True, *args: Any, **kwargs: Any) -> Any:
    named = dict(zip(("nan", "posinf", "neginf"), args, strict=False), **kwargs)
    made = first_traced((x, named)).__array_function__(np.nan_to_num, (), (x,), named)
    if copy or not isinstance(x, np.ndarray):
        return made
    x[...] = made
    return x


def _joining(name: str, join: Callable[[Any], Any]) -> None:
    """`np.r_` or `np.c_`, to which Python's numbers are weak."""

    def joined(*items: Any) -> Any:
        if any(type(item) in (str, slice) for item in items):
            decline()
        dtype = result_type(*map(operand, items))
        return join([shapes.at_least(cast(item, dtype), 1) for item in items])

    @one_operation(own := getattr(np, name).__getitem__)
    def indexed(key: Any) -> Any:
        try:
            return call(own, f"np.{name}", its, key if type(key) is tuple else (key,), {})
        except NotCompiled:
            return current().call_back(own, (key,), {})

    its, IN_PYTHON[own] = Implementation.of(joined, Gives.ARRAY), indexed


_joining("r_", shapes.concatenate)
_joining(
    "c_", lambda parts: shapes.concatenate([x[:, None] if x.ndim < 2 else x for x in parts], -1)
)
IN_PYTHON[np.apply_along_axis] = partial(_followed, prelude.along_axis)
IN_PYTHON[np.piecewise] = partial(_followed, prelude.piecewise)
IN_PYTHON[np.nan_to_num] = _nan_to_num
