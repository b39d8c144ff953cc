"""What users see of a kernel: `explain()`, `profile()`, and the names in its C."""

import inspect
import re
from collections import defaultdict

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import vector
from cinnlite.ir.stmt import Run
from tests.inspection import statements_in
from tests.support import assert_same


def line_of(function, words):
    lines, first = inspect.getsourcelines(function)
    (number,) = (n for n, line in enumerate(lines, first) if words in line)
    return f"test_reports.py:{number}"


def run_the_listing(kernel, **arrays):
    """The loops of `explain()` as Python. Arrays that it does not get are dicts of zeros."""

    class Names(dict):
        def __missing__(self, name):
            known = {"range": range, "min": min, "max": max, "abs": abs, **FUNCTIONS}
            return known.get(name) or self.setdefault(name, defaultdict(float))

    listing = re.sub(r" +\S+\.py:\d+.*", "", kernel.explain().split("\n\n")[1])
    listing = re.sub(r"(parallel|unrolled|vector( x\d+)?) for", "for", listing).replace("'", "_")
    listing = re.sub(r"(allocate|prefetch|stream) .*", "pass", listing)
    exec(listing, {}, Names(arrays))


FUNCTIONS = {name: getattr(np, name) for name in ("exp", "sqrt", "where", "maximum", "minimum")}


def formulas(a, b, out):
    d = a[1:, ::-1] - (b[:-1] - a[:-1]) / (b[1:] * 3)
    e = np.where(d < -0.5, -d, np.exp(-(d * d)))
    out[1:, 2:] = np.minimum(np.abs(e - d), np.sqrt(e))[:, 1:-1]


def elimination(a, b, out):
    for k in range(39):
        out[k + 1 :, k] = a[k, k + 1 : 40] - b[39 - k, k] * out[k, k]
        out[k + 1 :, k + 1 :] -= np.outer(b[k + 1 :, k], out[k, k + 1 :])


@pytest.mark.parametrize("function", [formulas, elimination])
def test_the_listing_computes_what_the_function_does(function, rng):
    a, b, ours = rng.standard_normal((3, 40, 41))
    theirs = ours.copy()
    function(a, b, theirs)
    run_the_listing(cl.jit(function).kernel(a, b, ours), a=a, b=b, out=ours)
    np.testing.assert_allclose(ours, theirs, rtol=1e-14)


def test_a_huge_expression_is_shortened():
    x = y = cl.placeholder(64, name="x")
    for _ in range(40):
        y = y * y + y
    s = cl.Schedule([x], y)
    for stage in s.stages[:-1]:
        stage.compute_inline()
    assert len(str(s)) < 1500 and len(cl.build(s).explain()) < 2500


def test_a_loop_of_one_trip_is_only_in_the_schedule():
    x = cl.placeholder((1, 8), name="x")
    s = cl.Schedule([x], x + 1)
    assert "range(1)" in str(s) and "range(1)" not in cl.build(s).explain()


def test_the_stages_say_where_they_go_and_what_a_schedule_calls_them():
    def smooth(u):
        middle = u[2:] + u[:-2]
        u[1:-1] = middle
        doubled = u * 2
        return doubled

    kernel = cl.jit(smooth).kernel(np.ones(100))
    text = kernel.explain().partition("Stages:")[2].partition("\n\n")[0]
    places = ["a temporary", "an argument", "a result"]
    parts = re.split(r"step \d+:", text)[1:]
    for step, part, place in zip(kernel.schedule.steps, parts, places, strict=True):
        assert [other for other in places if other in part] == [place]
        for name in re.findall(r"'(\w+)' in a schedule", part):
            assert step[name].loops
    assert "doubled ('" in parts[-1]


class Walker:
    def __init__(self):
        self.places, self.rng, self.count = np.zeros(2000), np.random.default_rng(0), 0

    @cl.jit
    def walk(self, field, total):
        self.count += 1
        self.places += self.rng.standard_normal(2000)
        for _ in range(40):
            field[...] = np.sin(field) + np.cos(field)
            total[0] += field[3, 3]


def test_a_profile_has_the_lines_and_runs_of_each_step_and_changes_nothing():
    walker, field, total = Walker(), np.ones((100, 100)), np.zeros(2)
    profile = walker.walk.profile(field, total=total)
    heavy = max(profile.steps, key=lambda step: step.seconds)
    (light,) = (s for s in profile.steps if line_of(Walker, "total[0]") in s.lines)
    assert heavy.lines == (line_of(Walker, "np.sin"),) and heavy.runs == light.runs == 40
    assert 0 < light.seconds < heavy.seconds < profile.seconds
    assert "np.sin(field)" in repr(profile)
    assert (field == 1).all() and not (total.any() or walker.places.any() or walker.count)
    assert walker.rng.random() == np.random.default_rng(0).random()
    assert "clock" not in walker.walk.kernel(field, total).source


def test_a_profile_of_one_step():
    x, xs = cl.placeholder(cl.var("n")), np.zeros(16, "float32")
    bump = vector.jit(lambda dst, src: vector.adds(dst, src, 1.5, count=8))
    for profile in (cl.build([x], x * 2).profile(xs), bump.profile(xs[8:], xs)):
        assert [step.runs for step in profile.steps] == [1] and profile.seconds > 0
    assert not xs.any()
    with pytest.raises(cl.ArgumentError, match="takes 1 argument"):
        cl.build([x], x * 2).profile()


def plain(x):
    return np.exp(x) / np.exp(x).sum(axis=1)[:, None]


def test_labels_are_in_the_c_and_in_nothing_that_is_saved():
    def named(x):
        weights = np.exp(x)
        return weights / weights.sum(axis=1)[:, None]

    x = np.ones((50, 300))
    ours, theirs = (cl.jit(f).kernel(x) for f in (named, plain))
    assert "weights[" in ours.source and "weights" not in theirs.source
    assert ours.schedule.to_json() == theirs.schedule.to_json()


def test_any_variable_makes_a_label_and_like_steps_still_share_their_c(rng):
    def awkward(u):
        double = np.cumsum(u[0]) * u[1]
        u[2] = double[::-1]
        größe = np.cumsum(u[2]) * u[3]
        u[4] = größe[::-1]
        cinnlite_entry = np.cumsum(u[4]) * u[5]
        u[0] = cinnlite_entry[::-1]
        return double, größe, cinnlite_entry

    def same_name(u):
        kept = []
        v = np.cumsum(u[0]) * u[1]
        u[2], _ = v[::-1], kept.append(v)
        v = np.cumsum(u[2]) * u[3]
        u[4], _ = v[::-1], kept.append(v)
        v = np.cumsum(u[4]) * u[5]
        u[0] = v[::-1]
        return *kept, v

    ours = rng.integers(-9, 9, (6, 40))
    theirs, f = ours.copy(), cl.jit(awkward)
    for got, expected in zip((*f(ours), ours), (*awkward(theirs), theirs), strict=True):
        assert_same(got, expected)
    kernel = f.kernel(ours)
    steps = len(kernel.schedule.steps)
    assert steps == len(cl.jit(same_name).kernel(ours).schedule.steps)
    assert steps < len(statements_in(kernel, Run))
