"""The ufuncs that have no formula here. The kernel runs their library's own compiled loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.ir.index import ONE, ZERO, product
from cinnlite.ir.routine import Batch, Loop, Routine
from cinnlite.lang.tensor import Tensor
from cinnlite.runtime.libraries import compiled_loop
from cinnlite.tracing.externs import extern
from cinnlite.tracing.indexing import common_shape
from cinnlite.tracing.operands import cast
from cinnlite.tracing.registry import LOOP_ADJOINTS, decline, title

#: As in routines.c.
MAX_OPERANDS = 8


def in_its_loop(ufunc: np.ufunc, operands: Sequence[Any], dtypes: Sequence[Any]) -> list[Tensor]:
    """`dtypes` are those of the loop's operands and results."""
    codes = "".join(dtype.char for dtype in dtypes)
    types = f"{codes[: ufunc.nin]}->{codes[ufunc.nin :]}"
    is_plain = all(code in "bBhHiIlLfdFD" for code in codes) and ufunc.nargs <= MAX_OPERANDS
    if not (is_plain and types in ufunc.types and compiled_loop(ufunc, types)[0]):
        decline()
    inputs = [cast(x, dtype) for x, dtype in zip(operands, dtypes, strict=False)]
    shape = common_shape(inputs)
    inputs = [pe.broadcast_to(x, shape) if x.ndim else x for x in inputs]
    steps = [x.dtype.itemsize * bool(x.ndim) for x in inputs]
    loop = Loop(ufunc, types, (*steps, *(dtype.itemsize for dtype in dtypes[ufunc.nin :])))
    alone = Batch(ONE, (ONE,) * ufunc.nargs, (ZERO,) * ufunc.nargs)
    routine = Routine(
        title(ufunc),
        None,
        "ufunc",
        None if shape else alone,
        is_threaded=bool(shape),
        loop=loop,
        adjoint=LOOP_ADJOINTS.get(ufunc.__name__),
    )
    count = product(max(inputs, key=lambda x: x.ndim)._stage.shape)
    return extern(routine, [count], inputs, [(shape, dtype) for dtype in dtypes[ufunc.nin :]])
