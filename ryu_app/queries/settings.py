"""The settings of `WITH (name = value, ...)` and of `SET`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ryu_app.queries.errors import mistake
from ryu_app.queries.syntax import Node, look_up


class Setting(NamedTuple):
    """`accepts` gets the kind of a value, "constant" or "duration", and the value."""

    description: str
    accepts: Callable[[str, Any], bool]
    default: Any = None


def whole(low: int, high: int, default: int | None = None) -> Setting:
    def accepts(kind: str, value: Any) -> bool:
        return kind == "constant" and type(value) is int and low <= value <= high

    return Setting(f"a whole number from {low:,} to {high:,}", accepts, default)


def duration(default: int | None = None) -> Setting:
    """A time, in milliseconds."""
    return Setting("a time, such as 30 SECONDS", lambda kind, _: kind == "duration", default)


def choice(*values: str | bool) -> Setting:
    """One of `values`, and the first by default."""

    def accepts(kind: str, value: Any) -> bool:
        return kind == "constant" and type(value) is type(values[0]) and value in values

    names = [repr(value) if isinstance(value, str) else str(value).upper() for value in values]
    return Setting(" or ".join(names), accepts, values[0])


def text(description: str, default: str) -> Setting:
    def accepts(kind: str, value: Any) -> bool:
        return kind == "constant" and type(value) is str

    return Setting(description, accepts, default)


def read(settings: Sequence[Node], known: Mapping[str, Setting]) -> dict[str, Any]:
    """Returns the value of each `known` setting."""
    given = {}
    for setting in settings:
        name, value = setting.parts
        key = look_up(name, {key: key for key in known}, "setting", "none applies here")
        if key in given:
            raise mistake(name.at, f"{key} is set twice; remove one")
        if not known[key].accepts(value.kind, value.parts[0]):
            raise mistake(value.at, f"{key} is {known[key].description}")
        given[key] = value.parts[0]
    return {key: setting.default for key, setting in known.items()} | given
