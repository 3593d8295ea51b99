"""The metrics that were asked for, and each model's columns for them."""

from collections.abc import Mapping, Sequence

import polars as pl

from polars_regerr.evaluate.model import Model
from polars_regerr.io.errors import MissingColumnError
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.metric import Metric, MetricLike
from polars_regerr.metrics.pairing import matching_uppers, names_an_end
from polars_regerr.metrics.probabilistic import alphas_of
from polars_regerr.options import Column, as_list
from polars_regerr.request.keys import named_columns
from polars_regerr.spelling import advice, metric_option

Models = Column | Forecast | Sequence[Column | Forecast]
Metrics = str | Sequence[MetricLike] | Mapping[str, MetricLike] | None

DEFAULT_METRICS = ("mae", "rmse", "bias", "mape", "wape", "r2")


def read_metrics(metrics: Metrics) -> dict[str, Metric]:
    """The metrics by their names in the output."""
    if isinstance(metrics, Mapping):
        named = {name: Metric(given) for name, given in metrics.items()}
    else:
        asked = as_list(DEFAULT_METRICS if metrics is None else metrics)
        listed = [Metric(given) for given in dict.fromkeys(asked)]
        named = {metric.name: metric for metric in listed}
        if unnamed := [metric.function for metric in listed if not metric.name.isidentifier()]:
            raise ValueError(f"{unnamed[0]!r} has no name; pass metrics as a dict of output names")
        if len(named) < len(listed):
            raise ValueError(
                "two metrics have the same name; pass a dict of output names to metrics"
            )
    if not named:
        raise ValueError("metrics is empty")
    return named


def read_metric(given: MetricLike) -> dict[str, Metric]:
    """One metric, under its own name if it has one."""
    metric = Metric(given)
    return {metric.name if metric.name.isidentifier() else "metric": metric}


def read_models(
    true: pl.Expr, y_pred: Models, metrics: Mapping[str, Metric], schema: pl.Schema
) -> dict[str, Model]:
    """The models by name, with no more columns than the metrics read."""
    forecasts = _forecasts(y_pred, any(m.reads_forecast for m in metrics.values()), schema)
    bounds = {}
    for name, metric in metrics.items():
        _require_one_formula(name, metric, forecasts)
        _require_scales(name, metric, schema)
        for option, columns in metric.model_columns.items():
            uppers = [each for column in columns for each in named_columns(column, schema)]
            bounds[name, option] = _one_each(list(forecasts), uppers)
    return {
        name: Model(true, forecast, {key: columns[i] for key, columns in bounds.items()})
        for i, (name, forecast) in enumerate(forecasts.items())
    }


def _forecasts(y_pred: Models, whole: bool, schema: pl.Schema) -> dict[str, Forecast]:
    """Each model's point or, if the metrics read the `whole` of it, its quantiles and samples."""
    forecasts: dict[str, Forecast] = {}
    for item in as_list(y_pred):
        if isinstance(item, Forecast):
            for column in item.columns:
                named_columns(column, schema)
            is_point = not whole and (item.point is not None or 0.5 in item.levels)
            found = [Forecast(item.central(), name=item.label) if is_point else item]
        else:
            found = [
                Forecast.with_bands(name, schema)
                if whole and column.meta.eq(pl.col(name))
                else Forecast(column, name=name)
                for name, column in named_columns(item, schema)
            ]
        for forecast in found:
            first = forecasts.setdefault(forecast.label, forecast)
            if [c.meta for c in first.columns] != [c.meta for c in forecast.columns]:
                raise ValueError(
                    f"y_pred holds {forecast.label!r} twice; give each its own .alias()"
                )
    if not forecasts:
        raise ValueError("y_pred must be at least one column")
    return forecasts


def _require_scales(name: str, metric: Metric, schema: pl.Schema) -> None:
    for option, columns in metric.row_columns.items():
        try:
            named_columns(columns[0], schema)
        except MissingColumnError as error:
            raise MissingColumnError(
                f"{name} needs its {option}, but there is {error}. Add the scales with "
                f"{advice('rg.with_scales', '--history')}, or name the column as "
                f"{metric_option(name, f'{option}=', f'{option}=COLUMN')}"
            ) from None


def _require_one_formula(name: str, metric: Metric, forecasts: Mapping[str, Forecast]) -> None:
    """A score over some levels is on another scale than one over others, or over samples."""
    if metric.options.get("alphas", ()) is not None:
        return
    by_samples = metric.name == "crps"
    read = {
        label: "samples" if by_samples and each.sample_columns else str(list(each.levels))
        for label, each in forecasts.items()
        if not each.is_plain
    }
    if len(set(read.values())) > 1:
        listed = ", ".join(f"{label!r} has {what}" for label, what in read.items())
        raise ValueError(
            f"{name} over different levels, or over levels and samples, cannot be compared, and "
            f"{listed}; give the levels to use as {alphas_of(name)}"
        )


def _one_each(lowers: list[str], uppers: list[tuple[str, pl.Expr]]) -> list[pl.Expr]:
    names = [name for name, _ in uppers]
    is_shared = len(uppers) == 1 and not any(map(names_an_end, [*lowers, *names]))
    if len(uppers) != len(lowers) and not is_shared:
        raise ValueError(f"each of the models {lowers} needs its own upper end; upper is {names}")
    order = matching_uppers(lowers, names)
    return [uppers[order[i % len(order)]][1] for i in range(len(lowers))]
