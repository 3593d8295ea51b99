"""Tables that are at hand in this process."""

import os
import sys
from collections.abc import Mapping, Sized
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import polars as pl

from polars_regerr.io.origins import Origin, made_from, origin_of
from polars_regerr.io.source import ColumnUses
from polars_regerr.io.spool import spool_arrow

_SPOOLED: WeakKeyDictionary[object, pl.LazyFrame | None] = WeakKeyDictionary()


def scan_object(source: Any, uses: ColumnUses) -> pl.LazyFrame:
    """Any table of Polars, pandas or Arrow, or a dict of arrays."""
    if isinstance(source, pl.DataFrame):
        return made_from(source.lazy(), origin_of(source))
    if _is_instance(source, "pandas", "DataFrame"):
        named = [name for name in source.index.names if name is not None and name not in source]
        levels = [(name, source.index.get_level_values(name)) for name in named]
        return _from_columns([*source.items(), *levels], uses)
    if isinstance(getattr(source, "table", None), pl.DataFrame):
        return scan_object(source.table, uses)  # A report.
    if isinstance(source, Mapping):
        indexed = {n: v.index for n, v in source.items() if _is_instance(v, "pandas", "Series")}
        for name, index in indexed.items():
            if not index.equals(indexed[first := next(iter(indexed))]):
                raise ValueError(
                    f"the Series {first!r} and {name!r} differ in their index; align them in a "
                    "pandas DataFrame, or pass .to_numpy() to pair them by position"
                )
        return _from_columns(list(source.items()), uses)
    if _is_instance(source, "pyarrow.dataset", "Dataset"):
        files = map(os.path.abspath, getattr(source, "files", ()))
        return made_from(pl.scan_pyarrow_dataset(source), Origin(frozenset(files)))
    if _is_instance(source, "pyarrow", "Table", "RecordBatch"):
        return pl.DataFrame(pl.from_arrow(source, rechunk=False)).lazy()
    if hasattr(source, "__arrow_c_stream__"):
        return _scan_stream(source)
    raise TypeError(
        f"cannot scan a {type(source).__name__}; pass a path, a list of paths, a Polars, pandas "
        "or Arrow table, a dict of arrays or an object with __arrow_c_stream__"
    )


def _scan_stream(source: Any) -> pl.LazyFrame:
    """Read an object with ``__arrow_c_stream__``, which may give its rows only once."""
    import pyarrow as pa

    if isinstance(source, Sized):
        # What knows its length is a table or a query, and gives its rows again.
        return spool_arrow(pa.RecordBatchReader.from_stream(source))
    seen = False
    with suppress(TypeError):  # Not every object can be remembered weakly.
        seen = source in _SPOOLED
        frame = _SPOOLED.setdefault(source, None)
        if frame is not None and hasattr(source, "read_next_batch"):
            return frame
    if seen and _SPOOLED[source] is None:
        raise ValueError("an earlier read of this stream failed part-way; open it again")
    frame = spool_arrow(pa.RecordBatchReader.from_stream(source))
    if frame.select(pl.len()).collect().item() == 0:
        raise ValueError("the stream gave no rows: it is empty, or was read before")
    with suppress(TypeError):
        _SPOOLED[source] = frame
    return frame


def _from_columns(columns: list[tuple[Any, Any]], uses: ColumnUses) -> pl.LazyFrame:
    """Only the wanted columns are converted. The others' names can still be suggested."""
    names = [str(name) for name, _ in columns]
    used = {}
    for name, (_, values) in zip(names, columns, strict=True):
        if uses.includes(name):
            if name in used:
                raise ValueError(f"two columns are named {name!r}")
            if _is_instance(values, "pandas", "Series", "Index"):
                values = _from_pandas(values, name in uses.dates)
            elif _is_instance(values, "numpy", "ndarray") and values.shape[1:] == (1,):
                values = values[:, 0]  # As Keras gives its predictions.
            used[name] = values
    unused = [pl.lit(None).alias(name) for name in dict.fromkeys(names) if name not in used]
    return pl.LazyFrame(used).with_columns(unused)


def _from_pandas(values: Any, as_date: bool) -> pl.Series:
    import pyarrow as pa

    pandas = sys.modules["pandas"]
    if isinstance(values.dtype, pandas.PeriodDtype) and as_date:
        values = values.array.to_timestamp()
    elif isinstance(values.dtype, pandas.PeriodDtype | pandas.IntervalDtype):
        values = values.astype("category")
    if isinstance(values.dtype, pandas.CategoricalDtype):
        categories = values.dtype.categories
        has_labels = isinstance(categories.dtype, pandas.PeriodDtype | pandas.IntervalDtype)
        has_own_order = (
            categories.inferred_type == "string" or not categories.is_monotonic_increasing
        )
        if has_labels or (values.dtype.ordered and has_own_order):
            labels = list(map(str, categories))
            codes = pl.Series(values.array.codes).replace(-1, None)
            return pl.Series(labels, dtype=pl.Enum(labels)).gather(codes)
    try:
        return pl.Series(pa.array(values, from_pandas=True))
    except pa.ArrowInvalid, pa.ArrowTypeError:
        # Values of mixed types can serve as labels.
        return pl.Series(pa.array(values.astype("string"), from_pandas=True))


def _is_instance(value: object, module: str, *names: str) -> bool:
    # A module that nobody imported has no instances, and importing it is slow.
    found = sys.modules.get(module)
    return bool(found) and any(isinstance(value, getattr(found, name)) for name in names)
