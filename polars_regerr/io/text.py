"""Read CSV, NDJSON and JSON files into one typed LazyFrame."""

import csv
import io
import json
import re
from collections.abc import Collection, Mapping, Sequence

import polars as pl

from polars_regerr.io.delimited import open_text, read_cells
from polars_regerr.io.errors import reading, require_columns
from polars_regerr.io.formats import Format
from polars_regerr.io.header import loosely
from polars_regerr.io.paths import Partition
from polars_regerr.io.streams import spool
from polars_regerr.io.values import Reading, typed
from polars_regerr.options import check_choice

_JSON_CHUNK = 1 << 26
# Python's json module writes these bare, though JSON has no such numbers.
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|(-?Infinity|NaN)')


def scan_text(
    files: Mapping[str, Partition],
    format: Format,
    *,
    numbers: Collection[str] = (),
    labels: Collection[str] = (),
    dates: Collection[str] = (),
    type_others: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str = "utf-8",
) -> pl.LazyFrame:
    """Read text files; `scan` describes the options.

    Without `type_others`, columns not named in `numbers`, `labels` or `dates` stay text.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    if separator is not None and len(separator) != 1:
        raise ValueError(f"separator must be one character; got {separator!r}")
    numbers, labels = _names(numbers), _names(labels)
    named = [*numbers, *labels, *dates]
    frames, separators = [], {}
    for file, partition in files.items():
        stored = [name for name in named if name not in partition]
        with reading(file):
            try:
                if format == "csv":
                    frame, found = read_cells(
                        file, separator=separator, encoding=encoding, wanted=stored
                    )
                    separators[found] = file
                else:
                    frame = _read_json(file, format, encoding)
            except UnicodeError:
                raise ValueError(
                    f"it is not {encoding} text; pass its encoding, such as encoding='cp1252' or "
                    "'utf-16' (--encoding on the command line)"
                ) from None
            except (LookupError, csv.Error) as error:
                raise ValueError(str(error)) from None
        frame = _spelled_as(frame, named)
        keys = partition.keys() - frame.collect_schema().keys()
        frames.append(
            frame.with_columns(
                pl.lit(value, pl.String).alias(key)
                for key, value in partition.items()
                if key in keys
            )
        )
        require_columns(named, frames[-1].collect_schema())
    if len(separators) > 1:
        # The separator is evidence for the decimal mark, which is settled for all at once.
        raise ValueError(
            f"{' and '.join(separators.values())} differ in their separator; scan them one by one"
        )
    if format == "csv":
        require_same_columns(list(files), [frame.collect_schema() for frame in frames])
    cells = pl.concat(frames, how="diagonal_relaxed")
    schema = cells.collect_schema()
    columns = [
        name
        for name, dtype in schema.items()
        if dtype == pl.String and (type_others or name in named)
    ]
    wanted = Reading(numbers, set(labels) - {*numbers, *dates}, decimal, date_format)
    origin = next(iter(files)) + " or a later file" * (len(files) > 1)
    return typed(
        cells,
        columns,
        wanted,
        separator=next(iter(separators), ","),
        origin=origin,
        quoted=format != "csv",
    )


def require_same_columns(files: Sequence[str], schemas: Sequence[pl.Schema]) -> None:
    """Raise unless all files have the same column names."""
    for file, schema in zip(files, schemas, strict=True):
        if odd := sorted(schema.keys() ^ schemas[0].keys()):
            raise ValueError(f"{file} and {files[0]} differ in their columns: only one has {odd}")


def _names(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _read_json(file: str, format: Format, encoding: str) -> pl.LazyFrame:
    frames = []
    with open_text(file, encoding) as opened:
        while text := "".join(opened.readlines(_JSON_CHUNK if format == "ndjson" else -1)):
            if "\0" in text:
                raise UnicodeError
            if text := text.replace("\r", "\n").strip():
                table = _parse_json(text).to_arrow()
                frames.append(spool(table.schema, table.to_batches()))
    if not frames:
        raise ValueError("it is empty")
    return pl.concat(frames, how="diagonal_relaxed")


def _parse_json(text: str) -> pl.DataFrame:
    def parse(valid: str) -> pl.DataFrame:
        read = pl.read_json if valid[0] == "[" else pl.read_ndjson
        try:
            return read(io.BytesIO(valid.encode()), infer_schema_length=None)
        except pl.exceptions.PolarsError:
            _blame_json([valid] if read is pl.read_json else valid.split("\n"))
            raise

    if "NaN" not in text and "Infinity" not in text:
        return parse(text)
    # As nulls they leave each column its own type; as text they keep their value.
    nulled = parse(_NOT_FINITE.sub(lambda found: found[1] or "null", text))
    quoted = parse(_NOT_FINITE.sub(lambda found: found[1] or f'"{found[2]}"', text))
    return nulled.with_columns(
        quoted[name].cast(pl.Float64)
        for name, dtype in nulled.schema.items()
        if quoted.schema[name] == pl.String and (dtype.is_numeric() or dtype == pl.Null)
    )


def _blame_json(documents: list[str]) -> None:
    """Raise for the first text that isn't JSON; Polars' message doesn't show it."""
    for document in filter(str.strip, documents):
        try:
            json.loads(document)
        except json.JSONDecodeError as error:
            near = document[max(error.pos - 60, 0) : error.pos + 20]
            raise ValueError(f"{near!r} is not valid JSON: {error.msg}") from None


def _spelled_as(frame: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """Rename columns that differ from a wanted name only in case or spacing."""
    columns = frame.collect_schema().names()
    renames = {}
    for name in set(names) - set(columns):
        alike = [c for c in columns if c not in names and loosely(c) == loosely(name)]
        if len(alike) == 1:
            renames[alike[0]] = name
    return frame.rename(renames)
