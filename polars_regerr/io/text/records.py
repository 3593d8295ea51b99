"""The cells of JSON and NDJSON files."""

import io
import json
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from pathlib import Path

import polars as pl

from polars_regerr.io.formats import COMPRESSIONS
from polars_regerr.io.spool import Spool, gathered
from polars_regerr.io.text.cells import (
    BATCH_ROWS,
    HEAD_ROWS,
    Cells,
    Unusual,
    count_in,
    is_utf8,
    open_text,
)
from polars_regerr.io.text.header import loosely
from polars_regerr.io.text.uniform import uniform_batches
from polars_regerr.io.text.values import Readings

_CHUNK_CHARACTERS = 1 << 26
# Python's json module writes these bare, though JSON has no such numbers.
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*")|(-?Infinity|NaN)')


class Records(Cells):
    """Read with the types of its first lines if they hold throughout, else with those of all."""

    is_quoted = True

    def __init__(
        self, file: str, expected: Collection[str], encoding: str, *, needs_all: bool
    ) -> None:
        self.file, self._encoding, self._needs_all = file, encoding, needs_all
        self._uniform_line = ""
        self._all: pl.LazyFrame | None = None
        with open_text(file, encoding) as text:
            start = text.read(64).lstrip()
        is_plain_file = is_utf8(encoding) and Path(file).suffix.lower() not in COMPRESSIONS
        self._is_array = start.startswith("[")
        if is_plain_file and start.startswith("{"):
            with open_text(file, encoding) as text:
                lines = list(islice(text, HEAD_ROWS))
            self.head, self._uniform_line = _parse("".join(lines)), lines[0]
            has_all = set(map(loosely, expected)) <= set(map(loosely, self.head.columns))
            if has_all and self.head.height >= HEAD_ROWS // 2:
                return
        self._read_all()

    def _read_all(self) -> None:
        frames = []
        with open_text(self.file, self._encoding) as opened:
            while text := "".join(opened.readlines(-1 if self._is_array else _CHUNK_CHARACTERS)):
                if text.strip():
                    chunk = _parse(text)
                    frames.append(Spool(chunk.schema, [chunk]).frame())
        if not frames:
            raise ValueError("it is empty")
        self._all = pl.concat(frames, how="diagonal_relaxed")
        self.head = self._all.head(HEAD_ROWS).collect()

    def batches(self, readings: Readings) -> Iterator[pl.DataFrame]:
        if self._all is not None:
            yield from self._all.collect_batches()
            return
        schema = {n: dtype for n, dtype in self.head.schema.items() if n in readings}
        try:
            if not schema or any(each == pl.Null or each.is_nested() for each in schema.values()):
                self._uniform_line = ""
                raise Unusual
            if self._uniform_line:
                yield from uniform_batches(self.file, self._uniform_line, self.head.schema, schema)
            else:
                yield from self._by_polars(schema)
        except Unusual, pl.exceptions.PolarsError:
            if not self._uniform_line:
                self._read_all()
            self._uniform_line = ""
            raise Unusual from None

    def _by_polars(self, schema: Mapping[str, pl.DataType]) -> Iterator[pl.DataFrame]:
        values, has_nulls = 0, False
        with open(self.file, "rb") as opened:
            chunks = pl.scan_ndjson(opened, schema=schema).collect_batches()
            for batch in gathered(chunks, lambda: BATCH_ROWS):
                values += sum(column.count() for column in batch)
                has_nulls |= any(column.has_nulls() for column in batch)
                yield batch
        if self._needs_all:
            # A key that first turns up further down would be dropped, so count the keys.
            (keys,) = count_in(self.file, lambda b: [(b[1:-1] == ord('"')) & (b[2:] == ord(":"))])
            if keys != values + (self._count_nulls() if has_nulls else 0):
                raise Unusual

    def _count_nulls(self) -> int:
        with open(self.file, "rb") as opened:
            nulls = pl.first().str.count_matches(r'": ?null').sum()
            return int(pl.scan_lines(opened).select(nulls).collect().item())


def _parse(text: str) -> pl.DataFrame:
    if "\0" in text:
        raise UnicodeError
    text = text.replace("\r", "\n").strip()
    if "NaN" not in text and "Infinity" not in text:
        return _parse_valid(text)
    # As nulls they leave each column its own type; as text they keep their value.
    nulled = _parse_valid(_NOT_FINITE.sub(lambda found: found[1] or "null", text))
    quoted = _parse_valid(_NOT_FINITE.sub(lambda found: found[1] or f'"{found[2]}"', text))
    return nulled.with_columns(
        quoted[name].cast(pl.Float64)
        for name, dtype in nulled.schema.items()
        if quoted.schema[name] == pl.String and (dtype.is_numeric() or dtype == pl.Null)
    )


def _parse_valid(text: str) -> pl.DataFrame:
    read = pl.read_json if text[0] == "[" else pl.read_ndjson
    try:
        return read(io.BytesIO(text.encode()), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # Polars' message doesn't show the text at fault.
        for document in filter(str.strip, [text] if read is pl.read_json else text.split("\n")):
            try:
                json.loads(document)
            except json.JSONDecodeError as error:
                near = document[max(error.pos - 60, 0) : error.pos + 20]
                raise ValueError(f"{near!r} is not valid JSON: {error.msg}") from None
        raise
