"""Prints `operators.md`, from the table of ONNX's operators."""

import textwrap

from cinnlite.onnx.registry import OPERATORS

HEAD = """\
# ONNX operators

Those of the default domain that a [model](onnx.md) may have. `python docs/operators.py` prints this
page.
"""


def page() -> str:
    own = textwrap.fill(", ".join(sorted(OPERATORS)), 100)
    return f"{HEAD}\n{own}\n\n{TAIL}"


TAIL = """\
Any other operator that ONNX defines as a function of these is expanded, such as Attention, Gelu,
GroupNormalization, RMSNormalization and RotaryEmbedding. The rest are refused: among them those on
sequences, optionals and strings, and the random ones.
"""

if __name__ == "__main__":
    print(page(), end="")
