"""The kinds of column, number, time and text, within which types can be reconciled."""

import polars as pl

from polars_regerr.io.source import ColumnUses
from polars_regerr.naming import PRIVATE

TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
TIME_TYPES = (pl.Date, pl.Datetime)


def kind_of(dtype: pl.DataType) -> object:
    """What types have in common that differ only in their width, unit or encoding."""
    if dtype.is_numeric():
        return "number"
    if dtype in TIME_TYPES:
        return ("time", zone_of(dtype))
    return "text" if dtype in TEXT_TYPES else dtype.base_type()


def zone_of(dtype: pl.DataType) -> str | None:
    """The time zone of a type, if it has one."""
    return dtype.time_zone if isinstance(dtype, pl.Datetime) else None


def time_column(schema: pl.Schema) -> str | None:
    """The first column of times, other than a backtest's cutoff."""
    times = (name for name, dtype in schema.items() if dtype in TIME_TYPES)
    return next((name for name in times if PRIVATE not in name and name != "cutoff"), None)


def of_one_kind(frames: dict[str, pl.LazyFrame], uses: ColumnUses) -> list[pl.LazyFrame]:
    """The frames, unless a used column holds, say, numbers in one and text in another."""
    schemas = {file: frame.collect_schema() for file, frame in frames.items()}
    for name in dict.fromkeys(name for schema in schemas.values() for name in schema):
        dtypes = {file: schema[name] for file, schema in schemas.items() if name in schema}
        if len(set(map(kind_of, dtypes.values()))) == 1:
            continue
        column, examples = pl.selectors.by_name(name).as_expr(), {}
        for file, dtype in dtypes.items():
            frame = frames[file]
            # A column without any value has whatever type its writer guessed.
            if uses.includes(name) and frame.select(column.count()).collect().item():
                examples[kind_of(dtype)] = f"{dtype} in {file}"
            else:
                frames[file] = frame.with_columns(pl.lit(None).alias(name))
        if len(examples) > 1:
            raise ValueError(
                f"the column {name!r} is {' but '.join(examples.values())}; store it as one type"
            )
    return list(frames.values())
