"""A schedule's primitives as text: as Python, and as JSON that later releases will still read."""

from __future__ import annotations

import inspect
import json
import keyword
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any

from cinnlite import files
from cinnlite.errors import ScheduleError
from cinnlite.ir.definition import Definition, fresh_name
from cinnlite.ir.graph import producers, reduction_of
from cinnlite.ir.program import Program
from cinnlite.ir.text import show_shape
from cinnlite.schedules.language.handle import find_stage
from cinnlite.schedules.language.primitives import PRIMITIVES, StageSchedule
from cinnlite.schedules.language.state import State
from cinnlite.version import source_hash

FORMAT = "cinnlite schedule"
#: A schedule of one step is saved in version 1. Version 2 is a list of those.
VERSION = 2
#: The width in which a stage sums integers, or counts positions, is not the user's choice.
_RUNNING_INTEGER = re.compile(r"u?int(32|64)(?= \(.*\), (sum|argmax|argmin) over )")


def as_python(program: Program, states: Sequence[State]) -> str:
    if not program.is_one_step:
        lines = ["# `kernel` stands for the kernel that this is a schedule of."]
        lines += ["s = cl.Schedule(kernel)"]
        lines += [line for n, state in enumerate(states) for line in calls(state, f"s.steps[{n}]")]
        return "\n".join(lines) + "\n"
    (state,), several = states, program.several
    definition, variables = state.definition, dict[Any, str]()
    names: dict[Any, str] = state.names
    for thing in (*definition.arguments, *definition.results):
        name = re.sub(r"\W|^(?=\d)", "_", names.get(thing, thing.name))
        name = name if name.isidentifier() and not keyword.iskeyword(name) else "tensor"
        variables.setdefault(thing, fresh_name(name, {"cl", *variables.values()}))
    inputs, outputs = (
        ", ".join(map(variables.__getitem__, group))
        for group in (definition.arguments, definition.results)
    )
    lines = ["# The names in the next line stand for the definition's inputs and outputs."]
    lines += [f"s = cl.Schedule([{inputs}], {f'[{outputs}]' if several else outputs})"]
    return "\n".join([*lines, *calls(state, "s")]) + "\n"


def calls(state: State, variable: str) -> list[str]:
    """Its primitives as Python, where `variable` holds the schedule."""
    return [
        f"{variable}[{stage!r}].{primitive}({', '.join(map(repr, arguments))})"
        for primitive, stage, arguments in state.primitives
    ]


def to_json(states: Sequence[State]) -> str:
    if len(states) == 1:
        return _step_to_json(states[0]) + "\n"
    items = ",".join(f"\n{indent(_step_to_json(state), '    ')}" for state in states)
    return f'{{\n  "format": "{FORMAT}",\n  "version": 2,\n  "schedules": [{items}\n  ]\n}}\n'


def _step_to_json(state: State) -> str:
    head = {
        "format": FORMAT,
        "version": 1,
        "fingerprints": {source_hash()[:16]: state.definition.fingerprint[:16]},
    }
    lists: dict[str, list[Any]] = {
        "definition": _outline(state.definition),
        "steps": [
            [stage, primitive, *arguments] for primitive, stage, arguments in state.primitives
        ],
    }
    rows = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
    for key, items in lists.items():
        rows.append(
            f'  "{key}": [' + ",".join(f"\n    {json.dumps(item)}" for item in items) + "\n  ]"
        )
    return "{\n" + ",\n".join(rows) + "\n}"


def parsed(text: str | bytes, format: str, version: int, what: str) -> dict[str, Any]:
    """The JSON object in `text`, which must say that it has this format, up to this version."""
    try:
        saved = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, TypeError, RecursionError) as error:
        raise ScheduleError(f"{what} is not JSON: {error}.") from None
    if not isinstance(saved, dict) or saved.get("format") != format:
        raise ScheduleError(f'{what} lacks "format": "{format}", so it is something else.')
    if saved.get("version") not in range(1, version + 1):
        raise ScheduleError(
            f"{what} has format version {saved.get('version')!r}, and this cinnlite reads "
            f"up to version {version}. Upgrade cinnlite."
        )
    return saved


