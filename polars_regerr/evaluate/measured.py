"""Values, totals and standard errors from the state of some segments."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import polars as pl

from polars_regerr.evaluate.measures import Recorded, Slot
from polars_regerr.inference.influence import Gradient, combined, gradient_of
from polars_regerr.inference.intervals import StandardErrors, standard_errors
from polars_regerr.inference.sampling import Sampling
from polars_regerr.state.groups import Array
from polars_regerr.state.segments import Segments
from polars_regerr.state.terms import Median

_ENDS: tuple[Literal["low", "high"], ...] = ("low", "high")


class Measured:
    """Some measures in each segment. `noun` says whether its rows or its units were reduced."""

    def __init__(self, recorded: Recorded, segments: Segments, noun: str) -> None:
        self.recorded, self.segments, self._noun = recorded, segments, noun
        self.state = segments.state
        self._values: dict[Slot, pl.Series] = {}
        self._gradients: dict[Slot, Gradient] = {}

    def value(self, slot: Slot) -> pl.Series:
        """A measure in each segment."""
        if slot not in self._values:
            self._values[slot] = self.recorded.value(slot, self.state)
        return self._values[slot]

    def used(self, slot: Slot) -> Array:
        """How many rows or units a measure used in each segment; NaN if that isn't known."""
        if statistic := self.recorded.statistics.get(slot):
            return self.state.columns[statistic.rows.name]
        return np.full(self.state.size, np.nan)

    def is_one_mean(self, slot: Slot) -> bool:
        """Whether a measure has `totals`."""
        return slot in self.recorded.statistics and self.recorded.statistics[slot].is_one_mean

    def totals(self, slot: Slot) -> tuple[pl.Series, pl.Series]:
        """In each segment, the weighted sum of a measure's loss, and the weight of its rows."""
        ((loss, weight),) = self.recorded.statistics[slot].averages
        return pl.Series(self.state.columns[loss.name]), pl.Series(self.state.columns[weight.name])

    def errors(self, sampling: Sampling, factors: Mapping[Slot, Array | float]) -> StandardErrors:
        """The standard errors of a sum of measures, each times its factor."""
        statistic = self.recorded.statistics.get(next(iter(factors)))
        if statistic is None or not statistic.is_smooth:
            return StandardErrors.none(self.state.size, "this metric has no standard error")
        for slot in factors.keys() - self._gradients.keys():
            self._gradients[slot] = gradient_of(self.recorded.statistics[slot], self.state)
        gradient = combined(*((self._gradients[slot], factor) for slot, factor in factors.items()))
        spread = sampling.spread(statistic, gradient, self.segments)
        return standard_errors(spread, sampling.noun or self._noun)

    def order_statistics(self, slot: Slot) -> list[Array]:
        """The two values that enclose a measure's median, if it has one."""
        terms = self.recorded.statistics[slot].terms if slot in self.recorded.statistics else ()
        medians = [term for term in terms if isinstance(term, Median)][:1]
        return [self.state.columns[m.order_statistic(end)] for m in medians for end in _ENDS]
