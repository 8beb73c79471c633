"""The oracle, and the accounting that the demo and the experiments rest on."""

import pytest

from evs_tools import model
from evs_tools.errors import EvsError
from evs_tools.outcome import account
from evs_tools.traffic import Delivery


def passing(gate, values):
    verdicts = model.verdicts([model.Rule("T", gates=(gate,))], [f"T,{v},5" for v in values])
    return [value for value, passed in zip(values, verdicts, strict=True) if passed]


def test_model():
    assert len(passing("mov_max:20", [v for n in range(100) for v in range(n + 1)])) == 159
    assert passing("set_win:2,win_max:5", ["", 7, 9, 8, 6]) == [7, 9, 8]
    assert passing("set_max:80", ["8e1", "", "80.01", -1]) == ["8e1", -1]
    assert passing(f"set_min:{2**53 + 1}", [2**53, 2**53 + 1]) == [2**53 + 1]
    assert [passing(f"attr_cmp:{mode}", [4, 5, 6, ""]) for mode in range(3)] == [[5], [6], [4]]


@pytest.mark.parametrize("text", ["set_min", "set_min:x", "attr_cmp:3", "set_win:5", "min:1", ""])
def test_bad_gate(text):
    with pytest.raises(EvsError, match="is not a gate"):
        model.gate(text)


@pytest.mark.parametrize(
    ("arrived", "filtered", "lost", "wrong"),
    [
        ([0, 1, 4], 2, 0, 0),
        ([0, 1, 3, 4], 1, 0, 1),  # One passed wrongly.
        ([0, 1], 3, 0, 1),  # One was filtered wrongly.
        ([0, 1, 3], 2, 0, 2),  # Both at once.
        ([0, 1, 1, 4], 2, 0, 1),  # A duplicate.
        ([0, 1], 2, 1, 0),  # One was lost.
        ([0, 2, 4], 1, 1, 0),  # The 9 was lost, so the 7 rightly passed.
        ([0, 1, 2], 1, 1, 1),  # Loss does not excuse a 7 after the 9.
        ([0], 3, 1, 1),  # Nor filtering more than the rule rejects.
    ],
)
def test_loss_is_not_a_wrong_verdict(arrived, filtered, lost, wrong):
    rules = [model.Rule("T", gates=("mov_max:0",))]
    rows = [f"T,{value}," for value in (5, 9, 7, 1, 10)]
    expected = model.verdicts(rules, rows)
    wanted = {i for i, passes in enumerate(expected) if passes}
    sink = {
        "received": len(arrived),
        "duplicates": len(arrived) - len(set(arrived)),
        "unexpected": len(set(arrived) - wanted),
        "missing": len(wanted - set(arrived)),
        "foreign": 0,
        "reordered": 0,
    }
    datagrams = [f"EVNT,{rows[i]},1,{i}" for i in arrived]
    delivery = Delivery({"sent": 5}, sink, sink, datagrams)
    outcome = account(rules, rows, expected, delivery, filtered)
    assert (outcome.lost, outcome.wrong) == (lost, wrong)

    datagrams[0] = datagrams[0].replace("5", "6")
    assert account(rules, rows, expected, delivery, filtered).wrong > wrong
