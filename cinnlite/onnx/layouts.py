"""Images go from layer to layer with their channels last, along which the vectors run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(eq=False)
class ChannelsLast:
    """A value whose axis 1 is the last axis of `array`."""

    array: Any


def plain(value: Any) -> Any:
    return np.moveaxis(value.array, -1, 1) if type(value) is ChannelsLast else value


def channels_last(value: Any, rank: int = 0) -> Any:
    """Its array in that layout, with as many axes as it would have to broadcast with `rank`."""
    if type(value) is ChannelsLast or value is None:
        return value and value.array
    if rank > value.ndim:
        value = np.reshape(value, (*[1] * (rank - value.ndim), *value.shape))
    return np.moveaxis(value, 1, -1)


def shared_rank(operands: Sequence[Any]) -> int:
    """That of those which have their channels last, if the others broadcast to it. Else 0."""
    ranks = {x.array.ndim for x in operands if type(x) is ChannelsLast}
    others = (x.ndim for x in operands if x is not None and type(x) is not ChannelsLast)
    return min(ranks) if len(ranks) == 1 and max(others, default=0) <= min(ranks) else 0
