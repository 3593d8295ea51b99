"""The small notations for keys, metrics and gates."""

import inspect
import json
import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from polars_regerr.io.errors import require_columns
from polars_regerr.metrics.catalogue import Metric, find_metric, own_options
from polars_regerr.options import check_choice
from polars_regerr.render.view import number, segment_label

_PERIODS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_KEY = rf"(.+):({'|'.join(_PERIODS)}|[1-9]\d*(?:s|m|h|d|w|mo|q|y)|q\d+)"
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_MOST_BINS = 1000


class Key(NamedTuple):
    """A column, perhaps cut into periods or quantile bins."""

    column: str
    cut: str | None = None

    @property
    def is_binned(self) -> bool:
        return self.cut is not None and self.cut[0] == "q" and self.cut[1:].isdigit()

    def resolve(self, frame: pl.LazyFrame) -> str | pl.Expr:
        """The key as `report` takes it."""
        schema = frame.collect_schema()
        require_columns([self.column], schema)
        if self.cut is None:
            return self.column
        dtype, name = schema[self.column], f"{self.column}_{self.cut}"
        if self.is_binned:
            if not dtype.is_numeric():
                raise ValueError(f"quantile bins need numbers, but {self.column!r} is {dtype}")
            return _quantile_bins(frame, self.column, int(self.cut[1:])).alias(name)
        if dtype not in (pl.Date, pl.Datetime):
            example = frame.select(pl.col(self.column).first(ignore_nulls=True)).collect().item()
            raise ValueError(
                f"periods need dates or times, but {self.column!r} is {dtype}, "
                f"such as {example!r}; for a text file, check its values or pass --date-format"
            )
        return pl.col(self.column).dt.truncate(_PERIODS.get(self.cut, self.cut)).alias(name)


def parse_key(text: str) -> Key:
    """``region``, ``ts:week`` or ``price:q4``."""
    found = re.fullmatch(_KEY, text.strip())
    return Key(found[1], found[2]) if found else Key(text.strip())


def parse_metrics(texts: Sequence[str]) -> dict[str, Metric]:
    """``mae`` or ``pinball:alpha=0.9``. A metric given twice is named with its options."""
    # A comma starts another metric, unless an option follows it.
    specs = list(
        dict.fromkeys(s.strip() for text in texts for s in re.split(r",(?![^,:]*=)", text))
    )
    names = [spec.partition(":")[0] for spec in specs]
    return {
        (name if names.count(name) == 1 else spec): _parse_metric(spec)
        for name, spec in zip(names, specs, strict=True)
    }


class Gate(NamedTuple):
    """A condition on a column of the result, which fails the run."""

    text: str
    column: str
    comparison: str
    limit: float

    def failure(self, table: pl.DataFrame, keys: Sequence[str]) -> str | None:
        """A line on the first row that fails, if any does."""
        grouping, _, column = self.column.partition(":")
        if self.column in table.columns or grouping not in table["grouping"]:
            column = self.column
        else:
            table = table.filter(pl.col("grouping") == grouping)
        measured = [name for name, dtype in table.schema.items() if dtype.is_numeric()]
        check_choice("the column of --fail-if", column, [m for m in measured if m not in keys])
        value = pl.col(column).cast(pl.Float64).fill_nan(None)
        failed = table.filter(_COMPARISONS[self.comparison](value, self.limit).fill_null(True))
        if failed.is_empty():
            return None
        row = failed.row(0, named=True)
        where = segment_label(row, [key for key in keys if key in row["grouping"].split(",")])
        shown = "null" if row[column] is None else number(row[column])
        return (
            f"{self.text} in {failed.height:,} of {table.height:,} rows, "
            f"first for {row['y_pred']}, {row['grouping']}{' ' * bool(where)}{where}: "
            f"{column} is {shown}"
        )


def parse_gate(text: str) -> Gate:
    """``mae>15``."""
    if found := re.fullmatch(r"\s*(.+?)\s*([<>]=?)\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*", text):
        with suppress(ValueError):
            return Gate(text, found[1], found[2], float(found[3]))
    raise ValueError(
        f'--fail-if takes a column, one of > >= < <= and a number, as in "mae>15"; got {text!r}'
    )


def _parse_metric(spec: str) -> Metric:
    name, _, listed = spec.partition(":")
    metric = find_metric(name)
    known, options = own_options(metric), {}
    for pair in filter(None, listed.split(",")):
        option, has_value, value = (part.strip() for part in pair.partition("="))
        if option not in known or not has_value:
            allowed = ", ".join(f"{option}=..." for option in known) or "no options"
            raise ValueError(f"{name} takes {allowed}; got {pair!r}")
        options[option] = value
        with suppress(ValueError):
            options[option] = json.loads(value.lower())
    for option, default in known.items():
        if default is inspect.Parameter.empty and option not in options:
            raise ValueError(
                f"{name} needs its option {option}, as in --metric {name}:{option}=..."
            )
    return partial(metric, **options)


def _quantile_bins(frame: pl.LazyFrame, column: str, count: int) -> pl.Expr:
    """Bins with fixed edges, so that every part of the data gets the same ones."""
    if not 2 <= count <= _MOST_BINS:
        raise ValueError(f"quantile bins must number from 2 to {_MOST_BINS}; got {column}:q{count}")
    value = pl.col(column).cast(pl.Float64).fill_nan(None)
    values = frame.select(value.drop_nulls().sort()).collect().to_series()
    if values.is_empty():
        return value
    ranks = [(len(values) - 1) * i // count for i in range(count + 1)]
    lowest, *edges = values.gather(ranks)
    edges = sorted(set(edges))
    labels = [f"({low:.15g}, {high:.15g}]" for low, high in pairwise([lowest, *edges])]
    labels[0] = "[" + labels[0][1:]
    return value.bin_intervals(edges[:-1], labels=labels, right_closed=True)
