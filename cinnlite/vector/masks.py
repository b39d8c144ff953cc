"""Masks, and the current one. It exists only while a function is traced."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError, user_line
from cinnlite.ir.index import MAX_ELEMENTS
from cinnlite.vector.trace import Mask, active_trace, int_from, is_int

MOST_LANES = 128
WORD = 64


def set_vector_mask(high: Any = None, low: Any = None, *, length: Any = None) -> None:
    """`set_vector_mask(length)` or `set_vector_mask(high, low)` sets the current mask."""
    trace = active_trace(who := "set_vector_mask")
    match high, low, length:
        case (given, None, None) | (None, None, given) if is_int(given):
            mask = as_mask(given, who)
        case (_, _, None) if low is not None:
            mask = as_mask([low, high], who)
        case _:
            raise ArgumentError(f"{user_line()}: {who} takes ints, as (length) or as (high, low).")
    if trace.counting:
        total(mask, who, "mask")
    else:
        lane_bits(mask, MOST_LANES, who, "mask")
    trace.mask = mask


def reset_mask() -> None:
    """Make the current mask that of every lane."""
    active_trace("reset_mask").mask = None


def set_mask_count() -> None:
    """From here on a mask is a total number of elements, and `repeat_times` is ignored."""
    active_trace("set_mask_count").counting = True


def set_mask_norm() -> None:
    """From here on a mask selects lanes of every repeat, as it does at first."""
    active_trace("set_mask_norm").counting = False


def as_mask(value: Any, who: str, lanes: int = MOST_LANES) -> Mask:
    if is_int(value):
        return int(value)
    words = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(words, list | tuple) or len(words) not in (2, 1 + (lanes > WORD)):
        raise ArgumentError(
            f"{user_line()}: {who} got mask = {reprlib.repr(value)}. It takes an int from 1 to "
            f"{lanes}, or the bits [low, high]{' or [low]' * (lanes <= WORD)}."
        )
    low, high = (
        int_from(0, 2**WORD - 1, word, who, f"the mask's {name} word")
        for name, word in zip(("low", "high"), (*words, 0), strict=False)
    )
    return low, high


def lane_bits(mask: Mask, lanes: int, who: str, what: str) -> int:
    """A bit for each of the `lanes` of a repeat that `mask` selects."""
    if not isinstance(mask, tuple):
        count = lanes if mask is None else int_from(1, lanes, mask, who, what, ", a repeat's lanes")
        return (1 << count) - 1
    if not 0 < (bits := mask[0] | mask[1] << WORD) < 1 << lanes:
        raise ArgumentError(
            f"{user_line()}: {who} got {what} with low = {mask[0]:#x} and high = {mask[1]:#x}. "
            f"It takes at least one bit, of those from 0 to {lanes - 1}."
        )
    return bits


def total(mask: Mask, who: str, what: str) -> int:
    """The number of elements that `mask` stands for after `set_mask_count`."""
    if mask is None:
        raise ArgumentError(
            f"{user_line()}: {who} needs a number of elements as {what}, and none is set. "
            "Call set_vector_mask(count) after set_mask_count()."
        )
    count = mask if isinstance(mask, int) else mask[0] | mask[1] << WORD
    return int_from(0, MAX_ELEMENTS, count, who, what, ", a number of elements")
