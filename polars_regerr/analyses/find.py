"""Find the segments in which a model is bad."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from polars_regerr.analyses.leaderboard import nominal_level
from polars_regerr.analyses.result import About, Result, notes_on_rows, zeros_column
from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import N, Recorded, all_measures
from polars_regerr.inference.intervals import FEWEST_UNITS
from polars_regerr.metrics.catalogue import Metric, traits_of
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.naming import PRIVATE, Grouping
from polars_regerr.options import check_whole_number
from polars_regerr.request.keys import Column, as_list, named_columns
from polars_regerr.request.models import option_columns, read_metric
from polars_regerr.request.read import AnalysisOptions, Request, analysis, read_request
from polars_regerr.search.confirm import Confirmed, Losses, confirmed_segments
from polars_regerr.search.features import Feature, can_search
from polars_regerr.spelling import argument
from polars_regerr.state.accumulate import Job, in_threads
from polars_regerr.state.clusters import CLUSTER
from polars_regerr.state.execute import clear_errors
from polars_regerr.state.groups import Groups
from polars_regerr.state.sums import TermInputs

_MOST_SAMPLED_ROWS = 500_000
_MOST_SAMPLED_CELLS = 20_000_000
_FEATURE = f"{PRIVATE}feature "


@analysis(without=("by", "model", "on", "rows", "per", "sum_to", "executor"))
def find_segments(
    source: Any,
    y_true: Column,
    y_pred: Column | Forecast,
    *,
    features: Column | Sequence[Column] | None = None,
    metric: str | Metric = "mae",
    baseline: str | None = None,
    k: int = 10,
    depth: int = 2,
    min_rows: int = 30,
    **options: Unpack[AnalysisOptions],
) -> Result:
    """Search conditions on the features for segments in which a model's loss is high.

    Half of the rows, or of a sample of 500,000, are searched. A segment is kept only if the
    other half confirms it and each of its conditions, so noise gives an empty frame.

    Parameters
    ----------
    source, y_true
        As in `report`.
    y_pred
        One model.
    features
        Names or selectors. By default every column of numbers, times or labels, except the
        target, the predictions, the weight and identifiers.
    metric
        A metric that averages a loss per row, or ``"bias"``, which is bad in either direction.
    baseline
        Another model's column: find where `y_pred` is worse than that one.
    k
        The most segments to return.
    depth
        The most features in a segment.
    min_rows
        The fewest rows in a segment.

    Returns
    -------
    DataFrame
        Strongest first: `segment`, a condition for `pl.sql_expr`; its complete rows `n`; the
        metric's `value` in it and in the `rest`, less that of the baseline if there is one;
        `excess` and `row_share` as in `Report.worst`; and `p_adjusted`. All but the last are
        exact, on all rows.

    Examples
    --------
    >>> df = pl.DataFrame({"size": [i % 100 for i in range(2000)], "y": 0})
    >>> df = df.with_columns(p=pl.when(pl.col("size") >= 80).then(5).otherwise(1))
    >>> rg.find_segments(df, "y", "p").select("segment", "n", "value", "rest").rows()
    [('"size" >= 80', 400, 5.0, 1.0)]
    """
    for option, number in {"k": k, "depth": depth, "min_rows": min_rows}.items():
        check_whole_number(option, number, least=1)
    asked = [pl.all()] if features is None else as_list(features)
    request = read_request(
        source,
        y_true,
        y_pred,
        read_metric(metric),
        options,
        reserved=(),
        ci=0.95,
        baseline=baseline,
        more=asked,
    )
    assert request.sampling is not None
    assumption, request = (
        request.sampling.assumption,
        replace(request, is_common=True, sampling=None),
    )
    if len(request.models) != 1 + (baseline is not None):
        raise ValueError(
            f"{argument('y_pred')} must be one model, other than the baseline; "
            f"got {list(request.models)}"
        )
    names = _feature_names(request, asked, is_default=features is None)
    with clear_errors(request.source):
        sample, losses, share = _sample(request, names, options.get("seed", 0))
    columns = (sample[_FEATURE + name].alias(name) for name in names)
    usable = [
        f for f in in_threads(Feature.of, columns) if features is not None or not f.is_identifier
    ]
    ((name, metric),) = request.metrics.items()
    signs = [1] if traits_of(metric).best in ("low", None) else [1, -1]
    if baseline is not None and len(signs) > 1:
        raise ValueError(f"a baseline needs a loss, of which less is better; {name} is none")
    if len(signs) > 1:
        losses = losses._replace(loss=losses.loss - (nominal_level(metric) or 0))
    fewest = max(round(min_rows * share), FEWEST_UNITS)
    found = confirmed_segments(usable, losses, signs, k, depth, fewest)
    table, notes = _measured(request, found)
    against = f", minus that of {baseline}" if baseline else ""
    note = (
        f"value and rest are the {name} of {next(iter(request.models))}{against}, in the segment "
        f"and outside it. {len(usable):,} features were searched on {losses.split:,} rows, and "
        f"segments were confirmed on {len(losses.loss) - losses.split:,} others, assuming "
        f"{assumption}."
    )
    about = About("find", request, [], [note, *notes], baseline)
    return Result(table.filter(pl.col(N) >= min_rows), about)


def _feature_names(request: Request, asked: Sequence[Column], *, is_default: bool) -> list[str]:
    schema = request.source.frame.collect_schema()
    found = dict(each for column in asked for each in named_columns(column, schema))
    if is_default:
        used = [column for role, columns in request.given.items() for _, column in columns]
        used += [column for model in request.models.values() for column in model.columns]
        used += [c for name in request.models for c in Forecast.with_bands(name, schema).columns]
        taken = {name for column in used for name in column.meta.root_names()}
        taken |= {str(c) for each in option_columns(request.metrics, "row").values() for c in each}
        found = {n: c for n, c in found.items() if n not in taken and can_search(n, schema[n])}
    for name, column in found.items():
        if not column.meta.eq(pl.col(name)) or not can_search(name, schema[name]):
            raise ValueError(
                f"the feature {name!r} must be a stored column of numbers, times or labels"
            )
    if not found:
        raise ValueError("there is no column to search, besides the target and the predictions")
    return list(found)


def _sample(request: Request, features: list[str], seed: int) -> tuple[pl.DataFrame, Losses, float]:
    """The features and losses of some complete rows, and the share of all rows that is searched."""
    frame, (name,) = request.source.frame, request.metrics
    measures = {slot: m for slot, m in all_measures(request).items() if slot[1] == name}
    recorded = Recorded(measures, frame.collect_schema())
    means = [statistic.averages for statistic in recorded.statistics.values()]
    if recorded.unmergeable or not all(s.is_one_mean for s in recorded.statistics.values()):
        raise ValueError(f"{name} is no mean of a loss per row; use one such as mae, mse or bias")

    job = Job(recorded.layout, dict(request.keys), [])
    rows = frame.select(**job.columns(), **{_FEATURE + f: pl.col(f) for f in features})
    count = frame.select(pl.len()).collect().item()
    share = min(_MOST_SAMPLED_ROWS, _MOST_SAMPLED_CELLS // len(features)) / max(count, 1)
    if share < 1:
        # A draw for each row is fair however the file is sorted.
        draw = pl.col(PRIVATE).hash(seed) < int(share * 2**64)
        rows = rows.with_row_index(PRIVATE).filter(draw)
    sample = rows.collect()

    inputs = TermInputs(recorded.layout, sample)
    ((term, total),), *others = means
    weight = inputs.values(total)
    weighted = inputs.values(term) - sum(inputs.values(theirs) for ((theirs, _),) in others)
    if not np.isfinite(weighted).all():
        raise ValueError(f"the {name} of a row is NaN or infinite; drop or mend such rows first")
    random = np.random.default_rng(seed)
    order = random.permutation(np.flatnonzero(weight))
    if len(order) < 4 * FEWEST_UNITS:
        raise ValueError(
            f"a search needs at least {4 * FEWEST_UNITS} complete rows; got {len(order)}"
        )
    clusters, split = None, len(order) // 2
    if CLUSTER in request.keys:
        # The rows of a cluster stay together, or one half would repeat the other's luck.
        groups = Groups.of([sample[job.key_column(CLUSTER)].gather(order)], len(order))
        if groups.size < 2 * FEWEST_UNITS:
            raise ValueError(
                f"a search needs at least {2 * FEWEST_UNITS} clusters; got {groups.size}"
            )
        is_unseen = (random.permutation(groups.size) % 2 == 1)[groups.ids]
        halves = np.argsort(is_unseen, kind="stable")
        order, clusters, split = order[halves], groups.ids[halves], int((~is_unseen).sum())
    losses = Losses(weighted[order] / weight[order], weight[order], clusters, split)
    return sample[order], losses, min(share, 1) * split / len(order)


def _measured(request: Request, found: Sequence[Confirmed]) -> tuple[pl.DataFrame, list[str]]:
    """The segments' figures on all rows, from the engine of reports."""
    conditions = [" AND ".join(condition.sql() for condition in each.segment) for each in found]
    keys = {
        f"{PRIVATE}{i}": pl.sql_expr(text).fill_null(False) for i, text in enumerate(conditions)
    }
    request = replace(request, keys=keys, groupings=[Grouping(), *(Grouping((k,)) for k in keys)])
    estimates = Estimates(request, all_measures(request))
    (name,), (model, *others) = request.metrics, request.models
    sample = estimates.sample((model, name))

    def sums(of: str) -> list[pl.Series]:
        (terms,) = sample.recorded.statistics[of, name].averages
        return [pl.Series(sample.state.columns[term.name]) for term in terms]

    value, (total, size), count = (
        estimates.value((model, name)),
        sums(model),
        estimates.value((model, N)),
    )
    for baseline in others:
        value, total = value - estimates.value((baseline, name)), total - sums(baseline)[0]
    # Each segment's row follows that of the rest, after the overall one.
    measured = pl.DataFrame(
        {
            N: count,
            "value": value,
            "rest": value.shift(),
            "excess": total - total[0] / size[0] * size,
            "row_share": count / count[0],
            **zeros_column(estimates, model),
        }
    ).gather_every(2, 2)
    table = pl.DataFrame({"segment": pl.Series(conditions, dtype=pl.String)}).hstack(measured)
    p_adjusted = pl.Series([each.p_adjusted for each in found], dtype=pl.Float64)
    # A segment was tested without those before it, which can leave it better than all the rest.
    is_worse = table["excess"] * pl.Series([each.sign for each in found], dtype=pl.Int8) > 0
    table = table.with_columns(p_adjusted=p_adjusted).filter(is_worse)
    return table, notes_on_rows(estimates, [model])
