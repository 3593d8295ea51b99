"""Regression error metrics as Polars expressions. Importing this registers `.regerr`."""

from importlib import import_module
from typing import TYPE_CHECKING

from polars_regerr.metrics.deviances import (
    d2_tweedie,
    gamma_deviance,
    poisson_deviance,
    tweedie_deviance,
)
from polars_regerr.metrics.errors import bias, huber, mae, max_error, medae, mse, rmse
from polars_regerr.metrics.forecasts import Forecast
from polars_regerr.metrics.probabilistic import crps, wql
from polars_regerr.metrics.quantiles import (
    coverage,
    d2_absolute_error,
    d2_pinball,
    interval_score,
    pinball,
)
from polars_regerr.metrics.relative import mape, msle, relative_bias, rmsle, smape, wape
from polars_regerr.metrics.rows import absolute_error, log_error, relative_error, squared_error
from polars_regerr.metrics.scaled import mase, naive_mae, naive_mse, rmsse
from polars_regerr.metrics.scores import adjusted_r2, explained_variance, r2
from polars_regerr.namespace import RegerrNamespace
from polars_regerr.reductions.windows import Cumulative, Rolling

if TYPE_CHECKING:
    from polars_regerr.analyses.compare import compare
    from polars_regerr.analyses.drift import drift
    from polars_regerr.analyses.find import find_segments
    from polars_regerr.analyses.leaderboard import leaderboard
    from polars_regerr.analyses.report import Report, report
    from polars_regerr.analyses.result import Result
    from polars_regerr.analyses.summarize import Summary, merge, read_summary, summarize
    from polars_regerr.io.scan import scan
    from polars_regerr.io.write import write
    from polars_regerr.request.actuals import with_actuals
    from polars_regerr.request.scales import with_scales
else:
    # Loaded on first use, so that a program that wants only expressions starts quickly.
    _LATER = {
        **dict.fromkeys(["Report", "report"], "analyses.report"),
        **dict.fromkeys(["Summary", "merge", "read_summary", "summarize"], "analyses.summarize"),
        "Result": "analyses.result",
        "compare": "analyses.compare",
        "leaderboard": "analyses.leaderboard",
        "with_actuals": "request.actuals",
        "with_scales": "request.scales",
        "drift": "analyses.drift",
        "find_segments": "analyses.find",
        "scan": "io.scan",
        "write": "io.write",
    }

    def __getattr__(name):
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LATER[name]}"), name)

    def __dir__():
        return __all__


__all__ = [
    "Cumulative",
    "Forecast",
    "RegerrNamespace",
    "Report",
    "Result",
    "Rolling",
    "Summary",
    "absolute_error",
    "adjusted_r2",
    "bias",
    "compare",
    "coverage",
    "crps",
    "d2_absolute_error",
    "d2_pinball",
    "d2_tweedie",
    "drift",
    "explained_variance",
    "find_segments",
    "gamma_deviance",
    "huber",
    "interval_score",
    "leaderboard",
    "log_error",
    "mae",
    "mape",
    "mase",
    "max_error",
    "medae",
    "merge",
    "mse",
    "msle",
    "naive_mae",
    "naive_mse",
    "pinball",
    "poisson_deviance",
    "r2",
    "read_summary",
    "relative_bias",
    "relative_error",
    "report",
    "rmse",
    "rmsle",
    "rmsse",
    "scan",
    "smape",
    "squared_error",
    "summarize",
    "tweedie_deviance",
    "wape",
    "with_actuals",
    "with_scales",
    "wql",
    "write",
]
