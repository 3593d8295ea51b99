"""Column arguments, output names, edge values and errors."""

import math
import pickle
from datetime import date, datetime

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from reference import close, column, value

import polars_regerr as rg

ROWS = pl.DataFrame({"y1": [1, 2, 6], "y2": [2.0, 4, 9], "p1": [1, 3, 4], "p2": [5.0, 4, 6]})


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (rg.mae("y1", cs.starts_with("p")), {"p1_mae": 1, "p2_mae": 2}),
        (rg.mae(cs.starts_with("y"), cs.starts_with("p")), {"p1_mae": 1, "p2_mae": 2}),
        (rg.mae("^y.$", ["p2", "p1"]), {"p2_mae": 2, "p1_mae": 7 / 3}),
        (rg.mae(["y1", "y2"], "p1"), {"y1_p1_mae": 1, "y2_p1_mae": 7 / 3}),
        (rg.mae(["y1", "y1"], ["p1", pl.col("p2") * 2]), {"p1_mae": 1, "p2_mae": 7}),
        (rg.mae("y1", 2 * pl.col("p1", "p2"), multioutput=[1, 1]), {"mae": (7 / 3 + 7) / 2}),
        (rg.mae("y1", pl.col("p1", "p2").name.suffix(" x")), {"p1 x_mae": 1, "p2 x_mae": 2}),
        (pl.col("y1").implode().list.agg(rg.mae(1, pl.element())), {"y1": 2}),
        (rg.naive_mae("y1", order_by=["p2", "p1"]), {"naive_mae": 3}),
        (rg.adjusted_r2("y1", "p1", n_features=np.uint8(255)), {"p1_adjusted_r2": None}),
        (rg.mae("y1", 0), {"literal_mae": 3}),
        (rg.mae(2.0, "p1"), {"p1_mae": 4 / 3}),
        (rg.r2("y1", pl.col("y1").mean()), {"y1_r2": 0}),
        (rg.r2(1, "p1"), {"p1_r2": 0}),
        (rg.mae("y1", "p1", sample_weight=2), {"p1_mae": 1}),
        (rg.medae("y1", "p1", sample_weight=0.5), {"p1_medae": 1}),
        (rg.mae("y1", pl.col("y1").shift()), {"y1_mae": 2.5}),
        (rg.mae(rg.absolute_error("y1", "p1"), 0).alias("nested"), {"nested": 1}),
        (rg.coverage("y1", "p1", "p2"), {"coverage": 2 / 3}),
        (rg.mae("y1", ["p1", "p2"]).name.prefix("a_"), {"a_p1_mae": 1, "a_p2_mae": 2}),
    ],
)
def test_forms_of_columns(metric, expected, engine):
    assert ROWS.lazy().select(metric).collect(engine=engine).to_dicts() == [close(expected)]


@pytest.mark.parametrize(
    ("dtype", "y", "p"),
    [
        (pl.Int64, 2**63 - 1, -(2**63)),
        (pl.Int64, 2**62 + 1, 2**62),
        (pl.UInt64, 2**64 - 2, 2**64 - 1),
        (pl.UInt64, 0, 2**64 - 1),
        (pl.Int128, 2**126 + 3, 2**126),
        (pl.Int128, 2**127 - 1, -(2**127)),
        (pl.UInt128, 2**128 - 1, 2**128 - 4),
        (pl.Int8, 127, -128),
        (pl.Boolean, False, True),
    ],
)
def test_integers_are_subtracted_exactly(dtype, y, p, engine):
    rows = pl.DataFrame({"y": [y], "p": [p]}, schema={"y": dtype, "p": dtype})
    assert value(rows, rg.bias("y", "p"), engine) == float(p - y)


