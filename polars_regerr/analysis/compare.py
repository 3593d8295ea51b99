"""Paired comparison of models with a baseline."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from polars_regerr.analysis.inputs import (
    By,
    Column,
    Inputs,
    Models,
    as_list,
    key_columns,
    open_inputs,
    read_groupings,
    read_metrics,
)
from polars_regerr.analysis.intervals import benjamini_hochberg, interval, p_values, read_sampling
from polars_regerr.analysis.measures import Measure, Recorded, bind, count_complete
from polars_regerr.analysis.segments import measure_segments
from polars_regerr.io.origins import made_from, origins_of
from polars_regerr.metrics.catalogue import Metric, Traits
from polars_regerr.options import as_expression

if TYPE_CHECKING:
    from concurrent.futures import Executor

_OWN_COLUMNS = (
    *("grouping", "y_pred", "n", "difference", "low", "high"),
    *("p_value", "p_adjusted", "assumption"),
)


def compare(
    source: Any,
    y_true: Column,
    y_pred: Models,
    *,
    baseline: str,
    metric: str | Metric = "mae",
    by: By = None,
    sample_weight: Column | float | None = None,
    ci: float = 0.95,
    cluster: Column | None = None,
    seed: int = 0,
    executor: "Executor | None" = None,
) -> pl.DataFrame:
    """Test each model against a baseline, on the rows that both predicted.

    The difference is metric(model) − metric(baseline). Parameters other than these two
    are those of `report`.

    Parameters
    ----------
    baseline
        The name of the model to compare with. It need not be in `y_pred`.
    metric
        A name, or a callable such as ``partial(rg.pinball, alpha=0.9)``.

    Returns
    -------
    DataFrame
        `grouping`, the keys, `y_pred`, `n`, `difference`, its interval `low` and `high`,
        the two-sided `p_value`, `p_adjusted` by Benjamini–Hochberg over the whole table,
        and the `assumption` about which rows are independent.

    Examples
    --------
    >>> df = pl.DataFrame({"y": 0, "new": [1, 2] * 10, "old": [2, 4] * 10})
    >>> result = rg.compare(df, "y", "new", baseline="old")
    >>> result.select("difference", "low", "high", "assumption").row(0)
    (-1.5, -1.74, -1.26, 'independent rows')
    """
    if not isinstance(baseline, str):
        raise TypeError(f"baseline must be a column name; got {type(baseline).__name__}")
    chosen = read_metrics({"difference": metric})
    models = as_list(y_pred)
    names = [as_expression(m).meta.output_name(raise_if_undetermined=False) for m in models]
    if baseline not in names:
        models.append(baseline)
    keys = key_columns(by) + as_list(cluster)
    inputs = open_inputs(source, y_true, models, sample_weight, keys=keys, metrics=chosen)
    rivals = [model for model in inputs.models if model != baseline]
    if not rivals:
        raise ValueError(f"y_pred needs a model other than the baseline {baseline!r}")
    groupings = read_groupings(by, inputs.frame, _OWN_COLUMNS)
    sampling = read_sampling(ci, cluster, seed, inputs.frame)
    measures = {
        (model, name): measure
        for model in rivals
        for name, measure in _paired(chosen["difference"], inputs, model, baseline).items()
    }
    recorded = Recorded(measures, inputs.frame.collect_schema())
    segments = measure_segments(recorded, inputs, groupings, sampling, executor)

    def columns(model: str) -> dict[str, pl.Series]:
        n, difference = segments.values[model, "n"], segments.values[model, "difference"]
        errors = segments.standard_errors((model, "difference"), n)
        ends = interval(difference, errors, ci, Traits()).to_dict()
        return {"n": n, "difference": difference, **ends, "p_value": p_values(difference, errors)}

    table = segments.per_model({model: columns(model) for model in rivals}).with_columns(
        p_adjusted=benjamini_hochberg(pl.col("p_value")), assumption=pl.lit(sampling.assumption)
    )
    return made_from(table, origins_of(inputs.source.frame))


def _paired(metric: Metric, inputs: Inputs, model: str, baseline: str) -> Mapping[str, Measure]:
    ours, theirs = inputs.models[model], inputs.models[baseline]
    # With one shared target, the two sides also share what depends on it alone.
    true = pl.when(ours.is_not_null() & theirs.is_not_null()).then(inputs.true)
    of_model, of_baseline = (bind(metric, true, pred, inputs.weight) for pred in (ours, theirs))
    return {
        "n": bind(count_complete, true, ours, inputs.weight),
        "difference": lambda scope: of_model(scope) - of_baseline(scope),
    }
