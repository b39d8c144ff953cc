import errno
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.codegen.toolchain import Compiler
from cinnlite.runtime import cache as store
from cinnlite.runtime import libraries
from cinnlite.tuning import records
from tests.support import finish, python, run, start_python

BUILD = """
import hashlib, sys
x = cl.placeholder((2 * cl.var("n") + 1, 100))
f = cl.build([x], x / pe.reduce_sum(x, 1, keepdims=True))
print(f(np.ones((3, 100), "float32")).sum().round())
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    add(0.5)  # the runtime is loaded by now, so it adds no entry
    monkeypatch.setenv("CINNLITE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def add(constant):
    return run(lambda x: x + constant, np.float32([-0.0]))[0]


def test_a_warm_start_compiles_nothing_and_imports_nothing_heavy(cache):
    names = ["sympy", "islpy", "pycparser", "cinnlite.schedules.language.state", "cinnlite.ir.stmt"]
    heavy = f"print([name for name in {names} if name in sys.modules])"
    assert python(BUILD) == "3.0"
    assert python("cl.codegen.toolchain.Compiler.compile = None" + BUILD + heavy).splitlines() == [
        "3.0",
        "[]",
    ]


def test_the_c_depends_on_the_definition_alone():
    digest = "print(hashlib.sha256(f.source.encode()).hexdigest())"
    other = "y = cl.placeholder((7, cl.var('n')))\ncl.build([y], pe.reduce_sum(y)).source"
    assert python(BUILD + digest, PYTHONHASHSEED=1) == python(
        other + BUILD + digest, PYTHONHASHSEED=2
    )


def test_eight_processes_on_an_empty_cache(cache):
    assert [finish(p) for p in [start_python(BUILD) for _ in range(8)]] == ["3.0"] * 8
    assert len(list(cache.iterdir())) == 2  # the kernel and the runtime


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:-1] + b"?"]
)
def test_a_damaged_entry_is_rebuilt(damage, cache):
    x = cl.placeholder(1)
    earlier = cl.build([x], x + 1)
    (entry,) = cache.iterdir()
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged)
    assert cl.build([x], x + 1)([1]) == earlier([1]) == 2
    assert entry.read_bytes() != damaged


def test_an_entry_under_another_name_is_not_used(cache):
    add(1), add(2)
    shutil.copy(*cache.iterdir())
    assert (add(1), add(2)) == (1, 2)


def test_a_full_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    monkeypatch.setenv("CINNLITE_CACHE_MB", " 1 ")
    cache.mkdir(0o700)
    (cache / ("0" * 64)).write_bytes(bytes(2_000_000))  # not an entry
    made = []
    for key in "abacab":
        for path in cache.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        store.fetch(key, lambda key=key: made.append(key) or bytes(400_000))
    assert made == ["a", "b", "c", "b"] and len(list(cache.iterdir())) == 3
    monkeypatch.setenv("CINNLITE_CACHE_MB", "1 GB")
    with pytest.raises(cl.ArgumentError, match="CINNLITE_CACHE_MB is a whole number"):
        add(1)


def test_a_cache_that_cannot_be_made(cache):
    cache.write_text("a file is in the way")
    assert add(1) == 1


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_cache(code, cache, monkeypatch):
    write = Path.write_bytes

    def failing(path, data):
        if cache in path.parents:
            write(path, data[:10])
            raise OSError(code, "no room")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", failing)
    assert add(1) == 1
    assert not list(cache.iterdir())


def test_what_differs_gets_an_entry_of_its_own(cache, monkeypatch):
    assert [np.signbit(add(zero)) for zero in (0.0, -0.0, 0.0)] == [False, True, False]
    assert len(list(cache.iterdir())) == 2
    monkeypatch.setenv("CC", f"{Compiler.find().command[0]} -g")
    add(0.0)
    monkeypatch.setattr(libraries, "cpu_features", lambda: frozenset(["another"]))
    add(0.0)
    assert len(list(cache.iterdir())) == 4


def test_the_runtime_is_compiled_again_for_another_processor(cache):
    code = """
        from cinnlite.runtime import libraries
        libraries.cpu_features = lambda: frozenset([{!r}])
        libraries.runtime()
    """
    for feature in ("avx2", "avx512f", "avx2"):
        python(code.format(feature))
    assert len(list(cache.iterdir())) == 2


@pytest.mark.parametrize("value", ["", "here", "./here", "~/here"])
def test_an_xdg_path_counts_only_if_it_is_absolute(value, tmp_path, monkeypatch):
    monkeypatch.delenv("CINNLITE_CACHE_DIR")
    monkeypatch.delenv("CINNLITE_TUNING_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    for chosen, cache, data in [(value, ".cache", ".local/share"), (tmp_path / "x", "x", "x")]:
        monkeypatch.setenv("XDG_CACHE_HOME", str(chosen))
        monkeypatch.setenv("XDG_DATA_HOME", str(chosen))
        assert store.directory() == tmp_path / cache / "cinnlite"
        assert records.directory() == tmp_path / data / "cinnlite/tuning"


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file to another user")
    os.chown(path, 12345, -1)


SHARING = {
    "group": lambda path: path.chmod(0o770),
    "everyone": lambda path: path.chmod(0o1707),
    "owner": give_away,
}


@pytest.mark.parametrize("way", SHARING)
def test_a_folder_that_others_can_write_to_is_not_used(way, cache):
    store.fetch("key", lambda: b"old")
    SHARING[way](cache)
    with pytest.warns(RuntimeWarning, match="other users can write"):
        assert store.fetch("key", lambda: b"new") == store.fetch("more", lambda: b"new") == b"new"
    assert len(list(cache.iterdir())) == 1


@pytest.mark.parametrize("way", SHARING)
def test_an_entry_that_others_could_write_to_is_replaced(way, cache):
    usual = os.umask(0)
    try:
        store.fetch("key", lambda: b"old")
        SHARING[way](*cache.iterdir())
        assert store.fetch("key", lambda: b"new") == store.fetch("key", lambda: b"newer") == b"new"
    finally:
        os.umask(usual)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc")
def test_a_temporary_folder_that_keeps_mapped_files_as_nfs_does(cache, tmp_path, monkeypatch):
    unlink, kept = os.unlink, []

    def silly_rename(path, *, dir_fd=None):
        whole = Path(os.readlink(f"/proc/self/fd/{dir_fd}") if dir_fd else "", path)
        if str(whole) in Path("/proc/self/maps").read_text():
            kept.append(whole.rename(whole.with_name(".nfs0001")))
        else:
            unlink(whole)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "unlink", silly_rename)
    assert add(1) == 1
    assert sorted(tmp_path.iterdir()) == [*kept, cache] and kept


def test_a_gcc_that_is_too_old(cache, monkeypatch):
    gcc = shutil.which("gcc") or pytest.skip("gcc is not installed")
    monkeypatch.setenv("CC", f"{gcc} -U__GNUC__ -D__GNUC__=9")
    with pytest.raises(cl.CompileError, match=r"too old: .* gcc 10 or later"):
        add(1)


def test_fast_math_gets_an_entry_of_its_own(cache):
    x = cl.placeholder(20)
    third = np.float32(1) / 3
    for definition in (([x], x / 3), (cl.Schedule([x], x / 3),)):
        assert cl.build(*definition)([5] * 20)[0] == np.float32(5) / 3 != 5 * third
        assert cl.build(*definition, fast_math=True)([5] * 20)[0] == 5 * third
    with pytest.raises(cl.ArgumentError, match="fast_math is True or False"):
        cl.build([x], x, fast_math="no")


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("PATH", "", "no C compiler on the PATH. Install gcc"),
        ("CC", "absent-cc", "no C compiler 'absent-cc'"),
        ("CC", "false", "failed"),
        ("CC", "true", "failed"),
        ("CC", "cc -Ofast", "would change results"),
        ("CC", "cc 'unclosed", "not a command"),
    ],
)
def test_a_missing_or_broken_compiler(variable, value, words, cache, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    monkeypatch.setenv(variable, value)
    with pytest.raises(cl.CompileError, match=words):
        add(1)


def test_a_long_program_is_compiled_in_parts(monkeypatch, tmp_path):
    def function(x):
        for n in range(1, 6):
            x[n:] = np.sqrt(x[n:]) + x[0] * n if n % 2 else np.sin(x[n:] * x[1])
            x[:, n] = x[:, : n + 1].sum(1) if n < 3 else x[:, n:].max(1)
        return x

    counts, compile_them = [], Compiler.compile
    monkeypatch.setattr(
        Compiler, "compile", lambda *a: counts.append(len(a[1])) or compile_them(*a)
    )
    monkeypatch.setattr("cinnlite.codegen.source.LEAST_UNIT", 1000)
    monkeypatch.setattr("cinnlite.driver.get_num_threads", lambda: 3)
    monkeypatch.setenv("CINNLITE_CACHE_DIR", str(tmp_path))
    x = np.random.default_rng(0).random((600, 600)) / 10
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(cl.jit(function)(x.copy()), function(x), 1e-9)
    assert max(counts) > 1
