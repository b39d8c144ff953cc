import os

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
    """Each target that this machine can run."""
    if request.param == "wide" and "CC" not in os.environ:  # it compiles slowly, and no user has it
        monkeypatch.setenv("CC", "cc -Og")
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)
