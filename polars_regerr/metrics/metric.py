"""A metric with its options and its traits, as one object."""

import inspect
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import Any

from polars_regerr.metrics.catalogue import TRAITS, MetricFunction, Traits, find_metric, own_options
from polars_regerr.metrics.quantiles import USUAL_LEVEL
from polars_regerr.options import Column, as_list

MetricLike = str | MetricFunction
"""A metric as a caller gives it: a name, a `partial` of one of ours, or any other callable."""

_PLAIN_MAPE = {"zeros": "epsilon", "epsilon": sys.float_info.epsilon}


class Metric:
    """What an analysis knows of a metric. Of a custom one, that is only what it takes."""

    def __init__(self, given: MetricLike, traits: Traits | None = None) -> None:
        self.function = find_metric(given) if isinstance(given, str) else given
        plain = self.function
        self.bound: Mapping[str, Any] = {}
        """The keywords that a `partial` has set."""
        if isinstance(given, partial) and not given.args:
            plain, self.bound = given.func, given.keywords
        self.name: str = getattr(plain, "__name__", "")
        self.is_custom = traits is None and plain not in TRAITS
        self.traits = traits or TRAITS.get(plain, Traits())
        defaults = own_options(plain) if plain in TRAITS else {}
        self.options = {name: self.bound.get(name, default) for name, default in defaults.items()}
        """Its own options, given or by default."""

    def takes(self, option: str) -> bool:
        """Whether it accepts a keyword."""
        if not self.is_custom:
            return True
        parameters = inspect.signature(self.function).parameters
        return option in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    @cached_property
    def row_columns(self) -> dict[str, list[Column]]:
        """By option, the columns that all models share, such as `scale`."""
        return self._columns_in(self.traits.row_options)

    @cached_property
    def model_columns(self) -> dict[str, list[Column]]:
        """By option, the columns of which each model has one, such as `upper`."""
        return self._columns_in(self.traits.model_options)

    @property
    def reads_forecast(self) -> bool:
        """Whether it takes a model's quantiles or samples, where it has any."""
        return self.traits.reads == "forecast" and not self.model_columns

    @property
    def divides_by_zero(self) -> bool:
        """Whether it is a MAPE that divides zero actuals by next to nothing."""
        return self.name == "mape" and self.options == _PLAIN_MAPE

    @property
    def nominal_level(self) -> float | None:
        """The best value of a coverage, if it is known."""
        if self.traits.best != "level":
            return None
        return self.options["level"] or (USUAL_LEVEL if self.reads_forecast else None)

    @property
    def can_rank(self) -> bool:
        """Whether it is known which of its values are good."""
        return self.traits.best in ("low", "high", "zero") or self.nominal_level is not None

    def _columns_in(self, options: Iterable[str]) -> dict[str, list[Column]]:
        named = {o: [c for c in as_list(self.options[o]) if isinstance(c, Column)] for o in options}
        return {option: columns for option, columns in named.items() if columns}
