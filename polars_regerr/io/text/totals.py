"""Refuse a spreadsheet's totals and subtotals, which would count as predictions."""

from collections.abc import Mapping
from itertools import takewhile

import polars as pl

from polars_regerr.io.text.values import starts_with_letter
from polars_regerr.naming import PRIVATE
from polars_regerr.spelling import option

SUSPECT = f"{PRIVATE}total"
"""A column with the label of each row that may be a total; "" for a row that has none."""

_WORDS = (
    "(?:sub|grand ?|sous[- ])?totals?|totale|totaal"
    "|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|(?:gesamt|teil)?ergebnis"
)
_ALL = r"^(?:all|overall)(?:\s|$)"
_NAMES_A_TOTAL = rf"(?i)(?:^|\s)(?:{_WORDS}):?\s*$|^\s*(?:{_WORDS}|sum)(?:[\s:(]|$)|{_ALL}"
_IS_A_TOTAL = rf"(?i)^\s*(?:{_WORDS}|sum):?\s*$"
_HINTS = ["total", "totaal", "sum", "gesamt", "ergebnis", "all"]
_FOOTER_ROWS = 4
# Sheets show rounded values, whose sum is not quite the total that they show.
_TOLERANCE = 0.005


def label_columns(head: pl.DataFrame) -> dict[str, bool]:
    """For each column, whether it holds words."""
    return {c.name: c.str.contains(r"^\p{L}").sum() * 2 > c.count() for c in head}


def suspects(
    batch: pl.DataFrame,
    distinct: Mapping[str, pl.Series],
    has_words: dict[str, bool],
    numbers: list[str],
) -> pl.Series:
    """The `SUSPECT` column of some cells. The `distinct` values of some columns are known."""
    found = pl.repeat(None, batch.height, dtype=pl.String, eager=True)
    schema = batch.schema
    texts = [batch[n] for n in has_words if n not in numbers and schema.get(n) == pl.String]
    # Free text may be empty anywhere, so only the labels before the first number count.
    for name in takewhile(lambda name: name not in numbers, has_words):
        if (has_words[name] or name == batch.columns[0]) and batch[name].has_nulls():
            found = found.set(batch[name].is_null(), "")
    for text in texts:
        values = distinct.get(text.name, text)
        if not has_words[text.name] and not starts_with_letter(values).any():
            continue
        if values.str.contains_any(_HINTS, ascii_case_insensitive=True).any():
            found = text.zip_with(text.str.contains(_NAMES_A_TOTAL).fill_null(False), found)
    return found.alias(SUSPECT)


def find_totals(rows: pl.LazyFrame, numbers: list[str]) -> tuple[pl.Expr, str] | None:
    """The suspects that hold the sums of the rows above, below or all others, and a message."""
    found, last = _with_matches(rows, numbers)
    label, row = pl.col(SUSPECT), pl.col("row")
    is_footer = (row > last - _FOOTER_ROWS) & (row > 0)
    found = found.with_columns(
        closes=label.str.contains(_IS_A_TOTAL) & label.is_unique() & is_footer
    )
    # A name such as "Total" is like any other unless most of its rows add up.
    add_up = (pl.col("most").mean() >= 0.5) & pl.col("several").any()
    totals = found.filter(label != "").filter(pl.col("closes") | (pl.col("most") & add_up))
    if totals.height:
        return label.is_in(totals[SUSPECT].implode()), (
            f"a row, {totals[SUSPECT][0]!r}, looks like a total of other rows; remove it, leave it "
            f"out with {option('where')}, or rename it if it is a prediction"
        )
    # Without a label, they must all add up, and one must open or close the table.
    unnamed = found.filter(label == "")
    are_totals = pl.col("every").all() & pl.col("several").any() & row.is_in([0, last]).any()
    if unnamed.select(are_totals).item():
        return label == "", (
            f"row {unnamed['row'][0] + 1} below the header has no label and holds the total of "
            "other rows; remove it, or label it if it is a prediction"
        )
    return None


def _with_matches(rows: pl.LazyFrame, numbers: list[str]) -> tuple[pl.DataFrame, int]:
    """The suspects with their `row`, and the number of the last row.

    Each says whether `most` or `every` of its numbers are sums, and if so of `several` rows.
    """
    label = pl.col(SUSPECT)
    values = {str(i): pl.selectors.by_name(n).cast(pl.Float64) for i, n in enumerate(numbers)}
    rows = rows.select(label, **values).with_columns(
        block=label.is_not_null().cum_sum(), row=pl.row_index()
    )
    found = rows.filter(label.is_not_null()).collect()
    others = rows.filter(label.is_null()).group_by("block")
    blocks = others.agg(pl.col(list(values)).sum(), size=pl.len()).collect()

    def beside(step: int) -> pl.DataFrame:
        own = found.select(pl.col("block") + step)
        return own.join(blocks, on="block", how="left", maintain_order="left")

    def is_sum(value: pl.Series, total: pl.Series) -> pl.Series:
        return ((value != 0) & ((value - total).abs() <= _TOLERANCE * value.abs())).fill_null(False)

    most, several, every = pl.lit(False), pl.lit(False), pl.lit(False)
    for sums in (beside(-1), beside(0), blocks.sum()):
        matches = pl.sum_horizontal(0, *(is_sum(found[name], sums[name]) for name in values))
        mostly = 2 * matches >= max(len(values), 1)
        most |= mostly
        several |= mostly & (sums["size"] > 1).fill_null(False)
        every |= matches >= max(len(values), 2)
    last = found.height + int(blocks["size"].sum()) - 1
    return found.with_columns(most=most, several=several, every=every), last
