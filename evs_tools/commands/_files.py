"""Reads a user's file, up to a limit."""

from typing import BinaryIO

from evs_tools.errors import EvsError


def read(file: BinaryIO, limit: int) -> bytes:
    if len(data := file.read(limit + 1)) > limit:
        raise EvsError(f"{file.name}: it is larger than the limit of {limit >> 20} MiB")
    return data
