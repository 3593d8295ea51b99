"""Backtests and probabilistic forecasts, against utilsforecast and scoringrules."""

from datetime import date, datetime
from functools import partial

import numpy as np
import polars as pl
import pytest
import scoringrules
from reference import close, column, value
from utilsforecast import losses
from utilsforecast.evaluation import evaluate

import polars_regerr as rg

MONTHS = pl.date_range(date(2020, 1, 1), date(2023, 12, 1), "1mo", eager=True)
BANDS = {"lo-95": -2.0, "hi-50": 0.7, "lo-50": -0.7, "hi-95": 2.0}


def backtest():
    """Series of unequal length and scale, forecast 6 months ahead from 3 cutoffs."""
    rng = np.random.default_rng(0)
    history = pl.concat(
        pl.DataFrame(
            {"unique_id": f"s{i}", "ds": MONTHS[i:], "y": rng.gamma(9, 10.0 ** (i % 5), 48 - i)}
        )
        for i in range(12)
    )
    cv = pl.concat(
        history.filter(pl.col("ds").is_between(MONTHS[i + 1], MONTHS[i + 6])).with_columns(
            cutoff=MONTHS[i]
        )
        for i in (29, 35, 41)
    )
    cv = cv.with_columns(
        **{model: pl.col("y") * rng.lognormal(0, 0.3, cv.height) for model in "ab"}
    )
    bands = {f"{m}-{band}": pl.col(m) * (1 + z / 4) for m in "ab" for band, z in BANDS.items()}
    return cv.with_columns(**bands), history


CV, HISTORY = backtest()


def shuffled(rows):
    return rows.sample(fraction=1, shuffle=True, seed=0)


def scales(cv, history, **options):
    return rg.with_scales(cv, history, **options).select("naive_mae", "naive_mse").collect()


def test_a_backtest_agrees_with_utilsforecast():
    scaled = [partial(loss, seasonality=12) for loss in (losses.mase, losses.rmsse)]
    theirs = evaluate(
        CV,
        [losses.mae, losses.rmse, *scaled, losses.coverage],
        ["a", "b"],
        train_df=HISTORY,
        level=[95],
    )
    names = ["mae", "rmse", "mase", "rmsse"]
    metrics = {name: name for name in names} | {
        "coverage_level95": partial(rg.coverage, level=0.95)
    }
    rows = rg.with_scales(shuffled(CV), shuffled(HISTORY), season=12)
    table = rg.report(rows, "y", ["a", "b"], metrics=metrics, per=("unique_id", "cutoff")).table
    for name in metrics:
        assert tuple(table[name]) == close(
            theirs.filter(metric=name).select("a", "b").mean().row(0)
        )


def test_the_history_after_a_cutoff_changes_no_scale_at_that_cutoff():
    cv, is_later = CV.filter(pl.col("cutoff") <= MONTHS[35]), pl.col("ds") > MONTHS[29]
    changed = HISTORY.with_columns(y=pl.when(is_later).then(1e30).otherwise("y"))
    changed = changed.filter(pl.col("ds") != MONTHS[40])  # A gap there is no concern either.
    first = cv["cutoff"] == MONTHS[29]
    before, after = scales(cv, HISTORY), scales(cv, changed)
    assert after.filter(first).equals(before.filter(first))
    assert (after.filter(~first)["naive_mae"] > 1e20).all()
    # Without a cutoff, the history ends before the first forecast.
    assert set(scales(cv.drop("cutoff"), changed).rows()) == set(before.filter(first).rows())


def test_scales_equal_the_expressions_with_nulls_and_a_season_per_series():
    history = shuffled(HISTORY).with_columns(
        pl.when(pl.row_index() % 7 > 0).then(pl.col("y").cast(pl.UInt32)),
        m=pl.col("unique_id").str.len_chars(),
    )
    cv = CV.filter(cutoff=MONTHS[35]).with_columns(pl.col("cutoff").cast(pl.Datetime("ns")))
    naive = [scale("y", order_by="ds", season="m") for scale in (rg.naive_mae, rg.naive_mse)]
    expected = history.filter(pl.col("ds") <= MONTHS[35]).group_by("unique_id").agg(naive)
    expected = (
        cv.select("unique_id")
        .join(expected, on="unique_id", maintain_order="left")
        .drop("unique_id")
    )
    assert scales(cv, history, season="m").rows() == close(expected.rows())


