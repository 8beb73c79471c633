"""What the reference promises, case by case."""

import ipaddress
import struct
from collections import Counter

import pytest

from evs_tools import frames
from evs_tools.replay import Clock, control
from ryu_app.patterns.files import read_set
from ryu_app.patterns.signature import encode
from tests.queries.rig import HEAD, frame

COUNT = "INSERT INTO out SELECT sensor, count(*) AS n FROM TEMP GROUP BY sensor, TUMBLE(10 SECONDS)"
RISING = "celsius >= max(celsius) OVER (PARTITION BY sensor)"


def test_drop_comes_first_and_inserts_work_on_copies(rig):
    rig.start(
        """INSERT INTO out SELECT * FROM TEMP WHERE celsius > 50 CONSUME;
        INSERT INTO out, other SELECT * FROM TEMP WHERE celsius > 10;
        DROP FROM TEMP WHERE celsius > 100"""
    )
    rig.send("TEMP,5", "TEMP,20", "TEMP,60", "TEMP,200", "TEMP,", "TEMP,30")
    assert rig.texts() == rig.texts("other") == ["TEMP,20", "TEMP,60", "TEMP,30"]
    assert rig.texts(None) == ["TEMP,5", "TEMP,20", "TEMP,", "TEMP,30"]
    assert {event.source for event in rig.out["out"]} == {"10.1.1.2:1000"}


def test_a_source_covers_only_its_type_and_address(rig):
    rig.start("DROP FROM TEMP").send("TEMP,1", "temp,1", "TEMPS,1", b"TEMP,1", b"", " TEMP ,2")
    rig.send("TEMP,3", destination=9876).send("TEMP,4", dst="10.1.1.4")
    assert rig.texts(None) == ["temp,1", "TEMPS,1", "TEMP,1", "", "TEMP,3", "TEMP,4"]


def test_sources_that_overlap(rig):
    sources = "".join(
        f"CREATE SOURCE {name} (v INT) FORMAT EVNT {types} AT '10.1.1.3:9877';"
        for name, types in [("every", "TYPES ALL"), ("some", f"TYPES ('A', 'B', '{'L' * 40}')")]
    )
    rig.start(
        f"""{sources} INSERT INTO out SELECT type, v FROM every; DROP FROM some WHERE v = 1;
        DROP FROM TEMP WHERE sensor = 'bad'"""
    )
    rig.send("A,1", "A,2", "C,1", "L" * 40 + ",1", "L" * 39 + "M,1", "TEMP,3,bad", "TEMP,4")
    assert rig.rows("type", "v") == [("A", 2), ("C", 1), ("L" * 39 + "M", 1), ("TEMP", 4)]


def test_what_is_sent_to_a_source_is_not_evaluated_again(rig):
    rig.start(
        """CREATE STREAM same AT '10.1.1.3:9877' FORMAT EVNT;
        INSERT INTO same SELECT type, celsius * 2 AS twice FROM TEMP CONSUME"""
    )
    assert rig.send("TEMP,4").texts("same") == ["TEMP,8"]
    assert rig.out["same"][0].source == "10.1.1.2:9877"
    assert not rig.texts(None)


def test_text_stays_text(rig):
    rig.start(
        """CREATE SOURCE any FORMAT RAW AT '10.1.1.3:1';
        CREATE STREAM native AT '10.1.1.1:3' FORMAT EVNT;
        INSERT INTO out, native SELECT payload AS "a""b", sender, sender_port FROM any"""
    )
    rig.send(b' ","x":\\\x00\n%\xff\xc3\xa9\xed\xa0\x80', destination=1, src="10.100.0.25")
    text = ' ","x":\\\0\n%\ufffdé\ufffd\ufffd\ufffd'
    assert rig.objects() == [{'a"b': text, "sender": "10.100.0.25", "sender_port": 1000}]
    escaped = b'%20"%2C"x":\\%00%0A%25\xff\xc3\xa9\xed\xa0\x80'
    assert rig.out["native"][0].payload == b"EVNT,native," + escaped + b",10.100.0.25,1000"


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        ("celsius + 1", 2**63 - 2, 2**63 - 1),
        ("celsius + 1", 2**63 - 1, 2.0**63),
        ("celsius * 3", 2**53 + 1, 3 * (2**53 + 1)),
        ("celsius % 10", -(2**63), -8),
        ("celsius % -1", -(2**63), 0),
        ("celsius / 2", 7, 3.5),
        ("celsius / 0", 7, None),
        ("celsius % 0", 7, None),
        ("celsius * celsius", "1e200", None),
        ("celsius", "1e999", None),
        ("celsius > 1e308", "1e999", True),
        ("sqrt(celsius)", -1, None),
        ("ln(celsius)", 0, None),
        ("round(celsius, 1)", -2.25, -2.3),
        ("floor(celsius) + ceil(celsius) + round(celsius)", 2.5, 8),
        ("now()", 0, 1_800_000_000),
    ],
)
def test_overflow_and_results_that_are_not_finite(rig, expression, value, expected):
    rig.start(f"INSERT INTO out SELECT {expression} AS v FROM TEMP").send(f"TEMP,{value}")
    assert rig.rows("v") == [(expected,)]


