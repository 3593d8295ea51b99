"""Exact weighted medians of many groups, without sorting all of their rows."""

import sys
from statistics import NormalDist

import numpy as np

from polars_regerr.state.groups import Array, Groups, ignoring_float_errors
from polars_regerr.state.sums import TermInputs
from polars_regerr.state.terms import Median

_MOST_BINS = 1024
_ROWS_PER_BIN = 16
# What is left of a float's bits after this shift steps 64 times from x to 2x.
_MANTISSA_SHIFT = 46


class BinnedMedian:
    """A median's input, which is never negative, in bins that any grouping can count."""

    def __init__(self, term: Median, rows: TermInputs) -> None:
        assert term.weight is not None
        self._term = term
        self._values, self._weights = rows.values(term), rows.inputs[term.weight]
        steps = self._values.view(np.int64) >> _MANTISSA_SHIFT
        sample = steps[:: len(steps) // 10_000 + 1]
        sample = np.sort(sample[sample > 0])
        steps -= (sample[len(sample) // 2] if len(sample) else 0) - _MOST_BINS * 3 // 4
        self._bins = steps.clip(0, _MOST_BINS - 1).astype(np.int16)

    @ignoring_float_errors
    def of(self, groups: Groups, level: float | None) -> tuple[dict[str, Array], Array | None]:
        """Each group's median. With a `level` also its ends, and how each row pulls on it."""
        half, weights = np.full(groups.size, 0.5), self._weights
        if level is None:
            return {self._term.order_statistic("middle"): self._quantiles(groups, [half])[0]}, None
        effective = (
            groups.counts if weights is None else groups.sum(weights) ** 2 / groups.sum(weights**2)
        )
        margin = np.fmin(NormalDist().inv_cdf(0.5 + level / 2) / (2 * np.sqrt(effective)), 0.499)
        low, median, high = self._quantiles(groups, [half - margin, half, half + margin])
        # A row moves a median by half the reciprocal of the density there (Woodruff, 1952).
        pull = np.sign(self._values - median.take(groups.ids))
        pull *= ((high - low) / (4 * margin)).take(groups.ids)
        name = self._term.order_statistic
        columns = {name("low"): low, name("middle"): median, name("high"): high}
        return columns, pull if weights is None else pull * weights

    def _quantiles(self, groups: Groups, shares: list[Array]) -> list[Array]:
        """The first value whose cumulative share reaches each target, with the next on a tie."""
        fit = len(groups.ids) // (max(groups.size, 1) * _ROWS_PER_BIN)
        shift = max(_MOST_BINS.bit_length() - max(fit, 1).bit_length(), 0)
        bins = _MOST_BINS >> shift
        cells = groups.ids * bins
        cells += self._bins >> shift
        counted = np.bincount(cells, self._weights, groups.size * bins).reshape(groups.size, bins)
        total = counted.sum(axis=1)
        within = counted / total[:, None]
        upto = within.cumsum(axis=1)

        # Only the bins around the targets need their rows sorted.
        slack = sys.float_info.epsilon * (groups.counts + 2)
        is_below = upto < (shares[0] - 2 * slack)[:, None]
        is_near = ~is_below & (upto - within <= (shares[-1] + 2 * slack)[:, None])
        rows = np.flatnonzero(is_near.ravel().take(cells))
        rows = rows if self._weights is None else rows[self._weights[rows] != 0]
        if not len(rows):
            return [np.full(groups.size, np.nan) for _ in shares]
        rows = rows[np.argsort(self._values[rows])]
        ids = groups.ids[rows]
        rows = rows[np.argsort(ids.astype(np.min_scalar_type(groups.size)), kind="stable")]
        near = Groups(groups.ids[rows], groups.size)
        weights = 1.0 if self._weights is None else self._weights[rows]
        running = np.concatenate([[0], np.nan_to_num(weights / total[near.ids]).cumsum()])
        last = near.counts.cumsum() - 1
        first = last + 1 - near.counts
        start = running[first] - (within * is_below).sum(axis=1)
        slack += sys.float_info.epsilon * running[last + 1] * (near.counts + 1)

        def value_at(target: Array) -> Array:
            position = (np.searchsorted(running, start + target) - 1).clip(first, last)
            values: Array = self._values[rows[position]]
            return values

        return [(value_at(share - slack) + value_at(share + slack)) / 2 for share in shares]
