"""Plain lists and IDS rule files."""

import codecs
import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evs_tools.frames import tcp, udp
from ryu_app.patterns.files import read_set
from ryu_app.patterns.signature import Pattern, PatternError, Scope, encode


def rule(options, header="tcp any any -> any any"):
    return f'alert {header} (msg:"m"; {options} sid:7;)'


def signature(text, **options):
    result = read_set(text.encode(), **options)
    assert not result.uncovered
    [only] = result.signatures
    return only


def test_a_line_of_a_list_is_literal():
    lines = [b"a|00|b", b"c:\\x41", b"#!/bin/sh", b"GET ", b"\xff\x01", b"alert(1)", b"drop t (x;"]
    result = read_set(b"\n".join(lines))
    assert [(s.id, s.patterns) for s in result.signatures] == [
        (number, (Pattern(line),)) for number, line in enumerate(lines, 1)
    ]
    assert [note.split(":")[0] for note in result.notes] == ["line 3", "line 5", "line 4"]


def test_a_list_can_spell_any_bytes_and_ignore_case():
    assert signature('content:"A|0d 0a|B"; nocase;').patterns == (Pattern(b"a\r\nb", True),)
    assert signature("Abc", nocase=True).patterns == (Pattern(b"abc", True),)


@pytest.mark.parametrize("text", ["one\ntwo\n", rule('content:"one";') + "\n"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data + b"\n \t\n",
        bytes.rstrip,
    ],
)
def test_files_as_people_save_them(text, saved):
    assert read_set(saved(text.encode())) == read_set(text.encode())


def test_rules_in_capitals_are_not_taken_for_a_list():
    text = "portvar P 80\n" + rule('content:"42"; nocase;', "tcp any any -> any $P")
    assert encode([signature(text.upper())]) == encode([signature(text)])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n\n", "no usable pattern"),
        (b"#" + rule('content:"a";').encode(), "no usable pattern"),
        (rule("dsize:1;").encode(), "line 1: it has no positive content"),
        (b"a\n" + b"b" * 1025, "line 2: a pattern may have at most 1,024 bytes"),
        (b"\n".join(b"%d" % i for i in range(100_001)), "line 100001: .* at most 100,000"),
        (b'content:"a"; depth:1;', "line 1: a list takes only"),
        (b'content:"|4|"', "hexadecimal"),
        ("one".encode("utf-16"), "UTF-16"),
        ("one".encode("utf-16-le"), "line 1: this has zero bytes, as UTF-16"),
        (rule('content:"a";').replace(" ", "\xa0").encode(), "line 1: it has no-break spaces"),
        (gzip.compress(b"one"), "compressed"),
        (rule('content:"a";').encode() + b"\n/* open", "line 2 has no"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(data, cause):
    with pytest.raises(PatternError, match=cause):
        read_set(data)


SNORT2 = r"""
# A comment.
portvar WEB [80,8000:8080]
alert tcp $EXTERNAL_NET any -> [10.0.0.0/8, !10.0.0.1] $WEB (msg:"Say \"hi\"\; (now)"; \
    uricontent:"/login.php"; nocase; content:"a\;b|00 ff|"; offset:2; \
    content:!"no"; nocase; pcre:"/a"b\;/"; sid:7; rev:1;)
"""
SNORT3 = r"""
portvar WEB [80,8000:8080]
/* alert tcp ( content:"off"; sid:8; )
*/
alert tcp $EXTERNAL_NET any -> $HOME_NET $WEB
(
    msg:"Say \"hi\"; (now)";
    # A comment.
    http_uri; content:"/login.php", nocase;
    pkt_data; content:"a;b|00ff|",offset 2;
    content:!"no",nocase;
    service:http; sid:7;
)
"""
SURICATA = (
    r'drop http any any -> any [80,8000:8080] (msg:"Say \"hi\"\; (now)"; http.uri; '
    r'content:"/LOGIN.php"; nocase; http.request_body; content: "a|3b|b|00 FF|"; sid: 7)'
)


@pytest.mark.parametrize("text", [SNORT2, SNORT3, SURICATA])
def test_one_rule_in_three_dialects(text):
    patterns = Pattern(b"/login.php", True), Pattern(b"a;b\0\xff")
    ports = (80, 80), (8000, 8080)
    assert signature(text) == (7, 'Say "hi"; (now)', patterns, Scope.TCP, (), ports)


@pytest.mark.parametrize(
    ("header", "scope"),
    [
        ("udp any any -> any any", Scope.UDP),
        ("dns any any -> any any", Scope.BOTH),
        ("ip any any <> any any", Scope.BOTH | Scope.EITHER_WAY),
        ("http", Scope.TCP),
    ],
)
def test_protocols(header, scope):
    assert signature(rule('content:"a";', header)).scope == scope


@pytest.mark.parametrize(
    ("ports", "ranges"),
    [
        (":1023", ((0, 1023),)),
        ("1024:", ((1024, 65535),)),
        ("!80", ((0, 79), (81, 65535))),
        ("[1:9, ![3,4], !9]", ((1, 2), (5, 8))),
        ("[$WEB,22]", ((22, 22), (80, 81))),
        ("$UNKNOWN", ()),
        ("!$UNKNOWN", ()),
        ("[1:9,!$UNKNOWN]", ((1, 9),)),
    ],
)
def test_ports(ports, ranges):
    text = rule('content:"a";', f"tcp any {ports} -> any any")
    assert signature(text, variables={"WEB": "80, 81"}).source_ports == ranges


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (rule('pcre:"/a/"; content:!"b";'), "no positive content"),
        (rule('content:"a";', "icmp any any -> any any"), "icmp is neither"),
        (rule('ip_proto:47; content:"a";', "ip any any -> any any"), "47 is neither"),
        (rule('ja3.hash; content:"e7d705a3";'), "ja3.hash"),
        (rule('file.data; to_md5; content:"a";'), "to_md5"),
        (rule('base64_decode; base64_data; content:"a";'), "base64_data"),
        (rule('content:"|0g|";'), "hexadecimal"),
        (rule('content:"a" content:"b";'), "one quoted string"),
        (rule('content:"a";', "tcp any 70000 -> any any"), "not a port"),
        (rule('content:"a";', "tcp any !any -> any any"), "no port"),
        (rule('content:"a";', "tcp any -> any any"), "header"),
        (rule('content:"a";').replace("alert", "pass"), "pass rule"),
        (rule('content:"a";').replace("alert", "alrt"), "action"),
        (rule('content:"a";')[:-1], "not a rule"),
    ],
)
def test_a_rule_that_is_not_covered_is_reported_and_spoils_no_other(text, reason):
    good = rule('content:"good";')
    result = read_set(f"{good}\n{text}\n{good}".encode())
    [(line, sid, why)] = result.uncovered
    assert (line, sid, len(result.signatures)) == (2, 7, 2)
    assert reason in why


