"""NDJSON whose lines all have the same keys in the same order, split at its commas.

A report is then 1.3 to 1.6 times as fast as through Polars' JSON reader, and pyarrow's is slower
still. Each cell must start with its key, so a line of any other form is noticed.
"""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import polars as pl

from polars_regerr.io.text.cells import Unusual
from polars_regerr.naming import PRIVATE

_CELL = re.compile(
    r'(?P<key>\s*\{?\s*"(?P<name>[^"\\]+)"\s*:\s*)(?:"[^"]*"|[\w.+-]+)(?P<end>\s*\})?'
)
_FLAGS = {"true": True, "false": False}
_FITS = f"{PRIVATE}fits"


class _Cell(NamedTuple):
    """The text around a value."""

    before: str
    after: str

    def holds(self, cell: pl.Expr) -> pl.Expr:
        starts = cell.str.starts_with(self.before)
        return starts & cell.str.ends_with(self.after) if self.after else starts

    def value(self, cell: pl.Expr, dtype: pl.DataType) -> pl.Expr:
        """Null unless it is of this type."""
        if dtype == pl.String:
            quoted = _Cell(self.before + '"', '"' + self.after)
            is_plain = ~cell.str.contains("\\", literal=True)
            return pl.when(quoted.holds(cell) & is_plain).then(quoted._inside(cell))
        if dtype == pl.Boolean:
            return self._inside(cell).replace_strict(_FLAGS, default=None, return_dtype=dtype)
        return self._inside(cell).cast(dtype, strict=False)

    def _inside(self, cell: pl.Expr) -> pl.Expr:
        inside = cell.str.strip_prefix(self.before)
        return inside.str.strip_suffix(self.after) if self.after else inside


def uniform_batches(
    file: str, first_line: str, schema: pl.Schema, names: Collection[str]
) -> Iterator[pl.DataFrame]:
    """The columns `names`. Raises Unusual or a PolarsError at a line unlike the first."""
    found = map(_CELL.fullmatch, first_line.rstrip("\r\n").split(","))
    forms = {each["name"]: _Cell(each["key"], each["end"] or "") for each in found if each}
    if list(forms) != schema.names() or len(forms) != first_line.count(",") + 1:
        raise Unusual
    cells = {name: pl.col(str(i)) for i, name in enumerate(forms)}
    values = {name: forms[name].value(cells[name], schema[name]) for name in names}
    fits = [form.holds(cells[name]) for name, form in forms.items()]
    for name, value in values.items():
        fits.append(value.is_not_null() | (cells[name] == "null".join(forms[name])))
    lines = pl.scan_csv(
        file,
        has_header=False,
        quote_char=None,
        schema={str(i): pl.String() for i in range(len(forms))},
        glob=False,
    ).filter(pl.any_horizontal(pl.all().is_not_null()))
    query = lines.select(pl.all_horizontal(fits).alias(_FITS), **values)
    for batch in query.collect_batches():
        if batch[_FITS].sum() < batch.height:
            raise Unusual
        yield batch
