"""Save the schedules, the tuning records and the manual's code of a release, as test data.

Run it from the root of that release's source, and name a new folder beside this file:

    PYTHONPATH=. python path/to/tests/release/save.py 4c3c605

The files stand for what users have on their disks, so they are never saved again or edited.
"""

import os
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cases

import cinnlite as cl
from cinnlite.tuning import records, search

FOLDERS = "schedules", "jit_schedules", "records", "manual"


def save_schedules(folder):
    for define in cases.AUTOMATIC:
        cl.auto_schedule(*define()[:2]).save(folder / f"{define.__name__}.json")
    for arrange, define in cases.BY_HAND.items():
        arrange(s := cl.Schedule(*define()[:2]))
        s.save(folder / f"{arrange.__name__}.json")


def tune(folder, *arguments, **keywords):
    """A search with one rival, which wins. Its sizes are odd, so it is no machine's default."""
    schedule = search.schedule_automatically

    def odd(definition, target, choices, typical):
        sizes = {"vectors": 5, "strip_rows": 7, "rows_at_once": 3, "tile_vectors": 1, "steps": 3}
        return schedule(definition, target, replace(choices, **sizes), typical)

    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, CINNLITE_TUNING_DIR=scratch),
        patch.object(records, "cpu", lambda target: cases.CPU),
        patch.object(records, "get_num_threads", lambda: cases.THREADS),
        patch.object(search, "schedule_automatically", odd),
        patch.object(search, "descend", lambda cost: [cost(search.Choices())]),
        patch.object(search, "race", lambda *_: 0.5),
    ):
        best = cl.tune(*arguments, **keywords)
        (record,) = Path(scratch).glob("*.json")
        folder.mkdir()
        (folder / record.name).write_bytes(record.read_bytes())
    return best


def save_records(folder, schedules):
    for name, (define, options) in cases.TUNED.items():
        inputs, outputs, arguments, _ = define()
        tune(folder / name, cl.build(inputs, outputs, **options), *arguments)
    for name, (function, arguments, keywords, options) in cases.JITTED.items():
        best = tune(folder / name, cl.jit(function, **options), *arguments, **keywords)
        best.save(schedules / f"{name}.json")


def save_manual(folder):
    for page in [Path("README.md"), *Path("docs").glob("*.md")]:
        if blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            (folder / f"{page.stem.lower()}_page.py").write_text("\n".join(blocks))


if __name__ == "__main__":
    folders = [Path(__file__).with_name(sys.argv[1]) / name for name in FOLDERS]
    for new in folders:
        new.mkdir(parents=True)
    schedules, of_jitted, tuning, manual = folders
    save_schedules(schedules)
    save_records(tuning, of_jitted)
    save_manual(manual)
