"""Every aggregate as a plain loop in exact or 60-digit arithmetic, and data to try it on."""

import math
import sys
from decimal import Context, Decimal
from fractions import Fraction
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import polars_regerr as rg

ROOT = Path(__file__).parent.parent
FLIGHTS = ROOT / "examples" / "flights_sample.parquet"
PRECISE = Context(prec=60)


def precisely(function, *numbers):
    decimals = (PRECISE.divide(*map(Decimal, Fraction(x).as_integer_ratio())) for x in numbers)
    return Fraction(function(*decimals))


ln, power = partial(precisely, PRECISE.ln), partial(precisely, PRECISE.power)


def mean(loss):
    return lambda rows: sum(loss(y, p) * w for y, p, w in rows) / sum(w for *_, w in rows)


def root(metric):
    return lambda rows: math.sqrt(metric(rows))


def quantile(values, rows, q):
    ordered = sorted(zip(values, (w for *_, w in rows), strict=True))
    running = list(accumulate(w for _, w in ordered))
    i = next(i for i, reached in enumerate(running) if reached >= q * running[-1])
    tied = running[i] == q * running[-1] and i + 1 < len(ordered)
    return (ordered[i][0] + ordered[i + tied][0]) / 2


def skill(loss, baseline_loss, constant):
    def score(rows):
        if len(rows) < 2:
            return None
        if len({y for y, *_ in rows}) == 1:
            return 1 if loss(rows) == 0 else 0
        best = constant(rows)
        return 1 - loss(rows) / baseline_loss([(y, best, w) for y, _, w in rows])

    return score


def pinball(alpha):
    return mean(lambda y, p: max(alpha * (y - p), (alpha - 1) * (y - p)))


def d2_pinball(alpha):
    return skill(
        pinball(alpha), pinball(alpha), lambda rows: quantile([r[0] for r in rows], rows, alpha)
    )


def tweedie(k):
    k = Fraction(k)

    def deviance(y, p):
        if y == p:
            return 0
        if k == 1:
            return 2 * ((y * ln(y / p) if y else 0) - y + p)
        if k == 2:
            return 2 * (ln(p / y) + y / p - 1)
        first = power(max(y, 0), 2 - k) / ((1 - k) * (2 - k))
        return 2 * (first - y * power(p, 1 - k) / (1 - k) + power(p, 2 - k) / (2 - k))

    return mean(deviance)


def error_variance(rows):
    centre = mean(lambda y, p: y - p)(rows)
    return mean(lambda y, p: (y - p - centre) ** 2)(rows)


def adjusted_r2(rows):
    n = len(rows)
    return 1 - (1 - r2(rows)) * (n - 1) / (n - 2) if n > 2 else None


def huber(y, p):
    return (y - p) ** 2 / 2 if abs(y - p) <= 2 else 2 * (abs(y - p) - 1)


def winkler(y, p, penalty=8):
    lower, upper = Fraction(float(p) - 1), Fraction(float(p) + 1)
    return upper - lower + penalty * (max(lower - y, 0) + max(y - upper, 0))


def with_interval(metric, **options):
    """A metric of the interval p ± 1, called like any other."""

    def of_prediction(y, p, **more):
        p = (pl.col(p) if isinstance(p, str | list) else p).cast(pl.Float64)
        return metric(y, p - 1, p + 1, **options, **more)

    return of_prediction


def with_quantiles(metric):
    """A metric of the quartiles p ± 1, called like any other."""

    def of_prediction(y, p, **more):
        def forecast(column):
            column = (pl.col(column) if isinstance(column, str) else column).cast(pl.Float64)
            return rg.Forecast(quantiles={0.25: column - 1, 0.75: column + 1})

        return metric(y, list(map(forecast, p)) if isinstance(p, list) else forecast(p), **more)

    return of_prediction


# Twice the mean of the two pinball losses.
crps = mean(lambda y, p: winkler(y, p, 4) / 4)
mae, mse = mean(lambda y, p: abs(y - p)), mean(lambda y, p: (y - p) ** 2)
msle = mean(lambda y, p: ln((1 + y) / (1 + p)) ** 2)
mean_true = mean(lambda y, p: y)
r2 = skill(mse, mse, mean_true)

