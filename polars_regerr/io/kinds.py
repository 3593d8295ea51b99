"""Keep a column of several files from being of two kinds."""

import polars as pl

from polars_regerr.io.source import ColumnUses


def of_one_kind(frames: dict[str, pl.LazyFrame], uses: ColumnUses) -> list[pl.LazyFrame]:
    """The frames, unless a wanted column holds, say, numbers in one and text in another."""

    def kind(dtype: pl.DataType) -> object:
        if dtype.is_numeric():
            return "number"
        if dtype in (pl.Date, pl.Datetime):
            return ("time", getattr(dtype, "time_zone", None))
        return "text" if dtype in (pl.String, pl.Categorical, pl.Enum) else dtype.base_type()

    schemas = {file: frame.collect_schema() for file, frame in frames.items()}
    for name in dict.fromkeys(name for schema in schemas.values() for name in schema):
        dtypes = {file: schema[name] for file, schema in schemas.items() if name in schema}
        if len(set(map(kind, dtypes.values()))) == 1:
            continue
        column, examples = pl.selectors.by_name(name).as_expr(), {}
        for file, dtype in dtypes.items():
            frame = frames[file]
            # A column without any value has whatever type its writer guessed.
            if uses.includes(name) and frame.select(column.count()).collect().item():
                examples[kind(dtype)] = f"{dtype} in {file}"
            else:
                frames[file] = frame.with_columns(pl.lit(None).alias(name))
        if len(examples) > 1:
            raise ValueError(
                f"the column {name!r} is {' but '.join(examples.values())}; store it as one type"
            )
    return list(frames.values())
