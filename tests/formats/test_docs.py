"""The example on each format's page."""

import re
from pathlib import Path

import pytest

from tests.formats import wire

DOCS = Path(__file__).parents[2] / "docs"
BOUNDS = b"window_start=1800000000,window_end=1800000060,partial=false"
CLIMATE = b'{"type":"climate","device":{"id":"a7"},"readings":[%g,40]}'


@pytest.mark.parametrize(
    "page, port, sent, expected",
    [
        (
            "statsd",
            8125,
            b"debug.x:1|c\na:1|c|@0.5\na:1|c\na:1|c|#env:test\ng:+1|g\nu:x|s\nu:x|s\nt:5|ms",
            [b"a:3|c", b"g:+1|g", b"t:5|ms", b"u:x|s"],
        ),
        (
            "influx",
            8089,
            b"cpu,host=a usage=1\ncpu,host=a usage=3\ncpu,host=test usage=9\nmem free=1",
            [b"cpu_1m,host=a mean=2,peak=3," + BOUNDS, b"mem free=1"],
        ),
        (
            "json",
            5170,
            CLIMATE % 31 + CLIMATE % 31.2,
            [b'{"device":"a7","celsius":31}', CLIMATE % 31],
        ),
        (
            "csv",
            7000,
            b"pump 7;3.2;true\npump 8;0;false",
            [b"pressure,pump=pump\\ 7 bar=3.2", b"pump 7;3.2;true"],
        ),
    ],
)
def test_example(rig, page, port, sent, expected):
    (text,) = re.findall(r"```sql\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL)
    rig.start(text, "")
    out = wire.receive(rig, [wire.whole(sent, destination=port)])
    out += wire.receive(rig, [b""], 60) + wire.receive(rig, [b""], 61)
    assert sorted(x for each in wire.datagrams(out) for x in each.payload.splitlines()) == expected
