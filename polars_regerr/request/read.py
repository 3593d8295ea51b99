"""Read, once, the arguments that all analyses share."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, cast

import polars as pl

from polars_regerr.io.conditions import parse_condition, rows_where
from polars_regerr.io.errors import require_columns
from polars_regerr.io.origins import Origin
from polars_regerr.io.scan import open_source
from polars_regerr.io.source import ColumnUses, Files, Source
from polars_regerr.metrics.catalogue import Metric
from polars_regerr.metrics.columns import check_dtype
from polars_regerr.metrics.forecasts import Forecast, band_prefixes
from polars_regerr.naming import PRIVATE, Grouping
from polars_regerr.options import (
    check_choice,
    check_share,
    check_whole_number,
    refuse_unknown_options,
    spell_out_options,
)
from polars_regerr.request.keys import (
    By,
    Column,
    Cut,
    Key,
    KeyResolver,
    as_list,
    flattened,
    named_columns,
)
from polars_regerr.request.models import (
    Model,
    Models,
    custom_columns,
    option_columns,
    read_models,
    reads_forecast,
)
from polars_regerr.request.shapes import (
    BACKTEST_KEYS,
    MODEL,
    WEIGHT,
    refuse_sums_over_cutoffs,
    sum_rows,
    widen,
)
from polars_regerr.spelling import advice, argument, option
from polars_regerr.state.clusters import CLUSTER, cluster_key
from polars_regerr.state.execute import check_executor, clear_errors
from polars_regerr.state.separable import require_row_by_row

_SUMS = "independent sums"

F = TypeVar("F", bound=Callable[..., Any])


class AnalysisOptions(TypedDict, total=False):
    """The options that mean the same in every analysis."""

    by: By
    sample_weight: Column | float | None
    where: str | pl.Expr | None
    model: Column | None
    on: Key | None
    rows: Literal["own", "common"] | None
    per: Key | None
    sum_to: Key | None
    cluster: Key | None
    seed: int
    executor: Executor | None


_DOCS = {
    "by": """The groupings, besides the overall one. Each is a key or a tuple of keys. A key is a
    name, an expression, or a cut such as ``"ts:week"``, ``"price:q4"`` or ``"horizon"``.""",
    "sample_weight": "Row weights.",
    "where": "Use only the rows that meet this expression or Polars SQL condition.",
    "model": "For long data, the column that names the model; `y_pred` is then one column.",
    "on": "With `model`, the keys of what was predicted, which pair rows across models.",
    "rows": """``"own"`` measures each model on its own complete rows, and ``"common"`` all on the
    rows that every model predicted.""",
    "per": "The keys of a unit, such as a series. Each metric is computed per unit, then averaged.",
    "sum_to": "Sum actuals and predictions over the rows that share these keys, then measure.",
    "cluster": """Keys whose equal values mark rows that may be correlated, such as a
    day. Without them, rows, or the units of `per`, are taken as independent.""",
    "seed": "Decides what is drawn at random, such as the pools of more than 2,048 clusters.",
    "executor": """A `concurrent.futures.Executor` that reads the files or row groups, such as
    Dask's ``client.get_executor()``.""",
}


def analysis(*, without: Collection[str] = ()) -> Callable[[F], F]:
    """Spell out the shared options in a function's signature and docs."""

    def spell_out(function: F) -> F:
        @wraps(function)
        def checked(*args: Any, **options: Any) -> Any:
            refuse_unknown_options(function.__name__, options, known)
            return function(*args, **options)

        docs = {name: text for name, text in _DOCS.items() if name not in without}
        spell_out_options(checked, AnalysisOptions, docs, {"seed": 0})
        known = inspect.signature(checked).parameters
        return cast(F, checked)

    return spell_out


class Sampling(NamedTuple):
    """The confidence level, and what is taken to be independent."""

    level: float
    assumption: str


