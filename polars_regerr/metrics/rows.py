"""Errors per row."""

import polars as pl

from polars_regerr.metrics.aggregates import Formula, aggregate
from polars_regerr.metrics.catalogue import documented
from polars_regerr.metrics.columns import Columns
from polars_regerr.metrics.pairs import Domain, Pairs
from polars_regerr.reductions.overlapping import Group


@documented
def absolute_error(y_true: Columns, y_pred: Columns) -> pl.Expr:
    """Absolute error of each row: |y − ŷ|.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [170, 160], "p": [180, 155]})
    >>> df.select(rg.absolute_error("y", "p")).to_series().to_list()
    [10.0, 5.0]
    """
    return _per_row("absolute_error", absolute, y_true, y_pred)


@documented
def squared_error(y_true: Columns, y_pred: Columns) -> pl.Expr:
    """Squared error of each row: (y − ŷ)².

    Examples
    --------
    >>> df = pl.DataFrame({"y": [170, 160], "p": [180, 155]})
    >>> df.select(rg.squared_error("y", "p")).to_series().to_list()
    [100.0, 25.0]
    """
    return _per_row("squared_error", squared, y_true, y_pred)


@documented
def relative_error(y_true: Columns, y_pred: Columns) -> pl.Expr:
    """Signed relative error of each row: (y − ŷ) / y, and null where y = 0.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [200, 0], "p": [250, 5]})
    >>> df.select(rg.relative_error("y", "p")).to_series().to_list()
    [-0.25, None]
    """

    def formula(pairs: Pairs) -> pl.Expr:
        return pl.when(pairs.true != 0).then(pairs.error / pairs.true)

    return _per_row("relative_error", formula, y_true, y_pred)


@documented
def log_error(y_true: Columns, y_pred: Columns, *, strict: bool = True) -> pl.Expr:
    """Signed log error of each row: ln(1 + y) − ln(1 + ŷ), for values above −1.

    Examples
    --------
    >>> df = pl.DataFrame({"y": [9, 9], "p": [4, 19]})
    >>> df.select(rg.log_error("y", "p")).to_series().to_list()
    [0.6931, -0.6931]
    """
    size = absolute_log("log_error", strict=strict)
    return _per_row("log_error", lambda p: size(p) * p.error.sign(), y_true, y_pred)


def _per_row(name: str, formula: Formula, y_true: Columns, y_pred: Columns) -> pl.Expr:
    return aggregate(name, formula, y_true, y_pred, {"window": Group()})


def absolute(pairs: Pairs) -> pl.Expr:
    return pairs.error.abs()


def squared(pairs: Pairs) -> pl.Expr:
    return pairs.error.pow(2)


def absolute_log(name: str, *, strict: bool) -> Formula:
    domain = Domain(name, "y_true and y_pred above -1", strict=strict)

    def formula(pairs: Pairs) -> pl.Expr:
        # One logarithm of the ratio, as the difference of two cancels for close values.
        smaller = pl.when(pairs.true < pairs.pred).then(pairs.true).otherwise(pairs.pred)
        return domain.apply((absolute(pairs) / (smaller + 1.0)).log1p(), outside=smaller <= -1)

    return formula


def mean_of(loss: Formula) -> Formula:
    return lambda pairs: pairs.reduce.mean(loss(pairs))


def mean_absolute(pairs: Pairs) -> pl.Expr:
    return pairs.reduce.mean_absolute(pairs.error, pairs.is_wrong)


def mean_error(pairs: Pairs) -> pl.Expr:
    return pairs.reduce.signed_mean(0.0 - pairs.error)


def mean_squared(pairs: Pairs) -> pl.Expr:
    return pairs.reduce.mean_square(pairs.error, pairs.is_wrong)


def root_of(formula: Formula) -> Formula:
    return lambda pairs: formula(pairs).sqrt()
