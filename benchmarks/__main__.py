"""Run all benchmarks, or those named on the command line."""

from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

NAMES = [
    "expressions",
    "windows",
    "forecasts",
    "engine",
    "reports",
    "text",
    "search",
    "growth",
    "sources",
]

parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", default=NAMES, metavar="name", help=", ".join(NAMES))
names = parser.parse_args().names

duckdb.sql("set enable_progress_bar = false")
print("| work | ours | the others' time, as a multiple of ours |\n|---|---|---|")
for name in names:
    with TemporaryDirectory() as folder:
        import_module(f"benchmarks.{name}").run(Path(folder))
