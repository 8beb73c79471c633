"""Turns what users send into text."""

from ryu_app.errors import BadInput


def utf8(data: bytes) -> str:
    """Returns the text of a file or a body, with its lines ending in LF."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line}: this is not UTF-8; save it as UTF-8") from None
    if "\0" in text:
        raise BadInput("this has zero bytes, as UTF-16 does; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