def test_a_series_without_history_is_counted_and_a_broken_one_is_named():
    rows = rg.with_scales(CV, HISTORY.filter(pl.col("unique_id") != "s3"))
    made = rg.report(rows, "y", "a", metrics=["mae", "mase"])
    assert made.table["n"].item() == CV.height
    assert made.notes == ["mase leaves out more rows, that lack a column it reads: a 18."]
    row = (pl.col("unique_id") == "s3") & (pl.col("ds") == MONTHS[9])
    with pytest.raises(ValueError, match="history of 's3', a scale found a gap"):
        rg.with_scales(CV, HISTORY.remove(row))
    with pytest.raises(ValueError, match="history of 's3', a scale found a period twice"):
        rg.with_scales(CV, pl.concat([HISTORY, HISTORY.filter(row)]))
    with pytest.raises(ValueError, match="no series of the forecasts is in the history"):
        rg.with_scales(CV, HISTORY.with_columns(pl.col("unique_id") + "x"))
    with pytest.raises(ValueError, match="Add the scales with"):
        rg.report(CV, "y", "a", metrics="mase")


@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize("shape", ["columns", "array", "list"])
def test_crps_of_samples_agrees_with_scoringrules(size, shape, engine):
    rng = np.random.default_rng(1)
    y, draws = rng.normal(size=40) + 1e6, rng.normal(size=(40, size)) + 1e6
    rows = pl.DataFrame(draws).with_columns(y=y, g=pl.row_index() % 2)
    rows[0, "column_0"] = None  # A row that lacks a sample is left out.
    samples = pl.selectors.starts_with("column")
    if shape != "columns":
        rows = rows.with_columns(
            draws=(pl.concat_arr if shape == "array" else pl.concat_list)(samples)
        )
        samples = "draws"
    model, each = (
        rg.Forecast(samples=samples, name="m"),
        scoringrules.crps_ensemble(y - 1e6, draws - 1e6),
    )
    assert value(rows, rg.crps("y", model), engine) == close(each[1:].mean())
    assert column(rows, rg.crps("y", model, window=rg.Rolling(2)), engine)[2:] == close(
        ((each[2:] + each[1:-1]) / 2).tolist()
    )
    expected = [each[1:].mean(), abs(y - np.median(draws, axis=1))[1:].mean(), 39]
    for made in (rg.report, lambda *args, **more: rg.summarize(*args, **more, by="g").report()):
        table = made(rows, "y", model, metrics=["crps", "mae"]).table
        assert list(table.select("crps", "mae", "n").row(0)) == close(expected)


def test_crps_of_quantiles_is_the_weighted_interval_score():
    y, median = CV["y"].to_numpy(), CV["a"].to_numpy()
    lower, upper = (CV.select(f"a-{end}-95", f"a-{end}-50").to_numpy() for end in ("lo", "hi"))
    alphas, levels = np.array([0.05, 0.5]), np.array([0.025, 0.25, 0.5, 0.975, 0.75])
    scores = scoringrules.interval_score(y, lower, upper, alphas)
    weighted = (abs(y - median) / 2 + scores @ alphas / 2) / 2.5
    by_quantile = scoringrules.crps_quantile(y, np.column_stack([lower, median, upper]), levels)
    metrics = {"crps": "crps", "wql": "wql", "p75": partial(rg.pinball, alpha=0.75)}
    metrics |= {
        "winkler": partial(rg.interval_score, alpha=0.5),
        "middle": partial(rg.crps, alphas=[0.5]),
    }
    row = rg.report(CV, "y", ["a", "b"], metrics=metrics).table.select(*metrics).row(0)
    assert by_quantile.mean() == close(weighted.mean())
    p75 = scoringrules.quantile_score(y, upper[:, 1], 0.75).mean()
    assert row == close(
        (
            weighted.mean(),
            weighted.sum() / y.sum(),
            p75,
            scores[:, 1].mean(),
            abs(y - median).mean(),
        )
    )


