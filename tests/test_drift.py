"""`drift` judges a period by how much each segment ordinarily moves."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import polars as pl
import pytest
from reference import CALLS, UNMERGEABLE, close, random_rows
from scipy import stats

import polars_regerr as rg
from benchmarks.detection import false_drift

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
