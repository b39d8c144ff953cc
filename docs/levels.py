"""Follows one function through the compiler. `python docs/levels.py` puts that in its page."""

from __future__ import annotations

import inspect
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

import cinnlite as cl
from cinnlite.programs.graph import Graph
from cinnlite.schedules.report import listings
from cinnlite.target import find_target

PAGE = Path(__file__).with_name("architecture.md")


def spread(u):  # type: ignore[no-untyped-def]
    for t in range(999):
        u[t + 1, 1:] = 0.5 * u[t, :-1]


def levels() -> dict[str, str]:
    jitted = cl.jit(spread)
    recorded = jitted._standalone([np.ones((1000, 65), "float32")], {})[0].recorded
    compilation = replace(jitted._compilation(recorded), target=find_target("avx2"))
    code = re.findall(
        r"^static \w+ (?:cinnlite_\w*step0|spread_kernel).*?^}", compilation.source, re.M | re.S
    )
    return {
        "source": inspect.getsource(spread).replace("  # type: ignore[no-untyped-def]", ""),
        "graph": listings.of_graph(Graph(list(recorded.written.values())).stages),
        "program": listings.of_program(compilation.program),
        "schedule": str(cl.Schedule._of(compilation.program, compilation.schedules).steps[0]),
        "loops": listings.of_loop_ir(compilation.steps[0].body),
        "c": "\n\n".join(code),
    }


def page() -> str:
    """Each block after a comment that names a level has that level's text."""
    text = PAGE.read_text()
    for name, listing in levels().items():
        start = text.index("\n", text.index(f"<!-- {name} -->\n```") + len(name) + 10)
        text = f"{text[:start]}\n{listing.strip()}\n{text[text.index('```', start) :]}"
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
