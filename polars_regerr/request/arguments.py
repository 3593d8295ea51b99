"""The arguments that all analyses share, and the columns that they name."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from functools import wraps
from itertools import chain
from typing import Any, Literal, NamedTuple, TypedDict, cast

import polars as pl

from polars_regerr.io.conditions import parse_condition
from polars_regerr.io.source import ColumnUses
from polars_regerr.metrics.forecasts import Forecast, band_prefixes
from polars_regerr.metrics.metric import Metric
from polars_regerr.options import (
    Column,
    as_expression,
    as_list,
    check_choice,
    check_share,
    check_whole_number,
    refuse_unknown_options,
    spell_out_options,
)
from polars_regerr.request.keys import By, Cut, Key, flattened
from polars_regerr.request.models import Models
from polars_regerr.request.shapes import BACKTEST_KEYS
from polars_regerr.spelling import option
from polars_regerr.state.execute import check_executor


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


def analysis[F: Callable[..., Any]](*, without: Collection[str] = ()) -> Callable[[F], F]:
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


def check_options(options: AnalysisOptions, ci: float | None) -> None:
    """Raise for options that are wrong whatever the rows."""
    check_choice("rows", options.get("rows"), (None, "own", "common"))
    check_whole_number("seed", options.get("seed", 0), least=0)
    if ci is not None:
        check_share("ci", ci)
    elif options.get("cluster") is not None:
        raise ValueError("cluster only affects intervals; pass ci=0.95 as well")
    if options.get("executor") is not None:
        check_executor(options.get("executor"))
    if options.get("model") is None and options.get("on") is not None:
        raise ValueError(
            f"{option('on')} pairs the rows of long data, whose models {option('model')} must name"
        )
    if options.get("rows") == "common":
        require_pairs(options, option("rows", "common"))
    if options.get("sum_to") is not None:
        require_pairs(options, option("sum_to"))


def require_pairs(options: AnalysisOptions, what: str) -> None:
    """Raise for long data whose rows are not paired, which `what` needs them to be."""
    if options.get("model") is not None and options.get("on") is None:
        raise ValueError(
            f"{what} needs each model's rows paired with the others'; pass {option('on')} with "
            "the keys of what was predicted, such as an id"
        )


class Arguments(NamedTuple):
    """What an analysis was given, before any row is read."""

    y_true: Column
    y_pred: Models
    metrics: Mapping[str, Metric]
    options: AnalysisOptions
    baseline: str | None = None
    period: Column | None = None
    features: Sequence[Column] = ()

    @property
    def models(self) -> list[Column | Forecast]:
        """Those of `y_pred`, and the baseline if it is one more column."""
        if not isinstance(self.baseline, str | None):
            raise TypeError(f"baseline must be a model's name; got {type(self.baseline).__name__}")
        listed = as_list(self.y_pred)
        is_known = self.options.get("model") is not None or self.baseline in map(_label, listed)
        return listed if is_known else [*listed, *as_list(self.baseline)]

    @property
    def weight(self) -> Column | None:
        """The rows' weights."""
        weight = self.options.get("sample_weight")
        is_number = isinstance(weight, int | float)
        return pl.lit(weight, pl.Float64).alias("weight") if is_number else cast(Column, weight)

    @property
    def where(self) -> list[pl.Expr]:
        """The condition on the rows, if there is one."""
        return [parse_condition("where", each) for each in as_list(self.options.get("where"))]

    @property
    def keys(self) -> list[Column]:
        """The keys that all models share."""
        return flattened(*self._given("by", "per", "sum_to", "cluster"), self.period)

    @property
    def scales(self) -> list[Column]:
        """The columns that the metrics' options name, and that all models share."""
        return [c for metric in self.metrics.values() for c in chain(*metric.row_columns.values())]

    @property
    def others(self) -> list[Column]:
        """The features, and expressions that read what custom metrics read besides y and ŷ."""
        zero = pl.lit(0.0)
        custom = (
            m.function(zero, zero, **({"sample_weight": zero} if m.takes("sample_weight") else {}))
            for m in self.metrics.values()
            if m.is_custom
        )
        return [*custom, *self.features]

    def column_uses(self) -> ColumnUses:
        """What a source must convert. Anything that is no column is refused later, by name."""
        metrics, models = self.metrics.values(), self.models
        numbers = [c for m in models for c in (m.columns if isinstance(m, Forecast) else [m])]
        numbers += [c for metric in metrics for c in chain(*metric.model_columns.values())]
        numbers = [self.y_true, *numbers, *as_list(self.weight), *self.scales]
        keys = [*self.keys, *flattened(*self._given("model", "on"))]
        cuts = list(filter(None, map(Cut.parse, keys)))
        others = [*self.others, *self.where, *(n for c in cuts if c.cutoff for n in c.columns)]
        others += BACKTEST_KEYS if self.options.get("sum_to") is not None else ()
        bands = [prefix for m in models if isinstance(m, str) for prefix in band_prefixes(m)]
        return ColumnUses(
            numbers=[*_plain_names(numbers), *(cut.column for cut in cuts if cut.is_binned)],
            labels=_plain_names(keys),
            dates=[cut.column for cut in cuts if cut.is_period],
            others=_names_read([*numbers, *keys, *others]),
            number_prefixes=tuple(bands) if any(m.reads_forecast for m in metrics) else (),
        )

    def _given(self, *names: str) -> list[Any]:
        return [self.options.get(name) for name in names]


def _label(model: Column | Forecast) -> str | None:
    if isinstance(model, pl.Expr):
        return model.meta.output_name(raise_if_undetermined=False)
    return model.label if isinstance(model, Forecast) else model


def _plain_names(columns: Sequence[object]) -> list[str]:
    plain = (c for c in columns if isinstance(c, pl.Expr) and c.meta.is_column())
    return [*(c for c in columns if isinstance(c, str)), *(c.meta.output_name() for c in plain)]


def _names_read(columns: Sequence[object]) -> list[str] | None:
    """None if a selector or a pattern may read any column."""
    expressions = [as_expression(c).meta for c in columns if isinstance(c, Column)]
    if any(each.has_multiple_outputs() for each in expressions):
        return None
    return [name for each in expressions for name in each.root_names()]
