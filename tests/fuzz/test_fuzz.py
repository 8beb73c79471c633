import pytest

from tests.fuzz import runner

N_RUNS = 3000


@pytest.mark.parametrize("target", runner.TARGETS)
def test_a_short_run(target, tmp_path):
    assert runner.fuzz(target, tmp_path, "-seed=1", f"-runs={N_RUNS}") >= N_RUNS
