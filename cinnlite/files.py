"""Writing the files that a user names, without destroying what they hold.

A file is replaced only if it is empty or cinnlite wrote it. A symbolic link is followed, and stays
a link. Whatever is not a regular file, such as a pipe or a device, is refused.
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from cinnlite import folders

#: Why a file that starts with these bytes must be kept, or None if it may be replaced.
Objection = Callable[[bytes], str | None]

_MOST_READ = 2**22


def destination(path: Path, objection: Objection) -> Path:
    """Where a write to `path` would go. It raises `OSError` if the write would be refused."""
    place = Path(os.path.realpath(path))
    with contextlib.suppress(FileNotFoundError):
        if reason := _reason_to_keep(path, objection):
            raise FileExistsError(f"{path} {reason}. Move it away, or write elsewhere")
    if not place.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {place.parent}")
    if not os.access(place.parent, os.W_OK):
        raise PermissionError(f"the folder {place.parent} is read-only")
    return place


def write(texts: Mapping[Path, str | bytearray], objection: Objection) -> None:
    """Write each file whole. If one is refused, or finds no room, none of them changes."""
    places = {destination(path, objection): text for path, text in texts.items()}
    if len(places) < len(texts):
        raise FileExistsError(f"{' and '.join(map(str, texts))} are one file. Remove the link")
    with contextlib.ExitStack() as stack:
        drafts = {
            place: stack.enter_context(folders.temporary(place.parent)) / place.name
            for place in places
        }
        for place, draft in drafts.items():
            text = places[place]
            draft.write_bytes(text.encode() if isinstance(text, str) else text)
            if place.exists():
                _copy_permissions(place.stat(), draft)
        for place, draft in drafts.items():
            draft.replace(place)


def _reason_to_keep(path: Path, objection: Objection) -> str | None:
    if not stat.S_ISREG(path.stat().st_mode):
        return "is not a regular file"
    if not os.access(path, os.W_OK):
        return "is read-only"
    with path.open("rb") as file:
        start = file.read(_MOST_READ)
    return objection(start) if start else None


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):  # only root can give a file away
            os.chown(path, owner, group)
    if path.stat().st_mode != old.st_mode:  # some file systems have one mode, and refuse chmod
        path.chmod(stat.S_IMODE(old.st_mode))
