"""Refuse a spreadsheet's totals and subtotals, which would count as predictions."""

import polars as pl

SUSPECT = "\x1ftotal"
"""A column with the label of each row that may be a total; "" for a row that has none."""

_WORDS = (
    "(?:sub|grand ?|sous[- ])?totals?|totale|totaal|sum"
    "|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|(?:gesamt|teil)?ergebnis"
)
_NAMES_A_TOTAL = rf"(?i)(?:^|\s)(?:{_WORDS}):?\s*$|^\s*(?:{_WORDS})[\s:]"
_IS_A_TOTAL = rf"(?i)^\s*(?:{_WORDS}):?\s*$"
_HINTS = ["total", "totaal", "sum", "gesamt", "ergebnis"]
_FOOTER_ROWS = 4
_MOST_LABEL_COLUMNS = 3
# Sheets show rounded values, whose sum is not quite the total that they show.
_TOLERANCE = 0.005


def label_columns(head: pl.DataFrame) -> list[str]:
    """Where the word "Total" would stand: in the first column, or an early one of words."""
    text = [column for column in head if column.dtype == pl.String]
    words = [c.name for c in text if c.str.contains(r"^\p{L}").sum() * 2 > c.count()]
    return list(dict.fromkeys([*(c.name for c in text[:1]), *words]))[:_MOST_LABEL_COLUMNS]


def suspects(batch: pl.DataFrame, labels: list[str], numbers: list[str]) -> pl.Series:
    """The `SUSPECT` column of some cells."""
    found = pl.repeat(None, batch.height, dtype=pl.String, eager=True)
    names = [name for name in labels if name not in numbers and name in batch.columns]
    if names and batch[names[0]].has_nulls():
        found = found.set(batch[names[0]].is_null(), "")
    for text in (batch[name] for name in names if batch[name].dtype == pl.String):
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

    is_named, is_any, is_all = found[SUSPECT] != "", pl.lit(False), pl.lit(False)
    for sums in (beside(-1), beside(0), blocks.sum()):
        matches = adds_up(sums)
        is_any |= pl.any_horizontal(False, *matches)
        is_all |= pl.all_horizontal(len(names) > 1, *matches) & (sums["size"] > 1).fill_null(False)
    last = found.height + blocks["size"].sum()
    closes = (
        label.str.contains(_IS_A_TOTAL)
        & label.is_unique()
        & (pl.col("row") >= last - _FOOTER_ROWS)
        & (pl.col("row") > 0)
    )
    found = found.with_columns(is_any=is_any, is_all=is_all, closes=closes)
    named, unnamed = found.filter(is_named), found.filter(~is_named)
    # A label such as "Total" is a name like any other unless most of its rows add up.
    totals = named.filter(pl.col("closes") | (pl.col("is_any") & (pl.col("is_any").mean() >= 0.5)))
    for text in totals[SUSPECT].head(1):
        raise ValueError(
            f"a row, {text!r}, looks like a total of other rows; remove it, or rename it if it is "
            "a prediction"
        )
    if unnamed.height and unnamed["is_all"].all():
        raise ValueError(
            f"row {unnamed['row'][0] + 1} below the header has no label and holds the total of "
            "other rows; "
            "remove it, or label it if it is a prediction"
        )
