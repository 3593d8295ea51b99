"""Clean CSV and NDJSON files of 400 MB, against DuckDB."""

import shutil
import subprocess
import sys

import duckdb
import polars as pl

import polars_regerr as rg
from benchmarks.harness import KEYS, MODELS, as_numbers, peak_megabytes, predictions, race, show

FLAGS = [
    "--true",
    "y",
    "--pred",
    "p",
    "p2",
    "--by",
    "region",
    "--metric",
    "mae",
    "--format",
    "json",
]


def rows_of(count):
    """Eleven columns: numbers, whole numbers, a label and a date."""
    return predictions(count, models=MODELS, keys=KEYS).with_columns(
        pl.col("y", "w", *MODELS).round(3),
        id=pl.row_index(),
        region=pl.format("region {}", "region"),
        day=(pl.row_index() % 365 + 19_000).cast(pl.Date),
    )


def as_duckdb_gives_it(table):
    return table.drop_nulls("region").pivot("y_pred", index="region", values="mae")


def against_duckdb(name, path):
    sql = f"select region, avg(abs(y - p)), avg(abs(y - p2)) from '{path}' group by region"
    script = (
        "import duckdb; duckdb.sql('set enable_progress_bar=false'); "
        f"duckdb.sql({sql!r}).fetchall()"
    )

    def report():
        return as_duckdb_gives_it(
            rg.report(path, "y", ["p", "p2"], by="region", metrics="mae").table
        )

    def query():
        return rg.scan(path).group_by("region").agg(rg.mae("y", ["p", "p2"])).collect()

    contenders = {
        "report": report,
        "a query on rg.scan": query,
        "DuckDB": lambda: duckdb.sql(sql).pl(),
    }
    times = race(contenders, repeats=3, answer=as_numbers)
    for work in ("report", "a query on rg.scan"):
        show(f"{name}, {work}", {"ours": times[work], "DuckDB": times["DuckDB"]})
    processes = {
        "ours": ["-m", "polars_regerr", "report", path, *FLAGS],
        "DuckDB, as a script": ["-c", script],
    }
    runs = {
        n: lambda w=words: subprocess.check_output([sys.executable, *w])
        for n, words in processes.items()
    }
    show(f"{name}, the command", race(runs, repeats=3))


def run(folder):
    csv, ndjson, large = (str(folder / name) for name in ("rows.csv", "rows.ndjson", "large.csv"))
    rows_of(5_700_000).write_csv(csv)
    rows_of(2_750_000).write_ndjson(ndjson)
    against_duckdb("CSV", csv)
    against_duckdb("NDJSON", ndjson)
    with open(large, "wb") as joined:
        for part in range(10):
            with open(csv, "rb") as source:
                source.readline(-1 if part else 0)
                shutil.copyfileobj(source, joined)
    for size, path in {"400 MB": csv, "4 GB": large}.items():
        peak = peak_megabytes(f"rg.report({path!r}, 'y', ['p', 'p2'], by='region')")
        print(f"| peak memory, report, {size} of CSV | {peak:.0f} MB | |")
