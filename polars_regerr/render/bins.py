"""Bin the rows in Polars, so that a page's size doesn't depend on their number."""

from typing import NamedTuple

import polars as pl

from polars_regerr.render.view import Rows

_SAMPLE_ROWS = 100_000
_TAIL = 0.005
GRID_BINS = 28
RESIDUAL_BINS = 40


class Axis(NamedTuple):
    """Equal bins between two values."""

    low: float
    high: float
    bins: int

    def position(self, value: pl.Expr) -> pl.Expr:
        """The bin of a value; null outside the axis."""
        position = ((value - self.low) / (self.high - self.low) * self.bins).floor()
        inside = value.is_between(self.low, self.high)
        return pl.when(inside).then(position.clip(0, self.bins - 1).cast(pl.Int16, strict=False))

    def edges(self, name: str) -> list[pl.Expr]:
        """The start and end, `name` and ``{name}_end``, of the bins in column `name`."""
        width = (self.high - self.low) / self.bins
        start = pl.col(name) * width + self.low
        return [start.alias(name), (start + width).alias(f"{name}_end")]


class Binned(NamedTuple):
    """One model's row counts."""

    axis: Axis
    grid: pl.DataFrame
    residual_axis: Axis
    residuals: pl.DataFrame


def bin_rows(rows: Rows, models: list[str]) -> dict[str, Binned]:
    """Counts by actual and predicted value, and by residual, on axes that all models share."""
    pairs = {model: _finite_pairs(rows, model) for model in models}
    step = rows.frame.select(pl.len()).collect().item() // _SAMPLE_ROWS + 1
    sample = pl.concat(frame.gather_every(step).collect() for frame in pairs.values())
    if sample.is_empty():
        return {}
    axis = _axis(pl.concat([sample["actual"], sample["predicted"]]), GRID_BINS)
    residual_axis = _axis(sample["residual"], RESIDUAL_BINS)

    def binned(frame: pl.LazyFrame) -> Binned:
        counts = (
            frame.group_by(
                axis.position(pl.col("actual")).alias("actual"),
                axis.position(pl.col("predicted")).alias("predicted"),
                residual_axis.position(pl.col("residual")).alias("residual"),
            )
            .agg(rows=pl.len())
            .collect()
        )

        def total(on: Axis, *names: str) -> pl.DataFrame:
            summed = counts.drop_nulls(names).group_by(names).agg(pl.col("rows").sum()).sort(names)
            return summed.with_columns(edge for name in names for edge in on.edges(name))

        return Binned(
            axis,
            total(axis, "actual", "predicted"),
            residual_axis,
            total(residual_axis, "residual"),
        )

    return {model: binned(frame) for model, frame in pairs.items()}


def _finite_pairs(rows: Rows, model: str) -> pl.LazyFrame:
    true, pred = rows.true.cast(pl.Float64), rows.models[model].cast(pl.Float64)
    frame = (
        rows.frame if rows.weight is None else rows.frame.filter(rows.weight.cast(pl.Float64) != 0)
    )
    pairs = frame.select(actual=true, predicted=pred, residual=true - pred)
    return pairs.filter(pl.col("residual").is_finite())


def _axis(values: pl.Series, bins: int) -> Axis:
    """An axis over all but the extreme values, which would squeeze the rest into one bin."""
    low = values.quantile(_TAIL, "lower") or 0.0
    high = values.quantile(1 - _TAIL, "higher") or 0.0
    margin = 0.0 if high > low else abs(low) / 2 or 1.0
    return Axis(low - margin, high + margin, bins)
