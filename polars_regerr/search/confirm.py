"""Search one half of the rows, and keep only what the other half confirms."""

from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import and_
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_regerr.inference.intervals import FEWEST_EFFECTIVE_UNITS, FEWEST_UNITS, p_values
from polars_regerr.search.beam import Binned, Search, Segment
from polars_regerr.search.features import Feature
from polars_regerr.state.groups import Array, Groups, ignoring_float_errors

_LEVEL = 0.05
_CONDITION_LEVEL = 0.01
_MOST_FAILURES = 2
# If the best that is left scores no more than noise does, nothing weaker is worth a test.
_NOISE_SCORE = 25
# Losses beyond these quantiles are capped, so that a few rows cannot make or hide a segment.
_TAIL = 0.005
_MOST_OVERLAP = 0.5


class Losses(NamedTuple):
    """Rows in random order: first those to search, and from `split` on those to confirm with."""

    loss: Array
    weight: Array
    clusters: Array | None
    split: int


class Confirmed(NamedTuple):
    """A segment whose loss is higher than that of the rest, on rows that the search didn't see."""

    segment: Segment
    p_adjusted: float
    sign: int
    """−1 if it is bad for being lower instead, as a bias can be."""


def halves(
    rows: Array, clusters: Sequence[pl.Series], seed: int
) -> tuple[Array, Array | None, int]:
    """Some `rows` in the order of `Losses`, their clusters, and where the second half starts."""
    if len(rows) < 4 * FEWEST_UNITS:
        raise ValueError(
            f"a search needs at least {4 * FEWEST_UNITS} complete rows; got {len(rows)}"
        )
    random = np.random.default_rng(seed)
    order = random.permutation(rows)
    if not clusters:
        return order, None, len(order) // 2
    # The rows of a cluster stay together, or one half would repeat the other's luck.
    groups = Groups.of((key.gather(order) for key in clusters), len(order))
    if groups.size < 2 * FEWEST_UNITS:
        raise ValueError(f"a search needs at least {2 * FEWEST_UNITS} clusters; got {groups.size}")
    is_unseen = (random.permutation(groups.size) % 2 == 1)[groups.ids]
    by_half = np.argsort(is_unseen, kind="stable")
    return order[by_half], groups.ids[by_half], int((~is_unseen).sum())


@ignoring_float_errors
def confirmed_segments(
    features: Sequence[Feature], rows: Losses, signs: Sequence[int], k: int, depth: int, fewest: int
) -> list[Confirmed]:
    """Segments in the order found. The rows of each are set aside before the next is sought."""
    tail = min(_TAIL, fewest / rows.split / 2)
    loss = rows.loss.clip(*np.quantile(rows.loss[: rows.split], [tail, 1 - tail]))
    binned, seen = Binned(features, rows.split, fewest), slice(rows.split)
    is_open, is_taken = np.ones(len(loss), bool), np.zeros(len(loss), bool)
    # Before it gives up, a search tests this many segments and parts of them in vain.
    tests, failures = _MOST_FAILURES * depth, 0

    holds = cache(lambda condition: condition.holds(slice(None)))

    def inside(segment: Segment) -> Array:
        return reduce(and_, map(holds, segment), np.ones(len(loss), bool))

    def best(sign: int) -> tuple[float, int, Segment, Search]:
        weight = (rows.weight * is_open)[seen]
        mean = sign * weight @ loss[seen] / weight.sum()
        # Where either sign is bad, to be nearer to 0 than the rest is not.
        excess = weight * (sign * loss[seen] - (max(mean, 0) if len(signs) > 1 else mean))
        search = Search(binned, excess, weight**2)
        score, segment = search.best(depth) or (-np.inf, ())
        return score, sign, segment, search

    def p_value(segment: Segment, within: Segment, sign: int) -> float:
        among = rows.split + np.flatnonzero((inside(within) & is_open)[rows.split :])
        clusters = None if rows.clusters is None else rows.clusters[among]
        return _p_higher(sign * loss[among], rows.weight[among], inside(segment)[among], clusters)

    found: list[Confirmed] = []
    while len(found) < k and failures < _MOST_FAILURES:
        score, sign, segment, search = max(map(best, signs), key=lambda each: each[0])
        if not segment:
            break
        # Each condition and end must set the segment apart from the rows that it alone shuts out.
        while parents := list(_parents(segment)):
            p = [p_value(segment, parent, sign) for parent in parents]
            if max(p) < _CONDITION_LEVEL:
                break
            parent = parents[p.index(max(p))]
            segment = search.refined(parent).segment if len(parent) < len(segment) else parent
        adjusted, members = min(p_value(segment, (), sign) * tests, 1.0), inside(segment)
        if adjusted < _LEVEL and is_taken[members].mean() <= _MOST_OVERLAP:
            is_taken |= members
            is_open &= ~members
            found.append(Confirmed(segment, adjusted, sign))
        else:
            failures += 1 if score > _NOISE_SCORE else _MOST_FAILURES
            is_open[seen] &= ~members[seen]
    return found


def _parents(segment: Segment) -> Iterator[Segment]:
    """The segment without each of its conditions, and without each end of a closed range."""
    for i, condition in enumerate(segment):
        before, after = segment[:i], segment[i + 1 :]
        if before or after:
            yield (*before, *after)
        if not condition.labels and condition.parts == 2:
            yield (*before, condition._replace(low=-np.inf), *after)
            yield (*before, condition._replace(high=np.inf), *after)


@ignoring_float_errors
def _p_higher(loss: Array, weight: Array, inside: Array, clusters: Array | None) -> float:
    """The one-sided p-value against equal mean losses inside and outside."""
    sides = Groups(inside.astype(np.intp), 2)
    totals = sides.sum(weight)
    means = sides.sum(weight * loss) / totals
    share = weight / totals[sides.ids]
    residual = loss - means[sides.ids]
    influence = share * residual * (2 * sides.ids - 1)
    # A small segment's own spread can be small by chance, so it is never taken below the rest's.
    pooled = (share @ share) * np.average(residual**2, weights=weight) if len(loss) else 0
    shares: list[Array] = [share[inside], share[~inside]]
    if clusters is not None:
        influence = np.bincount(clusters, influence)
        shares = [np.bincount(clusters, share * side) for side in (inside, ~inside)]
    effective = min(1 / (side @ side) for side in shares)
    if min(map(np.count_nonzero, shares)) < FEWEST_UNITS or effective < FEWEST_EFFECTIVE_UNITS:
        return 1.0
    se = np.sqrt(max(influence @ influence * effective / (effective - 1), pooled))
    difference = means[1:] - means[:1]
    p = p_values(difference, np.array([se]), np.array([effective - 1]))[0]
    return float(p / 2) if difference[0] > 0 else 1.0
