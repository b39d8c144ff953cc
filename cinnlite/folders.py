"""The folders that cinnlite chooses for itself."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cinnlite import forks


def xdg(variable: str, default: str) -> Path:
    """The XDG base directory in `variable`. Its specification has a relative path ignored."""
    chosen = os.environ.get(variable, "")
    return Path(chosen if os.path.isabs(chosen) else os.path.expanduser(default))


@contextmanager
def temporary(parent: Path | None = None) -> Iterator[Path]:
    """A private folder. The child of a fork would remove a `TemporaryDirectory` as it exits."""
    with forks.postponed:  # tempfile takes a lock on its first use
        folder = tempfile.mkdtemp(prefix="cinnlite-", dir=parent)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
