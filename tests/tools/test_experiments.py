import json
import subprocess
import sys

import pytest

from evs_tools.model import Rule
from experiments.rig import setups
from experiments.rig.cases import REDIRECT, gated


def experiments(directory, *args):
    argv = [sys.executable, "-m", "experiments", *args, "--rounds", "1", "--json"]
    done = subprocess.run([*argv, "--output", directory], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_redirect(patched_build, stock_build, tmp_path):
    record = experiments(tmp_path, "redirect")
    p50 = {sample["setup"]: sample["p50_us"] for sample in record["samples"]}
    assert len(p50) == 8
    assert record["p50_ratio_to_bridge_broker"] == p50["EVS"] / p50["Linux bridge + broker"]
    assert record["p99_ratio_to_bridge_broker"] > 0
    assert record["wrong_verdicts"] == 0
    assert (tmp_path / "report.html").read_text().count("<img") == 3


def test_broker_s_host_sees_nothing_under_evs(patched_build, stock_build, tmp_path):
    record = experiments(tmp_path, "packets")
    seen = {
        s["setup"]: s["packets"] for s in record["samples"] if s.get("case") == "broker received"
    }
    assert seen["EVS"] < 5 < 100 < seen["Stock OVS + broker"]  # ARP may reach it.


@pytest.mark.parametrize("ports", ["afxdp", "afpacket"])
def test_overload_gives_no_wrong_verdict(patched_build, ports):
    with setups.started(setups.EVS, ports) as rig:
        for case in (gated("set_max:50"), gated("mov_max:20", stateful=True)):
            trial = rig.trial(case, 0.01, 10**7, linger_ms=1000)
            assert trial["wrong"] == 0
            assert min(trial["delivered"], trial["filtered"]) > 20


@pytest.mark.parametrize("installed", ["set_max:-1", "set_max:100"])
def test_a_faulty_switch_is_caught(patched_build, monkeypatch, installed):
    install = setups._install
    faulty = [Rule("TEMP", gates=(installed,))]
    monkeypatch.setattr(setups, "_install", lambda switch, _: install(switch, faulty))
    with setups.started(setups.EVS, "afpacket") as rig:
        assert rig.trial(gated("set_max:50"), 0.1, 1000, linger_ms=1000)["wrong"] > 30
        assert rig.trial(REDIRECT, 0.1, 1000, linger_ms=1000)["wrong"] == 120


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_every_experiment_runs(tmp_path):
    records = experiments(tmp_path, "all")
    assert {"accuracy", "cycles", "max-rate", "redirect", "switching"} <= records.keys()
    assert all(record["samples"] for record in records.values())
