"""The native format."""

from collections.abc import Sequence

from ryu_app.queries.formats.base import Format, Output, Settings, take_type


def _arrange(stream: str, _: Settings, outputs: Sequence[Output]) -> Sequence[Output]:
    rest = list(outputs)
    return [take_type(rest, stream), *rest]


FORMAT = Format("evnt", arrange=_arrange, named=True)
