"""Open a source, bring its rows into shape, and say what is asked of them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from polars_regerr.evaluate.grid import MODEL
from polars_regerr.evaluate.model import Model
from polars_regerr.evaluate.question import Question
from polars_regerr.inference.sampling import Clustered, Independent
from polars_regerr.io.conditions import rows_where
from polars_regerr.io.errors import require_columns
from polars_regerr.io.scan import open_source
from polars_regerr.io.source import Source
from polars_regerr.metrics.columns import check_dtype
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.naming import PRIVATE
from polars_regerr.options import Column, as_list, check_choice
from polars_regerr.request.arguments import AnalysisOptions, Arguments, check_options
from polars_regerr.request.keys import Cut, KeyResolver, column_type, named_columns
from polars_regerr.request.models import read_models
from polars_regerr.request.predictions import Predictions
from polars_regerr.request.shapes import SUM_WEIGHT, refuse_sums_over_cutoffs, sum_rows, widen
from polars_regerr.spelling import advice, argument, option
from polars_regerr.state.clusters import CLUSTER, cluster_key
from polars_regerr.state.execute import clear_errors
from polars_regerr.state.separable import require_row_by_row


def read_request(
    source: Any, arguments: Arguments, reserved: Collection[str], ci: float | None = None
) -> tuple[Question, Predictions]:
    """The question and the rows of an analysis. No key may have a `reserved` name."""
    options = arguments.options
    check_options(options, ci)
    whole = open_source(source, arguments.column_uses())
    predictions = _predictions(_filtered(whole, arguments), arguments)
    with clear_errors(predictions.source):
        rows = predictions.source.frame
        if sum_to := KeyResolver(rows, (), whole.frame).resolve(options.get("sum_to")):
            refuse_sums_over_cutoffs(rows, [key for _, key in sum_to])
        if options.get("on") is not None:
            predictions = _paired(predictions, arguments)
        if arguments.baseline is not None:
            check_choice("baseline", arguments.baseline, predictions.models)
        keys = KeyResolver(predictions.source.frame, reserved, whole.frame)
        question = keys.question(
            arguments.metrics, options.get("by"), options.get("per"), arguments.period
        )
        written = {"keys": keys.as_written(), "sum_to": sum_to}
        predictions = replace(predictions, written={**predictions.written, **written})
        question = replace(question, is_common=options.get("rows") == "common", level=ci)
        question = _with_sampling(question, keys, options)
        return _summed(question, predictions, arguments) if sum_to else (question, predictions)


def _filtered(source: Source, arguments: Arguments) -> Source:
    schema, condition = source.frame.collect_schema(), arguments.options.get("where")
    if any(name.endswith("/n_missing/count_1") for name in schema):
        ways = advice("rg.read_summary(file).report() or rg.drift", "report or drift on it alone")
        raise ValueError(f"this is a summary, which keeps no rows; use {ways}")
    if condition is None:
        return source
    require_columns((n for each in arguments.where for n in each.meta.root_names()), schema)
    if arguments.options.get("executor") is not None:
        require_row_by_row(arguments.where, schema)
    return source.then(partial(rows_where, "where", condition))


def _predictions(source: Source, arguments: Arguments) -> Predictions:
    """The rows as they stand, once their actuals, weights and models are known to be numbers."""
    schema, options = source.frame.collect_schema(), arguments.options
    target, true = _one("y_true", arguments.y_true, schema)
    weights = [_one("sample_weight", each, schema) for each in as_list(arguments.weight)]
    models = read_models(true, arguments.models, arguments.metrics, schema)
    predicted = [(name, c) for name, model in models.items() for c in model.forecast.columns]
    written = {"y_true": [(target, true)], "sample_weight": weights, "y_pred": predicted}
    samples = {c.meta for model in models.values() for c in model.forecast.sample_columns}
    for role, columns in written.items():
        for name, column in columns:
            if column.meta not in samples:
                named = column if column.meta.is_column() else column.alias(name)
                check_dtype(role, (named, column_type(column, schema)))
    if not source.origin.files:
        measured = frozenset(_roots([column for _, column in chain(*written.values())], schema))
        source = source._replace(origin=source.origin._replace(columns=measured))
    return Predictions(
        source=source,
        target=target,
        models=models,
        model_key=_model_key(options.get("model"), list(models), schema),
        where=list(map(str, as_list(options.get("where")))),
        weight=weights[0][1] if weights else None,
        executor=options.get("executor"),
        written=written,
    )


def _model_key(key: Column | None, models: list[str], schema: pl.Schema) -> dict[str, pl.Expr]:
    if key is not None and len(models) > 1:
        raise ValueError(
            f"with {option('model')}, {argument('y_pred')} must be one model's columns; "
            f"got {models}"
        )
    return {} if key is None else {MODEL: _one("model", key, schema)[1]}


def _paired(long: Predictions, arguments: Arguments) -> Predictions:
    """Long data with a row for each value of `on`, and columns for each model."""
    (model,), on = long.models.values(), as_list(arguments.options.get("on"))
    # The keys of a prediction tell a reader which row a large error is on.
    shared = [*on, model.true, *as_list(long.weight), *arguments.scales, *arguments.keys]
    wide, models = widen(
        long.source.frame,
        long.model_key[MODEL],
        dict(KeyResolver(long.source.frame, ()).resolve(on)),
        model,
        _roots([*shared, *arguments.others], long.schema),
    )
    return replace(long, source=long.source.holding(wide), models=models, model_key={})


def _with_sampling(question: Question, keys: KeyResolver, options: AnalysisOptions) -> Question:
    """The question, with what it takes to be independent."""
    given = as_list(options.get("cluster"))
    if not (clusters := keys.resolve(given)):
        rows = "rows" if options.get("sum_to") is None else "sums"
        units = f"units of {', '.join(question.per)}" if question.per else rows
        return replace(question, sampling=Independent(f"independent {units}"))
    names = [name for name, _ in clusters]
    spelled = map(_spelled, given, names, strict=True) if len(given) == len(names) else names
    typed = [(key, column_type(key, keys.schema)) for _, key in clusters]
    key = cluster_key(typed, options.get("seed", 0))
    sampling = Clustered(f"clusters by {', '.join(spelled)}")
    return replace(question, keys={**question.keys, CLUSTER: key}, sampling=sampling)


def _spelled(key: Column, name: str) -> str:
    """A key's name or, for an expression that was given none, its text."""
    if isinstance(key, str) or key.meta.is_column_selection():
        return name
    return str(key) if key.meta.undo_aliases().meta.eq(key) else name


