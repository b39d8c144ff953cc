"""Prints `served.md`, from the tables of what `cl.jit` serves."""

import textwrap
from collections.abc import Iterable

from cinnlite.tracing import products, special, ufuncs, writes
from cinnlite.tracing.makers import TRACED
from cinnlite.tracing.rows import FUNCTIONS, Gives
from cinnlite.tracing.served import ATTRIBUTES, FAMILIES, METHODS, UFUNC_METHODS, parameters, title


def page() -> str:
    def listing(names: Iterable[str]) -> str:
        return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100)

    every = [*ufuncs.EMITTERS, *ufuncs.FORMULAS]
    parts = [
        "# What `cl.jit` serves",
        "`python docs/served.py` prints this page. [NumPy code](numpy.md) has the rules.",
        "## Ufuncs",
        listing([*map(title, every), *(f"scipy.special.{name}" for name in special.FORMULAS)]),
        "Each takes `dtype=`, `casting=`, `out=`, and `where=` beside `out=`. Those of two "
        f"operands have `.outer`,\n`.reduce{parameters(UFUNC_METHODS['reduce'])}` and "
        f"`.accumulate{parameters(UFUNC_METHODS['accumulate'])}`.",
        "With no keywords: " + listing(map(title, products.GENERALIZED)),
        "## Writing, and making arrays",
        "Functions take `out=` of the result's own dtype and shape. A ufunc of two operands has "
        "`.at`.\nThere are also " + listing(map(title, writes.FUNCTIONS)) + ".",
        "These make arrays that data can be written to:\n"
        + listing([*map(title, TRACED), "np.mgrid", "np.ogrid"]),
        "## Attributes and methods",
        listing([*ATTRIBUTES, "dtype", *(f"{name}()" for name in METHODS)]),
    ]
    for module in FAMILIES:
        lines = ["| Function | Parameters | May be a view |", "|---|---|---|"]
        for function, its in sorted(FUNCTIONS.items(), key=lambda item: title(item[0])):
            if its.function.__module__ == module.__name__:
                view = "yes" * (its.gives is Gives.VIEW)
                lines.append(f"| `{title(function)}` | `{parameters(its)}` | {view} |")
        parts += [f"## {(module.__doc__ or '').split('.')[0]}", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
