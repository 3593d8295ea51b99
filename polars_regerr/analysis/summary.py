"""Summaries: partial results that are stored, merged and reported on later."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from polars_regerr.analysis.accumulate import Plan
from polars_regerr.analysis.execute import collect_states
from polars_regerr.analysis.inputs import (
    By,
    Column,
    Inputs,
    Metrics,
    Models,
    as_list,
    key_columns,
    open_inputs,
    option_columns,
    read_groupings,
    read_metrics,
)
from polars_regerr.analysis.measures import Recorded
from polars_regerr.analysis.report import Cell, Report, output_names, record_cells
from polars_regerr.analysis.segments import Segments, in_order
from polars_regerr.analysis.settings import (
    Settings,
    cut_differently,
    merged_settings,
    metrics_of,
    settings_of,
)
from polars_regerr.io.errors import reading, require_columns
from polars_regerr.io.files import Source
from polars_regerr.io.origins import made_from, origins_of
from polars_regerr.io.write import replacing
from polars_regerr.options import check_choice
from polars_regerr.reductions.state import stored_columns

if TYPE_CHECKING:
    from concurrent.futures import Executor

FORMAT_VERSION = 2
_METADATA_KEY = "polars_regerr.summary"


class Summary:
    """The result of `summarize`, `merge` and `read_summary`.

    Attributes
    ----------
    table
        The state as it is stored: a row per combination of the keys.
    settings
        The columns, keys and metrics that it was made with.
    """

    def __init__(self, table: pl.DataFrame, settings: Settings) -> None:
        self.table = table
        self.settings = settings

    def report(
        self,
        by: By = None,
        *,
        y_pred: str | Sequence[str] | None = None,
        metrics: str | Sequence[str] | None = None,
    ) -> Report:
        """The report of the summarized rows.

        Parameters
        ----------
        by
            Groupings of the summary's keys, or of expressions of them.
        y_pred, metrics
            The names to report on; by default all.

        Examples
        --------
        >>> df = pl.DataFrame({"day": [1, 1, 2], "y": [1, 2, 3], "p": [2, 2, 8]})
        >>> rg.summarize(df, "y", "p", by="day").report("day").table["mae"].to_list()
        [2.0, 0.5, 5.0]
        """
        stored = metrics_of(self.settings)
        for option, names, known in (
            ("y_pred", y_pred, self.settings["y_pred"]),
            ("metrics", metrics, stored),
        ):
            for name in as_list(names):
                check_choice(f"{option} of this summary", name, known)
        chosen = {name: stored[name] for name in as_list(metrics) or stored}
        kept = self.table.lazy().select(self.settings["by"])
        groupings = read_groupings(by, kept, output_names(chosen))
        recorded = _record(self.settings)
        state = _working(self.table, recorded, groupings.keys)
        plan = Plan(recorded.layout, groupings.keys, groupings.sets)
        segments = Segments(recorded, groupings, [plan.merge(state, s) for s in groupings.sets])
        models = as_list(y_pred) or self.settings["y_pred"]
        return made_from(
            Report(segments, self.settings["y_true"], models, chosen), origins_of(self)
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Store the summary as a Parquet file, for `read_summary`."""
        metadata = {_METADATA_KEY: json.dumps({"version": FORMAT_VERSION, **self.settings})}
        with replacing(path, origins_of(self)) as draft:
            self.table.write_parquet(draft, metadata=metadata)

    def __repr__(self) -> str:
        models, keys, metrics = (
            self.settings["y_pred"],
            self.settings["by"],
            self.settings["metrics"],
        )
        return f"<Summary of {models} by {keys}: {self.table.height:,} rows, {list(metrics)}>"


def summarize(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    by: Column | Sequence[Column] | None = None,
    metrics: Metrics = None,
    sample_weight: Column | float | None = None,
    executor: "Executor | None" = None,
) -> Summary:
    """Reduce rows to a small state that merges exactly with other summaries.

    Parameters other than these two are those of `report`.

    Parameters
    ----------
    by
        The keys to keep. Later reports can group by any of them.
    metrics
        Metrics that merge: all but `medae` and the D² scores.

    Examples
    --------
    >>> monday = rg.summarize({"y": [1, 2], "p": [1, 3]}, "y", "p", metrics=["r2"])
    >>> monday.report().table["r2"].item()
    -1.0
    """
    chosen = read_metrics(metrics)
    keys = key_columns(by)
    inputs = open_inputs(source, y_true, y_pred, sample_weight, keys=keys, metrics=chosen)
    grain = read_groupings([keys], inputs.frame, output_names(chosen))
    recorded = record_cells(inputs, chosen)
    for (_, name), (_, reason) in recorded.unmergeable.items():
        raise ValueError(f"cannot summarize {name!r}, which does not merge: {reason}; use report")
    settings = settings_of(inputs, grain, chosen)
    plan = Plan(recorded.layout, grain.keys, [tuple(grain.keys)], inputs.computed)
    (state,) = collect_states(plan, inputs.source, executor)
    summary = Summary(_stored(state, recorded, settings["by"]), settings)
    return made_from(summary, origins_of(inputs.source.frame))


