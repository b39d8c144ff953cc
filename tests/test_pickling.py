import copy
import pickle

import numpy as np
import pytest

import cinnlite as cl
from cinnlite import pe, pickling
from cinnlite.codegen.toolchain import Compiler
from cinnlite.lang.compute import as_program
from cinnlite.target import TARGETS
from tests.support import assert_same, python, random_array


def again(value):
    return pickle.loads(pickle.dumps(value))


def test_a_kernel_comes_back_with_its_schedule_and_its_checks(rng, monkeypatch):
    x = cl.placeholder((cl.var("n"), cl.var()), name="x")
    ids = cl.placeholder(3, "int32", name="ids")
    y = pe.exp(pe.take(x, ids, axis=0), name="y")
    s = cl.Schedule([x, ids], [y, pe.reduce_max(x, 1)])
    s[y].vectorize(s[y].split(s[y].loops[1], 8)[1])
    f, xs = cl.build(s, name="picked"), random_array(rng, (5, 21))
    source = f.source
    monkeypatch.setattr(Compiler, "compile", None)  # it has the same key in the cache
    assert copy.copy(s)[y].loops == s[y].loops
    for g in (again(f), copy.deepcopy(f), cl.build(again(s), name="picked")):
        assert g.source == source and g.schedule.as_python() == s.as_python()
        for ours, theirs in zip(g(xs, [4, 0, -1]), f(xs, [4, 0, -1]), strict=True):
            assert_same(ours, theirs)
        with pytest.raises(cl.BoundsError, match=r"test_pickling\.py"):
            g(xs, [5, 0, 0])


def test_another_processor_compiles_for_itself(tmp_path):
    x = cl.placeholder(cl.var("n"))
    (tmp_path / "f").write_bytes(pickle.dumps(cl.build([x], x + 1)))
    code = f"""
    import pickle
    cl.target.cpu_features = frozenset
    f = pickle.load(open({str(tmp_path / "f")!r}, "rb"))
    print(f.explain().split()[2], f([1, 2]))
    """
    assert python(code) == "portable [2. 3.]"
    assert pickling.loads(pickling.dumps(TARGETS["portable"])) == TARGETS["portable"]


@pytest.mark.long
def test_a_long_chain_is_interned_again():
    y = x = cl.placeholder(cl.var("n"))
    for _ in range(5000):
        y = y + x
    z = cl.compute(x.shape, lambda i: y[i] + pe.exp(x[i], library="mkl"))
    definition = as_program([x], z).interface
    loaded = pickling.loads(pickling.dumps(definition))
    assert loaded.fingerprint == definition.fingerprint
    assert loaded.inputs[0].shape[0] is definition.inputs[0].shape[0]
    stage = loaded.stages[1]
    assert stage.body[0] is loaded.stages[0].read(stage.axes) + loaded.inputs[0].read(stage.axes)


def test_the_kernel_of_a_jitted_function():
    xs, weights = np.arange(4.0), np.array([1.0, 2, 3, 5])
    assert_same(again(cl.jit(lambda x: x * weights).kernel(xs))(xs), xs * weights)


def test_a_kernel_that_writes():
    @cl.jit
    def shift(u):
        u[1:] = u[:-1]

    u = np.arange(4)
    again(shift.kernel(u))(u)
    assert u.tolist() == [0, 0, 1, 2]


def test_another_version_is_refused(monkeypatch):
    data = pickling.dumps(1)
    monkeypatch.setattr(pickling, "source_hash", lambda: "0" * 64)
    with pytest.raises(cl.Error, match="another version"):
        pickling.loads(data)
