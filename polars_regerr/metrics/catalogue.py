"""The aggregates by name, with each one's range and direction."""

import inspect
from collections.abc import Callable
from functools import cache
from math import inf
from typing import Literal, NamedTuple

import polars as pl

from polars_regerr.metrics.aggregates import DEFAULTS, MetricOptions
from polars_regerr.options import spell_out_options

MetricFunction = Callable[..., pl.Expr]


class Traits(NamedTuple):
    """The values that a metric can take, which of them are good, and what it reads."""

    lowest: float = -inf
    highest: float = inf
    best: Literal["low", "high", "zero", "level"] | None = None
    """With "level", the best value is the option of that name. None is for custom metrics."""
    reads: Literal["point", "forecast"] = "point"
    row_options: tuple[str, ...] = ()
    """The options that name a column which all models share."""
    model_options: tuple[str, ...] = ()
    """The options that name one more column of the model."""
    null_when: str = "the metric gave null"


LOSS = Traits(lowest=0.0, best="low")
SCORE = Traits(highest=1.0, best="high", null_when="too few rows")

CATALOGUE: dict[str, MetricFunction] = {}
TRAITS: dict[MetricFunction, Traits] = {}

# Each of these is described once, for all functions that have a parameter of that name.
_PARAMETER_DOCS = {
    "y_pred": """A name, a list of names, an expression, a selector or a number; `y_pred` may be a
    `Forecast`. Several columns pair up by position, and a single one goes with all others.""",
    "power": """The Tweedie power k: 0 is the squared error, 1 Poisson and 2 Gamma. It cannot lie
    between 0 and 1. Any other than 0 needs ŷ > 0; from 1 on, y ≥ 0; from 2 on, y > 0.""",
    "strict": "A value outside the domain is an error; with False, its group or row is NaN.",
    "force_finite": "For a constant y, give 1 if the loss is 0 and else 0; if False, NaN and −inf.",
    "alphas": "The levels to use; by default all.",
}
_OPTION_DOCS = {
    "sample_weight": "Row weights. A row of weight 0 is absent; a negative weight is an error.",
    "window": "`Rolling` or `Cumulative`, for a value on every row instead of one per group.",
    "multioutput": """``"raw_values"`` gives a column per output. ``"uniform_average"`` or a
    sequence of weights averages them into one.""",
}
_PARAMETERS = "Parameters\n----------\n"
_EXAMPLES = "Examples\n--------\n"


def metric[M: MetricFunction](traits: Traits) -> Callable[[M], M]:
    """Enter an aggregate in the catalogue, and spell out the options it shares."""

    def register(function: M) -> M:
        CATALOGUE[function.__name__] = function
        TRAITS[function] = traits
        spell_out_options(documented(function), MetricOptions, _OPTION_DOCS, DEFAULTS)
        return function

    return register


def documented[M: MetricFunction](function: M) -> M:
    """Describe the usual parameters in a function's docstring."""
    doc = inspect.cleandoc(function.__doc__ or "")
    names = {n: "y_true, y_pred" if n == "y_pred" else n for n in function.__annotations__}
    usual = "".join(
        f"{names[n]}\n    {text}\n" for n, text in _PARAMETER_DOCS.items() if n in names
    )
    if _PARAMETERS not in doc:
        doc = doc.replace(_EXAMPLES, f"{_PARAMETERS}\n{_EXAMPLES}")
    function.__doc__ = doc.replace(_PARAMETERS, _PARAMETERS + usual)
    return function


def find_metric(name: str) -> MetricFunction:
    """The aggregate called `name`."""
    if name not in CATALOGUE:
        raise ValueError(f"unknown metric {name!r}; the metrics are {', '.join(sorted(CATALOGUE))}")
    return CATALOGUE[name]


@cache
def own_options(function: MetricFunction) -> dict[str, object]:
    """The defaults of the options that an aggregate doesn't share with all others."""
    parameters = list(inspect.signature(function).parameters.values())[2:]
    return {p.name: p.default for p in parameters if p.name not in DEFAULTS}