def replay_json(text: str | bytes, states: Sequence[State]) -> None:
    saved = parsed(text, FORMAT, VERSION, "the saved schedule")
    steps = [saved] if saved["version"] == 1 else saved.get("schedules")
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise ScheduleError("the saved schedule is damaged: it lacks its schedules. Save it again.")
    if len(steps) != len(states):
        raise ScheduleError(
            f"the saved schedule is for another kernel: it has {len(steps)} steps where this one "
            f"has {len(states)}. Load it with its own."
        )
    for step, state in zip(steps, states, strict=True):
        _replay_step(step, state)


def _replay_step(saved: dict[str, Any], state: State) -> None:
    for key, kind in (("definition", list), ("steps", list), ("fingerprints", dict)):
        if not isinstance(saved.get(key), kind):
            raise ScheduleError(
                f"the saved schedule is damaged: it lacks its {key}. Save it again."
            )
    _check_definition(saved, state.definition)
    for number, step in enumerate(saved["steps"], 1):
        try:
            _replay(step, state)
        except ScheduleError as error:
            raise ScheduleError(
                f"the saved schedule is damaged at step {number}, {step!r}: {error}"
            ) from None


def read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(os.path.expanduser(path)).read_bytes()
    except (OSError, TypeError, ValueError) as error:
        raise ScheduleError(f"no schedule can be read from {path!r}: {error}.") from None


def write(path: str | os.PathLike[str], text: str, format: str = FORMAT) -> None:
    """Write `text`, in place of nothing but a file of the same format."""
    with _saving_to(path):
        files.write({Path(os.path.expanduser(path)): text}, partial(_objection, format))


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what saving a schedule to `path` would."""
    with _saving_to(path):
        files.destination(Path(os.path.expanduser(path)), partial(_objection, FORMAT))


@contextmanager
def _saving_to(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ScheduleError(f"the schedule cannot be saved to {path!r}: {reason}.") from None


def _objection(format: str, start: bytes) -> str | None:
    """A file that was cut short is known by its first key, and a reformatted one by its JSON."""
    if re.match(rb'\s*\{\s*"format":\s*"%b"' % format.encode(), start):
        return None
    with suppress(ValueError, TypeError, LookupError, RecursionError):
        if json.loads(start)["format"] == format:
            return None
    return f"is not a {format} file"


def _outline(definition: Definition) -> list[str]:
    """What the steps rely on, in the user's terms, which do not change between releases."""
    names, lines = definition.names, []
    for stage in definition.inputs + definition.stages:
        line = f"{names[stage]}: {', '.join(map(str, stage.dtypes))} {show_shape(stage.shape)}"
        if (reduce := reduction_of(stage.body)) is not None:
            line += (
                f", {reduce.reducer.name} over {show_shape([axis.extent for axis in reduce.axes])}"
            )
        if sources := sorted(names[source] for source in producers(stage.body)):
            line += f", from {', '.join(sources)}"
        lines.append(line + ", output" * (stage in definition.outputs))
    return lines


def _check_definition(saved: dict[str, Any], definition: Definition) -> None:
    theirs, ours = (
        sorted(_RUNNING_INTEGER.sub("integer", str(line)) for line in lines)
        for lines in (saved["definition"], _outline(definition))
    )
    # A fingerprint covers the arithmetic too, but only the code that made it can compare it.
    fingerprint = definition.fingerprint[:16]
    if theirs != ours:
        was, now = (sorted(set(a) - set(b))[:3] for a, b in ((theirs, ours), (ours, theirs)))
        difference = f"it has {was} where this one has {now}"
    elif saved["fingerprints"].get(source_hash()[:16], fingerprint) != fingerprint:
        difference = "its stages have the same names and shapes, but are not defined alike"
    else:
        return
    raise ScheduleError(
        f"the saved schedule is for another definition: {difference}. Load it with its own, "
        "and carry its steps over with as_python()."
    )


def _replay(step: Any, state: State) -> None:
    match step:
        case [str(name), str(primitive), *arguments] if primitive in PRIMITIVES:
            stage = find_stage(state, name)
            method = getattr(StageSchedule(state, stage), primitive)
            try:
                inspect.signature(method).bind(*arguments)
            except TypeError as error:
                raise ScheduleError(f"{error}.") from None
            if stage.is_input:
                raise ScheduleError(f"{name!r} is an input, so it has no loops.")
            method(*arguments)
        case _:
            raise ScheduleError(
                f"a step is a stage's name, one of {PRIMITIVES}, and its arguments."
            )
