import pytest

from tests.fuzz.irregular import PROGRAMS, trial


@pytest.mark.parametrize("seed", range(len(PROGRAMS)))
def test_no_schedule_changes_a_scatter_a_scan_or_a_range(seed):
    trial(seed)
