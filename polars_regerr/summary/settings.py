"""What a summary was made with, as it is stored and as it is compared before a merge."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, TypedDict

import polars as pl

from polars_regerr.evaluate.question import Question
from polars_regerr.io.origins import Origin
from polars_regerr.metrics.catalogue import find_metric
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.metric import Metric
from polars_regerr.options import as_list
from polars_regerr.request.predictions import Predictions
from polars_regerr.summary.recipes import Recipe, recipe_of, same_tree


class StoredMetric(TypedDict):
    """A metric of the catalogue with all of its own options."""

    metric: str
    options: dict[str, Any]


class Settings(TypedDict):
    """The JSON in a summary file's metadata, apart from its version."""

    y_true: str
    y_pred: list[str]
    sample_weight: str | None
    by: list[str]
    metrics: dict[str, StoredMetric]
    expressions: dict[str, str]
    recipes: dict[str, Recipe]
    parts: list[str]
    forecasts: dict[str, dict[str, Any]]
    rows: str
    per: list[str]
    sum_to: list[str]


_MUST_AGREE = (
    *("y_true", "y_pred", "sample_weight", "by", "metrics"),
    *("forecasts", "rows", "per", "sum_to"),
)


class Stored(NamedTuple):
    """A summary's content."""

    table: pl.DataFrame
    settings: Settings
    origin: Origin


def settings_of(
    question: Question, rows: Predictions, models: Mapping[str, Forecast], by: Sequence[str]
) -> Settings:
    """The settings of a new summary."""
    names: dict[str, str | None] = {"sample_weight": None}
    computed: dict[str, pl.Expr] = {}
    for role, columns in rows.written.items():
        for name, column in columns:
            is_plain = column.meta.eq(pl.col(name))
            name = name if is_plain or role == "keys" else f"{name} ({role})"
            names[role] = name
            is_part_of_forecast = (
                role == "y_pred" and column.meta.is_column() and not _is_point(rows, name)
            )
            # A literal key, such as the day of a daily run, rightly differs between summaries.
            if not is_plain and column.meta.root_names() and not is_part_of_forecast:
                computed[name] = pl.struct(computed[name], column) if name in computed else column
    return {
        "y_true": str(names["y_true"]),
        "y_pred": list(models),
        "sample_weight": names["sample_weight"],
        "by": list(by),
        "metrics": {name: stored_metric(name, metric) for name, metric in question.metrics.items()},
        "expressions": {name: str(column) for name, column in computed.items()},
        "recipes": {
            name: recipe_of(column, is_key=name in by) for name, column in computed.items()
        },
        "parts": [os.urandom(8).hex()],
        "forecasts": {
            name: {"levels": list(forecast.levels), "samples": bool(forecast.sample_columns)}
            for name, forecast in models.items()
            if not forecast.is_plain
        },
        "rows": "common" if question.is_common else "own",
        "per": list(question.per),
        "sum_to": [name for name, _ in rows.written["sum_to"]],
    }


def _is_point(rows: Predictions, name: str) -> bool:
    model = rows.models.get(name.removesuffix(" (y_pred)"))
    return model is not None and model.forecast.is_plain


def metrics_of(settings: Settings) -> dict[str, Metric]:
    """The metrics that the settings describe."""
    return {
        name: Metric(partial(find_metric(stored["metric"]), **stored["options"]))
        for name, stored in settings["metrics"].items()
    }


def merged_settings(all_settings: Sequence[Settings]) -> Settings:
    """The settings of a merge. Raises unless all measure the same thing, on other rows."""
    merged, *others = all_settings
    for other in others:
        _check_alike(merged, other)
        merged = {**merged, "recipes": other["recipes"] | merged["recipes"]}
    parts = [part for settings in all_settings for part in settings["parts"]]
    if len(set(parts)) < len(parts):
        raise ValueError(
            "one of these summaries is given twice or is already part of another, so its rows "
            "would count twice; merge either a total or its parts"
        )
    return {**merged, "parts": parts}


def _check_alike(first: Settings, other: Settings) -> None:
    def differ(setting: str, ours: object, theirs: object) -> ValueError:
        return ValueError(
            f"cannot merge summaries that differ in {setting}: {ours!r} and {theirs!r}"
        )

    for setting in _MUST_AGREE:
        ours, theirs = dict(first)[setting], dict(other)[setting]
        # The order of names is free.
        if ours != theirs and not (isinstance(ours, list) and set(ours) == set(as_list(theirs))):
            raise differ(setting, ours, theirs)
    for name in first["expressions"] | other["expressions"]:
        texts = first["expressions"].get(name), other["expressions"].get(name)
        our_recipe, their_recipe = first["recipes"].get(name), other["recipes"].get(name)
        if not (our_recipe and their_recipe):
            if texts[0] != texts[1]:  # Version 1 stored only the text.
                raise differ("expressions", *texts)
        elif not same_tree(our_recipe["tree"], their_recipe["tree"]):
            if name == "horizon":
                raise ValueError(
                    "cannot merge summaries whose horizons count in different steps, as each took "
                    "its step from its own rows; store the horizon as a column"
                )
            raise differ(f"expressions, or in their arguments, for {name!r}", *texts)
        elif our_recipe["cut_from"] != their_recipe["cut_from"]:
            raise cut_differently(name)


def cut_differently(key: str) -> ValueError:
    """The error for bins that mean something else in each summary."""
    return ValueError(
        f"cannot merge summaries whose key {key!r} was cut from different data, so that its bins "
        "differ; bin with fixed edges"
    )


def stored_metric(name: str, metric: Metric) -> StoredMetric:
    """A metric as plain values, with its defaults spelled out so that they can change."""
    if metric.is_custom:
        raise ValueError(
            f"cannot summarize {name!r}: a summary stores its metrics by name, so each must be "
            "one of this library's or a functools.partial of one"
        )
    options = {k: _plain(name, v) for k, v in metric.options.items() if v is not None}
    return {"metric": metric.name, "options": options}


def _plain(metric: str, option: object) -> object:
    if isinstance(option, pl.Expr) and option.meta.is_column():
        return option.meta.output_name()
    if isinstance(option, Iterable) and not isinstance(option, str):
        return [_plain(metric, each) for each in option]
    if isinstance(option, str | bool):
        return option
    if isinstance(option, Real):
        return int(option) if isinstance(option, Integral) else float(option)
    raise ValueError(f"cannot summarize {metric!r}: give its option {option} as a column's name")
