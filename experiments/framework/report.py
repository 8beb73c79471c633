"""Writes one self-contained HTML page on the records in a directory."""

import base64
import re
from pathlib import Path

import jinja2

from experiments.framework import output, plot
from experiments.framework.result import Figure, table


def write(directory: Path) -> Path:
    """Writes report.html in `directory` and returns its path. The plots also go to plots/."""
    (directory / "plots").mkdir(exist_ok=True)

    def image(record: output.Record, figure: Figure) -> str:
        drawing = plot.svg(figure, record["samples"], record["label"])
        name = re.sub(r"\W+", "-", f"{record['experiment']} {record['label']} {figure.title}")
        (directory / "plots" / f"{name.lower()}.svg").write_text(drawing, encoding="utf-8")
        return f"data:image/svg+xml;base64,{base64.b64encode(drawing.encode()).decode()}"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("report.html").render(
        records=output.load(directory),
        figures=output.figures,
        headline=output.headline,
        image=image,
        table=table,
    )
    path = directory / "report.html"
    path.write_text(page, encoding="utf-8")
    return path
