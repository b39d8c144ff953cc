import pytest

from tests.fuzz.run import fuzz
from tests.support import long_except


@pytest.mark.long
def test_random_schedules_agree_with_numpy_and_most_steps_are_accepted():
    counts = [fuzz(seed, plain=True) for seed in range(20)]
    assert sum(c["accepted"] for c in counts) >= 0.8 * sum(c["tried"] for c in counts) > 0


@pytest.mark.parametrize("seed", [*long_except(range(35), range(20, 80)), 301252])
def test_a_random_schedule_agrees_with_numpy(seed):
    fuzz(seed)


@pytest.mark.parametrize("seed", [*long_except(range(120), range(100, 180)), 20689])
def test_the_automatic_schedule_agrees_with_numpy(seed):
    fuzz(seed, automatic=True)


@pytest.mark.parametrize("seed", [*long_except(range(6), range(24)), 410])
def test_reshapes_repeats_joins_and_pads_agree_with_numpy(seed):
    fuzz(seed, automatic=seed % 2, shaping=True)
