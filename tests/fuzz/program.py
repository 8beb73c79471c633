"""First inputs for program.c, from the real compiler."""

import random
import socket

from evs_tools import frames
from ryu_app.patterns.signature import Pattern, Signature, encode
from tests.fuzz.script import script, step
from tests.queries import generate
from tests.queries.examples import examples
from tests.queries.rig import HEAD
from tests.queries.test_errors import link

PROGRAM = 128  # In place of a statement's number, or of a listener's for a fragment.
END, CUT, REPORT = step("T", 5), step("T", 6), step("R")
READING = "EVNT,TEMP,$,s$"

LINES = {
    "STATSD": "m$:$|c|@0.5|#tag:a\nt:1:$|ms\ng:+$|g\nu:$|s\n",
    "INFLUX TYPES ALL": 'm,tag=a$ value=$,s="x\\"" $\nm value=1i\n',
    "JSON": '[{"tag":"a\\u00e9","value":$},{"value":1}]\n{"tag":"b"}\n',
    "CSV": 'a$,$\r\n"b""",2\n',
}
ORDERED = ", first(payload), last(celsius), gauge(celsius, celsius) AS g"
AGGREGATES = [
    "count(*), count(sensor), sum(celsius), avg(celsius), stddev(celsius), var_pop(celsius)",
    "min(sensor), max(celsius)" + ORDERED,
    "approx_count_distinct(sensor, 0.1) AS n, approx_percentile(celsius, 0.9, 0.1) AS p",
    "approx_frequency(sensor, 's1', 0.1, 0.5) AS n",
    "top_k(sensor, 3, 0.1, 0.5) AS top, estimate, margin",
    "top_changes(sensor, 0.1, 4, 0.5) AS top, estimate",
]
STATEMENTS = [
    """INSERT INTO out SELECT sensor, first(payload), min(sensor), stddev(celsius)
       FROM TEMP GROUP BY sensor, sender, TUMBLE(3 EVENTS) WITH (max_keys = 4)""",
    """INSERT INTO out SELECT payload, last(payload) AS a FROM TEMP
       GROUP BY payload, HOP(30 SECONDS, 10 SECONDS) CONSUME WITH (max_keys = 2)""",
    """INSERT INTO out SELECT lag(payload) OVER (PARTITION BY payload) AS a FROM TEMP
       WITH (expire = 5 SECONDS)""",
    "DROP FROM TEMP WHERE payload MATCHES 'set'",
    """INSERT INTO out SELECT sender_port * 2 - sender_port % 7 AS a, floor(celsius / 3) AS b,
       length(coalesce(sensor, type)) AS c FROM TEMP WHERE sensor < type OR sensor LIKE '%_1%x%'""",
    """CREATE SOURCE B (up BOOL, n INT) FORMAT EVNT AT '10.1.1.3:9877' TYPES ALL;
       CREATE STREAM pool AT ('10.1.1.1:1', '10.1.1.2:1') PARTITION BY n;
       INSERT INTO pool SELECT * FROM B WHERE up OR n IS NULL""",
]


def put(text):
    return step("P", link(text))


def send(payload, n=1, copies=1, first=0, sender=1, mtu=0, stride=0):
    return step("D", 0, n - 1, copies - 1, first, sender, mtu, stride, payload)


def wait(seconds):
    return step("T", 1, seconds)


def ask(*questions, statement=0):
    return script(*(step("Q", statement, each) for each in questions))


def documented():
    for example in examples():
        steps, now = [put(example.text)], 0
        for time, payload in example.inputs:
            steps += wait(min(int(time) - now, 255)), send(payload)
            now = int(time)
        yield script(*steps, send(READING, 8), ask("keys 0"), wait(100), REPORT, END)


def stages():
    patterns = step("S", encode([Signature(1, "", (Pattern(b"s1"),))]))
    for each in STATEMENTS:
        program, watch = put(HEAD + each), ask("watch 10.1.1.1:1001 0", statement=PROGRAM)
        traffic = script(send(READING + " is a name too long for a key", 8), send("EVNT,B,true,1"))
        steps = [program, watch, traffic, program, wait(11), traffic, watch, step("M"), traffic]
        yield script(*[patterns] * ("MATCHES" in each), *steps, step("T", 0, 0), put(HEAD), CUT)


def predicates():
    rng = random.Random(0)
    for _ in range(6):
        wheres = [generate.predicate(rng, 3), *(generate.subscription(rng) for _ in range(8))]
        inserts = (f"INSERT INTO out SELECT * FROM E WHERE {each.ours};" for each in wheres)
        yield script(put("".join([HEAD, generate.SOURCE, *inserts])), send("EVNT,E,$,-$.5,a$,1", 8))


