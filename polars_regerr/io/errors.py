"""Errors that name the column or the file at fault."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

import polars as pl


class MissingColumnError(ValueError, pl.exceptions.ColumnNotFoundError):
    """A column is not in the data."""


class UnreadableFileError(ValueError):
    """A file is corrupt, truncated or not in the format of its name."""


def require_columns(names: Iterable[str], available: Collection[str], where: str = "") -> None:
    """Raise for the first name that is not available, with the nearest ones."""
    for name in names:
        if name not in available:
            by_case = {column.casefold(): column for column in available}
            nearest = get_close_matches(name.casefold(), by_case, n=5, cutoff=0)
            listed = ", ".join(repr(by_case[column]) for column in nearest) or "none"
            raise MissingColumnError(f"no column {name!r}{where}; the nearest names are {listed}")


@contextmanager
def reading(file: object) -> Iterator[None]:
    """Name `file` in whatever goes wrong while it is read."""
    try:
        yield
    except UnreadableFileError, MissingColumnError:
        raise
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise UnreadableFileError(f"cannot read {file}: {first_line(error)}") from error


def first_line(error: BaseException) -> str:
    """An error's message without the query plan that Polars appends."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def require_same_columns(files: Sequence[str], columns: Sequence[Collection[str]]) -> None:
    """Raise unless all files have the same column names."""
    for file, names in zip(files, columns, strict=True):
        if odd := sorted(set(names) ^ set(columns[0])):
            raise ValueError(f"{file} and {files[0]} differ in their columns: only one has {odd}")