@pytest.mark.parametrize(
    "bad",
    [
        pl.Series(["1"]),
        pl.Series(["1"], dtype=pl.Categorical),
        pl.Series([date.min]),
        pl.Series([[1]]),
    ],
)
def test_other_dtypes_fail_when_the_query_is_planned(bad):
    query = pl.LazyFrame({"y": [1], "bad": bad})
    for metric in (rg.mae("y", "bad"), rg.mae("bad", "y"), rg.mae("y", "y", sample_weight="bad")):
        with pytest.raises(
            TypeError, match=rf"'bad' has dtype {type(bad.dtype).__name__}.*; .* it"
        ):
            query.select(metric).collect_schema()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rg.pinball("y1", "p1", alpha=2), "alpha must be a number from 0 to 1"),
        (lambda: rg.huber("y1", "p1", delta=0), "delta must be a number above 0"),
        (lambda: rg.mape("y1", "p1", zeros="drop"), "'epsilon', 'skip'"),
        (lambda: rg.tweedie_deviance("y1", "p1", power=0.5), "at most 0 or at least 1"),
        (lambda: rg.adjusted_r2("y1", "p1", n_features=-1), "whole number"),
        (lambda: rg.msle("y1", "p1", strict="no"), "True, False"),
        (lambda: rg.mae("y1", "p1", multioutput="variance_weighted"), "'uniform_average' or"),
        (lambda: rg.mae("y1", ["p1", "p2"], multioutput=[1]), "one weight per output"),
        (lambda: rg.mae("y1", ["p1", "p2"], multioutput=[1, -1]), "not negative"),
        (lambda: rg.mae(cs.starts_with("y"), cs.exclude("y1")), "y_true has 2, y_pred has 3"),
        (lambda: rg.mae("y1", cs.starts_with("z")), "y_pred matches no column"),
        (lambda: rg.mae("y1", ["p1", pl.col("p1") * 2]), "share a name"),
        (lambda: rg.mae("y1", "p1", window=3), "Rolling"),
        (lambda: rg.naive_mae("y1", season=0), "at least 1"),
    ],
)
def test_a_wrong_option_names_what_is_allowed(build, message):
    with pytest.raises(ValueError, match=message):
        ROWS.select(build())


def test_arrays_and_misspelt_options_are_refused():
    with pytest.raises(TypeError, match="Put arrays of values in a DataFrame"):
        rg.mae("y1", "p1", sample_weight=[1, 2, 3])
    with pytest.raises(TypeError, match="'weights'"):
        rg.mae("y1", "p1", weights="y2")


@pytest.mark.parametrize("metric", [rg.r2, rg.explained_variance, rg.d2_pinball, rg.d2_tweedie])
def test_constant_targets_without_force_finite(metric):
    rows = pl.DataFrame({"y": [0.1] * 3, "same": [0.1] * 3, "other": [0.1, 0.2, 0.3]})
    found = rows.select(metric("y", ["same", "other"], force_finite=False)).row(0)
    assert found == close((math.nan, -math.inf))


def test_variance_weighting_of_constant_outputs_is_uniform():
    rows = pl.DataFrame({"y1": [0.1] * 3, "y2": [0.7] * 3, "p": [0.1] * 3})
    assert value(rows, rg.r2(["y1", "y2"], "p", multioutput="variance_weighted")) == 0.5


@pytest.mark.parametrize(
    ("metric", "y", "p"),
    [(rg.msle, -1, 1), (rg.rmsle, 1, -2), (rg.poisson_deviance, 1, 0), (rg.gamma_deviance, 0, 1)],
)
def test_outside_the_domain(metric, y, p, engine):
    rows = pl.DataFrame({"g": [0, 0, 1, 1], "y": [y, 2, 2, y], "p": [p, 2, 2, None]})
    with pytest.raises(pl.exceptions.PolarsError, match=f"{metric.__name__} needs y_"):
        column(rows, metric("y", "p").over("g"), engine)
    lenient = column(rows, metric("y", "p", strict=False).over("g"), engine)
    assert lenient == close([math.nan, math.nan, 0, 0])
    assert value(rows.filter(g=1), metric("y", "p"), engine) == 0


