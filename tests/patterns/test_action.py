"""The vpatch actions in the switch, through ovs-ofctl."""

import json
import operator
import re
import socket
import time

import pytest

from evs_tools import frames, process
from evs_tools.frames import ipv4, tcp, udp
from evs_tools.scan import scan
from evs_tools.switch import DUMMY, Switch
from evs_tools.testbeds.hosts import SINK, SOURCE
from evs_tools.testbeds.namespaces import NamespaceTestbed
from experiments.dpdk_rig import IN, OUT, DpdkRig
from experiments.matching.sets import put_set, show_set
from experiments.rig import usage
from ryu_app.patterns.files import read_set


def load(switch, text, name="s"):
    put_set(switch, name, read_set(text.encode()).signatures)


def control(switch, command, *file, **arguments):
    request = json.dumps({"command": command, **arguments})
    return json.loads(switch.appctl("evs/control", "br0", request, *file))


def gate(switch):
    [only] = control(switch, "gates")["gates"]
    return only


def set_flows(switch, *flows):
    switch.ofctl("del-flows", "br0")
    switch.ofctl("add-flows", "br0", "-", input="\n".join(flows))
    switch.appctl("evs/sync", "br0")


def count(switch, port, direction):
    stats = switch.ofctl("dump-ports", "br0", str(port))
    return int(re.search(rf"{direction} pkts=(\d+)", stats)[1])


def forward(switch, packets):
    """Sends `packets` in at port 1, and returns those that leave ports 2 and 3."""
    outputs = [switch.rundir / f"p{number}.pcap" for number in (2, 3)]
    sizes = [max(path.stat().st_size, frames.PCAP_HEADER_LEN) for path in outputs]
    for start in range(0, len(packets), 64):
        some = packets[start : start + 64]
        total = count(switch, 1, "rx") + len(some)
        switch.appctl("netdev-dummy/receive", "p1", *(packet.hex() for packet in some))
        process.wait_for(lambda total=total: count(switch, 1, "rx") == total, "the packets")
    return [
        frames.unpack_records(path.read_bytes(), size)
        for path, size in zip(outputs, sizes, strict=True)
    ]


@pytest.fixture(scope="module")
def shared_switch(patched_build):
    with Switch(patched_build, args=DUMMY) as switch:
        switch.add_bridge("br0", "fail_mode=secure")
        for n in 1, 2, 3:
            capture = f"options:tx_pcap={switch.rundir}/p{n}.pcap"
            switch.add_port("br0", f"p{n}", n, "type=dummy", capture)
        yield switch


@pytest.fixture
def switch(shared_switch):
    load(shared_switch, "needle\npin")
    return shared_switch


@pytest.mark.parametrize("version", ["OpenFlow10", "OpenFlow13", "OpenFlow15"])
@pytest.mark.parametrize("name", ["s", "eight.-_", "x" * 63])
def test_a_dump_reads_as_the_flow_was_written(switch, version, name):
    load(switch, "a", name)
    actions = f"actions=vpatch:{name},vpatch_miss:{name},vpatch_mark:{name},output:2"
    switch.ofctl("del-flows", "br0")
    switch.ofctl("-O", version, "add-flow", "br0", actions)
    assert switch.ofctl("-O", version, "--no-stats", "dump-flows", "br0").strip() == actions


@pytest.mark.parametrize(
    ("action", "cause"),
    [("vpatch:unknown", "BAD_ARGUMENT"), ("vpatch", "name"), ("vpatch:" + "x" * 64, "1 to 63")],
)
def test_bad_actions(switch, action, cause):
    with pytest.raises(process.CommandError, match=cause):
        switch.ofctl("add-flow", "br0", f"actions={action},output:2")


def test_hit_and_miss_are_decided_for_each_packet_of_one_flow(switch):
    hits = [udp(b"a needle"), udp(b"pin", v6=True), frames.tagged(tcp(b"pin"), 5)]
    misses = [udp(b"a noodle"), udp(b""), tcp(b"", flags=frames.SYN)]
    others = [ipv4(1, b"\0" * 8 + b"pin"), ipv4(17, frames.datagram(b"pin....."), 0x2000)]
    packets = (hits + misses + others) * 20
    for action, passing in ("vpatch", hits), ("vpatch_miss", misses):
        set_flows(switch, f"actions={action}:s,output:2")
        assert forward(switch, packets)[0] == (passing + others) * 20
        assert [gate(switch)[key] for key in ("passed", "dropped", "non_events")] == [60, 60, 40]