def query(name):
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return udp(bytes(12) + labels + b"\0\0\1\0\1", destination=53)


def request(uri=b"/", host=b"a.test", agent=b"curl"):
    return tcp(b"GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: %s\r\n\r\n" % (uri, host, agent))


@pytest.mark.parametrize(
    ("options", "hit", "miss"),
    [
        ('dns.query; content:"bad.test"; endswith;', query(b"x.bad.test"), query(b"bad.test.x")),
        ('dns.query; dotprefix; content:".bad.test";', query(b"bad.test"), query(b"xbad.test")),
        ('dns_query; bsize:4; content:"a.co";', query(b"a.co"), query(b"aa.co")),
        ('http.host; dotprefix; content:".bad.test";', request(host=b"BAD.test"), request()),
        ('http.uri; content:"union select";', request(b"/?union%20select"), request(b"/?union")),
        ('content:"union select"; http_uri;', request(b"/?union+select"), request(b"/?union")),
        ('http.header_names; content:"|0d0a|Host|0d0a|User-Agent|0d0a|";', request(), tcp(b"Host")),
        ('http.user_agent; content:"z"; depth:1;', request(agent=b"z"), request(agent=b"Mozilla")),
        ('tls.cert_subject; content:"O=Evil, CN=x.test";', tcp(b"\4Evil1\6x.test"), tcp(b"Evil")),
        ('file.data; to_lowercase; content:"evil";', tcp(b"EVIL"), tcp(b"good")),
        ('content:"evil"; ja3.hash; content:"e7d705a3";', tcp(b"evil"), tcp(b"e7d705a3")),
        (f'content:"{"a" * 1024}bc";', tcp(b"a" * 1024 + b"bc"), tcp(b"a" * 1024)),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_contents_are_sought_as_they_are_on_the_wire(run_scan, options, hit, miss):
    text = rule(options, "ip any any -> any any")
    assert (run_scan(text, [hit])[0], run_scan(text, [miss])[0]) == ([[7]], [[]])


@given(st.sampled_from([SNORT2, SNORT3, SURICATA]), st.integers(0, 300), st.binary(max_size=3))
def test_a_damaged_file_is_imported_or_refused_by_name(text, position, junk):
    data = text.encode()
    try:
        result = read_set(data[:position] + junk + data[position + 2 :])
    except PatternError as error:
        assert str(error)
    else:
        assert all(s.patterns and all(p.text for p in s.patterns) for s in result.signatures)
        assert encode(result.signatures).startswith(b"EVSP")


def test_every_published_rule_is_accounted_for(shared_data):
    data = b"".join(path.read_bytes() for path in shared_data.glob("rules/*/*.rules"))
    result = read_set(data)
    assert len(result.signatures) + len(result.uncovered) == data.count(b"\nalert ")
    assert len(result.uncovered) < 20
