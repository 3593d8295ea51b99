"""Each window equals the plain metric on that window's rows."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from reference import BEST_CONSTANT, CALLS, close, column, each_metric, random_rows, weighted_or_not

import polars_regerr as rg

N = 150


def rough_rows():
    """Bursts, gaps, perfect runs, a constant run, a level shift, NaN, inf and tied times."""
    rng = np.random.default_rng(0)
    rows = random_rows(0, N)
    y, p = (rows[name].to_numpy().copy() for name in "yp")
    p[[10, 11, 13, 70, 72]] = [1e12, 3.3e9, 7e5, 1e12 / 3, 1e3]
    y[[12, 71]] = [1e12 / 7, 5e10]
    p[20:35] = y[20:35]
    y[40:52], p[46:52] = 5.1, 5.1
    p[55:65] = math.nan
    y[90:], p[90:] = y[90:] + 1e7, p[90:] + 1e7
    rows = rows.with_columns(
        y=pl.Series(y).fill_nan(None),
        p=pl.Series(p).fill_nan(None),
        t=np.cumsum(rng.choice([0, 1, 1, 2, 9], N, p=[0.2, 0.4, 0.2, 0.17, 0.03])),
    )
    rows[110, "p"], rows[130, "p"] = math.nan, math.inf
    rows[[110, 130], "y"], rows[[110, 130], "w"] = 1e7, 1.0
    return rows


ROWS = rough_rows()


def plain_per_window(rows, metric, in_window):
    """The metric without a window, on the rows j that `in_window` puts with each row i."""
    numbered = rows.with_columns(i=pl.int_range(pl.len()))
    ends = numbered.select(end="i", end_t="t", end_g="g")
    values = ends.join(numbered, how="cross").filter(in_window).group_by("end").agg(m=metric)
    return ends.join(values, on="end", how="left", maintain_order="left")["m"].to_list()


def last_rows(n):
    return (pl.col("end") - pl.col("i")).is_between(0, n - 1)


def last_times(size, closed="right"):
    return pl.col("t").is_between(pl.col("end_t") - size, pl.col("end_t"), closed)


def assert_same(found, expected, name):
    assert found == close(expected, 1e-6)
    if name in ("mae", "mse", "rmse", "mape", "smape", "max_error", "huber"):
        assert [x == 0 for x in found] == [x == 0 for x in expected]


@each_metric
@weighted_or_not
def test_row_windows(name, weight, engine):
    metric = lambda **window: CALLS[name]("y", "p", sample_weight=weight, **window)  # noqa: E731
    expected = [None] * 5 + plain_per_window(ROWS, metric(), last_rows(6))[5:]
    assert_same(column(ROWS, metric(window=rg.Rolling(6)), engine), expected, name)


@each_metric
@weighted_or_not
def test_time_windows_on_unsorted_rows_under_over(name, weight, engine):
    rows = ROWS.sample(fraction=1, shuffle=True, seed=0).with_columns(pl.col("g") % 2)
    in_window = last_times(9) & (pl.col("g") == pl.col("end_g"))
    expected = plain_per_window(rows, CALLS[name]("y", "p", sample_weight=weight), in_window)
    metric = CALLS[name]("y", "p", sample_weight=weight, window=rg.Rolling("9i", by="t"))
    assert_same(column(rows, metric.over("g"), engine), expected, name)


@each_metric
@weighted_or_not
def test_cumulative_windows(name, weight, engine):
    metric = CALLS[name]("y", "p", sample_weight=weight, window=rg.Cumulative())
    if name in BEST_CONSTANT or (name == "medae" and weight):
        with pytest.raises(ValueError, match="quadratic"):
            column(ROWS, metric, engine)
        return
    for rows in (ROWS, ROWS[20:], ROWS[40:], ROWS[55:], ROWS[90:], ROWS[112:]):
        expected = plain_per_window(rows, CALLS[name]("y", "p", sample_weight=weight), last_rows(N))
        assert_same(column(rows, metric, engine), expected, name)


@pytest.mark.parametrize("closed", ["right", "left", "both", "none"])
@pytest.mark.parametrize("name", ["mae", "r2", "max_error", "d2_absolute_error"])
def test_closed(name, closed, engine):
    expected = plain_per_window(ROWS, CALLS[name]("y", "p"), last_times(4, closed))
    window = rg.Rolling("4i", by="t", closed=closed)
    assert_same(column(ROWS, CALLS[name]("y", "p", window=window), engine), expected, name)

    evenly = ROWS.with_columns(t=pl.int_range(N))
    expected = plain_per_window(evenly, CALLS[name]("y", "p"), last_times(4, closed))
    window = rg.Rolling(4, closed=closed, min_samples=1)
    assert_same(column(ROWS, CALLS[name]("y", "p", window=window), engine), expected, name)


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        (rg.Rolling(3), [None, None, 2, 4, 4, 7]),
        (rg.Rolling(3, min_samples=2), [None, None, 2, 4, 4, 7]),
        (rg.Rolling(3, min_samples=1), [1, 1, 2, 4, 4, 7]),
        (rg.Rolling(3, min_samples=3), [None] * 6),
        (rg.Rolling("2i", by="t", min_samples=2), [None, None, None, 4, None, None]),
        (rg.Cumulative(min_samples=3), [None, None, None, 3, 3, 4.5]),
        (rg.Cumulative(closed="left"), [None, 1, 1, 2, 3, 3]),
    ],
)
def test_min_samples_counts_complete_rows(window, expected, engine):
    rows = pl.DataFrame({"t": range(6), "y": [1, None, 3, 5, None, 9]})
    assert column(rows, rg.mae("y", 0, window=window), engine) == close(expected)


@pytest.mark.parametrize("window", [rg.Rolling(5), rg.Cumulative()])
@pytest.mark.parametrize("multioutput", ["raw_values", "variance_weighted"])
@weighted_or_not
def test_over_with_order_by_and_several_models(window, multioutput, weight, engine):
    rows = random_rows(1)
    metric = rg.r2("y", ["p", "q"], window=window, sample_weight=weight, multioutput=multioutput)
    expected = pl.concat(part.select("t", metric) for part in rows.partition_by("g")).sort("t")
    found = rows.lazy().reverse().select("t", metric.over("g", order_by="t")).collect(engine=engine)
    assert np.ravel(found.sort("t").rows()).tolist() == close(np.ravel(expected.rows()).tolist())


@pytest.mark.parametrize("metric", [rg.r2, rg.d2_absolute_error])
@pytest.mark.parametrize("size", ["1d", "1mo", timedelta(hours=30)])
def test_calendar_windows_across_a_clock_change_with_null_times(metric, size, engine):
    rows = random_rows(2, 200).with_columns(
        t=(datetime(2024, 3, 1) + pl.duration(hours=pl.col("t") * 5))
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("Europe/Berlin")
    )
    expected = rows.rolling("t", period=size).agg(m=metric("y", "p"))["m"].to_list()
    untimed = rows.head(2).with_columns(pl.lit(None, rows["t"].dtype).alias("t"))
    found = column(
        pl.concat([untimed, rows]), metric("y", "p", window=rg.Rolling(size, by="t")), engine
    )
    assert found == close([None, None, *expected])


@pytest.mark.parametrize("name", ["mae", "d2_absolute_error"])
def test_inputs_are_evaluated_before_the_window(name):
    rows, window = random_rows(3), rg.Rolling(4)
    expected = column(
        rows.with_columns(p=pl.col("y").shift()), CALLS[name]("y", "p", window=window)
    )
    assert column(rows, CALLS[name]("y", pl.col("y").shift(), window=window)) == close(expected)
    assert column(rows.clear(), CALLS[name]("y", "p", window=window)) == []


def test_bursts_of_any_size_leave_no_trace_in_a_long_column(engine):
    rng = np.random.default_rng(4)
    errors = rng.uniform(0.1, 1, 300_000)
    errors[rng.integers(0, len(errors), 3000)] = 10 ** rng.uniform(-100, 100, 3000)
    found = column(pl.DataFrame({"y": errors}), rg.mse("y", 0, window=rg.Rolling(20)), engine)
    expected = np.lib.stride_tricks.sliding_window_view(errors**2, 20).mean(axis=1)
    np.testing.assert_allclose(found[19:], expected, rtol=1e-12)


@pytest.mark.parametrize("name", ["r2", "d2_tweedie", "d2_absolute_error"])
@weighted_or_not
def test_bursts_leave_no_trace_on_the_slow_path_without_nulls(name, weight, engine):
    rows = ROWS.drop_nulls().filter(pl.col("w") > 0).head(50)
    expected = plain_per_window(rows, CALLS[name]("y", "p", sample_weight=weight), last_rows(3))
    metric = CALLS[name]("y", "p", sample_weight=weight, window=rg.Rolling(3, min_samples=1))
    assert_same(column(rows, metric, engine), expected, name)


@pytest.mark.parametrize("window", [rg.Rolling(500), rg.Rolling("500i", by="t")])
def test_the_slow_path_refuses_work_that_would_not_fit_in_memory(window, engine):
    rows = pl.DataFrame({"y": np.arange(300_000.0)}).with_columns(t=pl.row_index())
    metric = rg.r2("y", 0, sample_weight=1, window=window)
    with pytest.raises(pl.exceptions.PolarsError, match="use a shorter window"):
        column(rows, metric, engine)
    # The streaming engine takes the series a few at a time instead.
    with pytest.raises(pl.exceptions.PolarsError, match="fewer series at a time"):
        rows.select(metric.over(pl.col("t") // 3000))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: rg.Rolling("2i", by=["t"]), "one time column"),
        (lambda: rg.Rolling(0), "at least 1"),
        (lambda: rg.Rolling("7d"), "pass by="),
        (lambda: rg.Rolling(7, by="t"), "duration"),
        (lambda: rg.Rolling("-7d", by="t"), "positive duration"),
        (lambda: rg.Rolling(3, min_samples=4), "at most"),
        (lambda: rg.Cumulative(closed="open"), "'right', 'left'"),
    ],
)
def test_wrong_windows(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize("window", [rg.Rolling(2), rg.Rolling("2i", by="week"), rg.Cumulative()])
def test_a_median_of_infinite_errors_by_a_small_integer(window, engine):
    rows = pl.DataFrame({"week": pl.Series(range(4), dtype=pl.Int8), "y": [0.0, *[math.inf] * 3]})
    assert column(rows, rg.medae("y", 0, window=window), engine)[1:] == [math.inf] * 3


def sales(seed, *, zeros):
    """Huge errors, perfect runs, constant runs and, if asked for, days without sales."""
    rng, n = np.random.default_rng(seed), 240
    y = rng.uniform(80, 120, n) * 10.0 ** rng.integers(-2, 5)
    p = y * rng.uniform(0.8, 1.2, n)
    y[100:125], y[150:170] = y[100], y[150]
    p[rng.choice(60, 20, replace=False)] *= rng.uniform(1, 1e7, 20)
    p[70:85], p[110:125] = y[70:85], y[110:125]
    if zeros:
        y[rng.choice(60, 20, replace=False)] = 0
        y[180:210] *= rng.random(30) < 0.1
        p[180:220] *= rng.random(40) < 0.1
        y[190:200] = p[190:200] = 0
    w = np.where(rng.random(n) < 0.1, 0, 10 ** rng.uniform(-1, 2, n))
    rows = pl.DataFrame({"t": np.arange(n), "g": "all", "y": y, "p": p, "w": w})
    return rows.with_columns(pl.when(pl.Series(rng.random(n) >= seed % 2 / 10)).then("p"))


def polars_own_windows(rows, metric):
    """Each way to ask Polars for the last 7 periods."""
    dynamic = {"every": "1i", "period": "7i", "offset": "-7i", "closed": "right", "label": "right"}
    rolled = metric.rolling("t", period="7i")
    return [
        rows.rolling("t", period="7i").agg(metric),
        rows.rolling("t", period="7i", group_by="g").agg(metric),
        rows.group_by_dynamic("t", **dynamic).agg(metric).head(240),
        rows.select(rolled),
        rows.select(rolled.over("g")),
        rows.select((metric * 1).rolling("t", period="7i")),
        rows.group_by("g").agg(rolled).explode("m"),
    ]


@each_metric
@weighted_or_not
def test_polars_own_windows(name, weight):
    assert_right_in_own_windows(name, CALLS[name]("y", "p", sample_weight=weight).alias("m"))


@pytest.mark.parametrize("name", ["mase", "rmsse", "pinball", "crps", "interval_score"])
def test_polars_own_windows_with_a_scale_for_each_row(name):
    scale = (pl.col("t") * 7 % 11 + 1) * 1e4
    assert_right_in_own_windows(name, CALLS[name]("y", "p", scale=scale).alias("m"))


def assert_right_in_own_windows(name, metric):
    for seed in range(4):
        rows = sales(seed, zeros="deviance" not in name and name != "d2_tweedie")
        expected = plain_per_window(rows, metric, last_rows(7))
        # A mean of either sign can be next to 0, where only its absolute error is small.
        slack = {"bias": 1e-7 * rows["y"].median(), "relative_bias": 1e-7}.get(
            name, 1e-7 if "2" in name else 0
        )
        lazy = polars_own_windows(rows.lazy(), metric)
        results = [query.collect(engine=e) for query in lazy for e in ("in-memory", "streaming")]
        for result in [*polars_own_windows(rows, metric), *results]:
            found = result["m"].to_list()
            assert [x is None for x in found] == [x is None for x in expected]
            np.testing.assert_allclose(
                np.array(found, float), np.array(expected, float), 1e-6, slack
            )


@pytest.mark.parametrize("name", ["mae", "mse", "mape", "huber", "medae"])
def test_an_infinite_error_stays_infinite_in_its_own_windows_only(name):
    rows = pl.DataFrame({"t": range(4), "y": 1.0, "p": [math.inf, math.inf, 1, 1]})
    found = rows.rolling("t", period="2i").agg(m=CALLS[name]("y", "p"))["m"]
    assert found.to_list() == [math.inf] * 3 + [0]


@pytest.mark.parametrize("metric", [rg.mae, rg.d2_absolute_error])
@pytest.mark.parametrize(
    ("size", "zone", "start", "step"),
    [
        ("1mo", None, datetime(2024, 2, 26), 500),
        ("1q", "America/New_York", datetime(2023, 11, 25), 1500),
        ("1d", "Europe/Berlin", datetime(2024, 3, 30, 20), 20),
        ("1d", "Europe/Berlin", datetime(2024, 10, 25, 20), 20),
    ],
)
def test_a_calendar_window_depends_on_no_other_row(metric, size, zone, start, step):
    minutes = np.cumsum(np.random.default_rng(0).integers(1, 2 * step, 200))
    times = pl.Series([start + timedelta(minutes=int(m)) for m in minutes])
    rows = random_rows(5, 200, nulls=0).with_columns(
        t=times.dt.convert_time_zone(zone) if zone else times
    )
    windowed = metric("y", "p", window=rg.Rolling(size, by="t"))
    count = rg.max_error("y", 0, window=rg.Rolling(size, by="t", min_samples=2))
    pairs = rows.with_row_index("end").join(rows.with_row_index("i"), how="cross")
    alone = pl.concat(
        [pairs.select("end", "i", "t", "y"), pairs.select("end", "i", t="t_right", y="y")]
    )
    # With only its end and one other row at hand, is that row in the window?
    inside = alone.with_columns(m=count.over("end", "i")).head(pairs.height)["m"].is_not_null()
    members = pairs.filter(inside)
    assert (members["t_right"] <= members["t"]).all()
    expected = members.group_by("end").agg(m=metric("y_right", "p_right")).sort("end")["m"]
    assert column(rows, windowed) == close(expected.to_list())


@pytest.mark.parametrize(
    ("size", "zone", "outside", "inside", "end"),
    [
        ("1mo", "UTC", (2, 10, 8), (2, 10, 9), (3, 10, 8)),
        ("1mo", "UTC", (2, 29, 23), (3, 1, 0), (3, 30, 1)),  # There is no 30 February.
        ("1d", "Europe/Berlin", (3, 30, 11), (3, 30, 12), (3, 31, 10)),  # 23 hours
        ("1d", "Europe/Berlin", (3, 31, 0, 59), (3, 31, 1), (4, 1, 0, 30)),  # No 2:30 that day.
        ("1d", "Europe/Berlin", (10, 26, 10), (10, 26, 11), (10, 27, 11)),  # 25 hours
        ("24h", "Europe/Berlin", (10, 26, 11), (10, 26, 12), (10, 27, 11)),
    ],
)
def test_where_a_calendar_window_starts(size, zone, outside, inside, end):
    times = pl.Series([datetime(2024, *time, tzinfo=UTC) for time in (outside, inside, end)])
    rows = pl.DataFrame({"t": times.dt.convert_time_zone(zone), "y": [9, 5, 1]})
    assert column(rows, rg.max_error("y", 0, window=rg.Rolling(size, by="t")))[-1] == 5