def test_sums_are_exact_or_null(rig):
    rig.start(COUNT.replace("count(*)", "sum(celsius)"))
    terms = {"exact": [2**62, 2**62 - 1, 1, -2], "over": [2**62] * 4, "infinite": [1e308] * 2}
    terms["small"] = [1e17, 0.5, -1e17]
    rig.send(*(f"TEMP,{term},{key}" for key, own in terms.items() for term in own)).end()
    expected = [("exact", 2**63 - 2), ("over", 2.0**64), ("infinite", None), ("small", 0.5)]
    assert rig.rows("sensor", "n") == expected


def test_windows_close_on_time_and_say_what_they_lack(rig):
    rig.start(COUNT, at=0).apply("")
    rig.advance(3).apply(COUNT)
    rig.send("TEMP,1,a", at=4).advance(9.999)
    assert not rig.objects()
    rig.advance(10).send("TEMP,1,a", "TEMP,1,a", at=10).send("TEMP,1,a", at=45)
    rig.apply(COUNT + "; DROP FROM TEMP WHERE celsius > 5")
    rig.send("TEMP,1,a", at=46).apply(COUNT.replace("AS n", "AS n, max(celsius)"))
    rig.send("TEMP,1,a", at=47).send("TEMP,1,a", at=50).end()
    assert rig.rows("window_start", "window_end", "n", "partial") == [
        (0, 10, 1, True),
        (10, 20, 2, False),
        (40, 50, 2, True),
        (40, 50, 1, True),
        (50, 60, 1, False),
    ]


@pytest.mark.parametrize("step", [-1000, -10, 1000])
def test_clock_steps(rig, step):
    rig.start(
        f"""{COUNT}; INSERT INTO other SELECT sensor FROM TEMP GROUP BY sensor, SILENCE(20 SECONDS);
        DROP FROM TEMP WHERE celsius = 2 QUALIFY duplicate(5 SECONDS) OVER ()"""
    )
    rig.send("TEMP,1,a", at=5).send("TEMP,2,a", at=14).advance(14 + step, Clock.STEP)
    rig.send("TEMP,2,a", "TEMP,1,a", at=15 + step).send("TEMP,2,a", at=21 + step)
    rig.advance(40.999 + step)
    assert rig.rows("window_start", "n", "partial") == [
        (0, 1, False),
        (10, 1, True),
        (10 + step, 1, True),
        (20 + step, 1, False),
    ]
    assert not rig.objects("other")
    assert rig.advance(41 + step).rows("window_end", stream="other") == [(41 + step,)]


def test_a_full_table_never_suppresses_an_event(rig):
    events = ["TEMP,5,a", "TEMP,4,a", "TEMP,5,b", "TEMP,4,b"]
    rig.start(f"DROP FROM TEMP QUALIFY NOT {RISING} WITH (max_keys = 1)").send(*events)
    assert rig.texts(None) == ["TEMP,5,a", "TEMP,5,b", "TEMP,4,b"]
    assert (
        rig.counters().items() >= {"selected": 4, "results": 1, "overflowed": 2, "keys": 1}.items()
    )

    insert = f"INSERT INTO out SELECT * FROM TEMP QUALIFY {RISING} WITH (max_keys = 1)"
    rig.start(insert).send(*events)
    assert (rig.texts(), rig.texts(None)) == (["TEMP,5,a"], events)
    for text, head in (f"{insert} CONSUME", HEAD), (insert, HEAD.replace("';", "' VIRTUAL;", 1)):
        rig.start(text, head).send(*events)
        assert (rig.texts(), rig.texts(None)) == (["TEMP,5,a", "TEMP,5,b", "TEMP,4,b"], [])

    rig.start(f"{COUNT} CONSUME WITH (max_keys = 1)").send(*events)
    assert rig.texts() == ["TEMP,5,b", "TEMP,4,b"]
    rig.out.clear()
    rig.send("TEMP,1,b", at=10).end()
    assert rig.rows("sensor", "n", "partial") == [("a", 2, True), ("b", 1, False)]


