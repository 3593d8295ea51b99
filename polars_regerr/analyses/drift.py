"""Whether a period's errors are unlike those of the periods before it."""

from dataclasses import replace
from datetime import date, datetime
from typing import Any, Unpack

import numpy as np
import polars as pl

from polars_regerr.analyses.result import MEANINGLESS, Result
from polars_regerr.analyses.summarize import as_summary
from polars_regerr.evaluate.estimates import Estimates, nullable
from polars_regerr.evaluate.evidence import Evidence
from polars_regerr.evaluate.grid import MODEL
from polars_regerr.evaluate.measures import ACTUALS, N_MISSING, ZERO_ACTUALS, N
from polars_regerr.evaluate.notes import notes_on_values
from polars_regerr.evaluate.question import Question
from polars_regerr.inference.intervals import benjamini_hochberg, first_of
from polars_regerr.inference.usual import FEWEST_PERIODS, usual_range
from polars_regerr.io.kinds import TIME_TYPES
from polars_regerr.metrics.metric import Metric, MetricLike
from polars_regerr.naming import OVERALL, PRIVATE, Grouping, key_text
from polars_regerr.options import Column, check_choice, check_share, check_whole_number
from polars_regerr.render.charts import over_time
from polars_regerr.render.page import Section
from polars_regerr.render.tables import MOST_SEGMENTS, Table, full_label, in_words
from polars_regerr.request.arguments import AnalysisOptions, Arguments, analysis
from polars_regerr.request.keys import require_month_order
from polars_regerr.request.models import Models, read_metric
from polars_regerr.request.read import read_request
from polars_regerr.spelling import argument, option
from polars_regerr.state.groups import (
    Array,
    Groups,
    columns_named,
    ignoring_float_errors,
    positions,
)
from polars_regerr.state.limits import require_dense
from polars_regerr.summary.evidence import evidence_of, question_for, stored_metrics

_PERIOD = f"{PRIVATE}period"
_OWN_COLUMNS = ("value", "usual", "low", "high", "p_value", "p_adjusted", "status")
_CHANGES = ("worse", "better", "changed")
_UNJUDGED = {
    "new": "new",
    "vanished": "vanished",
    "actuals missing": "with most actuals missing",
    "predictions missing": "with most predictions missing",
    "no value": "without a value",
}
_MOST_ROWS, _MOST_CHARTS = 20, 4
_MOSTLY_MISSING = 0.5
# A segment without rows has vanished if it had some in this share of the earlier periods.
_REGULAR = 0.9


