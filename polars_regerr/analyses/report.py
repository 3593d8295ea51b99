"""Each model's errors, overall and in each segment."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Unpack

import polars as pl

from polars_regerr.analyses.costs import COST_COLUMNS, costliest, losses_of, ranked_by_cost
from polars_regerr.analyses.report_page import report_page
from polars_regerr.analyses.result import MEANINGLESS, Answer
from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.evidence import Evidence
from polars_regerr.evaluate.measures import BASICS, N_MISSING, N, Slot
from polars_regerr.evaluate.notes import notes_on_rows
from polars_regerr.evaluate.question import Question
from polars_regerr.io.origins import made_from
from polars_regerr.naming import PRIVATE, SHARED_COLUMNS
from polars_regerr.options import Column, check_choice, check_whole_number
from polars_regerr.render.page import Page
from polars_regerr.render.tables import MOST_SEGMENTS, Field, Table
from polars_regerr.request.arguments import AnalysisOptions, Arguments, analysis
from polars_regerr.request.models import Metrics, Models, read_metrics
from polars_regerr.request.read import read_request

_PRINTED_COSTLIEST = 5


class Report(Answer):
    """The result of `report`.

    Attributes
    ----------
    table
        A row per segment and model: `grouping`, the keys, `y_pred`, `n`, `n_missing`,
        then each metric, with ``{metric}_low`` and ``{metric}_high`` if `ci` was set.
    assumption
        What the intervals take as independent, or None without intervals.
    """

    def __init__(self, question: Question, evidence: Evidence) -> None:
        # Only the page shows the range of times, and it reads the rows again.
        measures = evidence.all_measures(question)
        self._estimates = Estimates(question, evidence, measures, dated=False)
        self._why: dict[Slot, pl.Series] = {}
        fields = [Field(N), Field(N_MISSING)]
        for name, metric in question.metrics.items():
            ends, instead = (f"{name}_low", f"{name}_high"), MEANINGLESS * metric.divides_by_zero
            fields.append(Field(name, ends=ends, instead=instead))
        super().__init__(self._estimates.grid.table(self._columns), self._estimates, fields)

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
        losses = losses_of(self._estimates)
        if metric is not None:
            check_choice("metric", metric, losses)
        if y_pred is not None:
            check_choice("y_pred", y_pred, self.models)
        ranked = ranked_by_cost(self._estimates, self.table, metric or losses[0], y_pred)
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
        estimates, metrics = self._estimates, list(self.question.metrics)

        def why_null(slot: Slot) -> pl.Series:
            return self._why[slot] if slot in self._why else estimates.why_null(slot)

        why = estimates.grid.table(lambda model: {n: why_null((model, n)) for n in metrics})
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
    def notes(self) -> list[str]:  # type: ignore[override]
        """What a reader must know: what was left out, why cells are null, the intervals' basis."""
        notes = notes_on_rows(self._estimates)
        if level := self.question.level:
            notes.append(f"{level * 100:g}% intervals assume {self.assumption}.")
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

    def tables(self, most: int = MOST_SEGMENTS) -> list[Table]:
        worst, table, _ = costliest(self._estimates, self.shown, _PRINTED_COSTLIEST)
        return super().tables(most) + [table] * bool(worst.height)

    def page(self) -> Page:
        return report_page(self._estimates, self.shown, self.fields)

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def _columns(self, model: str) -> dict[str, pl.Series]:
        question = self._estimates.question
        columns = {name: self._estimates.value((model, name)) for name in (N, N_MISSING)}
        for name in question.metrics:
            columns[name] = self._estimates.value((model, name))
            if level := question.level:
                low, high, self._why[model, name] = self._estimates.interval((model, name), level)
                columns |= {f"{name}_low": low, f"{name}_high": high}
        return columns | self._estimates.zero_actuals(model)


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
    return Report(*read_request(source, Arguments(y_true, y_pred, chosen, options), reserved, ci))


def output_names(metrics: Iterable[str], *, has_intervals: bool = False) -> set[str]:
    """The names that no key may have. Raises if the metrics' own clash."""
    ends = ("", "_low", "_high") if has_intervals else ("",)
    names = [*SHARED_COLUMNS, *COST_COLUMNS, *(name + end for name in metrics for end in ends)]
    for name in metrics:
        if names.count(name) > 1 or name in BASICS or PRIVATE + name in BASICS:
            raise ValueError(f"the metric name {name!r} clashes with another name in the output")
    return set(names)