def test_thresholds_expire_only_when_asked_and_that_is_counted(rig):
    for options, passing, n_expired in ("", [], 0), ("WITH (expire = 1 HOUR)", ["TEMP,4,a"], 1):
        rig.start(f"DROP FROM TEMP QUALIFY NOT {RISING} {options}")
        rig.send("TEMP,5,a", "TEMP,5,b").send("TEMP,4,b", at=3000)
        rig.send("TEMP,4,a", "TEMP,4,b", at=6000)
        assert rig.texts(None)[2:] == passing
        assert rig.counters()["expired"] == n_expired


def test_keys_that_no_longer_matter_make_room(rig):
    rig.start(
        """DROP FROM TEMP QUALIFY duplicate(1 SECOND) OVER (PARTITION BY payload)
        WITH (max_keys = 1000)"""
    )
    events = [(i / 500, f"TEMP,{i},{'x' * (i % 40)}") for i in range(5000)]
    rig.feed(sorted((time + late, frame(event)) for time, event in events for late in (0, 0.9)))
    assert sorted(rig.texts(None)) == sorted(event for _, event in events)
    assert rig.advance(20).counters().items() >= {"overflowed": 0, "keys": 0}.items()


def test_silence_is_reported_once_and_again_after_a_return(rig):
    text = """INSERT INTO out SELECT sensor, count(*) AS n FROM TEMP
        GROUP BY sensor, SILENCE(10 SECONDS) EXPECT ('a', 'b') WITH (max_keys = 2)"""
    rig.start(text).send("TEMP,1,a", "TEMP,1,c", at=4).advance(12)
    rig.apply(text + "; DROP FROM TEMP WHERE celsius > 5")
    rig.advance(100).send("TEMP,1,a", at=200).advance(300).send("TEMP,1,a", at=301).end()
    assert rig.rows("sensor", "n", "window_end") == [("b", 0, 10), ("a", 1, 14), ("a", 1, 210)]


@pytest.mark.parametrize("port", [9877, 9000])
def test_a_sequence_over_two_sources(rig, port):
    rig.start(
        f"""CREATE SOURCE SMOKE (sensor TEXT, ppm INT) FORMAT EVNT AT '10.1.1.3:{port}';
        INSERT INTO out SELECT sensor, TEMP.celsius, ppm FROM TEMP WHERE celsius > 80
            FOLLOWED BY SMOKE WHERE ppm > 5 WITHIN 30 SECONDS PARTITION BY sensor"""
    )
    script = [(0, "SMOKE,a,9"), (0, "TEMP,90,a"), (0, "TEMP,91,b"), (0, "SMOKE,b,2")]
    script += [(0, "SMOKE,b,8"), (0, "TEMP,92,b"), (30, "SMOKE,a,9"), (31, "TEMP,93,a")]
    script += [(32, "TEMP,20,a"), (60, "SMOKE,a,7"), (60, "SMOKE,a,7")]
    rig.feed_batches((t, frame(e, destination=port if "SMOKE" in e else 9877)) for t, e in script)
    assert rig.rows("sensor", "celsius", "ppm") == [("b", 91, 8), ("a", 93, 7)]


@pytest.mark.parametrize("selected", ["*", "sensor"])
def test_partitioning_is_even_and_consistent(rig, selected):
    def owners(ports):
        consumers = ", ".join(f"'10.1.1.1:{port}'" for port in ports)
        rig.start(
            f"""CREATE STREAM pool AT ({consumers}) PARTITION BY sensor;
            INSERT INTO pool SELECT {selected} FROM TEMP"""
        )
        rig.feed((0, frame(f"TEMP,{i},s{i % 2000}")) for i in range(4000))
        destinations = [int(event.destination[-1]) for event in rig.out["pool"]]
        assert destinations[:2000] == destinations[2000:]
        return destinations[:2000]

    five, four = owners([1, 2, 3, 4, 5]), owners([5, 4, 2, 1])
    assert all(330 < count < 470 for count in Counter(five).values())
    assert {old for old, new in zip(five, four, strict=True) if old != new} == {3}


def test_sampling(rig):
    rig.start(
        """INSERT INTO out SELECT * FROM TEMP WHERE random() < 0.25;
        INSERT INTO other SELECT * FROM TEMP QUALIFY row_number() OVER () % 1000 = 1"""
    )
    rig.feed((0, frame(f"TEMP,{i}")) for i in range(4000))
    assert 820 < len(rig.texts()) < 1180
    assert rig.texts("other") == ["TEMP,0", "TEMP,1000", "TEMP,2000", "TEMP,3000"]