@dataclass(frozen=True)
class Request:
    """Rows in their final shape, and what to measure in them."""

    source: Source
    target: str
    true: pl.Expr
    models: Mapping[str, Model]
    """For long data that isn't paired, one model that stands for all; see `is_stacked`."""
    weight: pl.Expr | None
    metrics: Mapping[str, Metric]
    keys: Mapping[str, pl.Expr]
    """By name: those of groupings and units, and `MODEL` and `CLUSTER` if they are in use."""
    groupings: list[Grouping]
    per: tuple[str, ...] = ()
    period: tuple[str, ...] = ()
    is_common: bool = False
    sampling: Sampling | None = None
    executor: Executor | None = None
    where: tuple[str, ...] = ()
    given: Mapping[str, list[tuple[str, pl.Expr]]] = field(default_factory=dict)
    """By option, the columns as they were before any reshaping."""
    notes: tuple[str, ...] = ()
    stored: pl.DataFrame | None = None
    """A summary's table. The rows are then gone, and `source` has only their schema."""

    @property
    def origin(self) -> Origin:
        """Where the rows came from."""
        return self.source.origin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"executor": None}

    @property
    def is_stacked(self) -> bool:
        """Whether the models' rows stand below each other, told apart by the key `MODEL`."""
        return MODEL in self.keys


def read_request(
    source: Any,
    y_true: Column,
    y_pred: Models,
    metrics: Mapping[str, Metric],
    options: AnalysisOptions,
    *,
    reserved: Collection[str],
    ci: float | None = None,
    baseline: str | None = None,
    period: Column | None = None,
    more: Iterable[Column] = (),
    needs_pairs: str | None = None,
) -> Request:
    """Open `source` and bring its rows into shape.

    No key may have a `reserved` name. `more` are further columns to keep, and `needs_pairs`
    names the analysis if it compares models row by row.
    """
    get: Callable[..., Any] = options.get
    _check(options, ci, baseline, needs_pairs)
    weight = get("sample_weight")
    where = None if get("where") is None else parse_condition("where", get("where"))
    if isinstance(weight, int | float):
        weight = pl.lit(weight, pl.Float64).alias("weight")
    listed = as_list(y_pred)
    if baseline is not None and get("model") is None and baseline not in map(_label, listed):
        listed.append(baseline)
    row_columns = [c for columns in option_columns(metrics, "row").values() for c in columns]
    key_columns = flattened(*map(get, ("by", "per", "sum_to", "cluster")), period)
    others = [*custom_columns(metrics), *more]

    opened = open_source(
        source,
        column_uses(
            numbers=[y_true, *listed, *as_list(weight), *row_columns],
            keys=[*key_columns, *flattened(get("model"), get("on"))],
            others=[*others, *as_list(where), *BACKTEST_KEYS * (get("sum_to") is not None)],
            metrics=metrics,
        ),
    )
    schema = opened.frame.collect_schema()
    if any(name.endswith("/n_missing/count_1") for name in schema):
        ways = advice("rg.read_summary(file).report() or rg.drift", "report or drift on it alone")
        raise ValueError(f"this is a summary, which keeps no rows; use {ways}")
    unfiltered = opened.frame
    if where is not None:
        require_columns(where.meta.root_names(), schema)
        if get("executor") is not None:
            require_row_by_row([where], schema)
        opened = opened.then(partial(rows_where, "where", get("where")))
    target, true = _one("y_true", y_true, schema)
    given = {"y_true": [(target, true)]}
    if weight is not None:
        given["sample_weight"] = [_one("sample_weight", weight, schema)]
        weight = given["sample_weight"][0][1]
    models = read_models(listed, metrics, schema)
    given["y_pred"] = [(name, c) for name, m in models.items() for c in m.forecast.columns]
    for role, columns in given.items():
        for name, column in columns:
            if not any(
                column.meta == c.meta for m in models.values() for c in m.forecast.sample_columns
            ):
                _check_number(role, name, column, schema)

    if not isinstance(source, str | os.PathLike | Files | list | tuple):
        measured = frozenset(_roots([c for each in given.values() for _, c in each], schema))
        opened = opened._replace(origin=opened.origin._replace(columns=measured))

    with clear_errors(opened):
        if level := KeyResolver(opened.frame, (), unfiltered).resolve(get("sum_to")):
            refuse_sums_over_cutoffs(opened.frame, [key for _, key in level])
        model = None if get("model") is None else _one("model", get("model"), schema)[1]
        if model is not None and len(models) > 1:
            raise ValueError(
                f"with {option('model')}, {argument('y_pred')} must be one model's columns; "
                f"got {list(models)}"
            )
        if model is not None and get("on") is not None:
            on = dict(KeyResolver(opened.frame, ()).resolve(get("on")))
            # The keys of a prediction tell a reader which row a large error is on.
            shared = _roots(
                [*as_list(get("on")), true, *as_list(weight), *row_columns, *key_columns, *others],
                schema,
            )
            wide, models = widen(opened.frame, model, on, next(iter(models.values())), shared)
            opened, model = opened.holding(wide), None
        if baseline is not None:
            check_choice("baseline", baseline, models)

        keys = KeyResolver(opened.frame, reserved, unfiltered)
        request = Request(
            source=opened,
            target=target,
            true=true,
            models=models,
            weight=weight,
            metrics=metrics,
            groupings=keys.groupings(get("by")),
            per=keys.add(get("per"), is_shown=False),
            period=keys.add(period, is_shown=False),
            keys=keys.expressions,
            notes=opened.notes,
            is_common=get("rows") == "common",
            executor=get("executor"),
            where=tuple(map(str, as_list(get("where")))),
            given=given
            | {"keys": [(n, keys.as_written.get(n, k)) for n, k in keys.expressions.items()]},
        )
        clusters = keys.resolve(get("cluster"))
        extra = {} if model is None else {MODEL: model}
        if clusters:
            dtypes = (
                opened.frame.select(k.alias(str(i)) for i, (_, k) in enumerate(clusters))
                .collect_schema()
                .dtypes()
            )
            extra[CLUSTER] = cluster_key(
                list(zip((k for _, k in clusters), dtypes, strict=True)), get("seed", 0)
            )
        request = replace(request, keys={**request.keys, **extra})
        if ci is not None:
            request = replace(
                request, sampling=Sampling(ci, _assumption(options, request, clusters))
            )
        if level := keys.resolve(get("sum_to")):
            request = _summed(request, level, _roots([*row_columns, *others], schema))
    return request


