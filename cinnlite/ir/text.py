"""The IR as text for people: in errors, in `print(schedule)` and in `explain()`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from cinnlite.ir.expr import CheckedIndex, Expr, NonNegative, Op, Temp, constant_value
from cinnlite.ir.index import IndexOp, Poly, Var
from cinnlite.ir.node import Node

_INFIX = {"floordiv": "//", "mod": "%", "and": "&", "or": "|"}


def sum_text(p: Poly, atom_text: Callable[[Node], str]) -> str:
    """`p` in the syntax that Python and C share, with what is added before what is taken away."""
    text = ""
    for monomial, coefficient in sorted(p.terms, key=lambda term: term[1] < 0):
        factors = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
        term = " * ".join(factors + [atom_text(atom) for atom in monomial])
        text += (" - " if coefficient < 0 else " + ") + term
    return "-" + text[3:] if text.startswith(" - ") else text[3:] or "0"


def sides(p: Poly) -> tuple[Poly, str, Poly]:
    """`p >= 0` as a comparison with no negative term on either side."""
    relation, p = ("<", p + 1) if p.offset < 0 else ("<=", p)
    greater = Poly(tuple(term for term in p.terms if term[1] > 0))
    return greater - p, relation, greater


def show(node: Node) -> str:
    """An index, or a condition on indices, as Python."""
    match node:
        case Var() | Temp():
            return node.name
        case Poly():
            return sum_text(node, _operand) if node.atom is None else show(node.atom)
        case IndexOp(name="min" | "max"):
            return f"{node.name}({show_all(node.operands)})"
        case CheckedIndex():
            return "<data>"
        case NonNegative():
            lesser, relation, greater = sides(node.poly)
            return f"{show(lesser)} {relation} {show(greater)}"
        case IndexOp() | Op() if node.name in _INFIX:
            return f" {_INFIX[node.name]} ".join(map(_operand, node.operands))
        case Expr() if constant_value(node) is not None:
            return str(constant_value(node))
    return "..."


def show_all(nodes: Iterable[Node]) -> str:
    return ", ".join(map(show, nodes))


def show_shape(shape: Sequence[Node]) -> str:
    return f"({show_all(shape)}{',' * (len(shape) == 1)})"


def _operand(node: Node) -> str:
    text = show(node)
    inner = node.atom if isinstance(node, Poly) else node
    is_call = isinstance(inner, IndexOp) and inner.name not in _INFIX
    return text if is_call or " " not in text else f"({text})"