def test_later_tables_branch_on_the_first_signature(switch):
    set_flows(
        switch,
        "actions=vpatch_mark:s,resubmit(,1)",
        "table=1,pkt_mark=1,actions=output:2",
        "table=1,pkt_mark=2,actions=output:3",
        "table=1,pkt_mark=0,actions=output:2,output:3",
    )
    both, pin, neither = udp(b"pin needle"), udp(b"pin"), udp(b"hay")
    second, third = forward(switch, [both, pin, neither] * 20)
    assert (second, third) == ([both, neither] * 20, [pin, neither] * 20)


def test_a_copy_for_the_ids_leaves_forwarding_alone(switch):
    set_flows(switch, "actions=clone(vpatch:s,output:3),output:2")
    packets = [udp(b"hay"), udp(b"pin")] * 3
    assert forward(switch, packets) == [packets, packets[1::2]]


def test_ports_are_those_after_earlier_rewrites(switch):
    load(switch, 'alert udp any any -> any 53 (content:"pin"; sid:1;)')
    set_flows(switch, "udp,actions=mod_tp_dst:53,vpatch:s,output:2")
    assert len(forward(switch, [udp(b"pin")])[0]) == 1


def test_a_stream_outlives_a_replacement_and_ignores_a_trace(switch):
    set_flows(switch, "actions=vpatch:s,output:2")
    assert forward(switch, [tcp(b"a nee", 0)])[0] == []
    load(switch, "other\nneedle")
    switch.appctl("ofproto/trace", "br0", "in_port=1", tcp(b"xxxx", 5).hex())
    later = [tcp(b"dle", 5), tcp(b"nee", 20), tcp(b"dle", 10)]
    assert forward(switch, later)[0] == later[:1]
    assert [gate(switch)[f"tcp_{key}"] for key in ("gaps", "reordered", "evicted")] == [1, 1, 0]


def test_two_gates_each_follow_the_stream(switch):
    set_flows(switch, "actions=clone(vpatch:s,output:2),vpatch:s,output:3")
    packets = [tcp(b"nee", 0), tcp(b"dle", 3)]
    assert forward(switch, packets) == [packets[1:]] * 2


def test_counts_and_recent_hits(switch):
    set_flows(switch, "actions=vpatch:s,output:2")
    forward(switch, [udp(b"pin pin")] * 300 + [udp(b"hay"), tcp(b"pin needle", v6=True)])
    shown = show_set(switch, "s")
    assert shown["hits"] == [{"id": 2, "packets": 301}, {"id": 1, "packets": 1}]
    assert (shown["packets_hit"], len(shown["recent"])) == (301, 256)
    assert shown["recent"][0] == {
        "id": 1,
        "time": pytest.approx(time.time(), abs=120),
        "protocol": "tcp",
        "source": "[fd00::1]:1000",
        "destination": "[fd00::2]:80",
    }


def test_a_bad_image_leaves_the_set_in_place(switch):
    set_flows(switch, "actions=vpatch:s,output:2")
    (switch.rundir / "bad").write_bytes(b"EVSP\0\0\0\1")
    with pytest.raises(process.CommandError, match="cut short"):
        control(switch, "object/put", str(switch.rundir / "bad"), kind="patterns", name="s")
    assert forward(switch, [udp(b"hay"), udp(b"pin")])[0] == [udp(b"pin")]


def test_a_gate_whose_set_is_deleted_passes_and_counts(switch):
    set_flows(switch, "actions=vpatch:s,output:2")
    control(switch, "object/delete", kind="patterns", name="s")
    assert forward(switch, [udp(b"hay")])[0] == [udp(b"hay")]
    assert gate(switch)["non_events"] == 1


