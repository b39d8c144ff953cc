import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from cinnlite.ir import index
from cinnlite.ir.expr import nonnegative
from cinnlite.ir.index import Var, evaluate, lower, poly, upper
from cinnlite.schedules.analysis.facts import Facts

I, J, N = VARS = Var("i"), Var("j"), Var("n")  # noqa: E741
OPS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (operator.floordiv, lambda a, b: a // b if b else 0),
    (operator.mod, lambda a, b: a % b if b else 0),
    (index.minimum, min),
    (index.maximum, max),
]
trees = st.recursive(
    st.sampled_from(VARS) | st.integers(-9, 9),
    lambda inner: st.tuples(st.sampled_from(OPS), inner, inner | st.integers(-4, 8)),
    max_leaves=8,
)
points = st.fixed_dictionaries(dict.fromkeys(VARS, st.integers(0, 20)))


def as_poly(tree):
    return tree[0][0](as_poly(tree[1]), as_poly(tree[2])) if isinstance(tree, tuple) else poly(tree)


def in_python(tree, at):
    if isinstance(tree, tuple):
        return tree[0][1](in_python(tree[1], at), in_python(tree[2], at))
    return at.get(tree, tree)


@settings(max_examples=600)
@given(trees, points)
def test_the_canonical_form_keeps_pythons_value(tree, at):
    p = as_poly(tree)
    assert evaluate(p, at) == in_python(tree, at)
    assert not p.is_nonnegative or in_python(tree, at) >= 0


@settings(max_examples=300)
@given(trees, st.integers(1, 9))
def test_intervals_bound_every_iteration(tree, n):
    loops = [(I, poly(N)), (J, index.minimum(4, poly(N) - I))]
    values = [in_python(tree, {I: i, J: j, N: n}) for i in range(n) for j in range(min(4, n - i))]
    low, high = lower(as_poly(tree), loops), upper(as_poly(tree), loops)
    assert low is None or evaluate(low, {N: n}) <= min(values)
    assert high is None or evaluate(high, {N: n}) >= max(values)


@settings(max_examples=300)
@given(trees, st.integers(1, 9))
def test_simplifying_keeps_the_value_where_the_facts_hold(tree, n):
    facts = Facts().inside(I, poly(N)).inside(J, poly(4))
    simple, most = facts.simplify(as_poly(tree)), facts.greatest(as_poly(tree))
    for at in ({I: i, J: j, N: n} for i in range(n) for j in range(4)):
        assert evaluate(simple, at) == in_python(tree, at)
        assert most is None or in_python(tree, at) <= most


def test_equal_polynomials_are_one_object():
    i, n = poly(I), poly(N)
    assert (i + 1) * (n - 1) is i * n - i + n - 1
    assert (i * 8 + 3) // 8 is i
    assert index.maximum(index.maximum(n - 2, 0) - 2, 0) is index.maximum(n - 4, 0)


def test_facts_decide_what_the_form_cannot():
    facts = Facts([nonnegative(poly(N) - poly(I) * 8 - 8)]).inside(J, poly(8))
    assert facts.simplify(index.minimum(poly(N) - poly(I) * 8, 8)) is poly(8)
    assert facts.simplify((poly(I) * 8 + J) // 8) is poly(I)
    assert not facts.proves(poly(I) - J)


@settings(max_examples=200)
@given(trees, trees, points)
def test_long_division_loses_nothing(top, bottom, at):
    whole, rest = as_poly(top).divided(as_poly(bottom))
    assert evaluate(whole, at) * in_python(bottom, at) + evaluate(rest, at) == in_python(top, at)
    if as_poly(bottom).terms:
        assert (as_poly(top) * as_poly(bottom)).divided(as_poly(bottom))[1] is index.ZERO


@settings(max_examples=200)
@given(trees, st.integers(1, 6), st.sampled_from([1, -1]))
def test_multiplying_a_division_out_keeps_the_sign(tree, n, sign):
    margin = (poly(I) + J) // poly(N) * sign + as_poly(tree)
    new = Facts().inside(I, poly(N) * 3).without_quotients(margin, I)
    for at in ({I: i, J: j, N: n} for i in range(3 * n) for j in range(4)):
        assert (evaluate(new, at) >= 0) == (evaluate(margin, at) >= 0)


def test_facts_undo_a_division_by_a_size():
    i, j, n = map(poly, VARS)
    assert Facts().inside(J, n).simplify((i * n + j) // n + (i * n + j) % n) is i + j
    assert Facts().simplify(i * n // n) is not i  # n may be 0
    assert Facts().inside(J, i * n).is_positive(n)
    assert not Facts().inside(J, i * n + 1).is_positive(n)