def shared_windows():
    for each in AGGREGATES:
        key = "" if "top" in each else "type, "
        text = f"INSERT INTO out SELECT {each} FROM TEMP GROUP BY {key}HOP(2 SECONDS, 1 SECOND)"
        traffic = send(READING, 8), wait(1), send(READING, 8, first=200), wait(1)
        yield script(put(HEAD + text), *traffic, wait(3))
        yield script(
            put(f"{HEAD} {text.replace(ORDERED, '')} ACROSS SWITCHES"),
            *traffic,
            ask("part 2000", "begin", "add ", "merge"),
            step("E", 0, 30, 1, 2),
            ask("add ", "merge", "send 2000 0 0", "release 2000"),
            wait(40),
        )

    # Counts of 2**62, which overflow a signed word when they are merged.
    text = "INSERT INTO out SELECT count(*), sum(celsius) FROM TEMP GROUP BY TUMBLE(1 SECOND)"
    huge = "80" * 8 + "40"
    parts = ask("begin", "add " + f"00{huge}0001{huge}" * 2, "merge", "send 1000 0 0")
    yield script(put(f"{HEAD} {text} ACROSS SWITCHES"), parts, wait(1))


def monitors():
    for function in ("avg", "var_pop"):
        text = f"INSERT INTO out MONITOR {function}(celsius) > 4 FROM TEMP PARTITION BY sensor"
        start = put(f"{HEAD} {text} WITH (expire = 1 MINUTE)"), send(READING, 3)
        talk = ask("report 1", "zone 2 1 0.5 1.5 0.25 1", "alert 5 1 3 0")
        yield script(*start, talk, wait(2), send("EVNT,TEMP,99,s1"), wait(70))
        yield script(*start, ask("alone", statement=PROGRAM), send(READING, 16), wait(70))

    text = "INSERT INTO out SELECT sensor FROM TEMP GROUP BY sensor, SILENCE(5 SECONDS)"
    start = put(f"{HEAD} {text} EXPECT ('s1', 'a', 'b')"), ask("shared 1"), send(READING, 3)
    yield script(*start, wait(6), ask("unheard 0", "release 0 1:011", "called"), wait(6))


def formats():
    for (format, lines), host in zip(LINES.items(), ["10.1.1.", "fd00::"] * 2, strict=True):
        source, stream = (f"{host}{n}" if "." in host else f"[{host}{n}]" for n in (3, 1))
        columns = "tag TEXT" + ", value FLOAT" * (format != "STATSD")
        head = f"""CREATE SOURCE s ({columns}) FORMAT {format} AT '{source}:1';
            CREATE STREAM out FORMAT {format.split()[0]} AT '{stream}:2'
              WITH (coalesce = 10 MILLISECONDS, max_size = 200);"""
        filters = "DROP FROM s WHERE value = 1; INSERT INTO out SELECT * FROM s WHERE value > 2"
        totals = """INSERT INTO out SELECT tag, sum(value) / count(*) AS value, avg(value) AS mean
            FROM s GROUP BY tag, HOP(2 SECONDS, 1 SECOND)"""
        for text in (filters, totals):
            yield script(
                put(head + text),
                send(lines, 3, sender=17),
                step("T", 2, 20),
                send(lines, copies=30, sender=33, mtu=60),
                send(lines, copies=8, mtu=1, stride=1),
                wait(2),
                send(lines),
                put(head),
                CUT,
            )


def raw_frames():
    whole = frames.datagram(b"EVNT,TEMP,1,hall", destination=9877)
    for host, ip in [("10.1.1.3", "10.1.1.3"), ("[fd00::3]", "fd00::3")]:
        if "." in ip:
            halves = [
                frames.ipv4(17, whole[:8], 0x2000, dst=ip),
                frames.ipv4(17, whole[8:], 1, dst=ip),
            ]
            query = bytes(12) + bytes.fromhex("08060001080006040001") + bytes(16)
            query += socket.inet_aton(ip)
        else:
            halves = [
                frames.ipv6(44, bytes([17, 0, 0, offset, 0, 0, 0, 1]) + data, dst=ip)
                for offset, data in [(1, whole[:8]), (8, whole[8:])]
            ]
            body = b"\x87" + bytes(7) + socket.inet_pton(socket.AF_INET6, ip)
            query = frames.ipv6(58, body).replace(b"\x3a\x40", b"\x3a\xff")
        for virtual in ("", "VIRTUAL"):
            text = f"""CREATE SOURCE TEMP (celsius FLOAT) FORMAT EVNT AT '{host}:9877' {virtual};
                CREATE STREAM out AT '{host.replace("3", "1")}:1'; UPDATE TEMP SET dscp = 9;
                INSERT INTO out SELECT * FROM TEMP WHERE celsius > 1 CONSUME"""
            fragments = [step("F", PROGRAM, each) for each in halves]
            datagram = frames.udp(whole[8:], destination=9877, v6=":" in ip, dst=ip)
            others = step("F", 0, query), step("F", 0, datagram), send(READING + ",", 3, 20, mtu=9)
            yield script(put(text), *fragments, fragments[1], *others, wait(2), REPORT)


def seeds():
    for each in (documented, stages, predicates, shared_windows, monitors, formats, raw_frames):
        yield from each()
