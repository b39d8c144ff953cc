"""NumPy's random generators, while C draws from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from cinnlite.errors import ArgumentError

#: As `cinnlite_generator` in routines.c.
_RECORD = np.dtype([("bits", np.uintp), ("has_spare", np.int64), ("spare", np.float64)], align=True)


class Generators:
    """It holds their locks. The spare normal of a `RandomState` is in its record meanwhile."""

    def __init__(self, drawn: Mapping[int, tuple[Any, bool]]) -> None:
        """By the number of its argument, `drawn` has each, and whether its spare is used."""
        records: dict[int, Any] = {}
        locks = {}
        self._spares: list[tuple[Any, Any]] = []
        for generator, has_spare in drawn.values():
            kinds: Any = np.random.RandomState, *[np.random.Generator] * (not has_spare)
            if not isinstance(generator, kinds):
                what = type(generator).__name__
                raise ArgumentError(f"this kernel draws from a random generator, not from {what}.")
            bits = generator._bit_generator
            address = bits.ctypes.bit_generator.value
            record = records.setdefault(id(generator), np.array([(address, 0, 0.0)], _RECORD))
            locks[id(bits)] = bits, bits.lock
            self._spares += [(generator, record)] * has_spare
        self._records, self._locks = records, [locks[key] for key in sorted(locks)]
        self.handles = {n: records[id(x)].ctypes.data for n, (x, _) in drawn.items()}

    def __enter__(self) -> Generators:
        for generator, record in self._spares:
            state = generator.get_state(legacy=False)
            record["has_spare"], record["spare"] = state["has_gauss"], state["gauss"]
        for _, lock in self._locks:
            lock.acquire()
        return self

    def __exit__(self, *error: object) -> None:
        for _, lock in self._locks:
            lock.release()
        for generator, record in self._spares:
            _, has_spare, spare = record.item()
            state = generator.get_state(legacy=False)
            generator.set_state(state | {"has_gauss": has_spare, "gauss": spare})

    @contextmanager
    def released(self) -> Iterator[None]:
        """For a call back that draws."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()
