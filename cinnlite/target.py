"""The processors that a kernel can be made for."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from cinnlite.errors import ArgumentError


class Caches(NamedTuple):
    """Bytes of data, as in a modest processor."""

    l1: int = 2**15
    l2: int = 2**19
    l3: int = 2**24


class Bandwidth(NamedTuple):
    """The bytes that reach one core in a cycle."""

    l2: float = 32
    l3: float = 16
    memory: float = 4


class Core(NamedTuple):
    """What the cost model knows of a core. The figures are those of a modest one."""

    operations: int = 2  # on vectors, that start in a cycle
    loads: int = 2
    latency: int = 4  # of an operation, in cycles
    division: tuple[int, int] = 4, 6  # the cycles for each vector of float32, and of float64
    window: int = 48  # the instructions that can wait for their operands
    streams: int = 16  # that it fetches ahead by itself
    bandwidth: Bandwidth = Bandwidth()


MAX_THREADS = 1024


@dataclass(frozen=True)
class Target:
    name: str
    vector_bytes: int
    registers: int
    features: tuple[str, ...] = ()  # as C compilers name them
    core: Core = field(default_factory=Core)
    caches: Caches = field(default_factory=Caches)

    @property
    def is_arm(self) -> bool:
        return "neon" in self.features

    @property
    def machine(self) -> str | None:
        """As C compilers name it. None is any."""
        return "aarch64" if self.is_arm else "x86_64" if self.features else None

    @property
    def x86_features(self) -> tuple[str, ...]:
        return () if self.is_arm else self.features

    @property
    def runs_here(self) -> bool:
        return cpu_features().issuperset(self.features)


#: From the widest vectors to the narrowest.
TARGETS = {
    target.name: target
    for target in (
        Target(
            "avx512",
            64,
            32,
            ("avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl"),
            Core(division=(11, 16), bandwidth=Bandwidth(l3=8)),
        ),
        Target("avx2", 32, 16, ("avx2", "fma", "f16c")),
        Target("neon", 16, 32, ("neon",)),  # of 64-bit Arm, where every processor has it
        Target("portable", 16, 16),
    )
}


@cache
def cpu_features() -> frozenset[str]:
    """What this CPU and its operating system support, as NumPy found when it loaded."""
    found = import_module("numpy._core._multiarray_umath").__cpu_features__
    return frozenset(name.lower().replace("fma3", "fma") for name in found if found[name])


@cache
def _host_caches() -> Caches:
    """As Linux lists them, in KiB. Where it does not, they are taken to be modest."""
    sizes = {}
    for folder in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with suppress(OSError, ValueError):
            kind, level, size = ((folder / n).read_text() for n in ("type", "level", "size"))
            if not kind.startswith("Instruction"):
                sizes[f"l{int(level)}"] = 1024 * int(size.strip("K\n"))
    return Caches(**{level: sizes[level] for level in Caches._fields if sizes.get(level)})


def find_target(name: str) -> Target:
    key = str(name).strip().lower()
    if key == "host":
        widest = next(target for target in TARGETS.values() if target.runs_here)
        return replace(widest, caches=_host_caches())
    if key not in TARGETS:
        raise ArgumentError(f"there is no target {name!r}. Choose from {['host', *TARGETS]}.")
    return TARGETS[key]
