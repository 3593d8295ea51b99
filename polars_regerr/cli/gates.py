"""Conditions on a result's rows that fail the run."""

import re
from contextlib import suppress

import polars as pl

from polars_regerr.analyses.result import Answer
from polars_regerr.io.conditions import holds, parse_condition
from polars_regerr.options import check_choice
from polars_regerr.render.tables import printable
from polars_regerr.render.text import table_text

_MOST_LISTED = 10


def failure(text: str, result: Answer) -> str | None:
    """The rows that fail a gate, the worst first, if any do."""
    table = result.table
    sql = _with_quoted_names(text, table.columns)
    for grouping in result.question.groupings:
        prefix = _with_quoted_names(f"{grouping.name}:", table.columns)
        if sql.lstrip().startswith(prefix):
            table, sql = table.filter(grouping=grouping.name), sql.lstrip().removeprefix(prefix)
            break
    condition = parse_condition("fail_if", sql)
    names = list(dict.fromkeys(condition.meta.root_names()))
    for name in names:
        check_choice("a column of --fail-if", name, table.columns)

    labels = table.columns[: table.columns.index(next(iter(result.fields)))]
    measured = [name for name in names if name not in labels]
    table = table.with_columns(
        pl.col(name).fill_nan(None) for name in measured if table[name].dtype.is_float()
    )
    # A gate that cannot be judged fails.
    lacks_value = pl.any_horizontal(False, *(pl.col(name).is_null() for name in measured))
    is_unknown = result.lasting_rows & lacks_value
    failed = table.filter(pl.lit(holds("fail_if", sql, table)).fill_null(is_unknown))
    if failed.is_empty():
        return None
    with suppress(pl.exceptions.PolarsError):
        failed = failed.sort(_severity(sql), descending=True, nulls_last=True, maintain_order=True)
    columns, shown = list(dict.fromkeys(["n", *measured])), failed.head(_MOST_LISTED)
    listed = result.listing(shown, columns)
    title = f"{printable(text)} in {failed.height:,} of {table.height:,} rows"
    more = f"and {failed.height - shown.height:,} more" * (failed.height > shown.height)
    return table_text(listed._replace(title=title, remark=more))


def _with_quoted_names(text: str, columns: list[str]) -> str:
    """A name such as ``pinball:alpha=0.9`` may stand without its quotes."""
    odd = sorted((name for name in columns if not name.isidentifier()), key=len, reverse=True)
    bare = (rf"(?<![\w.])({re.escape(name)})(?![\w.])" for name in odd)
    pattern = "|".join([r"'[^']*'", r'"[^"]*"', *bare])
    return re.sub(pattern, lambda found: f'"{found[0]}"' if found.lastindex else found[0], text)


def _severity(sql: str) -> pl.Expr:
    """How far a row is beyond the limit of the gate's main comparison."""
    clauses = re.split(r"(?i)\s(?:and|or)\s", sql)
    matches = (re.fullmatch(r"([^<>]+)([<>])=?([^<>]+)", clause) for clause in clauses)
    comparisons = [found.groups() for found in matches if found]
    # A limit on the number of rows only says which segments count.
    for left, sign, right in sorted(comparisons, key=lambda each: each[0].strip(" (") == "n"):
        for sides in ((left, right), (left.lstrip(" ("), right.rstrip(" )"))):
            with suppress(pl.exceptions.PolarsError):
                value, limit = (pl.sql_expr(side).cast(pl.Float64) for side in sides)
                return value - limit if sign == ">" else limit - value
    return pl.col("n")
