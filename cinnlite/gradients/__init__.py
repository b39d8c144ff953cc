"""Reverse-mode differentiation, of the graph, before any memory is planned.

    rules.py -> expressions.py -> stages.py -> definitions.py               cl.gradient
                  shares.py ------^    `----> reversal.py -> functions.py   cl.grad

A *cotangent* is the derivative of the result by some value. That of a complex value has the
derivatives by its two parts as its own parts.
"""