def merge(summaries: Iterable[Summary]) -> Summary:
    """Combine summaries, in any order, into the summary of all their rows.

    Examples
    --------
    >>> monday = rg.summarize({"y": [1, 2], "p": [1, 3]}, "y", "p", metrics=["r2"])
    >>> tuesday = rg.summarize({"y": [4], "p": [3]}, "y", "p", metrics=["r2"])
    >>> rg.merge([monday, tuesday]).report().table["r2"].item()
    0.5714
    """
    summaries = list(summaries)
    if not summaries:
        raise ValueError("there are no summaries to merge")
    for summary in summaries:
        if not isinstance(summary, Summary):
            raise TypeError(
                f"merge takes summaries, from summarize or read_summary; got {summary!r}"
            )
    settings = merged_settings([summary.settings for summary in summaries])
    for key, text in settings["expressions"].items():
        # Of bins in a version 1 file, only the labels show where they were cut.
        if key in settings["by"] and re.search(r"\.(q?cut|bin_\w+)\(", text):
            unsure = any(key not in summary.settings["recipes"] for summary in summaries)
            if unsure and len({_bins(summary.table[key]) for summary in summaries}) > 1:
                raise cut_differently(key)
    keys = {name: pl.col(name) for name in settings["by"]}
    recorded = _record(settings)
    columns = summaries[0].table.columns
    tables = _with_common_key_types([summary.table.select(columns) for summary in summaries], keys)
    parts = _working(pl.concat(tables, how="vertical_relaxed"), recorded, keys)
    state = Plan(recorded.layout, keys, []).merge(parts, tuple(keys))
    origins = (file for summary in summaries for file in origins_of(summary))
    return made_from(Summary(_stored(state, recorded, settings["by"]), settings), origins)


def read_summary(path: str | os.PathLike[str]) -> Summary:
    """Read what `Summary.write` stored.

    Examples
    --------
    >>> rg.summarize({"y": [1, 2], "p": [1, 3]}, "y", "p").write("monday.parquet")
    >>> rg.read_summary("monday.parquet").report().table["mae"].item()
    0.5
    """
    file = os.path.expanduser(path)
    if not os.path.isfile(file):
        raise FileNotFoundError(f"no summary file found at {file}")
    with reading(file):
        if (stored := stored_settings(file)) is None:
            raise ValueError("it is not a summary; `summarize` makes one from rows")
        settings = json.loads(stored)
        if (version := settings.pop("version", None)) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(
                f"it has summary format version {version}, and this release reads up to "
                f"version {FORMAT_VERSION}; upgrade to a newer polars-regerr"
            )
        if version == 1:
            # It has no mark of its own, so its name and content stand for one.
            mark = sha256(os.fsencode(Path(file).resolve().name) + Path(file).read_bytes())
            settings |= {"recipes": {}, "parts": [mark.hexdigest()[:16]]}
        if missing := Settings.__annotations__.keys() - settings.keys():
            raise ValueError(f"its settings lack {sorted(missing)}")
        table = pl.read_parquet(file, glob=False, hive_partitioning=False)
    require_columns(_stored_names(_record(settings)), table.columns)
    return made_from(Summary(table, cast(Settings, settings)), [os.path.abspath(file)])


def stored_settings(file: str) -> str | None:
    """The settings in a Parquet file's metadata, if it is a summary."""
    with open(file, "rb") as opened:
        return pl.read_parquet_metadata(opened).get(_METADATA_KEY)


def _record(settings: Settings) -> Recorded[Cell]:
    """The formulas of a summary, recorded over stand-ins for the rows that are gone."""
    metrics = metrics_of(settings)
    true, weight = settings["y_true"], settings["sample_weight"]
    names = [true, *settings["y_pred"], *as_list(weight), *map(str, option_columns(metrics))]
    source = Source(pl.LazyFrame(schema=dict.fromkeys(names, pl.Float64)))
    models = {model: pl.col(model) for model in settings["y_pred"]}
    inputs = Inputs(source, [], pl.col(true), models, None if weight is None else pl.col(weight))
    return record_cells(inputs, metrics)


def _stored_names(recorded: Recorded[Cell]) -> dict[str, str]:
    """The working column behind each stored one. Metrics may share a working column."""
    return {
        f"{model}/{measure}/{name}": column
        for (model, measure), statistic in recorded.statistics.items()
        for name, column in stored_columns(statistic).items()
    }


def _stored(state: pl.DataFrame, recorded: Recorded[Cell], keys: list[str]) -> pl.DataFrame:
    columns = (pl.col(column).alias(name) for name, column in _stored_names(recorded).items())
    return in_order(state.select(*keys, *columns), tuple(keys))


def _working(
    table: pl.DataFrame, recorded: Recorded[Cell], keys: dict[str, pl.Expr]
) -> pl.DataFrame:
    names = {column: name for name, column in _stored_names(recorded).items()}
    return table.select(
        *(key.alias(name) for name, key in keys.items()),
        *(pl.col(name).alias(column) for column, name in names.items()),
    )


def _with_common_key_types(tables: list[pl.DataFrame], keys: Iterable[str]) -> list[pl.DataFrame]:
    """Allow for keys of another width or encoding, or all null, but not of another kind."""
    for key in keys:
        dtypes = {table.schema[key] for table in tables if table[key].count()} or {
            tables[0].schema[key]
        }
        # One day's CSV may hold only labels that look like numbers, the next day's others.
        words = {d for d in dtypes if d in (pl.String, pl.Categorical, pl.Enum)}
        if len(dtypes) > 1 and words and all(d.is_integer() for d in dtypes - words):
            dtypes = {pl.String()}
        if len(dtypes) == 1:
            tables = [table.cast({key: next(iter(dtypes))}) for table in tables]
        elif not (all(d.is_integer() for d in dtypes) or len({_kind(d) for d in dtypes}) == 1):
            raise ValueError(f"cannot merge summaries whose key {key!r} has the dtypes {dtypes}")
    return tables


def _bins(key: pl.Series) -> frozenset[object]:
    return frozenset(key.dtype.categories if isinstance(key.dtype, pl.Enum) else key.drop_nulls())


def _kind(dtype: pl.DataType) -> object:
    return ("time", dtype.time_zone) if isinstance(dtype, pl.Datetime) else dtype
