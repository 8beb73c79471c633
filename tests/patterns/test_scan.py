"""evs scan"""

import json
import struct
from unittest.mock import Mock

import pytest
from click.testing import CliRunner

from evs_tools.commands.scan import command
from evs_tools.frames import pcap, tcp, udp
from evs_tools.scan.imports import import_set
from ryu_app.patterns import files

FRAMES = [udp(b"an error"), udp(b"fine"), tcp(b"fatal error", v6=True)]


def pcapng(frames):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(f"<II{len(body)}sI", kind, len(body) + 12, body, len(body) + 12)

    head = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    head += block(1, struct.pack("<H2xI", 1, 0))
    return head + b"".join(block(6, struct.pack("<12xII", len(f), len(f)) + f) for f in frames)


@pytest.fixture
def evs_scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(capture, *arguments, patterns=b"error\nfatal\n"):
        (tmp_path / "list").write_bytes(patterns)
        (tmp_path / "c").write_bytes(capture)
        arguments = ["--patterns", "list", *arguments, "c"]
        return CliRunner().invoke(command, arguments, catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    "capture",
    [
        pcap(FRAMES),
        pcapng(FRAMES),
        pcap([frame[14:] for frame in FRAMES], 101),
        pcap([bytes(4) + frame[14:] for frame in FRAMES], 0),
        pcap([bytes(14) + frame[12:] for frame in FRAMES], 113),
        pcap([frame[12:14] + bytes(18) + frame[14:] for frame in FRAMES], 276),
    ],
    ids=["pcap", "pcapng", "raw", "loopback", "cooked", "cooked2"],
)
def test_hits(evs_scan, capture):
    assert evs_scan(capture).stdout.splitlines() == [
        "c:1 udp 10.0.0.1:1000 > 10.0.0.2:80 [1] error",
        "c:3 tcp [fd00::1]:1000 > [fd00::2]:80 [1] error",
        "c:3 tcp [fd00::1]:1000 > [fd00::2]:80 [2] fatal",
    ]


def test_count_is_of_packets_in_all_captures(evs_scan):
    assert evs_scan(pcap(FRAMES), "--count", "c").stdout == "4\n"
    assert evs_scan(pcap([]), "--count").stdout == "0\n"


def test_summary_and_json(evs_scan):
    assert "2 of 3 packets hit (66.7%)" in evs_scan(pcap(FRAMES), "--summary").stdout
    summary = json.loads(evs_scan(pcap(FRAMES), "--summary", "--json").stdout)
    assert summary["signatures"][0] == {"id": 1, "name": "error", "packets": 2}
    lines = evs_scan(pcap(FRAMES), "--json").stdout.splitlines()
    assert [json.loads(line)["packet"] for line in lines] == [1, 3]


def test_rules_that_are_not_covered_are_reported(evs_scan):
    rules = b"""alert udp any any -> any $P (msg:"\x1b[2J"; content:"error"; sid:5;)
                alert udp any any -> any any (msg:"big"; dsize:>9; sid:6;)"""
    done = evs_scan(pcap(FRAMES), "--var", "P=80", patterns=rules)
    assert done.stdout.endswith("[5] \\x1b[2J\n")
    assert done.stderr == "list:2: sid 6 is not covered: it has no positive content\n"
    assert evs_scan(pcap(FRAMES), "--var", "P=81", patterns=rules).stdout == ""


@pytest.mark.parametrize(
    ("capture", "output", "cause"),
    [
        (b"just some text", "", "c: not a pcap or pcapng file"),
        (pcap([], 105), "", "c: cannot read the link type 802.11"),
        (pcap(FRAMES)[:-3], "1\n", "c: after packet 2: truncated"),
    ],
    ids=["text", "wireless", "truncated"],
)
def test_bad_captures(evs_scan, capture, output, cause):
    done = evs_scan(capture, "--count")
    assert (done.exit_code, done.stdout) == (1, output)
    assert cause in done.stderr


def test_a_packet_that_was_captured_in_part(evs_scan):
    frame = udp(b"an error" + bytes(100))
    record = struct.pack("<8xII", 50, len(frame)) + frame[:50]
    done = evs_scan(pcap([]) + record, "--count", patterns=b"error")
    assert (done.stdout, "only in part" in done.stderr) == ("1\n", True)
    assert evs_scan(pcap([]) + record, "--count", patterns=b'content:"error|00|";').stdout == "0\n"


def test_a_segment_that_was_captured_before_the_nic_split_it(evs_scan):
    frame = tcp(bytes(30_000) + b"error")
    assert evs_scan(pcap([frame[:16] + b"\0\0" + frame[18:]]), "--count").stdout == "1\n"


def test_a_large_import_is_kept_for_the_same_file_and_options(tmp_path, monkeypatch):
    monkeypatch.setenv("EVS_CACHE", str(tmp_path))
    monkeypatch.setattr(files, "read_set", read_set := Mock(wraps=files.read_set))
    data = b"".join(b"Pattern %0200d\n" % number for number in range(2000))
    first = import_set(data)
    assert import_set(data) == first
    assert read_set.call_count == 1
    assert import_set(data, nocase=True) != first != import_set(data + b"more")
    for entry in tmp_path.glob("patterns/*/set"):
        entry.write_bytes(entry.read_bytes()[:999])
    assert import_set(data) == first
