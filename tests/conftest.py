import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.support import RUNNABLE

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

#: These import torch or Dask, so they are long, and the quick suite must not even collect them.
HEAVY_FILES = {
    Path(__file__).parent / name
    for name in ("pe/test_nn.py", "test_dask.py", "test_minilm.py", "vector/test_jit.py")
}


def pytest_ignore_collect(collection_path, config):
    return (collection_path in HEAVY_FILES and config.option.markexpr == "not long") or None


@pytest.hookimpl(tryfirst=True)  # before `-m` reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        programs = {program for mark in item.iter_markers("needs") for program in mark.args}
        if missing := sorted(program for program in programs if not shutil.which(program)):
            item.add_marker(pytest.mark.skip(reason=f"needs {', '.join(missing)}"))
        is_wide = hasattr(item, "callspec") and item.callspec.params.get("target") == "wide"
        if programs - {"gcc"} or is_wide or item.path in HEAVY_FILES:
            item.add_marker(pytest.mark.long)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own  # the workers share one cache
    os.environ["CINNLITE_CACHE_DIR"] = str(run / "cache")
    os.environ["CINNLITE_TUNING_DIR"] = str(tmp_path_factory.mktemp("tuning"))


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(params=RUNNABLE)
def target(request, monkeypatch):
    """Each target that this machine can run. The cases for `wide` are long."""
    if request.param == "wide" and "CC" not in os.environ:  # it compiles slowly, and no user has it
        monkeypatch.setenv("CC", "cc -Og")
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
