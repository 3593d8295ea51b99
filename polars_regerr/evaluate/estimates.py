"""Each measure's value in each segment, with its uncertainty: the one way from rows to a table."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from polars_regerr.evaluate.measures import COUNTS, FALLBACK_LOSS, Measure, N, Recorded, Slot
from polars_regerr.evaluate.stored import from_table
from polars_regerr.inference.influence import (
    Gradient,
    combined,
    gradient_of,
    spread_of_clusters,
    spread_of_rows,
)
from polars_regerr.inference.intervals import StandardErrors, first_of, interval, standard_errors
from polars_regerr.io.source import Source
from polars_regerr.metrics.catalogue import traits_of
from polars_regerr.metrics.errors import bias
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.naming import PRIVATE, KeyNames
from polars_regerr.request.models import Model
from polars_regerr.request.read import Request
from polars_regerr.request.shapes import MODEL, model_names
from polars_regerr.state.accumulate import Job
from polars_regerr.state.clusters import CLUSTER
from polars_regerr.state.execute import collect_states
from polars_regerr.state.groups import (
    Array,
    Groups,
    columns_named,
    ignoring_float_errors,
    positions,
)
from polars_regerr.state.layout import Statistic
from polars_regerr.state.limits import require_dense
from polars_regerr.state.sums import State, about_means, merge_groups, recentred, stack
from polars_regerr.state.terms import Median, Variance

_UNIT_CLUSTER = f"{PRIVATE}cluster of unit"


class Sample:
    """The state of all segments, one grouping after another, and that of their clusters."""

    def __init__(
        self,
        recorded: Recorded,
        states: Mapping[KeyNames, State],
        key_sets: Sequence[KeyNames],
        units: str,
    ) -> None:
        self.recorded = recorded
        self.by_grouping = [states[keys].in_order(keys) for keys in key_sets]
        self.state = about_means(recorded.layout, stack(self.by_grouping))
        self.units = units
        self.clusters: tuple[State, Groups] | None = None
        if (*key_sets[0], CLUSTER) in states:
            parts = [states[(*keys, CLUSTER)] for keys in key_sets]
            segments = self.segments_of(parts, key_sets)
            variances = recorded.layout.of_kind(Variance)
            centres = {term: self.state.columns[term.centre][segments.ids] for term in variances}
            bare = stack([State(pl.DataFrame(), part.columns) for part in parts])
            self.clusters, self.units = (
                (recentred(recorded.layout, bare, centres), segments),
                "clusters",
            )

    def segments_of(self, finer: Sequence[State], key_sets: Sequence[KeyNames]) -> Groups:
        """The segment of each group in a finer state of each grouping."""
        ids, start = [], 0
        for parts, segments, keys in zip(finer, self.by_grouping, key_sets, strict=True):
            ids.append(
                start + positions(parts.keys, columns_named(segments.keys, keys), parts.size)
            )
            start += segments.size
        return Groups(np.concatenate(ids), start)


class Units(NamedTuple):
    """Under `per`, each measure's value in each unit of each segment."""

    sample: Sample
    values: dict[Slot, pl.Series]
    segments: Groups