@analysis(without=("cluster", "seed"))
def drift(
    source: Any,
    y_true: Column | None = None,
    y_pred: Models | None = None,
    *,
    period: Column,
    metric: MetricLike = "mae",
    at: Any = None,
    lookback: int = 28,
    ci: float = 0.95,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Judge one period against those before it, in each segment.

    The usual range is Student's prediction interval from the segment's own earlier values, so
    it allows for how much that segment ordinarily moves. It widens for a period of few rows.

    Parameters
    ----------
    source
        Anything that `scan` takes, or summaries that keep the period, or their files.
    y_true, y_pred
        As in `report`. Summaries need neither.
    period
        The key of a period, such as ``"ts:day"``.
    metric
        A name or a callable; for summaries, one that they hold.
    at
        The period to judge; by default the last one with actuals.
    lookback
        How many earlier periods to judge it by.
    ci
        The level of the usual range. `status` reports a change if `p_adjusted` < 1 − ci.

    Returns
    -------
    DataFrame
        Most surprising first: `grouping`, the keys, `y_pred`, `n`, `n_missing`, `value`, the
        `usual` value and its range `low` to `high`, the two-sided `p_value`, `p_adjusted` by
        Benjamini–Hochberg, and `status`: "usual", "worse", "better", "changed", "new",
        "vanished", "absent", "actuals missing", "predictions missing", "too few periods" or
        "no value".

    Examples
    --------
    >>> df = pl.DataFrame({"day": range(9), "y": 0, "p": [4, 5, 4, 6, 5, 4, 5, 5, 20]})
    >>> rg.drift(df, "y", "p", period="day").select("value", "usual", "status").row(0)
    (20.0, 4.7, 'worse')
    """
    check_whole_number("lookback", lookback, least=FEWEST_PERIODS)
    check_share("ci", ci)
    question, evidence = _read(source, y_true, y_pred, period, metric, options)
    ((name, chosen),) = question.metrics.items()
    if len(question.period) != 1:
        raise ValueError(f"{argument('period')} must be one key; got {list(question.period)}")
    (key,) = question.period
    if any(key in grouping.keys for grouping in question.groupings):
        raise ValueError(f"the period {key!r} cannot also be a key of by")
    estimates, table = _by_period(question, evidence)
    periods, later = _periods(table, at, lookback)
    judged, values = _judged_segments(table, periods, chosen, ci)

    against = f"against the {len(periods) - 1} periods before it"
    notes = [f"{name} at {key} {key_text(periods[-1])}, {against}.", *evidence.source.notes]
    if later:
        notes.append(f"{later:,} later period{'s have' if later > 1 else ' has'} no actuals yet.")
    untimed = table.filter(pl.col("grouping") == OVERALL, pl.col(_PERIOD).is_null())
    if count := untimed.select((pl.col(N) + pl.col(N_MISSING)).max()).item():
        notes.append(f"Rows left out for a missing {key}: {count:,}.")
    notes += notes_on_values(estimates)
    result = Drift(judged, estimates, notes)
    result.question, result.periods, result.history = question, periods, values
    return result


class Drift(Result):
    """The result of `drift`."""

    heading, estimated = "What has changed", "usual"
    lasting_rows = pl.col("grouping") == OVERALL  # Segments come and go.
    periods: pl.Series
    """The earlier ones, and then the one that was judged."""
    history: Array
    """For each row, its value in each period."""

    def tables(self, most: int = MOST_SEGMENTS) -> list[Table]:
        status = pl.col("status")
        is_judged = status.is_in(["usual", *_CHANGES])
        others = self.shown.filter(~is_judged, status != "absent")
        others = others.sort(status == "too few periods", maintain_order=True)
        parts = {
            "Most surprising": self.shown.filter(is_judged),
            "New, vanished or not to be judged": others,
        }
        names = ["status", *(name for name in self.fields if name not in ("status", "p_value"))]
        tables = []
        for title, rows in parts.items():
            remark = f"Showing {_MOST_ROWS} of {rows.height:,} rows." * (rows.height > _MOST_ROWS)
            table = self.listing(rows.head(_MOST_ROWS), names)
            tables.append(table._replace(labels=3, title=title, remark=remark))
        return [table for table in tables if table.rows]

    def verdict(self) -> list[str]:
        """The most surprising change, and what could not be judged."""
        name, at, status = self.metric, key_text(self.periods[-1]), self["status"]
        sentences = [f"At {at}, no segment's {name} has changed by more than chance explains."]
        if (changed := self.shown.filter(status.is_in(_CHANGES))).height:
            row = changed.row(0, named=True)
            value, usual = (self.fields[column].cell(row) for column in ("value", "usual"))
            sentences = [
                f"At {at}, {name} has changed in {changed.height:,} of {self.height:,} cases.",
                f"The most surprising is {row['y_pred']} in "
                f"{full_label(row, self.question.groupings)}: {value}, where {usual} is usual.",
            ]
        elif outside := (~self["value"].is_between(self["low"], self["high"])).sum():
            sentences.append(
                f"It is outside its usual range in {outside:,} of {self['p_value'].count():,} "
                "cases, but none stands out once so many are tested."
            )
        counts = [f"{n:,} {words}" for s, words in _UNJUDGED.items() if (n := (status == s).sum())]
        return [*sentences, f"Also: {in_words(counts)}."] if counts else sentences

    def sections(self) -> list[Section]:
        """The most surprising segments' values period by period, and then the tables."""
        periods, name, plots = self.periods, self.metric, []
        if not (periods.dtype.is_numeric() or periods.dtype in TIME_TYPES):
            periods = pl.Series(range(1 - len(periods), 1))
        first_rows = self.shown.head(_MOST_CHARTS).rows(named=True)
        for row, values in zip(first_rows, self.history, strict=False):
            if row["p_value"] is not None and not row[MEANINGLESS]:
                band = {f"{name}_low": row["low"], f"{name}_high": row["high"]}
                rows = pl.DataFrame({_PERIOD: periods, MODEL: row["y_pred"], name: values, **band})
                chart = over_time(rows, _PERIOD, MODEL, name, periods.clear())
                plots.append((full_label(row, self.question.groupings), chart))
        text = "The band is the usual range, and the last point the period that was judged."
        return [Section("Over time", text, plots=plots)] * bool(plots) + super().sections()


def _read(
    source: Any,
    y_true: Column | None,
    y_pred: Models | None,
    period: Column,
    metric: MetricLike,
    options: AnalysisOptions,
) -> tuple[Question, Evidence]:
    """The question and its evidence, which is rows or summaries."""
    if (summary := as_summary(source)) is None:
        if y_true is None or y_pred is None:
            raise TypeError("drift needs y_true and y_pred, unless it reads summaries")
        arguments = Arguments(y_true, y_pred, read_metric(metric), options, period=period)
        return read_request(source, arguments, _OWN_COLUMNS)
    given = [name for name, value in options.items() if value is not None]
    if of_rows := [name for name in given if name not in ("by", "per", "executor")]:
        raise ValueError(f"{option(of_rows[0])} needs the rows, which a summary doesn't keep")
    if y_true is not None:
        check_choice("y_true of this summary", y_true, [summary.settings["y_true"]])
    asked = metric if isinstance(metric, str) else dict.fromkeys(read_metric(metric), metric)
    evidence, metrics = evidence_of(summary.stored, y_pred), stored_metrics(summary.settings, asked)
    by, per = options.get("by"), options.get("per")
    return question_for(evidence, metrics, _OWN_COLUMNS, by, per, period), evidence


def _by_period(question: Question, evidence: Evidence) -> tuple[Estimates, pl.DataFrame]:
    """The counts and the `value` of each segment and model in each period."""
    timed = {Grouping((*grouping.keys, _PERIOD)): grouping for grouping in question.groupings}
    keys = {**question.keys, _PERIOD: question.keys[question.period[0]]}
    measures = evidence.all_measures(question, actuals=True)
    estimates = Estimates(replace(question, groupings=list(timed), keys=keys), evidence, measures)
    shown = {N: N, N_MISSING: N_MISSING, ACTUALS: ACTUALS, "value": next(iter(question.metrics))}

    def columns_of(model: str) -> dict[str, pl.Series]:
        columns = {column: estimates.value((model, name)) for column, name in shown.items()}
        return columns | estimates.zero_actuals(model)

    names = {ours.name: theirs.name for ours, theirs in timed.items()}
    table = estimates.grid.table(columns_of)
    return estimates, table.with_columns(pl.col("grouping").replace(names))


def _judged_segments(
    table: pl.DataFrame, periods: pl.Series, metric: Metric, ci: float
) -> tuple[pl.DataFrame, Array]:
    """The result, most surprising first, and for each of its rows the value in each period."""
    labels = [name for name in table.columns[: table.columns.index(N)] if name != _PERIOD]
    step = positions(table, periods.to_frame(), table.height)
    is_used = (step >= 0) & (table[N] + table[N_MISSING] > 0).to_numpy()
    table, step = table.filter(is_used), step[is_used]
    segments = Groups.of(columns_named(table, labels), table.height)
    sizes = {"segments": segments.size, "periods": len(periods)}
    require_dense(sizes, table.height, "take coarser segments or fewer periods")

    def by_period(column: str, empty: float) -> Array:
        grid = np.full((segments.size, len(periods)), empty)
        grid[segments.ids, step] = table[column].to_numpy()
        return grid

    values, counts, missing = by_period("value", np.nan), by_period(N, 0), by_period(N_MISSING, 0)
    columns = _judged(values, counts, missing, by_period(ACTUALS, 0)[:, -1], metric, ci)
    if ZERO_ACTUALS in table.columns:
        columns[ZERO_ACTUALS] = pl.Series(by_period(ZERO_ACTUALS, 0).max(axis=1))
    judged = columns_named(table, labels)[segments.some_row].with_columns(**columns)
    ranked = judged.with_row_index(_PERIOD)[np.argsort(segments.some_row)]
    ranked = ranked.sort("p_value", nulls_last=True, maintain_order=True)
    return ranked.drop(_PERIOD), values[ranked[_PERIOD].to_numpy()]


def _periods(table: pl.DataFrame, at: Any, lookback: int) -> tuple[pl.Series, int]:
    """The earlier periods with actuals and then `at`, and how many later ones await theirs."""
    overall = table.filter(pl.col("grouping") == OVERALL).drop_nulls(_PERIOD)
    counted = overall.group_by(_PERIOD).agg(pl.col(ACTUALS).max()).sort(_PERIOD)
    periods, known = counted[_PERIOD], (counted[ACTUALS] > 0).arg_true().to_list()
    if not known:
        raise ValueError("no period has an actual value")
    require_month_order(periods)
    if periods.dtype in (pl.String, pl.Categorical):
        # Only text such as 2024-W09 sorts by time.
        shapes = periods.cast(pl.String).str.replace_all(r"\d", "0")
        if shapes.n_unique() > 1 or periods.cast(pl.String).str.contains(r"^\d\d?\D+\d").any():
            raise ValueError(
                f"cannot tell the order of periods such as {periods[0]!r} and {periods[-1]!r}; "
                "use dates, numbers or an Enum"
            )
    position = known[-1] if at is None else _position(periods, at)
    earlier = [i for i in known if i < position][-lookback:]
    if len(earlier) < FEWEST_PERIODS:
        raise ValueError(
            f"drift needs at least {FEWEST_PERIODS} earlier periods with actuals, and "
            f"{periods[position]} has {len(earlier)}; pass more data, or a shorter period"
        )
    return periods.gather([*earlier, position]), (len(periods) - 1 - position) * (at is None)


def _position(periods: pl.Series, at: Any) -> int:
    """Where `at` stands among the periods. It may be text, or a time without their zone."""

    def spellings(period: Any) -> set[str]:
        if not isinstance(period, date):
            return {str(period)}
        clock = period if isinstance(period, datetime) else datetime(*period.timetuple()[:3])
        local = clock.replace(tzinfo=None).isoformat(" ")
        day = local.removesuffix(" 00:00:00")
        return {str(period), local, local.removesuffix(":00"), day, day.removesuffix("-01")}

    asked = str(at).replace("T", " ") if periods.dtype.is_temporal() else str(at)
    for position, period in enumerate(periods):
        if period == at or asked in spellings(period):
            return position
    raise ValueError(
        f"{option('at', at)} is no period of the data; they run from {periods[0]} to {periods[-1]}"
    )


@ignoring_float_errors
def _judged(
    values: Array, counts: Array, missing: Array, actuals: Array, metric: Metric, ci: float
) -> dict[str, pl.Series]:
    """The result's columns, from a row per segment and a column per period."""
    traits, value = metric.traits, values[:, -1]
    usual = usual_range(values, counts, traits, ci)
    p_value = nullable(usual.p_value)
    adjusted = pl.select(benjamini_hochberg(pl.lit(p_value))).to_series()
    has_changed = adjusted.to_numpy() < 1 - ci
    rows = counts + missing
    is_absent, was_there = rows[:, -1] == 0, (rows[:, :-1] > 0).mean(axis=1)
    is_worse = {
        "low": value > usual.value,
        "high": value < usual.value,
        "zero": abs(value) > abs(usual.value),
    }
    status = {
        "vanished": is_absent & (was_there >= _REGULAR),
        "absent": is_absent,
        "new": was_there == 0,
        "actuals missing": rows[:, -1] - actuals > _MOSTLY_MISSING * rows[:, -1],
        "predictions missing": missing[:, -1] > _MOSTLY_MISSING * rows[:, -1],
        "no value": np.isnan(value),
        "too few periods": np.isnan(usual.p_value),
        "usual": ~has_changed,
    }
    if traits.best in is_worse:
        status |= {"worse": is_worse[traits.best], "better": has_changed}
    return {
        N: pl.Series(counts[:, -1], dtype=pl.Int64),
        N_MISSING: pl.Series(missing[:, -1], dtype=pl.Int64),
        "value": nullable(value),
        "usual": nullable(usual.value),
        "low": nullable(usual.low),
        "high": nullable(usual.high),
        "p_value": p_value,
        "p_adjusted": adjusted,
        "status": first_of(status | {"changed": has_changed}),
    }
