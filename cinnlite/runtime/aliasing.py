"""How the arrays of a call lie in memory."""

from __future__ import annotations

from collections.abc import Mapping

from cinnlite.runtime.arguments import Array

#: For each array that is part of another's run, that array and its own start in it. By number.
Aliases = tuple[tuple[int, int, int], ...]


def is_flat(array: Array) -> bool:
    """Whether a kernel can use `array` where it lies."""
    return array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative


def find_aliases(arrays: Mapping[int, Array]) -> Aliases:
    """Flat arrays of one dtype join if they overlap. Any others join only if they are the same."""
    aliases = []
    runs: dict[object, tuple[int, int, int]] = {}  # the first array, its address, the end
    for address, number in sorted((a.ctypes.data, n) for n, a in arrays.items() if a.size):
        array = arrays[number]
        where = (
            address % array.itemsize if is_flat(array) else (address, array.shape, array.strides)
        )
        first, start, end = runs.get((array.dtype, where), (number, address, address))
        if address < end:
            aliases.append((number, first, (address - start) // array.itemsize))
        else:
            first, start = number, address
        runs[array.dtype, where] = first, start, max(end, address + array.nbytes)
    return tuple(aliases)


def overlaps_itself(array: Array) -> bool:
    """Whether two elements may share bytes. No slice or transpose of a plain array is taken to."""
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < reach:
            return array.size > 0
        reach += stride * (length - 1)
    return False
