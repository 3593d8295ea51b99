"""One self-contained HTML page."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from polars_regerr.naming import Grouping
from polars_regerr.options import needs_extra
from polars_regerr.render.charts import Dots, Plot, by_segment
from polars_regerr.render.tables import Field, Table, largest, printable

MOST_DRAWN_SEGMENTS = 20


class Section(NamedTuple):
    """A part of a page. Each of its fields may be empty."""

    title: str
    text: str = ""
    table: Table | None = None
    dots: Dots | None = None
    plots: Sequence[tuple[str, Plot]] = ()
    details: Table | None = None
    remark: str = ""


class Page(NamedTuple):
    """What a page says, apart from its notes."""

    title: str
    data: str
    answer: Sequence[str]
    sections: Sequence[Section]


def as_html(page: Page, notes: Sequence[str]) -> str:
    """The page's HTML, in which no text can steer the browser or reorder other text."""
    with needs_extra("html", "an HTML page"):
        import jinja2
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template("page.html").render(page._asdict(), notes=notes)


def drawable(rows: pl.DataFrame, field: Field, models: Sequence[str]) -> pl.DataFrame:
    """The rows of `models`, without the values that mean nothing."""
    names = [n for n in (field.name, *field.ends) if n in rows.columns and field.instead in rows]
    meaningful = (pl.when(pl.col(field.instead).is_null()).then(name).alias(name) for name in names)
    return rows.filter(pl.col("y_pred").is_in(models)).with_columns(meaningful)


def segments_section(
    title: str,
    table: pl.DataFrame,
    grouping: Grouping,
    field: Field,
    models: Sequence[str],
    details: Table,
) -> Section:
    """A dot for each of `models` in the largest segments of one grouping."""
    rows = drawable(table.filter(grouping=grouping.name), field, models)
    shown, remark = largest(rows, grouping.keys, MOST_DRAWN_SEGMENTS)
    dots = by_segment(shown, grouping.keys, field.name, models, field.ends)
    return Section(title, dots=dots, details=details._replace(remark=""), remark=remark)
