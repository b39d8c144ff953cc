"""Counts and running totals."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite import pe
from cinnlite.lang.tensor import Tensor
from cinnlite.pe.scattering import scatter
from cinnlite.tracing.rows import array, cast, is_fixed, requiring, serves
from cinnlite.tracing.trace import refuse


@serves("bincount")
def bincount(x: Any, weights: Any = None, minlength: Any = None) -> Tensor:
    if minlength is None or not is_fixed(minlength):
        refuse(
            "the length of np.bincount would depend on the data. Give minlength= a Python int "
            "that is above every value."
        )
    ids = array(x)
    if ids.dtype.kind not in "biu":
        raise TypeError(f"it counts integers, not {ids.dtype}")
    terms = array(1 if weights is None else weights)
    if ids.ndim != 1 or (weights is not None and terms.ndim != 1):
        raise ValueError("it takes arrays of one axis")
    if weights is not None:
        if not np.can_cast(terms.dtype, np.float64):
            raise TypeError(f"it takes real weights, not {terms.dtype}")
        same = terms.shape[0] == ids.shape[0]
        terms = requiring(
            cast(terms, np.float64), same, "np.bincount needs a weight for each value"
        )
    zeros = pe.full((minlength,), 0, terms.dtype)
    if ids.dtype.kind != "u":  # a negative value is out of range, and does not count from the end
        ids = cast(ids, np.uint8 if ids.dtype == bool else np.uint64)
    return scatter(zeros, {0: ids}, terms, 0, pe.add, what="np.bincount")
