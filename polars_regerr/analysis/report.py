"""Each model's errors, overall and in each segment."""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_regerr.analysis.inputs import (
    By,
    Column,
    Inputs,
    Metrics,
    Models,
    as_list,
    key_columns,
    open_inputs,
    read_groupings,
    read_metrics,
)
from polars_regerr.analysis.intervals import FEWEST_UNITS, Sampling, interval, read_sampling
from polars_regerr.analysis.measures import (
    Measure,
    Recorded,
    bind,
    count_complete,
    count_missing,
    count_zero_actuals,
)
from polars_regerr.analysis.segments import Segments, measure_segments
from polars_regerr.io.origins import made_from, origins_of
from polars_regerr.io.write import replacing
from polars_regerr.metrics.catalogue import Metric, split_options, traits_of
from polars_regerr.metrics.errors import mae
from polars_regerr.metrics.relative import mape
from polars_regerr.options import check_choice, check_whole_number
from polars_regerr.render.terminal import as_text
from polars_regerr.render.view import OVERALL, Rows, View

if TYPE_CHECKING:
    from concurrent.futures import Executor

Cell = tuple[str, str]
"""A model's name and a measure's."""

_FALLBACK_LOSS = "absolute_error"
_WORST_COLUMNS = ("loss", "excess", "row_share", "error_share")
_OWN_COLUMNS = ("grouping", "y_pred", "n", "n_missing")