def test_zero_denominators_null_their_group_alone():
    rows = pl.DataFrame({"g": [0, 0, 1], "y": [0, 0, 2], "p": [1, 1, 1], "s": [0, 1, 4]})
    assert column(rows, rg.wape("y", "p").over("g")) == [None, None, 0.5]
    assert column(rows, rg.rmsse("y", "p", scale="s").over("g")) == [None, None, 0.5]
    assert column(rows, rg.mape("y", "p", zeros="skip").over("g")) == [None, None, 0.5]
    assert value(rows, rg.mape("y", "p", epsilon=0.5)) == 1.5
    with pytest.raises(pl.exceptions.PolarsError, match="scale must not be negative"):
        rows.select(rg.mase("y", "p", scale=-pl.col("s")))


def test_errors_per_row(engine):
    rows = pl.DataFrame({"y": [0, 3, None, 1], "p": [1e17, 1, 1, -1]})
    assert column(rows, rg.squared_error("y", "p"), engine) == [1e34, 4, None, 4]
    assert column(rows, rg.relative_error("y", "p"), engine) == close([None, 2 / 3, None, 2])
    logs = column(rows, rg.log_error("y", "p", strict=False), engine)
    assert logs == close([-math.log(1e17), math.log(2), None, math.nan])


def test_naive_scales_sort_each_series_and_take_its_season(engine):
    history = pl.DataFrame(
        {
            "series": [*"aaaabbbbbc"],
            "season": [1] * 4 + [2] * 6,
            "t": [0, 1, 2, 3, 0, 1, 2, 3, 4, 0],
            "y": pl.Series([9, 5, 6, 2, 1, 8, 4, None, 0, 1], dtype=pl.UInt8),
        }
    ).sample(fraction=1, shuffle=True, seed=1)
    scales = [f("y", order_by="t", season="season") for f in (rg.naive_mae, rg.naive_mse)]
    found = history.lazy().group_by("series").agg(scales).sort("series").collect(engine=engine)
    assert found.columns == ["series", "naive_mae", "naive_mse"]
    assert found.rows() == [("a", 3, 11), ("b", 3.5, 12.5), ("c", None, None)]
    for season in (pl.col("season") - 1, pl.col("t") + 1, pl.col("season") + 0.5):
        with pytest.raises(pl.exceptions.PolarsError, match="one season per series"):
            column(history, rg.naive_mae("y", order_by="t", season=season).over("series"), engine)
    with pytest.raises(pl.exceptions.PolarsError, match="order_by is null"):
        value(history, rg.naive_mae("y", order_by=pl.col("t").replace(3, None)), engine)


@pytest.mark.parametrize("power", [1 - 1e-16, 1 + 2e-16, 2 - 2e-16, 2 + 1e-15, np.uint8(3)])
@pytest.mark.parametrize("metric", [rg.tweedie_deviance, rg.d2_tweedie])
def test_powers_from_a_grid(metric, power):
    expected = value(ROWS, metric("y1", "p1", power=round(float(power))))
    assert value(ROWS, metric("y1", "p1", power=power)) == close(expected)


def test_d2_has_no_baseline_outside_the_domain():
    rows = pl.DataFrame({"y": [-3, -2, 1], "p": 1})
    with pytest.raises(pl.exceptions.PolarsError, match="a mean of y_true above 0"):
        rows.select(rg.d2_tweedie("y", "p", power=-1))
    assert math.isnan(value(rows, rg.d2_tweedie("y", "p", power=-1, strict=False)))


def zoned(every):
    start, end = datetime(2024, 3, 29), datetime(2024, 4, 9)
    return pl.datetime_range(start, end, every, time_zone="Europe/Berlin", eager=True)


DAYS = pl.date_range(date(2024, 1, 1), date(2024, 1, 31), eager=True)
MONTHS = pl.date_range(date(2023, 8, 1), date(2025, 3, 1), "1mo", eager=True)
REGULAR = {
    "integers": [pl.int_range(5, 100, 5, eager=True).cast(pl.UInt8)],
    "days": [DAYS],
    "business days": [DAYS.filter(DAYS.dt.weekday() < 6)],
    "months": [MONTHS],
    "month ends": [MONTHS.dt.month_end()],
    "months as text": [MONTHS.dt.strftime("%Y-%m")],
    "years as fractions": [MONTHS.dt.year() + MONTHS.dt.month() / 12],
    "year and month": [MONTHS.dt.year(), MONTHS.dt.month()],
    "hours over a clock change": [zoned("1h")],
    "days over a clock change": [zoned("1d")],
    "date and hour": [zoned("1h").dt.date()[96:], zoned("1h").dt.hour()[96:]],
}


