import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.testbeds.guests import agent, machine, qemu
from evs_tools.testbeds.hosts import SINK


@pytest.fixture(scope="module")
def host():
    with qemu.Guest(machine.best()) as guest:
        guest.wait_until_ready()
        yield agent.GuestHost(SINK, guest.agent)


def test_guest_runs_debian_s_kernel(host):
    assert host.run("uname", "-r").endswith("-cloud-amd64\n")


def test_arguments_stay_text(host):
    words = ["", "a b", "$(reboot)", "'\"\n", "µ", "x" * 50000]
    assert host.run("printf", "%s|", *words) == "|".join([*words, ""])


def test_failures_name_their_cause(host):
    with pytest.raises(process.CommandError, match="status 3:\noops"):
        host.run("sh", "-c", "echo oops >&2; exit 3")
    with pytest.raises(process.CommandError, match="nonesuch: No such file"):
        host.run("nonesuch")
    with pytest.raises(EvsError, match="sleep did not end within"):
        host.run("sleep", 60, timeout=0.1)
    assert "sleep" not in host.run("ps")


def test_jobs_run_side_by_side(host):
    script = "trap 'echo bye; exit 0' TERM; echo hello; sleep 60 & wait"
    with host.start("sh", "-c", script) as job, ThreadPoolExecutor(1) as pool:
        assert job.readline() == "hello\n"
        rest = pool.submit(job.wait)
        assert host.run("seq", 50000).split() == [str(i + 1) for i in range(50000)]
        job.terminate()
        assert rest.result().endswith("bye\n")
        assert job.readline() == ""


def test_files_arrive_whole_and_do_not_pile_up(host, tmp_path):
    file = tmp_path / "data"
    for _ in range(2):
        file.write_text(os.urandom(500_000).hex())
        assert host.run("cat", host.put(file)) == file.read_text()
    assert len(host.run("ls", "/tmp").split()) == 1
    os.truncate(file, agent.MAX_FILE + 1)
    with pytest.raises(EvsError, match="too large for a guest"):
        host.put(file)


def test_guest_s_clock_keeps_our_pace(host):
    def read():
        before = time.monotonic()
        return before, float(host.run("cat", "/proc/uptime").split()[0]), time.monotonic()

    first = read()
    time.sleep(1)
    last = read()
    assert last[0] - first[2] - 0.02 < last[1] - first[1] < last[2] - first[0] + 0.02


def test_a_guest_that_dies_fails_its_jobs():
    with qemu.Guest(machine.best(), "victim") as guest:
        guest.wait_until_ready()
        with guest.agent.start(["sleep", 60]) as job:
            os.kill(guest.pid, signal.SIGKILL)
            with pytest.raises(EvsError, match="the victim has stopped"):
                job.wait()


def test_qemu_s_complaint_is_passed_on(tmp_path):
    broken = replace(machine.best(), image=tmp_path)
    with qemu.Guest(broken) as guest, pytest.raises(EvsError, match="could not open kernel"):
        guest.wait_until_ready()


@pytest.mark.parametrize(
    ("behaviour", "fault"),
    [
        ("time.sleep(60)", "did not end within"),
        ("sys.exit('no such accelerator')", "no such accelerator"),
        ("os.write(port, struct.pack('4I', 4, 0, 0, 0))", None),
    ],
)
def test_kvm_is_probed_by_booting_once(monkeypatch, tmp_path, behaviour, fault):
    stand_in = tmp_path / "qemu"
    stand_in.write_text(
        f"#!{sys.executable}\n"
        "import os, re, struct, sys, time\n"
        "port = int(re.search('agent,fd=([0-9]+)', str(sys.argv))[1])\n"
        f"{behaviour}\n"
    )
    stand_in.chmod(0o755)
    runs, start = [], qemu.Guest.__enter__
    monkeypatch.setenv("EVS_CACHE", str(tmp_path))
    monkeypatch.setattr(qemu, "program", lambda: str(stand_in))
    monkeypatch.setattr(qemu.Guest, "__enter__", lambda self: runs.append(self) or start(self))
    monkeypatch.setattr(machine, "KVM_DEVICE", stand_in)
    monkeypatch.setattr(machine, "KVM_BOOT_SECONDS", 0.2 if "sleep" in behaviour else 60)

    answer = machine.kvm_fault(tmp_path)
    assert fault in answer if fault else answer is None
    assert machine.kvm_fault(tmp_path) == answer
    assert len(runs) == 1
    machine.forget()
    machine.kvm_fault(tmp_path)
    assert len(runs) == 2


def test_emulation_is_labelled(monkeypatch):
    monkeypatch.setenv("EVS_GUESTS", "emulated")
    assert "emulated" in machine.best().label
    monkeypatch.setenv("EVS_GUESTS", "kvm")
    assert "KVM" in machine.best().label
    monkeypatch.setenv("EVS_GUESTS", "fast")
    with pytest.raises(EvsError, match="should be kvm or emulated"):
        machine.best()
