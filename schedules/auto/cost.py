"""How many vector instructions a body takes, and how many of them wait for one another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from cinnlite.ir.dtype import DType
from cinnlite.ir.expr import Call, Const, Expr, Op, Temp
from cinnlite.ir.node import Node
from cinnlite.ir.walk import usual_nodes

_UNUSUAL = {
    "div": 4,
    "sqrt": 4,
    "power": 30,
    **dict.fromkeys(["bitcast", "complex", "real", "imag"], 0),
}


def operations(body: Sequence[Node]) -> int:
    return sum(map(cost, usual_nodes(body)))


def cost(node: Node) -> int:
    if isinstance(node, Call):
        return _measure(node)[0]
    if not isinstance(node, Op):
        return 0
    return 12 if node.name == "div" and node.dtype.is_integer else _UNUSUAL.get(node.name, 1)


def longest_chain(body: Sequence[Node]) -> int:
    """How many of its operations must run one after another."""
    chain: dict[Node, int] = {}
    for node in usual_nodes(body):
        own = _measure(node)[1] if isinstance(node, Call) else cost(node)
        chain[node] = own + max((chain.get(arg, 0) for arg in node.args), default=0)
    return max(chain.values(), default=0)


def _measure(call: Call) -> tuple[int, int]:
    """The operations of a maths function, and its longest chain."""
    forms = (x if isinstance(x, Const) else x.dtype for x in call.operands)
    return _of_function(call.function, tuple(forms))


@lru_cache(1024)
def _of_function(
    function: Callable[..., Expr], forms: tuple[Const | DType, ...]
) -> tuple[int, int]:
    body = [function(*(x if isinstance(x, Const) else Temp(x, "x") for x in forms))]
    return operations(body), longest_chain(body)
