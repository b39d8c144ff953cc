"""The C of native routines: the paragraphs of `routines.c`, and calls of NumPy's distributions."""

from __future__ import annotations

import re
import time
from functools import cache
from pathlib import Path

from cinnlite.codegen.helpers import Helpers
from cinnlite.ir.stmt import Extern

#: The paragraphs that each needs before it.
_NEEDS = {
    "solve": ["eliminate"],
    "det": ["eliminate", "product"],
    "slogdet": ["eliminate", "product"],
    "fft": ["butterflies"],
    "polar": ["generator"],
}


def packaged(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8").rstrip()


def define(extern: Extern, helpers: Helpers) -> str:
    """The name of its function, which is added to the `helpers`."""
    name, paragraphs = extern.routine.native, _paragraphs()
    if extern.routine.loop:
        name, needs, text = f"ufunc{extern.number}", ["ufunc"], _ufunc(extern)
        helpers.functions.setdefault("cinnlite_loops", "extern intptr_t cinnlite_loops[];")
    elif name in paragraphs:
        needs, text = _NEEDS.get(name, []), paragraphs[name]
    else:
        needs, text = ["generator"], _draw(extern, helpers)
    helpers.functions |= {f"cinnlite_{needed}": paragraphs[needed] for needed in needs}
    helpers.functions[f"cinnlite_{name}"] = text
    return f"cinnlite_{name}"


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


def _ufunc(extern: Extern) -> str:
    assert extern.routine.loop
    steps, is_threaded = extern.routine.loop.steps, extern.routine.is_threaded
    names = [f"x{n}" for n in range(len(steps))]
    parameters = ["int64_t n", *(f"const void *{name}" for name in names)]
    parameters += ["cinnlite_pool *pool", "int64_t threads"] * is_threaded
    fields = f"{len(steps)}, {{{', '.join(names)}}}, {{{', '.join(map(str, steps))}}}"
    call = (
        "pool(cinnlite_ufunc, &u, n, 100, threads)"
        if is_threaded
        else "cinnlite_ufunc(&u, 0, n, 0)"
    )
    return (
        f"INLINE int cinnlite_ufunc{extern.number}({', '.join(parameters)}) {{\n"
        f"    struct cinnlite_ufunc u = {{&cinnlite_loops[{2 * extern.number}], {fields}}};\n"
        f"    return {call}, 0;\n}}"
    )
