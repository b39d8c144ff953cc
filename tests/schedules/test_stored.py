import json
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe
from cinnlite.schedules.language.primitives import PRIMITIVES
from tests.inspection import steps_of

VERSION_1 = Path(__file__).with_name("version_1.json")


def define(scale=2, depth=40):
    a, b = cl.placeholder((cl.var("n"), depth), name="a"), cl.placeholder((depth, 21), name="b")
    c = pe.matmul(pe.multiply(a, scale, name="scaled"), b, name="c")
    return [a, b], pe.add(c[1:], c[:-1], name="d")


def every_primitive():
    s = cl.Schedule(*define())
    for name in ("slice", "slice_2"):
        s[name].compute_inline()
    strip, row = s["d"].split("i", 8)
    s["d"].parallel(strip)
    s["c"].compute_at("d", row)
    s["c"].store_root()
    s["c"].store_at("d", strip)
    s["scaled"].compute_root()
    s["scaled"].tile("i", "j", 2, 3)
    s["scaled"].serial(s["scaled"].fuse("io", "jo"))
    s["c"].cache_read("b", [1, 0, (1, 8)])
    s["c"].split("k", 4)
    partial = s[s["c"].rfactor("ko")]
    partial.compute_at("c", "i")
    partial.reorder("ki", "j")
    partial.unroll("ki")
    partial.vectorize("j", 2)
    partial.prefetch("scaled", row, 2)
    s["scaled"].cache_write()
    return s


def of_outputs():
    inputs, d = define()
    s = cl.Schedule(inputs, [d, pe.negative(d, name="e")])
    s["d"].compute_with("e", "i")
    s["e"].stream()
    return s


def of_folds():
    x = cl.placeholder((9, 40), name="x")
    s = cl.Schedule([x], [pe.reduce_sum(x, 0, name="a"), pe.reduce_sum(x * x, 0, name="b")])
    s[s["a"].fold_with("b")].subtotal()
    return s


def test_the_examples_use_every_primitive():
    saved = [json.loads(make().to_json()) for make in (every_primitive, of_outputs, of_folds)]
    assert {step[1] for each in saved for step in each["steps"]} == set(PRIMITIVES)


def test_the_steps_of_outputs_load():
    inputs, d = define()
    s = cl.Schedule.from_json(of_outputs().to_json(), inputs, [d, pe.negative(d, name="e")])
    assert steps_of(s) == steps_of(of_outputs())


def test_as_python_rebuilds_the_schedule():
    (a, b), d = define()
    namespace = {"cl": cl, "a": a, "b": b, "d": d}
    exec(every_primitive().as_python(), namespace)
    assert cl.build(namespace["s"]).source == cl.build(every_primitive()).source


def test_a_name_is_never_python():
    x = cl.placeholder(3, name="class")
    y = pe.negative(x, name="'); raise SystemExit #\n")
    s = cl.Schedule([x], [y])
    s[y].split("i", 2)
    namespace = {"cl": cl, "tensor": x, "____raise_SystemExit___": y}
    exec(s.as_python(), namespace)
    assert steps_of(namespace["s"]) == steps_of(s)


@pytest.mark.parametrize("make", [every_primitive, lambda: cl.auto_schedule(*define())])
def test_save_and_load(make, tmp_path):
    make().save(tmp_path / "s.json")
    assert (
        cl.build(cl.Schedule.load(str(tmp_path / "s.json"), *define())).source
        == cl.build(make()).source
    )
    assert [path.name for path in tmp_path.iterdir()] == ["s.json"]


def test_a_schedule_saved_in_format_1_still_loads(rng):
    s = cl.Schedule.load(VERSION_1, *define())
    assert s.as_python() == every_primitive().as_python()
    a, b = (rng.integers(-4, 5, shape).astype("float32") for shape in ((19, 40), (40, 21)))
    c = 2 * a @ b
    np.testing.assert_array_equal(cl.build(s)(a, b), c[1:] + c[:-1])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_other_editors_save_it(encoding, tmp_path):
    (tmp_path / "s.json").write_text(VERSION_1.read_text(), encoding, newline="\r\n")
    assert steps_of(cl.Schedule.load(tmp_path / "s.json", *define())) == steps_of(every_primitive())


@pytest.mark.parametrize(
    ("other", "words"),
    [({"depth": 41}, r"\(n, 40\).*\(n, 41\)"), ({"scale": 3}, "not defined alike")],
)
def test_a_schedule_for_another_definition_is_refused(other, words):
    with pytest.raises(cl.ScheduleError, match=f"another definition.*{words}"):
        cl.Schedule.from_json(every_primitive().to_json(), *define(**other))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 3}, "format version 3"),
        ({"format": None}, "something else"),
        ({"steps": None}, "lacks its steps"),
        ({"steps": [3]}, "step 1"),
        ({"steps": [["d", "__init__", 1, 2]]}, "one of"),
        ({"steps": [["d", "split", "i"]]}, "factor"),
        ({"steps": [["d", "split", "q", 2]]}, "'q' is not one of its loops"),
        ({"steps": [["d", "split", ["i"], {}]]}, "not one of its loops"),
        ({"steps": [["a", "split", "i", 2]]}, "is an input"),
        ({"steps": [["c", "cache_read", "b", [[], "x"]]]}, "layout"),
    ],
)
def test_a_damaged_schedule_is_refused(change, words):
    with pytest.raises(cl.ScheduleError, match=words):
        cl.Schedule.from_json(json.dumps(json.loads(VERSION_1.read_text()) | change), *define())


def test_files_that_cannot_be_read_or_written(tmp_path):
    for text in (VERSION_1.read_text()[:-20], "", b"\xff\xfe\xfd", "[" * 10**5):
        with pytest.raises(cl.ScheduleError, match="not JSON"):
            cl.Schedule.from_json(text, *define())
    with pytest.raises(cl.ScheduleError, match="no schedule can be read"):
        cl.Schedule.load(tmp_path / "absent.json", *define())
    with pytest.raises(cl.ScheduleError, match="cannot be saved"):
        every_primitive().save(tmp_path / "absent" / "s.json")


def test_a_schedule_that_names_64_bit_running_integers_still_loads(rng):
    x, k = cl.placeholder((30, 40), "uint8", name="x"), cl.reduce_axis(40, name="k")
    c = cl.compute(
        (30, 40),
        lambda i, j: x[i, j] + cl.sum(x[i, k], axis=k) + cl.argmax(x[i, k], axis=k),
        name="c",
    )
    s = cl.Schedule.load(VERSION_1.with_name("version_1_integers.json"), [x], [c])
    a = rng.integers(0, 256, (30, 40), "uint8")
    np.testing.assert_array_equal(cl.build(s)(a)[0], a + (a.sum(1) + a.argmax(1))[:, None])
