"""Which model is best, and which others cannot be told from it."""

from dataclasses import replace
from functools import partial
from math import comb
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from polars_regerr.analyses.result import MEANINGLESS, Result, ResultBySegment, states_value
from polars_regerr.evaluate.estimates import Estimates, nullable
from polars_regerr.evaluate.evidence import Evidence
from polars_regerr.evaluate.measures import N
from polars_regerr.evaluate.notes import notes_on_rows
from polars_regerr.evaluate.question import Question
from polars_regerr.evaluate.units import Units
from polars_regerr.inference.intervals import first_of, p_values
from polars_regerr.metrics.metric import Metric, MetricLike
from polars_regerr.naming import OVERALL
from polars_regerr.options import Column, check_choice, check_share
from polars_regerr.render.tables import (
    MODEL_FIELD,
    Field,
    Table,
    as_table,
    in_words,
    number,
    p_equals,
    p_text,
    percent,
)
from polars_regerr.request.arguments import AnalysisOptions, Arguments, analysis, require_pairs
from polars_regerr.request.models import Models, read_metric
from polars_regerr.request.read import read_request
from polars_regerr.spelling import metric_option, option
from polars_regerr.state.groups import Array, ignoring_float_errors
from polars_regerr.state.limits import MOST_RANKED_MODELS

Best = Literal["low", "high"] | None

_OWN_COLUMNS = (
    *("rank", "value", "low", "high", "p_adjusted"),
    *("tied_with_best", "skill", "win_rate", "note"),
)


