"""The range in which a segment's value usually lies, from its values in earlier periods."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from polars_regerr.inference.intervals import p_values, t_quantile
from polars_regerr.metrics.catalogue import Traits
from polars_regerr.state.groups import Array, ignoring_float_errors

FEWEST_PERIODS = 5

# This share of a segment's mean loss is added before the logarithm, which 0 would break.
_OFFSET = 0.1
# Earlier values that are all equal still leave room for rounding.
_LEAST_SPREAD = 1e-9

Transform = Callable[[Array], Array]


class Usual(NamedTuple):
    """For each segment, its usual value and range, and how surprising the last value is."""

    value: Array
    low: Array
    high: Array
    p_value: Array


@ignoring_float_errors
def usual_range(values: Array, counts: Array, traits: Traits, level: float) -> Usual:
    """Judge the last column of `values` by the others. `counts` are the rows behind each."""
    is_known = np.isfinite(values[:, :-1])
    periods = is_known.sum(axis=1)

    def mean(earlier: Array) -> Array:
        average: Array = np.where(is_known, earlier, 0).sum(axis=1) / periods
        return average

    there, back = _scale(traits, mean(values[:, :-1]))
    scaled = there(values.T).T
    centre = mean(scaled[:, :-1])
    variance = mean((scaled[:, :-1] - centre[:, None]) ** 2) * periods / (periods - 1)
    # How much of that is sampling noise is unknown, so a thin period is allowed all of it.
    thinness = np.maximum(1, 1 / (counts[:, -1] * mean(1 / counts[:, :-1])))
    thinness = np.where(counts[:, -1] > 0, thinness, 1)
    se = np.sqrt(variance * (thinness + 1 / periods))
    se = np.maximum(se, _LEAST_SPREAD * abs(centre))
    df = np.where(periods >= FEWEST_PERIODS, periods - 1, np.nan)
    margin = se * t_quantile(level, df)
    ends = np.sort([back(centre - margin), back(centre + margin)], axis=0)
    low, high = ends.clip(traits.lowest, traits.highest)
    p = np.where(np.isnan(df), np.nan, p_values(scaled[:, -1] - centre, se, df))
    return Usual(back(centre), low, high, p)


def _scale(traits: Traits, typical: Array) -> tuple[Transform, Transform]:
    """To a scale on which periods vary about alike at any level, and back."""
    low, high = traits.lowest, traits.highest
    if low == -inf and high == inf:
        return np.asarray, np.asarray
    if -inf < low and high < inf:
        return (
            lambda value: np.arcsin(np.sqrt((value - low) / (high - low))),
            lambda angle: low + (high - low) * np.sin(angle.clip(0, np.pi / 2)) ** 2,
        )
    bound, sign = (low, 1) if high == inf else (high, -1)
    offset = _OFFSET * abs(typical - bound)
    offset = np.where(offset > 0, offset, 1.0)
    return (
        lambda value: np.log1p(abs(value - bound) / offset),
        lambda logarithm: bound + sign * offset * np.expm1(logarithm),
    )
