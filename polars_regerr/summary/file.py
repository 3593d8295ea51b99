"""A summary as a Parquet file, with its settings in the metadata."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from polars_regerr.io.errors import reading
from polars_regerr.io.formats import SUFFIXES, suffix_of
from polars_regerr.io.origins import Origin
from polars_regerr.io.paths import delta_table, list_files
from polars_regerr.io.write import replacing
from polars_regerr.summary.columns import from_table
from polars_regerr.summary.evidence import evidence_of, recorded_of
from polars_regerr.summary.settings import Stored
from polars_regerr.summary.versions import FORMAT_VERSION, upgraded_settings

_METADATA_KEY = "polars_regerr.summary"


def write_stored(stored: Stored, path: str | os.PathLike[str]) -> None:
    """Write the current version of the format."""
    metadata = {_METADATA_KEY: json.dumps({"version": FORMAT_VERSION, **stored.settings})}
    with replacing(path, stored.origin) as draft:
        stored.table.write_parquet(draft, metadata=metadata)


def read_stored(path: str | os.PathLike[str]) -> Stored:
    """Read any version of the format."""
    file = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(file):
        raise FileNotFoundError(f"no summary file found at {file}")
    with reading(file):
        if (metadata := _metadata(file)) is None:
            raise ValueError("it is not a summary; `summarize` makes one from rows")
        settings = upgraded_settings(json.loads(metadata), Path(file))
        table = pl.read_parquet(file, glob=False, hive_partitioning=False)
    evidence = evidence_of(stored := Stored(table, settings, Origin(frozenset([file]))))
    from_table(recorded_of(evidence), evidence.table, {})  # Names any column that it lacks.
    return stored


def summary_files(paths: Sequence[str]) -> list[str]:
    """The files that some paths stand for if they are summaries, and else none."""

    def is_summary(file: str) -> bool:
        with reading(file):
            return SUFFIXES.get(suffix_of(file)) == "parquet" and _metadata(file) is not None

    if any("://" in path for path in paths) or delta_table(paths):
        return []
    files = list(list_files(paths))
    examples = {is_summary(file): file for file in files}
    if len(examples) > 1:
        raise ValueError(f"{examples[True]} is a summary but {examples[False]} holds rows")
    return files if True in examples else []


def _metadata(file: str) -> str | None:
    with open(file, "rb") as opened:
        return pl.read_parquet_metadata(opened).get(_METADATA_KEY)
