"""The examples that descend a gradient get to the bottom."""

import re
import subprocess
import sys

import pytest
from PIL import Image

from tests.support import ROOT


def run(folder, *command):
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.long
def test_the_fit_finds_the_true_rates(tmp_path):
    assert "fitted  [0.3 0.1 0.4]" in run(tmp_path, sys.executable, ROOT / "examples/fit.py")


@pytest.mark.long
def test_the_speed_of_waves_is_recovered(tmp_path):
    text = run(tmp_path, sys.executable, ROOT / "examples/sounding.py")
    assert int(re.search(r"(\d+)% of the error", text)[1]) < 20
    assert Image.open(tmp_path / "out/sounding.png").size == (576, 288)


@pytest.mark.needs("gcc")
def test_a_c_program_trains(tmp_path):
    run(tmp_path, sys.executable, ROOT / "examples/train.py")
    sources = ROOT / "examples/train.c", "out/loss_value_and_grad.c"
    run(tmp_path, "gcc", "-O2", "-Wall", "-Werror", "-Iout", *sources, "-lm", "-pthread")
    first, *_, last = map(float, re.findall(r"loss (\S+)", run(tmp_path, "./a.out")))
    assert last < 1e-3 < 0.1 < first
