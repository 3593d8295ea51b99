"""A model's columns."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.metric import Metric


class Model(NamedTuple):
    """The actual values that a model is measured against, and what it predicted of them."""

    true: pl.Expr
    forecast: Forecast
    bounds: Mapping[tuple[str, str], pl.Expr] = {}
    """By metric and option, the columns that a metric names for this model, such as `upper`."""

    @property
    def predicted(self) -> list[pl.Expr]:
        """All of its columns but the actual values."""
        return [*self.forecast.columns, *self.bounds.values()]

    def mapped(self, change: Callable[[pl.Expr], pl.Expr]) -> Model:
        """The same model, with each of its `predicted` columns changed."""
        bounds = {key: change(column) for key, column in self.bounds.items()}
        return Model(self.true, self.forecast.mapped(change), bounds)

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

    def beyond_point(self, name: str, metric: Metric) -> list[pl.Expr]:
        """The other columns that a row must have for a metric."""
        columns = [column for (of, _), column in self.bounds.items() if of == name]
        if metric.reads_forecast:
            columns += self.forecast.levels.values()
            columns += [self.forecast.draws()] if self.forecast.sample_columns else []
        return columns

    def crossings(self) -> list[pl.Expr]:
        """For each two quantiles or bounds that should ascend, whether they don't."""
        pairs = [*pairwise(self.forecast.levels.values())]
        pairs += [(self.point(), upper) for upper in self.bounds.values()]
        return [lower > upper for lower, upper in pairs]
