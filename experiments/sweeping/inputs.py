"""Makes the files that users bring, at any size. Each is a mixture that depends on `rng`."""

import struct
from random import Random
from typing import Any

from evs_tools import frames

CONSUMER = "10.1.1.1"
SOURCES = """\
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT, floor INT) FORMAT EVNT AT '10.1.1.3:9877';
CREATE SOURCE metrics (host TEXT) FORMAT STATSD AT '10.1.1.3:8125';
"""
PIPELINE = f"""{SOURCES}
CREATE STREAM hot AT '{CONSUMER}:1';
CREATE STREAM stats AT '{CONSUMER}:2';
DROP FROM TEMP WHERE celsius < 0;
INSERT INTO hot SELECT * FROM TEMP WHERE celsius >= 80 CONSUME;
INSERT INTO stats SELECT sensor, avg(celsius) AS mean FROM TEMP GROUP BY sensor, TUMBLE(1 MINUTE);
DROP FROM metrics WHERE type LIKE 'debug.%';
"""
_EPOCH = 1_800_000_000


def word(rng: Random, shortest: int = 4, longest: int = 12) -> str:
    return "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(shortest, longest)))


def rules(rng: Random, count: int) -> list[dict[str, Any]]:
    """Returns bodies for /stats/flowentry/add."""
    made = []
    for n in range(count):
        match: dict[str, Any] = {"dl_type": 2048, "nw_proto": 17, "tp_dst": rng.randint(1, 9999)}
        actions: list[dict[str, Any]] = [{"type": "OUTPUT", "port": rng.randint(1, 48)}]
        if rng.random() < 0.25:
            match["nw_dst"] = f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}"
        else:
            match["e_type"] = f"{word(rng).upper()}{n}"
            gate = rng.choice(["SET_MIN", "SET_MAX", "SET_MOV_MAX"])
            actions.insert(0, {"type": gate, "value": round(rng.uniform(-50, 150), 2)})
        made.append({"dpid": 1, "priority": rng.randint(1, 9), "match": match, "actions": actions})
    return made


def flows(rng: Random, count: int) -> str:
    """Returns a file for ovs-ofctl."""
    return "".join(
        f"priority={rng.randint(1, 9)},udp,e_type={word(rng).upper()}{n},actions="
        f"{rng.choice(['set_min', 'set_max', 'mov_max'])}:{rng.uniform(-50, 150):.2f},"
        f"output:{rng.randint(1, 48)}\n"
        for n in range(count)
    )


def _condition(rng: Random) -> str:
    low = round(rng.uniform(-50, 150), 1)
    tests = [
        f"celsius BETWEEN {low} AND {low + rng.randint(1, 9):.1f}",
        f"sensor = '{word(rng)}'",
        f"sensor LIKE '{word(rng, 2, 4)}%'",
        f"floor IN ({', '.join(map(str, rng.sample(range(99), rng.randint(1, 5))))})",
        f"(celsius * 1.8 + 32 > {low} OR floor IS NULL)",
    ]
    return " AND ".join(rng.sample(tests, rng.randint(1, 2)))


def subscriptions(rng: Random, count: int) -> str:
    """Returns a file of queries, with a stream and a statement for each subscriber."""
    lines = [SOURCES]
    for n in range(count):
        selected, rest = rng.choices(
            [
                ("*", ""),
                ("sensor, celsius", ""),
                ("*", f" QUALIFY changed(celsius, {rng.randint(1, 9)}) OVER (PARTITION BY sensor)"),
                ("max(celsius) AS peak", f" GROUP BY floor, TUMBLE({rng.randint(1, 99)} SECONDS)"),
            ],
            [7, 1, 1, 1],
        )[0]
        lines += (
            f"CREATE STREAM s{n} AT '{CONSUMER}:{1 + n % 65535}';  -- {word(rng)}",
            f"INSERT INTO s{n} SELECT {selected} FROM TEMP WHERE {_condition(rng)}{rest};",
        )
    return "\n".join(lines)


