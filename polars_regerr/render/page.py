"""A result as one self-contained HTML page."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from polars_regerr.naming import PRIVATE, key_text
from polars_regerr.options import needs_extra
from polars_regerr.render import answers, charts
from polars_regerr.render.tables import (
    Cell,
    Table,
    as_table,
    cell,
    costliest,
    costliest_table,
    frame_of,
    full_label,
    grouping_table,
    is_meaningless,
    largest,
    number,
    of_grouping,
    printable,
    tables_of,
)

if TYPE_CHECKING:
    from polars_regerr.analyses.diagnostics import Diagnostics
    from polars_regerr.analyses.report import Report
    from polars_regerr.analyses.result import Result
    from polars_regerr.naming import Grouping

with needs_extra("html", "an HTML page"):
    import jinja2

_MOST_SEGMENTS = 20
_MOST_TIMES = 800
_WORST_SEGMENTS = 8
_DRIFT_CHARTS = 4
_MANY_MISSING = 0.25


class Section(NamedTuple):
    """A part of a page. Each of its fields may be empty."""

    title: str
    text: str = ""
    table: Table | None = None
    dots: charts.Dots | None = None
    plots: Sequence[tuple[str, charts.Plot]] = ()
    details: Table | None = None
    remark: str = ""


def as_page(result: "Report | Result", title: str | None) -> str:
    """The page's HTML."""
    build: Any = _of_result if isinstance(result, pl.DataFrame) else _of_report
    heading, data, answer, sections = build(result)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        trim_blocks=True,
        auto_reload=False,
    )
    return environment.get_template("page.html").render(
        title=printable(title or heading),
        data=printable(data),
        answer=list(map(printable, answer)),
        sections=sections,
        notes=list(map(printable, result.notes)),
    )


def _of_report(report: "Report") -> tuple[str, str, list[str], list[Section]]:
    request, table = report._question, frame_of(report)
    overall = of_grouping(table, request.groupings[0])
    sound = [
        m
        for m in request.metrics
        if not any(is_meaningless(r, m) for r in overall.rows(named=True))
    ]
    ranking = report._ranking(sound)
    metric = next(
        iter(ranking.about.question.metrics if ranking is not None else sound or request.metrics)
    )
    models = (overall if ranking is None else ranking)["y_pred"].to_list()
    leader, drawn = models[0], models[: len(charts.COLOURS)]
    extent, diagnostics = report._diagnose(drawn, leader)
    worst = costliest(report, _WORST_SEGMENTS, None if ranking is None else leader)

    columns = [*request.metrics, "n", "n_missing"]
    all_metrics = as_table(overall.sort(pl.col("y_pred").cast(pl.Enum(models))), (), columns)
    if ranking is None:
        answer, sections = (
            answers.without_ranking(report, metric),
            [Section("Overall", table=all_metrics)],
        )
    else:
        answer = answers.who_leads(ranking)
        sections = [
            Section(
                "Leaderboard",
                f"On the {ranking['n'][0]:,} rows that all models predicted.",
                _leaderboard(ranking, metric),
            )
        ]
    if worst.height:
        text = (
            f"Excess is how much the total {report._shown_loss} would fall if the segment were as "
            "good as the model's average."
        )
        sections.append(
            Section("Costliest segments", printable(text), costliest_table(report, worst))
        )
    if ranking is not None:
        text = (
            ""
            if request.is_common or not overall["n_missing"].sum()
            else "Each model on its own complete rows."
        )
        sections.append(Section("All metrics", text, all_metrics))
    if diagnostics:
        sections += _calibration(diagnostics, leader, report._estimates.evidence.target)
    sections += [_grouping(table, each, metric, drawn, columns) for each in request.groupings[1:]]
    if len(models) > len(drawn):
        sections[0] = sections[0]._replace(
            remark=f"The charts show the first {len(drawn)} of {len(models)} models."
        )
    answer += answers.where_it_is_bad(report, worst)
    return (
        f"Prediction errors for {report._estimates.evidence.target}",
        report._estimates.evidence.caption(extent),
        answer,
        sections,
    )


