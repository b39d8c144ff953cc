"""The arguments that a kernel writes to: what they must be, and copies to write to instead."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError
from cinnlite.runtime.aliasing import find_aliases, first_overlap, overlaps_itself
from cinnlite.runtime.arguments import Array, Signature, view_of


class UnwritableError(ArgumentError):
    """The kernel cannot write to its argument of this `number`."""

    number = 0


class OverlapError(UnwritableError):
    """An argument that is written shares memory with another."""


def targets(signature: Signature, arguments: Sequence[Any]) -> dict[int, Array]:
    """The caller's arrays that a call writes to, by the number of the input that holds each."""
    program = signature.program
    if not (program.written or program.aliases):
        return {}
    views = {n: view_of(arguments[n], signature.name) for n in {*program.used, *program.written}}
    arrays = {n: view for n, view in sorted(views.items()) if view is not None}
    if program.lowered:
        _check_aliases(signature, arrays)
    for n in program.written:
        if objection := _objection(arguments[n], views[n], n in program.reshaped):
            error = UnwritableError(_writing(signature, n) + objection)
            error.number = n
            raise error
    numbers = list(arrays)
    written = [at for at, n in enumerate(numbers) if n in program.written]
    if pair := first_overlap(list(arrays.values()), written, [program.homes[n] for n in numbers]):
        first, second = (numbers[at] for at in pair)
        way_out = (
            "Arrays that overlap must be the same, or both be C-contiguous and of one native "
            "dtype. Pass a copy of one"
            if program.lowered
            else "Pass a copy of one, or the whole array, and take the views inside the function"
        )
        raise OverlapError(
            f"{_writing(signature, first)}, and it overlaps "
            f"{program.interface.inputs[second].name!r}. {way_out}."
        )
    return {program.homes[n]: arrays[program.homes[n]] for n in program.written}


def on_copies(signature: Signature, arguments: Sequence[Any]) -> list[Any]:
    """`arguments`, with a copy of each that a call changes. Aliases overlap as they did."""
    program, copies = signature.program, list(arguments)
    objects = copy.deepcopy({n: copies[n] for n in program.objects if n < len(copies)})
    copies = [objects.get(n, value) for n, value in enumerate(copies)]
    if not program.written:
        return copies
    inputs, *_ = signature.bind(arguments)
    for n in program.written:
        copies[n] = inputs[n].copy()
    for home in {home for _, home, _ in program.aliases}:
        starts = {home: 0} | {n: start for n, its, start in program.aliases if its == home}
        memory = np.empty(max(at + inputs[n].size for n, at in starts.items()), inputs[home].dtype)
        for n, start in starts.items():
            copies[n] = memory[start : start + inputs[n].size]
            copies[n][:] = inputs[n].ravel()
    return copies


def _writing(signature: Signature, number: int) -> str:
    name, lowered = signature.program.interface.inputs[number].name, signature.program.lowered
    if lowered:
        return f"{lowered.writers[number]} writes {name!r} as dst"
    return f"{signature.name} writes to {name!r}"


def _objection(value: Any, array: Array | None, is_reshaped: bool) -> str:
    if array is None or hasattr(array, "mask"):
        return f", which must be a plain array, not {type(value).__name__}."
    if not array.flags.writeable:
        return ", and it is read-only. Pass a writeable array."
    if overlaps_itself(array):
        return ", and its elements share memory. Pass a copy of it."
    if is_reshaped and not array.flags.c_contiguous:
        return (
            " through a reshape or np.ascontiguousarray, which in NumPy may copy an array that is "
            "not contiguous. Write to a .copy(), or pass a contiguous array."
        )
    return ""


def _check_aliases(signature: Signature, arrays: dict[int, Array]) -> None:
    program, found = signature.program, find_aliases(arrays)
    matters = program.aliases or any(n in program.written for alias in found for n in alias[:2])
    if matters and found != program.aliases:
        raise ArgumentError(
            f"{signature.name}: this kernel is for arrays that overlap in another way than these. "
            "Call the function, which has a kernel for each way."
        )
