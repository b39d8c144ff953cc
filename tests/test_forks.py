"""A fork while another thread is in the middle of a build."""

import pytest

from tests.support import python

# `pause` holds the other thread at some point of its build, and the fork comes then.
RACE = """
import os, signal, sys, threading, time
inside, parent, results = threading.Event(), os.getpid(), []

def pause():
    if os.getpid() == parent and not inside.is_set():
        inside.set()
        time.sleep(1)

def pause_in(function):
    def profile(frame, event, _):
        if event == "call" and frame.f_code.co_qualname == function:
            pause()
    threading.setprofile(profile)

def build(n):
    x = cl.placeholder((cl.var("n"), 9))
    return cl.build([x], pe.reduce_sum(x[1:] * n))(np.ones((3, 9), "f4"))

def race(work=lambda: results.append(build(1)), in_child=lambda: sys.exit(int(build(2) != 36))):
    (thread := threading.Thread(target=work)).start()
    assert inside.wait(60)
    if (child := os.fork()) == 0:
        signal.alarm(30)
        in_child()
    thread.join(20)
    return child
"""
VERDICT = "\nprint(os.waitpid(child, 0)[1], *results)"


@pytest.fixture(autouse=True)
def _cold_and_quiet(tmp_path, monkeypatch):
    monkeypatch.setenv("CINNLITE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONWARNINGS", "ignore::DeprecationWarning")


@pytest.mark.parametrize(
    "function",
    [
        "schedule_automatically",  # within a cached_property
        "WeakValueDictionary.setdefault",  # under the lock of the nodes
        "_is_empty",  # under isl's
        "_get_default_tempdir",  # under tempfile's
    ],
)
def test_the_child_builds_although_a_lock_was_held(function):
    code = f"import tempfile\ntempfile.tempdir = None\npause_in({function!r})\nchild = race()"
    assert python(RACE + code + VERDICT) == "0 18.0"


@pytest.mark.parametrize("module", ["cinnlite.codegen.helpers", "islpy"])
def test_the_child_builds_although_an_import_had_begun(module):
    code = f"""
def profile(frame, event, _):
    if frame.f_globals.get("__name__") == {module!r}:
        pause()
threading.setprofile(profile)
child = race()
"""
    assert python(RACE + code + VERDICT) == "0 18.0"


def test_a_child_that_exits_leaves_the_compilers_folder():
    code = "pause_in('Popen.__init__')\nchild = race(in_child=sys.exit)"
    assert python(RACE + code + VERDICT) == "0 18.0"


def test_a_child_that_lives_on_does_not_hold_up_the_compiler():
    code = """
pause_in("Popen._close_pipe_fds")
child = race(in_child=signal.pause)
print(*results)
os.kill(child, signal.SIGKILL)
"""
    assert python(RACE + code) == "18.0"


def test_the_child_calls_a_function_that_another_thread_was_tracing():
    code = """
@cl.jit
def increment(x):
    return x + 1
pause_in("increment")
def work():
    results.append(increment(np.ones(3))[0])
child = race(work, lambda: sys.exit(int(increment(np.ones(3))[0] != 2)))
"""
    assert python(RACE + code + VERDICT) == "0 2.0"