def test_forecasts_in_long_data_summaries_and_scales():
    rows = rg.with_scales(CV, HISTORY).collect()
    metrics = {
        "mase": "mase",
        "scaled": partial(rg.crps, scale="naive_mae"),
        "wql": partial(rg.wql, alphas=[0.25, 0.75]),
    }
    metrics |= {"msis": partial(rg.interval_score, alpha=0.05, scale="naive_mae")}
    expected = rg.report(rows, "y", ["a", "b"], by="horizon", metrics=metrics).table
    by_hand = rg.interval_score(
        "y", "a-lo-95", "a-hi-95", alpha=0.05, window=rg.Rolling(1)
    ) / pl.col("naive_mae")
    assert expected["msis"][0] == close(value(rows, by_hand.mean()))
    keys = ["unique_id", "cutoff", "ds"]
    long = pl.concat(
        rows.select(
            *keys,
            "y",
            "naive_mae",
            pl.col(f"^{m}(-.*)?$").name.replace(m, "f", literal=True),
            model=pl.lit(m),
        )
        for m in "ba"
    )
    for table in (
        rg.report(long, "y", "f", model="model", by="horizon", metrics=metrics).table,
        rg.report(long, "y", "f", model="model", on=keys, by="horizon", metrics=metrics).table,
        rg.merge(
            rg.summarize(part, "y", ["a", "b"], by="horizon", metrics=metrics)
            for part in rows.partition_by("cutoff")
        )
        .report("horizon")
        .table,
    ):
        assert table.to_dicts() == close(expected.to_dicts())


def test_what_a_forecast_lacks_is_named():
    model = rg.Forecast(quantiles={0.25: "a-lo-50", 0.75: "a-hi-50"}, name="net")
    with pytest.raises(
        ValueError, match=r"'net' has no quantile at 0.9; its levels are \[0.25, 0.75\]"
    ):
        rg.pinball("y", model, alpha=0.9)
    with pytest.raises(ValueError, match="neither a point nor a median"):
        rg.report(CV, "y", model)
    with pytest.raises(ValueError, match="crps needs quantiles or samples, and 'y' has none"):
        rg.report(CV, "y", "y", metrics="crps")
    with pytest.raises(ValueError, match="cannot sum the quantiles"):
        rg.report(CV, "y", "a", metrics="crps", sum_to="ds")
    assert rg.report(CV, "y", model, metrics=["wql"]).table["n"].item() == CV.height


@pytest.mark.parametrize(
    "times",
    [
        pl.Series([4, 5, 6, 7]),
        MONTHS[:4],
        MONTHS[::3][:4].dt.month_end(),
        pl.Series([date(2024, 1, day) for day in (4, 5, 8, 9)]),
        pl.Series([date(2024, 1, day) for day in (5, 6, 7, 8)]),
        pl.Series([date(2024, 1, day) for day in (1, 8, 15, 22)]),
        *(
            pl.datetime_range(
                datetime(2024, 3, 30, 23), datetime(2024, 4, 5), step, time_zone="CET", eager=True
            )[:4]
            for step in ("1h", "1d")
        ),
    ],
)
def test_the_horizon_counts_steps_from_the_cutoff(times):
    rows = pl.DataFrame(
        {"t": times[[1, 2, 3, 3]], "end": times[[0, 0, 0, 1]], "y": 0, "p": [1, 2, 3, 2]}
    )
    table = rg.report(rows, "y", "p", by="t:horizon:end").table[1:]
    assert table.select("horizon", "mae").rows() == [(1, 1), (2, 2), (3, 3)]


def test_a_filter_renumbers_no_horizon_and_levels_must_be_shared():
    table = rg.report(CV, "y", "a", by="horizon", where="ds in ('2022-09-01', '2022-12-01')").table
    assert table["horizon"].to_list() == [None, 3, 6]
    with pytest.raises(ValueError, match="over different levels"):
        rg.leaderboard(CV.drop("b-lo-50", "b-hi-50"), "y", ["a", "b"], metric="crps")


@pytest.mark.parametrize("weight", [None, 2])
def test_a_missing_band_costs_only_the_metrics_that_read_it_their_common_rows(weight):
    rows = pl.DataFrame({"a": [2.0, 2, 2, 10], "a-lo-80": [0, 0, 0, None], "b": [3, 3, 3, 7]})
    rows = rows.with_columns(y=1, **{"a-hi-80": 11})
    options = {"metrics": ["mae", "pinball"], "rows": "common", "sample_weight": weight}
    summary = rg.merge([rg.summarize(rows, "y", ["a", "b"], **options)])
    for made in (rg.report(rows, "y", ["a", "b"], **options), summary.report()):
        assert made.table["n", "mae", "pinball"].rows() == [(4, 3, 0.5), (4, 3, 1)]
    assert summary.report(y_pred="b").table["n", "mae", "pinball"].row(0) == (4, 3, 1)


