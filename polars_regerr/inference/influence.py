"""Standard errors of any statistic by the delta method, from state that merges.

A statistic is a smooth function of totals: the weight, each weighted sum, and each
variance's weighted squared deviations. To first order, a row or cluster moves it by
the dot product of the gradient with its own share of those totals. The sum of the
squares of these influences is the statistic's sampling variance.
"""

import polars as pl

from polars_regerr.state.groups import Array, ignoring_float_errors
from polars_regerr.state.layout import Statistic
from polars_regerr.state.sums import State
from polars_regerr.state.terms import Share, Variance, column_of

Gradient = dict[Share, Array]

_STEP = 1e-4


@ignoring_float_errors
def gradient_of(statistic: Statistic, segments: State) -> Gradient:
    """How the statistic moves with each total, by central differences of its formula."""
    results = statistic.results(segments.columns)
    moved, steps = [], []
    for term, _ in statistic.averages:
        value = results[term.name].to_numpy()
        low = value - abs(value) * _STEP
        # A mean of 0 may be the edge of the formula's domain: step upwards only. A
        # variance of 0 makes a score a convention, which has no standard error.
        high = value + abs(value) * _STEP + (value == 0) * (not isinstance(term, Variance))
        moved += [results.with_columns(pl.Series(term.name, at)) for at in (high, low)]
        steps.append(high - low)
    values = pl.concat(moved).select(statistic.formula).to_series().to_numpy()
    gradient: Gradient = {}
    for (term, weight), (above, below), step in zip(
        statistic.averages, values.reshape(len(steps), 2, segments.size), steps, strict=True
    ):
        share, total = term.shares[-1], segments.columns[weight.name]
        gradient[share] = (above - below) / step / total
        mean = segments.columns[column_of(share)] / total
        gradient[Share(weight)] = gradient.get(Share(weight), 0) - gradient[share] * mean
    return gradient


@ignoring_float_errors
def combined(*scaled: tuple[Gradient, Array | float]) -> Gradient:
    """The gradient of a sum of statistics, each times a factor."""
    total: Gradient = {}
    for gradient, factor in scaled:
        for share, slope in gradient.items():
            total[share] = total.get(share, 0) + slope * factor
    return total
