"""Each measure's value in each segment, with its uncertainty: the one way to a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from polars_regerr.evaluate.evidence import Evidence
from polars_regerr.evaluate.grid import Grid
from polars_regerr.evaluate.measured import Measured
from polars_regerr.evaluate.measures import ZERO_ACTUALS, Measure, N, Recorded, Slot
from polars_regerr.evaluate.question import Question
from polars_regerr.evaluate.units import Units, average_over_units, unit_keys
from polars_regerr.inference.intervals import StandardErrors, first_of, interval
from polars_regerr.io.kinds import time_column
from polars_regerr.state.accumulate import Job
from polars_regerr.state.groups import Array
from polars_regerr.state.segments import Segments


class Estimates:
    """The answer of some evidence to a question, with a value for each group of its `grid`.

    The slots in each set of `paired` get covariances and, under `per`, the same units. If it is
    `dated`, the same pass over the rows finds the range of their times.
    """

    def __init__(
        self,
        question: Question,
        evidence: Evidence,
        measures: Mapping[Slot, Measure],
        paired: Sequence[Sequence[Slot]] = (),
        *,
        dated: bool = True,
    ) -> None:
        self.question, self.evidence = question, evidence
        self.traits = {slot: measure.metric.traits for slot, measure in measures.items()}
        recorded = Recorded(measures)
        groupings = [(*grouping.keys, *evidence.model_key) for grouping in question.groupings]
        keys = {name: {**question.keys, **evidence.model_key}[name] for name in chain(*groupings)}
        if question.per:
            of_unit = unit_keys(question)
            units = [tuple(dict.fromkeys((*grouping, *of_unit))) for grouping in groupings]
            job = Job(recorded.layout, keys | of_unit, list(dict.fromkeys([*groupings, *units])))
        else:
            recorded.prepare_errors(question, paired)
            keys |= {name: question.keys[name] for name in question.subgroups}
            job = Job(recorded.layout, keys, groupings, question.subgroups, question.level)
        time = time_column(evidence.source.frame.collect_schema()) if dated else None
        states, self.extent = evidence.states(recorded, replace(job, time=time))

        segments = Segments(recorded.layout, states, groupings, job.subgroups)
        self.rows = Measured(recorded, segments, "rows")
        self.grid = Grid(question.groupings, segments, list(evidence.models))
        self.units: Units | None = None
        if question.per:
            of_units = [states[grouping] for grouping in units]
            self.units = average_over_units(question, measures, paired, self.rows, of_units)

    def behind(self, slot: Slot) -> Measured:
        """The rows behind a measure or, where it is averaged, the units."""
        return self.units.means if self.units and slot in self.units.values else self.rows

    def value(self, slot: Slot) -> pl.Series:
        """A measure in each segment."""
        return self.behind(slot).value(slot)

    def errors(self, factors: Mapping[Slot, Array | float]) -> StandardErrors:
        """The standard errors of a sum of measures, each times its factor."""
        return self.behind(next(iter(factors))).errors(self.question.sampling, factors)

    def interval(self, slot: Slot, level: float) -> tuple[pl.Series, pl.Series, pl.Series]:
        """The ends of a measure's interval, and why they are null where they are."""
        value, errors = self.value(slot).to_numpy(), self.errors({slot: 1.0})
        low, high = interval(value, errors, level, self.traits[slot])
        is_exact = self.traits[slot].best and self.question.sampling.trusts_order_statistics
        if is_exact and (ends := self.behind(slot).order_statistics(slot)):
            low, high = (np.where(np.isnan(errors.se + value), np.nan, end) for end in ends)
        on_bound = first_of({"the value is on the metric's bound": np.isnan(low)})
        why = self.why_null(slot).fill_null(errors.why).fill_null(on_bound)
        return nullable(low), nullable(high), why

    def why_null(self, slot: Slot) -> pl.Series:
        """Why a measure has no value in a segment; null where it has one."""
        is_null, cause = self.value(slot).is_null().to_numpy(), self.traits[slot].null_when
        reasons = {
            "no complete row": self.value((slot[0], N)).to_numpy() == 0,
            "no row has all that the metric reads": self.rows.used(slot) == 0,
            f"in every unit, {cause}" if self.units else cause: is_null,
        }
        return first_of({reason: is_null & holds for reason, holds in reasons.items()})

    def zero_actuals(self, model: str) -> dict[str, pl.Series]:
        """Their count as a column, if a metric divides by them."""
        slot = (model, ZERO_ACTUALS)
        return {ZERO_ACTUALS: self.value(slot)} if slot in self.traits else {}


def nullable(values: Array) -> pl.Series:
    """An array whose NaN stands for none, as a column."""
    return pl.Series(values, dtype=pl.Float64, nan_to_null=True)


def excess_of(total: Any, weight: Any, overall_total: Any, overall_weight: Any) -> Any:
    """How much a total loss would fall if its rows were as good as the average. Takes columns."""
    return (total / weight - overall_total / overall_weight) * weight
