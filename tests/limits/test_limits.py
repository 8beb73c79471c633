"""Each row of docs/limits.md, at its limit and just past it."""

import inspect

import pytest

from evs_tools.client import Rejected
from evs_tools.process import CommandError
from evs_tools.replay import Replay
from tests.controller.rig import make_rig
from tests.limits import patterns, queries, rules, tools, traffic  # noqa: F401 - They add cases.
from tests.limits.lab import Lab, mentions
from tests.limits.table import ALL_ROWS, CHECKS, REFUSALS, ROWS
from tests.queries.rig import Rig


@pytest.fixture(scope="module")
def shared_lab(patched_build, tmp_path_factory):
    with make_rig(patched_build) as rig, Replay(patched_build) as replay:
        yield Lab(rig, Rig(replay), tmp_path_factory.mktemp("limits"))


@pytest.fixture
def lab(shared_lab):
    shared_lab.reset()
    return shared_lab


def cases(registry, *slow):
    listed = [
        pytest.param(
            ROWS.get(name),
            case,
            id=case.run.__name__,
            marks=[pytest.mark.slow] if case.slow in slow else [],
        )
        for name, own in registry.items()
        for case in own
    ]
    return pytest.mark.parametrize(("row", "case"), listed)


def test_the_table_and_the_cases_are_in_step():
    assert sorted(name for name, _ in ALL_ROWS) == sorted(REFUSALS | CHECKS)


def prepare(lab, case, size):
    """Returns the step that submits input of `size`."""
    if not inspect.isgeneratorfunction(case.run):
        return lambda: case.run(lab, size)
    next(steps := case.run(lab, size))
    return lambda: next(steps, None)


@cases(REFUSALS, "all")
def test_past_the_limit(lab, row, case):
    submit = prepare(lab, case, row.limit + 1)
    with lab.refusing(case.says or row.figure, row.status):
        submit()


@cases(REFUSALS, "all", "taken")
def test_at_the_limit(lab, row, case):
    submit = prepare(lab, case, row.limit)
    if case.valid:
        submit()
    else:
        with pytest.raises((Rejected, CommandError)) as caught:
            submit()
        assert not mentions(
            getattr(caught.value, "stderr", str(caught.value)), case.says or row.figure
        )


@cases(CHECKS, "all")
def test_around_the_limit(lab, row, case):
    case.run(lab, row.limit)
