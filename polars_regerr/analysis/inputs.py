"""Read the arguments that `report`, `summarize` and `compare` share."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.io.errors import require_columns
from polars_regerr.io.files import Source
from polars_regerr.io.scan import open_source
from polars_regerr.metrics.catalogue import CATALOGUE, Metric, find_metric, split_options
from polars_regerr.options import as_expression
from polars_regerr.render.view import OVERALL

Column = str | pl.Expr
Models = Column | Sequence[Column]
By = Column | Sequence[Column | Sequence[Column]] | None
Metrics = str | Sequence[str | Metric] | Mapping[str, str | Metric] | None

DEFAULT_METRICS = ("mae", "rmse", "bias", "mape", "wape", "r2")

# The options of a metric that name a column.
_COLUMN_OPTIONS = ("scale", "upper")


class Groupings(NamedTuple):
    """Keys by name, and the sets of them that define segments."""

    keys: dict[str, pl.Expr]
    sets: list[tuple[str, ...]]


class Inputs(NamedTuple):
    """An open source and the columns to compare in it."""

    source: Source
    computed: list[pl.Expr]
    """Inputs that are expressions; each is added as a column before rows are grouped."""
    true: pl.Expr
    models: dict[str, pl.Expr]
    weight: pl.Expr | None

    @property
    def frame(self) -> pl.LazyFrame:
        return self.source.frame.with_columns(self.computed)


def as_list(value: Any) -> list[Any]:
    """None, one item or several, as a list."""
    if value is None:
        return []
    if isinstance(value, str | pl.Expr) or callable(value):
        return [value]
    if isinstance(value, Iterator):
        raise TypeError(
            "pass columns, keys and metrics as a list; an iterator can be read only once"
        )
    return list(value)


def read_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Callables by output name."""
    if isinstance(metrics, Mapping):
        named = list(metrics.items())
    else:
        listed = as_list(DEFAULT_METRICS if metrics is None else metrics)
        named = [(m if isinstance(m, str) else _callable_name(m), m) for m in dict.fromkeys(listed)]
    if not named:
        raise ValueError("metrics is empty")
    if len(dict(named)) < len(named):
        raise ValueError("two metrics have the same name; pass a dict of output names to metrics")
    return {name: find_metric(m) if isinstance(m, str) else m for name, m in named}


def open_inputs(
    source: Any,
    y_true: Column,
    y_pred: Models,
    sample_weight: Column | float | None,
    *,
    keys: Sequence[Column],
    metrics: Mapping[str, Metric],
) -> Inputs:
    """Open `source` and find the columns in it."""
    if isinstance(sample_weight, int | float):
        sample_weight = pl.lit(sample_weight, pl.Float64).alias("weight")
    numbers = [y_true, *as_list(y_pred), *as_list(sample_weight), *option_columns(metrics)]
    hints: dict[str, Any] = {"numbers": _names(numbers), "labels": _names(keys)}
    knows_all_columns = all(split_options(m)[0] in CATALOGUE.values() for m in metrics.values())
    if knows_all_columns and all(isinstance(column, str) for column in [*numbers, *keys]):
        hints["type_others"] = False
    opened = open_source(source, text_hints=hints)
    for column in numbers:
        expand(column, opened.frame)
    computed = []

    def columns_of(role: str, columns: Iterable[Column]) -> dict[str, pl.Expr]:
        found: dict[str, pl.Expr] = {}
        for column in columns:
            expression = as_expression(column)
            suffix = "" if expression.meta.is_column_selection() else f" ({role})"
            if suffix:
                computed.append(expression.name.suffix(suffix))
            for name in expand(column, opened.frame):
                if name in found and (suffix or not found[name].meta.eq(pl.col(name))):
                    raise ValueError(f"{role} holds {name!r} twice; give each its own .alias()")
                found[name] = pl.col(name + suffix)
        if not found or (role != "y_pred" and len(found) > 1):
            amount = "at least one column" if role == "y_pred" else "one column"
            raise ValueError(f"{role} must be {amount}; got {list(found)}")
        return found

    (true,) = columns_of("y_true", as_list(y_true)).values()
    models = columns_of("y_pred", as_list(y_pred))
    weight = None
    if sample_weight is not None:
        (weight,) = columns_of("sample_weight", [sample_weight]).values()
    return Inputs(opened, computed, true, models, weight)


def option_columns(metrics: Mapping[str, Metric]) -> list[Column]:
    """The columns that metrics read besides the true and predicted values."""
    options = (split_options(metric)[1] for metric in metrics.values())
    values = (each.get(option) for each in options for option in _COLUMN_OPTIONS)
    return [value for value in values if isinstance(value, str | pl.Expr)]


def key_columns(by: By) -> list[Column]:
    """Every key of every grouping."""
    return [key for grouping in as_list(by) for key in as_list(grouping)]


def read_groupings(by: By, frame: pl.LazyFrame, reserved: Collection[str]) -> Groupings:
    """The overall grouping and each of `by`. No key may have a `reserved` name."""
    keys: dict[str, pl.Expr] = {}
    sets: list[tuple[str, ...]] = [()]
    for grouping in as_list(by):
        names = []
        for key in as_list(grouping):
            expression = as_expression(key)
            for name in expand(key, frame):
                if expression.meta.is_column_selection():
                    expression = pl.col(name)
                elif expression.meta.has_multiple_outputs():
                    raise ValueError(f"the key {key} gives several columns; list them one by one")
                if name in reserved or name == OVERALL:
                    raise ValueError(
                        f"the key {name!r} clashes with a name in the output; "
                        f"rename it, as in pl.col({name!r}).alias({name + '_key'!r})"
                    )
                if not keys.setdefault(name, expression).meta.eq(expression):
                    raise ValueError(f"two different keys are named {name!r}; .alias() one")
                names.append(name)
        sets.append(tuple(dict.fromkeys(names)))
    return Groupings(keys, list(dict.fromkeys(sets)))


def expand(column: Column, frame: pl.LazyFrame) -> list[str]:
    """The names that a column argument gives."""
    if not isinstance(column, str | pl.Expr):
        raise TypeError(f"a column must be a name or an expression; got {type(column).__name__}")
    if isinstance(column, str) and column in ("", "*"):
        raise ValueError(f"{column!r} cannot name a column here; rename the column")
    expression, schema = as_expression(column), frame.collect_schema()
    require_columns(expression.meta.root_names(), schema)
    if expression.meta.is_column():
        return [expression.meta.output_name()]
    return frame.select(expression).collect_schema().names()


def _names(columns: Iterable[Column]) -> list[str]:
    plain = (
        c for c in columns if isinstance(c, str) or (isinstance(c, pl.Expr) and c.meta.is_column())
    )
    return [c if isinstance(c, str) else c.meta.output_name() for c in plain]


def _callable_name(metric: Metric) -> str:
    name = getattr(split_options(metric)[0], "__name__", "")
    if not name.isidentifier():
        raise ValueError(f"{metric!r} has no name; pass metrics as a dict of output names")
    return name
