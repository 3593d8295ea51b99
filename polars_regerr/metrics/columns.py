"""Turn column arguments into named outputs of typed columns, at plan time."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import NamedTuple

import polars as pl

from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.pairing import matching_uppers, refuse_mispaired
from polars_regerr.reductions.base import Resolver, Scope, TypedColumn, at_plan_time
from polars_regerr.spelling import argument

Columns = str | pl.Expr | Forecast | float | Sequence[str | pl.Expr | Forecast]

SAMPLES = "samples"


class Output(NamedTuple):
    """One column of each argument, and the name that sets it apart from its siblings."""

    label: str
    columns: dict[str, TypedColumn]


def pair_columns(
    arguments: Mapping[str, Columns],
    resolve: Resolver,
    build: Callable[[list[Output], Scope], pl.Expr],
) -> pl.Expr:
    """Expand the arguments, pair them by position and hand the outputs to `build`.

    An argument of one column goes with every output. The second argument, or the only
    one, labels the outputs.
    """
    items = [(role, item) for role, value in arguments.items() for item in _parse(role, value)]
    packed = [role != SAMPLES and item.meta.has_multiple_outputs() for role, item in items]

    def with_dtypes(resolved: list[TypedColumn], scope: Scope) -> pl.Expr:
        by_role: dict[str, list[TypedColumn]] = {role: [] for role in arguments}
        for (role, _), is_packed, column in zip(items, packed, resolved, strict=True):
            by_role[role] += _unpack(column) if is_packed else [column]
        return build(_outputs(by_role), scope)

    inputs = [_pack(item) if pack else item for (_, item), pack in zip(items, packed, strict=True)]
    return resolve(inputs, with_dtypes)


def as_one_expression(expressions: Sequence[pl.Expr]) -> pl.Expr:
    """One expression that expands to all of `expressions`, each planned by itself."""
    if len(expressions) == 1:
        return expressions[0]
    positions = pl.struct(pl.lit(0).alias(str(i)) for i in range(len(expressions)))
    return at_plan_time(
        [positions.struct.unnest()], lambda picked: expressions[int(_name(picked[0]))]
    )


def forecasts_in(y_pred: Columns) -> list[Forecast]:
    """The models in `y_pred` if they are forecasts, and else none."""
    items = list(y_pred) if isinstance(y_pred, list | tuple) else [y_pred]
    forecasts = [item for item in items if isinstance(item, Forecast)]
    if 0 < len(forecasts) < len(items):
        raise TypeError("for this metric, y_pred cannot mix forecasts and plain columns")
    return forecasts


def _parse(role: str, value: Columns) -> list[pl.Expr]:
    if isinstance(value, str):
        return [pl.col(value)]
    if isinstance(value, pl.Expr):
        # Between selectors, `-` would be a set difference.
        return [value.as_expr() if isinstance(value, pl.selectors.Selector) else value]
    if isinstance(value, Forecast):
        return [value.central().alias(value.label)]
    if isinstance(value, Integral):
        return [pl.lit(int(value), pl.Int64)]
    if isinstance(value, Real):
        return [pl.lit(float(value), pl.Float64)]
    if isinstance(value, list | tuple) and all(
        isinstance(v, str | pl.Expr | Forecast) for v in value
    ):
        if not value:
            raise ValueError(f"{role} names no column")
        return [parsed for item in value for parsed in _parse(role, item)]
    raise TypeError(
        f"{role} must be a column name, a list of names, an expression, a selector or a number; "
        f"got {type(value).__name__}. Put arrays of values in a DataFrame and pass their names"
    )


def _pack(columns: pl.Expr) -> pl.Expr:
    """A struct, which carries several columns into a plan-time callback together."""
    # Its fields need distinct names, which those of `2 * pl.col("a", "b")` are not.
    numbered = at_plan_time(
        [columns], lambda one: one[0][0].alias(f"{os.urandom(8).hex()} {_name(one[0])}")
    )
    # Polars refuses an empty struct before we could say that a selector matched nothing.
    return pl.struct(numbered, pl.lit(None).alias("filler"))


def _unpack(column: TypedColumn) -> list[TypedColumn]:
    struct, dtype = column
    assert isinstance(dtype, pl.Struct)
    fields = list(zip(reversed(struct.meta.pop()), dtype.to_schema().items(), strict=True))[:-1]
    return [(_named(each, name.partition(" ")[2]), kind) for each, (name, kind) in fields]  # type: ignore[misc]


def _named(expression: pl.Expr, name: str) -> pl.Expr:
    plain = expression.meta.undo_aliases()
    has_name = plain.meta.output_name(raise_if_undetermined=False) == name
    return plain if has_name else plain.alias(name)


def _outputs(by_role: dict[str, list[TypedColumn]]) -> list[Output]:
    for role, columns in by_role.items():
        if not columns:
            raise ValueError(f"{role} matches no column")
        for column in columns:
            check_dtype(role, column)
    size = max(map(len, by_role.values()))
    if any(len(columns) not in (1, size) for columns in by_role.values()):
        counts = ", ".join(f"{role} has {len(columns)}" for role, columns in by_role.items())
        raise ValueError(f"column counts must be equal, or 1; {counts}")
    if "upper" in by_role:
        lowers, uppers = ([_name(c) for c in by_role[end]] for end in ("lower", "upper"))
        by_role["upper"] = [by_role["upper"][i] for i in matching_uppers(lowers, uppers)]
    main = list(by_role)[:2][-1]
    if 1 < len(by_role["y_true"]) == len(by_role[main]):
        targets, predictions = ([_name(c) for c in by_role[role]] for role in ("y_true", main))
        refuse_mispaired(targets, main, predictions)
    paired = [
        {role: columns[i % len(columns)] for role, columns in by_role.items()} for i in range(size)
    ]
    labels = [_name(columns[main]) for columns in paired]
    if len(set(labels)) < size:
        roles = [role for role, columns in by_role.items() if role == main or len(columns) > 1]
        labels = ["_".join(_name(columns[role]) for role in roles) for columns in paired]
    return [Output(*output) for output in zip(labels, paired, strict=True)]


def check_dtype(role: str, column: TypedColumn) -> None:
    dtype = column[1]
    if role == SAMPLES:
        dtype = getattr(dtype, "inner", pl.Float64())
    if dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Null | pl.Unknown):
        return
    if dtype.is_temporal():
        way_out = "convert it to a number first, with .dt.total_seconds() or .dt.epoch()"
    elif dtype.is_nested():
        way_out = "explode or unnest it first"
    else:
        way_out = "if it holds numbers, cast it with .cast(pl.String).cast(pl.Float64)"
    raise TypeError(
        f"{argument(role)} column {_name(column)!r} has dtype {dtype}, not a number; {way_out}"
    )


def _name(column: TypedColumn) -> str:
    return column[0].meta.output_name(raise_if_undetermined=False) or "value"
