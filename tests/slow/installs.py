"""Installs of the last commit into clean environments, with no extras: `make test-install`."""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.support import ROOT


def run(*command, cwd):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    environment["CINNLITE_CACHE_DIR"] = str(cwd / "cache")
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readme_and_the_command_line(source, tmp_path):
    requirement = f"git+{ROOT.resolve().as_uri()}"
    if source == "wheel":
        run("git", "clone", ROOT, "clone", cwd=tmp_path)
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "./clone", cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    (work := tmp_path / "my work").mkdir()
    run(sys.executable, "-m", "venv", "clean", cwd=work)
    python, cinnlite = work / "clean/bin/python", work / "clean/bin/cinnlite"
    run(python, "-m", "pip", "install", requirement, cwd=work)

    where = "import cinnlite.schedules as s; print(s.__file__)"
    assert run(python, "-c", where, cwd=work).startswith(str(work))
    assert not re.search("^(dask|torch|scipy) ", run(python, "-m", "pip", "list", cwd=work), re.M)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (work / "readme.py").write_text("\n".join(blocks))
    run(python, "readme.py", cwd=work)

    (work / "model.py").write_text("def energy(x):\n    return (x * x).sum(axis=0)\n")
    subject = "model.py:energy", "float32[512,768]"
    assert "compiler" in run(cinnlite, "info", cwd=work)
    assert "vector" in run(cinnlite, "explain", *subject, cwd=work)
    run(cinnlite, "emit", *subject, "--out", "c", cwd=work)
    run("cc", "-c", "c/energy.c", cwd=work)
    assert json.loads(run(cinnlite, "bench", *subject, "--json", cwd=work))["seconds"]["numpy"] > 0
    assert "cl.Schedule" in run(cinnlite, "tune", *subject, "--seconds", "1", cwd=work)
    assert "0 files" in run(cinnlite, "cache", "clear", cwd=work)
