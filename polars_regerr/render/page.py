"""A report as one self-contained HTML page."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_regerr.options import needs_extra
from polars_regerr.render.bins import bin_rows
from polars_regerr.render.view import View, as_table, largest, of_grouping, printable, worst_table

with needs_extra("html", "an HTML report"):
    import jinja2

    from polars_regerr.render import charts

_MOST_SEGMENTS = 20
_MOST_TIMES = 800
_WORST_SEGMENTS = 10
# Text in a scaled SVG gets too small on a phone, so each chart is drawn at both widths.
_WIDTHS = {"wide": 850, "narrow": 230}


def as_page(view: View, title: str) -> str:
    """The page's HTML."""
    overall = of_grouping(view.table, ())
    models = overall["y_pred"].to_list()
    drawn = models[: len(charts.COLOURS)]
    columns = [*view.metrics, "n", "n_missing"]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        title=title,
        notes=view.notes,
        overall=as_table(overall, (), columns),
        best=_best_cells(overall, view),
        worst=worst_table(view, _WORST_SEGMENTS),
        loss=view.loss,
        legend=list(zip(map(printable, drawn), charts.COLOURS, strict=False)),
        model_count=len(models),
        groupings=[_grouping(view, keys, drawn, columns) for keys in view.groupings if keys],
        fits=_fits(view, drawn),
    )


def _best_cells(overall: pl.DataFrame, view: View) -> set[tuple[int, int]]:
    """The row and column of each metric's best model."""
    cells = set()
    for column, (name, traits) in enumerate(view.metrics.items(), 1):
        values = overall[name].fill_nan(None)
        if overall.height > 1 and traits.best != "target" and values.count():
            best = values.min() if traits.best == "low" else values.max()
            cells |= {(row, column) for row in (values == best).arg_true()}
    return cells


def _grouping(
    view: View, keys: Sequence[str], models: list[str], columns: list[str]
) -> dict[str, Any]:
    rows = of_grouping(view.table, keys).filter(pl.col("y_pred").is_in(models))
    metric = next(iter(view.metrics))
    shown, remark = largest(rows, keys, _MOST_SEGMENTS)
    section: dict[str, Any] = {
        "title": f"{metric} by {', '.join(keys)}",
        "table": as_table(shown, keys, columns),
    }
    if len(keys) == 1 and rows.schema[keys[0]] in (pl.Date, pl.Datetime):
        timed = rows.drop_nulls(keys)
        times = timed.height // len(models)
        timed = timed.tail(_MOST_TIMES * len(models))
        drawn = {
            size: charts.over_time(timed, keys[0], metric, models, w) for size, w in _WIDTHS.items()
        }
        cut = f"Showing the last {_MOST_TIMES} of {times:,} times." if times > _MOST_TIMES else None
        return section | {"charts": drawn, "remark": cut, "table_remark": remark}
    drawn = {size: charts.by_segment(shown, keys, metric, models, w) for size, w in _WIDTHS.items()}
    return section | {"charts": drawn, "remark": remark}


def _fits(view: View, models: list[str]) -> list[dict[str, Any]]:
    if view.rows is None:
        return []
    counts = dict(of_grouping(view.table, ()).select("y_pred", "n").iter_rows())
    return [
        {
            "model": printable(model),
            "grid": charts.predicted_against_actual(binned),
            "residuals": charts.residuals(binned, colour),
            "outside": counts[model] - binned.grid["rows"].sum(),
        }
        for (model, binned), colour in zip(
            bin_rows(view.rows, models).items(), charts.COLOURS, strict=False
        )
    ]
