"""Expressions as Python. What is long, or used twice, gets a line of its own:

t = x[i] - mean
out[i] = t * t
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from cinnlite.ir.definition import fresh_name
from cinnlite.ir.expr import CHOICES, Call, CheckedIndex, Const, Expr, Index, NonNegative, Op, Temp
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.index import IndexOp, Poly, Var
from cinnlite.ir.node import Node
from cinnlite.ir.text import sides, sum_text
from cinnlite.ir.walk import postorder
from cinnlite.maths import division, exact, floats

#: An expression gets a name past this many characters, or past that many if it is used twice.
LONG, LONG_IF_SHARED = 100, 24

COMPARISON, OR, XOR, AND, SHIFT, SUM, PRODUCT, PREFIX, ATOM = range(9)
_INFIX = {
    **{"lt": ("<", COMPARISON), "le": ("<=", COMPARISON)},
    **{"eq": ("==", COMPARISON), "ne": ("!=", COMPARISON)},
    **{"or": ("|", OR), "xor": ("^", XOR), "and": ("&", AND)},
    **{"shl": ("<<", SHIFT), "shr": (">>", SHIFT), "add": ("+", SUM), "sub": ("-", SUM)},
    **{"mul": ("*", PRODUCT), "div": ("/", PRODUCT)},
    **{"floordiv": ("//", PRODUCT), "mod": ("%", PRODUCT)},
}
_PREFIX = {"neg": "-", "not": "~"}
_CALLED = {"lesser": "min", "greater": "max", "select": "where", "rarely": "where"}
_CALLED |= {"floored_quotient": "floor_divide", "floored_rest": "remainder"}


class Text(NamedTuple):
    text: str
    binding: int = ATOM

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Row(NamedTuple):
    """A line of a listing, with the user's file and line that it comes from."""

    text: str
    line: str = ""

    def indented(self, depth: int = 1) -> Row:
        return self._replace(text="  " * depth + self.text)


class Formulas:
    """`element` gives the name and the indices that a read is shown with.

    `variables` has the nodes that are values of the user's variables, with their stages.
    """

    def __init__(
        self,
        element: Callable[[Read], tuple[str, Sequence[Poly]] | Const],
        variables: Mapping[Node, Stage],
        taken: Collection[str],
    ) -> None:
        self._element, self._variables, self._taken = element, variables, set(taken)
        self._parts: dict[Node, tuple[str, Sequence[Node]]] = {}
        self.texts: dict[Node, Text] = {}

    def rows(self, roots: Sequence[Node]) -> list[Row]:
        """Give each of `roots` its text. The rows that are returned must come before those."""
        order = postorder(roots, lambda node: () if node in self.texts else self._split(node)[1])
        order = [node for node in order if node not in self.texts]
        uses, rows = Counter(part for node in order for part in self._split(node)[1]), []
        for node in order:
            text = self.texts[node] = self._text(node)
            stage, most = self._variables.get(node), LONG_IF_SHARED if uses[node] > 1 else LONG
            is_work = isinstance(node, Op | Call) and uses[node] > 0
            if (is_work and stage) or (len(text.text) > (most if is_work else LONG) and uses[node]):
                name = fresh_name((stage.label or stage.name) if stage else "t", self._taken)
                self._taken.add(name)
                rows.append(Row(f"{name} = {text.text}", stage.line if stage else ""))
                self.texts[node] = Text(name)
        return rows

    def _split(self, node: Node) -> tuple[str, Sequence[Node]]:
        """What it is shown as, and of what."""
        if node not in self._parts:
            found: tuple[str, Sequence[Node]] = getattr(node, "name", ""), node.args
            if isinstance(node, Read):
                shown = self._element(node)
                found = ("", [shown]) if isinstance(shown, Const) else shown
            elif isinstance(node, CheckedIndex):
                found = "", [node.value]
            elif isinstance(node, NonNegative):
                lesser, relation, greater = sides(node.poly)
                found = "lt" if relation == "<" else "le", [lesser, greater]
            elif isinstance(node, Call):
                found = node.function.__name__.lstrip("_"), node.args
            elif isinstance(node, Op) and node.name in (*CHOICES, "bitcast"):
                found = next(
                    ((name, of) for name, of, value in _idioms(node) if value is node), found
                )
            self._parts[node] = found
        return self._parts[node]

    def _text(self, node: Node) -> Text:
        name, parts = self._split(node)
        texts = [self.texts[part] for part in parts]
        listed = ", ".join(text.text for text in texts)
        match node:
            case Const():
                value = node.dtype.numpy.type(node.value) if node.dtype.is_float else node.value
                text = str(value).removesuffix(".0")
                return Text(text, PREFIX if text.startswith("-") else ATOM)
            case Var() | Temp():
                return Text(name)
            case Poly() if node.atom is None:
                binding = ATOM if len(node.terms) == 1 and node.terms[0][1] < 0 else PREFIX
                text = sum_text(node, lambda atom: self.texts[atom].at_least(binding))
                return Text(text, ATOM if text.isdecimal() else SUM)
            case Read() if name:
                return Text(f"{name}[{listed}]" if texts else name)
            case Poly() | Index() | CheckedIndex() | Read():
                return texts[0]
            case Op(name="cast" | "bitcast") if name == node.name:
                return Text(f"{node.dtype}{'_bits' * (name == 'bitcast')}({listed})")
            case Op() | IndexOp() | NonNegative() if name in _INFIX:
                sign, binding = _INFIX[name]
                left = texts[0].at_least(binding + (binding == COMPARISON))
                return Text(f"{left} {sign} {texts[1].at_least(binding + 1)}", binding)
            case Op() if name in _PREFIX:
                return Text(_PREFIX[name] + texts[0].at_least(ATOM), PREFIX)
        return Text(f"{_CALLED.get(name, name)}({listed})")


def _idioms(node: Op) -> Iterator[tuple[str, Sequence[Expr], Expr]]:
    """Functions that are written out in primitives, built again from what is near `node`.

    Nodes are interned, so the one that it came from gives that very node.
    """
    dtype, near = node.dtype, list[Expr]([node])
    if not (dtype.is_integer or dtype.is_float) or dtype.is_narrow:
        return
    for _ in range(4):
        inner = (arg for x in near if isinstance(x, Op) for arg in x.operands)
        near = list(dict.fromkeys([*near, *inner]))
    alike = [x for x in near[1:] if x.dtype == dtype][:6]
    yield from (("abs", [x], exact.absolute(x)) for x in alike)
    for pair in product(alike, repeat=2):
        yield "maximum", pair, exact.maximum(*pair)
        yield "minimum", pair, exact.minimum(*pair)
        if dtype.is_float:
            yield "copysign", pair, floats.copysign(*pair)
    for x in near if dtype.is_integer else ():
        if x.dtype.is_float:
            yield str(dtype), [x], exact.convert(x, dtype)
        elif isinstance(x, Op) and x.name == "div" and x.dtype == dtype:
            a, safe = x.operands  # which is the divisor, or else 1 where that would fault
            for b in (safe, *(safe.operands[2:] if isinstance(safe, Op) else ())):
                yield from zip(
                    ("floordiv", "mod"), [(a, b)] * 2, division.downward(a, b), strict=True
                )
