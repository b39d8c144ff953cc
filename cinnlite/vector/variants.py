"""One trace of a function under `vector.jit`: its kernel, and the script that guards it."""

from __future__ import annotations

from typing import Any

import numpy as np

from cinnlite.runtime.kernel import Kernel
from cinnlite.runtime.threads import get_num_threads
from cinnlite.tracing.state.journal import Journal
from cinnlite.tracing.state.proxy import Place
from cinnlite.tracing.state.spelling import Speller
from cinnlite.tracing.state.values import ABSENT, has_contents
from cinnlite.tracing.state.world import World


class Constants(World):
    """All that the function reads besides its arguments is a constant, arrays too."""

    def data(self, value: Any, place: Place) -> Any:
        if not isinstance(value, np.ndarray):
            return ABSENT
        snapshot = value.copy()
        snapshot.flags.writeable = False
        self.script.guard(
            self.script.call(has_contents, place.code, self.script.constant(snapshot))
        )
        return snapshot


class Variant:
    """`run(values, None, journal, way)` gives None, or a journal if it does not apply."""

    def __init__(self, world: World, kernel: Kernel) -> None:
        speller = Speller(world, lines := ["if not kernel(args): return journal"])
        for store in world.stores():
            speller.store(store)
        world.guard_identities()
        self.kernel, self.run = kernel, world.script.function(lines)

    def replay(self, values: tuple[Any, ...]) -> bool:
        return type(self.kernel._replay(values, None, get_num_threads())) is not bytes

    def call(self, values: tuple[Any, ...]) -> bool:
        self.kernel(*values)
        return True

    def applies(self, journal: Journal) -> bool:
        reached: list[Any] = []
        self.run((), None, journal, reached.append)
        return bool(reached)
