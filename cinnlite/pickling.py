"""Pickles of whatever holds nodes and stages.

`pickle` alone would recurse once for each stage of a chain. Here they go into a flat table, and are
made again by their constructors, which interns them.
"""

from __future__ import annotations

import dataclasses
import io
import pickle
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any

from cinnlite.errors import Error
from cinnlite.ir.graph import Stage
from cinnlite.ir.node import Node
from cinnlite.ir.walk import postorder
from cinnlite.pe.rows import ROWS
from cinnlite.target import Target, find_target
from cinnlite.version import source_hash


def dumps(value: Any) -> bytes:
    """`value` without its cached properties. A target that is this host becomes the loader's."""
    survey = _Pickler(io.BytesIO())
    survey.dump(value)
    reached = postorder(survey.numbers, _parts)
    # The terms of a polynomial are sorted by age, so nodes are made again in the same order.
    nodes = sorted((item for item in reached if isinstance(item, Node)), key=attrgetter("serial"))
    table = postorder([*nodes, *reached], _parts)
    pickler = _Pickler(stream := io.BytesIO())
    pickler.numbers = {item: number for number, item in enumerate(table)}
    for record in (len(table), *((type(item), _fields(item)) for item in table), value):
        pickler.dump(record)
    return source_hash().encode() + stream.getvalue()


def loads(data: bytes) -> Any:
    stream, ours = io.BytesIO(data), source_hash().encode()
    if stream.read(len(ours)) != ours:
        raise Error(
            "this was pickled by another version of cinnlite. Install the same one in both "
            "places, or build it again."
        )
    unpickler = _Unpickler(stream)
    for _ in range(unpickler.load()):
        kind, fields = unpickler.load()
        unpickler.table.append(
            kind(**fields) if issubclass(kind, Stage) else kind(*fields.values())
        )
    return unpickler.load()


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=3)  # later ones do not share a memo between records
        self.numbers: dict[Node | Stage, int] = {}
        # An emitter has taken the name of its row's definition.
        self.rows = {id(row.definition): name for name, row in ROWS.items()}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Node | Stage):
            return "item", self.numbers.setdefault(value, len(self.numbers))
        if isinstance(value, Target) and value == find_target("host"):
            return "target", "host"
        return ("row", self.rows[id(value)]) if id(value) in self.rows else None

    def reducer_override(self, value: Any) -> Any:
        kind, state = type(value), getattr(value, "__dict__", {})
        cached = {name for name in state if isinstance(getattr(kind, name, None), cached_property)}
        if not cached:
            return NotImplemented
        return object.__new__, (kind,), {k: v for k, v in state.items() if k not in cached}


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.table: list[Node | Stage] = []

    def persistent_load(self, reference: Any) -> Any:
        kind, key = reference
        if kind == "item":
            return self.table[key]
        return find_target(key) if kind == "target" else ROWS[key].definition


def _fields(item: Any) -> dict[str, Any]:
    return {f.name: getattr(item, f.name) for f in dataclasses.fields(item) if f.init}


def _parts(item: Node | Stage) -> Iterator[Node | Stage]:
    pending = list(_fields(item).values())
    while pending:
        if isinstance(value := pending.pop(), Node | Stage):
            yield value
        elif isinstance(value, tuple):
            pending += value