def test_the_switch_and_evs_scan_agree_on_real_inputs(switch, shared_data):
    rules = b"\n".join(path.read_bytes() for path in shared_data.glob("rules/*/*.rules"))
    signatures = read_set(rules).signatures
    capture = shared_data / "captures" / "methods.pcap"
    put_set(switch, "s", signatures)
    set_flows(switch, "actions=vpatch:s,output:2")
    forward(switch, frames.unpack_records(capture.read_bytes()))
    expected = {s.id: n for s, n in scan(signatures, [capture]).packets_by_signature}
    assert {hit["id"]: hit["packets"] for hit in show_set(switch, "s")["hits"]} == expected != {}


def test_a_real_connection_cannot_get_a_split_pattern_through(patched_build):
    with NamespaceTestbed(patched_build, ports="afpacket") as testbed:
        load(testbed.switch, "needle")
        set_flows(testbed.switch, "priority=1,tcp,tp_dst=80,actions=vpatch_miss:s,NORMAL")
        testbed.switch.ofctl("add-flow", "br0", "priority=0,actions=NORMAL")
        with testbed.namespaces[SINK].entered():
            server = socket.create_server((SINK.ip, 80))
        with testbed.namespaces[SOURCE].entered():
            client = socket.create_connection((SINK.ip, 80), timeout=30)
        with server, client, server.accept()[0] as accepted:
            accepted.settimeout(30)
            client.sendall(b"a nee")
            assert accepted.recv(100) == b"a nee"
            client.sendall(b"dle" + b"." * 100)
            process.wait_for(lambda: gate(testbed.switch)["dropped"] >= 3, "retransmissions")
            accepted.setblocking(False)
            with pytest.raises(BlockingIOError):
                accepted.recv(100)


def test_a_thousand_replacements_under_load(dpdk_build):
    """Each version hits every packet, by a pattern that the other lacks."""
    filler = "".join(f'\ncontent:"word{i}"; content:"more{i}";' for i in range(100))
    versions = [read_set((word + filler).encode()).signatures for word in ("needle", "pin")]
    packets = [udp(b"needle pin"), tcp(b"word1 needle pin", flags=frames.SYN)]

    with DpdkRig(dpdk_build) as rig:
        switch = rig.switch

        def replace(times):
            """Returns the packets in and out, and the memory in kB, with the input stopped."""
            switch.ofctl("mod-port", "br0", str(IN), "up")
            for i in range(times):
                put_set(switch, "s", versions[i % 2])
            switch.ofctl("mod-port", "br0", str(IN), "down")
            switch.appctl("evs/sync", "br0")
            process.wait_for(lambda: count(switch, OUT, "tx") == gate(switch)["passed"], "quiet")
            memory = usage.memory_kb(switch.pid, "VmData")
            return count(switch, IN, "rx"), count(switch, OUT, "tx"), memory

        put_set(switch, "s", versions[0])
        rig.load([f"actions=vpatch:s,output:{OUT}"], packets * 64)
        with rig.running():
            # Open vSwitch drops what a port receives while it is still being added.
            before = replace(50)
            received, sent, growth = map(operator.sub, replace(1000), before)
            unjudged = gate(switch)["non_events"]

    print(f"{received:,} packets in, {sent:,} out; memory grew by {growth} kB")
    assert received == sent > 100_000
    assert unjudged == 0
    assert growth < 4096  # A set is 1,300 kB.


@pytest.mark.slow
def test_replacements_under_the_sanitizers(sanitized_build):
    """LeakSanitizer finds what is too small to show in the size of the process."""
    with Switch(sanitized_build, args=DUMMY) as switch:
        switch.add_bridge("br0", "fail_mode=secure")
        switch.add_port("br0", "p1", 1, "type=dummy-pmd")
        load(switch, "needle")
        set_flows(switch, "actions=vpatch:s")
        for i in range(1000):
            switch.appctl("netdev-dummy/receive", "p1", tcp(b"a needle", 8 * i).hex())
            load(switch, f'needle\ncontent:"a"; content:"word{i}";')
        process.wait_for(lambda: gate(switch)["passed"] == 1000, "every packet to pass")
        switch.vsctl("del-br", "br0")
