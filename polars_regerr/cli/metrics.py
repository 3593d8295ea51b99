"""Metrics as the command spells them."""

import inspect
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from polars_regerr.metrics.catalogue import MetricFunction, find_metric, own_options


def parse_metrics(texts: Sequence[str]) -> dict[str, MetricFunction]:
    """``mae`` or ``pinball:alpha=0.9``. A metric given twice is named with its options."""
    # A comma starts another metric, unless an option follows it.
    parts = (part for text in texts for part in re.split(r",(?![^,:]*=)", text))
    specs = list(dict.fromkeys(map(str.strip, parts)))
    names = [spec.partition(":")[0] for spec in specs]
    return {
        (name if names.count(name) == 1 else spec): _parse_metric(spec)
        for name, spec in zip(names, specs, strict=True)
    }


def _parse_metric(spec: str) -> MetricFunction:
    name, _, listed = spec.partition(":")
    metric = find_metric(name)
    known, options = own_options(metric), {}
    for pair in filter(None, listed.split(",")):
        option, has_value, value = (part.strip() for part in pair.partition("="))
        if option not in known or not has_value:
            allowed = ", ".join(f"{option}=..." for option in known) or "no options"
            raise ValueError(f"{name} takes {allowed}; got {pair!r}")
        if option in options:
            raise ValueError(f"{spec!r} sets {option} twice; for two metrics, write {name} twice")
        values = list(map(_value, value.split("/") if option in ("alphas", "upper") else [value]))
        options[option] = values if len(values) > 1 else values[0]
    for option, default in known.items():
        if default is inspect.Parameter.empty and option not in options:
            raise ValueError(
                f"{name} needs its option {option}, as in --metric {name}:{option}=..."
            )
    return partial(metric, **options)


def _value(text: str) -> object:
    with suppress(ValueError):
        return json.loads(text.lower())
    return text