class Estimates:
    """A row per segment: groupings in the order given, keys ascending with nulls last.

    The cells in each set of `paired` get covariances and, under `per`, the same units.
    """

    def __init__(
        self,
        request: Request,
        measures: Mapping[Slot, Measure],
        paired: Sequence[Sequence[Slot]] = (),
    ) -> None:
        self.request, self.slots = request, list(measures)
        self._traits = {slot: traits_of(measure.metric) for slot, measure in measures.items()}
        recorded = Recorded(measures, request.source.frame.collect_schema())
        model = (MODEL,) * request.is_stacked
        key_sets = [(*grouping.keys, *model) for grouping in request.groupings]
        cluster = (CLUSTER,) * (CLUSTER in request.keys)
        self._covarying = [
            *([slot] for slot in measures if slot[1] not in (*COUNTS, FALLBACK_LOSS)),
            *paired,
        ]
        self.units: Units | None = None
        if request.per:
            own = (*request.per, *(_UNIT_CLUSTER for _ in cluster))
            unit_sets = [tuple(dict.fromkeys((*keys, *own))) for keys in key_sets]
            states = _read(request, recorded, [*key_sets, *unit_sets], None)
            self._rows = Sample(recorded, states, key_sets, "rows")
            self.units = self._average([states[keys] for keys in unit_sets], key_sets, paired)
        else:
            self._ask_for_products(recorded)
            level = request.sampling and request.sampling.level
            states = _read(request, recorded, [(*keys, *cluster) for keys in key_sets], level)
            self._rows = Sample(recorded, states, key_sets, "rows")
        self.size = self._rows.state.size
        self._values: dict[Slot, pl.Series] = {}
        self._gradients: dict[Slot, Gradient] = {}
        self._lay_out_table()

    def sample(self, slot: Slot) -> Sample:
        """The rows behind a cell or, where it is averaged, the units."""
        return self.units.sample if self.units and slot in self.units.values else self._rows

    def statistic(self, slot: Slot) -> Statistic | None:
        """A cell's formula, unless it was aggregated from rows."""
        return self.sample(slot).recorded.statistics.get(slot)

    def value(self, slot: Slot) -> pl.Series:
        """A measure in each segment."""
        if slot not in self._values:
            self._values[slot] = self.sample(slot).recorded.value(slot, self.sample(slot).state)
        return self._values[slot]

    def used(self, slot: Slot, *, of_rows: bool = False) -> Array:
        """How many rows or units a measure used in each segment; NaN if that isn't known."""
        sample = self._rows if of_rows else self.sample(slot)
        if statistic := sample.recorded.statistics.get(slot):
            return sample.state.columns[statistic.rows.name]
        return np.full(self.size, np.nan)

    def errors(self, *factors: tuple[Slot, Array | float]) -> StandardErrors:
        """The standard errors of a sum of cells, each times its factor."""
        slots = [slot for slot, _ in factors]
        sample, statistic = self.sample(slots[0]), self.statistic(slots[0])
        if statistic is None or not statistic.is_smooth:
            return StandardErrors.none(self.size, "this metric has no standard error")
        for slot in slots:
            if slot not in self._gradients:
                self._gradients[slot] = gradient_of(sample.recorded.statistics[slot], sample.state)
        gradient = combined(*((self._gradients[slot], factor) for slot, factor in factors))
        if sample.clusters:
            return standard_errors(
                spread_of_clusters(statistic, gradient, *sample.clusters), sample.units
            )
        return standard_errors(spread_of_rows(statistic, gradient, sample.state), sample.units)

    def interval(self, slot: Slot) -> tuple[pl.Series, pl.Series, pl.Series]:
        """The ends of a cell's interval, and why they are null where they are."""
        assert self.request.sampling is not None
        value, traits, errors = (
            self.value(slot).to_numpy(),
            self._traits[slot],
            self.errors((slot, 1.0)),
        )
        low, high = interval(value, errors, self.request.sampling.level, traits)
        sample, statistic = self.sample(slot), self.statistic(slot)
        medians = (
            [term for term in statistic.terms if isinstance(term, Median)] if statistic else []
        )
        if medians and traits.best and not sample.clusters:
            # For independent rows, order statistics need no approximation.
            ends = (
                sample.state.columns[medians[0].order_statistic(end)] for end in ("low", "high")
            )
            low, high = (np.where(np.isnan(errors.se + value), np.nan, end) for end in ends)
        on_bound = first_of({"the value is on the metric's bound": np.isnan(low)})
        why = self.why_null(slot).fill_null(errors.why).fill_null(on_bound)
        return nullable(low), nullable(high), why

    def why_null(self, slot: Slot) -> pl.Series:
        """Why a measure has no value in a segment; null where it has one."""
        is_null = self.value(slot).is_null().to_numpy()
        cause = self._traits[slot].null_when
        reasons = {
            "no complete row": self.value((slot[0], N)).to_numpy() == 0,
            "no row has all that the metric reads": self.used(slot, of_rows=True) == 0,
            f"in every unit, {cause}" if self.units else cause: is_null,
        }
        return first_of({reason: is_null & holds for reason, holds in reasons.items()})

    def table(
        self,
        columns_of: Callable[[str], Mapping[str, pl.Series]],
        models: Sequence[str] | None = None,
        *,
        overall_only: bool = False,
    ) -> pl.DataFrame:
        """A row for each segment and model, from each model's columns by segment."""
        recorded = list(self.request.models if models is None else models)
        parts = [pl.DataFrame(dict(columns_of(model))) for model in recorded]
        names = self.models if self.request.is_stacked else recorded
        segment, model = np.divmod(
            np.arange((1 if overall_only else self.labels.height) * len(names)), len(names)
        )
        rows = (
            pl.Series(model * self.size + segment)
            if self._stacked_rows is None
            else self._stacked_rows[: len(model)]
        )
        values = pl.concat(parts).select(pl.all().gather(rows))
        # In long data, a model may have no row in a segment.
        values = values.with_columns(pl.col(name).fill_null(0) for name in COUNTS if name in values)
        return (
            self.labels[segment].with_columns(y_pred=pl.Series(names).gather(model)).hstack(values)
        )

    def _lay_out_table(self) -> None:
        groupings, states = self.request.groupings, self._rows.by_grouping
        names = pl.Series("grouping", [grouping.name for grouping in groupings])
        grouping = names.gather(np.repeat(np.arange(len(states)), [state.size for state in states]))
        keys, shown = self._rows.state.keys, dict.fromkeys(k for g in groupings for k in g.keys)
        self.labels = pl.DataFrame([grouping, *(keys[name] for name in shown)])
        self.models = list(self.request.models)
        self._stacked_rows: pl.Series | None = None
        if self.request.is_stacked:
            self.models = model_names(keys[MODEL].unique())
            segment = self.labels.select(pl.struct(pl.all()).rle_id()).to_series()
            model = keys[MODEL].cast(pl.String).cast(pl.Enum(self.models)).to_physical()
            self.labels = self.labels.filter(segment.is_first_distinct())
            grid = {"models": len(self.models), "segments": self.labels.height}
            require_dense(grid, self.size, "take fewer models or coarser segments")
            rows = pl.repeat(
                None, self.labels.height * len(self.models), dtype=pl.Int64, eager=True
            )
            self._stacked_rows = rows.scatter(
                segment.cast(pl.Int64) * len(self.models) + model, np.arange(self.size)
            )

    def _ask_for_products(self, recorded: Recorded) -> None:
        if self.request.sampling and CLUSTER not in self.request.keys:
            for slots in self._covarying:
                statistics = (recorded.statistics.get(slot) for slot in slots)
                recorded.layout.add_products(filter(None, statistics))

    @ignoring_float_errors
    def _average(
        self,
        states: Sequence[State],
        key_sets: Sequence[KeyNames],
        paired: Sequence[Sequence[Slot]],
    ) -> Units:
        """Measure each unit, then take the units as rows whose means are wanted."""
        request, recorded = self.request, self._rows.recorded
        units = stack(states)
        slots = [slot for slot in self._traits if slot[1] not in COUNTS]
        values = {slot: recorded.value(slot, units) for slot in slots}
        same_metric = [
            [c for c in slots if c[1] == name] for name in request.metrics if request.is_common
        ]
        for together in (*paired, *same_metric):
            lacks = pl.select(pl.any_horizontal(values[slot].is_null() for slot in together))
            values |= {slot: values[slot].set(lacks.to_series(), None) for slot in together}
        columns, measures = [], {}
        for i, slot in enumerate(slots):
            columns.append(values[slot].alias(f"{PRIVATE}value {i}"))
            weight = None
            if request.weight is not None:
                total = recorded.statistics[slot[0], FALLBACK_LOSS].averages[0][1]
                count = recorded.statistics[slot[0], N].rows
                mean = units.columns[total.name] / np.maximum(units.columns[count.name], 1)
                columns.append(pl.Series(f"{PRIVATE}weight {i}", mean))
                weight = pl.col(columns[-1].name)
            value = Model(Forecast(f"{PRIVATE}value {i}"), {})
            measures[slot] = Measure("mean", bias, pl.lit(0.0), value, weight)
        rows = pl.DataFrame([*units.keys, *columns])
        means = Recorded(measures, rows.schema)
        self._ask_for_products(means)

        averaged: dict[KeyNames, State] = {}
        start = 0
        for keys, state in zip(key_sets, states, strict=True):
            sources = {key: pl.col(key) for key in keys}
            if CLUSTER in request.keys:
                sources[CLUSTER] = pl.col(_UNIT_CLUSTER)
                if (
                    columns_named(state.keys, dict.fromkeys((*keys, *request.per)))
                    .is_duplicated()
                    .any()
                ):
                    raise ValueError(
                        f"a unit of {list(request.per)} lies in several clusters; cluster by keys "
                        "that are constant within a unit, such as some of those of per"
                    )
            job = Job(means.layout, sources, [tuple(sources)])
            averaged |= collect_states(job, Source(rows.slice(start, state.size).lazy()))
            start += state.size
        sample = Sample(means, averaged, key_sets, "units")
        return Units(sample, values, self._rows.segments_of(states, key_sets))


def nullable(values: Array) -> pl.Series:
    """An array whose NaN stands for none, as a column."""
    return pl.Series(values, dtype=pl.Float64, nan_to_null=True)


def _read(
    request: Request, recorded: Recorded, key_sets: Sequence[KeyNames], level: float | None
) -> dict[KeyNames, State]:
    """The state by each set of keys, from the rows or from a summary."""
    known = {**request.keys}
    if CLUSTER in known:
        known[_UNIT_CLUSTER] = known[CLUSTER]
    keys = {name: known[name] for each in key_sets for name in each}
    if request.stored is None:
        job = Job(recorded.layout, keys, list(dict.fromkeys(key_sets)))
        return collect_states(job, request.source, request.executor, recorded.aggregations, level)
    stored = from_table(recorded, request.stored, keys)
    return {each: merge_groups(recorded.layout, stored, each) for each in key_sets}
