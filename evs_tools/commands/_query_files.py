"""Reading files of queries."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from evs_tools.commands._files import read
from evs_tools.commands._output import printable
from evs_tools.errors import EvsError

if TYPE_CHECKING:
    from ryu_app.queries.compiler import Module


def located(file: str, message: str, data: bytes) -> EvsError:
    """Returns the error for a mistake in `data`, with the line and a mark under the column."""
    lines = [f"{file}: {message}"]
    if found := re.search(r"line (\d+), column (\d+): ", message):
        text = data.decode("utf-8-sig", "replace").replace("\t", " ")
        line = [*re.split(r"\r\n?|\n", text)[int(found[1]) - 1 :], ""][0]
        start = max(0, int(found[2]) - 70)
        lines += (
            "  " + printable(line[start : start + 100]),
            " " * (int(found[2]) - start + 1) + "^",
        )
    return EvsError("\n".join(lines))


def default_name(file: BinaryIO) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "_", Path(file.name).stem.strip("<>.-"))[:63] or "queries"


def read_queries(file: BinaryIO) -> bytes:
    from ryu_app.queries.words import MAX_FILE

    return read(file, MAX_FILE)


def compile_file(file: BinaryIO) -> "Module":
    from ryu_app.errors import BadInput
    from ryu_app.queries.compiler import compile_module
    from ryu_app.queries.linker import Program
    from ryu_app.text import utf8

    data = read_queries(file)
    try:
        module = compile_module(default_name(file), utf8(data))
        Program([module])
    except BadInput as error:
        raise located(file.name, str(error), data) from None
    if not module.sources:
        raise EvsError(f"{file.name}: the file declares no source")
    return module
