"""The command's spellings of metrics, and of the options that the library's messages name."""

import inspect
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from polars_regerr.metrics.catalogue import Metric, find_metric, own_options

_FLAGS = {"format": "input-format", "sample_weight": "weight", "y_true": "true", "y_pred": "pred"}
_OPTIONS = (
    "decimal|date_format|encoding|separator|sheet|format|labels|model|on|rows|per|sum_to|where|ci|"
    "cluster|at|best|sample_weight"
)
_VALUE = r"""(?:'([^']*)'|"([^"]*)"|([\d.]*\d))?"""
_PHRASES = {
    r'zeros="skip"': "--metric mape:zeros=skip",
    r"(\w+)( needs [^;]*; )strict=False": r"\1\2--metric \1:strict=false",
    r"^(\w+)( needs its scale.* as )scale=": r"\1\2--metric \1:scale=COLUMN",
    r"\balphas=": "METRIC:alphas=0.1/0.5/0.9",
    r"\blevel=": "METRIC:level=0.8",
    r"rg\.Forecast": "--quantiles or --samples",
    r"(rg\.)?with_scales": "--history",
    r"pl\.col\('(.*?)'\)\.alias\('(.*?)'\)": r'--by "\1 as \2"',
    r"\.alias\(\)": "rename",
    rf"(?<![\w:=/-])({_OPTIONS})={_VALUE}(?=[\s;,.]|$)": lambda found: " ".join(
        filter(None, [_flag(found[1]), *found.groups()[1:]])
    ),
    r"(?<!')\b(y_true|y_pred|sample_weight|sum_to)\b": lambda found: _flag(found[1]),
    r"^(ci|seed|lookback|depth|k|min_rows|baseline|period)\b": lambda found: _flag(found[1]),
}


def with_flags(message: str) -> str:
    """A message of the library, naming flags in place of Python's arguments."""
    for pattern, replacement in _PHRASES.items():
        message = re.sub(pattern, replacement, message)  # type: ignore[call-overload]
    return message


def parse_metrics(texts: Sequence[str]) -> dict[str, Metric]:
    """``mae`` or ``pinball:alpha=0.9``. A metric given twice is named with its options."""
    # A comma starts another metric, unless an option follows it.
    specs = list(
        dict.fromkeys(s.strip() for text in texts for s in re.split(r",(?![^,:]*=)", text))
    )
    names = [spec.partition(":")[0] for spec in specs]
    return {
        (name if names.count(name) == 1 else spec): _parse_metric(spec)
        for name, spec in zip(names, specs, strict=True)
    }


def _flag(argument: str) -> str:
    return "--" + _FLAGS.get(argument, argument).replace("_", "-")


def _parse_metric(spec: str) -> Metric:
    name, _, listed = spec.partition(":")
    metric = find_metric(name)
    known, options = own_options(metric), {}
    for pair in filter(None, listed.split(",")):
        option, has_value, value = (part.strip() for part in pair.partition("="))
        if option not in known or not has_value:
            allowed = ", ".join(f"{option}=..." for option in known) or "no options"
            raise ValueError(f"{name} takes {allowed}; got {pair!r}")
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
