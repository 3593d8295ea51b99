"""Reports on harder shapes: medians, long data, many groupings, a late key, many models."""

from itertools import combinations

import numpy as np
import polars as pl

import polars_regerr as rg
from benchmarks.harness import GROUPINGS, KEYS, MODELS, peak_megabytes, predictions, race, show
from benchmarks.reports import METRICS, ROWS, all_cells, our_expressions, ours, with_duckdb


def seven_groupings(rows, path):
    rows.write_parquet(path)
    day = (pl.col("w") * 365 / 1.9).floor()
    contenders = {
        "ours": lambda: ours(path),
        "DuckDB": lambda: with_duckdb(path, GROUPINGS),
        "with intervals": lambda: ours(path, ci=0.95),
        "with 365 clusters": lambda: ours(path, ci=0.95, cluster=day),
    }
    show("report, 7 groupings", race(contenders, repeats=3, answer=all_cells))
    contenders = {
        "ours": lambda: ours(path, metrics=[*METRICS, "medae"]),
        "DuckDB": lambda: with_duckdb(path, GROUPINGS, median=True),
    }
    show("the same with medae", race(contenders, repeats=3, answer=all_cells))


def long_data(rows, path):
    long_path = path.replace("rows", "long")
    identified = rows.drop("w").with_row_index("id")
    stacked = identified.unpivot(MODELS, index=["id", "y", *KEYS], variable_name="model")
    stacked.write_parquet(long_path)
    mixed_path = path.replace("rows", "mixed")
    stacked.sort("id").write_parquet(mixed_path)
    del stacked

    def long(source=long_path, **options):
        made = rg.report(
            source, "y", "value", model="model", by=GROUPINGS, metrics=METRICS, **options
        )
        return made.table.select(METRICS)

    contenders = {"ours": lambda: ours(path), "long": long, "long with on": lambda: long(on="id")}
    contenders["with on, the models' rows interleaved"] = lambda: long(mixed_path, on="id")
    show("the same without it, wide", race(contenders, repeats=3, answer=all_cells))


def many_groupings():
    keys = {f"k{i}": 3 + i % 10 for i in range(30)}
    rows = predictions(200_000, keys=keys)
    groupings = [*((key,) for key in keys), *combinations(keys, 2)]
    columns = our_expressions("p")

    def one_each():
        grouped = (rows.lazy().group_by(each).agg(columns).drop(each) for each in groupings)
        return pl.concat(pl.collect_all([rows.lazy().select(columns), *grouped]))

    contenders = {
        "ours": lambda: rg.report(rows, "y", "p", by=groupings, metrics=METRICS).table[METRICS],
        "collect_all": one_each,
    }
    show("30 keys and all their pairs, 200,000 rows", race(contenders, repeats=3, answer=all_cells))


def untypical_head(path):
    keys = dict.fromkeys("abcd", 200)
    rows = predictions(5_000_000, models=MODELS, keys=keys)
    rows = rows.with_columns(pl.when(pl.row_index() >= 100_000).then(pl.col(*keys)).name.keep())
    other = path.replace("rows", "late")
    rows.write_parquet(other)
    rows[np.random.default_rng(0).permutation(rows.height)].write_parquet(path)
    by = [(key,) for key in keys]
    contenders = {"ours": lambda: ours(path, by), "keys null at first": lambda: ours(other, by)}
    show("4 keys, 5M rows shuffled", race(contenders, repeats=3, answer=all_cells))


def run(folder):
    path = str(folder / "rows.parquet")
    rows = predictions(ROWS, models=MODELS, keys=KEYS)
    seven_groupings(rows, path)
    long_data(rows, path)
    del rows
    many_groupings()
    untypical_head(path)
    models = [f"p{i}" for i in range(50)]
    predictions(1_000_000, 100, models=models).write_parquet(path)
    peak = peak_megabytes(f"rg.report({path!r}, 'y', {models}, by='g', ci=0.95)")
    print(f"| peak memory, 50 models with intervals, 1M rows | {peak:.0f} MB | |")
