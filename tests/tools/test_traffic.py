import json
import os
import signal
import socket
import subprocess
import time

import pytest

from evs_tools import process, traffic
from evs_tools.netns import Namespace
from evs_tools.testbeds.hosts import SINK, LocalHost

ADDRESS = ("127.0.0.1", 9877)
TO = "127.0.0.1:9877"


@pytest.fixture
def netns():
    with Namespace() as namespace:
        yield namespace


@pytest.fixture
def host(netns):
    return LocalHost(SINK, netns.prefix)


@pytest.fixture
def udp(netns):
    with netns.entered(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(20)
        yield sock


def event(sequence, age=0):
    return b"EVNT,T,1,2,%d,%d" % (time.time_ns() - int(age * 1e9), sequence)


def test_sink_counts_each_fault_apart(host, udp, tmp_path):
    (tmp_path / "expect").write_text("1101101")
    with traffic.listening(
        host, "evntsink", "--listen", TO, "--expect", tmp_path / "expect"
    ) as sink:
        for datagram in [*map(event, [0, 3, 1, 1, 2]), b"", b"EVNT,T,80,75", b"1," * 9000]:
            udp.sendto(datagram, ADDRESS)
    counts = {key: value for key, value in sink.report.items() if not key.endswith("_us")}
    assert counts == dict(received=5, foreign=3, duplicates=1, reordered=2, unexpected=1, missing=2)


def test_sink_percentiles(host, udp):
    with traffic.listening(host, "evntsink", "--listen", TO, "--warm-up", 1) as sink:
        udp.sendto(event(0, age=10**7), ADDRESS)
        for i in range(1, 101):
            udp.sendto(event(i, age=i * 1000), ADDRESS)
    figures = [
        sink.report[key] / 1e9 for key in ("p50_us", "p90_us", "p99_us", "max_us", "mean_us")
    ]
    assert figures == pytest.approx([50, 90, 99, 100, 50.5], rel=0.003)


def test_source_stamps_its_schedule_through_a_stall(netns, udp):
    udp.bind(ADDRESS)
    argv = [*netns.prefix, traffic.tool("evntsrc"), "--to", TO, "--rate", 100, "--count", 100]
    with process.running(*argv, stdout=subprocess.PIPE) as source:
        datagrams = [udp.recv(99)]
        os.kill(source.pid, signal.SIGSTOP)
        time.sleep(0.3)
        os.kill(source.pid, signal.SIGCONT)
        datagrams += [udp.recv(99) for _ in range(99)]
        report = json.load(source.stdout)
    tails = [tuple(map(int, d.split(b",")[4:])) for d in datagrams]
    assert tails == [(tails[0][0] + i * 10**7, i) for i in range(100)]
    assert report["late_max_us"] > 250_000


def test_generator_covers_its_ranges(host):
    with traffic.listening(host, "evntsink", "--listen", TO, "--print") as sink:
        traffic.send(host, TO, "--rate", 0, "--count", 500, "--types", 3, "--min", -2, "--max", 1)
    fields = [line.split(",") for line in sink.lines]
    assert len(fields) == 500
    assert {f[1] for f in fields} == {"TEMP0", "TEMP1", "TEMP2"}
    assert {f[2] for f in fields} == {f[3] for f in fields} == {"-2", "-1", "0", "1"}


def test_csv_rows_repeat_over_ipv6(host, tmp_path):
    (tmp_path / "in.csv").write_bytes(b"\xef\xbb\xbfA,1.5,2\r\n\r\n,,\nB,3\r\nC")
    with traffic.listening(host, "evntsink", "--listen", "[::1]:9877", "--print") as sink:
        traffic.send(host, "[::1]:9877", "--csv", tmp_path / "in.csv", "--count", 4)
    heads = [line.rsplit(",", 2)[0] for line in sink.lines]
    assert heads == ["EVNT,A,1.5,2", "EVNT,B,3,", "EVNT,C,,", "EVNT,A,1.5,2"]


@pytest.mark.parametrize(
    ("args", "rows", "message"),
    [
        (["--to", "localhost"], "", "--to takes IPV4:PORT"),
        (["--to", TO, "--rate", "fast"], "", '--rate takes a whole number .* not "fast"'),
        (["--to", TO, "--min", 5, "--max", 4], "", "--min exceeds --max"),
        (["--to", TO, "--csv", "-"], "A,1\nA;1,5\n", "-:2: expected TYPE"),
        (["--to", TO, "--csv", "-"], "A,1,2,3\n", "-:1: expected TYPE"),
        (["--to", TO, "--csv", "-"], "A" * 1401, "may have 1400 bytes"),
        (["--to", TO, "--csv", "-"], "\n", "has no events"),
    ],
)
def test_source_refuses_bad_input(netns, args, rows, message):
    with pytest.raises(process.CommandError, match=message):
        netns.run(traffic.tool("evntsrc"), *args, input=rows)


def test_broker_applies_the_first_matching_rule(host, udp, tmp_path):
    (tmp_path / "rules").write_text(
        "# Rules\r\ne_type=A e_attr2=1\n\ne_type=A set_max:50 mov_max:20\ne_type=B e_attr1=8e1\n"
    )
    passing = ["EVNT,A,99,1", "EVNT,A,30,0,tail", "EVNT,A,30", "EVNT,B,80.0"]
    failing = ["EVNT,A,99,2", "EVNT,A,29", "EVNT,B,81", "EVNT,B", "EVNT,C,80", "", "hello"]
    udp.bind(("127.0.0.1", 9878))
    options = ("--listen", TO, "--to", "127.0.0.1:9878", "--rules", tmp_path / "rules")
    with traffic.listening(host, "evntbroker", *options) as broker:
        for text in [*passing[:2], *failing, *passing[2:]]:
            udp.sendto(text.encode(), ADDRESS)
        assert [udp.recv(99).decode() for _ in passing] == passing
    assert (broker.report["received"], broker.report["forwarded"]) == (11, 4)


@pytest.mark.parametrize(
    ("rule", "message"),
    [("set_max:1", "needs e_type"), ("e_type=A max:1", "max:1"), ("e_attr1=x", "not a number")],
)
def test_broker_refuses_bad_rules(netns, rule, message):
    with pytest.raises(process.CommandError, match=f"-:1: .*{message}"):
        netns.run(traffic.tool("evntbroker"), "--rules", "-", input=rule)
