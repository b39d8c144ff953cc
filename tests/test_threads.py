import os

import pytest

import cinnlite as cl
from cinnlite.runtime.threads import cpu_quota
from tests.support import python

UNSET = {"CINNLITE_NUM_THREADS": None, "OMP_NUM_THREADS": None}
KERNEL = """
import os
x = cl.placeholder(cl.var("n"))
f, ones = cl.build([x], pe.sqrt(x) + 1), np.ones(10**7, "float32")
def threads_started(values=ones):
    before = len(os.listdir("/proc/self/task"))
    assert (f(values) == 2).all()
    return len(os.listdir("/proc/self/task")) - before
"""
linux = pytest.mark.skipif(
    not hasattr(os, "sched_setaffinity"), reason="needs Linux's /proc and affinity"
)


@linux
def test_threads_start_only_when_the_work_pays_and_serve_every_kernel():
    code = (
        "print(threads_started(ones[:1000]), threads_started())\nf = cl.build([x], "
        "x + 1)\nprint(threads_started())"
    )
    assert python(KERNEL + code, CINNLITE_NUM_THREADS=" 3 ").split() == ["0", "2", "0"]


@linux
def test_a_child_of_fork_gets_threads_of_its_own():
    code = """
threads_started()
for _ in range(5):
    if (child := os.fork()) == 0:
        os._exit(threads_started())
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), threads_started())
"""
    assert (
        python(KERNEL + code, CINNLITE_NUM_THREADS=3, PYTHONWARNINGS="ignore").split()
        == ["2", "2"] * 5
    )


@linux
def test_a_fork_finds_one_thread_so_python_does_not_warn():
    code = """
threads_started()
cl.tune(f, ones[:9], seconds=0.01)
if (child := os.fork()) == 0:
    os._exit(0)
os.waitpid(child, 0)
print("\\nthreads:", len(os.listdir("/proc/self/task")))
"""
    printed = python(KERNEL + code, CINNLITE_NUM_THREADS=3, OPENBLAS_NUM_THREADS=1)
    assert printed.endswith("threads: 1") and "Warning" not in printed


def test_forks_while_another_thread_uses_the_pool():
    code = """
import threading
done, verdicts = threading.Event(), []
def call():
    while not done.is_set():
        verdicts.append((f(ones[:300_000]) == 2).all())
(thread := threading.Thread(target=call)).start()
for _ in range(40):
    if (child := os.fork()) == 0:
        os._exit(int((f(ones[:300_000]) != 2).any()))
    verdicts.append(os.waitpid(child, 0)[1] == 0)
done.set()
thread.join()
print(all(verdicts))
"""
    assert python(KERNEL + code, CINNLITE_NUM_THREADS=3, PYTHONWARNINGS="ignore") == "True"


@pytest.mark.long
def test_workers_flush_subnormals_only_while_the_caller_does():
    code = """
        import torch
        x = cl.placeholder(4_000_000)
        f, tiny = cl.build([x], pe.sqrt(x * 1e-20)), np.full(4_000_000, 1e-20, "f4")
        for flush in (True, False, True):
            assert torch.set_flush_denormal(flush)
            print({int(np.count_nonzero(f(tiny))) for _ in range(10)})
    """
    assert python(code, CINNLITE_NUM_THREADS=3).split() == ["{0}", "{4000000}", "{0}"]


@linux
def test_workers_round_as_the_caller_does():
    code = """
import ctypes, platform
f = cl.build([x], x / 3)
nearest = f(ones)[0]
toward_zero = {"x86_64": 0xC00, "aarch64": 0xC00000}[platform.machine()]
assert ctypes.CDLL("libm.so.6").fesetround(toward_zero) == 0
print(all((f(ones) < nearest).all() for _ in range(10)))
"""
    assert python(KERNEL + code, CINNLITE_NUM_THREADS=3) == "True"


@linux
def test_threadpoolctl_limits_the_pool_even_from_before_the_first_build():
    code = f"""
from threadpoolctl import threadpool_info, threadpool_limits
with threadpool_limits(1):
    exec({KERNEL!r})
    print(threads_started())
with threadpool_limits(2, user_api="cinnlite"):
    print(threads_started())
with threadpool_limits(1, user_api="blas"):
    print(threads_started())
cl.set_num_threads(7)
with threadpool_limits(1):
    pass
print(*[pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "cinnlite"])
"""
    assert python(code, CINNLITE_NUM_THREADS=5).split() == ["0", "1", "3", "7"]


@linux
def test_no_more_threads_than_the_affinity_allows():
    pinned = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
    assert (
        python(KERNEL + "print(threads_started())", *pinned, **UNSET | {"OMP_NUM_THREADS": 8})
        == "0"
    )


@pytest.mark.parametrize(
    ("ours", "omp", "count"), [("5", "1", "5"), (None, "1", "1"), ("", "1,4", "1")]
)
def test_the_environment_sets_the_count(ours, omp, count):
    assert (
        python("print(cl.get_num_threads())", CINNLITE_NUM_THREADS=ours, OMP_NUM_THREADS=omp)
        == count
    )


def test_bad_counts_are_refused():
    for bad in (0, -1, 1.5, "2", True, 10**6):
        with pytest.raises(cl.ArgumentError, match="number of threads"):
            cl.set_num_threads(bad)
    code = "try: cl.get_num_threads()\nexcept cl.Error as error: print(error)"
    assert "CINNLITE_NUM_THREADS" in python(code, CINNLITE_NUM_THREADS="many")


@pytest.mark.parametrize(
    ("membership", "files", "allowed"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "350000 100000"}, 3),
        ("0::/a", {"a/cpu.max": "5000 100000"}, 1),
        (
            "3:cpu,cpuacct:/a\n2:memory:/b",
            {"cpu/a/cpu.cfs_quota_us": "400000", "cpu/a/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 1024),
    ],
)
def test_cgroup_quotas(membership, files, allowed, tmp_path):
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == allowed


def test_the_quota_limits_the_count():
    code = "cl.runtime.threads.cpu_quota = lambda root: 1\nprint(cl.get_num_threads())"
    assert python(code, **UNSET) == "1"
