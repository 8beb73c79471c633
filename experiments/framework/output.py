"""An experiment's record: its result as JSON, on disk and on the terminal."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from experiments.framework import machine
from experiments.framework.result import Figure, Result, number, table
from experiments.framework.stats import Estimate

Record = dict[str, Any]


def save(
    directory: Path,
    name: str,
    title: str,
    method: str,
    settings: dict[str, Any],
    seconds: float,
    result: Result,
) -> Record:
    """Writes a result to `directory`, in place of any earlier one from the same testbed."""
    record: Record = {"experiment": name, "title": title, "label": result.label}
    for key, value in result.summary.items():
        if isinstance(value, Estimate):
            record |= {key: value.median, f"{key}_interval": [value.low, value.high]}
        else:
            record[key] = value
    record |= {
        "failures": result.failures,
        "notes": result.notes,
        "method": method,
        "settings": settings,
        "seconds": round(seconds, 1),
        "machine": machine.describe(),
        "headline": list(result.summary),
        "figures": [asdict(figure) for figure in result.figures],
        "samples": result.samples,
    }
    text = json.dumps(record, indent=1, default=str)
    testbed = f"-{settings['testbed']}" if settings.get("testbed") else ""
    (directory / f"{name}{testbed}.json").write_text(text + "\n")
    return dict(json.loads(text))


def load(directory: Path) -> list[Record]:
    """Returns the records in `directory`, oldest first."""
    files = sorted(directory.glob("*.json"), key=lambda file: file.stat().st_mtime)
    documents = [json.loads(file.read_text()) for file in files]
    return [d for d in documents if isinstance(d, dict) and "headline" in d]


def figures(record: Record) -> list[Figure]:
    return [Figure(**figure) for figure in record["figures"]]


def headline(record: Record) -> list[tuple[str, str]]:
    """Returns the summary's names and values as text."""
    rows = []
    for key in record["headline"]:
        interval = record.get(f"{key}_interval")
        rows.append((key, number(Estimate(record[key], *interval) if interval else record[key])))
    return rows


def print_json(document: object) -> None:
    print(json.dumps(document, indent=1))


def show(record: Record) -> None:
    """Prints a record as tables."""
    console = Console(highlight=False, markup=False)
    if not console.is_terminal:
        console.width = 160
    label = f" ({record['label']})" if record["label"] else ""
    console.print(f"\n{record['title']}{label}", style="bold")
    for figure in figures(record):
        heading, *rows = table(figure, record["samples"])
        grid = Table(*heading, box=box.SIMPLE_HEAD, show_edge=False)
        for row in rows:
            grid.add_row(*row)
        console.print(f"\n{figure.title}, {figure.unit}", grid)
    console.print()
    for key, value in headline(record):
        console.print(f"{key}: {value}")
    for note in record["notes"]:
        console.print(note)
