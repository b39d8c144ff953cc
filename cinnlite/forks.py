"""Making `fork` safe while another thread builds a kernel.

The child has only the thread that forked, so what any other had begun would never finish there.

- A fork waits for an import that cinnlite has begun: half a module cannot be repaired.
- It waits for the end of a `with forks.postponed:` block, which must be short.
- In the child, each lock that is a global of one of cinnlite's modules is a new one. So is the lock
  of each `cached_property`, which Python 3.11 holds throughout the property's computation.

`codegen/pool.c` looks after the pool's threads.
"""

from __future__ import annotations

import _imp
import os
import sys
import threading
import time
from functools import cached_property
from types import FrameType

#: A fork goes ahead after this long, in case an import is itself waiting for the forking thread.
MAX_WAIT_SECONDS = 30

postponed = threading.RLock()

_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}
_this_fork = threading.local()


def _before() -> None:
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while True:
        postponed.acquire()
        stacks = _other_stacks()
        _this_fork.had_company = bool(stacks)
        _this_fork.stops_imports = any(any(map(_is_ours, stack)) for stack in stacks)
        if not _this_fork.stops_imports:
            return
        _imp.acquire_lock()  # no import can start between the next test and the fork
        if not any(map(_imports_for_us, _other_stacks())) or time.monotonic() > deadline:
            return
        _after()
        time.sleep(0.002)


def _after() -> None:
    if _this_fork.stops_imports:
        _imp.release_lock()
    postponed.release()


def _after_in_child() -> None:
    _after()
    if _this_fork.had_company:
        _renew_locks()


def _other_stacks() -> list[list[str]]:
    """For each other thread, the module of each of its frames, from the outermost in."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return list(map(_modules, frames.values()))


def _modules(frame: FrameType | None) -> list[str]:
    names = []
    while frame:
        names.append(str(frame.f_globals.get("__name__")))
        frame = frame.f_back
    return names[::-1]


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "cinnlite"


def _imports_for_us(stack: list[str]) -> bool:
    start = next((n for n, module in enumerate(stack) if _is_ours(module)), len(stack))
    return "importlib._bootstrap" in stack[start:]


def _renew_locks() -> None:
    for name, module in list(sys.modules.items()):
        for key, value in list(vars(module).items()) if module and _is_ours(name) else ():
            if type(value) in _LOCKS and value is not postponed:
                setattr(module, key, _LOCKS[type(value)]())
            elif isinstance(value, type) and value.__module__ == name:
                for member in vars(value).values():
                    if isinstance(member, cached_property) and "lock" in vars(member):
                        vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)
