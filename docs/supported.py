"""Prints `supported.md`, from the tables of what `cl.jit` supports."""

import textwrap
from collections.abc import Iterable

from cinnlite.numpy_ops import FAMILIES
from cinnlite.tracing import registry
from cinnlite.tracing.registry import FUNCTIONS, UFUNC_METHODS, Gives, parameters, title


def page() -> str:
    def listing(names: Iterable[str]) -> str:
        return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), 100)

    every = [*registry.EMITTERS, *registry.FORMULAS]
    parts = [
        "# What `cl.jit` supports",
        "A function under `cl.jit` may use these on its arrays, with the parameters shown.\n"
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
        + listing([*map(title, registry.CREATORS), "np.mgrid", "np.ogrid"]),
        "## Attributes and methods",
        listing([*registry.ATTRIBUTES, "dtype", *(f"{name}()" for name in registry.METHODS)]),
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
