"""Find the conditions whose rows stand out most, by a beam over bins and then exact thresholds."""

from collections.abc import Sequence
from math import inf, log
from typing import NamedTuple

import numpy as np

from polars_regerr.search.features import Condition, Feature
from polars_regerr.state.groups import Array, ignoring_float_errors

Segment = tuple[Condition, ...]

_BEAM = 16
# Up to this many candidates get exact thresholds, if their scores are close to the best.
_REFINED, _CLOSE = 3, 0.9
# Scores are squared z values. A further feature, or a further end or label, must add this much.
_FEATURE_COST = 8.0
_PART_COST = 5.0
# A rounder threshold may cost this much.
_ROUNDING_COST = 3.0
_MOST_LABELS = 5


class Candidate(NamedTuple):
    """A segment with its score."""

    score: float
    segment: Segment


class Binned:
    """The first `rows` of some features, in bins."""

    def __init__(self, features: Sequence[Feature], rows: int, fewest: int) -> None:
        self.features, self.rows, self.fewest = features, rows, fewest
        self.bins = np.empty((rows, len(features)), np.intp)
        self.conditions: list[Condition | None] = []
        spans = []
        for position, feature in enumerate(features):
            bins, conditions = feature.bins(rows, fewest)
            first, count = len(self.conditions), len(conditions)
            self.bins[:, position] = bins
            self.bins[:, position] += first
            self.conditions += [*conditions, None]
            ranges = 0 if feature.labels else count - 1
            spans += [(position, first + i, first + i + 1, 0) for i in range(ranges, count)]
            spans += [
                (position, first + low, first + high, low > 0 and high < ranges)
                for low in range(ranges)
                for high in range(low + 1, ranges + 1)
            ]
        # Each first condition is a span of bins of one feature.
        self.feature, self.low, self.high, self.has_two_ends = np.array(spans, int).reshape(-1, 4).T


