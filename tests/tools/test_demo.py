import csv
import json
import subprocess
import sys
from decimal import Decimal

import pytest

from evs_tools import demo


def evs_demo(*args):
    argv = [sys.executable, "-m", "evs_tools", "demo", *map(str, args)]
    return subprocess.run(argv, capture_output=True, text=True)


def delivered(file):
    """Returns each event's sequence number and first attribute."""
    return [(int(row[5]), row[2]) for row in csv.reader(file.read_text().splitlines())]


def test_built_in_readings(patched_build):
    done = evs_demo()
    assert done.returncode == 0, done.stderr
    assert '"type": "SET_MIN"' in done.stderr
    figures = {line[:20].strip(): line[20:].split()[0] for line in done.stdout.strip().splitlines()}
    assert figures["Events sent"] == "10,000"
    assert 1000 <= int(figures["Delivered"].replace(",", "")) < 1100
    assert figures["Wrong verdicts"] == figures["Lost"] == figures["Reached the broker"] == "0"


def test_real_readings(patched_build, shared_data, tmp_path):
    motes, output = shared_data / "sensors/motes.csv", tmp_path / "out"
    done = evs_demo("--csv", motes, "--gate", "set_min:30", "--output", output)
    assert done.returncode == 0, done.stderr
    values = [row["temperature"] for row in csv.DictReader(motes.read_text().splitlines())]
    assert sorted(delivered(output)) == [(i, v) for i, v in enumerate(values) if Decimal(v) >= 30]


def test_spreadsheet_under_a_stateful_gate(patched_build, tmp_path):
    file, output = tmp_path / "in.csv", tmp_path / "out"
    file.write_text("\ufeffZeit;Druck\r\n1;3,5\r\n2;\r\n3;7,25\r\n4;9\r\n5;7,25\r\n6;7\r\n")
    done = evs_demo(
        *("--csv", file, "--column", "druck", "--gate", "set_win:3,win_max:4"),
        *("--ports", "afpacket", "--output", output, "--json"),
    )
    assert json.loads(done.stdout)["filtered"] == 3, done.stderr
    assert delivered(output) == [(2, "7.25"), (3, "9"), (4, "7.25")]


def test_kernel_without_afxdp(patched_build, monkeypatch, capsys):
    monkeypatch.setattr(demo, "has_afxdp", lambda: False)
    summary, _ = demo.run(["T,1,", "T,2,"], ("set_max:1",), None, None)
    assert (summary["ports"], summary["delivered"], summary["wrong"]) == ("afpacket", 1, 0)
    assert "lacks AF_XDP" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("args", "message"), [(["--gate", "min:3"], "is not a gate"), (["--column", "x"], "need --csv")]
)
def test_bad_options(args, message):
    done = evs_demo(*args)
    assert done.returncode
    assert message in done.stderr
    assert "Traceback" not in done.stderr