def block_list(rng: Random, count: int) -> str:
    """Returns a file of queries that has `count` values in its lists."""
    texts = ",\n".join(f"'{word(rng)}'" for _ in range(count // 2))
    numbers = ", ".join(str(rng.randint(-(10**9), 10**9)) for _ in range(count // 2))
    return f"{SOURCES}DROP FROM TEMP WHERE sensor IN ({texts}) OR floor IN ({numbers});"


def pattern_list(rng: Random, count: int) -> str:
    return "".join(f"{word(rng)}.{word(rng, 3, 20)}\n" for _ in range(count))


def ids_rules(rng: Random, count: int) -> str:
    """Returns rules in Suricata's syntax, about as long as published ones."""
    lines = []
    for sid in range(1, count + 1):
        head, body = rng.choice(
            [
                ("http $HOME_NET any -> $EXTERNAL_NET any", 'http.uri; content:"/{}.php?{}=";'),
                ("dns $HOME_NET any -> any any", 'dns.query; content:"{}.{}"; nocase; endswith;'),
                (
                    f"tcp any any -> $HOME_NET [{rng.randint(1, 999)},8080]",
                    'content:"|00 01|{}|ff|"; depth:40; content:"{}"; distance:0; fast_pattern;',
                ),
            ]
        )
        lines.append(
            f'alert {head} (msg:"{word(rng)} {word(rng)} activity"; flow:established,to_server; '
            f"{body.format(word(rng), word(rng))} reference:url,{word(rng)}.example/{word(rng)}; "
            f"classtype:trojan-activity; sid:{sid}; rev:{rng.randint(1, 9)}; "
            f"metadata:created_at 2020_01_01, signature_severity Major, tag {word(rng)};)\n"
        )
    return "".join(lines)


def _capture(rng: Random, pool: list[bytes], count: int) -> bytes:
    """Returns `count` frames from `pool`, a millisecond apart."""
    head = struct.Struct("<4I").pack
    return frames.pcap([]) + b"".join(
        head(_EPOCH + n // 1000, n % 1000 * 1000, len(frame), len(frame)) + frame
        for n, frame in enumerate(rng.choices(pool, k=count))
    )


def _datagram(rng: Random, text: str, port: int) -> bytes:
    sender = f"10.1.2.{rng.randint(1, 50)}"
    return frames.udp(text.encode(), rng.randint(40000, 40009), port, src=sender, dst="10.1.1.3")


def native_capture(rng: Random, count: int) -> bytes:
    events = (
        f"EVNT,TEMP,{rng.uniform(-10, 100):.2f},s{rng.randrange(500)},{rng.randrange(99)}"
        for _ in range(20_000)
    )
    return _capture(rng, [_datagram(rng, each, 9877) for each in events], count)


def statsd_capture(rng: Random, count: int) -> bytes:
    """Returns `count` metrics, ten to a datagram."""
    names = [f"{rng.choice(['debug', 'web', 'db'])}.{word(rng)}" for _ in range(300)]
    payloads = (
        "\n".join(
            f"{name}:{rng.randrange(999)}|ms|#host:h{n % 9}" for name in rng.sample(names, 10)
        )
        for n in range(2000)
    )
    return _capture(rng, [_datagram(rng, each, 8125) for each in payloads], count // 10)


def text_capture(rng: Random, count: int, patterns: list[str]) -> bytes:
    """Returns datagrams of about 350 bytes, of which a tenth hold one of `patterns`."""
    words = [word(rng) for _ in range(5000)]
    payloads = (
        " ".join(rng.choices(words, k=rng.randint(5, 70)) + rng.choices(patterns, k=n % 10 == 0))
        for n in range(5000)
    )
    return _capture(rng, [_datagram(rng, each, 514) for each in payloads], count)


def readings(rng: Random, count: int) -> str:
    """Returns a data logger's CSV file."""
    rows = (
        f"{_EPOCH + n},s{n % 16},{rng.gauss(20, 9):.3f},{rng.uniform(0, 99):.1f}\n"
        for n in range(count)
    )
    return "time,sensor,temperature,humidity\n" + "".join(rows)
