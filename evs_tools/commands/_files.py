"""What the commands that read users' files share."""

from typing import BinaryIO

from evs_tools.errors import EvsError


def read(file: BinaryIO, limit: int) -> bytes:
    if len(data := file.read(limit + 1)) > limit:
        raise EvsError(f"{file.name}: it is larger than the limit of {limit >> 20} MiB")
    return data


def printable(text: str) -> str:
    """Escapes what a terminal would act on."""
    return text if text.isprintable() else repr(text)[1:-1]
