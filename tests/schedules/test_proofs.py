import re
from dataclasses import replace

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.schedules.language import plan
from cinnlite.schedules.placement import regions
from cinnlite.schedules.placement.audit import audit
from cinnlite.schedules.placement.regions import Interval, Placement
from tests.support import fenced

H, W = cl.var("h"), cl.var("w")
IMAGE = cl.placeholder((H, W), name="image")


def test_a_read_out_of_bounds_comes_with_a_true_example():
    smooth = cl.compute((H, W), lambda i, j: IMAGE[i + 2, j], name="smooth")
    with pytest.raises(
        cl.BoundsError,
        match=r"test_proofs.py:\d+: 'smooth' reads image\[i \+ 2, j\] outside shape \(h, w\)",
    ) as caught:
        cl.build([IMAGE], smooth)
    at = {name: int(value) for name, value in re.findall(r"(\w) = (\d+)", str(caught.value))}
    assert at["i"] < at["h"] <= at["i"] + 2 and at["j"] < at["w"]
    assert "cl.select" in str(caught.value)


@pytest.mark.parametrize(
    "body",
    [
        lambda i, j: IMAGE[i - 1, j],
        lambda i, j: IMAGE[j, i],
        lambda i, j: cl.select(i > 0, IMAGE[i - 2, j], 0),
        lambda i, j: cl.select((i > 0) | (j > 0), IMAGE[i - 1, j], 0),
        lambda i, j: cl.select(IMAGE[i, j] > 0, IMAGE[i + 1, j], 0),
        lambda i, j: cl.select(i > 0, IMAGE[i - 1, j], 0) + IMAGE[i - 1, j],
        lambda i, j: cl.select((i > 0) & (IMAGE[i, j] > 0), 0, IMAGE[i - 1, j]),
        lambda i, j: cl.sum(IMAGE[i, j + (k := cl.reduce_axis(2))], axis=k),
    ],
)
def test_reads_that_can_fail_are_refused(body):
    with pytest.raises(cl.BoundsError, match="for example"):
        cl.build([IMAGE], cl.compute((H, W), body))


@pytest.mark.parametrize(
    ("body", "numpy"),
    [
        (
            lambda i, j: cl.select(i == 0, 0, IMAGE[i - 1, j]),
            lambda a: np.pad(a, [(1, 0), (0, 0)])[:-1],
        ),
        (
            lambda i, j: cl.select(~(j < 1) & (IMAGE[i, j] >= 0), IMAGE[i, j - 1], 0),
            lambda a: np.pad(a, [(0, 0), (1, 0)])[:, :-1],
        ),
        (lambda i, j: IMAGE[i, (j + 1) % W], lambda a: np.roll(a, -1, 1)),
        (lambda i, j: IMAGE[H - 1 - i, W - 1 - j], lambda a: a[::-1, ::-1]),
        (lambda i, j: IMAGE[i, j] - IMAGE[0, -1], lambda a: a - a[0, -1]),
    ],
)
def test_reads_that_cannot_fail_need_no_check(body, numpy):
    kernel, values = (
        cl.build([IMAGE], cl.compute((H, W), body)),
        np.arange(3 * 41, dtype="float32").reshape(3, 41),
    )
    assert not kernel._compilation.function.requirements
    for at_end in (False, True):
        assert kernel(fenced(values, at_end)).tolist() == numpy(values).tolist()


def test_a_flat_index_is_proved_by_intervals():
    flat = cl.placeholder(H * W)
    kernel = cl.build([flat, H, W], cl.compute((H, W), lambda i, j: flat[i * W + j]))
    assert cl.BoundsError not in [r.error for r in kernel._compilation.function.requirements]
    assert kernel(np.arange(6, dtype="float32"), 2, 3).tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("index", "enough"), [(lambda i: 3, 4), (lambda i: i * i, 17), (lambda i: i * W, 9)]
)
def test_what_depends_on_the_sizes_is_checked_before_anything_is_written(index, enough):
    x = cl.placeholder(H, name="x")
    kernel, out = (
        cl.build([x, W], cl.compute(5, lambda i: x[index(i)], name="y")),
        np.zeros(5, "float32"),
    )
    with pytest.raises(cl.BoundsError, match=rf"'y' reads x\[.*h = {enough - 1}"):
        kernel(fenced(np.ones(enough - 1, "float32")), 2, out=out)
    assert not out.any()
    assert kernel(fenced(np.ones(enough, "float32")), 2).tolist() == [1] * 5


def stencil():
    p = cl.compute((H, W), lambda i, j: IMAGE[i, j] * 2, name="p")
    s = cl.Schedule([IMAGE], cl.compute((H - 1, W), lambda i, j: p[i, j] + p[i + 1, j], name="c"))
    s[p].compute_at("c", s["c"].split("i", 4)[0])
    return s


def test_the_audit_finds_a_region_that_is_too_small(monkeypatch):
    region = Placement.region

    def shrunk(self, stage, outer):
        first, *rest = region(self, stage, outer)
        return (Interval(first.first, first.last - bool(outer)), *rest)

    monkeypatch.setattr(regions.Placement, "region", shrunk)
    with pytest.raises(cl.ScheduleError, match="'p' does not cover what 'c' reads"):
        cl.build(stencil())


@pytest.mark.parametrize(
    ("change", "words"), [(1, "writes an element twice"), (-1, "leaves out a point")]
)
def test_the_audit_finds_loops_that_overlap_or_fall_short(change, words, monkeypatch):
    unfold = plan.Plan.unfold

    def wrong(self, shape):
        unfolded = unfold(self, shape)
        return unfolded._replace(
            extents={k: n + change * (k.name == "ii") for k, n in unfolded.extents.items()}
        )

    schedule = stencil()
    monkeypatch.setattr(plan.Plan, "unfold", wrong)
    with pytest.raises(cl.ScheduleError, match=words):
        cl.build(schedule)


def test_the_audit_finds_a_race():
    schedule = stencil()
    schedule["c"].parallel("io")
    placement = Placement.of(schedule._states[0])
    audit(placement)
    stage, site = next(iter(placement.sites.items()))
    placement.sites[stage] = replace(site, point=(site.point[0] % 4, site.point[1]))
    with pytest.raises(cl.ScheduleError, match="writes an element twice"):
        audit(placement)
