"""`find_segments` against sliceline and pysubgroup, and as its input grows."""

import warnings

import numpy as np
import polars as pl
import pysubgroup
from sliceline.slicefinder import Slicefinder

import polars_regerr as rg
from benchmarks.harness import peak_megabytes, race, show
from tests.simulations import PLANTS, overlap, planted

PLANT = PLANTS["two numbers"]


def ours(source):
    return rg.find_segments(source, "y", "p", k=10, depth=2)["segment"]


def sliceline(rows):
    """It takes categories, so numbers go in ten quantile bins, as in its examples."""
    numbers = pl.selectors.starts_with("x").as_expr().rank("ordinal") * 10 // (pl.len() + 1)
    labels = pl.selectors.starts_with("c").as_expr().rank("dense")
    finder = Slicefinder(alpha=0.95, k=10, max_l=2, min_sup=30, verbose=False)
    return finder.fit(rows.select(numbers, labels).to_numpy(), rows["p"].abs().to_numpy())


def beam_search(table):
    task = pysubgroup.SubgroupDiscoveryTask(
        table,
        pysubgroup.NumericTarget("loss"),
        pysubgroup.create_selectors(table, nbins=10, ignore=["loss"]),
        result_set_size=10,
        depth=2,
        qf=pysubgroup.StandardQFNumeric(0.5),
    )
    return pysubgroup.BeamSearch().execute(task)


def run(folder):
    warnings.simplefilter("ignore")
    rows = planted(0, PLANT, rows=100_000, count=20)
    assert overlap(rows, ours(rows)[0], PLANT) > 0.8
    # It compares labels ten times as fast when they are numbered.
    numbered = rows.drop("y", "p", "id").with_columns(pl.col(pl.String).rank("dense"))
    table = numbered.to_pandas().assign(loss=np.abs(rows["p"].to_numpy()))
    times = race({"ours": lambda: ours(rows), "pysubgroup": lambda: beam_search(table)}, repeats=3)
    times |= race({"sliceline": lambda: sliceline(rows)}, repeats=1)
    show("find_segments, 100,000 rows, 20 features", times)

    shapes = {
        "ours": (1_000_000, 20),
        "10M rows": (10_000_000, 20),
        "100,000 rows of 200 features": (100_000, 200),
    }
    paths = {name: str(folder / f"{i}.parquet") for i, name in enumerate(shapes)}
    for name, (count, width) in shapes.items():
        planted(0, PLANT, rows=count, count=width).write_parquet(paths[name])
    show(
        "find_segments, 1M Parquet rows",
        race({n: lambda p=p: ours(p) for n, p in paths.items()}, repeats=3),
    )
    for name, (count, width) in shapes.items():
        peak = peak_megabytes(f"rg.find_segments({paths[name]!r}, 'y', 'p')")
        print(f"| peak memory, find_segments, {count:,} rows, {width} features | {peak:.0f} MB | |")
