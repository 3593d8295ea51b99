"""The rows of a result's table: one for each segment and model."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from polars_regerr.evaluate.measures import COUNTS
from polars_regerr.naming import PRIVATE, Grouping
from polars_regerr.state.groups import columns_named
from polars_regerr.state.limits import require_dense
from polars_regerr.state.segments import Segments

MODEL = f"{PRIVATE}model"


def model_names(names: pl.Series) -> list[str]:
    """The distinct models of long data, in order."""
    if names.has_nulls():
        raise ValueError("a row's model is null; fill it in or drop the row")
    if names.is_empty():
        raise ValueError("there are no rows, and so no models")
    return names.sort().cast(pl.String).to_list()


class Grid:
    """Lays out columns that have a value for each group of some segments."""

    def __init__(
        self, groupings: Sequence[Grouping], segments: Segments, models: list[str]
    ) -> None:
        names = pl.Series("grouping", [grouping.name for grouping in groupings])
        sizes = [state.size for state in segments.by_grouping]
        keys, shown = segments.state.keys, dict.fromkeys(k for g in groupings for k in g.keys)
        grouping = names.gather(np.repeat(np.arange(len(sizes)), sizes))
        self.labels = pl.DataFrame([grouping, *columns_named(keys, shown)])
        """The grouping and the keys of each segment."""
        self.models = self._measured = models
        self._size = segments.state.size
        self._stacked: pl.Series | None = None
        if MODEL in keys.columns:
            self._unstack(keys[MODEL])

    def table(
        self,
        columns_of: Callable[[str], Mapping[str, pl.Series]],
        models: Sequence[str] | None = None,
        *,
        overall_only: bool = False,
    ) -> pl.DataFrame:
        """A row for each segment and model, from the columns of each model that was measured."""
        measured = list(models or self._measured)
        parts = pl.concat(pl.DataFrame(dict(columns_of(model))) for model in measured)
        names = measured if self._stacked is None else self.models
        count = (1 if overall_only else self.labels.height) * len(names)
        segment, model = np.divmod(np.arange(count), len(names))
        wide = pl.Series(model * self._size + segment)
        rows = wide if self._stacked is None else self._stacked[:count]
        values = parts.select(pl.all().gather(rows))
        # In long data, a model may have no row in a segment.
        values = values.with_columns(pl.col(name).fill_null(0) for name in COUNTS if name in values)
        labels = self.labels[segment].with_columns(y_pred=pl.Series(names).gather(model))
        return labels.hstack(values)

    def _unstack(self, of_group: pl.Series) -> None:
        """In long data, each model has its own group in a segment: find it for each table row."""
        self.models = model_names(of_group.unique())
        segment = self.labels.select(pl.struct(pl.all()).rle_id()).to_series().cast(pl.Int64)
        self.labels = self.labels.filter(segment.is_first_distinct())
        sizes = {"models": len(self.models), "segments": self.labels.height}
        require_dense(sizes, self._size, "take fewer models or coarser segments")
        model = of_group.cast(pl.String).cast(pl.Enum(self.models)).to_physical()
        rows = pl.repeat(None, self.labels.height * len(self.models), dtype=pl.Int64, eager=True)
        self._stacked = rows.scatter(segment * len(self.models) + model, np.arange(self._size))
