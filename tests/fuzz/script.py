"""Writes the inputs that script.h reads."""

SEPARATOR = b"\n%%"


def step(letter, *parts):
    """A part is a byte's value, a text or bytes."""
    encoded = (
        bytes([each]) if isinstance(each, int) else each.encode() if isinstance(each, str) else each
        for each in (letter, *parts)
    )
    return b"".join(encoded)


def script(*steps):
    return SEPARATOR.join(steps)
