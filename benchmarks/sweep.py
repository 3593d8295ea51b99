"""Every metric through every interface, beside its bare form and the fastest peer.

Run ``python -m benchmarks.sweep ROWS OUT.csv [PATTERN]``; PATTERN picks cells by their name.
A cell is timed once, and three times more if it looks close to twice as slow as bare.
Windows that are recomputed have no bare form, and run on at most 1M rows.
"""

import re
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import polars_ds as pds

import polars_regerr as rg
from benchmarks.bare import FORMULAS, in_duckdb, in_polars
from benchmarks.harness import predictions, race

WINDOW = 20
INTERFACES = ["eager", "lazy", "over", "dynamic", "rolling", "timed", "cumulative"]
INTERFACES += ["report", "summary", "command"]
POLARS_DS = {"mae": pds.query_l1, "mse": pds.query_l2, "mape": pds.query_mape, "r2": pds.query_r2}
POLARS_DS |= {"msle": pds.query_msle, "max_error": pds.query_l_inf}


def cumulative(kernel, value, **_):
    if kernel == "median":
        return value.rolling_median_by("t", f"{2**40}i")
    if kernel == "var":
        return cumulative("mean", value.pow(2)) - cumulative("mean", value).pow(2)
    return (
        value.cum_sum() / value.cum_count()
        if kernel == "mean"
        else getattr(value, f"cum_{kernel}")()
    )


WINDOWS = {
    "rolling": (rg.Rolling(WINDOW), lambda k, x, **o: getattr(x, f"rolling_{k}")(WINDOW, **o)),
    "timed": (
        rg.Rolling(f"{WINDOW}i", by="t"),
        lambda k, x, **o: getattr(x, f"rolling_{k}_by")("t", f"{WINDOW}i", **o),
    ),
    "cumulative": (rg.Cumulative(), cumulative),
}


