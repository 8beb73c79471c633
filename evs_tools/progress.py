"""Progress on standard error: live on a terminal, a line for each step elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

console = Console(stderr=True, highlight=False, markup=False)


@contextmanager
def working(title: str) -> Iterator[None]:
    """Shows `title` and the time spent, for the length of a `with` block."""
    if not console.is_terminal:
        console.print(f"{title}...")
        yield
        return
    columns = (SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as progress:
        progress.add_task(title)
        yield
