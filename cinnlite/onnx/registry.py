"""The table of operators.

A function takes a node's inputs by position, with None for one that is left out, and its attributes
by keyword. So one serves the versions in which an attribute has become an input. If it has the
parameter `version` or `outputs`, it gets the opset, or how many results the node wants.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from enum import Flag, auto
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
#: For weights and a node's attributes, the axis along which it takes them as `Panels`, if any.
Packs = Callable[[Any, Any], int | None]


class Trait(Flag):
    NONE = 0
    WIDE = auto()  # narrow floats come as float32, and the results are rounded to them
    POINTWISE = auto()  # its operands broadcast, and may be in any layout that they share
    CHANNELS_LAST = auto()  # its first operand and its first result have their channels last
    PRODUCT = auto()  # it is a layer of weights, though it does not take them in panels
    ALONG = auto()  # it takes images in either layout: `place` gives where each axis lies
    JOINS = auto()  # with that: all its operands are such images
    GATHERS = auto()  # with that: it is worth moving their channels last
    SHAPE = auto()  # it reads no element
    LOOPS = auto()  # it has loops of its own, which are compiled even for constants
    ROWS = auto()  # its first operand comes as `Rows`, and its first result may be such


class Operator(NamedTuple):
    function: Callable[..., Any]
    traits: Trait
    parameters: frozenset[str]
    packs: Packs | None


OPERATORS: dict[str, Operator] = {}


def operator(
    names: str, traits: Trait = Trait.NONE, packs: Packs | None = None
) -> Callable[[F], F]:
    def register(function: F) -> F:
        parameters = frozenset(inspect.signature(function).parameters)
        OPERATORS.update(
            dict.fromkeys(names.split(), Operator(function, traits, parameters, packs))
        )
        return function

    return register