@pytest.mark.parametrize("kind", REGULAR)
def test_a_history_needs_one_row_per_period(kind, engine):
    times = {f"t{i}": time for i, time in enumerate(REGULAR[kind])}
    history = pl.DataFrame(times).with_columns(y=pl.row_index() ** 2, series=1)
    scale = rg.naive_mae("y", order_by=list(times), season=2)
    expected = history["y"].diff(2).mean()
    assert value(history.reverse(), scale, engine) == close(expected)
    assert value(history.clear(), scale, engine) is None
    both = pl.concat([history, history[:1].with_columns(series=2)]).lazy()
    grouped = both.group_by("series").agg(scale).sort("series").collect(engine=engine)
    assert grouped["naive_mae"].to_list() == close([expected, None])
    for row in (3, 4, 5):
        with pytest.raises(pl.exceptions.PolarsError, match="found a gap"):
            column(history.remove(pl.row_index() == row), scale.over("series"), engine)
        with pytest.raises(pl.exceptions.PolarsError, match="found a period twice"):
            value(pl.concat([history, history[row]]), scale, engine)


@pytest.mark.parametrize(
    ("lowers", "uppers"),
    [
        (["m-lo-95", "m-lo-80"], ["m-hi-80", "m-hi-95"]),
        (["a_lower", "b_lower"], ["b_upper", "a_upper"]),
        (["q05", "q10"], ["q90", "q95"]),
        (["low_0.025", "low_0.1"], ["high_0.9", "high_0.975"]),
    ],
)
def test_bounds_pair_by_their_names(lowers, uppers):
    rows = pl.DataFrame({"y": [9, 5], **dict(zip(lowers + uppers, [0, 2, 8, 10], strict=True))})
    assert rows.select(rg.coverage("y", lowers, uppers)).row(0) == (1, 0.5)


@pytest.mark.parametrize(
    ("lower", "upper"), [("m-lo-95", "m-hi-80"), (["a_lo", "b_lo"], "b_hi"), ("a_hi", "a_lo")]
)
def test_bounds_of_different_intervals_are_refused(lower, upper):
    rows = pl.DataFrame(
        dict.fromkeys(["y", "m-lo-95", "m-hi-80", "a_lo", "b_lo", "a_hi", "b_hi"], 1)
    )
    with pytest.raises(ValueError, match="not the ends of one interval"):
        rows.select(rg.interval_score("y", lower, upper, alpha=0.2))


@pytest.mark.parametrize("window", [None, rg.Rolling(2), rg.Rolling("2i", by="y1")])
def test_metrics_pickle(window):
    metric = rg.d2_pinball("y1", cs.starts_with("p"), window=window)
    pickled = pickle.dumps(metric)
    assert b"itertools" not in pickled  # From Python 3.14 on, its iterators don't pickle.
    assert ROWS.select(pickle.loads(pickled)).equals(ROWS.select(metric))


@pytest.mark.parametrize(
    ("targets", "predictions", "is_mispaired"),
    [
        (["water", "fat"], ["fat_p", "water_p"], True),
        (["y_water", "y_fat", "y_salt"], ["predFat", "other", "pred_salt"], True),
        (["y1", "y2"], ["y2_hat", "y1_hat"], True),
        (["water", "fat"], ["water_p", "fat_p"], False),
        (["fat", "fat_free"], ["fat_p", "fat_free_p"], False),
        (["y_1", "y_2"], ["p_0", "p_1"], False),
    ],
)
def test_targets_whose_names_show_a_mix_up_are_refused(targets, predictions, is_mispaired):
    rows = pl.DataFrame({name: [1.0] for name in (*targets, *predictions)})
    if is_mispaired:
        with pytest.raises(ValueError, match=f"{predictions[0]!r} is paired with {targets[0]!r}"):
            rows.select(rg.mae(targets, predictions))
    else:
        assert set(rows.select(rg.mae(targets, predictions)).row(0)) == {0}
