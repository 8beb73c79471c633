"""Turns Snort 2, Snort 3 and Suricata rules into signatures.

A signature may hit where its rule would not fire, so whatever is unknown widens it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ryu_app.patterns import syntax
from ryu_app.patterns.contents import Content, is_snort3, needed_patterns, read_contents
from ryu_app.patterns.ports import PortReader
from ryu_app.patterns.signature import (
    MAX_SIGNATURES,
    PatternError,
    PatternSet,
    Scope,
    Signature,
    Uncovered,
)

MAX_RULES = 2 * MAX_SIGNATURES  # With those that are not covered.
MAX_VARIABLES = 1000

_TCP = re.compile(
    r"tcp(-pkt|-stream)?|http1?|tls|ssl|ssh|smtp|imap|pop3|ftp(-data)?|smb|rdp|rfb|mqtt|modbus"
    r"|telnet|pgsql|file"
)
_UDP = re.compile(r"udp|dhcp|ntp|tftp|snmp|ike(v2)?|bittorrent-dht")
_NO_PAYLOAD = re.compile(r"icmp(v[46])?|igmp|sctp|gre|esp|arp|ether|pkthdr")
_ENCODED = re.compile(r"http2|doh2|quic|websocket")
_SID = re.compile(r"[;(]\s*+[sS][iI][dD]\s*+:\s*+([0-9]{1,10})\s*+[;)]")
_VARIABLE = re.compile(r"(ip|port|)var\s+(\S+)\s+([^#]*).*", re.IGNORECASE)


class ParsedRule(NamedTuple):
    line: int
    sid: int | None
    rule: syntax.Rule


def read_rules(text: str, variables: Mapping[str, str]) -> PatternSet:
    """Imports a rule file. `variables` define ports, and override the file's own portvars."""
    result = PatternSet()
    defined: dict[str, str] = {}
    rules = list(parse_rules(text, defined, result.uncovered))
    ports = PortReader({**defined, **variables})
    marks = [is_snort3(parsed.rule) for parsed in rules]
    any_snort3 = any(marks)

    decoded = widened = 0
    for (line, sid, rule), snort3 in zip(rules, marks, strict=True):
        try:
            contents = read_contents(rule.options, backward=not snort3, forward=any_snort3)
            result.signatures.append(_signature(sid or line, rule, contents, ports))
        except PatternError as error:
            result.uncovered.append(Uncovered(line, sid, str(error)))
        else:
            decoded += any(content.buffer.decoded for content in contents)
            widened += any(content.hidden_by for content in contents)
    result.uncovered.sort(key=lambda entry: entry.line)

    if ports.undefined:
        names = ", ".join(f"${name}" for name in sorted(ports.undefined))
        result.notes.append(f"undefined, and so taken as any port: {names}")
    if decoded:
        result.notes.append(
            f"signatures that look in a URI, body or file, and miss one that is sent compressed "
            f"or escaped: {decoded:,}"
        )
    if widened:
        result.notes.append(
            f"signatures that leave out a content which is not on the wire: {widened:,}"
        )
    return result


def parse_rules(
    text: str, variables: dict[str, str], unreadable: list[Uncovered]
) -> Iterator[ParsedRule]:
    """Yields the rules of a file, and adds the rest to `variables` or to `unreadable`."""
    for count, (line, statement) in enumerate(syntax.statements(text)):
        if count >= MAX_RULES:
            raise PatternError(f"a file may have at most {MAX_RULES:,} rules")
        if variable := _VARIABLE.fullmatch(statement):
            variables[variable[2]] = variable[3]
            if len(variables) > MAX_VARIABLES:
                raise PatternError(
                    f"line {line}: a file may have at most {MAX_VARIABLES:,} variables"
                )
            continue
        match = _SID.search(statement)
        sid = int(match[1]) if match else None
        try:
            yield ParsedRule(line, sid, syntax.parse_rule(statement))
        except PatternError as error:
            unreadable.append(Uncovered(line, sid, str(error)))


def _signature(
    id_: int, rule: syntax.Rule, contents: list[Content], ports: PortReader
) -> Signature:
    options = dict(rule.options)
    if id_ >= 1 << 32:
        raise PatternError("its sid does not fit in 32 bits")
    if rule.header[0] in ("pass", "config"):
        raise PatternError(f"a {rule.header[0]} rule raises no alert")
    scope = _scope(rule.header[1].lower() if rule.header[1:] else "ip", options)
    if not contents:
        raise PatternError("it has no positive content")
    patterns = needed_patterns(contents)
    if not patterns:
        keyword = contents[0].hidden_by or "a decoded buffer"
        raise PatternError(f"its contents are in {keyword}, which is not on the wire")

    name = options.get("msg", "").removeprefix('"').removesuffix('"')
    name = re.sub(r"\\(.)", r"\1", name) if "\\" in name else name
    name = name.encode("latin-1").decode(errors="replace")
    if len(rule.header) < 7:
        return Signature(id_, name, patterns, scope)
    _, _, _, source, direction, _, destination = rule.header
    if direction == "=>":
        raise PatternError("its contents are in both directions of a connection")
    if direction == "<>":
        scope |= Scope.EITHER_WAY
    return Signature(id_, name, patterns, scope, ports.read(source), ports.read(destination))


def _scope(protocol: str, options: Mapping[str, str]) -> Scope:
    protocol = protocol.partition(":")[0]
    number = options.get("ip_proto", "").lower()
    if protocol == "ip" and number.isalnum():
        protocol = {"6": "tcp", "17": "udp"}.get(number, number)
        if protocol not in ("tcp", "udp"):
            raise PatternError(f"IP protocol {number} is neither TCP nor UDP")
    if _NO_PAYLOAD.fullmatch(protocol):
        raise PatternError(f"{protocol} is neither TCP nor UDP")
    if _ENCODED.fullmatch(protocol):
        raise PatternError(f"{protocol} is encoded on the wire")
    if _TCP.fullmatch(protocol):
        return Scope.TCP
    return Scope.UDP if _UDP.fullmatch(protocol) else Scope.BOTH
