"""The examples, and every Python block of the manual, run."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import cinnlite as cl
from benchmarks import limits
from benchmarks.engines import with_cinnlite
from benchmarks.suites import WORKLOADS
from cinnlite.tuning.timing import check_agreement
from docs import emitters, levels
from examples.corners import detect
from tests.support import ROOT, assert_same, long, random_array


def run_example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.long
@pytest.mark.parametrize(("name", "steps"), [("matmul_tutorial.py", 6), ("blur_tutorial.py", 5)])
def test_tutorials_show_loops_and_a_time_for_each_step(name, steps):
    done = run_example(name, 101)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"for \w+ in range(?s:.*?)\n\d\. .*: [\d.]+ ms", done.stdout)) == steps


@pytest.mark.long
@pytest.mark.parametrize(("length", "tail"), [(10_003, 19), (64, 0), (0, 0)])
def test_the_tiled_operator_and_the_manuals_picture(length, tail):
    done = run_example("masked_tiles.py", length)
    assert f"a tail of {tail}," in done.stdout and "bit for bit" in done.stdout, done.stderr
    manual = (ROOT / "docs/vector.md").read_text()
    drawn, shown = (re.findall(r"[#.][#. ]{70}", text) for text in (done.stdout, manual))
    assert len(drawn) == 8 and drawn == shown


@pytest.mark.long  # the photograph is scikit-image's
def test_the_demo_on_its_photograph(tmp_path):
    done = run_example("corners.py", "--out", tmp_path)
    assert "1411x1411" in done.stdout and "bit for bit" in done.stdout, done.stderr
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".c", ".h", ".png"]


@pytest.mark.parametrize(
    ("name", "options", "picture", "size"),
    [
        ("ripples.py", ["--size", 40], "ripples.png", (40, 40)),
        ("mandelbrot.py", ["--size", 40], "mandelbrot.png", (60, 40)),
        long("equalize.py", [], "equalized.png", (2822, 1411)),
    ],
)
def test_the_programs_that_draw(name, options, picture, size, tmp_path):
    done = run_example(name, *options, "--out", tmp_path)
    assert "bit for bit" in done.stdout, done.stderr
    drawn = Image.open(tmp_path / picture)
    assert drawn.size == size and np.asarray(drawn).std() > 10


@pytest.mark.long
@pytest.mark.parametrize("mode", ["L", "RGBA", "P", "I;16"])
def test_the_demo_finds_the_corners_of_a_square(mode, tmp_path):
    square = np.pad(np.full((20, 20), 200, "uint8"), 23)
    picture = Image.fromarray(square * np.uint16(257) if mode == "I;16" else square).convert(mode)
    picture.save(tmp_path / "a square.PNG")
    assert run_example("corners.py", tmp_path / "a square.PNG", "--out", tmp_path).returncode == 0
    corners = np.argwhere(np.asarray(Image.open(tmp_path / "corners.png")) == 255)
    assert {tuple(point) for point in (corners / 20).round()} == {(1, 1), (1, 2), (2, 1), (2, 2)}


def test_the_demo_refuses_what_is_no_picture():
    done = run_example("corners.py", ROOT / "README.md")
    assert done.returncode == 1 and "cannot be read as a picture" in done.stderr


def test_one_demo_kernel_serves_every_size(rng, target):
    photo = cl.placeholder((cl.var("height"), cl.var("width"), 3), "uint8")
    kernel = cl.build([photo], detect(cl.pe, photo), target=target)
    for shape in [(0, 0), (1, 50), (6, 6), (7, 7), (8, 39), (71, 8), (150, 203)]:
        values = random_array(rng, (*shape, 3), "uint8")
        assert_same(kernel(values), detect(np, values))


@pytest.mark.long
@pytest.mark.parametrize("name", WORKLOADS)
def test_the_benchmarks_kernels_are_right(name):
    workload = WORKLOADS[name]
    arrays = workload.arrays(scale=0.1)
    expected = workload.function(np, *arrays)
    check_agreement(with_cinnlite(workload, arrays)(), expected, name, tolerance=1e-5)


@pytest.mark.parametrize("name", ["matmul", "softmax"])
def test_the_benchmarks_limits_can_be_measured(name):
    assert limits.least_seconds(name, 0.1) > 0


def test_the_page_of_emitters_is_current():
    assert emitters.page() == (ROOT / "docs/emitters.md").read_text()


def test_the_levels_in_the_architecture_are_current():
    assert levels.page() == levels.PAGE.read_text()


PAGES = ["README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [long(p) if p == "docs/dask.md" else p for p in PAGES])
def test_the_manual(page, tmp_path, monkeypatch):
    text = (ROOT / page).read_text()
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (ROOT / page).parent.joinpath(link).exists()
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "page.py"  # cl.jit reads a function's source
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)))
    exec(compile(script.read_text(), script, "exec"), {})
