"""Which model is best, and which others cannot be told from it."""

from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from polars_regerr.analyses.result import About, Result, notes_on_rows, zeros_column
from polars_regerr.evaluate.estimates import Estimates, Units, nullable
from polars_regerr.evaluate.measures import N, all_measures
from polars_regerr.inference.intervals import p_values
from polars_regerr.metrics.catalogue import Metric, options_of, traits_of
from polars_regerr.metrics.quantiles import USUAL_LEVEL
from polars_regerr.options import check_choice
from polars_regerr.request.keys import Column
from polars_regerr.request.models import Models, read_metric, reads_forecast
from polars_regerr.request.read import AnalysisOptions, Request, analysis, read_request
from polars_regerr.spelling import metric_option, option
from polars_regerr.state.groups import Array, ignoring_float_errors
from polars_regerr.state.limits import MOST_RANKED_MODELS

Best = Literal["low", "high"] | None

_OWN_COLUMNS = (
    *("grouping", "y_pred", "rank", "n", "value", "low", "high", "p_adjusted"),
    *("tied_with_best", "skill", "win_rate", "note"),
)


@analysis()
def leaderboard(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    metric: str | Metric = "mae",
    baseline: str | None = None,
    ci: float = 0.95,
    best: Best = None,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Rank the models in each segment, on the rows that all of them predicted.

    Each model is tested against the best. As the best was picked from the same data, the
    paired p-value is multiplied by the number of pairs of models, m(m − 1)/2.

    Parameters
    ----------
    source, y_true, y_pred
        As in `report`.
    metric
        A name or a callable. A bias ranks by its size, and coverage by its distance from its level.
    baseline
        A model against which to give `skill`: 1 − loss / the baseline's loss.
    ci
        The confidence level. A model is tied with the best unless `p_adjusted` < 1 − ci.
    best
        For a custom metric, whether ``"low"`` or ``"high"`` values are good.

    Returns
    -------
    DataFrame
        `grouping`, the keys, `y_pred`, `rank`, `n`, `value`, `low`, `high`, `p_adjusted`,
        `tied_with_best`, and a `note` on why any of these is null. Under `per` also `win_rate`:
        the share of pairs of a unit and a rival that the model wins, a tie counting half.

    Examples
    --------
    >>> df = pl.DataFrame({"y": 0, "a": [2, 4] * 10, "b": [1, 2] * 10, "c": [2.0, 1.1] * 10})
    >>> rg.leaderboard(df, "y", ["a", "b", "c"]).select("y_pred", "rank", "tied_with_best").rows()
    [('b', 1, True), ('c', 2, True), ('a', 3, False)]
    """
    check_choice("best", best, (None, "low", "high"))
    if options.get("rows") == "own":
        raise ValueError(
            f"a leaderboard ranks models on their common rows; leave out {option('rows', 'own')}"
        )
    request = read_request(
        source,
        y_true,
        y_pred,
        read_metric(metric),
        options,
        reserved=_OWN_COLUMNS,
        ci=ci,
        baseline=baseline,
        needs_pairs="a leaderboard",
    )
    return rank_models(request, baseline, best)


@ignoring_float_errors
def rank_models(request: Request, baseline: str | None = None, best: Best = None) -> Result:
    """The leaderboard of a request with one metric and a confidence level."""
    request = replace(request, is_common=True)
    assert request.sampling is not None
    ((name, metric),), models, level = (
        request.metrics.items(),
        list(request.models),
        request.sampling.level,
    )
    if len(models) > MOST_RANKED_MODELS:
        raise ValueError(
            f"a leaderboard tests all pairs of models, so its limit is {MOST_RANKED_MODELS:,} of "
            f"them; got {len(models):,}. Compare them with one baseline instead"
        )
    ideal, sign = _ideal(name, metric, best)
    slots = [(model, name) for model in models]
    estimates = Estimates(request, all_measures(request), [slots])
    values = np.array([estimates.value(slot).to_numpy() for slot in slots])

    def direction(value: Array) -> Array:
        return np.full(value.shape, sign) if sign else np.where(value < ideal, -1.0, 1.0)

    def loss_of(value: Array) -> Array:
        loss: Array = (value - ideal) * direction(value)
        return loss

    losses, factors = loss_of(values), direction(values)
    leader = np.where(np.isnan(losses), np.inf, losses).argmin(axis=0)
    pairs = max(len(models) * (len(models) - 1) // 2, 1)

    def columns_of(model: str) -> dict[str, pl.Series]:
        i = models.index(model)
        low, high, why = estimates.interval(slots[i])
        p = np.where(np.isnan(losses[i]), np.nan, 1.0)
        for j in set(leader.tolist()) - {i}:
            errors = estimates.errors((slots[i], factors[i]), (slots[j], -factors[j]))
            p = np.where(leader == j, p_values(losses[i] - losses[j], errors.se, errors.df), p)
            why = why.fill_null(errors.why.set(pl.Series(leader != j), None))
        adjusted = nullable(np.minimum(p * pairs, 1))
        rank = np.where(np.isnan(losses[i]), np.nan, 1 + (losses < losses[i]).sum(axis=0))
        columns = {
            "rank": nullable(rank).cast(pl.Int64),
            N: estimates.value((model, N)),
            "value": estimates.value(slots[i]),
            "low": low,
            "high": high,
            "p_adjusted": adjusted,
            "tied_with_best": adjusted >= 1 - level,
        }
        if baseline is not None:
            theirs = losses[models.index(baseline)]
            columns["skill"] = nullable(np.where(theirs > 0, 1 - losses[i] / theirs, np.nan))
            why = why.fill_null(
                pl.select(
                    pl.when(columns["skill"].is_null()).then(
                        pl.lit("the baseline has no loss to improve on")
                    )
                ).to_series()
            )
        if estimates.units:
            columns["win_rate"] = _win_rate(estimates.units, unit_losses, i)
        return columns | {"note": why} | zeros_column(estimates, model)

    if estimates.units:
        unit_losses = loss_of(np.array([estimates.units.values[slot].to_numpy() for slot in slots]))
    table = estimates.table(columns_of)
    table = table.sort(pl.row_index() // len(models), "rank", nulls_last=True, maintain_order=True)
    notes = [
        f"Models are ranked by {name} on the n rows that all of them predicted. Intervals and "
        f"p-values assume {request.sampling.assumption}.",
        *notes_on_rows(estimates),
    ]
    return Result(table, About("leaderboard", request, request.groupings, notes, baseline))


def can_rank(metric: Metric) -> bool:
    """Whether it is known which values of a metric are good."""
    return traits_of(metric).best in ("low", "high", "zero") or nominal_level(metric) is not None


def _ideal(name: str, metric: Metric, best: Best) -> tuple[float, float]:
    """The best value, and the sign of a step away from it; 0 if both ways are worse."""
    traits = traits_of(metric)
    if best or traits.best in ("low", "high"):
        is_low = (best or traits.best) == "low"
        return (1.0 if traits.best == "high" else 0.0), (1.0 if is_low else -1.0)
    if not can_rank(metric):
        level = f"give its level, as in {metric_option(name, 'level=0.8', 'level=0.8')}"
        way = level if traits.best else 'pass best="low" or best="high"'
        raise ValueError(f"cannot tell which values of {name} are good; {way}")
    return nominal_level(metric) or 0.0, 0.0


def nominal_level(metric: Metric) -> float | None:
    """The best value of a coverage, if it is known."""
    if traits_of(metric).best != "level":
        return None
    level: Any = options_of(metric)["level"]
    return level or (USUAL_LEVEL if reads_forecast(metric) else None)


def _win_rate(units: Units, losses: Array, model: int) -> pl.Series:
    rivals = np.delete(losses, model, axis=0)
    won = ((losses[model] < rivals) + 0.5 * (losses[model] == rivals)).sum(axis=0)
    played = (~np.isnan(losses[model]) & ~np.isnan(rivals)).sum(axis=0)
    return nullable(units.segments.sum(won) / units.segments.sum(played))
