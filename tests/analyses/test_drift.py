"""`drift` judges a period by how much each segment ordinarily moves."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import polars as pl
import pytest
from reference import CALLS, UNMERGEABLE, close, random_rows
from scipy import stats
from simulations import false_drift

import polars_regerr as rg

ROWS = random_rows(0, 6000, nulls=0).with_columns(
    day=date(2024, 1, 1) + pl.duration(days=pl.col("t") // 200)
)
LAST = pl.col("day") == date(2024, 1, 30)


def drift(rows, **options):
    return rg.drift(rows, "y", "p", **({"period": "day", "by": "g"} | options))


def test_a_change_leads_a_segment_that_is_always_hard():
    scale = pl.when(pl.col("g") == 0).then(50).when(LAST & (pl.col("g") == 2)).then(3).otherwise(1)
    table = drift(ROWS.with_columns(p=pl.col("y") + (pl.col("p") - pl.col("y")) * scale))
    assert table.select("g", "status").row(0) == (2, "worse")
    assert set(table["status"][1:]) == {"usual"}


def test_the_usual_range_is_student_s_prediction_interval():
    daily = ROWS.group_by("day").agg(rg.bias("y", "p")).sort("day")["p_bias"].to_numpy()
    earlier, value = daily[9:19], daily[19]
    t = stats.t(9, earlier.mean(), earlier.std(ddof=1) * np.sqrt(1.1))
    row = drift(ROWS, by=None, metric="bias", at="2024-01-20", lookback=10, ci=0.9).row(
        0, named=True
    )
    expected = [value, earlier.mean(), *t.interval(0.9), 2 * min(t.sf(value), t.cdf(value))]
    assert [row[name] for name in ("value", "usual", "low", "high", "p_value")] == close(
        expected, 1e-4
    )


def test_unchanged_days_with_shared_shocks_seldom_raise_an_alarm():
    assert false_drift(range(100)) <= 0.07


@pytest.mark.parametrize("name", sorted(set(CALLS) - UNMERGEABLE))
def test_any_metric_that_merges(name):
    row = drift(ROWS, by=None, metric=CALLS[name]).row(0, named=True)
    assert row["value"] == close(ROWS.filter(LAST).select(CALLS[name]("y", "p")).item())
    assert row["low"] < row["usual"] < row["high"]


def test_segments_that_come_and_go_and_missing_actuals():
    rows = ROWS.with_columns(
        g=pl.when(LAST).then(pl.col("g").replace(0, 7)).otherwise("g"),
        y=pl.when(~LAST | (pl.col("g") != 1) | (pl.col("t") % 5 == 0)).then("y"),
    )
    unknown = rows.filter(LAST).with_columns(y=None, day=date(2024, 1, 31))
    table = drift(pl.concat([rows, unknown]))
    assert dict(table.select("g", "status").rows()) == {
        None: "usual",
        0: "vanished",
        1: "actuals missing",
        2: "usual",
        7: "new",
    }
    assert table.notes == [
        "mae at day 2024-01-30, against the 28 periods before it.",
        "1 later period has no actuals yet.",
    ]


def test_summaries_and_executors_give_the_same(tmp_path):
    expected = close(drift(ROWS, metric="r2").to_dicts())
    for i, part in enumerate(ROWS.iter_slices(1700)):
        rg.summarize(part, "y", "p", by=["g", "h", "day:day"]).write(tmp_path / f"{i}.parquet")
    assert rg.drift(tmp_path, period="day:day", by="g", metric="r2").to_dicts() == expected
    with ThreadPoolExecutor(2) as executor:
        assert drift(ROWS, metric="r2", executor=executor).to_dicts() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": date(2024, 1, 4)}, "at least 5 earlier periods with actuals, and 2024-01-04 has 3"),
        ({"at": "2025-01-01"}, "is no period of the data"),
        ({"by": "day"}, "cannot also be a key"),
    ],
)
def test_mistakes_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        drift(ROWS, **options)


def test_a_day_without_predictions_is_judged_and_text_must_sort_by_time():
    table = drift(ROWS.with_columns(p=pl.when(~LAST).then("p")))
    assert set(table["status"]) == {"predictions missing"}
    with pytest.raises(ValueError, match="cannot tell the order of periods"):
        drift(ROWS, period=pl.format("W{}", pl.col("day").dt.day()))


@pytest.mark.parametrize(
    ("column", "status", "day"), [("p", "predictions missing", 30), ("y", "usual", 29)]
)
def test_a_summary_tells_missing_predictions_from_missing_actuals(column, status, day):
    rows = ROWS.with_columns(pl.when(~LAST).then(column).alias(column))
    parts = [rg.summarize(part, "y", "p", by="day") for part in rows.iter_slices(1700)]
    for found in (rg.drift(parts, period="day"), drift(rows, by=None)):
        assert found["status"].item() == status
        assert f"2024-01-{day}" in found.notes[0]


def test_long_summaries_count_each_model_s_actuals():
    other = ROWS.with_columns(y=pl.when(~LAST).then("y"), model=pl.lit("b"))
    rows = pl.concat([ROWS.with_columns(model=pl.lit("a")), other])
    summary = rg.merge([rg.summarize(rows, "y", "p", model="model", by="day")])
    found = rg.drift(summary, period="day")
    assert dict(found["y_pred", "status"].rows()) == {"a": "usual", "b": "actuals missing"}


def test_rows_without_a_period_are_counted():
    found = drift(ROWS.with_columns(day=pl.when(~LAST).then("day")))
    assert found.notes[-1] == "Rows left out for a missing day: 200."


def test_months_without_a_year_must_not_cross_new_year(tmp_path):
    def saved(months):
        lines = (f"{month},a,{i},{i * i}" for i, month in enumerate(months.split()))
        (tmp_path / "months.csv").write_text("\n".join(["ds,unique_id,y,p", *lines]))
        return tmp_path / "months.csv"

    assert "at ds Aug" in rg.drift(saved("Mar Apr May Jun Jul Aug"), "y", "p", period="ds").notes[0]
    for months in ("Sep Oct Nov Dec Jan Feb", "Jul Aug Sep Oct Nov Dec Jan Feb Mar Apr May Jun"):
        with pytest.raises(ValueError, match="they have no year"):
            rg.drift(saved(months), "y", "p", period="ds")
        with pytest.raises(ValueError, match="they have no year"):
            rg.with_scales(saved(months), saved(months))


@pytest.mark.parametrize("metric", ["mae", "r2"])
@pytest.mark.parametrize(("factor", "status"), [(3, "worse"), (0.2, "better")])
def test_larger_errors_are_worse_whichever_way_the_metric_runs(metric, factor, status):
    error = (pl.col("p") - pl.col("y")) * pl.when(LAST).then(factor).otherwise(1)
    found = drift(ROWS.with_columns(p=pl.col("y") + error), by=None, metric=metric)
    assert found["status"].item() == status


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("last", "status"), [(6, "worse"), (1, "better"), (-1, "better"), (-6, "worse")]
)
def test_a_bias_is_judged_by_its_size(sign, last, status):
    rows = ROWS.with_columns(pl.col("p") + sign * pl.when(LAST).then(last).otherwise(3))
    assert drift(rows, by=None, metric="bias")["status"].item() == status


def test_a_change_must_stand_out_among_all_the_segments_tested():
    rows = pl.DataFrame(
        {"day": day, "g": g, "y": 0, "p": 12.5 if (day, g) == (20, 0) else 10.0 + (-1) ** day}
        for day in range(21)
        for g in range(40)
    )
    assert drift(rows.filter(g=0), by=None, metric="bias")["status"].item() == "worse"
    found = drift(rows, metric="bias")
    assert found["g"][0] == 0
    assert found["p_value"][0] < 0.05 < found["p_adjusted"][0]
    assert set(found["status"]) == {"usual"}