# name: (the library's metric with its options, the reference)
METRICS = {
    "mae": (rg.mae, mae),
    "mse": (rg.mse, mse),
    "rmse": (rg.rmse, root(mse)),
    "msle": (rg.msle, msle),
    "rmsle": (rg.rmsle, root(msle)),
    "mape": (
        rg.mape,
        mean(lambda y, p: abs(y - p) / max(abs(y), Fraction(sys.float_info.epsilon))),
    ),
    "smape": (rg.smape, mean(lambda y, p: 2 * abs(y - p) / (abs(y) + abs(p)) if y or p else 0)),
    "wape": (rg.wape, lambda rows: mae(rows) / mean(lambda y, p: abs(y))(rows)),
    "relative_bias": (
        rg.relative_bias,
        lambda rows: mean(lambda y, p: p - y)(rows) / mean(lambda y, p: abs(y))(rows),
    ),
    "crps": (with_quantiles(rg.crps), crps),
    "wql": (with_quantiles(rg.wql), lambda rows: crps(rows) / mean(lambda y, p: abs(y))(rows)),
    "bias": (rg.bias, mean(lambda y, p: p - y)),
    "huber": (partial(rg.huber, delta=2), mean(huber)),
    "medae": (
        rg.medae,
        lambda rows: quantile([abs(y - p) for y, p, _ in rows], rows, Fraction(1, 2)),
    ),
    "max_error": (rg.max_error, lambda rows: max(abs(y - p) for y, p, _ in rows)),
    "r2": (rg.r2, r2),
    "explained_variance": (rg.explained_variance, skill(error_variance, mse, mean_true)),
    "adjusted_r2": (partial(rg.adjusted_r2, n_features=1), adjusted_r2),
    "pinball": (partial(rg.pinball, alpha=0.75), pinball(Fraction(3, 4))),
    "d2_pinball": (partial(rg.d2_pinball, alpha=0.75), d2_pinball(Fraction(3, 4))),
    "d2_absolute_error": (rg.d2_absolute_error, d2_pinball(Fraction(1, 2))),
    "tweedie_deviance": (partial(rg.tweedie_deviance, power=1.5), tweedie(1.5)),
    "poisson_deviance": (rg.poisson_deviance, tweedie(1)),
    "gamma_deviance": (rg.gamma_deviance, tweedie(2)),
    "d2_tweedie": (partial(rg.d2_tweedie, power=1), skill(tweedie(1), tweedie(1), mean_true)),
    "mase": (partial(rg.mase, scale=4), mean(lambda y, p: abs(y - p) / 4)),
    "rmsse": (partial(rg.rmsse, scale=4), root(mean(lambda y, p: (y - p) ** 2 / 4))),
    "coverage": (with_interval(rg.coverage), mean(lambda y, p: float(p) - 1 <= y <= float(p) + 1)),
    "interval_score": (with_interval(rg.interval_score, alpha=0.25), mean(winkler)),
}
CALLS = {name: call for name, (call, _) in METRICS.items()}
BEST_CONSTANT = {"d2_pinball", "d2_absolute_error", "d2_tweedie"}
UNMERGEABLE = BEST_CONSTANT | {"medae"}

each_metric = pytest.mark.parametrize("name", METRICS)
weighted_or_not = pytest.mark.parametrize("weight", [None, "w"])


def exact(name, frame, weight=None):
    """The reference value on the columns y and p."""
    rows = frame.select("y", "p", pl.col(weight) if weight else pl.lit(1)).drop_nulls().rows()
    rows = [tuple(map(Fraction, row)) for row in rows if row[2] != 0]
    value = METRICS[name][1](rows) if rows else None
    return None if value is None else float(value)


def random_rows(seed, n=60, *, nulls=0.1, level=0.0):
    """Positive y, two models p and q, weights w with zeros, keys g and h, and a time t."""
    rng = np.random.default_rng(seed)
    y = level + rng.uniform(3, 9, n)
    frame = pl.DataFrame(
        {
            "g": rng.integers(0, 3, n),
            "h": rng.choice(["a", "b"], n).tolist(),
            "t": np.arange(n),
            "y": y,
            "p": y + rng.uniform(-2, 2, n),
            "q": y + rng.uniform(-1, 2.5, n),
            "w": rng.integers(0, 4, n).astype(float),
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(rng.random(n) >= nulls)).then(name).alias(name) for name in "hypqw"
    )


def close(expected, rel=1e-9, abs=1e-12):
    """Equal to within rounding, through lists and dicts; None and NaN match themselves."""
    if isinstance(expected, dict):
        return {key: close(item, rel, abs) for key, item in expected.items()}
    if isinstance(expected, list | tuple):
        return type(expected)(close(item, rel, abs) for item in expected)
    if isinstance(expected, int | float):
        return pytest.approx(expected, rel=rel, abs=abs, nan_ok=True)
    return expected


def value(frame, expression, engine="auto"):
    return frame.lazy().select(expression).collect(engine=engine).item()


def column(frame, expression, engine="auto"):
    return frame.lazy().select(expression).collect(engine=engine).to_series().to_list()