def test_pattern_sets(rig):
    rig.start(
        """INSERT INTO out SELECT * FROM TEMP WHERE payload MATCHES 'bad' AND celsius > 0;
        DROP FROM TEMP WHERE sensor NOT MATCHES 'bad'"""
    )
    events = ["TEMP,1,an attack", "TEMP,1,fine", "TEMP,0,worm"]
    assert (rig.send(*events).texts(), rig.texts(None)) == ([], events)
    image = encode(read_set(b"attack\nworm\n", "list").signatures)
    control(rig.switch, "object/put", image, kind="patterns", name="bad")
    rig.out.clear()
    assert (rig.send(*events).texts(), rig.texts(None)) == (events[:1], events[::2])


def _sum(data):
    return sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + bytes(len(data) % 2))) % 0xFFFF


def _udp_sum(ip):
    addresses, udp = (ip[8:40], ip[40:]) if ip[0] >> 4 == 6 else (ip[12:20], ip[20:])
    return _sum(addresses + struct.pack("!HH", 17, len(udp)) + udp)


def _with_checksums(whole):
    ip = bytearray(whole[14:])
    at = 46 if ip[0] >> 4 == 6 else 26
    ip[at : at + 2] = (0xFFFF - _udp_sum(ip)).to_bytes(2)
    if at == 26:
        ip[10:12] = (0xFFFF - _sum(ip[:20])).to_bytes(2)
    return whole[:14] + ip


@pytest.mark.parametrize(("net", "form"), [("10.1.1.", "{}"), ("fd00::", "[{}]")])
def test_headers_of_what_is_sent(rig, net, form):
    source, sink = (form.format(f"{net}{host}") for host in (3, 1))
    rig.start(
        f"""CREATE SOURCE TEMP (celsius FLOAT) FORMAT EVNT AT '{source}:9877';
        CREATE STREAM a AT '{sink}:1'; CREATE STREAM b AT '{sink}:2'; CREATE STREAM c AT '{sink}:3';
        INSERT INTO a, b SELECT * FROM TEMP WHERE celsius > 50 CONSUME;
        INSERT INTO c SELECT sender, max(celsius) FROM TEMP GROUP BY sender, TUMBLE(1 SECOND);
        UPDATE TEMP SET dscp = 46, queue = 1 QUALIFY row_number() OVER (PARTITION BY flow) <= 2""",
        head="",
    )
    for port, value in (7, 1), (7, 22), (7, 3), (8, 4), (7, 555):
        whole = _with_checksums(frame(f"TEMP,{value}", port, src=f"{net}2", dst=f"{net}3"))
        rig.switch.appctl("netdev-dummy/receive", "p1", frames.tagged(whole, 10).hex())
    rig.replay.set_clock(0, Clock.END)

    seen = []
    for whole in rig.replay.sent():
        ip, v6 = whole[18:], ":" in net
        assert whole[12:16] == b"\x81\x00\x00\x0a"
        assert _udp_sum(ip) == 0 and (v6 or _sum(ip[:20]) == 0)
        sender = int(ipaddress.ip_address(ip[8:24] if v6 else ip[12:16])) & 0xFF
        dscp = int.from_bytes(ip[:2]) >> (6 if v6 else 2) & 63
        seen.append((sender, int.from_bytes(ip[42:44] if v6 else ip[22:24]), dscp))
    originals = [(2, 9877, 46), (2, 9877, 46), (2, 9877, 0), (2, 9877, 46)]
    assert seen == [*originals, (2, 1, 0), (2, 2, 0), (3, 3, 0)]
    assert whole[whole.index(b'{"sender"') :].startswith(f'{{"sender":"{net}2"'.encode())


def test_results_come_in_where_their_events_did(rig):
    for port, results in (1, []), (7, [(1,)]):
        rig.start(COUNT, flows=[f"priority=1,in_port={port},udp,tp_dst=1001,actions=drop"])
        assert rig.feed([(0, frame("TEMP,1,a"))]).end().rows("n") == results


def test_tracing_leaves_the_state_alone(rig):
    rig.start(COUNT).send("TEMP,1,a")
    trace = rig.switch.appctl("ofproto/trace", "br0", "in_port=1", frame("TEMP,1,a").hex())
    assert "query:10.1.1.3:9877" in trace.splitlines()[-1]
    assert rig.end().rows("n") == [(1,)]


def test_datapath_flows_do_not_grow_with_keys_or_subscriptions(rig):
    ranges = (f"INSERT INTO out SELECT * FROM TEMP WHERE celsius = {i};" for i in range(500))
    rig.start("".join(ranges) + COUNT.replace("out", "other"))
    rig.switch.appctl("revalidator/purge")
    rig.feed((0, frame(f"TEMP,{i},s{i}")) for i in range(1000)).end()
    assert (len(rig.texts()), len(rig.texts("other"))) == (500, 1000)
    assert len(rig.switch.appctl("dpctl/dump-flows").splitlines()) <= 6
