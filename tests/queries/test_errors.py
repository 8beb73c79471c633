"""A mistake is refused with its line, its column and a likely fix."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ryu_app.errors import BadInput
from ryu_app.queries.compiler import compile_module
from ryu_app.queries.linker import Program
from ryu_app.text import utf8
from tests.queries.examples import documented_files
from tests.queries.rig import HEAD

SELECT = "INSERT INTO out SELECT"
WINDOW = "FROM TEMP GROUP BY sensor, TUMBLE(1 SECOND)"
SILENCE = "FROM TEMP GROUP BY sensor, SILENCE(1 SECOND)"

# "^" marks the place.
MISTAKES = [
    ("DROP FROM TEMP WHERE ^celsus > 1", 'unknown column "celsus"; did you mean "celsius"?'),
    ("DROP FROM ^TMP", 'did you mean "TEMP"?'),
    ("INSERT INTO ^ot SELECT * FROM TEMP", 'did you mean "out"?'),
    ("DROP FROM TEMP ^WHER celsius > 1", "did you mean WHERE?"),
    ("^INSRT INTO out SELECT * FROM TEMP", "did you mean INSERT?"),
    ("DROP FROM TEMP ^DROP FROM TEMP", 'end the statement before it with ";"'),
    ("DROP FROM TEMP WHERE celsius >^", "unexpected end of the text; expected a column or a value"),
    ("DROP FROM TEMP WHERE (celsius > 1^;", '")"'),
    ("DROP FROM TEMP WHERE celsius > 1 ^&& celsius < 2", "write AND"),
    ("DROP FROM TEMP WHERE sensor = ^'a", "no closing quote"),
    ("DROP FROM TEMP WHERE sensor = ^\u2018a\u2019", "plain single quotes"),
    ('DROP FROM TEMP WHERE sensor LIKE ^"a%"', "put text in single quotes"),
    ("DROP FROM TEMP WHERE sensor = ^7", "put it in single quotes"),
    ("DROP FROM TEMP WHERE celsius IN (1, ^'2')", "remove the quotes"),
    ("DROP FROM TEMP WHERE sensor IN ('a', ^-2, 'b')", "put it in single quotes"),
    ("DROP FROM TEMP WHERE celsius IN (1, 2, 3 ^4, 5)", 'expected ")" or ","'),
    ("DROP FROM TEMP WHERE celsius IN (1, ^1e999, 3)", "out of range"),
    ("DROP FROM TEMP WHERE celsius < 25^,5", "write a decimal point"),
    ("DROP FROM TEMP ^/* a; b", "no */"),
    ("^Queries for the plant", "a comment starts with --"),
    (f"{SELECT} sensor {SILENCE} EXPECT ('a', (^'b', 'c'), 'd')", "a key has 1 values"),
    (f"{SELECT} sensor {SILENCE} EXPECT ('a', ^NULL, 'd')", "NULL cannot be expected"),
    (f"{SELECT} sensor FROM TEMP GROUP BY sensor, TUMBLE(INTERVAL ^'x' DAY)", "whole millis"),
    ("DROP FROM TEMP WHERE ^sensor + 1 > 2", "a number is needed"),
    ("DROP FROM TEMP WHERE ^celsius LIKE '1%'", "text is needed"),
    ("DROP FROM TEMP WHERE celsius = ^NULL", "use IS NULL"),
    ("DROP FROM TEMP WHERE ^celsius", "not a condition"),
    ("DROP FROM TEMP WHERE celsius > ^1e999", "out of range"),
    ("DROP FROM TEMP WHERE ^changed(celsius) OVER ()", "use QUALIFY"),
    ("DROP FROM TEMP QUALIFY ^changed(celsius)", "add OVER (PARTITION BY"),
    ("DROP FROM TEMP QUALIFY changed(celsius, 1, ^5) OVER ()", "a time, such as 5 SECONDS"),
    ("DROP FROM TEMP QUALIFY ^changed(sensor, 1) OVER ()", "text has no dead band"),
    ("DROP FROM TEMP QUALIFY ^hysteresis(celsius, 9, 1) OVER ()", "less than high"),
    ("DROP FROM TEMP QUALIFY lag(celsius) OVER () = max(celsius) ^OVER (PARTITION BY type)", "one"),
    ("DROP FROM TEMP QUALIFY duplicate(1 DAY) OVER () WITH (^max_key = 5)", '"max_keys"'),
    ("DROP FROM TEMP QUALIFY duplicate(1 DAY) OVER () WITH (max_keys = ^0)", "from 1 to"),
    ("UPDATE TEMP SET dscp = ^64", "from 0 to 63"),
    (f"{SELECT} ^FROM TEMP", "something is missing before FROM"),
    (f"{SELECT} ^celsius + 1 FROM TEMP", "add AS"),
    (f"{SELECT} sensor, ^sensor FROM TEMP", "selected twice"),
    (f"{SELECT} ^avg(celsius) FROM TEMP", "add GROUP BY TUMBLE"),
    (f"{SELECT} ^avgg(celsius) {WINDOW}", 'did you mean "avg"?'),
    (f"{SELECT} ^celsius {WINDOW}", "add it to GROUP BY"),
    (f"{SELECT} ^* {WINDOW}", "select keys and aggregates"),
    (f"{SELECT} ^count(*) AS partial {WINDOW}", "use another name"),
    (f"{SELECT} sensor {WINDOW} HAVING max(^celcius) > 1", 'did you mean "celsius"?'),
    (f"{SELECT} sensor FROM TEMP ^GROUP BY sensor", "add TUMBLE"),
    (f"{SELECT} sensor FROM TEMP GROUP BY sensor, ^TUMBLE(60)", "write TUMBLE(60 SECONDS)"),
    (f"{SELECT} sensor FROM TEMP GROUP BY sensor, TUMBLE(60 ^SECNDS)", "did you mean SECONDS?"),
    (f"{SELECT} sensor FROM TEMP GROUP BY sensor, TUMBLE(^0 SECONDS)", "whole milliseconds"),
    (f"{SELECT} sensor FROM TEMP GROUP BY sensor, ^HOP(5 SECONDS, 2 SECONDS)", "whole hops"),
    (f"{SELECT} * FROM TEMP FOLLOWED BY ^TEMP WITHIN 1 SECOND", "name the two events apart"),
    (f"{SELECT} sensor FROM TEMP; ^{SELECT} * FROM TEMP", "would mix EVNT into the JSON"),
    ("CREATE STREAM s AT '10.1.1.1:1' FORMAT JSON; ^INSERT INTO s SELECT * FROM TEMP", "mix"),
    ("CREATE STREAM s AT '10.1.1.3:9877'; INSERT INTO ^s SELECT * FROM TEMP", "add CONSUME"),
    ("CREATE STREAM s AT '[fd00::1]:1'; INSERT INTO ^s SELECT * FROM TEMP", "same IP version"),
    ("CREATE STREAM s AT ^'10.1.1.1'", "write '10.1.1.3:9877'"),
    ("CREATE STREAM s AT ^'10.1.1.256:1'", "not a host's address"),
    ("CREATE STREAM s ^AT ('10.1.1.1:1', '10.1.1.1:2')", "add PARTITION BY"),
    ("^CREATE STREAM out AT '10.1.1.1:1'", "declared on line 3 too"),
    ("^CREATE SOURCE s AT '10.1.1.1:1'", "FORMAT is missing"),
    ("CREATE SOURCE s FORMAT ^EVENT AT '10.1.1.1:1'", 'did you mean "EVNT"?'),
    ("CREATE SOURCE s (a ^FLOT) FORMAT EVNT AT '10.1.1.1:1'", 'did you mean "FLOAT"?'),
    ("CREATE SOURCE s (a INT, ^a INT) FORMAT EVNT AT '10.1.1.1:1'", "rename it"),
    ("^CREATE SOURCE s FORMAT RAW AT '10.1.1.3:9877'", "one format"),
]


def link(text):
    return Program([compile_module("test", text)]).image(1, lambda _: b"\2" * 6)


@pytest.mark.parametrize(("text", "fix"), MISTAKES)
def test_mistake(text, fix):
    place = f"line {HEAD.count(chr(10)) + 1}, column {text.index('^') + 1}: "
    with pytest.raises(BadInput, match=f"^{place}.*{re.escape(fix)}"):
        link(HEAD + text.replace("^", ""))


@pytest.mark.parametrize(
    "condition",
    [
        "NOT " * 20_000 + "celsius > 1",
        "celsius" + " + 1" * 20_000 + " > 1",
        "(" * 25 + "celsius > 1" + ") = TRUE" * 25,
        "(" * 14 + "celsius > 1" + ") NOT BETWEEN 0 AND 1" * 14,
    ],
    ids=["negations", "sums", "conditions", "ranges"],
)
def test_expressions_past_the_limits_are_refused(condition):
    with pytest.raises(BadInput, match=r"nested over|too large"):
        link(f"{HEAD} DROP FROM TEMP WHERE {condition}")


def test_spelling_does_not_change_a_statement():
    text = HEAD + "DROP FROM TEMP WHERE celsius < -40 AND sensor = 'é'; -- 'cold\n"
    respelled = "/* a\nb */ drop from temp\n\twhere (-4e1 > TEMP.\"celsius\") and SENSOR == 'é';;"
    variants = [text.replace("\n", "\r\n"), text.replace("\n", "\r"), HEAD + respelled]
    variants += ["\ufeff" + text, text.replace(" ", "\xa0")]
    assert {link(utf8(each.encode())) for each in variants} == {link(text)}
    for encoding in "utf-16", "utf-16-le", "latin-1":
        with pytest.raises(BadInput, match="as UTF-8"):
            utf8(text.encode(encoding))


def test_statements_of_one_shape_keep_their_own_values_and_places():
    texts = [
        "DROP FROM TEMP WHERE celsius IN (1, -2, 3) AND sensor = 'a;b' -- c;",
        "drop from temp where CELSIUS in (+4, 5.5, NULL, 6,\n7) and type = 'it''s'",
    ]
    together = compile_module("test", HEAD + "\n;".join(texts)).statements
    apart = [compile_module("test", HEAD + text).statements[0] for text in texts]
    assert [each.name for each in together] == [each.name for each in apart]
    assert apart[0].name != apart[1].name
    with pytest.raises(BadInput, match='line 7, column 8: unknown column "typo"'):
        link(HEAD + "\n;".join(texts).replace("type", "typo"))


FILES = [re.findall(r"'[^']*'|[\w.]+|\S", re.sub("--.*", "", text)) for text in documented_files()]
WORDS = sorted({word for words in FILES for word in words} | {"NULL", "-", "1e30", "CASE", "''"})


@settings(max_examples=600, deadline=None, derandomize=True)
@given(st.data())
def test_no_damaged_file_crashes_the_compiler(data):
    words = list(data.draw(st.sampled_from(FILES)))
    for _ in range(data.draw(st.integers(1, 2))):
        at = data.draw(st.integers(0, len(words) - 1))
        words[at : at + data.draw(st.integers(0, 1))] = data.draw(
            st.lists(st.sampled_from(WORDS), max_size=1)
        )
    with contextlib.suppress(BadInput):
        assert link(" ".join(words)).startswith(b"EVSQ")
