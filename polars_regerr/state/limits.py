"""Refuse work that would outgrow memory by its shape, before that memory is taken."""

from collections.abc import Mapping
from math import prod

from polars_regerr.state.layout import Layout

MOST_RANKED_MODELS = 1000

_MOST_SPARSE_CELLS = 20_000_000
_MOST_CELLS_PER_FILLED = 4
_MOST_PAIRED_SUMS = 200_000_000
# Only the products of all pairs of dozens of models make this many sums for each term.
_MOST_SUMS_PER_TERM = 20


def require_dense(sizes: Mapping[str, int], filled: int, way_out: str) -> None:
    """Raise if a grid with these `sizes` would be both huge and mostly empty."""
    if (cells := prod(sizes.values())) > max(_MOST_SPARSE_CELLS, _MOST_CELLS_PER_FILLED * filled):
        sides = " and ".join(f"{size:,} {what}" for what, size in sizes.items())
        raise ValueError(
            f"{sides} make {cells:,} cells, of which the data fills {filled:,}. The limit is "
            f"{_MOST_SPARSE_CELLS:,}, or {_MOST_CELLS_PER_FILLED} times those that are filled; "
            f"{way_out}"
        )


def require_few_pairs(layout: Layout, groups: int) -> None:
    """Raise if testing all pairs of many models in each of some groups needs too many sums."""
    sums = len(layout.sums)
    if sums > _MOST_SUMS_PER_TERM * len(layout.terms) and sums * groups > _MOST_PAIRED_SUMS:
        raise ValueError(
            f"testing all pairs of these models takes {sums:,} sums in each of {groups:,} "
            f"segments, and the limit is {_MOST_PAIRED_SUMS:,} in all; take fewer models or "
            "segments, or compare the models with one baseline"
        )