def _check(
    options: AnalysisOptions, ci: float | None, baseline: object, needs_pairs: str | None
) -> None:
    check_choice("rows", options.get("rows"), (None, "own", "common"))
    check_whole_number("seed", options.get("seed", 0), least=0)
    if ci is not None:
        check_share("ci", ci)
    elif options.get("cluster") is not None:
        raise ValueError("cluster only affects intervals; pass ci=0.95 as well")
    if not isinstance(baseline, str | None):
        raise TypeError(f"baseline must be a model's name; got {type(baseline).__name__}")
    if options.get("executor") is not None:
        check_executor(options.get("executor"))
    if options.get("model") is None:
        if options.get("on") is not None:
            raise ValueError(
                f"{option('on')} pairs the rows of long data, whose models "
                f"{option('model')} must name"
            )
    elif options.get("on") is None:
        asked = {
            needs_pairs: needs_pairs,
            option("rows", "common"): options.get("rows") == "common",
            option("sum_to"): options.get("sum_to") is not None,
        }
        for what in filter(asked.get, asked):
            raise ValueError(
                f"{what} needs each model's rows paired with the others'; pass {option('on')} "
                "with the keys of what was predicted, such as an id"
            )


def _label(model: Column | Forecast) -> str | None:
    if isinstance(model, pl.Expr):
        return model.meta.output_name(raise_if_undetermined=False)
    return model.label if isinstance(model, Forecast) else model


def _one(role: str, column: Column, schema: pl.Schema) -> tuple[str, pl.Expr]:
    found = [each for item in as_list(column) for each in named_columns(item, schema)]
    if len(found) != 1:
        raise ValueError(f"{argument(role)} must be one column; got {[name for name, _ in found]}")
    return found[0]


def _check_number(role: str, name: str, column: pl.Expr, schema: pl.Schema) -> None:
    if column.meta.is_column():
        check_dtype(role, (column, schema[column.meta.output_name()]))
    else:
        (dtype,) = pl.LazyFrame(schema=schema).select(column).collect_schema().dtypes()
        check_dtype(role, (column.alias(name), dtype))


def _roots(columns: Iterable[Column], schema: pl.Schema) -> list[str]:
    """The columns of the source that these read."""
    names: list[str] = []
    for column in columns:
        if isinstance(column, str):
            cut = Cut.parse(column)
            names += cut.columns if cut and column not in schema else [column]
        elif column.meta.is_column_selection():
            names += [name for name, _ in named_columns(column, schema)]
        else:
            names += column.meta.root_names()
    require_columns(names, schema)
    return list(dict.fromkeys(names))


