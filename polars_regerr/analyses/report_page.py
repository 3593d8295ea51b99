"""The page of a report: who leads, what costs most, and a chart of each grouping."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from polars_regerr.analyses.costs import costliest
from polars_regerr.analyses.diagnostics import diagnose
from polars_regerr.analyses.leaderboard import Leaderboard, Ranking
from polars_regerr.analyses.result import MEANINGLESS, states_value
from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.evidence import Evidence
from polars_regerr.evaluate.measures import N_MISSING, N
from polars_regerr.evaluate.question import Question
from polars_regerr.io.kinds import TIME_TYPES
from polars_regerr.naming import OVERALL, PRIVATE, Grouping
from polars_regerr.render.charts import COLOURS, over_time
from polars_regerr.render.page import MOST_DRAWN_SEGMENTS, Page, Section, drawable, segments_section
from polars_regerr.render.tables import MODEL_FIELD, Field, as_table, full_label, grouping_table
from polars_regerr.request.predictions import Predictions

_COSTLIEST = 8
_MOST_TIMES = 800
_MANY_MISSING = 0.25


def report_page(estimates: Estimates, shown: pl.DataFrame, fields: Mapping[str, Field]) -> Page:
    """The page of a report's table. Rows are read again, for a test between models and the fits."""
    question, evidence = estimates.question, estimates.evidence
    overall = shown.filter(grouping=OVERALL)
    has_zeros = overall[MEANINGLESS].count()
    sound = [name for name in question.metrics if not (has_zeros and fields[name].instead)]
    board = _overall_leaderboard(question, evidence, sound)
    metric = fields[next(iter(sound or question.metrics)) if board is None else board.metric]
    models = (overall if board is None else board)["y_pred"].to_list()
    drawn, leader = models[: len(COLOURS)], None if board is None else models[0]
    columns = [fields[name] for name in (*question.metrics, N, N_MISSING)]
    ranked = overall.sort(pl.col("y_pred").cast(pl.Enum(models)))
    all_metrics = as_table(ranked, [MODEL_FIELD, *columns])
    costs, sentences = _costs(estimates, shown, leader)

    if board is None:
        answer = _without_winner(overall, metric, evidence.why_unpaired)
        sections = [Section("Overall", table=all_metrics), *costs]
    else:
        common = f"On the {board[N][0]:,} rows that all models predicted."
        own = "Each model on its own complete rows."
        differ = not question.is_common and overall[N_MISSING].sum()
        rest = Section("All metrics", own if differ else "", all_metrics)
        answer = board.verdict()
        sections = [Section("Leaderboard", common, board.standings()), *costs, rest]
    if len(models) > len(drawn):
        remark = f"The charts show the first {len(drawn)} of {len(models)} models."
        sections[0] = sections[0]._replace(remark=remark)
    extent = estimates.extent
    if isinstance(evidence, Predictions):
        extent, fits = diagnose(estimates, evidence, drawn)
        sections += fits
    sections += [_grouping(shown, each, metric, drawn, columns) for each in question.groupings[1:]]
    title = f"Prediction errors for {evidence.target}"
    return Page(title, evidence.caption(extent), [*answer, *sentences], sections)


def _overall_leaderboard(
    question: Question, evidence: Evidence, metrics: list[str]
) -> Leaderboard | None:
    """By the first of `metrics` that ranks, if the models' rows can be paired."""
    ranking = [name for name in metrics if question.metrics[name].can_rank]
    if not ranking or evidence.why_unpaired or len(evidence.models) < 2:
        return None
    # The report's executor may have been shut down since.
    here = replace(evidence, executor=None) if isinstance(evidence, Predictions) else evidence
    first = {ranking[0]: question.metrics[ranking[0]]}
    overall = replace(question, metrics=first, groupings=[Grouping()])
    ranked = Ranking(overall, here, dated=False)
    return Leaderboard(ranked.table(), ranked.estimates, [])


def _without_winner(overall: pl.DataFrame, metric: Field, why: str | None) -> list[str]:
    if overall.height == 1:
        return [states_value(overall.row(0, named=True), metric, metric.name)]
    why = why or "None of these metrics says which values are good."
    return [f"No winner is named among these {overall.height} models.", why]


def _costs(
    estimates: Estimates, shown: pl.DataFrame, model: str | None
) -> tuple[list[Section], list[str]]:
    """The costliest segments and a sentence on the first, if there are any."""
    worst, table, loss = costliest(estimates, shown, _COSTLIEST, model)
    text = (
        f"Excess is how much the total {loss} would fall if the segment were as good as the "
        "model's average."
    )
    known = worst.drop_nulls(["row_share", "error_share"]).filter(pl.col("loss").is_finite())
    return [Section("Costliest segments", text, table)] * bool(worst.height), [
        f"The costliest segment for {row['y_pred']} is "
        f"{full_label(row, estimates.question.groupings)}, with {row['row_share']:.0%} of the "
        f"rows and {row['error_share']:.0%} of the error."
        for row in known.head(1).rows(named=True)
    ]


def _grouping(
    shown: pl.DataFrame, grouping: Grouping, metric: Field, models: list[str], columns: list[Field]
) -> Section:
    """Lines if one of at most two keys is a time, and else dots."""
    keys, title = grouping.keys, f"{metric.name} by {', '.join(grouping.keys)}"
    details = grouping_table(shown, grouping, columns, MOST_DRAWN_SEGMENTS)
    rows = drawable(shown.filter(grouping=grouping.name), metric, models)
    times = [key for key in keys if _is_time(rows[key])]
    if len(times) != 1 or len(keys) > 2 or not rows[times[0]].count():
        return segments_section(title, shown, grouping, metric, models, details)

    (time,), remarks = times, []
    rows = rows.drop_nulls(time).sort(pl.col("y_pred").cast(pl.Enum(models)), maintain_order=True)
    if (count := rows[time].n_unique()) > _MOST_TIMES:
        rows = rows.filter(pl.col(time).rank("dense", descending=True) <= _MOST_TIMES)
        remarks.append(f"Showing the last {_MOST_TIMES} of {count:,} times.")
    of_first, missing = rows.filter(y_pred=models[0]), pl.col(N_MISSING).sum()
    is_thin = (missing > _MANY_MISSING * (pl.col(N).sum() + missing)).alias(PRIVATE)
    if len(thin := of_first.group_by(time, maintain_order=True).agg(is_thin).filter(PRIVATE)[time]):
        remarks.append(
            f"Shaded: over {_MANY_MISSING:.0%} of the rows lack an actual or a prediction, so the "
            "value may mislead."
        )
    if (lines := next((key for key in keys if key != time), "y_pred")) != "y_pred":
        sizes = of_first.group_by(lines, maintain_order=True).agg(pl.col(N).sum())
        kept = sizes.sort(N, descending=True, maintain_order=True).head(len(COLOURS)).select(lines)
        rows = kept.join(of_first, on=lines, nulls_equal=True, maintain_order="left")
        rows, title = rows.drop(metric.ends, strict=False), f"{title}, for {models[0]}"
        if sizes.height > kept.height:
            remarks.append(f"Showing the {len(kept)} largest of {len(sizes):,} values of {lines}.")
    plots = [("", over_time(rows, time, lines, metric.name, thin))]
    return Section(title, plots=plots, details=details, remark=" ".join(remarks))


def _is_time(key: pl.Series) -> bool:
    return key.dtype in TIME_TYPES or (key.name == "horizon" and key.dtype.is_integer())
