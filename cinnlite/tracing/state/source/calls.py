"""Rewriting calls, which a stand-in may not see: `__float__` must give a real float.

float(t)    ->    hooks.callee(float)(t)
"""

from __future__ import annotations

import ast

#: The global name under which rewritten code finds the trace.
HOOKS = "__cinnlite__"


def hook(name: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(HOOKS, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(function, list(arguments), []), at)


class CallRewriter(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = hook("callee", node.func, node.func)
        return node
