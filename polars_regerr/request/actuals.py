"""Give predictions the actual values that came later."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from polars_regerr.io.errors import require_columns
from polars_regerr.io.kinds import TIME_TYPES, zone_of
from polars_regerr.io.scan import open_source
from polars_regerr.io.source import ColumnUses, Source
from polars_regerr.naming import PRIVATE, key_in_words
from polars_regerr.options import as_list
from polars_regerr.request.joins import comparable, refuse_near_misses
from polars_regerr.request.keys import Cut
from polars_regerr.spelling import argument, option
from polars_regerr.state.execute import clear_errors

_ON = f"{PRIVATE}on "


def with_actuals(predictions: Any, actuals: Any, *, on: str | Sequence[str]) -> pl.LazyFrame:
    """Every prediction, with the columns of its row among the actuals.

    A prediction that has no actual yet gets nulls, and so counts as missing. It is an error
    if a key stands twice among the actuals, if it matches one but for its case or its leading
    zeros, or if nothing matches at all. A warning counts the actuals that nothing predicted.

    Parameters
    ----------
    predictions, actuals
        Anything that `scan` takes. Another column that both have must agree.
    on
        The columns that both share. They match across types: ``007`` in a CSV file is
        ``"007"`` in Parquet. A period such as ``"ds:month"`` matches any days within it.

    Examples
    --------
    >>> predictions = {"sku": ["a", "b"], "pred": [5, 7]}
    >>> rg.with_actuals(predictions, {"sku": ["a"], "y": [4]}, on="sku").collect().rows()
    [('a', 5, 4), ('b', 7, None)]
    """
    joined = join_actuals(predictions, actuals, as_list(on))
    for note in joined.notes:
        warnings.warn(note, stacklevel=2)
    return joined.for_the_user()


def join_actuals(predictions: Any, actuals: Any, on: list[str]) -> Source:
    """The rows of `with_actuals`, with its warning as a note."""
    if not on or not all(isinstance(key, str) for key in on):
        raise ValueError(f"{argument('on')} must name columns that predictions and actuals share")
    ours, theirs = (open_source(side, uses_of_join(on)) for side in (predictions, actuals))
    with clear_errors(ours), clear_errors(theirs):
        left, right = _keyed(ours.frame, on, "predictions"), _keyed(theirs.frame, on, "actuals")
        named = [column_of_key(key, theirs.frame.collect_schema()) for key in on]
        for time in set(named) - set(on):
            zones = {zone_of(r.collect_schema()[time]) for r in (left, right)}
            if len(zones - {None}) > 1:
                raise ValueError(
                    f"periods of {time!r} start at other instants in "
                    f"{' and '.join(map(str, zones))}; "
                    "convert one side to the other's zone, or to dates"
                )
        both = [n for n in theirs.frame.collect_schema() if n in left.collect_schema()]
        both = [name for name in both if name not in named]
        compared = {name: comparable((left, name), (right, name)) for name in (*on, *both)}
        left, right = (
            rows.with_columns(pair[side].alias(_ON + name) for name, pair in compared.items())
            for side, rows in enumerate((left, right))
        )
        notes = _check_keys(left, right, on, both)
        keys, right = [_ON + key for key in on], right.drop({*on, *named})
        joined = left.join(right, on=keys, how="left", suffix=PRIVATE, maintain_order="left")
        for name in both:
            differs = pl.col(_ON + name) != pl.col(_ON + name + PRIVATE)
            if joined.select(differs.any()).collect().item():
                raise ValueError(
                    f"the predictions and the actuals both have {name!r}, with different values; "
                    f"drop or rename one, or add it to {option('on')}"
                )
            joined = joined.with_columns(pl.coalesce(name, name + PRIVATE))
    kept = dict.fromkeys([*ours.frame.collect_schema(), *theirs.frame.collect_schema()])
    return ours.joined(theirs, joined.select(pl.selectors.by_name(list(kept))), *notes)


def uses_of_join(on: Sequence[str]) -> ColumnUses:
    """What a join by these keys needs of each side's columns."""
    return ColumnUses(labels=on, dates=[cut.column for cut in map(Cut.parse, on) if cut])


def column_of_key(key: str, columns: Collection[str]) -> str:
    """The column that a key of a join reads: itself, or the time of its period."""
    cut = Cut.parse(key)
    return cut.column if cut and cut.is_period and key not in columns else key


def _keyed(rows: pl.LazyFrame, on: list[str], what: str) -> pl.LazyFrame:
    """The rows with a column for each period in `on`. Days are those of each side's own clock."""
    schema = rows.collect_schema()
    require_columns((column_of_key(key, schema) for key in on), schema, f" in the {what}")
    for key in on:
        if key not in schema and (cut := Cut.parse(key)):
            period = cut.resolve(rows)
            rows = rows.with_columns((period.dt.date() if cut.is_in_days else period).alias(key))
    return rows


def _check_keys(
    left: pl.LazyFrame, right: pl.LazyFrame, on: list[str], both: list[str]
) -> list[str]:
    """Raise unless the keys match up, and give a note on the actuals that nothing predicted."""
    keys, schema = {_ON + key: key for key in on}, left.collect_schema()
    times = [_ON + n for n in (*on, *both) if schema[_ON + n] in TIME_TYPES or n == "ds"]
    actuals = right.select(dict.fromkeys([*keys, *on, *times]).keys()).collect()
    actuals = actuals.with_row_index(PRIVATE)
    keyed = actuals.lazy().drop_nulls(list(keys))

    if keyed.select(pl.struct(list(keys)).hash().n_unique() < pl.len()).collect().item():
        _refuse_repeated(keyed, on)
    predicted = left.select(*keys).join(keyed.select(*keys, PRIVATE), [*keys], "left").collect()
    matches = predicted[PRIVATE]
    if matches.has_nulls():
        refuse_near_misses(predicted.filter(matches.is_null()).lazy(), keyed, keys, "actuals")
    if not matches.count():
        ours, theirs = (rows.select(on).head(1).collect().rows() for rows in (left, right))
        raise ValueError(
            f"no prediction has an actual with the same {on}; the predictions start with "
            f"{ours} and the actuals with {theirs}"
        )
    is_matched = pl.repeat(False, actuals.height, eager=True).scatter(matches.drop_nulls(), True)
    unpredicted = actuals.filter(~is_matched)
    for time in times if unpredicted.height else ():
        is_number = schema[time.removeprefix(_ON)].is_numeric()
        value = pl.col(time).cast(pl.Float64, strict=False) if is_number else pl.col(time)
        first, last = left.select(first=value.min(), last=value.max()).collect()
        unpredicted = unpredicted.filter(value.is_between(first, last).fill_null(True))
    if unpredicted.is_empty():
        return []
    return [
        f"Actuals left out because nothing predicted them: {unpredicted.height:,}"
        f"{' within the times that were predicted' * bool(times)}, such as "
        f"{key_in_words(on, unpredicted[on].row(0))}."
    ]


def _refuse_repeated(actuals: pl.LazyFrame, on: list[str]) -> None:
    counted = actuals.with_columns(pl.len().over(_ON + key for key in on).alias(_ON))
    if (repeated := counted.filter(pl.col(_ON) > 1).head(1).collect()).height:
        raise ValueError(
            f"{key_in_words(on, repeated[on].row(0))} stands {repeated[_ON][0]} times among the "
            f"actuals; {option('on')} must tell them apart"
        )
