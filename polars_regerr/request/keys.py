"""Keys, however they are spelled, and the groupings that they make."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from math import gcd
from typing import NamedTuple

import polars as pl

from polars_regerr.evaluate.question import Question
from polars_regerr.io.errors import require_columns
from polars_regerr.io.kinds import TIME_TYPES, zone_of
from polars_regerr.io.text.values import MONTH_NAMES
from polars_regerr.metrics.metric import Metric
from polars_regerr.naming import OVERALL, SHARED_COLUMNS, Grouping
from polars_regerr.options import Column, as_expression, as_list
from polars_regerr.request.clocks import first_instant, repeats_midnight
from polars_regerr.spelling import advice, option

Key = Column | Sequence[Column]
By = Column | Sequence[Key] | None

_PERIODS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}
_CUT = rf"(.+):({'|'.join(_PERIODS)}|[1-9]\d*(?:s|m|h|d|w|mo|q|y)|q\d+|horizon(?::.+)?)"
_MOST_BINS = 1000


class Cut(NamedTuple):
    """A key such as ``ts:week``, ``price:q4`` or ``ds:horizon``."""

    column: str
    how: str

    @classmethod
    def parse(cls, key: object) -> Cut | None:
        """The cut that a key spells, if it spells one."""
        if not isinstance(key, str):
            return None
        found = re.fullmatch(_CUT, "ds:horizon" if key == "horizon" else key)
        return cls(found[1], found[2]) if found else None

    @property
    def name(self) -> str:
        """Its column in results."""
        return "horizon" if self.cutoff else f"{self.column}_{self.how}"

    @property
    def every(self) -> str:
        """For a period, its length as Polars spells it."""
        return _PERIODS.get(self.how, self.how)

    @property
    def is_period(self) -> bool:
        """Whether it cuts times into periods."""
        return not self.is_binned and not self.cutoff

    @property
    def is_in_days(self) -> bool:
        """Whether it cuts times into periods of whole days."""
        return self.is_period and self.every[-1] not in "smh"

    @property
    def is_binned(self) -> bool:
        """Whether it cuts numbers at their quantiles."""
        return bool(re.fullmatch(r"q\d+", self.how))

    @property
    def cutoff(self) -> str | None:
        """For a horizon, the column that it counts from."""
        return (self.how.partition(":")[2] or "cutoff") if self.how.startswith("horizon") else None

    @property
    def columns(self) -> list[str]:
        """The columns that it reads."""
        return [self.column, *filter(None, [self.cutoff])]

    def resolve(self, frame: pl.LazyFrame) -> pl.Expr:
        """An expression that takes each row by itself, so that any part of the rows can run it."""
        schema = frame.collect_schema()
        require_columns(self.columns, schema)
        dtype = schema[self.column]
        if self.cutoff:
            return _horizon(frame, self.column, self.cutoff)
        if self.is_binned:
            if not dtype.is_numeric():
                raise ValueError(f"quantile bins need numbers, but {self.column!r} is {dtype}")
            return _quantile_bins(frame, self.column, int(self.how[1:]))
        if dtype not in TIME_TYPES:
            example = frame.select(pl.col(self.column).first(ignore_nulls=True)).collect().item()
            raise ValueError(
                f"periods need dates or times, but {self.column!r} is {dtype}, "
                f"such as {example!r}; for a text file, check its values or pass "
                f"{option('date_format')}"
            )
        return pl.col(self.column).dt.truncate(self.every)


class KeyResolver:
    """Every key of a question, by its name in results."""

    def __init__(
        self, frame: pl.LazyFrame, reserved: Collection[str], unfiltered: pl.LazyFrame | None = None
    ) -> None:
        self._frame, self._unfiltered = frame, frame if unfiltered is None else unfiltered
        self.schema = frame.collect_schema()
        self._reserved = reserved
        self._cuts: dict[Cut, pl.Expr] = {}
        self._expressions: dict[str, pl.Expr] = {}
        self._unmended: dict[str, pl.Expr] = {}

    def question(
        self, metrics: Mapping[str, Metric], by: By, per: Key | None, period: Column | None
    ) -> Question:
        """The question of these metrics in the overall grouping and in each of `by`."""
        groupings = self._groupings(by)
        units, periods = (self._add(key, is_shown=False) for key in (per, period))
        return Question(metrics, dict(self._expressions), groupings, units, periods)

    def as_written(self) -> list[tuple[str, pl.Expr]]:
        """The keys of the `question` in the plain form that summaries compare."""
        return [(name, self._unmended.get(name, key)) for name, key in self._expressions.items()]

    def _groupings(self, by: By) -> list[Grouping]:
        asked = (Grouping(self._add(key)) for key in as_list(by))
        groupings = list(dict.fromkeys([Grouping(), *asked]))
        names = [grouping.name for grouping in groupings]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two groupings would be named {twice[0]!r}; rename that key")
        return groupings

    def _add(self, key: Key | None, *, is_shown: bool = True) -> tuple[str, ...]:
        """Enter a key or a tuple of them, and give their names."""
        names = []
        for name, expression in self.resolve(key):
            if is_shown and name in (OVERALL, *SHARED_COLUMNS, *self._reserved):
                other = f"{name}_key"
                way = advice(f"pl.col({name!r}).alias({other!r})", f'--by "{name} as {other}"')
                raise ValueError(
                    f"the key {name!r} clashes with a name in the output; rename it, as in {way}"
                )
            if not self._expressions.setdefault(name, expression).meta.eq(expression):
                raise ValueError(f"two different keys are named {name!r}; rename one")
            names.append(name)
        return tuple(dict.fromkeys(names))

    def resolve(self, key: Key | None) -> list[tuple[str, pl.Expr]]:
        """The names and expressions of a key or a tuple of them."""
        found = []
        for each in as_list(key):
            if (cut := Cut.parse(each)) and each not in self.schema:
                if cut not in self._cuts:
                    self._cuts[cut] = self.cut(cut)
                found.append((cut.name, self._cuts[cut]))
            else:
                found += named_columns(each, self.schema)
        return found

    def cut(self, cut: Cut) -> pl.Expr:
        """The expression of a period, a bin or a horizon."""
        # The length of a step must not depend on which steps are looked at.
        key = cut.resolve(self._unfiltered if cut.cutoff else self._frame)
        zone = zone_of(self.schema[cut.column])
        if not (cut.is_in_days and zone and repeats_midnight(zone)):
            return key
        # Polars would start a period at each of the two midnights.
        self._unmended[cut.name] = key
        clock = pl.col(cut.column).dt.replace_time_zone(None)
        return first_instant(clock.dt.truncate(cut.every), zone)


def flattened(*keys: By) -> list[Column]:
    """Every single key among these groupings."""
    return [key for by in keys for grouping in as_list(by) for key in as_list(grouping)]


def named_columns(column: Column, schema: pl.Schema) -> list[tuple[str, pl.Expr]]:
    """Each column that an argument gives, with its name."""
    if not isinstance(column, str | pl.Expr):
        raise TypeError(f"a column must be a name or an expression; got {type(column).__name__}")
    if isinstance(column, str) and column in ("", "*"):
        raise ValueError(f"{column!r} cannot name a column here; rename the column")
    expression = as_expression(column)
    require_columns(expression.meta.root_names(), schema)
    if expression.meta.is_column():
        return [(expression.meta.output_name(), expression)]
    names = pl.LazyFrame(schema=schema).select(expression).collect_schema().names()
    if expression.meta.is_column_selection():
        return [(name, pl.col(name)) for name in names]
    if len(names) == 1:
        return [(names[0], expression.meta.undo_aliases())]
    return [(name, pl.struct(expression).struct.field(name)) for name in names]


def column_type(column: pl.Expr, schema: pl.Schema) -> pl.DataType:
    """The type of one column."""
    if column.meta.is_column():
        return schema[column.meta.output_name()]
    return pl.LazyFrame(schema=schema).select(column).collect_schema().dtypes()[0]


def _quantile_bins(frame: pl.LazyFrame, column: str, count: int) -> pl.Expr:
    if not 2 <= count <= _MOST_BINS:
        raise ValueError(f"quantile bins must number from 2 to {_MOST_BINS}; got {column}:q{count}")
    value = pl.col(column).cast(pl.Float64).fill_nan(None)
    values = frame.select(value.drop_nulls().sort()).collect().to_series()
    if values.is_empty():
        return value
    # These ranks give the same edges when every row is repeated, as it is in long data.
    lowest, *edges = values.gather([max(len(values) * i - 1, 0) // count for i in range(count + 1)])
    edges = sorted(set(edges))
    labels = [f"({low:.15g}, {high:.15g}]" for low, high in pairwise([lowest, *edges])]
    labels[0] = "[" + labels[0][1:]
    return value.bin_intervals(edges[:-1], labels=labels, right_closed=True)


def require_month_order(times: pl.Series) -> None:
    """Raise for months without a year, if they may run across New Year as a fiscal year does."""
    if isinstance(times.dtype, pl.Enum) and " ".join(times.dtype.categories) in MONTH_NAMES:
        months = times.drop_nulls().to_physical().unique().sort().to_list()
        if len(months) == 12 or (months and months[-1] - months[0] >= len(months)):
            raise ValueError(
                "cannot tell which of these months comes first, as they have no year; write them "
                "as in Jan-2024, or number the periods"
            )


def _horizon(frame: pl.LazyFrame, time_name: str, cutoff_name: str) -> pl.Expr:
    """Steps from the cutoff, in the longest of months, business days and even steps that fits."""
    time, cutoff, schema = pl.col(time_name), pl.col(cutoff_name), frame.collect_schema()
    names = time_name, cutoff_name
    if all(schema[name].is_integer() for name in names):
        return time.cast(pl.Int64) - cutoff.cast(pl.Int64)
    if not all(schema[name] in TIME_TYPES for name in names):
        raise ValueError(
            f"a horizon needs integers or times, but {time_name!r} is {schema[time_name]} "
            f"and {cutoff_name!r} is {schema[cutoff_name]}"
        )
    pairs = frame.select(time, cutoff).drop_nulls().unique().collect()
    start, end = cutoff.dt.date(), time.dt.date()
    days, business_days = (end - start).dt.total_days(), pl.business_day_count(start, end)
    months = (time.dt.year() - cutoff.dt.year()) * 12 + time.dt.month() - cutoff.dt.month()
    month_ends = pl.all_horizontal(day == day.dt.month_end() for day in (end, start))
    clocks = [pl.time(0) if schema[n] == pl.Date else pl.col(n).dt.time() for n in names]
    is_daily = clocks[0] == clocks[1]
    units = [
        (months, (time.dt.day() == cutoff.dt.day()) | month_ends),
        (days, days == business_days),
        (business_days, (time.dt.weekday() < 6) & (cutoff.dt.weekday() < 6)),
        (days, pl.lit(True)),
    ]
    fitting = (steps for steps, fits in units if pairs.select((fits & is_daily).all()).item())
    steps = next(fitting, time.dt.epoch("ms") - cutoff.dt.epoch("ms")).cast(pl.Int64)
    return steps // (gcd(*pairs.select(steps.unique()).to_series()) or 1)
