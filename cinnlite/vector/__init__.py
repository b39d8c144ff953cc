"""Masked vector instructions, in the programming model of Ascend C, compiled for the CPU."""

from cinnlite.vector.decorator import jit
from cinnlite.vector.instructions import (
    adds,
    leaky_relu,
    maxs,
    mins,
    muls,
    shift_left,
    shift_right,
)
from cinnlite.vector.masks import reset_mask, set_mask_count, set_mask_norm, set_vector_mask
from cinnlite.vector.patterns import UnaryRepeatParams
from cinnlite.vector.tensor import LocalTensor, local

__all__ = [
    "LocalTensor",
    "UnaryRepeatParams",
    "adds",
    "jit",
    "leaky_relu",
    "local",
    "maxs",
    "mins",
    "muls",
    "reset_mask",
    "set_mask_count",
    "set_mask_norm",
    "set_vector_mask",
    "shift_left",
    "shift_right",
]
