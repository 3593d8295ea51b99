"""Raise an error from inside a native query, and read its message back."""

import re
from collections.abc import Mapping
from typing import Any

import polars as pl

_PREFIX = "regerr: "


def guard(value: pl.Expr, *, bad: pl.Expr, message: str) -> pl.Expr:
    """Return `value`, but fail the query with `message` on a row where `bad` is true."""
    return pl.when(passes({message: bad})).then(value)


def passes(faults: Mapping[str, pl.Expr]) -> pl.Expr:
    """True on every row, or else the query fails with the first message whose fault is true."""
    # Polars has no raising expression. A failed cast quotes the text it could not parse,
    # costs next to nothing on good data, and keeps the query streaming.
    text: Any = pl
    for message, bad in faults.items():
        text = text.when(bad).then(pl.lit(_PREFIX + message.replace('"', "'")))
    passed: pl.Expr = text.cast(pl.Float64).is_null()
    return passed


def guard_message(error: BaseException) -> str | None:
    """Return the message of the guard that caused `error`, if one did."""
    found = re.search(f'"{_PREFIX}([^"]*)"', str(error).partition("\n\n")[0])
    return found[1] if found else None
