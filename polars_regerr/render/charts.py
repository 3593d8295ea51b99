"""Charts as inline SVG, which needs no script to show."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import polars as pl
import vl_convert

from polars_regerr.render.bins import Binned
from polars_regerr.render.view import printable, segment_label

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")

_SQUARE = 250


def by_segment(
    rows: pl.DataFrame, keys: Sequence[str], metric: str, models: list[str], width: int
) -> str:
    """A dot per segment and model, with its interval."""
    labels = [segment_label(row, keys) for row in rows.iter_rows(named=True)]
    data = _values(rows, metric, models).with_columns(segment=pl.Series(labels, dtype=pl.String))
    base = alt.Chart(_inline(data)).encode(
        y=alt.Y(
            "segment:N",
            sort=None,
            scale=alt.Scale(paddingInner=0, paddingOuter=0),
            title=None,
            axis=alt.Axis(
                labelLimit=width // 2,
                ticks=False,
                domain=False,
                labelPadding=8,
                grid=True,
                tickBand="extent",
            ),
        ),
        yOffset=alt.YOffset("model:N", scale=alt.Scale(paddingOuter=0.6)),
        color=_colour(models),
    )
    x = alt.X("value:Q", title=printable(metric), scale=alt.Scale(zero=False), axis=_numbers(data))
    dots = base.mark_circle(size=45, opacity=1).encode(x=x)
    bars = base.mark_rule(strokeWidth=1.5).encode(x="low:Q", x2="high:Q")
    height = len(set(labels)) * (14 + 6 * len(models))
    return _svg((dots + bars).properties(width=width, height=max(height, 30)))


def over_time(rows: pl.DataFrame, key: str, metric: str, models: list[str], width: int) -> str:
    """A line per model, with its interval as a band."""
    time = rows[key].cast(pl.Datetime("ms")) if rows[key].dtype == pl.Date else rows[key]
    # Drawn as UTC, the clock time reads as it does in the data.
    data = _values(rows, metric, models).with_columns(
        time=time.dt.replace_time_zone(None).dt.epoch("ms")
    )
    x = alt.X(
        "time:T", title=None, scale=alt.Scale(type="utc"), axis=alt.Axis(tickCount=width // 80)
    )
    base = alt.Chart(_inline(data)).encode(x=x, color=_colour(models))
    y = alt.Y("value:Q", title=printable(metric), scale=alt.Scale(zero=False), axis=_numbers(data))
    line = base.mark_line(strokeWidth=1.5, point=rows[key].n_unique() < 20).encode(y=y)
    band = base.mark_area(opacity=0.15).encode(y="low:Q", y2="high:Q")
    return _svg((line + band).properties(width=width, height=230))


def predicted_against_actual(binned: Binned) -> str:
    """Row counts on a grid, with the line of perfect predictions."""
    ends = [binned.axis.low, binned.axis.high]
    scale = alt.Scale(domain=ends, nice=False, zero=False)
    shade = alt.Color("rows:Q", scale=alt.Scale(type="log", scheme="blues"), legend=None)
    cells = (
        alt.Chart(_inline(binned.grid))
        .mark_rect(aria=False)
        .encode(
            x=alt.X("actual:Q", scale=scale, title="actual"),
            x2="actual_end:Q",
            y=alt.Y("predicted:Q", scale=scale, title="predicted"),
            y2="predicted_end:Q",
            color=shade,
        )
    )
    perfect = alt.Chart(_inline(pl.DataFrame({"actual": ends, "predicted": ends})))
    line = perfect.mark_line(color="#333", strokeWidth=1, strokeDash=[4, 3])
    chart = cells + line.encode(x="actual:Q", y="predicted:Q")
    return _svg(chart.properties(width=_SQUARE, height=_SQUARE))


def residuals(binned: Binned, colour: str) -> str:
    """The histogram of actual − predicted."""
    scale = alt.Scale(
        domain=[binned.residual_axis.low, binned.residual_axis.high], nice=False, zero=False
    )
    bars = (
        alt.Chart(_inline(binned.residuals))
        .mark_rect(color=colour, aria=False)
        .encode(
            x=alt.X("residual:Q", scale=scale, title="actual − predicted"),
            x2="residual_end:Q",
            y=alt.Y("rows:Q", axis=alt.Axis(labelExpr="format(datum.value, '~s')", tickMinStep=1)),
            y2=alt.datum(0),
        )
    )
    return _svg(bars.properties(width=_SQUARE, height=120))


def _values(rows: pl.DataFrame, metric: str, models: list[str]) -> pl.DataFrame:
    """Under fixed names, since Vega reads dots and brackets in a user's as paths."""

    def finite(name: str) -> pl.Expr:
        if name not in rows.columns:
            return pl.lit(None, pl.Float64)
        return pl.when(pl.col(name).is_finite()).then(pl.col(name))

    return rows.select(
        model=pl.col("y_pred").replace_strict(models, range(len(models))),
        value=finite(metric),
        low=finite(f"{metric}_low"),
        high=finite(f"{metric}_high"),
    )


def _numbers(data: pl.DataFrame) -> alt.Axis:
    is_huge = (data["value"].abs() >= 1e7).any()
    return alt.Axis(format=".1e" if is_huge else alt.Undefined)


def _colour(models: list[str]) -> alt.Color:
    scale = alt.Scale(domain=list(range(len(models))), range=list(COLOURS))
    return alt.Color("model:N", scale=scale, legend=None)


def _inline(data: pl.DataFrame) -> dict[str, Any]:
    return {"values": data.to_dicts()}


def _svg(chart: Any) -> str:
    styled = chart.configure(background="transparent", font="sans-serif", aria=False)
    styled = styled.configure_view(stroke=None).configure_axis(
        labelFontSize=12,
        titleFontSize=12,
        titleFontWeight="normal",
        gridColor="#e8ebee",
        tickCount=5,
    )
    return vl_convert.vegalite_to_svg(styled.to_dict(validate=False), allowed_base_urls=[])
