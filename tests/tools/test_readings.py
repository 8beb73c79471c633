import pytest
from click.testing import CliRunner

from evs_tools.cli import main

CLEAN = "id,Temperature\n1,30.5\n2,\n3,-4\n"
EVENTS = "TEMPERATURE,30.5,\nTEMPERATURE,,\nTEMPERATURE,-4,\n"


@pytest.fixture
def events(tmp_path):
    def run(content, *args):
        file = tmp_path / "in.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return CliRunner().invoke(main, ["events", str(file), *args], catch_exceptions=False).output

    return run


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").upper(),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("30.5", '"30,5"').replace("-", "\u2212"),
        CLEAN.replace("\n", "\n\n,\n").replace(",", " , "),
        CLEAN.replace("2,", "2,N/A"),
        CLEAN.replace("2,", "id,Temperature\n2,"),
        CLEAN.replace("\n1", "\n,°C\n1"),
        "Roof sensors, week 12\n\n" + CLEAN,
        "Temperature,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# exported\n" + CLEAN,
    ],
)
def test_forms_that_people_save(events, content):
    assert events(content) == EVENTS


@pytest.mark.parametrize(
    ("content", "args", "expected"),
    [
        (CLEAN.encode("utf-16"), ["--encoding", "utf-16"], EVENTS),
        ("a,b\n1,2\n", ["--column", "B", "--column", "a", "--type", "T"], "T,2,1\n"),
        ("X,80,75\nX,81,7\n", ["--column", "3", "--type", "T"], "T,75,\nT,7,\n"),
        ("site,Air (hPa)\nx,1013\n", [], "AIR_HPA,1013,\n"),
        ("id;value\n1;1.234\n2;1.234,5\n", [], "VALUE,1234,\nVALUE,1234.5,\n"),
        ("id;value\n1;1,234\n", ["--decimal", ","], "VALUE,1.234,\n"),
        ("id,value\n1,1.234\n", [], "VALUE,1.234,\n"),
        ("value\n1.234\n", [], "VALUE,1.234,\n"),
    ],
)
def test_options_and_numbers(events, content, args, expected):
    assert events(content, *args) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("id,value\n", "no readings"),
        ("a,b\n1,2\n", "choose a column with --column; the columns are 'a', 'b'"),
        ("value,Value\n1,2\n", "several columns"),
        ("id;value\n1;1,234\n", "line 2: '1,234' can be read in two ways"),
        ("id;value\n1;1,5\n2;1.5\n", "line 3: '1.5' has another decimal mark"),
        ("id,value\n1,30,5\n", "line 2 has 3 cells"),
        ("id,value\n1,hot\n", "line 2: 'hot' is not a number"),
        ("id,value\n1,2\nTotal,2\n", "line 3 looks like a summary"),
        ('value,note\n1,"open\n2,x\n', "never closed"),
        (CLEAN.encode("utf-16"), "--encoding"),
    ],
)
def test_doubt_is_refused_by_name(events, content, message):
    assert message in events(content)