def shapes(size):
    """The plain shape first, then the others, each as (name, rows, models)."""
    rng, g = np.random.default_rng(1), pl.col("g")
    rows = predictions(size, min(1000, size // 50))
    rows = rows.with_columns(t=pl.int_range(size), s=pl.col("w") + 1, u=pl.col("p") + 5)
    yield "plain", rows, ["p"]
    gaps = (pl.when(pl.Series(rng.random(size) > 0.05)).then(name).alias(name) for name in "yp")
    yield "5% nulls", rows.with_columns(gaps), ["p"]
    yield "Float32", rows.cast({"y": pl.Float32, "p": pl.Float32}), ["p"]
    yield "Int64", rows.cast({"y": pl.Int64, "p": pl.Int64}), ["p"]
    yield "string keys", rows.with_columns(g=pl.format("store number {}", g)), ["p"]
    yield "skewed groups", rows.with_columns(g=rng.zipf(1.5, size) % 10_000), ["p"]
    yield "sorted groups", rows.sort("g"), ["p"]
    yield "a group per 10 rows", rows.with_columns(g=rng.integers(0, size // 10, size)), ["p"]
    models = {f"p{i}": pl.col("p") + i for i in range(50)}
    yield "50 models", rows.with_columns(**models), list(models)


def query(interface, rows, columns):
    lazy = rows.lazy()
    if interface == "eager":
        return rows.group_by("g").agg(columns).drop("g")
    if interface == "over":
        return lazy.select(column.over("g") for column in columns).collect()
    if interface == "dynamic":
        return lazy.group_by_dynamic("t", every="100i").agg(columns).drop("t").collect()
    if interface in WINDOWS:
        return lazy.select(columns).collect()[WINDOW:]
    by_group = lazy.group_by("g").agg(columns).drop("g").collect()
    return (
        by_group if interface == "lazy" else pl.concat([lazy.select(columns).collect(), by_group])
    )


def command_contenders(name, weighted, path):
    options = ",".join(f"{option}={value}" for option, value in FORMULAS[name][1].items())
    flags = ["report", path, "--true", "y", "--pred", "p", "--by", "g", "--format", "json"]
    flags += ["--metric", f"{name}:{options}", *["--weight", "w"] * weighted]
    bare = in_polars(name, weighted).meta.serialize()
    script = f"""import polars as pl
rows, metric = pl.scan_parquet({path!r}), pl.Expr.deserialize({bare!r})
parts = [rows.select(metric).collect(), rows.group_by("g").agg(metric).drop("g").collect()]
print(pl.concat(parts).write_json())"""

    def run(words, column):
        return pl.read_json(subprocess.check_output([sys.executable, *words]))[column]

    return {
        "ours": partial(run, ["-m", "polars_regerr", *flags], name),
        "bare": partial(run, ["-c", script], "p"),
    }


def contenders(interface, name, weighted, rows, models):
    metric, weight = partial(getattr(rg, name), **FORMULAS[name][1]), "w" if weighted else None
    window, slide = WINDOWS.get(interface, (None, None))
    shared = {"by": ["g"], "metrics": [metric], "sample_weight": weight}
    ours = {
        "report": lambda: rg.report(rows, "y", models, **shared).table[name],
        "summary": lambda: rg.summarize(rows, "y", models, **shared).report("g").table[name],
    }.get(
        interface,
        lambda: query(interface, rows, [metric("y", models, sample_weight=weight, window=window)]),
    )
    found = {"ours": ours}
    if in_polars(name, weighted, slide=slide) is not None:
        found["bare"] = lambda: query(
            interface, rows, [in_polars(name, weighted, m, slide) for m in models]
        )
    if interface in ("over", "dynamic") and name in POLARS_DS and not weighted:
        found["peer"] = lambda: query(
            interface, rows, [POLARS_DS[name]("y", m).alias(m) for m in models]
        )
    grouping = {
        "eager": "g",
        "lazy": "g",
        "dynamic": "t // 100",
        "report": "rollup(g)",
        "summary": "rollup(g)",
    }
    if interface in grouping and (duck := in_duckdb(name, weighted, models)):
        connection, columns = duck
        connection.register("source", rows)
        found["peer"] = lambda: connection.sql(
            f"select {columns} from source group by {grouping[interface]}"
        ).pl()
    return found


def is_refused(interface, name, weighted):
    needs_rows = name.startswith("d2") or name == "medae"
    if interface == "cumulative":
        return needs_rows and (weighted or name != "medae")
    return interface == "summary" and needs_rows


def cells(size, pattern, path):
    for shape, rows, models in shapes(size):
        is_plain = shape == "plain"
        if is_plain:
            rows.write_parquet(path)
        interfaces = INTERFACES if is_plain else ["eager", "lazy", "report"]
        names = FORMULAS if is_plain else ["mae", "r2", "medae"][: 2 if len(models) > 1 else 3]
        for interface, name, weighted in product(interfaces, names, (False, True)):
            cell = f"{shape}, {interface}, {name}{', weighted' * weighted}"
            if is_refused(interface, name, weighted) or not re.search(pattern, cell):
                continue
            slide = WINDOWS.get(interface, (None, None))[1]
            if in_polars(name, weighted, slide=slide) is None and size > 1_000_000:
                cell += ", 1M rows"
                runs = contenders(interface, name, weighted, rows.head(1_000_000), models)
            elif interface == "command":
                runs = command_contenders(name, weighted, path)
            else:
                runs = contenders(interface, name, weighted, rows, models)
            # The small plain cells check the answers; on other shapes the bare ones are wrong.
            check = (
                (lambda result: np.sort(result.to_numpy(), axis=None))
                if is_plain and size <= 1000
                else None
            )
            times = race(
                runs, repeats=5 if size <= 1000 and interface != "command" else 1, answer=check
            )
            if 1.8 < times["ours"] / times.get("bare", np.inf) < 2.4:
                times |= race(
                    {name: runs[name] for name in ("ours", "bare")}, repeats=3, answer=check
                )
            ratios = {
                name: times["ours"] / times[name] for name in ("bare", "peer") if name in times
            }
            print(
                f"{cell}: {times['ours'] * 1000:.1f} ms",
                *(f"{k} {v:.2f}" for k, v in ratios.items()),
                file=sys.stderr,
            )
            yield {"cell": cell, "ms": times["ours"] * 1000} | ratios


if __name__ == "__main__":
    size, out, *pattern = sys.argv[1:]
    with TemporaryDirectory() as folder:
        found = cells(int(size), "".join(pattern), str(Path(folder) / "rows.parquet"))
        schema = {"cell": pl.String} | dict.fromkeys(["ms", "bare", "peer"], pl.Float64)
        table = pl.DataFrame(list(found), schema).sort("bare", descending=True, nulls_last=True)
    rg.write(table, out)
    print("Our time as a multiple of the bare form's and the peer's, worst first:")
    with pl.Config(tbl_rows=40, fmt_str_lengths=70, float_precision=2):
        print(table.head(40), table.select(pl.col("bare", "peer").median()), sep="\n")
