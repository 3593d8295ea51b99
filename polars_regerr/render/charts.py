"""Charts as coordinates in percent, which the page's template draws at any width."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_regerr.naming import key_text
from polars_regerr.render.tables import segment_label

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")

_TICKS = 4
_MARGIN = 0.04
_MOST_DOTS = 30


class Axis(NamedTuple):
    """A range of values, with its labelled ticks in percent."""

    low: float
    high: float
    ticks: list[tuple[float, str]]

    @classmethod
    def over(cls, *values: Iterable[Any]) -> Axis:
        """An axis around some numbers, with round ticks."""
        finite = [v for each in values for v in each if _is_finite(v)] or [0.0]
        low, high = min(finite), max(finite)
        margin = (high - low) * _MARGIN if high - low > 1e-12 * abs(low) else abs(low) / 10 or 1.0
        axis = cls(low - margin, high + margin, [])
        rough = (axis.high - axis.low) / _TICKS
        power = 10 ** math.floor(math.log10(rough))
        steps = (power * factor for factor in (1, 2, 5, 10))
        step = min(steps, key=lambda step: abs(math.log(step / rough)))
        first, last = math.ceil(axis.low / step), math.floor(axis.high / step)
        ticks = (i * step for i in range(first, last + 1))
        return axis._replace(ticks=[(axis.at(tick), _tick_text(tick, step)) for tick in ticks])

    def at(self, value: float) -> float:
        """Where a value lies, in percent."""
        return round(float((value - self.low) / (self.high - self.low) * 100), 2)


class Line(NamedTuple):
    """One series of a plot, as SVG paths in a square of 100."""

    colour: str
    path: str
    band: str = ""
    dots: Sequence[tuple[float, float]] = ()


class Plot(NamedTuple):
    """Lines between two axes."""

    x: Axis
    y: Axis
    lines: list[Line]
    legend: list[tuple[str, str]]
    x_title: str = ""
    y_title: str = ""
    guide: str = ""
    """A dashed path, such as that of perfect predictions."""
    marked: Sequence[tuple[float, float]] = ()
    """The start and width of shaded spans."""


class Dots(NamedTuple):
    """For each segment, a dot per model with its interval."""

    x: Axis
    segments: list[tuple[str, list[dict[str, Any]]]]
    legend: list[tuple[str, str]]


def plot(
    series: Mapping[str, Sequence[Any]], *, square: bool = False, x: Axis | None = None, **more: Any
) -> Plot:
    """A line for each name, from its x and y values and perhaps the ends of a band."""
    xs, ys = [s[0] for s in series.values()], [y for s in series.values() for y in s[1:]]
    x = Axis.over(*xs, *ys) if square else x or Axis.over(*xs)
    y = x if square else Axis.over(*ys)
    legend = _legend(series)
    lines = [_line(x, y, colour, *series[name]) for name, colour in legend]
    return Plot(x, y, lines, legend, guide="M0,100L100,0" if square else "")._replace(**more)


def over_time(rows: pl.DataFrame, time: str, lines: str, value: str, thin: pl.Series) -> Plot:
    """A line for each value of the column `lines`, with the times in `thin` shaded."""
    steps = rows[time].unique().sort()
    ticks = steps.to_physical().cast(pl.Float64)
    x = Axis.over(ticks)
    if isinstance(steps.first(), date):
        shown = dict.fromkeys(np.linspace(0, len(steps) - 1, 3).astype(int).tolist())
        x = x._replace(ticks=[(x.at(ticks[i]), key_text(steps[i])[:16]) for i in shown])
    ends = [f"{value}_{end}" for end in ("low", "high") if f"{value}_{end}" in rows.columns]
    series = {
        key_text(name): each.sort(time)
        .select(pl.col(time).to_physical(), value, *ends)
        .get_columns()
        for (name,), each in rows.group_by(lines, maintain_order=True)
    }
    width = max(x.at(x.low + min(ticks.diff().drop_nulls(), default=x.high - x.low)), 0.6)
    marked = [(x.at(tick) - width / 2, width) for tick in thin.to_physical()]
    return plot(series, x=x, marked=marked, y_title=value)


def by_segment(
    rows: pl.DataFrame, keys: Sequence[str], value: str, models: Sequence[str], ends: Sequence[str]
) -> Dots:
    """A dot per segment and model, with the interval in the columns `ends`, if they are there."""
    names = [value, *(end for end in ends if end in rows.columns)]
    x, legend = Axis.over(*rows.select(names)), _legend(models)
    segments: dict[tuple[Any, ...], tuple[str, list[dict[str, Any]]]] = {}
    for row in rows.iter_rows(named=True):
        segment = tuple(repr(row[key]) for key in keys)
        _, dots = segments.setdefault(segment, (segment_label(row, keys), []))
        at, *band = (x.at(row[name]) if _is_finite(row[name]) else None for name in names)
        if at is not None:
            position, band = models.index(row["y_pred"]), [] if None in band else band
            dots.append({"x": at, "band": band, "row": position, "colour": COLOURS[position]})
    return Dots(x, list(segments.values()), legend)


def _tick_text(tick: float, step: float) -> str:
    for size, suffix in ((1e12, None), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if step >= size and tick:
            return f"{tick / size:,.0f}{suffix}" if suffix else f"{tick:.3g}"
    return f"{tick:,.12g}"


def _legend(names: Iterable[str]) -> list[tuple[str, str]]:
    return list(zip(names, COLOURS, strict=False))


def _is_finite(value: float | None) -> bool:
    return value is not None and abs(value) < 1e300


def _line(x: Axis, y: Axis, colour: str, *columns: Sequence[Any]) -> Line:
    def runs(*used: Sequence[Any]) -> list[list[list[float]]]:
        """The stretches without a missing value, as coordinates."""
        found: list[list[list[float]]] = [[]]
        for at, *values in zip(*used, strict=True):
            if all(map(_is_finite, values)):
                found[-1].append([x.at(at), *(round(100 - y.at(value), 2) for value in values)])
            elif found[-1]:
                found.append([])
        return [run for run in found if run]

    def path(points: Iterable[Sequence[float]]) -> str:
        return "M" + "L".join(f"{a},{b}" for a, b in points)

    stretches = runs(*columns[:2])
    bands = runs(columns[0], *columns[2:]) if len(columns) > 2 else []
    outlines = ([*((a, b) for a, b, _ in run), *((a, c) for a, _, c in run[::-1])] for run in bands)
    is_short = len(columns[0]) <= _MOST_DOTS
    dots = [(a, b) for run in stretches for a, b in run if is_short or len(run) == 1]
    band = "".join(path(outline) + "Z" for outline in outlines)
    return Line(colour, "".join(map(path, stretches)), band, dots)
