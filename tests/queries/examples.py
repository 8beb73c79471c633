"""The worked examples of docs/query-examples.md."""

import re
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).parents[2] / "docs/query-examples.md"


class Example(NamedTuple):
    title: str
    text: str
    inputs: list[tuple[float, str]]  # Seconds and payloads.
    outputs: list[tuple[str | None, str]]  # Streams and payloads.


def examples():
    intro, *sections = PAGE.read_text().split("\n## ")
    (head,) = re.findall(r"```sql\n(.*?)```", intro, re.DOTALL)
    for section in sections:
        text, script = re.findall(r"```\w*\n(.*?)```", section, re.DOTALL)
        inputs = re.findall(r"^ *([\d.]+) +(.*)", script, re.MULTILINE)
        outputs = re.findall(r"^ +> (\S+) +(.*)", script, re.MULTILINE)
        yield Example(
            section.partition("\n")[0],
            head + text,
            [(float(time), payload) for time, payload in inputs],
            [(None if stream == "-" else stream, payload) for stream, payload in outputs],
        )


def documented_files():
    return [example.text for example in examples()]
