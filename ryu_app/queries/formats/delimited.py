"""Delimited text."""

import string
from collections.abc import Sequence

from ryu_app.queries.formats.base import Format, Output, Settings, lines, take_type
from ryu_app.queries.settings import choice

_DELIMITERS = {each: each for each in string.punctuation + " \t" if each not in '"+-.'}
_DELIMITERS["\\t"] = "\t"


def _arrange(stream: str, settings: Settings, outputs: Sequence[Output]) -> Sequence[Output]:
    rest = list(outputs)
    return [take_type(rest, stream), *rest] if settings["typed"] else rest


FORMAT = Format(
    "csv",
    arrange=_arrange,
    settings={
        "delimiter": choice(",", *_DELIMITERS)._replace(
            description="""a space, '\\t' for a tab, or a punctuation mark other than " + - ."""
        ),
        "typed": choice(False, True),
    },
    options=lambda settings: bytes([ord(_DELIMITERS[settings["delimiter"]]), settings["typed"]]),
    events=lines(rb'(?<!\w)"(?:[^"]|"")*+"'),
    packs=True,
)
