"""Rolling R² on 2M rows."""

import duckdb
import numpy as np
import polars as pl

import polars_regerr as rg
from benchmarks.harness import predictions, race, show

ROWS = 2_000_000


def rolling(rows, size, *, timed=False, keyed=False):
    """Full windows are compared; the contenders differ on purpose in the first ones."""
    window = rg.Rolling(f"{size}s", by="ts") if timed else rg.Rolling(size)
    y, squared = pl.col("y"), (pl.col("y") - pl.col("p")).pow(2)
    if timed:
        bare = 1 - squared.rolling_mean_by("ts", f"{size}s") / y.rolling_var_by(
            "ts", f"{size}s", ddof=0
        )
    else:
        bare = 1 - squared.rolling_mean(size) / y.rolling_var(size, ddof=0)
    frame = (
        f"order by ts range interval {size - 1} seconds" if timed else f"order by i rows {size - 1}"
    )
    sql = f"""select 1 - avg((y - p) * (y - p)) over w / var_pop(y) over w from rows
        window w as ({"partition by g" * keyed} {frame} preceding) {"order by i" * keyed}"""
    table = rows.to_pandas().assign(squared=lambda df: (df.y - df.p) ** 2)

    def with_polars(expression):
        return rows.lazy().select(expression.over("g") if keyed else expression).collect()

    def with_pandas():
        source = table.groupby("g") if keyed else table
        windows = source.rolling(f"{size}s", on="ts") if timed else source.rolling(size)
        r2 = 1 - windows["squared"].mean() / windows["y"].var(ddof=0)
        return r2.droplevel(0).sort_index() if keyed else r2

    position = pl.int_range(pl.len())
    is_full = with_polars(position >= size).to_series().to_numpy()
    contenders = {
        "ours": lambda: with_polars(rg.r2("y", "p", window=window)),
        "DuckDB": lambda: duckdb.from_arrow(rows).query("rows", sql).pl(),
        "pandas (drifts)": with_pandas,
        "bare (drifts)": lambda: with_polars(bare),
    }
    return race(contenders, answer=lambda result: np.ravel(result.to_numpy())[is_full])


def run(_folder):
    rows = predictions(ROWS, 10_000).with_columns(i=pl.int_range(ROWS))
    rows = rows.with_columns(ts=(pl.col("i") * 1_000_000).cast(pl.Datetime))
    show("rolling R², 1,000 rows", rolling(rows, 1000))
    show("rolling R², 1,000 seconds", rolling(rows, 1000, timed=True))
    show("rolling R², 28 rows, over 10,000 series", rolling(rows, 28, keyed=True))
    sizes = {"ours": 10, "window 10,000": 10_000}
    contenders = {
        name: lambda size=size: (
            rows.lazy().select(rg.r2("y", "p", window=rg.Rolling(size))).collect()
        )
        for name, size in sizes.items()
    }
    show("rolling R², 10 rows", race(contenders))