class Search:
    """One search of binned rows.

    `excess` is each row's weighted loss above the mean, and `size` its squared weight,
    which is 0 for a row that no longer counts.
    """

    @ignoring_float_errors
    def __init__(self, binned: Binned, excess: Array, size: Array) -> None:
        self._binned, self._excess, self._size, self._total = binned, excess, size, size.sum()
        self._is_weighted = bool(((size != 0) & (size != 1)).any())
        self._variance = np.square(excess).sum() / self._total

    @ignoring_float_errors
    def best(self, depth: int) -> Candidate | None:
        """The segment with the highest score, on at most `depth` features."""
        if not self._variance > 0 or not len(self._binned.feature):
            return None
        beam: list[tuple[Segment, Array]] = [((), np.flatnonzero(self._size))]
        found: list[Candidate] = []
        for level in range(depth):
            width = _BEAM if level == 0 else 2
            grown = [
                (candidate, rows)
                for segment, rows in beam
                for candidate in self._extensions(segment, rows, width)
            ]
            grown.sort(key=lambda each: -each[0].score)
            # The same features in another order are the same idea.
            distinct = {
                frozenset(c.feature for c in each[0].segment): each for each in reversed(grown)
            }
            kept = sorted(distinct.values(), key=lambda each: -each[0].score)[:_BEAM]
            found += [candidate for candidate, _ in kept[:_REFINED]]
            if level + 1 < depth:
                beam = [(c.segment, rows[c.segment[-1].holds(rows)]) for c, rows in kept]
        found.sort(key=lambda candidate: -candidate.score)
        refined = [
            self.refined(c.segment)
            for c in found[:_REFINED]
            if c.score > max(_CLOSE * found[0].score, 0)
        ]
        return max(refined, key=lambda candidate: candidate.score, default=None)

    @ignoring_float_errors
    def refined(self, segment: Segment) -> Candidate:
        """The segment with each condition made exact in turn, given the others."""
        conditions = list(segment)
        for _ in range(min(len(conditions), 2)):
            for i, condition in enumerate(conditions):
                rows = self._rows_of([*conditions[:i], *conditions[i + 1 :]])
                if condition.labels:
                    conditions[i] = self._best_labels(condition, rows)
                elif not condition.is_null:
                    conditions[i] = self._best_range(condition, rows)
        rows = self._rows_of(conditions)
        score = self._score(self._excess[rows].sum(), self._size[rows].sum(), len(rows))
        return Candidate(float(score) - _cost(conditions), tuple(conditions))

    def _rows_of(self, conditions: Sequence[Condition]) -> Array:
        inside = self._size != 0
        for condition in conditions:
            inside &= condition.holds(slice(self._binned.rows))
        return np.flatnonzero(inside)

    def _score(self, excess: Array, size: Array, count: Array | int) -> Array:
        """The squared z value of a segment against the rest; −inf unless it is worse."""
        rest = 1 - size / self._total
        score: Array = excess**2 / (size * rest * self._variance)
        is_worse: Array = (excess > 0) & (count >= self._binned.fewest) & (rest > 1e-9)
        return np.where(is_worse, score, -inf)

    def _extensions(self, segment: Segment, rows: Array, width: int) -> list[Candidate]:
        """The segment with one more condition: the best of each of the `width` best features."""
        binned = self._binned
        bins = binned.bins.take(rows, axis=0).ravel()

        def by_span(values: Array | None) -> Array:
            repeated = None if values is None else np.repeat(values[rows], len(binned.features))
            upto = np.append(0, np.bincount(bins, repeated, len(binned.conditions)).cumsum())
            sums: Array = upto[binned.high] - upto[binned.low]
            return sums

        counts = by_span(None)
        sizes = by_span(self._size) if self._is_weighted else counts
        scores = self._score(by_span(self._excess), sizes, counts)
        scores -= binned.has_two_ends * _PART_COST
        used = [binned.features.index(condition.feature) for condition in segment]
        scores[np.isin(binned.feature, used) | (counts == len(rows))] = -inf
        order = np.argsort(-scores)
        _, firsts = np.unique(binned.feature[order], return_index=True)
        extensions = []
        for span in order[np.sort(firsts)[:width]]:
            first, last = (binned.conditions[i] for i in (binned.low[span], binned.high[span] - 1))
            if scores[span] > -inf and first and last:
                grown = (*segment, first._replace(high=last.high))
                cost = _cost(grown) - binned.has_two_ends[span] * _PART_COST
                extensions.append(Candidate(scores[span] - cost, grown))
        return extensions

    def _best_labels(self, condition: Condition, rows: Array) -> Condition:
        labels = condition.feature.values[rows]
        excess, size = (np.bincount(labels, values[rows]) for values in (self._excess, self._size))
        count = np.bincount(labels)
        order = np.argsort(-np.nan_to_num(excess / np.sqrt(size), nan=-inf))[:_MOST_LABELS]
        scores = self._score(*(values[order].cumsum() for values in (excess, size, count)))
        # Among many labels, some look bad by chance.
        scores -= np.arange(len(order)) * (_PART_COST + 2 * log(int(np.count_nonzero(count)) or 1))
        if not len(order) or scores.max() == -inf:
            return condition
        return condition._replace(labels=tuple(order[: scores.argmax() + 1].tolist()))

    def _best_range(self, condition: Condition, rows: Array) -> Condition:
        rows = rows[~np.isnan(condition.feature.values[rows])]
        rows = rows[np.argsort(condition.feature.values[rows])]
        values = condition.feature.values[rows]
        # A range can start or stop before any distinct value, and after the last.
        cuts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
        if len(cuts) < 3:
            return condition
        excess, size = (
            np.concatenate([[0], v[rows].cumsum()])[cuts] for v in (self._excess, self._size)
        )
        cost = np.full(len(cuts), _PART_COST)
        cost[[0, -1]] = 0

        def scores(other: int, sign: int) -> Array:
            gains = (sign * (sums - sums[other]) for sums in (excess, size, cuts))
            return self._score(*gains) - cost  # type: ignore[no-any-return]

        def threshold(scores: Array, at: int, unbounded: float) -> float:
            if at in (0, len(cuts) - 1):
                return unbounded
            worse = np.flatnonzero((scores < scores[at] - _ROUNDING_COST) | (cost == 0))
            first, last = worse[worse < at].max() + 1, worse[worse > at].min() - 1
            return condition.feature.roundest(
                float(values[cuts[first] - 1]), float(values[cuts[last]])
            )

        high = int(np.searchsorted(cuts, np.searchsorted(values, condition.high)))
        high = len(cuts) - 1 if condition.high == inf else high
        for _ in range(2):
            low = int(scores(high, -1).argmax())
            high = int(scores(low, 1).argmax())
        if scores(low, 1)[high] == -inf:
            return condition
        return condition._replace(
            low=threshold(scores(high, -1), low, -inf), high=threshold(scores(low, 1), high, inf)
        )


def _cost(conditions: Sequence[Condition]) -> float:
    more_parts = sum(condition.parts - 1 for condition in conditions)
    return (len(conditions) - 1) * _FEATURE_COST + more_parts * _PART_COST
