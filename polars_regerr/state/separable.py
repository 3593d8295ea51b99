"""Whether an expression gives the same values on part of the rows as on all of them."""

from collections.abc import Iterable

import polars as pl


def is_row_by_row(expression: pl.Expr, schema: pl.Schema) -> bool:
    """Whether each row's value depends on that row alone."""
    meta = expression.meta
    try:
        keeps_rows = not meta.root_names() or meta.is_length_preserving(schema=schema)
        return keeps_rows and meta.is_row_separable(schema=schema)
    except pl.exceptions.PolarsError:
        return False  # Such as for a column that the schema lacks.


def require_row_by_row(expressions: Iterable[pl.Expr], schema: pl.Schema) -> None:
    """Raise for an expression that an executor cannot run."""
    for expression in expressions:
        if not is_row_by_row(expression, schema):
            raise ValueError(
                f"an executor sees the rows in parts, but {expression} depends on other rows; "
                "store it as a column first, or leave out the executor"
            )
