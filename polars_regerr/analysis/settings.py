"""What a summary was made with, as it is stored and as it is compared before a merge."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any, TypedDict

import polars as pl

from polars_regerr.analysis.inputs import Groupings, Inputs
from polars_regerr.metrics.catalogue import (
    CATALOGUE,
    Metric,
    find_metric,
    own_options,
    split_options,
)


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


def settings_of(inputs: Inputs, grain: Groupings, metrics: Mapping[str, Metric]) -> Settings:
    """The settings of a new summary."""
    # A literal key, such as the day of a daily run, rightly differs between summaries.
    derived = [key.alias(name) for name, key in grain.keys.items() if not key.meta.is_column()]
    expressions = {
        name: str(expression.meta.undo_aliases())
        for expression in inputs.computed + derived
        if expression.meta.root_names()
        for name in inputs.frame.select(expression).collect_schema()
    }
    return {
        "y_true": inputs.true.meta.output_name(),
        "y_pred": list(inputs.models),
        "sample_weight": None if inputs.weight is None else inputs.weight.meta.output_name(),
        "by": list(grain.keys),
        "metrics": {name: stored_metric(name, metric) for name, metric in metrics.items()},
        "expressions": expressions,
    }


def metrics_of(settings: Settings) -> dict[str, Metric]:
    """The callables that the settings describe."""
    return {
        name: partial(find_metric(stored["metric"]), **stored["options"])
        for name, stored in settings["metrics"].items()
    }


def check_alike(first: Settings, other: Settings) -> None:
    """Raise unless two summaries measure the same thing; the order of names is free."""
    theirs: Mapping[str, Any] = other
    for setting, ours in first.items():
        reordered = isinstance(ours, list) and set(ours) == set(theirs[setting])
        if ours != theirs[setting] and not reordered:
            raise ValueError(
                f"cannot merge summaries that differ in {setting}: {ours!r} and {theirs[setting]!r}"
            )


def stored_metric(name: str, metric: Metric) -> StoredMetric:
    """A callable as plain values, with its defaults spelled out so that they can change."""
    function, given = split_options(metric)
    if function not in CATALOGUE.values():
        raise ValueError(
            f"cannot summarize {name!r}: a summary stores its metrics by name, so each must be "
            "one of this library's or a functools.partial of one"
        )
    options = {name: given.get(name, default) for name, default in own_options(function).items()}
    return {
        "metric": function.__name__,
        "options": {k: _plain(name, v) for k, v in options.items()},
    }


def _plain(metric: str, option: object) -> object:
    if isinstance(option, pl.Expr) and option.meta.is_column():
        return option.meta.output_name()
    if isinstance(option, str | bool):
        return option
    if isinstance(option, Real):
        return int(option) if isinstance(option, Integral) else float(option)
    raise ValueError(f"cannot summarize {metric!r}: give its option {option} as a column's name")
