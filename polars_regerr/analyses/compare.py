"""Paired comparison of models with a baseline."""

from typing import Any, Unpack

import polars as pl

from polars_regerr.analyses.result import MEANINGLESS, Result, ResultBySegment
from polars_regerr.evaluate.estimates import Estimates, nullable
from polars_regerr.evaluate.measures import N, Slot
from polars_regerr.evaluate.notes import notes_on_rows
from polars_regerr.inference.intervals import benjamini_hochberg, interval, p_values
from polars_regerr.metrics.catalogue import Traits
from polars_regerr.metrics.metric import MetricLike
from polars_regerr.naming import OVERALL, PRIVATE
from polars_regerr.options import Column, check_share
from polars_regerr.render.tables import Row, number, p_equals
from polars_regerr.request.arguments import AnalysisOptions, Arguments, analysis, require_pairs
from polars_regerr.request.models import Models, read_metric
from polars_regerr.request.read import read_request

_OWN_COLUMNS = ("difference", "low", "high", "p_value", "p_adjusted", "assumption", "note")


@analysis()
def compare(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    baseline: str,
    metric: MetricLike = "mae",
    ci: float = 0.95,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Test each model against a baseline, on the rows that both predicted.

    The difference is metric(model) − metric(baseline).

    Parameters
    ----------
    source, y_true, y_pred
        As in `report`.
    baseline
        The name of the model to compare with. It need not be in `y_pred`.
    metric
        A name, or a callable such as ``partial(rg.pinball, alpha=0.9)``.
    ci
        The confidence level.

    Returns
    -------
    DataFrame
        `grouping`, the keys, `y_pred`, `n`, `difference`, its interval `low` and `high`,
        the two-sided `p_value`, `p_adjusted` by Benjamini–Hochberg over the whole table,
        the `assumption` about what is independent, and a `note` on why any of these is null.

    Examples
    --------
    >>> df = pl.DataFrame({"y": 0, "new": [1, 2] * 10, "old": [2, 4] * 10})
    >>> result = rg.compare(df, "y", "new", baseline="old")
    >>> result.select("difference", "low", "high", "assumption").row(0)
    (-1.5, -1.74, -1.26, 'independent rows')
    """
    check_share("ci", ci)
    require_pairs(options, "compare")
    (name,) = chosen = read_metric(metric)
    arguments = Arguments(y_true, y_pred, chosen, options, baseline)
    question, rows = read_request(source, arguments, _OWN_COLUMNS, ci)
    if not (rivals := [model for model in rows.models if model != baseline]):
        raise ValueError(f"compare needs a model other than the baseline {baseline!r}")
    # The baseline is measured once for each rival, on the rows of that pair.
    against = {model: f"{PRIVATE}baseline of {model}" for model in rivals}
    measures = {
        (label, measure.name): measure
        for model in rivals
        for label, measured, other in ((model, model, baseline), (against[model], baseline, model))
        for measure in rows.measures(question, measured, [other]).values()
    }
    pairs = {model: [(model, name), (against[model], name)] for model in rivals}
    estimates = Estimates(question, rows, measures, list(pairs.values()))
    assumption = question.sampling.assumption
    table = estimates.grid.table(lambda model: _differences(estimates, pairs[model], ci), rivals)
    adjusted = benjamini_hochberg(pl.col("p_value"))
    table = table.with_columns(p_adjusted=adjusted, assumption=pl.lit(assumption))
    notes = [
        f"difference is the model's {name} minus that of {baseline}, on the n rows that both "
        f"predicted. Intervals and p-values assume {assumption}.",
        *notes_on_rows(estimates, rivals),
    ]
    return Comparison(table.select(pl.exclude("note"), "note"), estimates, notes, baseline)


class Comparison(ResultBySegment):
    """The result of `compare`."""

    estimated = "difference"

    @property
    def heading(self) -> str:  # type: ignore[override]
        return f"Models against {self.baseline}"

    def verdict(self) -> list[str]:
        rows = self.shown.filter(grouping=OVERALL).head(3).rows(named=True)
        return [*map(self._standing, rows), f"This assumes {self.assumption}."]

    def _standing(self, row: Row) -> str:
        model, p, difference = row["y_pred"], row["p_adjusted"], row["difference"]
        if p is None or row[MEANINGLESS]:
            why = row["note"] or row[MEANINGLESS] or "a value is NaN"
            return f"{model} cannot be tested against {self.baseline}: {why}."
        way = f"{number(abs(difference))} {'higher' if difference > 0 else 'lower'}"
        noise = "more than" if p < 1 - (self.question.level or 0) else "within"
        return (
            f"The {self.metric} of {model} is {way} than that of {self.baseline}, which is "
            f"{noise} noise ({p_equals(p)})."
        )


def _differences(estimates: Estimates, pair: list[Slot], level: float) -> dict[str, pl.Series]:
    ours, theirs = pair
    difference = estimates.value(ours) - estimates.value(theirs)
    errors = estimates.errors({ours: 1.0, theirs: -1.0})
    low, high = interval(difference.to_numpy(), errors, level, Traits())
    why = estimates.why_null(ours).fill_null(estimates.why_null(theirs)).fill_null(errors.why)
    return {
        N: estimates.value((ours[0], N)),
        "difference": difference,
        "low": nullable(low),
        "high": nullable(high),
        "p_value": nullable(p_values(difference.to_numpy(), errors.se, errors.df)),
        "note": why,
    } | estimates.zero_actuals(ours[0])
