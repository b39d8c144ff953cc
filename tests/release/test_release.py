"""What the last release saved still loads and is used, and the code of its manual still runs."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.tuning import records
from tests.inspection import steps_of
from tests.release import cases

SAVED = Path(__file__).with_name("4c3c605")


def saved_steps(path):
    saved = json.loads(path.read_text())
    return saved.get("schedule", saved)["steps"]


def assert_close(got, expected):
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        got, expected = tuple(got.values()), tuple(expected.values())
    if not isinstance(expected, tuple):
        got, expected = [got], [expected]
    for ours, theirs in zip(got, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-6 * np.abs(theirs).max())


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a case's record where `cl.tune` looks, on the machine of its key. Returns its steps."""
    monkeypatch.setenv("CINNLITE_TUNING_DIR", str(tmp_path / "records"))
    monkeypatch.setattr(records, "cpu", lambda target: cases.CPU)
    monkeypatch.setattr(records, "get_num_threads", lambda: cases.THREADS)

    def install(name):
        (record,) = shutil.copytree(SAVED / "records" / name, tmp_path / "records").iterdir()
        return saved_steps(record)

    return install


@pytest.mark.parametrize("name", cases.SCHEDULES)
def test_a_schedule(name):
    inputs, outputs, arguments, reference = cases.SCHEDULES[name]()
    path = SAVED / "schedules" / f"{name}.json"
    kernel = cl.build(cl.Schedule.load(path, inputs, outputs))
    assert steps_of(kernel.schedule) == saved_steps(path)
    assert_close(kernel(*arguments), reference(*arguments))


@pytest.mark.parametrize("name", cases.TUNED)
def test_a_record_of_a_definition(name, install):
    define, options = cases.TUNED[name]
    inputs, outputs, arguments, reference = define()
    default, recorded = cl.build(inputs, outputs, **options), install(name)
    kernel = cl.build(cl.tune(default, *arguments, seconds=0), **options)
    assert steps_of(kernel.schedule) == recorded != steps_of(default.schedule)
    assert_close(kernel(*arguments), reference(*arguments))


@pytest.mark.parametrize("name", cases.JITTED)
def test_a_record_of_a_jitted_function(name, install):
    function, arguments, keywords, options = cases.JITTED[name]
    f, recorded = cl.jit(function, **options), install(name)
    default = f.kernel(*arguments, **keywords)
    assert steps_of(cl.tune(f, *arguments, **keywords, seconds=0)) == recorded
    kernel = f.kernel(*arguments, **keywords)
    assert steps_of(kernel.schedule) == recorded != steps_of(default.schedule)
    assert kernel is not default
    assert_close(f(*arguments, **keywords), function(*arguments, **keywords))


@pytest.mark.parametrize("name", cases.JITTED)
def test_a_schedule_of_a_jitted_function_fits_its_trace(name, install):
    install(name)
    function, arguments, keywords, options = cases.JITTED[name]
    traced = cl.tune(cl.jit(function, **options), *arguments, **keywords, seconds=0)
    definition, path = traced._states[0].definition, SAVED / "jit_schedules" / f"{name}.json"
    tensors = ([*map(cl.Tensor, stages)] for stages in (definition.inputs, definition.results))
    assert steps_of(cl.Schedule.load(path, *tensors)) == saved_steps(path)


def test_a_schedule_of_a_jitted_function_fits_the_same_emitters():
    x, path = cl.placeholder(cases.X.shape, name="x"), SAVED / "jit_schedules" / "energy.json"
    kernel = cl.build(cl.Schedule.load(path, [x], pe.reduce_sum(x * x, 0)))
    assert steps_of(kernel.schedule) == saved_steps(path)
    assert_close(kernel(cases.X), cases.energy(cases.X))


@pytest.mark.long
@pytest.mark.parametrize("page", sorted(path.name for path in SAVED.glob("manual/*.py")))
def test_the_manual(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CINNLITE_TUNING_DIR", str(tmp_path / "records"))
    runpy.run_path(str(SAVED / "manual" / page))
