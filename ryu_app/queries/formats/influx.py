"""InfluxDB's line protocol."""

from collections.abc import Sequence

from ryu_app.errors import show
from ryu_app.queries import terms
from ryu_app.queries.code import Field, Type
from ryu_app.queries.errors import mistake
from ryu_app.queries.formats.base import Format, Output, Role, Settings, lines, take, take_type
from ryu_app.queries.settings import text


def _arrange(stream: str, settings: Settings, outputs: Sequence[Output]) -> Sequence[Output]:
    rest, at = list(outputs), outputs[0].at
    head = [take_type(rest, stream), take(rest, "time", terms.null(Type.INT))]
    tags = {name.strip() for name in settings["tags"].split(",")} - {""}
    rest = [each._replace(role=Role.KEY) if each.name in tags else each for each in rest]
    if missing := tags - {each.name for each in rest}:
        raise mistake(at, f"{stream} has the tag {show(min(missing))}; select it")
    if all(each.role is Role.KEY for each in rest):
        raise mistake(at, "an Influx point needs a field; select a value that is not a tag")
    return [*head, *sorted(rest, key=lambda each: each.name if each.role is Role.KEY else "")]


FORMAT = Format(
    "influx",
    arrange=_arrange,
    named=True,
    fields=[Field(128, "time", Type.INT)],
    stream_settings={"tags": text("a list of selected names, such as 'host,region'", "")},
    events=lines(rb'\\[^\n]|="(?:[^"\\]|\\.)*+"(?=[, \r\n]|\Z)'),
    packs=True,
)
