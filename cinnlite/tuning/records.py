"""What searches have found, kept in files that later releases will still read.

A file's name has three parts: a digest of its key, the definition's fingerprint, and the hash of
the source that wrote it. Only the first is sure to outlast an upgrade. So a release writes only its
own files, and where it has none, starts from the schedule in another's.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from cinnlite import folders
from cinnlite.driver import Compilation
from cinnlite.errors import ScheduleError
from cinnlite.ir.definition import Definition
from cinnlite.runtime.arguments import Sizes
from cinnlite.runtime.threads import get_num_threads
from cinnlite.schedules.language import stored
from cinnlite.schedules.language.state import State
from cinnlite.target import Target
from cinnlite.version import source_hash

FORMAT = "cinnlite tuning"
VERSION = 1


class Record(NamedTuple):
    state: State | None
    #: Each candidate's time as a multiple of the default's, by digest. It is infinite if it failed.
    trials: dict[str, float]


class Records:
    """The files for one step of a program at one set of sizes, on this processor."""

    def __init__(self, definition: Definition, key: dict[str, Any]) -> None:
        self.definition, self.key = definition, key
        self.parts = digest(key), definition.fingerprint[:16], source_hash()[:16]
        self.path = directory() / f"{'-'.join(self.parts)}.json"

    @classmethod
    def of_steps(cls, compilation: Compilation, sizes: Sizes) -> list[Records]:
        program = compilation.program
        outlines = [digest(sorted(_saved(State(d))["definition"])) for d in program.definitions]
        shared = {
            "sizes": sizes.ordered,
            "fast_math": compilation.fast_math,
            "cpu": cpu(compilation.target),
            "threads": get_num_threads(),
        }
        whole, records = digest(outlines), []
        for n, definition in enumerate(program.definitions):
            place = {} if program.is_one_step else {"program": whole, "step": n}
            records.append(cls(definition, {"definition": outlines[n], **place, **shared}))
        return records

    def read(self) -> Record:
        with self._using_the_folder():
            if (path := self._find()) is None:
                return Record(None, {})
            text = path.read_bytes()
        try:
            state, trials = self._parse(text)
        except ScheduleError as error:
            raise ScheduleError(
                f"the tuning record {path} cannot be used: {error} The file is left as it is: "
                "move it away to tune afresh."
            ) from None
        return Record(state, trials if path == self.path else {})

    def write(self, state: State, trials: dict[str, float]) -> None:
        record = {
            "format": FORMAT,
            "version": VERSION,
            "key": self.key,
            "schedule": _saved(state),
            "trials": {name: time if time < math.inf else None for name, time in trials.items()},
        }
        stored.write(self.path, json.dumps(record, indent=1) + "\n", FORMAT)

    @contextmanager
    def turn(self, seconds: float) -> Iterator[bool]:
        """Whether the sole right to write came within `seconds`. Reading needs none."""
        import filelock

        lock = filelock.FileLock(self.path.with_suffix(".lock"))
        with self._using_the_folder(), suppress(filelock.Timeout):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock.acquire(seconds)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def _find(self) -> Path | None:
        """This release's file, or else another's latest, by choice with this fingerprint."""
        if self.path.exists():
            return self.path
        key, fingerprint, source = self.parts
        others = (p for p in self.path.parent.glob(f"{key}-*.json") if source not in p.name)
        return max(others, key=lambda p: (fingerprint in p.name, p.stat().st_mtime), default=None)

    def _parse(self, text: bytes) -> Record:
        record = stored.parsed(text, FORMAT, VERSION, "it")
        trials = record.get("trials")
        if not isinstance(trials, dict) or not all(
            time is None or (isinstance(time, int | float) and time > 0) for time in trials.values()
        ):
            raise ScheduleError("its trials are damaged.")
        state = State(self.definition)
        stored.replay_json(json.dumps(record.get("schedule")), [state])
        return Record(state, {name: time or math.inf for name, time in trials.items()})

    @contextmanager
    def _using_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ScheduleError(
                f"tuning records cannot be kept in {self.path.parent}: {error}. "
                "Set CINNLITE_TUNING_DIR to another folder."
            ) from None


def directory() -> Path:
    if chosen := os.environ.get("CINNLITE_TUNING_DIR", "").strip():
        return Path(os.path.expanduser(chosen))
    return folders.xdg("XDG_DATA_HOME", "~/.local/share") / "cinnlite" / "tuning"


def has_other_releases() -> bool:
    """Whether some record was written by other source than this."""
    return any(source_hash()[:16] not in path.name for path in directory().glob("*.json"))


def cpu(target: Target) -> str:
    """The processor's model, and the target that it is to run."""
    model = [platform.machine()]
    with suppress(OSError):
        first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
        model += re.findall(r"^(?:cpu family|model|model name|CPU part)\s*: (.*)", first, re.M)
    return " ".join([*model, target.name])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _saved(state: State) -> Any:
    return json.loads(stored.to_json([state]))
