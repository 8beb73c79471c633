"""Parsers that share nothing with the engine's. Each takes one line, and returns its events as
mappings from columns to their texts, or nothing if it cannot be parsed."""

import csv
import json
import math
import re
from decimal import Decimal

DECIMAL = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
BLANKS = " \t\r"


def as_number(text):
    """Whole numbers are exact within 64 bits. What is not finite is reported as NULL."""
    if text is None or not re.fullmatch(f"[-+]?{DECIMAL}", text) or math.isinf(float(text)):
        return None
    exact = Decimal(text) if float(text) else Decimal(0)
    return int(exact) if exact == int(exact) and -(2**63) <= exact < 2**63 else float(text)


def convert(text, type):
    if text is None or type == "TEXT":
        return text
    number = as_number(text)
    if type == "BOOL":
        words = {"t": True, "true": True, "f": False, "false": False}
        return words.get(text.lower(), {0: False, 1: True}.get(number))
    if type == "INT" and not (
        number is not None and number % 1 == 0 and -(2**63) <= number < 2**63
    ):
        return None
    return number


def _refuse(word):
    raise ValueError(word)


def _texts(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(inner, f"{path}/{key}")
    elif value is not None:
        text = value if isinstance(value, str) else json.dumps(value)
        yield path[1:], re.sub("[\ud800-\udfff]", "\ufffd", text)


def json_line(line):
    """The standard library's. Columns are paths with slashes."""
    try:
        value = json.loads(line, parse_int=str, parse_float=str, parse_constant=_refuse)
    except ValueError:
        return []
    objects = value if isinstance(value, list) else [value]
    return [dict(_texts(each)) for each in objects if all(isinstance(o, dict) for o in objects)]


def csv_line(line, delimiter):
    """The standard library's. Columns are positions."""
    return [dict(enumerate(row)) for row in csv.reader([line], delimiter=delimiter, strict=True)]


_NAME = r"(?:\\[, =]|[^, =\n])++"
# Where InfluxDB's reading runs into an equals sign, a pair of backslashes may end the value.
_TAG = rf",({_NAME})=({_NAME}(?!=)|(?={_NAME}=)(?>(?:\\.|[^\\, =\n])*?\\\\(?=[, ])))"
_VALUE = rf'"(?:[^"\\]|\\.)*+"|-?[0-9]+i|[0-9]+u|-?{DECIMAL}|[tT]rue|TRUE|[fF]alse|FALSE|[tTfF]'
_FIELD = rf"({_NAME})=({_VALUE})(?=[, \t\r]|\Z)"
_POINT = re.compile(
    rf"(?!#)(?P<type>(?:\\[, ]|[^, \n])++)(?P<tags>(?:{_TAG})*) [ \t\r]*+"
    rf"(?P<fields>{_FIELD}(?:,{_FIELD})*)(?: [ \t\r]*(?P<time>-?[0-9]+))?",
    re.DOTALL,
)


def _unescape(text, escapes=", ="):
    return re.sub(rf"\\([{re.escape(escapes)}])", r"\1", text)


def influx_line(line):
    """The grammar of InfluxDB's line protocol reference, as a regular expression."""
    if not (point := _POINT.fullmatch(line.strip(BLANKS))):
        return []
    event, at = {}, point.start("tags")
    while at < point.end("tags"):
        tag = re.compile(_TAG).match(point.string, at)
        event[_unescape(tag[1])], at = _unescape(tag[2]), tag.end()
    for key, value in re.findall(f",{_FIELD}", "," + point["fields"], re.DOTALL):
        if value[0] == '"':
            value = _unescape(value[1:-1], '"\\')
        elif value[-1] in "iu":
            if not -(2**63) <= int(value[:-1]) < (2**63 if value[-1] == "i" else 2**64):
                return []
            value = value[:-1]
        elif value[0] not in "tTfF" and math.isinf(float(value)):
            return []
        event[_unescape(key)] = value
    if point["time"] and abs(int(point["time"])) >= 2**63 - 1:
        return []
    return [event | {"type": _unescape(point["type"]), "time": point["time"]}]


_READING = re.compile(
    r"([^|]*)\|(ms|[cghds])[ \t\r]*((?>\|@[^|:]*|\|[^|@\0- ][^|]*+)*+)(?::(?=.)|\Z)", re.DOTALL
)


def statsd_line(line):
    """Etsy's metric types, and Datadog's description of its datagram format."""
    name, _, rest = line.strip(BLANKS).partition(":")
    readings = list(_READING.finditer(rest))
    if not name or "|" in name or name.startswith("_e{") or "".join(r[0] for r in readings) != rest:
        return []
    events = []
    for values, kind, extras in (reading.groups() for reading in readings):
        common = {"rate": "1", "tags": None}
        for extra in extras.split("|")[1:]:
            if extra[0] == "#":
                common["tags"] = extra[1:].rstrip(BLANKS)
            elif extra[0] == "@":
                common["rate"] = extra[1:].strip(BLANKS)
                if not 0 < (as_number(common["rate"]) or 0) <= 1:
                    return []
        tags = (common["tags"] or "").split(",")
        common = dict(tag.strip(BLANKS).partition(":")[::2] for tag in tags) | common
        values = [each.strip(BLANKS) for each in ([values] if kind == "s" else values.split(":"))]
        for value in values:
            if not (value if kind == "s" else re.fullmatch(f"[-+]?{DECIMAL}", value)):
                return []
            column = "delta" if kind == "g" and value[0] in "+-" else "value"
            member = value if kind == "s" else None
            events.append(common | {"type": name, "kind": kind, column: value, "member": member})
        if len(values) > 1 and len(readings) > 1:
            return []
    return events
