"""Constants: the values that never change, and that traced code may therefore hold as they are."""

from __future__ import annotations

import operator
import re
import struct
import sys
from collections import namedtuple
from collections.abc import Iterable
from enum import Enum
from types import (
    CodeType,
    EllipsisType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MemberDescriptorType,
    NotImplementedType,
    UnionType,
)
from typing import Any

import numpy as np

from cinnlite.tracing.state.origins import is_library, is_pure, module_of

#: What a lookup gives for a key or an attribute that is not there.
ABSENT: Any = type("Absent", (), {})()

_ATOMS = {int, bool, str, bytes, type(None)}
_BY_IDENTITY: tuple[type, ...] = EllipsisType, NotImplementedType, CodeType, GenericAlias, UnionType
_BY_IDENTITY += re.Pattern, np.finfo, np.iinfo, struct.Struct
_BY_IDENTITY += operator.itemgetter, operator.attrgetter, MemberDescriptorType, GetSetDescriptorType
_BY_IDENTITY += type(ABSENT), type(vars(namedtuple("Pair", "first"))["first"])
_CODE = FunctionType, property, classmethod, staticmethod
#: The methods that `namedtuple` and `Enum` put into a class.
_MADE = {"__new__", "__repr__", "__getnewargs__", "__replace__", "_make", "_replace", "_asdict"}
_MADE |= {"_generate_next_value_", "_new_member_", "__or__", "__and__", "__xor__", "__invert__"}
_MADE |= {"__ror__", "__rand__", "__rxor__"}


def is_number(value: Any) -> bool:
    kind = type(value)
    return kind in (int, float, complex) or (
        issubclass(kind, np.generic) and value.dtype.kind in "iufc"
    )


def is_constant(value: Any) -> bool:
    kind = type(value)
    if kind in _ATOMS or kind in (float, complex, range) or kind in _BY_IDENTITY:
        return True
    if kind in (tuple, frozenset):
        return all(map(is_constant, value))
    if kind is slice:
        return is_constant((value.start, value.stop, value.step))
    if issubclass(kind, type):
        return _is_constant_class(value)
    if issubclass(kind, np.generic | np.dtype):
        return kind is not np.void or value.base is None
    if issubclass(kind, Enum):
        return _is_constant_class(kind)
    return _is_fraction(kind) or (module_of(kind) == "typing" and not issubclass(kind, tuple))


def _is_constant_class(kind: type) -> bool:
    """An exception's class must be real, to be raised and caught."""
    if issubclass(kind, Enum) or is_named_tuple(kind):  # with no code or state of the user's
        own = [base for base in kind.__mro__ if not is_library(module_of(base), "")]
        parts = [pair for base in own for pair in vars(base).items() if pair[0] not in _MADE]
        if any(isinstance(part, _CODE) for _, part in parts):
            return False
        if issubclass(kind, Enum):
            return all(is_constant(member._value_) for member in kind)
        return all(name[0] == "_" or type(part) in _BY_IDENTITY for name, part in parts)
    return issubclass(kind, BaseException) or (is_library(module_of(kind), "") and is_pure(kind))


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_make")


def _is_fraction(kind: type) -> bool:
    return kind is getattr(sys.modules.get("fractions"), "Fraction", None)


def identity(value: Any) -> Any:
    """Equal only for constants that no function could tell apart, as it can 1 and 1.0."""
    kind = type(value)
    if kind in _ATOMS or _is_fraction(kind):
        return kind, value
    if kind in (float, complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if issubclass(kind, np.generic):
        return kind, value.dtype, value.tobytes()
    if kind in (tuple, frozenset):
        return kind, *map(identity, value)
    if kind in (slice, range):
        return kind, identity((value.start, value.stop, value.step))
    return (np.dtype, value, value.char) if issubclass(kind, np.dtype) else id(value)


def is_same(value: Any, constant: Any) -> bool:
    return type(value) is type(constant) and identity(value) == identity(constant)


def are_same(values: Iterable[Any], constants: tuple[Any, ...]) -> bool:
    now = tuple(values)
    if len(now) != len(constants):
        return False
    return all(map(operator.is_, now, constants)) or all(map(is_same, now, constants))


def has_contents(array: Any, snapshot: Any) -> bool:
    """Whether it has the same bits."""
    if array.dtype != snapshot.dtype or array.shape != snapshot.shape:
        return False
    if array.nbytes < 4096 or array.itemsize not in (1, 2, 4, 8) or array.dtype.hasobject:
        return bool(array.tobytes() == snapshot.tobytes())
    return np.array_equal(array.view(f"u{array.itemsize}"), snapshot.view(f"u{array.itemsize}"))