def _summed(
    question: Question, rows: Predictions, arguments: Arguments
) -> tuple[Question, Predictions]:
    """The same question, of the sums of the rows."""
    for name, model in rows.models.items():
        if len(model.predicted) > 1 or not model.forecast.is_plain:
            raise ValueError(
                f"{option('sum_to')} cannot sum the quantiles, samples or bounds of {name!r}: "
                "those of a sum are not the sums of those of its parts. Use metrics of the point"
            )
    level, true = dict(rows.written["sum_to"]), f"{PRIVATE}sum"
    columns = {name: f"{PRIVATE}sum {i}" for i, name in enumerate(rows.models)}
    summed = {true: next(iter(rows.models.values())).true}
    summed |= {columns[name]: model.point() for name, model in rows.models.items()}
    keys = {name: PRIVATE * 2 + name for name in question.keys}
    constant = {keys[name]: key for name, key in question.keys.items()}
    constant |= {n: pl.col(n) for n in _roots([*arguments.scales, *arguments.others], rows.schema)}
    sums, left_out = sum_rows(rows.source.frame, level, summed, constant, rows.weight)
    note = f"Rows are summed to {', '.join(level)}, and n counts those sums."
    if arguments.scales:
        note += " Each scale is taken to be that of the sums, not of their rows."
    if left_out:
        note += f" The sums leave out {left_out:,} rows that lack the actual or a prediction."
    return replace(question, keys={name: pl.col(key) for name, key in keys.items()}), replace(
        rows,
        source=rows.source.holding(sums, note),
        models={n: Model(pl.col(true), Forecast(pl.col(c), name=n)) for n, c in columns.items()},
        weight=None if rows.weight is None else pl.col(SUM_WEIGHT),
    )


def _one(role: str, column: Column, schema: pl.Schema) -> tuple[str, pl.Expr]:
    found = [each for item in as_list(column) for each in named_columns(item, schema)]
    if len(found) != 1:
        raise ValueError(f"{argument(role)} must be one column; got {[name for name, _ in found]}")
    return found[0]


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
