"""Each model's errors, overall and in each segment."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any, Unpack

import polars as pl

from polars_regerr.analyses.diagnostics import (
    Diagnostics,
    Extent,
    diagnose,
    extent_of,
    overall_ranking,
)
from polars_regerr.analyses.result import Result, notes_on_rows, write_page, zeros_column
from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import (
    COUNTS,
    FALLBACK_LOSS,
    N_MISSING,
    ZERO_ACTUALS,
    N,
    all_measures,
    divides_by_zero,
)
from polars_regerr.io.origins import made_from
from polars_regerr.metrics.catalogue import traits_of
from polars_regerr.naming import OVERALL
from polars_regerr.options import check_choice, check_whole_number
from polars_regerr.request.keys import Column
from polars_regerr.request.models import Metrics, Models, read_metrics
from polars_regerr.request.read import AnalysisOptions, Request, analysis, read_request

_WORST_COLUMNS = ("loss", "excess", "row_share", "error_share")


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

    def __init__(self, request: Request) -> None:
        self._request = request
        self.origin = request.origin
        self._estimates = Estimates(request, all_measures(request))
        self._why: dict[tuple[str, str], pl.Series] = {}
        self.assumption = request.sampling.assumption if request.sampling else None
        self.table = made_from(self._estimates.table(self._columns), request.origin)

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
            first such metric, else the absolute error. Under `per`, units stand for rows.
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
            check_choice("y_pred", y_pred, self._estimates.models)
        table = self.table.hstack(self._costs(metric or self._losses[0]))
        table = table.filter(pl.col("grouping") != OVERALL, pl.col(N) > 0)
        if y_pred is not None:
            table = table.filter(pl.col("y_pred") == y_pred)
        ranked = table.sort("excess", descending=True, nulls_last=True, maintain_order=True)
        return made_from(ranked.head(k), self.origin)

    @cached_property
    def reasons(self) -> pl.DataFrame:
        """Why a value or an interval is null.

        A row for each: `grouping`, the keys, `y_pred`, `metric`, `lacks` ("value" or
        "interval") and `reason`.

        Examples
        --------
        >>> made = rg.report({"y": [0, 0], "p": [1, 2]}, "y", "p", metrics=["mae", "wape"])
        >>> made.reasons.rows()
        [('overall', 'p', 'wape', 'value', 'every actual value is 0')]
        """
        estimates, metrics = self._estimates, list(self._request.metrics)

        def columns_of(model: str) -> dict[str, pl.Series]:
            slots = {name: (model, name) for name in metrics}
            return {
                n: self._why[c] if c in self._why else estimates.why_null(c)
                for n, c in slots.items()
            }

        why = estimates.table(columns_of)
        labels = why.drop(metrics)
        found = []
        for name in metrics:
            is_null = self.table[name].is_null()
            reason = pl.coalesce(why[name], pl.when(is_null).then(pl.lit("no complete row")))
            lacks = pl.when(is_null).then(pl.lit("value")).otherwise(pl.lit("interval"))
            each = labels.with_columns(metric=pl.lit(name), lacks=lacks, reason=reason)
            found.append(each.drop_nulls("reason"))
        return pl.concat(found)

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know: what was left out, why cells are null, the intervals' basis."""
        notes = notes_on_rows(self._estimates)
        if sampling := self._request.sampling:
            notes.append(f"{sampling.level * 100:g}% intervals assume {sampling.assumption}.")
        counted = self.reasons.group_by("lacks", "reason", maintain_order=True).agg(
            pl.col("metric").unique(maintain_order=True), pl.len()
        )
        for lacks, reason, metrics, cells in counted.rows():
            where = f"{cells:,} cell{'s' * (cells > 1)} of {', '.join(metrics)}"
            notes.append(f"No {lacks} in {where}: {reason}.")
        return notes

    def to_arrow(self) -> Any:
        """The table as a `pyarrow.Table`."""
        return self.table.to_arrow()

    def write_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one self-contained page that works offline. Needs the `html` extra.

        A report made from rows reads them again, for the verdict and the charts.

        Examples
        --------
        >>> rg.report({"y": [1, 2, 4], "p": [1, 3, 3]}, "y", "p").write_html("report.html")
        """
        write_page(self, path, title)

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        from polars_regerr.render.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from polars_regerr.render.notebook import as_html

        return as_html(self)

    @cached_property
    def _meaningless(self) -> dict[str, pl.Series]:
        """For each MAPE, the rows of the table in which it has divided by zero actuals."""
        names = [name for name, metric in self._request.metrics.items() if divides_by_zero(metric)]
        if not names:
            return {}
        zeros = self._estimates.table(partial(zeros_column, self._estimates))[ZERO_ACTUALS]
        return dict.fromkeys(names, zeros > 0)

    @property
    def _shown_loss(self) -> str:
        return next(
            n for n in self._losses if n not in self._meaningless or not self._meaningless[n].any()
        )

    def _ranking(self, metrics: Sequence[str]) -> Result | None:
        return overall_ranking(self._request, metrics)

    def _diagnose(self, models: Sequence[str], leader: str) -> tuple[Extent, Diagnostics | None]:
        if self._request.stored is not None:
            return extent_of(self._request), None
        overall = self.table.head(len(self._estimates.models) if self._request.is_stacked else 1)
        found = diagnose(
            self._request, models, leader, int((overall[N] + overall[N_MISSING]).sum())
        )
        return found.extent, found

    def _columns(self, model: str) -> dict[str, pl.Series]:
        columns = {name: self._estimates.value((model, name)) for name in (N, N_MISSING)}
        for name in self._request.metrics:
            columns[name] = self._estimates.value((model, name))
            if self._request.sampling:
                low, high, self._why[model, name] = self._estimates.interval((model, name))
                columns |= {f"{name}_low": low, f"{name}_high": high}
        return columns

    @cached_property
    def _losses(self) -> list[str]:
        """The measures that are one mean of a loss per row, the default first."""

        def is_mean(name: str) -> bool:
            statistic = self._estimates.statistic((next(iter(self._request.models)), name))
            return statistic is not None and statistic.is_one_mean

        metrics = self._request.metrics
        names = [n for n, m in metrics.items() if traits_of(m).best == "low" and is_mean(n)]
        return [*sorted(names, key=lambda name: name != "mae"), FALLBACK_LOSS]

    def _costs(self, loss_name: str) -> pl.DataFrame:
        def columns_of(model: str) -> dict[str, pl.Series]:
            sample = self._estimates.sample((model, loss_name))
            ((term, weight),) = sample.recorded.statistics[model, loss_name].averages
            total, size = (pl.Series(sample.state.columns[t.name]) for t in (term, weight))
            # A scale of 0 leaves a metric without a value, and its sum infinite.
            is_void = self._estimates.value((model, loss_name)).is_null() & (size != 0)
            total = total.set(is_void, None)
            return {"loss": total, "excess": size}

        sums = self._estimates.table(columns_of).select(
            "grouping", "y_pred", total="loss", size="excess"
        )
        total, size = pl.col("total"), pl.col("size")
        loss = pl.when(size != 0).then(total / size)
        if self._estimates.units:
            # A unit may lie in several segments, as a series does in each horizon.
            part = size.first().over("y_pred") / size.sum().over("grouping", "y_pred")
            sums = sums.with_columns(total * part, size * part)

        def of_model(column: pl.Expr) -> pl.Expr:
            # One NaN spoils the overall row; then the grouping's other segments stand in.
            rest = column.filter(loss.is_finite()).sum().over("grouping", "y_pred")
            is_sound = loss.first().is_finite().over("y_pred")
            return pl.when(is_sound).then(column.first().over("y_pred")).otherwise(rest)

        return sums.with_columns(self.table[N]).select(
            loss=loss,
            excess=(loss - of_model(total) / of_model(size)) * size,
            row_share=pl.col(N) / pl.col(N).first().over("y_pred"),
            error_share=pl.when(of_model(total) != 0).then(total / of_model(total)),
        )


@analysis()
def report(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    metrics: Metrics = None,
    ci: float | None = None,
    **options: Unpack[AnalysisOptions],
) -> Report:
    """Measure each model overall and in each segment.

    Parameters
    ----------
    source
        Anything that `scan` takes.
    y_true, y_pred
        The true values, and one or more models: columns, or a `Forecast` each.
    metrics
        Names, or a dict from output names to names or callables such as
        ``partial(rg.pinball, alpha=0.9)``. By default mae, rmse, bias, mape, wape and r2.
    ci
        A confidence level such as 0.95, for an interval on every value.

    Examples
    --------
    >>> df = pl.DataFrame({"shop": [*"aabb"], "y": [1, 2, 3, 4], "p": [1, 3, 5, None]})
    >>> rg.report(df, "y", "p", by=["shop"], metrics=["mae"]).table.rows()
    [('overall', None, 'p', 3, 1, 1.0),
     ('shop', 'a', 'p', 2, 0, 0.5),
     ('shop', 'b', 'p', 1, 1, 2.0)]
    """
    chosen = read_metrics(metrics)
    reserved = output_names(chosen, has_intervals=ci is not None)
    return Report(read_request(source, y_true, y_pred, chosen, options, reserved=reserved, ci=ci))


def output_names(metrics: Iterable[str], *, has_intervals: bool = False) -> set[str]:
    """The names that no key may have. Raises if the metrics' own clash."""
    ends = ("", "_low", "_high") if has_intervals else ("",)
    own = ("grouping", "y_pred", N, N_MISSING, *_WORST_COLUMNS)
    names = [*own, *(name + end for name in metrics for end in ends)]
    for name in metrics:
        if names.count(name) > 1 or name in (FALLBACK_LOSS, *COUNTS):
            raise ValueError(f"the metric name {name!r} clashes with another name in the output")
    return set(names)
