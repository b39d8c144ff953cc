"""The C of native routines: the paragraphs of `routines.c`, and calls of NumPy's distributions."""

from __future__ import annotations

import re
import time
from functools import cache
from pathlib import Path

from cinnlite.codegen.helpers import Helpers
from cinnlite.ir.stmt import Extern

#: The paragraphs that each needs before it.
_NEEDS = {"solve": ["eliminate"], "pivots": ["eliminate"], "polar": ["generator"]}


def packaged(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8").rstrip()


def define(extern: Extern, helpers: Helpers) -> str:
    """The name of its function, which is added to the `helpers`."""
    name, paragraphs = extern.routine.native, _paragraphs()
    for needed in _NEEDS.get(name, []) if name in paragraphs else ["generator"]:
        helpers.functions[f"cinnlite_{needed}"] = paragraphs[needed]
    helpers.functions[own := f"cinnlite_{name}"] = paragraphs.get(name) or _draw(extern, helpers)
    return own


@cache
def _paragraphs() -> dict[str, str]:
    text = packaged("routines.c").replace("MONOTONIC", str(time.CLOCK_MONOTONIC))
    return {part[3 : part.index(":")]: part for part in re.split(r"\n\n(?=/\*)", text)[1:]}


def _draw(extern: Extern, helpers: Helpers) -> str:
    """One of NumPy's functions, which take a bit generator and some numbers, and give one."""
    name, result = extern.routine.native, helpers.type(extern.outputs[0].dtype)
    types = dict(zip("abcd", (helpers.type(x.dtype) for x in extern.inputs[1:]), strict=False))
    parameters = "".join(f"const {kind} *{own}, " for own, kind in types.items())
    return (
        f"{result} {name}({', '.join(['void *', *types.values()])});\n"
        f"INLINE int cinnlite_{name}(const int64_t *handle, {parameters}{result} *out) {{\n"
        f"    return *out = {name}({', *'.join(['GENERATOR(handle)->bits', *types])}), 0;\n}}"
    )
