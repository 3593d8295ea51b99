"""Summaries: partial results that are stored, merged and reported on later."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Unpack, cast

import polars as pl

from polars_regerr.analyses.report import Report, output_names
from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import Recorded, stand_in_for_true, with_count_of_actuals
from polars_regerr.evaluate.stored import from_table, to_columns
from polars_regerr.io.errors import reading, require_columns
from polars_regerr.io.formats import SUFFIXES, suffix_of
from polars_regerr.io.kinds import TEXT_TYPES, kind_of
from polars_regerr.io.origins import Origin
from polars_regerr.io.paths import delta_table, list_files
from polars_regerr.io.source import Source
from polars_regerr.io.write import replacing
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.naming import PRIVATE, Grouping
from polars_regerr.options import check_choice
from polars_regerr.request.keys import By, Column, Key, StoredKeyResolver, as_list, flattened
from polars_regerr.request.models import Metrics, Model, Models, option_columns, read_metrics
from polars_regerr.request.read import AnalysisOptions, Request, analysis, read_request
from polars_regerr.spelling import argument
from polars_regerr.state.groups import Groups, columns_named
from polars_regerr.state.sums import about_means, merge_groups
from polars_regerr.summary.settings import (
    Settings,
    cut_differently,
    merged_settings,
    metrics_of,
    settings_of,
    stored_metric,
)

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
    notes
        What `summarize` noticed of the rows. They are not stored.
    """

    def __init__(
        self, table: pl.DataFrame, settings: Settings, origin: Origin, notes: Iterable[str] = ()
    ) -> None:
        self.origin = origin
        self.notes = list(notes)
        self.table = table
        self.settings = settings

    def report(
        self,
        by: By = None,
        *,
        y_pred: str | Sequence[str] | None = None,
        metrics: Metrics = None,
        per: Key | None = None,
    ) -> Report:
        """The report of the summarized rows.

        Parameters
        ----------
        by
            Groupings of the summary's keys, or of expressions of them.
        y_pred, metrics
            The names to report on; by default all.
        per
            Keys of the summary that make a unit; by default those that it was made with.

        Examples
        --------
        >>> df = pl.DataFrame({"day": [1, 1, 2], "y": [1, 2, 3], "p": [2, 2, 8]})
        >>> rg.summarize(df, "y", "p", by="day").report("day").table["mae"].to_list()
        [2.0, 0.5, 5.0]
        """
        return Report(self._request(by, y_pred, metrics, per))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Store the summary as a Parquet file, for `read_summary`."""
        metadata = {_METADATA_KEY: json.dumps({"version": FORMAT_VERSION, **self.settings})}
        with replacing(path, self.origin) as draft:
            self.table.write_parquet(draft, metadata=metadata)

    def _request(
        self,
        by: By = None,
        y_pred: Any = None,
        metrics: Any = None,
        per: Key | None = None,
        period: Column | None = None,
        reserved: Iterable[str] = (),
    ) -> Request:
        """A request over stand-ins for the rows that are gone."""
        settings, stored = self.settings, metrics_of(self.settings)
        for option, names, known in (
            ("y_pred", y_pred, settings["y_pred"]),
            ("metrics", metrics, stored),
        ):
            for name in as_list(names):
                check_choice(f"{option} of this summary", name, known)
        chosen = {name: stored[name] for name in as_list(metrics) or stored}
        for name, metric in metrics.items() if isinstance(metrics, Mapping) else ():
            kept = settings["metrics"][name]
            if getattr(metric, "keywords", None) and kept != stored_metric(name, metric):
                raise ValueError(f"the summary's {name} has the options {kept['options']}")

        def stand_in(model: str) -> Model:
            shape = settings["forecasts"].get(model, {"levels": [], "samples": False})
            prefix = f"{PRIVATE}{model}{PRIVATE}"
            quantiles = {level: f"{prefix}{level}" for level in shape["levels"]}
            samples = [f"{prefix}sample"] * shape["samples"]
            own = {key: pl.col(f"{prefix}{key}") for key in option_columns(chosen, "model")}
            return Model(Forecast(prefix, quantiles=quantiles, samples=samples, name=model), own)

        models = {model: stand_in(model) for model in as_list(y_pred) or settings["y_pred"]}
        true, weight = pl.col(f"{PRIVATE}true"), pl.col(f"{PRIVATE}weight")
        columns = [true, weight, *(column for model in models.values() for column in model.columns)]
        names = [column.meta.output_name() for column in columns]
        names += [str(c) for each in option_columns(chosen, "row").values() for c in each]
        names += map(stand_in_for_true, chosen)
        keys = StoredKeyResolver(
            self.table.lazy().select(settings["by"]), {*reserved} or output_names(chosen)
        )
        return Request(
            source=Source(
                pl.LazyFrame(schema=dict.fromkeys(names, pl.Float64)),
                origin=self.origin._replace(label="A summary"),
            ),
            target=settings["y_true"],
            true=true,
            models=models,
            weight=None if settings["sample_weight"] is None else weight,
            metrics=chosen,
            groupings=keys.groupings(by),
            per=keys.add(settings["per"] if per is None else per, is_shown=False),
            period=keys.add(period, is_shown=False),
            keys=keys.expressions,
            is_common=settings["rows"] == "common",
            notes=(f"Rows were summed to {', '.join(settings['sum_to'])}.",)
            * bool(settings["sum_to"]),
            stored=self._completed,
        )

    @property
    def _completed(self) -> pl.DataFrame:
        """Version 1 has no count of actuals, for which that of the complete rows stands."""
        counts = {f"{m}/n.actuals/count_1": f"{m}/n/count_1" for m in self.settings["y_pred"]}
        lacking = (name for name in counts if name not in self.table.columns)
        return self.table.with_columns(self.table[counts[name]].alias(name) for name in lacking)

    def _record(self) -> Recorded:
        request = self._request()
        return Recorded(with_count_of_actuals(request), request.source.frame.collect_schema())

    def __repr__(self) -> str:
        models, keys, metrics = (
            self.settings["y_pred"],
            self.settings["by"],
            self.settings["metrics"],
        )
        return f"<Summary of {models} by {keys}: {self.table.height:,} rows, {list(metrics)}>"


@analysis(without=("cluster", "seed"))
def summarize(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    metrics: Metrics = None,
    **options: Unpack[AnalysisOptions],
) -> Summary:
    """Reduce rows to a small state that merges exactly with other summaries.

    It keeps the keys of `by` and `per`, and later reports can group by any of them.

    Parameters
    ----------
    source, y_true, y_pred
        As in `report`.
    metrics
        Metrics that merge: all but `medae` and the D² scores.

    Examples
    --------
    >>> monday = rg.summarize({"y": [1, 2], "p": [1, 3]}, "y", "p", metrics=["r2"])
    >>> monday.report().table["r2"].item()
    -1.0
    """
    chosen = read_metrics(metrics)
    options["by"] = [flattened(options.get("by"))]
    request = read_request(source, y_true, y_pred, chosen, options, reserved=output_names(chosen))
    measures = with_count_of_actuals(request)
    for (_, name), reason in Recorded(
        measures, request.source.frame.collect_schema()
    ).unmergeable.items():
        raise ValueError(f"cannot summarize {name!r}, which does not merge: {reason}; use report")
    settings_of(request, {}, [])  # Refuses what cannot be stored, before the work.
    keys = tuple(dict.fromkeys((*request.groupings[-1].keys, *request.per)))
    estimates = Estimates(replace(request, groupings=[Grouping(keys)], per=()), measures)
    sample = estimates.sample(next(iter(measures)))
    long = estimates.table(lambda model: to_columns(sample.recorded, model, sample.state))
    values = long.drop("grouping", *keys, "y_pred")
    # In long data, a model may have no row for some keys.
    values = values.with_columns(pl.col(r"^.*/(count|weight|sum)_\d+$").fill_null(0))
    count = len(estimates.models)
    columns = [
        column.gather_every(count, i).alias(f"{model}/{column.name}")
        for i, model in enumerate(estimates.models)
        for column in values
    ]
    forecasts = [model.forecast for model in request.models.values()]
    models = {name: forecasts[i % len(forecasts)] for i, name in enumerate(estimates.models)}
    table = pl.DataFrame([*columns_named(estimates.labels, keys), *columns])
    return Summary(table, settings_of(request, models, keys), request.origin, request.notes)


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
    keys, names = tuple(settings["by"]), summaries[0]._completed.columns
    tables = _with_common_key_types([summary._completed[names] for summary in summaries], keys)
    files = frozenset(file for summary in summaries for file in summary.origin.files)
    origin = summaries[0].origin._replace(files=files)
    parts = Summary(pl.concat(tables, how="vertical_relaxed"), settings, origin)
    recorded = parts._record()
    state = from_table(recorded, parts.table, {key: pl.col(key) for key in keys})
    merged = about_means(recorded.layout, merge_groups(recorded.layout, state, keys).in_order(keys))
    if settings["sum_to"]:
        levels = [key for key in keys if key in settings["sum_to"]]
        apart = sum(
            Groups.of(columns_named(table, levels), table.height).size
            for table in tables
            if table.height
        )
        if apart > Groups.of(columns_named(parts.table, levels), parts.table.height).size:
            raise ValueError(
                f"these summaries were made with {argument('sum_to')}, and a sum may be split "
                "between them; keep one of its keys that tells them apart, such as the week, and "
                "summarize whole sums"
            )
    columns = [
        column.alias(f"{model}/{name}")
        for model in settings["y_pred"]
        for name, column in to_columns(recorded, model, merged).items()
    ]
    return Summary(pl.DataFrame([*merged.keys, *columns]), settings, origin)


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
        if (stored := _stored_settings(file)) is None:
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
            settings |= {"recipes": {}, "parts": [mark.hexdigest()[:16]], "forecasts": {}}
            settings |= {"rows": "own", "per": [], "sum_to": []}
        if missing := Settings.__annotations__.keys() - settings.keys():
            raise ValueError(f"its settings lack {sorted(missing)}")
        table = pl.read_parquet(file, glob=False, hive_partitioning=False)
    summary = Summary(table, cast(Settings, settings), Origin(frozenset([os.path.abspath(file)])))
    require_columns((f"{model}/n/count_1" for model in settings["y_pred"]), table.columns)
    from_table(summary._record(), summary._completed.clear(), {})  # Names any column that it lacks.
    return summary


def as_summary(source: Any) -> Summary | None:
    """The merge of `source`, if it is one or more summaries or their files."""
    items = list(source) if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, Summary) for item in items):
        return merge(items)
    if not items or not all(isinstance(i, str | os.PathLike) for i in items):
        return None

    def is_summary(file: str) -> bool:
        with reading(file):
            return SUFFIXES.get(suffix_of(file)) == "parquet" and _stored_settings(file) is not None

    paths = [os.fspath(item) for item in items]
    if any("://" in path for path in paths) or delta_table(paths):
        return None
    files = list(list_files(paths))
    examples = {is_summary(file): file for file in files}
    if len(examples) > 1:
        raise ValueError(f"{examples[True]} is a summary but {examples[False]} holds rows")
    return merge(map(read_summary, files)) if True in examples else None


def _stored_settings(file: str) -> str | None:
    """The settings in a Parquet file's metadata, if it is a summary."""
    with open(file, "rb") as opened:
        return pl.read_parquet_metadata(opened).get(_METADATA_KEY)


def _with_common_key_types(tables: list[pl.DataFrame], keys: Iterable[str]) -> list[pl.DataFrame]:
    """Allow for keys of another width or encoding, or all null, but not of another kind."""
    for key in keys:
        dtypes = {table.schema[key] for table in tables if table[key].count()} or {
            tables[0].schema[key]
        }
        # One day's CSV may hold only labels that look like numbers, the next day's others.
        words = {d for d in dtypes if d in TEXT_TYPES}
        if len(dtypes) > 1 and words and all(d.is_integer() for d in dtypes - words):
            dtypes = {pl.String()}
        if len(dtypes) == 1:
            tables = [table.cast({key: next(iter(dtypes))}) for table in tables]
        elif len(set(map(kind_of, dtypes))) > 1 or not (
            all(d.is_integer() for d in dtypes) or all(d == pl.Datetime for d in dtypes)
        ):
            raise ValueError(f"cannot merge summaries whose key {key!r} has the dtypes {dtypes}")
    return tables


def _bins(key: pl.Series) -> frozenset[object]:
    return frozenset(key.dtype.categories if isinstance(key.dtype, pl.Enum) else key.drop_nulls())
