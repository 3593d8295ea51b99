"""Scores of a whole predictive distribution."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Unpack

import polars as pl

from polars_regerr.metrics.aggregates import Formula, MetricOptions, aggregate_arguments
from polars_regerr.metrics.catalogue import LOSS, metric
from polars_regerr.metrics.columns import SAMPLES, Columns, forecasts_in
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.pairs import Pairs
from polars_regerr.metrics.quantiles import OF_FORECAST, pinball_loss
from polars_regerr.metrics.relative import ALL_ZERO, over_mean_size
from polars_regerr.metrics.scaled import mean_by_scale, scale_argument
from polars_regerr.naming import PRIVATE
from polars_regerr.reductions.base import total
from polars_regerr.spelling import metric_option

# Up to here, taking all pairs of columns is faster than sorting each row.
_MOST_PAIRED_SAMPLES = 40


@metric(OF_FORECAST)
def crps(
    y_true: Columns,
    y_pred: Columns,
    *,
    alphas: Iterable[float] | None = None,
    scale: Columns | None = None,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Continuous ranked probability score of a `Forecast`.

    Of quantiles, 2 × the mean pinball loss over their levels, which is the weighted interval
    score. Of samples X, mean |X − y| − ½ mean |X − X′|. A forecast with both uses its samples.

    Parameters
    ----------
    scale
        Divide each row's score by this, as `mase` does.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [2.0], "draws": [[1.0, 2.0, 4.0]]})
    >>> df.select(pl.col("y").regerr.crps(rg.Forecast(samples="draws"))).item()
    0.3333
    """
    forecasts = _forecasts("crps", y_pred)
    if alphas is None and all(forecast.sample_columns for forecast in forecasts):
        loss: Formula = _of_samples
        columns: dict[str, Columns] = {SAMPLES: [f.draws().alias(f.label) for f in forecasts]}
    else:
        loss, columns = _of_quantiles("crps", forecasts, alphas)
    arguments = {"y_true": y_true, **columns, **scale_argument(scale)}
    return aggregate_arguments(
        "crps", lambda pairs: mean_by_scale(pairs, loss(pairs)), arguments, options
    )


@metric(LOSS._replace(reads="forecast", null_when=ALL_ZERO))
def wql(
    y_true: Columns,
    y_pred: Columns,
    *,
    alphas: Iterable[float] | None = None,
    **options: Unpack[MetricOptions],
) -> pl.Expr:
    """Weighted quantile loss of a `Forecast`: the `crps` of its quantiles / mean |y|.

    It is null where Σ|y| = 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [10, 30], "p10": [8, 20], "p90": [12, 25]})
    >>> df.select(pl.col("y").regerr.wql(rg.Forecast(quantiles={0.1: "p10", 0.9: "p90"}))).item()
    0.1475
    """
    loss, columns = _of_quantiles("wql", _forecasts("wql", y_pred), alphas)

    def formula(pairs: Pairs) -> pl.Expr:
        return over_mean_size(pairs, pairs.reduce.mean(loss(pairs)))

    return aggregate_arguments("wql", formula, {"y_true": y_true, **columns}, options)


def alphas_of(metric: str) -> str:
    """For a message, the option that picks a metric's levels."""
    return metric_option(metric, "alphas=", "alphas=0.1/0.5/0.9")


def _forecasts(name: str, y_pred: Columns) -> list[Forecast]:
    forecasts = forecasts_in(y_pred)
    for forecast in forecasts:
        if forecast.is_plain:
            raise ValueError(
                f"{name} needs quantiles or samples, and {forecast.label!r} has none; name them "
                f"{forecast.how_to_name_levels()}"
            )
    if not forecasts:
        raise TypeError(f"{name} takes an rg.Forecast with quantiles or samples, or a list of them")
    return forecasts


def _of_quantiles(
    name: str, forecasts: Sequence[Forecast], alphas: Iterable[float] | None
) -> tuple[Formula, dict[str, Columns]]:
    """The loss of each row, and the columns that it reads."""
    if alphas is None and len({tuple(forecast.levels) for forecast in forecasts}) > 1:
        raise ValueError(
            f"these forecasts differ in their levels; give the shared ones as {alphas_of(name)}"
        )
    listed = [alphas] if isinstance(alphas, int | float) else alphas
    levels = sorted({*(forecasts[0].levels if listed is None else listed)})
    if not levels:
        raise ValueError(f"{name} needs the levels of quantiles; pass {alphas_of(name)}")
    roles = {"y_pred" if level == levels[0] else f"quantile {level}": level for level in levels}

    def loss(pairs: Pairs) -> pl.Expr:
        losses = (pinball_loss(pairs.bare_gap_to(role), level) for role, level in roles.items())
        return pairs.masked(total(losses) * (2 / len(roles)), "y_true", *roles)

    return loss, {
        role: [f.quantile(a).alias(f.label) for f in forecasts] for role, a in roles.items()
    }


def _of_samples(pairs: Pairs) -> pl.Expr:
    draws, dtype = pairs.nested(SAMPLES)
    if isinstance(dtype, pl.Array) and dtype.size <= _MOST_PAIRED_SAMPLES:
        names = [str(i) for i in range(dtype.size)]
        return _by_pairs(pairs, draws.arr.to_struct(names), names)
    if isinstance(dtype, pl.Struct):
        if len(dtype.fields) <= _MOST_PAIRED_SAMPLES:
            return _by_pairs(pairs, draws, [field.name for field in dtype.fields])
        draws = pl.concat_list(draws.struct.unnest())
    # With the samples in order, each counts in mean |X − X′| by how many lie below it.
    listed = draws.cast(pl.List(pl.Float64))
    gaps, size = listed - pairs.every_true, listed.list.len().cast(pl.Int64)
    apart = (gaps.list.sort() * pl.int_ranges(1 - size, size, 2)).list.sum() / size.pow(2)
    return pairs.masked(gaps.list.eval(pl.element().abs()).list.mean() - apart)


def _by_pairs(pairs: Pairs, draws: pl.Expr, names: list[str]) -> pl.Expr:
    # Within `with_fields`, the samples are unpacked once however often they are used.
    samples = [pl.field(name).cast(pl.Float64) for name in names]
    true = pl.field(f"{PRIVATE}true")
    distance = _balanced([(sample - true).abs() for sample in samples]) / len(samples)
    apart = _balanced([pl.lit(0.0), *((a - b).abs() for a, b in combinations(samples, 2))])
    score = (distance - apart / len(samples) ** 2).alias(f"{PRIVATE}score")
    with_true = draws.struct.with_fields(pairs.every_true.alias(f"{PRIVATE}true"))
    return pairs.masked(with_true.struct.with_fields(score).struct.field(f"{PRIVATE}score"))


def _balanced(terms: list[pl.Expr]) -> pl.Expr:
    """A sum whose tree stays shallow."""
    half = len(terms) // 2
    return _balanced(terms[:half]) + _balanced(terms[half:]) if half else terms[0]
