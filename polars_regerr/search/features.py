"""Columns as things to set conditions on, and those conditions in SQL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal
from math import inf, isfinite
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_regerr.io.kinds import zone_of
from polars_regerr.state.groups import Array, Groups

_EDGES = (0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 0.99)
_EDGE_SAMPLE = 5000
NAMES_A_THING = r"(?i:(^|[\W_])(id|uuid|guid|key|code|sku|zip|index|nr))$|[a-z]I[dD]$"
_ROUND_TIMES = ("1y", "1mo", "1d", "1h", "15m", "1m", "1s", "1ms", "1us")
_LABELS = (pl.String, pl.Categorical, pl.Enum, pl.Boolean)


@dataclass(frozen=True, eq=False)
class Feature:
    """A column as numbers: its values, with NaN for null, or the numbers of its labels."""

    column: pl.Series
    values: Array
    labels: Groups | None

    @classmethod
    def of(cls, column: pl.Series) -> Feature:
        """The feature of a column that `can_search`."""
        is_code = column.dtype.is_integer() and re.search(NAMES_A_THING, column.name)
        if column.dtype in _LABELS or is_code:
            labels = Groups.of([column], len(column))
            return cls(column, labels.ids, labels)
        numbers = _on_the_clock(column).to_physical() if column.dtype.is_temporal() else column
        # Polars ranks NaN above every number.
        return cls(column, numbers.cast(pl.Float64).fill_nan(inf).to_numpy(), None)

    @property
    def is_identifier(self) -> bool:
        """Whether it only numbers the rows."""
        if not self.column.dtype.is_integer() or self.labels or self.column.has_nulls():
            return False
        head = self.column.head(_EDGE_SAMPLE)
        return head.n_unique() == len(head) and self.column.n_unique() == len(self.column)

    def bins(self, rows: int, fewest: int) -> tuple[Array, list[Condition]]:
        """The bin of each of the first `rows`, and each bin's condition.

        Ranges come in order and then null. Labels of under `fewest` rows share a last bin,
        which has no condition.
        """
        values = self.values[:rows]
        if self.labels:
            common = np.flatnonzero(np.bincount(values, minlength=self.labels.size) >= fewest)
            renumbered = np.full(self.labels.size, len(common))
            renumbered[common] = np.arange(len(common))
            return renumbered.take(values), [Condition(self, labels=(n,)) for n in common.tolist()]
        sample = np.sort(values[:_EDGE_SAMPLE])
        sample = sample[~np.isnan(sample)]
        edges = np.unique(
            sample[(np.array(_EDGES) * len(sample)).astype(int)] if len(sample) else []
        )
        edges = edges[np.isfinite(edges) & (edges > sample.min(initial=inf))]
        bins = np.isnan(values) * np.uint8(len(edges) + 1)
        for edge in edges:
            bins += values >= edge
        ranges = [
            Condition(self, *ends) for ends in zip([-inf, *edges], [*edges, inf], strict=True)
        ]
        return bins, [*ranges, Condition(self, is_null=True)]

    def roundest(self, above: float, up_to: float) -> float:
        """The threshold that a person would quote, of those in (above, up_to]."""
        if not isfinite(above) or not isfinite(up_to):
            # Only infinite values lie on one side, so any round number out there will do.
            edge = above if isfinite(above) else up_to if isfinite(up_to) else 0.0
            above, up_to = (
                (edge, edge + abs(edge) + 1) if up_to == inf else (edge - abs(edge) - 1, edge)
            )
        if above < 0 <= up_to and not self.column.dtype.is_temporal():
            return 0.0
        return next((value for value in self._rounded_down(up_to) if value > above), up_to)

    def literal(self, value: float) -> str:
        """A threshold in SQL."""
        dtype = self.column.dtype
        if not dtype.is_temporal():
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e18 else repr(value)
        moment = self._as_time(value).item()
        if dtype == pl.Time:
            return f"TIME '{moment}'"
        text = str(moment).removesuffix(" 00:00:00")
        if zone_of(dtype):
            return f"'{text}'"
        return f"DATE '{text}'" if len(text) == len("2024-01-01") else f"TIMESTAMP '{text}'"

    def _rounded_down(self, value: float) -> Iterator[float]:
        if self.column.dtype == pl.Time:
            yield from (value // (seconds * 1e9) * seconds * 1e9 for seconds in (3600, 900, 60, 1))
        elif self.column.dtype.is_temporal():
            for unit in _ROUND_TIMES[: 3 if self.column.dtype == pl.Date else None]:
                yield float(self._as_time(value).dt.truncate(unit).to_physical().item())
        else:
            exact = Decimal(repr(value))
            for power in range(exact.adjusted() + 1, exact.adjusted() - 16, -1):
                for step in (Decimal(10) ** power, Decimal(10) ** power / 2):
                    yield float((exact / step).to_integral_value(ROUND_FLOOR) * step)

    def _as_time(self, value: float) -> pl.Series:
        return pl.Series([int(value)]).cast(_on_the_clock(self.column.clear()).dtype)


class Condition(NamedTuple):
    """A feature is in [low, high), or null, or one of some labels."""

    feature: Feature
    low: float = -inf
    high: float = inf
    is_null: bool = False
    labels: tuple[int, ...] = ()

    @property
    def parts(self) -> int:
        """How many thresholds or labels it names."""
        return len(self.labels) or max((self.low > -inf) + (self.high < inf), 1)

    def holds(self, rows: slice | Array) -> Array:
        """Whether it holds on each of these rows."""
        values = self.feature.values[rows]
        if self.labels:
            return np.isin(values, self.labels)
        if self.is_null:
            return np.isnan(values)
        return (values >= self.low) & ((values < self.high) | (self.high == inf))

    def sql(self) -> str:
        """The condition in Polars SQL."""
        column = self.feature.column
        name = _quoted(column.name, '"')
        if self.feature.labels:
            labels = column.gather(self.feature.labels.some_row[list(self.labels)]).sort()
            listed = [
                _quoted(v, "'") if isinstance(v, str) else str(v).upper()
                for v in labels.drop_nulls()
            ]
            if not listed:
                return f"{name} IS NULL"
            test = (
                f"{name} = {listed[0]}" if len(listed) == 1 else f"{name} IN ({', '.join(listed)})"
            )
            return f"({test} OR {name} IS NULL)" if labels.has_nulls() else test
        if self.is_null or (self.low, self.high) == (-inf, inf):
            return f"{name} IS {'NULL' if self.is_null else 'NOT NULL'}"
        if column.dtype.is_numeric():
            inside = self.feature.values[self.holds(slice(None))]
            if column.dtype.is_integer() and inside.min() == inside.max():
                return f"{name} = {self.feature.literal(float(inside[0]))}"
        elif zone_of(column.dtype):
            name = f"STRFTIME({name}, '%F')"
        ends = ((">=", self.low), ("<", self.high))
        return " AND ".join(
            f"{name} {sign} {self.feature.literal(end)}" for sign, end in ends if isfinite(end)
        )


def can_search(name: str, dtype: pl.DataType) -> bool:
    """Whether SQL can state conditions on a column."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return not is_pattern and (
        dtype.is_numeric() or dtype in (*_LABELS, pl.Date, pl.Datetime, pl.Time)
    )


def _on_the_clock(column: pl.Series) -> pl.Series:
    """SQL has no literal for a local time, so times in a zone are taken by their day."""
    return column.dt.date() if zone_of(column.dtype) else column


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote
