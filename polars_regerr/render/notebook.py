"""Results in a notebook: the terminal's tables, with no need of the `html` extra."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from polars_regerr.render.tables import Table, printable, tables_of

if TYPE_CHECKING:
    from polars_regerr.analyses.report import Report
    from polars_regerr.analyses.result import Result


def as_html(result: "Report | Result") -> str:
    """The tables of a result, then its notes."""
    return "".join([*map(_table, tables_of(result)), *map(_paragraph, result.notes)])


def _table(table: Table) -> str:
    def row(tag: str, cells: Iterable[object]) -> str:
        sides = ("left" if i < table.labels else "right" for i in range(len(table.header)))
        inner = (
            f'<{tag} style="text-align: {side}">{escape(str(cell))}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(inner)}</tr>"

    body = "".join(row("td", cells) for cells in table.rows)
    grid = f"<table><thead>{row('th', table.header)}</thead><tbody>{body}</tbody></table>"
    return f"<h4>{escape(table.title)}</h4>{grid if body else ''}{_paragraph(table.remark)}"


def _paragraph(text: str) -> str:
    return f"<p>{escape(printable(text))}</p>" if text else ""
