"""The disk cache of compiled libraries. It is disposable: whatever is wrong with it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
import warnings
from collections.abc import Callable
from pathlib import Path

from cinnlite import folders
from cinnlite.errors import ArgumentError
from cinnlite.version import source_hash

DEFAULT_MB = 256
_SUFFIX = ".cinnlite"  # the folder may hold other things, which are never removed
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


def directory() -> Path:
    if chosen := os.environ.get("CINNLITE_CACHE_DIR", "").strip():
        return Path(os.path.expanduser(chosen))
    return folders.xdg("XDG_CACHE_HOME", "~/.cache") / "cinnlite"


def cap() -> int:
    """The most bytes that the cache keeps."""
    text = os.environ.get("CINNLITE_CACHE_MB", "").strip() or str(DEFAULT_MB)
    if not text.isdecimal():
        raise ArgumentError(
            f"CINNLITE_CACHE_MB is a whole number of megabytes, such as 500, not {text!r}."
        )
    return int(text) * 10**6


def entries() -> dict[Path, int]:
    """The bytes in each file, from the one that was used last to the one used longest ago."""
    found = {}
    for path in directory().glob(f"{'[0-9a-f]' * 64}{_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):  # another process has removed it
            found[path] = path.stat()
    return {path: found[path].st_size for path in sorted(found, key=lambda p: -found[p].st_mtime)}


def trim(room: int) -> None:
    """Keep the entries that were used last, as many as fit in `room` bytes."""
    for path, size in entries().items():
        if (room := room - max(size, 1)) < 0:
            path.unlink(missing_ok=True)


def fetch(key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, from the cache if it is there under `key`.

    A file is a checksum of its name and data, and then the data. Anyone can compute a checksum, and
    the data will be run, so neither the folder nor the file may be open to another user's writes.
    """
    name = hashlib.sha256(ascii((source_hash(), key)).encode()).hexdigest() + _SUFFIX
    path, room = directory() / name, cap()

    def checksum(data: bytes) -> bytes:
        return hashlib.sha256(name.encode() + data).digest()

    if _is_shared(path.parent):
        warnings.warn(
            f"other users can write to {path.parent}, so no kernel is cached there. Make it yours "
            "and run chmod go-w on it, or set CINNLITE_CACHE_DIR to another folder.",
            RuntimeWarning,
            stacklevel=1,
        )
        return make()
    with contextlib.suppress(OSError), path.open("rb") as file:
        stored = file.read()
        if not _is_shared(file.fileno()) and stored[:32] == checksum(stored[32:]):
            with contextlib.suppress(OSError):
                os.utime(path)
            return stored[32:]
    data = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with folders.temporary(path.parent) as folder:
            draft = folder / name
            draft.touch(0o666 & ~_OTHERS_WRITE)
            draft.write_bytes(checksum(data) + data)
            draft.replace(path)
        trim(room)
    return data


def _is_shared(file: Path | int) -> bool:
    """Whether anyone but this user and root can write to it."""
    try:
        status = os.stat(file)
    except OSError:
        return False
    return status.st_uid not in (0, os.geteuid()) or bool(status.st_mode & _OTHERS_WRITE)