class Report:
    """The result of `report`.

    Attributes
    ----------
    table
        A row per segment and model: `grouping`, the keys, `y_pred`, `n`, `n_missing`,
        then each metric, with ``{metric}_low`` and ``{metric}_high`` if `ci` was set.
    assumption
        What the intervals take as independent, or None without intervals.
    """

    def __init__(
        self,
        segments: Segments[Cell],
        target: str,
        models: Iterable[str],
        metrics: Mapping[str, Metric],
        sampling: Sampling | None = None,
        rows: Rows | None = None,
    ) -> None:
        self._segments = segments
        self._target = target
        self._models = list(models)
        self._metrics = metrics
        self._sampling = sampling
        self._rows = rows
        self.assumption = sampling.assumption if sampling else None
        self.table = segments.per_model({model: self._columns(model) for model in self._models})

    def worst(
        self, k: int = 10, *, metric: str | None = None, y_pred: str | None = None
    ) -> pl.DataFrame:
        """The `k` segments that cost most.

        A segment's `excess` is its weight × (its mean loss − the model's overall mean
        loss): what the total would shrink by if the segment were average. A tiny
        segment with a large error therefore doesn't lead.

        Parameters
        ----------
        k
            How many rows to return, over all groupings and models.
        metric
            A metric of the report that averages a loss per row; the loss of a root such
            as `rmse` is the square. By default `mae` if the report has it, else the
            first such metric, else the absolute error.
        y_pred
            Rank only this model's segments.

        Returns
        -------
        DataFrame
            The columns of `table`, then `loss`, `excess`, and the segment's share of the
            model's rows and of its total loss, `row_share` and `error_share`.

        Examples
        --------
        >>> df = pl.DataFrame({"g": [*"aaabbbc"], "y": 0, "p": [4, 4, 4, 0, 0, 0, 5]})
        >>> rg.report(df, "y", "p", by="g").worst(2)["g"].to_list()
        ['a', 'c']
        """
        check_whole_number("k", k, least=0)
        if metric is not None:
            check_choice("metric", metric, self._losses)
        if y_pred is not None:
            check_choice("y_pred", y_pred, self._models)
        costs = {model: self._costs(model, metric or self._losses[0]) for model in self._models}
        table = self.table.hstack(self._segments.per_model(costs).select(_WORST_COLUMNS))
        table = table.filter(pl.col("grouping") != OVERALL, pl.col("n") > 0)
        if y_pred is not None:
            table = table.filter(pl.col("y_pred") == y_pred)
        return table.sort("excess", descending=True, nulls_last=True, maintain_order=True).head(k)

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know: rows left out, a meaningless MAPE, the intervals' basis."""
        counts = [
            f"{model} {row['n_missing']:,} of {row['n'] + row['n_missing']:,}"
            for model, row in zip(self._models, self.table.iter_rows(named=True), strict=False)
        ]
        notes = [f"Rows left out for a missing value: {'; '.join(counts)}."]
        if _divides_by_zero(self._metrics):
            zeros = max(self._segments.values[model, "zero_actuals"][0] for model in self._models)
            if zeros:
                notes.append(
                    f"MAPE is meaningless here: the actual value is zero in {zeros:,} "
                    f'row{"s" * (zeros > 1)}. Use WAPE, or leave them out with zeros="skip" '
                    "(--metric mape:zeros=skip)."
                )
        if self._sampling:
            notes.append(
                f"{self._sampling.level * 100:g}% intervals assume {self.assumption}. Medians, "
                f"maxima and segments with under {FEWEST_UNITS} rows or clusters have none."
            )
        return notes

    def to_arrow(self) -> Any:
        """The table as a `pyarrow.Table`."""
        return self.table.to_arrow()

    def write_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one self-contained page that works offline. Needs the `html` extra.

        A report made from rows reads them again, for the charts of the predictions.

        Examples
        --------
        >>> rg.report({"y": [1, 2, 4], "p": [1, 3, 3]}, "y", "p").write_html("report.html")
        """
        from polars_regerr.render.page import as_page

        page = as_page(self._view(), title or f"Prediction errors for {self._target}")
        with replacing(path, origins_of(self)) as draft:
            draft.write(page.encode())

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return as_text(self._view())

    def _repr_html_(self) -> str:
        from html import escape

        with pl.Config(tbl_rows=30, tbl_cols=-1, tbl_hide_column_data_types=True):
            table = self.table._repr_html_()
        return table + "".join(f"<p>{escape(note)}</p>" for note in self.notes)

    def _view(self) -> View:
        return View(
            table=self.table,
            groupings=self._segments.groupings.sets,
            metrics={name: traits_of(metric) for name, metric in self._metrics.items()},
            notes=self.notes,
            worst=self.worst,
            loss=self._losses[0],
            rows=self._rows,
        )

    def _columns(self, model: str) -> dict[str, pl.Series]:
        values = self._segments.values
        columns = {name: values[model, name] for name in ("n", "n_missing")}
        for name, metric in self._metrics.items():
            columns[name] = values[model, name]
            if self._sampling:
                errors = self._segments.standard_errors((model, name), columns["n"])
                ends = interval(columns[name], errors, self._sampling.level, traits_of(metric))
                columns |= {f"{name}_{end.name}": end for end in ends}
        return columns

    @cached_property
    def _losses(self) -> list[str]:
        """The measures that are one mean of a loss per row, the default first."""

        def is_mean(name: str) -> bool:
            statistic = self._segments.statistics.get((self._models[0], name))
            return statistic is not None and len(statistic.averages) == 1

        names = [n for n, m in self._metrics.items() if traits_of(m).best == "low" and is_mean(n)]
        return [*sorted(names, key=lambda name: name != "mae"), _FALLBACK_LOSS]

    def _costs(self, model: str, loss_name: str) -> dict[str, pl.Series]:
        ((term, weight),) = self._segments.statistics[model, loss_name].averages
        loss, total = pl.col(term.result), pl.col(term.column)
        n = pl.lit(self._segments.values[model, "n"])
        size = pl.col(weight.column)

        def of_model(column: pl.Expr) -> pl.Expr:
            # One NaN spoils the overall row; then the grouping's other segments stand in.
            rest = column.filter(loss.is_finite()).sum().over("grouping")
            return pl.when(loss.first().is_finite()).then(column.first()).otherwise(rest)

        costs = self._segments.state.select(
            loss=loss,
            excess=(loss - of_model(total) / of_model(size)) * size,
            row_share=n / n.first(),
            error_share=pl.when(of_model(total) != 0).then(total / of_model(total)),
        )
        return costs.to_dict()


def report(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    by: By = None,
    metrics: Metrics = None,
    sample_weight: Column | float | None = None,
    ci: float | None = None,
    cluster: Column | None = None,
    seed: int = 0,
    executor: "Executor | None" = None,
) -> Report:
    """Measure each model overall and in each segment, in one pass over the rows.

    Parameters
    ----------
    source
        Anything that `scan` takes.
    y_true, y_pred
        The true values, and one or more columns of predictions.
    by
        The groupings. Each is a name, an expression or a tuple of them. A null key is
        a segment, and the overall row is always there.
    metrics
        Names, or a dict from output names to names or callables such as
        ``partial(rg.pinball, alpha=0.9)``. By default mae, rmse, bias, mape, wape and r2.
    sample_weight
        Row weights.
    ci
        A confidence level such as 0.95, for an interval on every value.
    cluster
        A column or expression whose equal values mark rows that may be correlated, such
        as a day. Without it, intervals take the rows as independent.
    seed
        Decides which clusters are pooled where there are more than 2,048.
    executor
        A `concurrent.futures.Executor` that reads the files or row groups, such as
        Dask's ``client.get_executor()``.

    Examples
    --------
    >>> df = pl.DataFrame({"shop": [*"aabb"], "y": [1, 2, 3, 4], "p": [1, 3, 5, None]})
    >>> rg.report(df, "y", "p", by=["shop"], metrics=["mae"]).table.rows()
    [('overall', None, 'p', 3, 1, 1.0),
     ('shop', 'a', 'p', 2, 0, 0.5),
     ('shop', 'b', 'p', 1, 1, 2.0)]
    """
    if cluster is not None and ci is None:
        raise ValueError("cluster only affects intervals; pass ci=0.95 as well")
    chosen = read_metrics(metrics)
    keys = key_columns(by) + as_list(cluster)
    inputs = open_inputs(source, y_true, y_pred, sample_weight, keys=keys, metrics=chosen)
    frame = inputs.frame
    groupings = read_groupings(by, frame, output_names(chosen, has_intervals=ci is not None))
    sampling = None if ci is None else read_sampling(ci, cluster, seed, frame)
    segments = measure_segments(record_cells(inputs, chosen), inputs, groupings, sampling, executor)
    rows = Rows(frame, inputs.true, inputs.models, inputs.weight)
    made = Report(segments, inputs.true.meta.output_name(), inputs.models, chosen, sampling, rows)
    made_from(made.table, origins_of(inputs.source.frame))
    return made_from(made, origins_of(made.table))


def output_names(metrics: Iterable[str], *, has_intervals: bool = False) -> set[str]:
    """The names that no key may have. Raises if the metrics' own clash."""
    ends = ("", "_low", "_high") if has_intervals else ("",)
    names = [*_OWN_COLUMNS, *_WORST_COLUMNS, *(name + end for name in metrics for end in ends)]
    for name in metrics:
        if names.count(name) > 1 or name in (_FALLBACK_LOSS, "zero_actuals"):
            raise ValueError(f"the metric name {name!r} clashes with another name in the output")
    return set(names)


def record_cells(inputs: Inputs, metrics: Mapping[str, Metric]) -> Recorded[Cell]:
    """All that a report needs of each model."""
    needed: dict[str, Metric] = {
        "n": count_complete,
        "n_missing": count_missing,
        _FALLBACK_LOSS: mae,
    }
    if _divides_by_zero(metrics):
        needed["zero_actuals"] = count_zero_actuals
    measures: dict[Cell, Measure] = {
        (model, name): bind(metric, inputs.true, pred, inputs.weight)
        for model, pred in inputs.models.items()
        for name, metric in (needed | dict(metrics)).items()
    }
    return Recorded(measures, inputs.frame.collect_schema())


def _divides_by_zero(metrics: Mapping[str, Metric]) -> bool:
    """Whether a MAPE among them divides zero actuals by next to nothing."""
    return any(
        function is mape
        and options.get("zeros") != "skip"
        and options.get("epsilon", sys.float_info.epsilon) == sys.float_info.epsilon
        for function, options in map(split_options, metrics.values())
    )
