"""Prints `supported.md`, from a walk over NumPy's functions and the tables of `cl.jit`."""

import inspect
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np

from cinnlite.numpy_ops import FAMILIES
from cinnlite.tracing import registry
from cinnlite.tracing.registry import FUNCTIONS, UFUNC_METHODS, Gives, parameters, title
from cinnlite.tracing.state.origins import is_numeric

MODULES = np, np.linalg, np.fft, np.emath, np.lib.stride_tricks
#: These are about text, dates, dtypes or NumPy itself.
OTHERS = """
    array2string array_repr array_str base_repr binary_repr busday_count busday_offset can_cast
    common_type datetime_as_string datetime_data einsum_path errstate
    format_float_positional
    format_float_scientific fromstring get_include geterrcall info is_busday isdtype isnat
    issubdtype iterable min_scalar_type mintypecode printoptions promote_types setbufsize
    show_config show_runtime test typename
"""
#: What `cl.jit` refuses to do to an array that the kernel computes, and why.
REFUSED = {
    "asmatrix bmat": "A matrix has a meaning of its own.",
    "frombuffer isfortran lib.stride_tricks.as_strided": "The kernel lays out its memory.",
    "frompyfunc nested_iters": "It takes Python's objects one by one. Write a loop.",
}


def functions() -> dict[str, Any]:
    """NumPy's public numeric functions, each under its own name."""
    found = {}
    for module in MODULES:
        for name in (name for name in dir(module) if name[0] != "_"):
            function = getattr(module, name)
            is_function = inspect.isroutine(function) or type(function) in (np.ufunc, type(np.sum))
            if is_function and is_numeric(function) and name not in OTHERS.split():
                prefix = (
                    "np.emath" if module is np.emath else module.__name__.replace("numpy", "np")
                )
                if function not in found or name == function.__name__:
                    found[function] = f"{prefix}.{name}"
    return {name: function for function, name in found.items()}


def kind_of(function: Any) -> str:
    tables = FUNCTIONS, registry.EMITTERS, registry.FORMULAS, registry.GENERALIZED
    if any(function in table for table in (*tables, registry.IN_PYTHON)):
        return "compiled"
    if any(function in registry.named(names) for names in REFUSED):
        return "refused"
    return "compiled" if registry.CREATORS.get(function) else "called"


def left_to_numpy(function: Any) -> list[str]:
    """Its parameters that only the library's own function takes."""
    if isinstance(function, str):
        return []
    own = {*FUNCTIONS[function].signature.parameters, "out", "order", "subok", "device", "like"}
    try:
        theirs = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [f"`{x.name}`" for x in theirs if x.name not in own and x.default is not x.empty]


def listing(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100)


def page() -> str:
    def name_of(key: Any) -> str:
        return key if isinstance(key, str) else title(key)

    every = [*registry.EMITTERS, *registry.FORMULAS]
    kinds = {name: kind_of(function) for name, function in functions().items()}
    count = list(kinds.values()).count
    parts = [
        "# What `cl.jit` supports",
        f"Of the {len(kinds)} numeric functions of NumPy {np.__version__.rpartition('.')[0]}, "
        f"{count('compiled')} are compiled, {count('called')} are [calls](#calls) and "
        f"{count('refused')} are [refused](#refused).\nA compiled one is a call too where it is "
        "given a parameter or a dtype that is not compiled.\n"
        "[NumPy code](numpy.md) has the rules. `python docs/supported.py` prints this page.",
        "## Ufuncs",
        listing(f"scipy.special.{x}" if isinstance(x, str) else title(x) for x in every),
        "Each takes `dtype=`, `casting=`, `out=`, and `where=` if `out=` is given. Those of two "
        f"operands have `.outer`,\n`.reduce{parameters(UFUNC_METHODS['reduce'])}` and "
        f"`.accumulate{parameters(UFUNC_METHODS['accumulate'])}`.",
        "With no keywords: " + listing(map(title, registry.GENERALIZED)),
        "## Writing to arrays, and creating them",
        "Functions take `out=` of the result's own dtype and shape. A ufunc of two operands has "
        "`.at`.",
        "These create arrays that the function can then write to:\n"
        + listing([*map(title, registry.CREATORS), "np.mgrid", "np.ogrid", "np.r_", "np.c_"]),
        "These take your own functions: `np.apply_along_axis`, `np.piecewise`, `np.vectorize`",
        "## Attributes and methods",
        listing([*registry.ATTRIBUTES, "dtype", *(f"{name}()" for name in registry.METHODS)]),
        "## Single random draws",
        "These methods of a generator are compiled where they give one number:\n"
        + listing(registry.DRAWS),
    ]
    for module in FAMILIES:
        lines = ["| Function | Compiled with | A call with | May be a view |", "|---|---|---|---|"]
        for key, its in sorted(FUNCTIONS.items(), key=lambda item: name_of(item[0])):
            if its.function.__module__ == module.__name__:
                view, others = "yes" * (its.gives is Gives.VIEW), ", ".join(left_to_numpy(key))
                lines.append(f"| `{name_of(key)}` | `{parameters(its)}` | {others} | {view} |")
        heading = (module.__doc__ or "").partition(". ")[0].rstrip(".")
        parts += [f"## {heading}", "\n".join(lines)]
    refused = (
        f"| {listing(map(title, registry.named(names)))} | {why} |"
        for names, why in REFUSED.items()
    )
    parts += [
        "## Calls",
        "The kernel [calls](numpy.md#library-calls) these in NumPy, as it does the rest of SciPy:",
        listing(name for name, kind in kinds.items() if kind == "called"),
        "## Refused",
        "\n".join(
            ["| Function | Why |", "|---|---|", *(row.replace("\n", " ") for row in refused)]
        ),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
