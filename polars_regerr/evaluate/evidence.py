"""The one interface through which rows and summaries answer a question."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_regerr.evaluate.measures import ACTUALS, Measure, Recorded, Slot
from polars_regerr.evaluate.question import Question
from polars_regerr.io.source import Source
from polars_regerr.naming import KeyNames, key_text
from polars_regerr.state.accumulate import Extent, Job
from polars_regerr.state.sums import State


@dataclass(frozen=True, kw_only=True)
class Evidence(ABC):
    """Something that gives the state of some measures in some groupings."""

    source: Source
    """The table that a question's keys are expressions of."""
    target: str
    """The name of the actual values."""
    models: Collection[str]
    model_key: Mapping[str, pl.Expr] = field(default_factory=dict)
    """For long data that isn't paired, the key `MODEL`. One of `models` then stands for all."""
    where: Sequence[str] = ()

    @property
    @abstractmethod
    def why_unpaired(self) -> str | None:
        """Why its models cannot be tested against each other; None if they can."""

    @abstractmethod
    def measures(self, question: Question, model: str, rivals: Sequence[str]) -> dict[str, Measure]:
        """A model's metrics and basics, on the rows that its `rivals` have predicted too."""

    @abstractmethod
    def count_of_actuals(self, model: str) -> Measure:
        """The rows that have an actual, whether or not they have a prediction."""

    @abstractmethod
    def states(self, recorded: Recorded, job: Job) -> tuple[dict[KeyNames, State], Extent]:
        """The state of each of the job's groupings, as `collect_states` gives it."""

    @abstractmethod
    def size_in_words(self, extent: Extent) -> str:
        """How much it holds, such as "28,458 rows"."""

    def all_measures(self, question: Question, *, actuals: bool = False) -> dict[Slot, Measure]:
        """The measures of every model and, if asked, its count of `actuals`."""
        measures = {
            (model, name): measure
            for model in self.models
            for name, measure in self.measures(question, model, ()).items()
        }
        return measures | {(m, ACTUALS): self.count_of_actuals(m) for m in self.models if actuals}

    def caption(self, extent: Extent) -> str:
        """Which data a page shows."""
        parts = [self.source.origin.name, self.size_in_words(extent)]
        if extent.first is not None:
            first, last = (key_text(end)[:10] for end in (extent.first, extent.last))
            parts.append(f"{extent.time} from {first} to {last}")
        return " · ".join([*parts, *(f"where {text}" for text in self.where)])