def _leaderboard(ranking: "Result", metric: str) -> Table:
    def standing(row: dict[str, Any]) -> str:
        tied = {True: "tied", False: "behind", None: "untested"}[row["tied_with_best"]]
        return "–" if row["rank"] is None else "first" if row["rank"] == 1 else tied

    more = [name for name in ("skill", "win_rate") if name in ranking.columns]
    rows = [
        [
            cell(row, "y_pred"),
            Cell(standing(row)),
            cell(row, "value"),
            cell(row, "p_adjusted") if row["rank"] != 1 else Cell(""),
            *(cell(row, name) for name in more),
        ]
        for row in frame_of(ranking).filter(grouping="overall").rows(named=True)
    ]
    return Table(
        ["model", "standing", printable(metric), "p", *(name.replace("_", " ") for name in more)],
        rows,
        2,
    )


def _calibration(diagnostics: "Diagnostics", leader: str, target: str) -> list[Section]:
    fits, edges = diagnostics.fits, diagnostics.error_edges
    if not fits:
        return []
    means = {model: fit.calibration.get_columns() for model, fit in fits.items()}
    plots = [
        (
            "Mean actual by prediction",
            charts.plot(means, square=True, x_title="mean prediction", y_title="mean actual"),
        )
    ]
    if levels := {
        m: [list(f.quantiles), list(f.quantiles.values())] for m, f in fits.items() if f.quantiles
    }:
        plots.append(
            (
                "Quantiles",
                charts.plot(
                    levels,
                    square=True,
                    x_title="nominal level",
                    y_title="share of actuals at or below",
                ),
            )
        )
    shares = {
        model: [(edges[1:] + edges[:-1]) / 2, fit.errors * 100] for model, fit in fits.items()
    }
    errors = charts.plot(
        shares, x_title="predicted − actual", y_title="% of rows", guide="M50,0V100"
    )
    plots.append(("Errors", errors))
    text = (
        "On the dashed line, predictions are right on average. As in bias, a positive error is "
        "an over-prediction."
    )
    remark = "Drawn from a random sample of the rows." if diagnostics.is_sampled else ""
    labels = diagnostics.largest.columns[:-3]
    rows = [
        [
            *(Cell(printable(key_text(value))) for value in row[:-3]),
            *(Cell(number(value)) for value in row[-3:]),
        ]
        for row in diagnostics.largest.rows()
    ]
    largest_errors = Table(
        [*map(printable, [*labels, target]), "predicted", "error"], rows, len(labels)
    )
    return [
        Section("Calibration", text, plots=plots, remark=remark),
        Section(printable(f"Largest errors of {leader}"), table=largest_errors),
    ]


def _grouping(
    table: pl.DataFrame, grouping: "Grouping", metric: str, models: list[str], columns: list[str]
) -> Section:
    keys, title = grouping.keys, printable(f"{metric} by {', '.join(grouping.keys)}")
    details = grouping_table(table, grouping, columns, _MOST_SEGMENTS)
    rows = _drawable(of_grouping(table, grouping), metric, models)
    times = [
        key
        for key in keys
        if rows.schema[key] in (pl.Date, pl.Datetime)
        or (key == "horizon" and rows.schema[key].is_integer())
    ]
    if len(times) != 1 or len(keys) > 2 or not rows[times[0]].count():
        shown, remark = largest(rows, keys, _MOST_SEGMENTS)
        dots = charts.by_segment(shown, keys, metric, models, [f"{metric}_low", f"{metric}_high"])
        return Section(title, dots=dots, details=details._replace(remark=""), remark=remark)

    (time,), remarks, lines = times, [], "y_pred"
    rows = rows.drop_nulls(time).sort(pl.col("y_pred").cast(pl.Enum(models)), maintain_order=True)
    if (count := rows[time].n_unique()) > _MOST_TIMES:
        rows = rows.filter(pl.col(time).rank("dense", descending=True) <= _MOST_TIMES)
        remarks.append(f"Showing the last {_MOST_TIMES} of {count:,} times.")
    rows_of_first = rows.filter(y_pred=models[0])
    missing = rows_of_first.group_by(time, maintain_order=True).agg(pl.col("n", "n_missing").sum())
    thin = missing.filter(
        pl.col("n_missing") > _MANY_MISSING * (pl.col("n") + pl.col("n_missing"))
    )[time]
    if len(thin):
        remarks.append(
            f"Shaded: over {_MANY_MISSING:.0%} of the rows lack an actual or a prediction, so the "
            "value may mislead."
        )
    for lines in set(keys) - {time}:
        sizes = rows_of_first.group_by(lines, maintain_order=True).agg(pl.col("n").sum())
        kept = (
            sizes.sort("n", descending=True, maintain_order=True)
            .head(len(charts.COLOURS))
            .select(lines)
        )
        rows = kept.join(rows_of_first, on=lines, nulls_equal=True, maintain_order="left")
        rows = rows.drop(f"{metric}_low", f"{metric}_high", strict=False)
        title += printable(f", for {models[0]}")
        if sizes.height > kept.height:
            remarks.append(
                printable(
                    f"Showing the {kept.height} largest of {sizes.height:,} values of {lines}."
                )
            )
    plots = [("", charts.over_time(rows, time, lines, metric, thin))]
    return Section(title, plots=plots, details=details, remark=" ".join(remarks))


