"""Summaries: partial results that are stored, merged and reported on later."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any, Unpack

from polars_regerr.analyses.report import Report, output_names
from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import Recorded
from polars_regerr.naming import Grouping
from polars_regerr.options import Column
from polars_regerr.request.arguments import AnalysisOptions, Arguments, analysis
from polars_regerr.request.keys import By, Key, flattened
from polars_regerr.request.models import Metrics, Models, read_metrics
from polars_regerr.request.read import read_request
from polars_regerr.summary.columns import to_table
from polars_regerr.summary.evidence import evidence_of, question_for, stored_metrics
from polars_regerr.summary.file import read_stored, summary_files, write_stored
from polars_regerr.summary.merging import merge_stored
from polars_regerr.summary.settings import Stored, settings_of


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

    def __init__(self, stored: Stored, notes: Iterable[str] = ()) -> None:
        self.stored, self.notes = stored, list(notes)
        self.table, self.settings, self.origin = stored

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
        evidence, chosen = evidence_of(self.stored, y_pred), stored_metrics(self.settings, metrics)
        question = question_for(evidence, chosen, output_names(chosen), by, per)
        return Report(question, evidence)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Store the summary as a Parquet file, for `read_summary`."""
        write_stored(self.stored, path)

    def __repr__(self) -> str:
        models, keys, rows = self.settings["y_pred"], self.settings["by"], self.table.height
        return f"<Summary of {models} by {keys}: {rows:,} rows, {list(self.settings['metrics'])}>"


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
    arguments = Arguments(y_true, y_pred, chosen, options)
    question, rows = read_request(source, arguments, output_names(chosen))
    measures = rows.all_measures(question, actuals=True)
    if unmergeable := Recorded(measures).unmergeable:
        name, reason = next(iter(unmergeable.items()))
        raise ValueError(f"cannot summarize {name!r}, which does not merge: {reason}; use report")
    settings_of(question, rows, {}, [])  # Refuses what cannot be stored, before the work.
    keys = tuple(dict.fromkeys((*question.groupings[-1].keys, *question.per)))
    finest = replace(question, groupings=[Grouping(keys)], per=())
    estimates = Estimates(finest, rows, measures, dated=False)
    forecasts = cycle(model.forecast for model in rows.models.values())
    models = dict(zip(estimates.grid.models, forecasts, strict=False))
    settings = settings_of(question, rows, models, keys)
    return Summary(Stored(to_table(estimates), settings, rows.source.origin), rows.source.notes)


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
    if odd := [each for each in summaries if not isinstance(each, Summary)]:
        raise TypeError(f"merge takes summaries, from summarize or read_summary; got {odd[0]!r}")
    return Summary(merge_stored([summary.stored for summary in summaries]))


def read_summary(path: str | os.PathLike[str]) -> Summary:
    """Read what `Summary.write` stored.

    Examples
    --------
    >>> rg.summarize({"y": [1, 2], "p": [1, 3]}, "y", "p").write("monday.parquet")
    >>> rg.read_summary("monday.parquet").report().table["mae"].item()
    0.5
    """
    return Summary(read_stored(path))


def as_summary(source: Any) -> Summary | None:
    """The merge of `source`, if it is one or more summaries or their files."""
    items = list(source) if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, Summary) for item in items):
        return merge(items)
    if not items or not all(isinstance(i, str | os.PathLike) for i in items):
        return None
    files = summary_files([os.fspath(item) for item in items])
    return merge(map(read_summary, files)) if files else None
