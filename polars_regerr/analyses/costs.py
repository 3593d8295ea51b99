"""How much of a model's total loss each segment of a report accounts for."""

from functools import partial

import polars as pl

from polars_regerr.analyses.result import MEANINGLESS
from polars_regerr.evaluate.estimates import Estimates, excess_of
from polars_regerr.evaluate.measures import FALLBACK_LOSS, N
from polars_regerr.naming import OVERALL, PRIVATE
from polars_regerr.render.tables import Field, Table, across_groupings, percent, printable

COST_COLUMNS = ("loss", "excess", "row_share", "error_share")

_FIELDS = (
    *(Field("excess"), Field("loss", header="mean loss"), Field(N)),
    Field("row_share", percent, header="of rows"),
    Field("error_share", percent, header="of error"),
)
_TOTAL, _WEIGHT = pl.col(f"{PRIVATE}total"), pl.col(f"{PRIVATE}weight")
_LOSS = pl.when(_WEIGHT != 0).then(_TOTAL / _WEIGHT)


def losses_of(estimates: Estimates) -> list[str]:
    """The measures that are one mean of a loss per row, the default first."""
    model = next(iter(estimates.evidence.models))
    names = [
        name
        for name, metric in estimates.question.metrics.items()
        if metric.traits.best == "low"
        and estimates.behind((model, name)).is_one_mean((model, name))
    ]
    return [*sorted(names, key=lambda name: name != "mae"), FALLBACK_LOSS]


def ranked_by_cost(
    estimates: Estimates, table: pl.DataFrame, loss: str, model: str | None
) -> pl.DataFrame:
    """The segments in a report's `table` of one model or all, the costliest first."""
    totals = estimates.grid.table(partial(_totals, estimates, loss))
    if estimates.units:
        # A unit may lie in several segments, as a series does in each horizon.
        part = _WEIGHT.first().over("y_pred") / _WEIGHT.sum().over("grouping", "y_pred")
        totals = totals.with_columns(_TOTAL * part, _WEIGHT * part)
    costs = totals.select(
        loss=_LOSS,
        excess=pl.when(_WEIGHT != 0).then(
            excess_of(_TOTAL, _WEIGHT, _overall(_TOTAL), _overall(_WEIGHT))
        ),
        row_share=pl.col(N) / pl.col(N).first().over("y_pred"),
        error_share=pl.when(_overall(_TOTAL) != 0).then(_TOTAL / _overall(_TOTAL)),
    )
    table = table.hstack(costs).filter(pl.col("grouping") != OVERALL, pl.col(N) > 0)
    table = table if model is None else table.filter(y_pred=model)
    return table.sort("excess", descending=True, nulls_last=True, maintain_order=True)


def costliest(
    estimates: Estimates, shown: pl.DataFrame, k: int, model: str | None = None
) -> tuple[pl.DataFrame, Table, str]:
    """The `k` costliest segments, each once, as rows and as a table, with the loss they go by."""
    metrics, has_zeros = estimates.question.metrics, shown[MEANINGLESS].count()
    unsound = [name for name, metric in metrics.items() if metric.divides_by_zero and has_zeros]
    loss = next(name for name in losses_of(estimates) if name not in unsound)
    worst = ranked_by_cost(estimates, shown, loss, model).filter(pl.col("excess") > 0)
    worst = worst.unique(estimates.grid.labels.columns, keep="first", maintain_order=True).head(k)
    table = across_groupings(worst, estimates.question.groupings, _FIELDS)
    return worst, table._replace(title=f"Worst segments, by excess {printable(loss)}"), loss


def _totals(estimates: Estimates, loss: str, model: str) -> dict[str, pl.Series]:
    total, weight = estimates.behind((model, loss)).totals((model, loss))
    # A scale of 0 leaves a metric without a value, and its sum infinite.
    is_void = estimates.value((model, loss)).is_null() & (weight != 0)
    return {
        N: estimates.value((model, N)),
        f"{PRIVATE}total": total.set(is_void, None),
        f"{PRIVATE}weight": weight,
    }


def _overall(column: pl.Expr) -> pl.Expr:
    """A model's own. If one NaN spoils the overall row, the grouping's other segments stand in."""
    rest = column.filter(_LOSS.is_finite()).sum().over("grouping", "y_pred")
    is_sound = _LOSS.first().is_finite().over("y_pred")
    return pl.when(is_sound).then(column.first().over("y_pred")).otherwise(rest)
