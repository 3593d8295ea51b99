"""The metrics that were asked for, and each model's columns for them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.io.errors import MissingColumnError
from polars_regerr.metrics.catalogue import (
    Metric,
    find_metric,
    is_ours,
    options_of,
    split_options,
    traits_of,
)
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.pairing import matching_uppers, names_an_end
from polars_regerr.metrics.probabilistic import alphas_of, crps
from polars_regerr.request.keys import Column, as_list, named_columns
from polars_regerr.spelling import advice, metric_option

Models = Column | Forecast | Sequence[Column | Forecast]
Metrics = str | Sequence[str | Metric] | Mapping[str, str | Metric] | None

DEFAULT_METRICS = ("mae", "rmse", "bias", "mape", "wape", "r2")


class Model(NamedTuple):
    """A model's columns, by role."""

    forecast: Forecast
    options: Mapping[tuple[str, str], pl.Expr]
    """By metric and option, the columns that a metric names for this model, such as `upper`."""

    @property
    def columns(self) -> list[pl.Expr]:
        """All of them."""
        return [*self.forecast.columns, *self.options.values()]

    def mapped(self, change: Callable[[pl.Expr], pl.Expr]) -> "Model":
        """The same model, with each column changed."""
        return Model(self.forecast.mapped(change), {k: change(c) for k, c in self.options.items()})

    def point(self) -> pl.Expr:
        """The column whose nulls are the model's missing rows."""
        with suppress(ValueError):
            return self.forecast.central()
        return self.forecast.columns[0]

    def presence(self) -> pl.Expr:
        """Null where `point` is, without the work of a median of samples."""
        forecast = self.forecast
        is_stated = forecast.point is not None or 0.5 in forecast.levels
        return forecast.draws() if forecast.sample_columns and not is_stated else self.point()

    def needs(self, name: str, metric: Metric | None) -> list[pl.Expr]:
        """The columns that a row must have, for the model to be compared by a metric."""
        columns = [self.presence(), *(c for (of, _), c in self.options.items() if of == name)]
        if metric is not None and reads_forecast(metric):
            columns += self.forecast.levels.values()
            columns += [self.forecast.draws()] if self.forecast.sample_columns else []
        return columns


def read_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Callables by output name."""
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        listed = as_list(DEFAULT_METRICS if metrics is None else metrics)
        named = [(m if isinstance(m, str) else _callable_name(m), m) for m in dict.fromkeys(listed)]
    if not named:
        raise ValueError("metrics is empty")
    if len(dict(named)) < len(named):
        raise ValueError("two metrics have the same name; pass a dict of output names to metrics")
    return {name: find_metric(m) if isinstance(m, str) else m for name, m in named}


def read_metric(metric: str | Metric) -> dict[str, Metric]:
    """One metric, under its own name if it has one."""
    with suppress(ValueError):
        return read_metrics({metric if isinstance(metric, str) else _callable_name(metric): metric})
    return read_metrics({"metric": metric})


def reads_forecast(metric: Metric) -> bool:
    """Whether a metric takes a model's quantiles or samples, where it has any."""
    return traits_of(metric).reads == "forecast" and not option_columns({"": metric}, "model")


def option_columns(metrics: Mapping[str, Metric], of: str) -> dict[tuple[str, str], list[Column]]:
    """By metric and option, the columns that options name: `of` a "model", or of a "row"."""
    return {
        (name, option): columns
        for name, metric in metrics.items()
        for option in getattr(traits_of(metric), f"{of}_options")
        if (columns := [c for c in as_list(options_of(metric)[option]) if isinstance(c, Column)])
    }


def custom_columns(metrics: Mapping[str, Metric]) -> list[pl.Expr]:
    """Expressions that read whatever custom metrics read besides their arguments."""
    zero = pl.lit(0.0)
    return [
        metric(zero, zero, **({"sample_weight": zero} if takes(metric, "sample_weight") else {}))
        for metric in metrics.values()
        if not is_ours(metric)
    ]


def takes(metric: Metric, option: str) -> bool:
    """Whether a callable accepts a keyword."""
    if is_ours(metric):
        return True
    parameters = inspect.signature(metric).parameters
    return option in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def read_models(
    y_pred: Models, metrics: Mapping[str, Metric], schema: pl.Schema
) -> dict[str, Model]:
    """The models by name, with no more columns than the metrics read."""
    whole = any(map(reads_forecast, metrics.values()))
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
    for name, metric in metrics.items():
        _require_one_formula(name, metric, forecasts)
    for (name, option), columns in option_columns(metrics, "row").items():
        try:
            named_columns(columns[0], schema)
        except MissingColumnError as error:
            raise MissingColumnError(
                f"{name} needs its {option}, but there is {error}. Add the scales with "
                f"{advice('rg.with_scales', '--history')}, or name the column as "
                f"{metric_option(name, f'{option}=', f'{option}=COLUMN')}"
            ) from None
    own = {
        key: _one_each(
            list(forecasts), [c for each in columns for c in named_columns(each, schema)]
        )
        for key, columns in option_columns(metrics, "model").items()
    }
    return {
        name: Model(forecast, {key: columns[i] for key, columns in own.items()})
        for i, (name, forecast) in enumerate(forecasts.items())
    }


def _require_one_formula(name: str, metric: Metric, forecasts: Mapping[str, Forecast]) -> None:
    """A score over some levels is on another scale than one over others, or over samples."""
    if options_of(metric).get("alphas", ()) is not None:
        return
    by_samples = split_options(metric)[0] is crps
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


def _callable_name(metric: Any) -> str:
    name = getattr(split_options(metric)[0], "__name__", "")
    if not name.isidentifier():
        raise ValueError(f"{metric!r} has no name; pass metrics as a dict of output names")
    return name