def column_uses(
    numbers: list[Any], keys: list[Any], others: list[Any], metrics: Mapping[str, Metric]
) -> ColumnUses:
    """What a source must convert. Anything that is no column is refused later, by name."""
    bands = [prefix for n in numbers if isinstance(n, str) for prefix in band_prefixes(n)]
    numbers = [c for n in numbers for c in (n.columns if isinstance(n, Forecast) else [n])]
    numbers += [c for columns in option_columns(metrics, "model").values() for c in columns]
    cuts = list(filter(None, map(Cut.parse, keys)))
    expressions = [c for c in (*numbers, *keys, *others) if isinstance(c, pl.Expr)]
    patterns = [c for c in (*numbers, *keys) if isinstance(c, str) and c.startswith("^")]

    def plain(columns: list[Any]) -> list[str]:
        named = (
            c
            for c in columns
            if isinstance(c, str) or (isinstance(c, pl.Expr) and c.meta.is_column())
        )
        return [c if isinstance(c, str) else c.meta.output_name() for c in named]

    read = [name for e in expressions for name in e.meta.root_names()]
    read += [*plain(others), *(name for cut in cuts if cut.cutoff for name in cut.columns)]
    has_selector = patterns or any(e.meta.has_multiple_outputs() for e in expressions)
    return ColumnUses(
        numbers=[*plain(numbers), *(cut.column for cut in cuts if cut.is_binned)],
        labels=plain(keys),
        dates=[cut.column for cut in cuts if cut.is_period],
        others=None if has_selector else read,
        number_prefixes=tuple(bands) if any(map(reads_forecast, metrics.values())) else (),
    )


def _assumption(
    options: AnalysisOptions, request: Request, clusters: list[tuple[str, pl.Expr]]
) -> str:
    def spelled(key: Column, name: str) -> str:
        if isinstance(key, str) or key.meta.is_column_selection():
            return name
        return str(key) if key.meta.undo_aliases().meta.eq(key) else name

    if clusters:
        listed = as_list(options.get("cluster"))
        names = [name for name, _ in clusters]
        return "clusters by " + ", ".join(
            map(spelled, listed, names) if len(listed) == len(names) else names
        )
    return independent_units(request) if options.get("sum_to") is None or request.per else _SUMS


def independent_units(request: Request) -> str:
    """What is taken to be independent where there are no clusters."""
    if request.per:
        return f"independent units of {', '.join(request.per)}"
    return _SUMS if "sum_to" in request.given else "independent rows"


def _summed(request: Request, level: list[tuple[str, pl.Expr]], kept: list[str]) -> Request:
    """The same request, on the sums of its rows."""
    for name, model in request.models.items():
        if len(model.columns) > 1 or not model.forecast.is_plain:
            raise ValueError(
                f"{option('sum_to')} cannot sum the quantiles, samples or bounds of {name!r}: "
                "those of a sum are not the sums of those of its parts. Use metrics of the point"
            )
    columns = {
        f"{PRIVATE}sum {i}": model.point() for i, model in enumerate(request.models.values())
    }
    models = {
        name: Model(Forecast(pl.col(column), name=name), {})
        for name, column in zip(request.models, columns, strict=True)
    }
    true = f"{PRIVATE}sum"
    constant = {PRIVATE * 2 + name: key for name, key in request.keys.items()}
    sums, left_out = sum_rows(
        request.source.frame,
        dict(level),
        {true: request.true, **columns},
        constant | {name: pl.col(name) for name in kept},
        request.weight,
    )
    note = f"Rows are summed to {', '.join(dict(level))}, and n counts those sums."
    if option_columns(request.metrics, "row"):
        note += " Each scale is taken to be that of the sums, not of their rows."
    if left_out:
        note += f" The sums leave out {left_out:,} rows that lack the actual or a prediction."
    return replace(
        request,
        source=request.source.holding(sums),
        true=pl.col(true),
        models=models,
        weight=None if request.weight is None else pl.col(WEIGHT),
        keys=dict(zip(request.keys, map(pl.col, constant), strict=True)),
        given={**request.given, "sum_to": level},
        notes=(*request.notes, note),
    )
