import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

import cinnlite as cl
from cinnlite.commands import main
from tests.support import ROOT

MODEL = """\
import numpy as np
import cinnlite as cl
from cinnlite import vector

print("loading")
x = cl.placeholder((4, 8), name="x")
y = cl.pe.add(x, 1, name="y")
fixed = cl.build([x], y, name="fixed")
plain = cl.Schedule([x], y)
n = cl.var("n")
counting = cl.build([n], cl.compute(n, lambda i: i), name="counting")

def scaled(x, by=2.0):
    return {"y": x * by}

@cl.jit
def shift(u):
    u[1:] = u[:-1] + 1
    return u.sum()

@vector.jit
def bump(dst, amount):
    vector.adds(dst, dst, amount, count=8)

def broken(x):
    return x + undefined

def branching(x):
    return x[:2] if x[0] > 0 else -x

def unsteady(x):
    return x + np.random.default_rng().random()

if __name__ == "__main__":
    raise SystemExit("this is not for the command line")
"""


@pytest.fixture
def cinnlite(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with the model, and gives its status, output and errors."""
    (tmp_path / "m.py").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "argv", sys.argv[:])

    def run(command):
        try:
            status = main(shlex.split(command))
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


def output(result):
    status, out, errors = result
    assert status == 0, errors
    return out


def test_arguments_as_people_type_them(cinnlite, tmp_path):
    np.save("a=b [1.npy", np.ones((4, 8), ">f4", order="F"))
    (tmp_path / "a=b [1.npy").with_name("UP.NPY").write_bytes(
        (tmp_path / "a=b [1.npy").read_bytes()
    )
    windows = b"\xef\xbb\xbf" + MODEL.replace("\n", "\r\n").encode()
    (tmp_path / "my: model.PY").write_bytes(windows)
    expected = output(cinnlite("emit m.py:scaled float32[4,8]"))
    assert expected == cl.jit(_named("scaled")).kernel(np.ones((4, 8), "float32")).source
    for words in [
        "m.py:scaled 'Float32 [ 4, 8, ]' 0.5",
        "m.py:scaled float32[4, 8] --target HOST -1e-3",
        "m.py:scaled 'a=b [1.npy' 'by = 3.0'",
        "'~/my: model.PY: scaled' x=~/UP.NPY",
    ]:
        assert output(cinnlite(f"emit {words}")) == expected


def _named(name):
    def function(x, by=2.0):
        return {"y": x * by}

    function.__name__ = name
    return function


@pytest.mark.parametrize(
    ("name", "arguments"), [("fixed", ""), ("shift", "int32[9]"), ("bump", "float32[8] 1.5")]
)
def test_emit_exports_for_another_target(name, arguments, cinnlite, tmp_path):
    printed = output(cinnlite(f"emit m.py:{name} {arguments} --target avx512 --out '~/my c'"))
    assert printed.splitlines() == [str(tmp_path / "my c" / f"{name}.{end}") for end in "ch"]
    assert "avx512" in (tmp_path / "my c" / f"{name}.c").read_text()


def test_explain_keeps_a_schedule_by_hand(cinnlite):
    text = output(cinnlite("explain m.py:plain --target portable"))
    assert text.startswith("plain(x) for portable") and "no loop is vectorized" in text


@pytest.mark.parametrize(
    ("words", "peers"),
    [
        ("fixed", []),
        ("counting 9", []),
        ("bump float32[8] amount=1.5", []),
        ("scaled float32[4,8] by=0.5", ["numpy"]),
        ("scaled float32[4,8] --alone", []),
        ("shift int32[9]", ["numpy"]),
    ],
)
def test_bench_prints_only_json(words, peers, cinnlite):
    facts = json.loads(output(cinnlite(f"bench --json --seconds 0.001 m.py:{words}")))
    assert facts["name"] == words.split()[0] and facts["threads"] == cl.get_num_threads()
    assert list(facts["seconds"]) == ["cinnlite", *peers] and min(facts["seconds"].values()) > 0


def test_tune_saves_a_schedule_that_loads(cinnlite):
    text = output(cinnlite("tune m.py:fixed --seconds 0.01 --out s.json"))
    x = cl.placeholder((4, 8), name="x")
    assert cl.Schedule.load("s.json", [x], cl.pe.add(x, 1, name="y")).as_python() == text
    assert "cl.Schedule([n], " in output(cinnlite("tune m.py:counting 9 --seconds 0"))


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("", 2, "required: COMMAND"),
        ("info more", 2, "unrecognized arguments: more"),
        ("bench m.py:fixed --jsn", 2, "unrecognized arguments: --jsn"),
        ("bench m.py:fixed --seconds nan", 2, "takes a number from 0 up"),
        ("emit absent.py:f", 2, "absent.py cannot be read: No such file"),
        ("emit m.py", 2, "give m.py:name. It has fixed, plain, counting, scaled, shift"),
        ("emit m.py:Fixed", 2, "m.py has no 'Fixed'. It has fixed"),
        ("emit m.py:y", 2, "'y' (Tensor) is not a kernel"),
        ("emit m.py:scaled float32[4x8]", 2, "a shape is whole numbers"),
        ("emit m.py:scaled float32[4,8", 2, "is not an array such as"),
        ("emit m.py:scaled flat32[4]", 2, "cinnlite: 'flat32' is not a dtype"),
        ("emit m.py:scaled float32[4] 0,5", 2, "'0,5' is not an array"),
        ("emit m.py:scaled absent.npy", 2, "absent.npy cannot be read"),
        ("emit m.py:scaled text.npy", 2, "text.npy is not an array of numbers"),
        ("emit m.py:scaled objects.npy", 2, "objects.npy is not an array of numbers"),
        ("bench m.py:counting", 2, "has symbolic sizes"),
        ("bench m.py:fixed x=float32[4,8]", 2, "by position"),
        ("tune m.py:fixed --out absent/s.json", 2, "there is no folder absent"),
        ("emit m.py:scaled", 1, "cinnlite: scaled(): missing a required"),
        ("bench m.py:scaled float32[99999999999,99999999999]", 1, "cannot be made"),
        ("bench m.py:fixed float32[8,4]", 1, "'x' has shape (8, 4), and must have (4, 8)"),
        ("bench m.py:unsteady float64[2]", 1, "If that is only rounding, use --alone."),
        ("emit m.py:broken float32[4]", 1, "m.py:26: NameError: name 'undefined'"),
        ("emit m.py:branching float32[4]", 1, "m.py:29: "),
        ("emit m.py:fixed --out m.py", 1, "cannot be exported"),
        ("emit text.npy:f", 1, "text.npy:1: SyntaxError"),
    ],
)
def test_mistakes(command, status, message, cinnlite, tmp_path):
    (tmp_path / "text.npy").write_text("1 2 3\n")
    np.save("objects.npy", np.array([None]))
    got, out, errors = cinnlite(command)
    assert (got, out) == (status, "") and message in errors


def test_the_cache_is_shown_and_cleared(cinnlite, tmp_path, monkeypatch):
    output(cinnlite("info"))
    monkeypatch.setenv("CINNLITE_CACHE_DIR", "~")
    cl.runtime.cache.fetch("key", lambda: bytes(500_000))
    assert output(cinnlite("cache")) == f"{tmp_path}: 1 file, 0.5 MB of at most 256 MB\n"
    assert "0 files" in output(cinnlite("cache Clear"))
    assert [path.name for path in tmp_path.iterdir()] == ["m.py"]


def test_info_reports_a_missing_compiler(cinnlite, monkeypatch):
    monkeypatch.setenv("CC", "absent-cc")
    status, out, errors = cinnlite("info")
    assert status == 1 and "threads" in out and "no C compiler 'absent-cc'" in errors


def test_the_manuals_commands(cinnlite, tmp_path):
    text = (ROOT / "docs/commands.md").read_text()
    (tmp_path / "model.py").write_text(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[0])
    commands = re.findall(r"^cinnlite (.*?)(?: +#.*)?$", text, re.MULTILINE)
    assert len(commands) == 6
    for command in commands:
        assert output(cinnlite(re.sub(r"--seconds \S+", "--seconds 0", command)))


def test_as_a_module_into_a_closed_pipe():
    command = [sys.executable, "-m", "cinnlite", "cache"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b"" and process.wait() == 141


@pytest.mark.parametrize("subject", ["m.py:shift int32[9]", "m.py:bump float32[8] 1.5"])
def test_every_kernel_is_explained_and_tuned(subject, cinnlite, tmp_path, monkeypatch):
    monkeypatch.setenv("CINNLITE_TUNING_DIR", str(tmp_path / "records"))
    assert cinnlite(f"explain {subject}")[0] == 0
    assert cinnlite(f"tune {subject} --seconds 0.1 --out s.json")[0] == 0
    assert json.loads((tmp_path / "s.json").read_text())["version"] == 2