@analysis()
def leaderboard(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    metric: MetricLike = "mae",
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
    check_share("ci", ci)
    require_pairs(options, "a leaderboard")
    arguments = Arguments(y_true, y_pred, read_metric(metric), options, baseline)
    question, rows = read_request(source, arguments, _OWN_COLUMNS, ci)
    ranking = Ranking(question, rows, best)
    table = ranking.table(baseline)
    notes = [
        f"Models are ranked by {ranking.name} on the n rows that all of them predicted. Intervals "
        f"and p-values assume {question.sampling.assumption}.",
        *notes_on_rows(ranking.estimates),
    ]
    return Leaderboard(table, ranking.estimates, notes)


class Leaderboard(ResultBySegment):
    """The result of `leaderboard`."""

    heading = "Leaderboard"

    def verdict(self) -> list[str]:
        """Which model leads overall, by how much, and whether that is more than noise."""
        name, (first, *others) = self.metric, self.shown.filter(grouping=OVERALL).rows(named=True)
        if first[MEANINGLESS]:
            return [f"No model can be named the best: zero actuals make {name} meaningless."]
        if first["rank"] is None:
            return [f"No model can be named the best: {first['note'] or f'their {name} is NaN'}."]
        if not others or others[0]["rank"] is None:
            return [states_value(first, self.fields["value"], name)]
        leader, second = first["y_pred"], others[0]
        size = abs(first["value"] - second["value"])
        gap = number(size) + (f" ({size / abs(second['value']):.1%})" if second["value"] else "")
        figures = (
            f"{leader} has {name} {number(first['value'])} against {number(second['value'])} for "
            f"{second['y_pred']}"
        )
        basis = f"{p_equals(second['p_adjusted'])}, assuming {self.assumption}"
        if tied := [row["y_pred"] for row in others if row["tied_with_best"]]:
            noise = "within" if second["tied_with_best"] else "more than"
            return [
                f"No clear winner: {leader} cannot be told from {in_words(tied)}.",
                f"{figures}. The gap of {gap} is {noise} noise ({basis}).",
            ]
        if untested := [row for row in others if row["tied_with_best"] is None and row["rank"]]:
            return [
                f"{leader} is ahead, but whether that is more than noise is unknown.",
                f"{figures}. There is no test: {untested[0]['note']}.",
            ]
        return [f"{leader} leads, by more than noise.", f"{figures}, a gap of {gap}; {basis}."]

    def standings(self) -> Table:
        """The overall ranking in brief, as a report's page shows it."""
        rank, tied = pl.col("rank"), pl.col("tied_with_best")
        words = tied.replace_strict({True: "tied", False: "behind"}, default="untested")
        rows = self.shown.filter(grouping=OVERALL).with_columns(
            standing=pl.when(rank == 1).then(pl.lit("first")).when(rank > 1).then(words),
            first=pl.when(rank == 1).then(pl.lit("")),
        )
        value = self.fields["value"]._replace(header=self.metric)
        p = Field("p_adjusted", p_text, instead="first", header="p")
        wins = [Field("win_rate", percent, header="win rate")] * ("win_rate" in rows.columns)
        return as_table(rows, [MODEL_FIELD, Field("standing"), value, p, *wins], 2)


class Ranking:
    """The models in each segment, by the one metric of a question, on their common rows."""

    def __init__(
        self, question: Question, evidence: Evidence, best: Best = None, *, dated: bool = True
    ) -> None:
        ((self.name, metric),), self._models = question.metrics.items(), list(evidence.models)
        if len(self._models) > MOST_RANKED_MODELS:
            raise ValueError(
                f"a leaderboard tests all pairs of models, so its limit is {MOST_RANKED_MODELS:,} "
                f"of them; got {len(self._models):,}. Compare them with one baseline instead"
            )
        self._level = question.level or 0.95
        self._ideal, self._sign = _ideal(self.name, metric, best)
        self._slots = [(model, self.name) for model in self._models]
        question = replace(question, is_common=True, level=self._level)
        measures = evidence.all_measures(question)
        self.estimates = Estimates(question, evidence, measures, [self._slots], dated=dated)
        values = np.array([self.estimates.value(slot).to_numpy() for slot in self._slots])
        self._losses, self._slopes = self._loss_of(values), self._direction(values)
        self._leader = np.where(np.isnan(self._losses), np.inf, self._losses).argmin(axis=0)
        if units := self.estimates.units:
            of_units = np.array([units.values[slot].to_numpy() for slot in self._slots])
            self._unit_losses = self._loss_of(of_units)

    def table(self, baseline: str | None = None) -> pl.DataFrame:
        """A row for each segment and model, the best first within each segment."""
        table = self.estimates.grid.table(partial(self._columns, baseline))
        segment = pl.row_index() // len(self._models)
        return table.sort(segment, "rank", nulls_last=True, maintain_order=True)

    def _direction(self, value: Array) -> Array:
        sign = self._sign
        return np.full(value.shape, sign) if sign else np.where(value < self._ideal, -1.0, 1.0)

    def _loss_of(self, value: Array) -> Array:
        loss: Array = (value - self._ideal) * self._direction(value)
        return loss

    @ignoring_float_errors
    def _columns(self, baseline: str | None, model: str) -> dict[str, pl.Series]:
        estimates, losses, i = self.estimates, self._losses, self._models.index(model)
        low, high, why = estimates.interval(self._slots[i], self._level)
        adjusted, why = self._against_leader(i, why)
        rank = np.where(np.isnan(losses[i]), np.nan, 1 + (losses < losses[i]).sum(axis=0))
        columns = {
            "rank": nullable(rank).cast(pl.Int64),
            N: estimates.value((model, N)),
            "value": estimates.value(self._slots[i]),
            "low": low,
            "high": high,
            "p_adjusted": adjusted,
            "tied_with_best": adjusted >= 1 - self._level,
        }
        if baseline is not None:
            theirs = losses[self._models.index(baseline)]
            skill = np.where(theirs > 0, 1 - losses[i] / theirs, np.nan)
            columns["skill"] = nullable(skill)
            no_skill = first_of({"the baseline has no loss to improve on": np.isnan(skill)})
            why = why.fill_null(no_skill)
        if estimates.units:
            columns["win_rate"] = _win_rate(estimates.units, self._unit_losses, i)
        return columns | {"note": why} | estimates.zero_actuals(model)

    def _against_leader(self, i: int, why: pl.Series) -> tuple[pl.Series, pl.Series]:
        """A model's adjusted p-values, and `why` with the reasons for those that are null."""
        losses, slots, slopes = self._losses, self._slots, self._slopes
        p = np.where(np.isnan(losses[i]), np.nan, 1.0)
        for j in set(self._leader.tolist()) - {i}:
            errors = self.estimates.errors({slots[i]: slopes[i], slots[j]: -slopes[j]})
            leads = self._leader == j
            p = np.where(leads, p_values(losses[i] - losses[j], errors.se, errors.df), p)
            why = why.fill_null(errors.why.set(pl.Series(~leads), None))
        return nullable(np.minimum(p * max(comb(len(slots), 2), 1), 1)), why


def _ideal(name: str, metric: Metric, best: Best) -> tuple[float, float]:
    """The best value, and the sign of a step away from it; 0 if both ways are worse."""
    known = metric.traits.best
    if best or known in ("low", "high"):
        return (1.0 if known == "high" else 0.0), (1.0 if (best or known) == "low" else -1.0)
    if not metric.can_rank:
        level = f"give its level, as in {metric_option(name, 'level=0.8', 'level=0.8')}"
        way = level if known else 'pass best="low" or best="high"'
        raise ValueError(f"cannot tell which values of {name} are good; {way}")
    return metric.nominal_level or 0.0, 0.0


def _win_rate(units: Units, losses: Array, model: int) -> pl.Series:
    rivals = np.delete(losses, model, axis=0)
    won = ((losses[model] < rivals) + 0.5 * (losses[model] == rivals)).sum(axis=0)
    played = (~np.isnan(losses[model]) & ~np.isnan(rivals)).sum(axis=0)
    return nullable(units.segments.sum(won) / units.segments.sum(played))
