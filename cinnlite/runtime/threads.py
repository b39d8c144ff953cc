"""How many threads a call may use."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import numpy as np

from cinnlite.errors import ArgumentError
from cinnlite.target import MAX_THREADS

_chosen: int | None = None
_here = ContextVar("threads", default=0)


def set_num_threads(count: int | None) -> None:
    """Use up to `count` threads in each call from now on. None goes back to the default."""
    global _chosen
    if count is not None and (
        isinstance(count, bool)
        or not isinstance(count, int | np.integer)
        or not 1 <= count <= MAX_THREADS
    ):
        raise ArgumentError(
            f"the number of threads is an int from 1 to {MAX_THREADS}, not {count!r}."
        )
    _chosen = None if count is None else int(count)


def limit(count: int) -> None:
    """Take a count from another library, which undoes a limit by setting what it found."""
    set_num_threads(None if count == _default() else min(max(count, 1), MAX_THREADS))


def get_num_threads() -> int:
    """How many threads a call may use."""
    return _here.get() or _chosen or _default()


@contextlib.contextmanager
def serially() -> Iterator[None]:
    """Keep this thread's calls on this thread."""
    token = _here.set(1)
    try:
        yield
    finally:
        _here.reset(token)


@cache
def _default() -> int:
    if text := os.environ.get("CINNLITE_NUM_THREADS", "").strip():
        if not text.isdecimal() or not 1 <= int(text) <= MAX_THREADS:
            raise ArgumentError(
                f"CINNLITE_NUM_THREADS is a number from 1 to {MAX_THREADS}, not {text!r}."
            )
        return int(text)
    allowed = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    # This one is set for other programs too, so it can only lower the count.
    shared = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(allowed, cpu_quota(Path("/")), (shared.isdecimal() and int(shared)) or MAX_THREADS)


def cpu_quota(root: Path) -> int:
    """How many whole CPUs this process's cgroups, of either version, allow it."""
    groups = ["/"]
    with contextlib.suppress(OSError):
        memberships = (
            line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()
        )
        groups += [
            group for _, kinds, group in memberships if not kinds or "cpu" in kinds.split(",")
        ]
    allowed = MAX_THREADS
    for group in {parent for name in groups for parent in (Path(name), *Path(name).parents)}:
        for mount, names in (("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
            folder = root / "sys/fs/cgroup" / mount / group.relative_to("/")
            with contextlib.suppress(OSError, ValueError):  # no such file, or a quota of "max"
                quota, period = map(
                    int, " ".join((folder / name).read_text() for name in names).split()
                )
                if quota > 0:
                    allowed = min(allowed, max(1, math.floor(quota / period)))
    return allowed


if hasattr(os, "register_at_fork"):  # a child is often pinned to CPUs of its own
    os.register_at_fork(after_in_child=_default.cache_clear)
