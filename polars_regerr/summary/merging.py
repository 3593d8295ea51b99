"""Merge summaries into the summary of all their rows."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_regerr.io.kinds import TEXT_TYPES, kind_of
from polars_regerr.spelling import argument
from polars_regerr.state.groups import Groups, columns_named
from polars_regerr.state.sums import about_means, merge_groups
from polars_regerr.summary.columns import from_table, to_columns
from polars_regerr.summary.evidence import evidence_of, recorded_of
from polars_regerr.summary.settings import Stored, merged_settings
from polars_regerr.summary.versions import require_same_bins, upgraded_table


def merge_stored(parts: Sequence[Stored]) -> Stored:
    """Raises unless all `parts` measure the same thing, on other rows."""
    settings = merged_settings([part.settings for part in parts])
    require_same_bins(parts)
    keys, tables = tuple(settings["by"]), list(map(upgraded_table, parts))
    tables = _with_common_key_types([table[tables[0].columns] for table in tables], keys)
    table = pl.concat(tables, how="vertical_relaxed")
    if settings["sum_to"]:
        _require_whole_sums(tables, table, [key for key in keys if key in settings["sum_to"]])
    files = frozenset(file for part in parts for file in part.origin.files)
    origin = parts[0].origin._replace(files=files)

    recorded = recorded_of(evidence_of(Stored(table, settings, origin)))
    state = from_table(recorded, table, {key: pl.col(key) for key in keys})
    merged = about_means(recorded.layout, merge_groups(recorded.layout, state, keys).in_order(keys))
    columns = [
        column.alias(f"{model}/{name}")
        for model in settings["y_pred"]
        for name, column in to_columns(recorded, model, merged).items()
    ]
    return Stored(pl.DataFrame([*merged.keys, *columns]), settings, origin)


def _require_whole_sums(parts: list[pl.DataFrame], whole: pl.DataFrame, level: list[str]) -> None:
    def count(table: pl.DataFrame) -> int:
        return Groups.of(columns_named(table, level), table.height).size if table.height else 0

    if sum(map(count, parts)) > count(whole):
        raise ValueError(
            f"these summaries were made with {argument('sum_to')}, and a sum may be split "
            "between them; keep one of its keys that tells them apart, such as the week, and "
            "summarize whole sums"
        )


def _with_common_key_types(tables: list[pl.DataFrame], keys: Iterable[str]) -> list[pl.DataFrame]:
    """Allow for keys of another width or encoding, or all null, but not of another kind."""
    for key in keys:
        dtypes = {table[key].dtype for table in tables if table[key].count()}
        # One day's CSV may hold only labels that look like numbers, the next day's others.
        words = {dtype for dtype in dtypes if dtype in TEXT_TYPES}
        if len(dtypes) > 1 and words and all(dtype.is_integer() for dtype in dtypes - words):
            dtypes = {pl.String()}
        only_widen = all(dtype.is_integer() or dtype == pl.Datetime for dtype in dtypes)
        if len(dtypes) <= 1:
            dtype = next(iter(dtypes), tables[0][key].dtype)
            tables = [table.cast({key: dtype}) for table in tables]
        elif not only_widen or len(set(map(kind_of, dtypes))) > 1:
            raise ValueError(f"cannot merge summaries whose key {key!r} has the dtypes {dtypes}")
    return tables
