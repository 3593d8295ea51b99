"""From sampling variances to intervals and p-values. NaN stands for none."""

from math import inf, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_regerr.metrics.catalogue import Traits
from polars_regerr.state.groups import Array, ignoring_float_errors

FEWEST_UNITS = 10
FEWEST_EFFECTIVE_UNITS = 5


class Spread(NamedTuple):
    """How much a statistic varies from sample to sample, in each segment."""

    variance: Array
    units: Array
    """The number of rows or clusters."""
    effective_units: Array
    """Kish's effective number of them, which uneven weights or sizes lower."""


class StandardErrors(NamedTuple):
    """Standard errors with their degrees of freedom, and why some are missing."""

    se: Array
    df: Array
    why: pl.Series

    @classmethod
    def none(cls, size: int, why: str) -> StandardErrors:
        """No standard error in any of `size` segments."""
        nothing = np.full(size, np.nan)
        return cls(nothing, nothing, pl.repeat(why, size, eager=True))


@ignoring_float_errors
def standard_errors(spread: Spread, units: str) -> StandardErrors:
    """Standard errors, except where the `units` are too few to trust."""
    effective = spread.effective_units
    se = np.sqrt(spread.variance * effective / (effective - 1))
    obstacles = {
        f"fewer than {FEWEST_UNITS} {units}": spread.units < FEWEST_UNITS,
        f"a few {units} hold nearly all of the weight": effective < FEWEST_EFFECTIVE_UNITS,
        "the target is constant or an error is not finite": ~np.isfinite(se),
    }
    se, df = np.where(np.any(list(obstacles.values()), axis=0), np.nan, [se, effective - 1])
    return StandardErrors(se, df, first_of(obstacles))


def first_of(reasons: dict[str, Array]) -> pl.Series:
    """In each segment, the first reason that holds; null if none does."""
    position = np.select(list(reasons.values()), range(len(reasons)), len(reasons))
    return pl.Series([*reasons, None], dtype=pl.String).gather(position)


@ignoring_float_errors
def interval(
    value: Array, errors: StandardErrors, level: float, traits: Traits
) -> tuple[Array, Array]:
    """Student's interval, on a scale on which the metric has no bounds."""
    margin = errors.se * t_quantile(level, errors.df)
    above, below = value - traits.lowest, traits.highest - value

    def end(step: Array) -> Array:
        if traits.lowest == -inf and traits.highest == inf:
            moved = value + step
        elif traits.highest == inf:
            moved = traits.lowest + above * np.exp(step / above)
        elif traits.lowest == -inf:
            moved = traits.highest - below * np.exp(-step / below)
        else:
            odds_against = below / above * np.exp(-step / above - step / below)
            moved = traits.lowest + (traits.highest - traits.lowest) / (1 + odds_against)
        # On a bound, the rows show no spread: that is no evidence that there is none.
        return np.where((above > 0) & (below > 0) & np.isfinite(value), moved, np.nan)

    return end(-margin), end(margin)


@ignoring_float_errors
def p_values(difference: Array, se: Array, df: Array) -> Array:
    """Student's two-sided p-values against a true difference of 0."""
    t = np.minimum(abs(difference / se), 1e100)
    y = (df - 0.5) * np.log1p(t**2 / df)
    p = pl.select(pl.lit(pl.Series(_hill_factor(y, df) * np.sqrt(y) / sqrt(2))).erfc())
    return np.where(difference == 0, 1.0, p.to_series().to_numpy())


def benjamini_hochberg(p: pl.Expr) -> pl.Expr:
    """P-values adjusted for the false discovery rate; nulls are no tests."""
    scaled = p.sort(nulls_last=True) * p.count() / pl.int_range(1, p.len() + 1)
    return scaled.cum_min(reverse=True).gather(p.rank("ordinal") - 1)


@ignoring_float_errors
def t_quantile(level: float, df: Array) -> Array:
    """The multiple of a standard error that gives a two-sided interval at `level`."""
    z = NormalDist().inv_cdf(0.5 + level / 2)
    y = np.full_like(df, z * z, float)
    for _ in range(4):
        y = (z / _hill_factor(y, df)) ** 2
    quantile: Array = np.sqrt(df * np.expm1(y / (df - 0.5)))
    return quantile


def _hill_factor(y: Array, df: Array) -> Array:
    """z / √y, where z is the normal deviate with the tail of t and y = (df − ½) ln(1 + t²/df).

    This is the expansion of Hill (1970), which spares a dependency on SciPy.
    """
    b = 48 * (df - 0.5) ** 2
    tail = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y**2 + 100 + b)
    factor: Array = (tail + y + 3) / b + 1
    return factor
