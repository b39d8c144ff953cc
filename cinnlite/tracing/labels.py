"""Labels: the user's variable that an operation's result is stored to, or that it writes to.

    p = 1 / (1 + np.exp(-z))        the stage of the division gets the label "p"

The running instruction has the position of an expression, and the source shows what becomes of it.
"""

from __future__ import annotations

import ast
import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any
from warnings import catch_warnings

from cinnlite.errors import LIBRARY_FRAME
from cinnlite.ir.control import Result
from cinnlite.ir.graph import Read, Stage
from cinnlite.ir.update import Entry, Update, needs
from cinnlite.lang.tensor import Scalar, Tensor
from cinnlite.tracing.state import source

_RETURNED, _INDEXED = "return", "[]"  # which are no variable's name, nor its end


def labelled(result: Any, operands: Sequence[Any]) -> Any:
    """`result`, of the operation that has just ended. With none, it wrote to its first operand."""
    stage = _stage_of(operands[0] if result is None else result)
    if stage and not stage.label:
        name = (isinstance(stage, Update) and stage.old.label) or _variable()
        if name.endswith(_INDEXED):  # an element that is on its way to an array is not that array
            name = name.removesuffix(_INDEXED) * isinstance(stage, Update)
        while (
            name and not stage.label and (stage.body or isinstance(stage, Update | Entry | Result))
        ):
            object.__setattr__(stage, "label", name)
            stage = (
                stage if stage.body or isinstance(stage, Result) else needs(stage)[0]
            )  # whose memory it has taken over
    return result


def _stage_of(value: Any) -> Stage | None:
    """What a stand-in holds, unless that is in an argument, which has its name. Nothing is made."""
    slots = getattr(type(value), "__slots__", ())
    if "_traced" in slots:
        return _stage_of(value._traced)
    held: Any = value._held if "_held" in slots else None
    if isinstance(held, Scalar) and isinstance(held._expr, Read):
        return held._expr.stage if held._expr.stage.name == "number" else None
    if (memory := getattr(held, "memory", None)) is not None:
        is_all = getattr(held, "is_whole", False) or isinstance(memory.tensor._stage, Update)
        held = memory.tensor if is_all and not memory.is_argument else None
    return held._stage if isinstance(held, Tensor) else None


def _variable() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_globals.get(LIBRARY_FRAME) is False:
            names = _targets(frame.f_code, frame.f_code.co_filename)
            if (name := names.get(frame.f_lasti, "")) != _RETURNED:
                return name
        frame = frame.f_back
    return ""


@lru_cache(maxsize=256)
def _targets(code: CodeType, file: str) -> dict[int, str]:
    """By the offset of an instruction, the variable that its result goes to."""
    text = "".join(linecache.getlines(file)) or source.CARRIED.get(file, "")
    last = max(line or 0 for _, _, line in code.co_lines())
    names = {
        (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset): name
        for statement in _statements(text)
        if statement.lineno <= last and code.co_firstlineno <= statement.end_lineno
        for inner in ast.walk(statement)
        for node, name in _stores(inner)
    }
    found = enumerate(code.co_positions())
    return {2 * n: names[position] for n, position in found if position in names}


@lru_cache(maxsize=16)
def _statements(text: str) -> list[Any]:
    with suppress(SyntaxError, ValueError, RecursionError), catch_warnings(action="ignore"):
        return ast.parse(text).body
    return []


def _stores(node: ast.AST) -> Iterator[tuple[Any, str]]:
    match node:
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
            yield from _paired(target, value)
        case ast.NamedExpr(target, value):
            yield value, _name(target)
        case ast.AugAssign(target):
            yield node, _name(target)
        case ast.Subscript(ctx=ast.Store()):
            yield node, _name(node)
        case ast.Return(ast.expr() as value) | ast.Lambda(_, value):
            yield value, _RETURNED


def _paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[Any, str]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for pair in zip(target.elts, value.elts, strict=False):
            yield from _paired(*pair)
    elif not isinstance(target, ast.Subscript):
        yield value, _name(target)


def _name(target: ast.expr) -> str:
    if isinstance(target, ast.Subscript):
        return _name(target.value).removesuffix(_INDEXED) + _INDEXED
    return str(getattr(target, "id", None) or getattr(target, "attr", ""))
