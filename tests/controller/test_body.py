"""Reading request bodies."""

import json
import struct
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ryu_app.errors import BadInput
from ryu_app.rules import values
from ryu_app.rules.body import parse

documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just(0.25),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (b'{"dl_type":0x0800, "a": [1, 2,],\r\n}', {"dl_type": 2048, "a": [1, 2]}),
        (b'\xef\xbb\xbf{"a": 1}', {"a": 1}),
        (b"{'a': 'it\\'s', 'b': True, # a note\n}", {"a": "it's", "b": True}),
        (b'{"a": "0x10,] # \\" 10.1.1.1", "b": 0X1f}', {"a": '0x10,] # " 10.1.1.1', "b": 31}),
        (b" \n", {}),
        (b'// rules\r{"a": "//", // one\r}', {"a": "//"}),
        ("{'a':\xa0'\xa0', 'b': '\"', \"c\": \"'\"}".encode(), {"a": "\xa0", "b": '"', "c": "'"}),
        (b'["' + b"[" * 50 + b'"]', ["[" * 50]),
        (b"[" + b"1, 0x2, " * 3000 + b"3.5, " * 3000 + b"]", [1, 2] * 3000 + [3.5] * 3000),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_forms_that_scripts_send(text, value):
    assert parse(text) == value


@given(documents)
def test_json_and_python_literals_agree(document):
    assert parse(json.dumps(document).encode()) == document
    assert parse(f"[{json.dumps(document)},]".encode()) == [document]


@given(st.text("{}[],:'\"\\#\n 0x1.e-aT"))
def test_any_text_is_read_or_refused(text):
    try:
        value = parse(text.encode())
    except BadInput:
        return
    assert parse(json.dumps(value).encode()) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"a": 1,\n"nw_dst": 10.1.1.1}', 'line 2: nw_dst: unquoted address 10.1.1.1; write "10'),
        (b'{"dl_dst": 00:00:00:00:00:01}', "dl_dst: unquoted address 00:00:00:00:00:01"),
        (b'{"nw_src": 10.0.0.0/8}', "nw_src: unquoted address 10.0.0.0/8"),
        (b'{"e_type": TEMP}', 'e_type: unquoted text TEMP; write "TEMP"'),
        (b'{"m": {"nw_dst": "a", "nw_dst": "b",}}', 'repeated key "nw_dst"'),
        (b'{"a": 1,,"b": 2}', "line 1: not JSON"),
        (b"```json\n{}\n```", "line 1: unexpected ```json; remove"),
        ("{\u201ca\u201d: 1}".encode(), "use plain quotes"),
        ('{"a": 1}'.encode("utf-16-le"), "as UTF-16 does"),
        (b'{"a": NaN}', "NaN is not a finite number"),
        (b'{"a": 1e999}', "out of range"),
        (b"[" + b"9" * 5000 + b"]", "at most 4,300 digits"),
        (b"[" * 17 + b"]" * 17, "nested more than 16"),
        (b"[" * 100_000, "nested more than 16"),
        ('{"a": 1}'.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(BadInput) as caught:
        parse(text)
    assert message in str(caught.value)


def expected_number(text):
    exact = Fraction(text)
    for candidate in (exact, Fraction(float(exact))):
        if candidate.denominator == 1 and -(2**63) <= candidate < 2**63:
            return struct.pack("!Qq", 1, int(candidate))
    return struct.pack("!Qd", 2, float(exact))


edges = st.sampled_from([0, 80, 2**53, 2**63, -(2**63), 2**64]).flatmap(
    lambda edge: st.integers(edge - 1100, edge + 1100)
)


@given(edges, st.sampled_from(["", ".0", ".5", ".000000000000000000001"]), st.integers(-3, 3))
def test_numbers_reach_the_wire_exactly(whole, fraction, exponent):
    text = f"{whole}{fraction}" + (f"e{exponent}" if exponent else "")
    expected = expected_number(text)
    assert values.NUMBER.read(text) == expected
    assert values.NUMBER.read(parse(text.encode())) == expected
    assert values.NUMBER.read(json.loads(json.dumps(parse(text.encode())))) == expected
