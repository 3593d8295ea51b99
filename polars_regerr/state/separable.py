"""Whether an expression gives the same values on part of the rows as on all of them."""

from collections.abc import Iterable
from inspect import signature

import polars as pl


def is_row_by_row(expression: pl.Expr, schema: pl.Schema) -> bool:
    """Whether each row's value depends on that row alone."""
    # Polars 2.0 takes no schema, and calls `x - x.mean()` separable: ask the inputs as well.
    is_separable = expression.meta.is_row_separable
    options = {"schema": schema} if "schema" in signature(is_separable).parameters else {}
    # What runs on the elements of one row's list may well aggregate them.
    of_rows = (e for e in expression.meta.pop() if e.meta.root_names() or "element()" not in str(e))
    inputs = (is_row_by_row(each, schema) for each in of_rows)
    try:
        is_constant = not expression.meta.root_names()
        keeps_rows = is_constant or expression.meta.is_length_preserving(**options)
        return is_separable(**options) and keeps_rows and all(inputs)
    except pl.exceptions.PolarsError:
        return False  # It cannot tell without the schema.


def require_row_by_row(expressions: Iterable[pl.Expr], schema: pl.Schema) -> None:
    """Raise for an expression that an executor cannot run."""
    for expression in expressions:
        if not is_row_by_row(expression, schema):
            raise ValueError(
                f"an executor sees the rows in parts, but {expression} depends on other rows; "
                "store it as a column first, or leave out the executor"
            )
