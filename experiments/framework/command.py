"""Turns a function that measures into a command."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click
from rich.progress import Progress, TimeElapsedColumn

from evs_tools.errors import EvsError
from evs_tools.progress import console
from experiments.framework import output
from experiments.framework.result import Result

T = TypeVar("T")


@dataclass
class Run:
    """How thoroughly an experiment is to be run."""

    name: str
    full: bool = False
    n_rounds: int | None = None

    def pick(self, quick: T, full: T) -> T:
        return full if self.full else quick

    def rounds(self, items: Sequence[T], quick: int = 3, full: int = 9) -> Iterator[tuple[int, T]]:
        """Yields (round, item) for every item in every round, behind a progress bar.

        Each round starts one item further on, so that drift favours none of them."""
        n_rounds = self.n_rounds or self.pick(quick, full)
        columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
        # The bar is drawn only between measurements, so that it cannot disturb them.
        with Progress(*columns, console=console, auto_refresh=False) as progress:
            task = progress.add_task(f"{self.name:12}", total=n_rounds * len(items))
            for round_ in range(n_rounds):
                for index in range(len(items)):
                    progress.refresh()
                    yield round_, items[(index + round_) % len(items)]
                    progress.advance(task)


def common_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the parameters `full`, `rounds`, `as_json` and `directory`."""
    for option in (
        click.option(
            "--output",
            "directory",
            type=click.Path(file_okay=False, path_type=Path),
            default="results",
            show_default=True,
            help="Where the raw data and the report go.",
        ),
        click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables."),
        click.option("--rounds", type=click.IntRange(1), help="How often to repeat everything."),
        click.option("--full/--quick", help="Longer runs and more rounds.  [default: quick]"),
    ):
        function = option(function)
    return function


class Experiment(click.Command):
    """The command of an experiment."""

    def __init__(self, title: str, function: Callable[..., Result]) -> None:
        self.title = title
        self._function = function
        name = function.__module__.rpartition(".")[2].replace("_", "-")
        own = click.command()(function).params
        common = click.command()(common_options(lambda: None)).params
        super().__init__(
            name, params=[*own, *common], callback=self._main, help=inspect.getdoc(function)
        )

    def measure(
        self, full: bool, rounds: int | None, directory: Path, **options: Any
    ) -> output.Record:
        """Runs the experiment, and saves and returns its record."""
        directory.mkdir(parents=True, exist_ok=True)
        start = time.monotonic()
        result = self._function(Run(str(self.name), full, rounds), **options)
        settings = {"full": full, "rounds": rounds, **options}
        about = (str(self.name), self.title, self.help or "")
        return output.save(directory, *about, settings, time.monotonic() - start, result)

    def _main(self, as_json: bool, directory: Path, **options: Any) -> None:
        record = self.measure(directory=directory, **options)
        if as_json:
            output.print_json(record)
        else:
            output.show(record)
        conclude(directory, record["failures"])


def experiment(title: str) -> Callable[[Callable[..., Result]], Experiment]:
    """Decorates `function(run: Run, **its own click options) -> Result`.

    Its docstring is the command's help and the method in the report. Every option of its own
    needs a default, which `python -m experiments all` uses."""
    return lambda function: Experiment(title, function)


def conclude(directory: Path, failures: list[str]) -> None:
    """Writes the report on everything in `directory`, and then fails if there are `failures`."""
    from experiments.framework import report  # Slow to import.

    console.print(f"Report: {report.write(directory)}")
    if failures:
        raise EvsError("\n".join(failures))
