"""Refuse a spreadsheet's totals and subtotals, which would count as predictions."""

from itertools import takewhile

import polars as pl

SUSPECT = "\x1ftotal"
"""A column with the label of each row that may be a total; "" for a row that has none."""

_WORDS = (
    "(?:sub|grand ?|sous[- ])?totals?|totale|totaal"
    "|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|(?:gesamt|teil)?ergebnis"
)
_NAMES_A_TOTAL = rf"(?i)(?:^|\s)(?:{_WORDS}):?\s*$|^\s*(?:{_WORDS}|sum)(?:[\s:(]|$)|^all$"
_IS_A_TOTAL = rf"(?i)^\s*(?:{_WORDS}|sum):?\s*$"
_HINTS = ["total", "totaal", "sum", "gesamt", "ergebnis", "all"]
_FOOTER_ROWS = 4
# Sheets show rounded values, whose sum is not quite the total that they show.
_TOLERANCE = 0.005


def label_columns(head: pl.DataFrame) -> dict[str, bool]:
    """For each column, whether it holds words."""
    return {c.name: c.str.contains(r"^\p{L}").sum() * 2 > c.count() for c in head}


def suspects(batch: pl.DataFrame, has_words: dict[str, bool], numbers: list[str]) -> pl.Series:
    """The `SUSPECT` column of some cells."""
    found = pl.repeat(None, batch.height, dtype=pl.String, eager=True)
    texts = [batch[n] for n in has_words if n not in numbers and batch.schema[n] == pl.String]
    # Free text may be empty anywhere, so only the labels before the first number count.
    for name in takewhile(lambda name: name not in numbers, has_words):
        if batch[name].has_nulls() and (has_words[name] or name == batch.columns[0]):
            found = found.set(batch[name].is_null(), "")
    for text in texts:
        # Letters sort after digits, which is a cheaper test than a search.
        if not has_words[text.name] and str(text.max() or "") < "A":
            continue
        if text.str.contains_any(_HINTS, ascii_case_insensitive=True).any():
            found = text.zip_with(text.str.contains(_NAMES_A_TOTAL).fill_null(False), found)
    return found.alias(SUSPECT)


def refuse_totals(rows: pl.LazyFrame, numbers: list[str]) -> None:
    """Raise if suspect rows hold the sums of the rows above them, below them, or of all others."""
    label = pl.col(SUSPECT)
    values = [pl.selectors.by_name(n).cast(pl.Float64).alias(str(i)) for i, n in enumerate(numbers)]
    names = [str(i) for i in range(len(numbers))]
    rows = rows.select(label, *values).with_columns(
        block=label.is_not_null().cum_sum(), row=pl.row_index()
    )
    found = rows.filter(label.is_not_null()).collect()
    blocks = (
        rows.filter(label.is_null())
        .group_by("block")
        .agg(pl.col(names).sum(), size=pl.len())
        .collect()
    )

    def adds_up(sums: pl.DataFrame) -> list[pl.Series]:
        return [
            (
                (found[n] != 0) & ((found[n] - sums[n]).abs() <= _TOLERANCE * found[n].abs())
            ).fill_null(False)
            for n in names
        ]

    def beside(step: int) -> pl.DataFrame:
        return found.select(pl.col("block") + step).join(
            blocks, on="block", how="left", maintain_order="left"
        )

    most, most_of_several, every = pl.lit(False), pl.lit(False), pl.lit(False)
    for sums in (beside(-1), beside(0), blocks.sum()):
        matches, are_several = (
            pl.sum_horizontal(0, *adds_up(sums)),
            (sums["size"] > 1).fill_null(False),
        )
        most |= 2 * matches >= max(len(names), 1)
        most_of_several |= (2 * matches >= max(len(names), 1)) & are_several
        every |= matches >= max(len(names), 2)
    last, row = found.height + blocks["size"].sum() - 1, pl.col("row")
    closes = (
        label.str.contains(_IS_A_TOTAL)
        & label.is_unique()
        & (row > last - _FOOTER_ROWS)
        & (row > 0)
    )
    found = found.with_columns(most=most, several=most_of_several, every=every, closes=closes)
    # A name such as "Total" is like any other unless most of its rows add up.
    add_up = (pl.col("most").mean() >= 0.5) & pl.col("several").any()
    totals = found.filter(label != "").filter(pl.col("closes") | (pl.col("most") & add_up))
    # Without a label, they must all add up, and one must open or close the table.
    unnamed = found.filter(label == "")
    are_totals = pl.col("every").all() & pl.col("several").any() & row.is_in([0, last]).any()
    for text in totals[SUSPECT].head(1):
        raise ValueError(
            f"a row, {text!r}, looks like a total of other rows; remove it, or rename it if it is "
            "a prediction"
        )
    if unnamed.select(are_totals).item():
        raise ValueError(
            f"row {unnamed['row'][0] + 1} below the header has no label and holds the total of "
            "other rows; "
            "remove it, or label it if it is a prediction"
        )
