"""JSON objects."""

import json
import re

from ryu_app.queries import code
from ryu_app.queries.formats.base import Format, as_selected
from ryu_app.queries.settings import Setting

_STEP = r'\.([^.\[\]\0]+)|\[([0-9]+)\]|\["([^"\0]*)"\]'
_SPACE = re.compile(r"[ \t\r\n\0]*")


def _locate(path: str) -> str | None:
    """Turns `a.b[0]["c.d"]` into its steps, with zero bytes between them."""
    path = path[1:] if path.startswith(("$.", "$[")) else path if path[:1] == "[" else f".{path}"
    if not re.fullmatch(f"(?:{_STEP})+", path):
        return None
    return "\0".join("".join(groups) for groups in re.findall(_STEP, path))


def _events(payload: bytes) -> list[bytes]:
    """Returns the objects, and each other line."""
    text, events = payload.decode("latin-1").removeprefix("\xef\xbb\xbf"), []
    decoder, at = json.JSONDecoder(parse_int=str), 0

    def skip_space(at: int) -> int:
        return _SPACE.match(text, at).end()  # type: ignore[union-attr]

    while (at := skip_space(at)) < len(text):
        try:
            value, end = decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            value = None
        if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            for _ in value:
                start = skip_space(at + 1)
                at = skip_space(stop := decoder.raw_decode(text, start)[1])
                events.append(text[start:stop])
        else:
            end = end if isinstance(value, dict) else text.find("\n", at) + 1 or len(text)
            events.append(text[at:end].rstrip("\r\n"))
        at = end
    return [each.encode("latin-1") for each in events]


FORMAT = Format(
    "json",
    arrange=as_selected,
    settings={
        "type": Setting(
            "a path, such as 'meta.kind'",
            lambda kind, path: kind == "constant" and type(path) is str and bool(_locate(path)),
            "type",
        )
    },
    options=lambda settings: code.text(_locate(settings["type"]) or ""),
    events=_events,
    locate=_locate,
    packs=True,
)