def test_a_row_without_its_point_is_left_out_of_every_metric():
    rows = pl.DataFrame({"a": [1, 1, 1, None], "a-lo-80": [-1, -1, -1, 5], "a-hi-80": 10, "y": 0})
    assert rg.report(rows, "y", "a", metrics="coverage").table["n", "coverage"].row(0) == (3, 1)


def test_daily_runs_merge_by_horizon_whatever_their_weekday():
    def run(day, steps):
        times = [date(2024, 1, day + step) for step in steps]
        rows = pl.DataFrame({"ds": times, "cutoff": date(2024, 1, day), "y": 0, "p": steps})
        return rg.summarize(rows, "y", "p", by="horizon", metrics="mae")

    merged = rg.merge(run(day, [1, 2, 3]) for day in (1, 4))
    assert merged.report("horizon").table["horizon", "mae"].rows()[1:] == [(1, 1), (2, 2), (3, 3)]
    with pytest.raises(ValueError, match="different steps"):
        rg.merge([run(1, [1, 2]), run(1, [2, 4])])


def test_a_segment_without_a_value_is_not_the_worst():
    rows = pl.DataFrame({"g": [1, 1, 2, 3], "y": 0, "p": [1, 1, 5, 5], "naive_mae": [1, 1, 0, 2]})
    assert rg.report(rows, "y", "p", by="g", metrics="mase").worst()["g"].to_list() == [3, 1, 2]


def test_the_median_of_neuralforecast(tmp_path):
    rows = pl.DataFrame({"y": [11, 9], "M": 20, "M-median": 10, "M-lo-80": 8, "M-hi-80": 30})
    rows.write_csv(tmp_path / "rows.csv")
    for source in (rows, tmp_path / "rows.csv"):
        table = rg.report(source, "y", ["M", "M-median"], metrics=["crps", "mae"]).table
        assert table.select("crps", "mae").rows() == close([(1.8, 10), (1.8, 1)])


def test_samples_and_quantiles_are_ranked_by_one_formula():
    random = np.random.default_rng(0)
    wide = {0.1: -1.92, 0.5: 0.0, 0.9: 1.92}
    rows = pl.DataFrame({"y": random.normal(size=2000), "s": random.normal(size=(2000, 200))})
    rows = rows.with_columns(**{f"q{level}": value for level, value in wide.items()})
    models = [rg.Forecast(quantiles={a: f"q{a}" for a in wide}), rg.Forecast(samples="s")]
    with pytest.raises(ValueError, match=r"'s' has samples.*alphas="):
        rg.leaderboard(rows, "y", models, metric="crps")
    board = rg.leaderboard(rows, "y", models, metric=partial(rg.crps, alphas=list(wide)))
    assert board["y_pred"][0] == "s"


def test_crossed_quantiles_and_bounds_are_counted():
    rows = pl.DataFrame({"y": 1, "m": 1, "m-lo-80": [3, 0, 2], "m-hi-80": [0, 3, 3], "n": 1})
    (note,) = rg.report(rows, "y", ["m", "n"], metrics="pinball").notes
    assert note.endswith("cross, and are scored as they stand: m 2.")
    (note,) = rg.report(rows, "y", "m-lo-80", metrics=[partial(rg.coverage, upper="m-hi-80")]).notes
    assert note.endswith("m-lo-80 1.")
    assert rg.report(rows[1], "y", "m", metrics="wql").notes == []


def test_an_actual_is_not_summed_once_for_each_cutoff():
    rows = pl.DataFrame(
        [{"unique_id": s, "cutoff": c, "ds": 5, "y": 10, "p": 11} for s in "ab" for c in (1, 2)]
    )
    with pytest.raises(ValueError, match="add cutoff to sum_to"):
        rg.report(rows, "y", "p", sum_to="ds")
    assert rg.report(rows, "y", "p", sum_to=["ds", "cutoff"]).table["mae"].item() == 2
    assert rg.report(rows[[0, 3]], "y", "p", sum_to="ds").table["mae"].item() == 2
