"""Run all benchmarks, or those named on the command line."""

import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

duckdb.sql("set enable_progress_bar = false")
print("| work | ours | the others' time, as a multiple of ours |\n|---|---|---|")
for name in sys.argv[1:] or [
    "expressions",
    "windows",
    "forecasts",
    "engine",
    "reports",
    "text",
    "search",
    "growth",
    "sources",
]:
    with TemporaryDirectory() as folder:
        import_module(f"benchmarks.{name}").run(Path(folder))
