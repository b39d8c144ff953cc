"""Signals while a kernel runs. Each test has a process of its own, which signals itself."""

import textwrap

import numpy as np

import cinnlite as cl
from tests.support import python

PROGRAMS = """
def endless(x):
    while x[0] >= 0:
        x[1] += 1

def counted(x):
    for i in range(int(x[0])):
        x[1] = (x[1] * 3 + i) % 1000 + 1

def nested(x):
    for i in range(int(x[0])):
        for j in range(int(x[2])):
            x[1] = (x[1] * 3 + j) % 1000 + 1

def heavy(x):
    a = np.ones((300, 300)) * x[2]
    while x[0] >= 0:
        a = np.tanh(a @ a)
        x[1] = a[7, 7] + 1

def summed(x):
    s = 0.0
    for i in range(int(x[0])):
        s += np.sin(i * x[2])
    x[1] = s

def product(x):
    i = np.arange(10**5) * x[2]
    if x[0] > 0:
        x[1] = np.sin(i[:, None] * i).max(axis=1).sum()

def last_trip(x):
    y = np.zeros(5000)
    for i in range(5000):
        v = x[0] * (i == 4999) + 1
        while v > 2:
            v += 1
        y[i] = v
    x[1] = y[0] - 1

def storing(x, state):
    while x[0] >= 0:
        x[1] += 1
    state["ended"] = True
"""
PRELUDE = f"""
import signal, threading
from tests.support import define

def jitted(name):
    return cl.jit(define({PROGRAMS!r}, name, np=np))

def send():
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)  # of processor time, so the kernel has started

def interrupt(function, *arguments, expected=KeyboardInterrupt):
    try:
        send()
        function(*arguments)
    except expected as error:
        return error
    raise AssertionError("it has ended")

signal.signal(SIGNAL := signal.SIGVTALRM, signal.default_int_handler)  # which Ctrl-C has
"""


def run(code):
    python(PRELUDE + textwrap.dedent(code), CINNLITE_NUM_THREADS=2)


def test_ctrl_c_stops_a_checked_call_and_a_replayed_one():
    run("""
        for name in ("endless", "counted", "nested", "heavy", "summed", "product", "last_trip"):
            f = jitted(name)
            f.kernel(np.zeros(3))
            for _ in range(2):
                interrupt(f, np.array([1e13, 0, 3]))
                f(x := np.array([-1.0, 0, 3]))
                assert x[1] == 0
        """)


def test_the_pool_works_afterwards():
    run("""
        f, a = jitted("product"), np.ones((500, 500))
        f(np.zeros(3))
        interrupt(f, np.ones(3))
        assert (cl.jit(lambda a: a @ a)(a) == 500).all()
        """)


def test_writes_are_copied_back_and_stores_are_not_made():
    run("""
        f, x, state = jitted("storing"), np.zeros(6), {"ended": False}
        f(np.full(6, -1.0)[::2], {"ended": False})
        interrupt(f, x[::2], state)
        assert x[2] > 0 and not state["ended"]
        """)


def test_a_handler_decides_what_happens():
    run("""
        f, x = jitted("endless"), np.zeros(2)
        f(x - 1)

        def fail(*_):
            raise IndexError("mine")

        signal.signal(SIGNAL, fail)
        assert interrupt(f, x, expected=IndexError).args == ("mine",)
        assert signal.getsignal(SIGNAL) is fail

        seen, x = [], np.zeros(2)

        def note(*_):
            seen.append(x[1])
            f(np.array([-1.0, 0]))
            if len(seen) == 2:
                raise KeyboardInterrupt
            send()

        signal.signal(SIGNAL, note)
        interrupt(f, x)
        assert len(seen) == 2
        """)


def test_only_the_main_thread_is_interrupted():
    run("""
        f, x = jitted("counted"), np.array([3e7, 0])
        other = threading.Thread(target=f, args=(x,))  # which is the first to load a kernel
        other.start()
        other.join()
        other = threading.Thread(target=f, args=(y := np.array([3e7, 0]),))
        other.start()
        interrupt(f, np.array([1e13, 0]))
        other.join()
        assert x[1] == y[1] != 0
        """)


def test_strips_run_every_trip_and_are_not_exported(tmp_path):
    def f(x):
        h = 0
        for i in range(x[0]):
            for j in range(3):
                if (i + j) % 5 == 0:
                    break
                h = (h * 3 + i) % 1000003
            else:
                continue
            if i >= x[1] >= 0:
                break
        return h

    jitted = cl.jit(f)
    for x in np.array([[-5, -1], [0, -1], [1, -1], [7001, -1], [7001, 40], [10**12, 70001]]):
        assert jitted(x) == f(x)
    assert "INTERRUPTED" in jitted.kernel(x).source
    for path in jitted.kernel(x).export(tmp_path):
        assert "INTERRUPTED" not in path.read_text() and "cinnlite_poll" not in path.read_text()


def test_a_short_loop_has_no_poll():
    def f(x):
        for i in range(1, len(x)):
            x[i] = x[i - 1] * x[i] + 1

    assert "INTERRUPTED" not in cl.jit(f).kernel(np.ones(1000)).source
