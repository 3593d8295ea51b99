"""Tables and notes as plain text that fits the terminal, and as the same in a notebook."""

import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from html import escape

from polars_regerr.render.tables import Table, printable

_GAP = "  "
_NARROWEST_LABEL = 8


def as_text(tables: Iterable[Table], notes: Iterable[str]) -> str:
    """Some tables, then their notes."""
    return "\n\n".join(filter(None, [*map(table_text, tables), "\n".join(map(printable, notes))]))


def as_notebook_html(tables: Iterable[Table], notes: Iterable[str]) -> str:
    """The same for a notebook, with no need of the `html` extra."""
    return "".join([*map(_html_table, tables), *map(_paragraph, notes)])


def table_text(table: Table) -> str:
    """One table. Where it is too wide, long labels wrap and the columns go on below."""
    limit = shutil.get_terminal_size((sys.maxsize, 0)).columns
    rows = [table.header, *([str(cell) for cell in row] for row in table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    labels, numbers = list(range(table.labels)), range(table.labels, len(widths))

    def span(columns: list[int]) -> int:
        return sum(widths[i] for i in columns) + len(_GAP) * (len(columns) - 1)

    # Labels may take what the numbers leave, or else up to half of the line.
    widest_number = max((widths[i] + len(_GAP) for i in numbers), default=0)
    room = min(max(limit - span(list(numbers)) - len(_GAP), limit // 2), limit - widest_number)
    while span(labels) > room and max(widths[: table.labels]) > _NARROWEST_LABEL:
        widths[widths.index(max(widths[: table.labels]))] -= 1
    blocks = [labels]
    for i in numbers:
        if span([*blocks[-1], i]) > limit and blocks[-1] != labels:
            blocks.append(labels)
        blocks[-1] = [*blocks[-1], i]

    def lines(block: list[int]) -> Iterator[str]:
        for row in (rows[0], ["-" * width for width in widths], *rows[1:]):
            cells = {i: _wrapped(row[i], widths[i]) for i in block}
            for line in range(max(map(len, cells.values()))):
                texts = {i: cell[line] if line < len(cell) else "" for i, cell in cells.items()}
                gaps = {i: " " * (widths[i] - _width(text)) for i, text in texts.items()}
                yield _GAP.join(
                    t + gaps[i] if i in labels else gaps[i] + t for i, t in texts.items()
                ).rstrip()

    body = "\n\n".join("\n".join(lines(block)) for block in blocks) if table.rows else ""
    return "\n".join(filter(None, [table.title, body, table.remark]))


def _wrapped(text: str, width: int) -> list[str]:
    lines = []
    while _width(text) > width:
        fits = next(end for end in range(len(text) + 1) if _width(text[: end + 1]) > width)
        cut = space if (space := text.rfind(" ", 0, fits + 1)) > 0 else max(fits, 1)
        lines.append(text[:cut])
        text = text[cut:].removeprefix(" ")
    return [*lines, text]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(unicodedata.combining(character) > 0 for character in text)


def _html_table(table: Table) -> str:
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
