"""Apply a formula to every output, in its scope, and name or average the results."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Literal, TypedDict

import polars as pl

from polars_regerr.metrics.columns import SAMPLES, Columns, Output, as_one_expression, pair_columns
from polars_regerr.metrics.pairs import WEIGHT_ROLE, Pairs
from polars_regerr.options import refuse_unknown_options
from polars_regerr.reductions.base import ReducerFactory, Scope, total
from polars_regerr.reductions.overlapping import Group, GroupMetric

Formula = Callable[[Pairs], pl.Expr]
Multioutput = Literal["raw_values", "uniform_average", "variance_weighted"] | Iterable[float]


class MetricOptions(TypedDict, total=False):
    """The options that every aggregate takes."""

    sample_weight: Columns | None
    window: Scope | None
    multioutput: Multioutput


DEFAULTS: MetricOptions = {"sample_weight": None, "window": None, "multioutput": "raw_values"}
# As in scikit-learn, only these can weight their outputs by the variance of y.
_BY_VARIANCE = ("r2", "explained_variance")


def aggregate(
    name: str,
    formula: Formula,
    y_true: Columns,
    y_pred: Columns,
    options: MetricOptions,
    **more: Columns,
) -> pl.Expr:
    """The metric `name` of predictions and `more` columns, named ``{y_pred}_{name}``."""
    return aggregate_arguments(name, formula, {"y_true": y_true, "y_pred": y_pred, **more}, options)


def aggregate_arguments(
    name: str, formula: Formula, arguments: Mapping[str, Columns], options: MetricOptions
) -> pl.Expr:
    """The metric `name` of any arguments; a lone output with no `y_pred` is named `name`."""
    refuse_unknown_options(name, options, DEFAULTS)
    options = DEFAULTS | options
    window = options["window"]
    if not isinstance(window, Scope | None):
        raise ValueError(f"window must be rg.Rolling(...), rg.Cumulative() or None; got {window!r}")
    averaging = _averaging(name, options["multioutput"])
    if (weight := options["sample_weight"]) is not None:
        arguments = {**arguments, WEIGHT_ROLE: weight}

    def build(outputs: list[Output], scope: Scope) -> pl.Expr:
        values = [_run(formula, output, scope) for output in outputs]
        if averaging == "raw_values":
            return name_outputs(name, values, outputs)
        if averaging == "variance_weighted":
            variances = [_run(_true_variance, output, scope) for output in outputs]
            return _by_variance(values, variances).alias(name)
        weights = [1.0] * len(values) if isinstance(averaging, str) else averaging
        return _average(values, weights).alias(name)

    if window is not None:
        return pair_columns(arguments, window.resolve, build)
    return GroupMetric.of(lambda resolve: pair_columns(arguments, resolve, build))


def name_outputs(name: str, values: Sequence[pl.Expr], outputs: Sequence[Output]) -> pl.Expr:
    """Give each output's value its column name."""
    if len(outputs) == 1 and not {"y_pred", SAMPLES} & outputs[0].columns.keys():
        return values[0].alias(name)
    names = [f"{output.label}_{name}" for output in outputs]
    if len(set(names)) < len(names):
        raise ValueError(f"outputs would share a name ({', '.join(names)}); .alias() the inputs")
    return as_one_expression([value.alias(n) for value, n in zip(values, names, strict=True)])


def _run(formula: Formula, output: Output, scope: Scope) -> pl.Expr:
    expressions, dtypes = zip(*output.columns.values(), strict=True)
    if isinstance(scope, Group):
        return formula(Pairs(output.columns, scope.reducer))

    def computation(columns: Sequence[pl.Expr], reducer: ReducerFactory) -> pl.Expr:
        typed = zip(columns, dtypes, strict=True)
        return formula(Pairs(dict(zip(output.columns, typed, strict=True)), reducer))

    return scope.finish(scope.run(computation, expressions), Pairs(output.columns).complete)


def _averaging(name: str, multioutput: object) -> str | list[float]:
    modes = ["raw_values", "uniform_average", *(["variance_weighted"] * (name in _BY_VARIANCE))]
    if isinstance(multioutput, str):
        if multioutput in modes:
            return multioutput
    elif isinstance(multioutput, Iterable):
        weights = [float(w) if isinstance(w, Real) else -1.0 for w in multioutput]
        if all(isfinite(w) and w >= 0 for w in weights) and sum(weights) > 0:
            return weights
    raise ValueError(
        f"multioutput of {name} must be {', '.join(map(repr, modes))} or a sequence of weights "
        f"that are not negative and not all 0; got {multioutput!r}"
    )


def _average(values: Sequence[pl.Expr], weights: Sequence[float]) -> pl.Expr:
    if len(weights) != len(values):
        raise ValueError(
            f"multioutput must hold one weight per output; got {len(weights)} for {len(values)}"
        )
    return total(v * w for v, w in zip(values, weights, strict=True) if w) / sum(weights)


def _true_variance(pairs: Pairs) -> pl.Expr:
    return pairs.reduce.variance(pairs.true)


def _by_variance(values: Sequence[pl.Expr], variances: Sequence[pl.Expr]) -> pl.Expr:
    spread = total(variances)
    weighted = total(value * variance for value, variance in zip(values, variances, strict=True))
    return pl.when(spread == 0).then(total(values) / len(values)).otherwise(weighted / spread)
