"""Reports of 3 models and 5 metrics from Parquet, with and without intervals."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import polars_ds as pds
import rapidstats
from fairlearn.metrics import MetricFrame
from sklearn import metrics

import polars_regerr as rg
from benchmarks.harness import (
    GROUPINGS,
    KEYS,
    MODELS,
    peak_megabytes,
    predictions,
    race,
    show,
    write_repeated,
)

ROWS = 10_000_000
METRICS = ["mae", "rmse", "bias", "mape", "r2"]
FLIGHTS = Path(__file__).parent.parent / "examples" / "flights_sample.parquet"


def ours(path, groupings=GROUPINGS, metrics=METRICS, **options):
    return rg.report(path, "y", MODELS, by=groupings, metrics=metrics, **options).table[metrics]


def with_duckdb(path, groupings, *, median=False):
    columns = ", ".join(
        f"avg(abs(y - {p})), sqrt(avg((y - {p}) * (y - {p}))), avg({p} - y), "
        f"avg(abs((y - {p}) / y)), 1 - avg((y - {p}) * (y - {p})) / var_pop(y)"
        + f", median(abs(y - {p}))"
        * median
        for p in MODELS
    )
    sets = ", ".join(f"({', '.join(keys)})" for keys in [(), *groupings])
    return duckdb.sql(f"select {columns} from '{path}' group by grouping sets ({sets})").pl()


def one_group_by_each(path, groupings, metrics_of):
    columns = [m.alias(f"{p}{i}") for p in MODELS for i, m in enumerate(metrics_of(p))]
    rows = pl.scan_parquet(path)
    queries = [rows.group_by(keys).agg(columns).drop(keys) for keys in groupings]
    return pl.concat(query.collect() for query in [rows.select(columns), *queries])


def our_expressions(p):
    return [getattr(rg, name)("y", p) for name in METRICS]


def polars_ds(p):
    rmse, bias = pds.query_l2("y", p).sqrt(), (pl.col(p) - pl.col("y")).mean()
    return [pds.query_l1("y", p), rmse, bias, pds.query_mape("y", p), pds.query_r2("y", p)]


def fairlearn(path):
    rows = pl.read_parquet(path).to_pandas()
    functions = {
        "mae": metrics.mean_absolute_error,
        "rmse": metrics.root_mean_squared_error,
        "bias": lambda y, p: np.mean(p - y),
        "mape": metrics.mean_absolute_percentage_error,
        "r2": metrics.r2_score,
    }
    frames = [
        MetricFrame(
            metrics=functions, y_true=rows.y, y_pred=rows[p], sensitive_features=rows.region
        )
        for p in MODELS
    ]
    return np.vstack([part for frame in frames for part in (frame.overall, frame.by_group)])


def all_cells(result):
    return np.sort(np.ravel(result))


def reports(path):
    wide = dict.fromkeys("abcdefg", 1000)
    write_repeated(predictions(ROWS, models=MODELS, keys=wide), 1, path)
    apart = [(key,) for key in wide]
    contenders = {
        "ours": lambda: ours(path, apart),
        "one group_by each": lambda: one_group_by_each(path, apart, our_expressions),
    }
    show("report, 7 keys whose cross is the data", race(contenders, repeats=3, answer=all_cells))

    rows = predictions(ROWS, models=MODELS, keys=KEYS)
    write_repeated(rows.head(100_000), 1, path)
    contenders = {"ours": lambda: ours(path, ["region"]), "fairlearn": lambda: fairlearn(path)}
    show("report, 1 grouping, 100,000 rows", race(contenders, repeats=1, answer=all_cells))

    write_repeated(rows, 1, path)
    contenders = {
        "ours": lambda: ours(path),
        "polars-ds": lambda: one_group_by_each(path, GROUPINGS, polars_ds),
    }
    show("report, 7 groupings", race(contenders, repeats=1, answer=all_cells))
    page = Path(path).with_suffix(".html")
    for ci in (None, 0.95):
        make = partial(rg.report, path, "y", MODELS, by=GROUPINGS, metrics=METRICS, ci=ci)
        times = race({"ours": make, "its page": partial(make().write_html, page)}, repeats=3)
        show(f"report, ci={ci}, with a page of {page.stat().st_size / 1e6:.2f} MB", times)
    for times in (1, 10):
        write_repeated(rows, times, path)
        for options in ("", "sample_weight='w'", "ci=0.95"):
            call = (
                f"rg.report({path!r}, 'y', {MODELS}, by={GROUPINGS}, metrics={METRICS}, {options})"
            )
            print(
                f"| peak memory, report, {times * 10}M rows {options} "
                f"| {peak_megabytes(call):.0f} MB | |"
            )


def interval():
    rows = predictions(1_000_000)

    def bootstrap():
        low, _, high = rapidstats.Bootstrap(iterations=1000, seed=0).r2(rows["y"], rows["p"])
        return high - low

    def delta():
        table = rg.report(rows, "y", "p", metrics="r2", ci=0.95).table
        return (table["r2_high"] - table["r2_low"]).item()

    times = race({"ours": delta, "rapidstats": bootstrap}, repeats=1, answer=float, rtol=0.1)
    show("95% interval of R², 1M rows", times)


def command():
    def as_printed(output):
        return list(output.replace(b"--metric mape:zeros=skip", b'zeros="skip"'))

    flags = ["report", FLIGHTS, "--true", "actual", "--pred", "linear", "gbm", "--by", "origin"]
    call = f"rg.report({str(FLIGHTS)!r}, 'actual', ['linear', 'gbm'], by=['origin'])"
    contenders = {
        "ours": ["-m", "polars_regerr", *flags],
        "the same as a script": ["-c", f"import polars_regerr as rg; print({call})"],
    }
    runs = {
        name: lambda words=words: subprocess.check_output([sys.executable, *words])
        for name, words in contenders.items()
    }
    show("regerr report, flights sample", race(runs, repeats=11, answer=as_printed))
    timed = "import polars, time; t = time.time(); import polars_regerr; print(time.time() - t)"
    seconds = [float(subprocess.check_output([sys.executable, "-c", timed])) for _ in range(11)]
    show("import, after Polars", {"ours": np.median(seconds)})


def run(folder):
    reports(str(folder / "rows.parquet"))
    interval()
    command()
