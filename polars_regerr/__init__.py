"""Regression error metrics as Polars expressions. Importing this registers `.regerr`."""

from importlib import import_module
from typing import TYPE_CHECKING

from polars_regerr.metrics.deviances import d2_tweedie as d2_tweedie
from polars_regerr.metrics.deviances import gamma_deviance as gamma_deviance
from polars_regerr.metrics.deviances import poisson_deviance as poisson_deviance
from polars_regerr.metrics.deviances import tweedie_deviance as tweedie_deviance
from polars_regerr.metrics.errors import bias as bias
from polars_regerr.metrics.errors import huber as huber
from polars_regerr.metrics.errors import mae as mae
from polars_regerr.metrics.errors import max_error as max_error
from polars_regerr.metrics.errors import medae as medae
from polars_regerr.metrics.errors import mse as mse
from polars_regerr.metrics.errors import rmse as rmse
from polars_regerr.metrics.forecasts import Forecast as Forecast
from polars_regerr.metrics.probabilistic import crps as crps
from polars_regerr.metrics.probabilistic import wql as wql
from polars_regerr.metrics.quantiles import coverage as coverage
from polars_regerr.metrics.quantiles import d2_absolute_error as d2_absolute_error
from polars_regerr.metrics.quantiles import d2_pinball as d2_pinball
from polars_regerr.metrics.quantiles import interval_score as interval_score
from polars_regerr.metrics.quantiles import pinball as pinball
from polars_regerr.metrics.relative import mape as mape
from polars_regerr.metrics.relative import msle as msle
from polars_regerr.metrics.relative import relative_bias as relative_bias
from polars_regerr.metrics.relative import rmsle as rmsle
from polars_regerr.metrics.relative import smape as smape
from polars_regerr.metrics.relative import wape as wape
from polars_regerr.metrics.rows import absolute_error as absolute_error
from polars_regerr.metrics.rows import log_error as log_error
from polars_regerr.metrics.rows import relative_error as relative_error
from polars_regerr.metrics.rows import squared_error as squared_error
from polars_regerr.metrics.scaled import mase as mase
from polars_regerr.metrics.scaled import naive_mae as naive_mae
from polars_regerr.metrics.scaled import naive_mse as naive_mse
from polars_regerr.metrics.scaled import rmsse as rmsse
from polars_regerr.metrics.scores import adjusted_r2 as adjusted_r2
from polars_regerr.metrics.scores import explained_variance as explained_variance
from polars_regerr.metrics.scores import r2 as r2
from polars_regerr.namespace import RegerrNamespace as RegerrNamespace
from polars_regerr.reductions.windows import Cumulative as Cumulative
from polars_regerr.reductions.windows import Rolling as Rolling

if TYPE_CHECKING:
    from polars_regerr.analyses.compare import compare as compare
    from polars_regerr.analyses.drift import drift as drift
    from polars_regerr.analyses.find import find_segments as find_segments
    from polars_regerr.analyses.leaderboard import leaderboard as leaderboard
    from polars_regerr.analyses.report import Report as Report
    from polars_regerr.analyses.report import report as report
    from polars_regerr.analyses.result import Result as Result
    from polars_regerr.analyses.summarize import Summary as Summary
    from polars_regerr.analyses.summarize import merge as merge
    from polars_regerr.analyses.summarize import read_summary as read_summary
    from polars_regerr.analyses.summarize import summarize as summarize
    from polars_regerr.io.scan import scan as scan
    from polars_regerr.io.write import write as write
    from polars_regerr.request.actuals import with_actuals as with_actuals
    from polars_regerr.request.scales import with_scales as with_scales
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
    _OURS = (n for n, v in dict(globals()).items() if __name__ in getattr(v, "__module__", ""))
    __all__ = sorted([*_OURS, *_LATER])

    def __getattr__(name):
        if name not in _LATER:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LATER[name]}"), name)

    def __dir__():
        return __all__
