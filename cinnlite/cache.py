"""The disk cache of compiled libraries. It is disposable: whatever is wrong with it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from cinnlite.version import source_hash


def directory() -> Path:
    if chosen := os.environ.get("CINNLITE_CACHE_DIR", "").strip():
        return Path(os.path.expanduser(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cinnlite")


def fetch(key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, from the cache if it is there under `key`.

    A file is a checksum of its name and data, and then the data.
    """
    name = hashlib.sha256(ascii((source_hash(), key)).encode()).hexdigest()
    path = directory() / name

    def checksum(data: bytes) -> bytes:
        return hashlib.sha256(name.encode() + data).digest()

    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == checksum(stored[32:]):
            return stored[32:]
    data = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, name).write_bytes(checksum(data) + data)
            Path(folder, name).replace(path)
    return data
