"""One model's several columns: a point, quantiles or samples."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import attrgetter

import polars as pl

from polars_regerr.options import as_expression, check_share
from polars_regerr.reductions.base import TypedColumn, at_plan_time
from polars_regerr.spelling import advice

_DIGITS = 9


def band_prefixes(name: str) -> tuple[str, str, str]:
    """How the columns of a model's lower ends, upper ends and median start."""
    model = name.removesuffix("-median")
    return f"{model}-lo-", f"{model}-hi-", f"{model}-median"


@dataclass(frozen=True, eq=False)
class Forecast:
    """One model with several columns, which any metric or analysis takes as `y_pred`.

    Metrics of a single prediction use the point or, without one, the median.

    Parameters
    ----------
    point
        The point forecast.
    quantiles
        A column for each level, such as ``{0.1: "p10", 0.9: "p90"}``.
    samples
        Draws from the predictive distribution: several columns, or one List or Array column.
    name
        The model's name in results; by default that of its first column.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [1, 5], "p10": [0, 0], "p50": [1, 2], "p90": [2, 4]})
    >>> model = rg.Forecast(quantiles={0.1: "p10", 0.5: "p50", 0.9: "p90"}, name="net")
    >>> df.select(rg.mae("y", model), rg.coverage("y", model, level=0.8)).to_dicts()
    [{'net_mae': 1.5, 'net_coverage': 0.5}]
    """

    point: str | pl.Expr | None = None
    _: KW_ONLY
    quantiles: Mapping[float, str | pl.Expr] | None = None
    samples: str | pl.Expr | Sequence[str | pl.Expr] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.quantiles, Mapping | None):
            raise TypeError("quantiles must map each level to its column, as in {0.9: 'p90'}")
        for level in self.quantiles or ():
            check_share("the level of a quantile", level)
        if len(self.levels) < len(self.quantiles or ()):
            raise ValueError("quantiles holds a level twice")
        if not self.columns:
            raise ValueError("a Forecast needs a point, quantiles or samples")
        for column in self.columns:
            if not isinstance(column, pl.Expr):
                raise TypeError(
                    f"a Forecast takes names or expressions; got {type(column).__name__}"
                )

    @classmethod
    def with_bands(cls, name: str, columns: Iterable[str]) -> Forecast:
        """The model `name`, with the bands that statsforecast calls ``{name}-lo-80`` and so on.

        Its median is the column ``{name}-median``, as in neuralforecast, or else the point.
        """
        lower, upper, median = band_prefixes(name)
        quantiles, names = {}, list(columns)
        for column in names:
            band = re.fullmatch(rf"({re.escape(lower)}|{re.escape(upper)})(\d+(?:\.\d+)?)", column)
            if band and 0 < float(band[2]) < 100:
                quantiles[0.5 + float(band[2]) / (200 if band[1] == upper else -200)] = column
        if not quantiles:
            return cls(name)
        return cls(name, quantiles={**quantiles, 0.5: median if median in names else name})

    @property
    def label(self) -> str:
        """The model's name."""
        first = self.columns[0].meta
        return self.name or first.output_name(raise_if_undetermined=False) or "forecast"

    @property
    def levels(self) -> dict[float, pl.Expr]:
        """The quantiles, in order."""
        rounded = {round(float(a), _DIGITS): c for a, c in (self.quantiles or {}).items()}
        return {level: as_expression(rounded[level]) for level in sorted(rounded)}

    @property
    def sample_columns(self) -> list[pl.Expr]:
        """The columns that hold samples."""
        several = [self.samples] if isinstance(self.samples, str | pl.Expr) else self.samples or []
        return list(map(as_expression, several))

    @property
    def columns(self) -> list[pl.Expr]:
        """All of its columns."""
        point = [] if self.point is None else [as_expression(self.point)]
        return [*point, *self.levels.values(), *self.sample_columns]

    @property
    def is_plain(self) -> bool:
        """Whether it is no more than a point."""
        return not self.quantiles and not self.sample_columns

    def mapped(self, change: Callable[[pl.Expr], pl.Expr]) -> Forecast:
        """The same model, with each column changed."""
        return Forecast(
            None if self.point is None else change(as_expression(self.point)),
            quantiles={level: change(column) for level, column in self.levels.items()},
            samples=list(map(change, self.sample_columns)),
            name=self.label,
        )

    def central(self) -> pl.Expr:
        """The point, or else the median."""
        if self.point is not None:
            return as_expression(self.point)
        if 0.5 not in self.levels and not self.sample_columns:
            raise ValueError(
                f"{self.label!r} has neither a point nor a median, which this metric needs; "
                f"its levels are {list(self.levels)}"
            )
        return self.quantile(0.5)

    def quantile(self, level: float) -> pl.Expr:
        """The stated quantile, or else that of the samples."""
        if (level := round(float(level), _DIGITS)) in self.levels:
            return self.levels[level]
        if not self.sample_columns:
            raise ValueError(
                f"{self.label!r} has no quantile at {level}; its levels are {list(self.levels)}. "
                f"Name them {self.how_to_name_levels()}"
            )

        def of_samples(typed: list[TypedColumn]) -> pl.Expr:
            ((draws, dtype),) = typed
            draws = pl.concat_list(draws.struct.unnest()) if dtype == pl.Struct else draws
            sample = pl.element()
            # Polars would rank a NaN highest.
            nan = sample.is_nan().any()
            value = pl.when(nan).then(float("nan")).otherwise(sample.quantile(level, "linear"))
            listed = draws.cast(pl.List(pl.Float64))
            return pl.when(typed[0][0].is_not_null()).then(listed.list.agg(value))

        return at_plan_time([self.draws()], of_samples)

    def how_to_name_levels(self) -> str:
        """For a message, the ways to say which columns hold a model's quantiles."""
        way = advice("rg.Forecast", "--quantiles or --samples")
        return f"with {way}, or as in {self.label}-lo-80 and {self.label}-hi-80"

    def draws(self) -> pl.Expr:
        """The samples as one Struct, Array or List column; null unless all of them are there."""

        def packed(typed: list[TypedColumn]) -> pl.Expr:
            ((struct, dtype),) = typed
            assert isinstance(dtype, pl.Struct)
            columns = list(reversed(struct.meta.pop()))
            (kind, *others) = [field.dtype for field in dtype.fields]
            if not others and kind in (pl.List, pl.Array):
                draws = columns[0]
                items = attrgetter("arr" if kind == pl.Array else "list")
                has_null = items(items(draws).eval(pl.element().is_null())).any()
                is_whole = (items(draws).len() > 0) & ~has_null
                return pl.when(is_whole).then(draws)
            for field in dtype.fields:
                if not field.dtype.is_numeric():
                    raise TypeError(
                        f"the sample {field.name!r} has dtype {field.dtype}, not a number"
                    )
            return pl.when(pl.all_horizontal(c.is_not_null() for c in columns)).then(struct)

        return at_plan_time([pl.struct(self.sample_columns)], packed)
