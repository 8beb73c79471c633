import json

import click
import pytest
from click.testing import CliRunner

from experiments.framework import Figure, Result, Run, estimate, experiment, ratio


@pytest.mark.parametrize(
    ("n", "interval"), [(1, (1, 1)), (3, (1, 3)), (8, (1, 8)), (9, (2, 8)), (20, (6, 15))]
)
def test_interval_is_the_sign_test_s(n, interval):
    assert estimate(range(1, n + 1))[1:] == interval


def test_ratio_pairs_rounds():
    samples = [
        {"round": r, "setup": setup, "t": drift * cost}
        for r, drift in enumerate([1, 10, 100])
        for setup, cost in [("a", 1), ("b", 4)]
    ]
    assert ratio(samples, "t", {"setup": "a"}, {"setup": "b"}) == (0.25, 0.25, 0.25)


def test_rounds_rotate():
    assert "".join(item for _, item in Run("x").rounds("abc")) == "abcbcacab"


@experiment("A <b> title")
@click.option("--wrong", is_flag=True)
def toy(run, wrong):
    """The method."""
    samples = [{"round": r, "setup": s, "case": 1, "t": r + 1} for r, s in run.rounds("ab")]
    return Result(
        samples,
        [Figure("Bars $x^$", "t", "s"), Figure("Lines", "t", "s", line=True, log_y=True)],
        {"t": estimate(s["t"] for s in samples)},
        failures=["a wrong verdict"] if wrong else [],
    )


def test_json_raw_data_and_report(tmp_path):
    done = CliRunner().invoke(toy, ["--json", "--output", tmp_path], catch_exceptions=False)
    record = json.loads(done.stdout)
    assert (record["t"], record["t_interval"], len(record["samples"])) == (2, [1, 3], 6)
    assert json.loads(next(tmp_path.glob("*.json")).read_text()) == record
    page = (tmp_path / "report.html").read_text()
    assert "A &lt;b&gt; title" in page
    assert page.count('src="data:image/svg') == page.count("src=") == 2


def test_wrong_result_fails_the_command_but_is_reported(tmp_path):
    done = CliRunner().invoke(toy, ["--wrong", "--output", tmp_path], catch_exceptions=False)
    assert done.exit_code == 1
    assert "2 (1–3)" in done.stdout
    assert "a wrong verdict" in (tmp_path / "report.html").read_text()
