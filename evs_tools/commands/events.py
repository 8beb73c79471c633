"""evs events"""

from pathlib import Path
from typing import Any

import click

from evs_tools.commands._table import CSV_FILE, event_rows, table_options


@click.command()
@click.argument("file", type=CSV_FILE)
@table_options
def command(file: Path, **table: Any) -> None:
    """Print a CSV file's readings as rows for evntsrc.

    Use it as: evs events readings.csv | evntsrc --csv - --to ADDRESS:PORT
    """
    click.echo("\n".join(event_rows(file, **table)))
