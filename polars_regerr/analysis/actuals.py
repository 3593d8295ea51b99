"""Give predictions the actual values that came later."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_regerr.analysis.joins import comparable, open_with
from polars_regerr.analysis.keys import as_list
from polars_regerr.io.origins import made_from, origins_of
from polars_regerr.io.source import Source, Wanted
from polars_regerr.state.execute import clear_errors
from polars_regerr.state.terms import PRIVATE


def with_actuals(predictions: Any, actuals: Any, *, on: str | Sequence[str]) -> pl.LazyFrame:
    """Every prediction, with the columns of its row among the actuals.

    A prediction that has no actual yet gets nulls, and so counts as missing. It is an error
    if a key stands twice among the actuals, or if nothing matches at all.

    Parameters
    ----------
    predictions, actuals
        Anything that `scan` takes. Another column that both have must agree.
    on
        The columns that both share. They match across types: ``007`` in a CSV file is
        ``"007"`` in Parquet.

    Examples
    --------
    >>> predictions = {"sku": ["a", "b"], "pred": [5, 7]}
    >>> rg.with_actuals(predictions, {"sku": ["a"], "y": [4]}, on="sku").collect().rows()
    [('a', 5, 4), ('b', 7, None)]
    """
    names = as_list(on)
    if not names:
        raise ValueError("on must name the columns that predictions and actuals share")
    left = open_with(predictions, Wanted(labels=names), names, "predictions")
    right = open_with(actuals, Wanted(labels=names), names, "actuals")
    origins = origins_of(left) | origins_of(right)
    both = [name for name in right.collect_schema() if name in left.collect_schema()]
    keys = [f"{PRIVATE}on {name}" for name in names]
    with clear_errors(Source(left)):
        matching = {name: comparable((left, name), (right, name)) for name in both}
        left, right = (
            frame.with_columns(matching[name][side].alias(f"{PRIVATE}on {name}") for name in both)
            for side, frame in enumerate((left, right))
        )
        right = right.drop_nulls(keys)
        counted = right.group_by(keys).agg(pl.len().alias(PRIVATE))
        twice = counted.filter(pl.col(PRIVATE) > 1).head(1).collect()
        for *values, count in twice.rows():
            key = ", ".join(f"{name}={value!r}" for name, value in zip(names, values, strict=True))
            raise ValueError(
                f"{key} stands {count} times among the actuals; on= must tell them apart"
            )
        if left.join(right, on=keys, how="semi").select(keys).head(1).collect().is_empty():
            ours, theirs = (frame.select(names).head(1).collect().rows() for frame in (left, right))
            raise ValueError(
                f"no prediction has an actual with the same {names}; the predictions start with "
                f"{ours} and the actuals with {theirs}"
            )
        joined = left.join(
            right.drop(names), on=keys, how="left", suffix=PRIVATE, maintain_order="left"
        )
        for name in (name for name in both if name not in names):
            ours_and_theirs = pl.col(f"{PRIVATE}on {name}"), pl.col(f"{PRIVATE}on {name}{PRIVATE}")
            if joined.select(pl.Expr.ne(*ours_and_theirs).any()).collect().item():
                raise ValueError(
                    f"the predictions and the actuals both have {name!r}, with different values; "
                    "drop or rename one, or add it to on="
                )
            joined = joined.with_columns(pl.coalesce(name, name + PRIVATE))
    return made_from(joined.drop(pl.selectors.contains(PRIVATE)), origins)