def _drawable(rows: pl.DataFrame, value: str, models: list[str]) -> pl.DataFrame:
    """The rows of `models`, without the values that mean nothing."""
    rows = rows.filter(pl.col("y_pred").is_in(models))
    marks = [name for name in rows.columns if is_meaningless({name: True}, value)]
    names = [
        name
        for name in (value, f"{value}_low", f"{value}_high", "low", "high")
        if name in rows.columns and marks
    ]
    return rows.with_columns(pl.when(~pl.col(marks[0])).then(name).alias(name) for name in names)


def _of_result(result: "Result") -> tuple[str, str, list[str], list[Section]]:
    about, tables = result.about, tables_of(result, _MOST_SEGMENTS)
    heading, answer = {
        "compare": (f"Models against {about.subject}", answers.against_baseline),
        "leaderboard": ("Leaderboard", answers.who_leads),
        "find": ("Where the model is bad", answers.what_was_found),
        "drift": ("What has changed", answers.what_changed),
    }[about.kind]
    sections = [Section(table.title, table=table) for table in tables]
    if about.kind == "drift" and (plots := _histories(result)):
        text = "The band is the usual range, and the last point the period that was judged."
        sections.insert(0, Section("Over time", text, plots=plots))
    elif about.kind in ("compare", "leaderboard"):
        value, frame = "difference" if about.kind == "compare" else "value", frame_of(result)
        models = frame["y_pred"].unique(maintain_order=True).to_list()[: len(charts.COLOURS)]
        for i, grouping in enumerate(about.groupings[1:], 1):
            rows, remark = largest(
                _drawable(of_grouping(frame, grouping), value, models),
                grouping.keys,
                _MOST_SEGMENTS,
            )
            dots = charts.by_segment(rows, grouping.keys, value, models, ["low", "high"])
            sections[i] = Section(
                tables[i].title, dots=dots, details=tables[i]._replace(remark=""), remark=remark
            )
    data = about.estimates.evidence.caption(about.estimates.extent)
    return f"{heading}: {about.estimates.evidence.target}", data, answer(result), sections


def _histories(result: "Result") -> list[tuple[str, charts.Plot]]:
    """The most surprising segments' values, period by period."""
    history, plots = result.about.subject, []
    periods = history.periods
    if not (periods.dtype.is_numeric() or periods.dtype in (pl.Date, pl.Datetime)):
        periods = pl.Series(range(1 - len(periods), 1))
    (name,) = result.about.question.metrics
    for row, values in zip(
        frame_of(result).head(_DRIFT_CHARTS).rows(named=True), history.values, strict=False
    ):
        if row["p_value"] is not None and not is_meaningless(row, "value"):
            columns = {f"{PRIVATE}time": periods, f"{PRIVATE}model": row["y_pred"], name: values}
            rows = pl.DataFrame(columns | {f"{name}_low": row["low"], f"{name}_high": row["high"]})
            drawn = charts.over_time(
                rows, f"{PRIVATE}time", f"{PRIVATE}model", name, periods.clear()
            )
            plots.append((full_label(row, result.about.groupings), drawn))
    return plots
