"""`find_segments` finds what is planted, and nothing in noise."""

from datetime import date, datetime, time

import numpy as np
import polars as pl
import pytest
from reference import close, weighted_or_not
from simulations import (
    PLANTS,
    both_found,
    false_segments,
    one_condition,
    overlap,
    planted,
    recovery,
)

import polars_regerr as rg
from polars_regerr.search.confirm import halves

PLANT = PLANTS["two numbers"]


@pytest.mark.parametrize("name", PLANTS)
def test_a_planted_segment_comes_first_and_is_not_restated(name):
    first, restated = recovery(PLANTS[name], range(10))
    assert (first >= 0.9, restated) == (True, 0)


def test_two_segments_and_a_single_condition():
    assert both_found(range(10)) >= 0.9
    assert one_condition(range(10)) >= 0.9


@pytest.mark.parametrize("noise", ["normal", "heavy-tailed", "clustered"])
def test_noise_gives_nothing(noise):
    assert false_segments(noise, range(150), rows=2000) <= 0.07


STEP = pl.col("i")
LABELS = ['O\'Hare "x"', "東京 \\", "a', 'b", " "]


@pytest.mark.parametrize(
    "feature",
    [
        STEP.replace_strict(range(4), LABELS, default="rest"),
        pl.when(STEP < 10)
        .then(pl.lit(LABELS[0]))
        .otherwise(STEP.cast(pl.String))
        .cast(pl.Categorical),
        pl.when(STEP >= 10).then(STEP),
        pl.when(STEP >= 10).then(STEP.cast(pl.String)),
        pl.when(STEP >= 10).then(STEP).otherwise(float("nan")),
        STEP < 10,
        (STEP / 7e9).cast(pl.Float32),
        STEP.cast(pl.Decimal(9, 2)) - 50,
        date(2024, 2, 20) + pl.duration(days=STEP),
        datetime(2024, 2, 20) + pl.duration(minutes=STEP * 7),
        (datetime(2024, 2, 20) + pl.duration(days=STEP)).dt.replace_time_zone("Asia/Tokyo"),
        pl.lit(date(2024, 1, 1)).dt.combine(time(3)).add(pl.duration(minutes=STEP)).dt.time(),
    ],
    ids=range(12),
)
def test_a_segment_s_sql_selects_the_rows_that_were_counted(feature):
    rng, name = np.random.default_rng(0), "größe \"in\" 'm'"
    rows = pl.DataFrame({"i": rng.integers(0, 100, 6000), "y": rng.normal(size=6000)})
    is_bad = (
        4 if feature.meta.eq(STEP.replace_strict(range(4), LABELS, default="rest")) else 10
    ) > STEP
    rows = rows.with_columns(feature.alias(name), p=pl.when(is_bad).then(20).otherwise(0))
    found = rg.find_segments(rows, "y", "p", features=[name])
    assert found.height == 1
    assert overlap(rows.with_columns(), f"COALESCE({found['segment'][0]}, FALSE)", is_bad) == 1
    inside = rows.filter(pl.sql_expr(found["segment"][0]))
    assert found.select("n", "value").row(0) == close(
        (inside.height, inside.select(rg.mae("y", "p")).item())
    )


@weighted_or_not
def test_figures_are_exact_against_a_baseline(weight):
    rows = planted(1, PLANT, count=6).with_columns(
        w=pl.row_index() % 3, old=pl.when(pl.row_index() % 9 > 0).then(pl.col("p").reverse())
    )
    row = rg.find_segments(rows, "y", "p", baseline="old", metric="mse", sample_weight=weight).row(
        0, named=True
    )
    assert overlap(rows, row["segment"], PLANT) > 0.7
    rows = (
        rows.drop_nulls("old").with_columns(w=pl.col("w") if weight else 1).filter(pl.col("w") > 0)
    )
    inside, rest = (
        rows.filter(pl.sql_expr(row["segment"])),
        rows.remove(pl.sql_expr(row["segment"])),
    )
    gap = [
        np.average(part["p"] ** 2 - part["old"] ** 2, weights=part["w"])
        for part in (inside, rest, rows)
    ]
    expected = [
        inside.height,
        *gap[:2],
        (gap[0] - gap[2]) * inside["w"].sum(),
        inside.height / rows.height,
    ]
    assert [row[name] for name in ("n", "value", "rest", "excess", "row_share")] == close(expected)


def test_bias_of_either_sign_and_three_features():
    deep = (pl.col("x0") > 0.5) & (pl.col("x2") < 0) & (pl.col("x3") > 0)
    rows = planted(2, count=6).with_columns(pl.col("p") - 2 * deep + 2 * (pl.col("c0") == "v1"))
    found = rg.find_segments(rows, "y", "p", metric="bias", depth=3)
    assert found["segment"][0] == "\"c0\" = 'v1'"
    assert overlap(rows, found["segment"][1], deep) > 0.9


def test_identifiers_and_rare_labels_do_not_flood_and_a_sorted_file_is_sampled_fairly():
    rng, count = np.random.default_rng(3), 800_000
    rows = pl.DataFrame(
        {"store_id": np.arange(count) // 200, "p": rng.normal(size=count)}
    ).with_columns(y=0, row=pl.row_index(), name=pl.row_index().cast(pl.String))
    found = rg.find_segments(
        rows.with_columns(pl.col("p") * (1 + 3 * (pl.col("store_id") == 3990))), "y", "p"
    )
    assert found.select("segment", "n").rows() == [('"store_id" = 3990', 200)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "r2"}, "no mean of a loss per row"),
        ({"features": "z"}, "no column 'z'"),
        ({"cluster": "c0"}, "at least 20 clusters"),
        ({"where": "x0 > 3.5"}, "at least 40 complete rows"),
        ({"depth": 0}, "depth must be"),
    ],
)
def test_mistakes_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        rg.find_segments(planted(4, rows=2000, count=6), "y", "p", **options)


@pytest.mark.parametrize("seed", range(6))
def test_the_unbiased_rest_is_not_a_biased_segment(seed):
    rng = np.random.default_rng(seed)
    rows = pl.DataFrame({"x": rng.random(3000), "y": rng.normal(size=3000)})
    found = rg.find_segments(rows.with_columns(p=3 * (pl.col("x") > 0.8)), "y", "p", metric="bias")
    assert found["value"][0] == close(3, 0.05)


@pytest.mark.parametrize(("metric", "sign"), [("mae", 1), ("bias", 1), ("bias", -1)])
def test_a_segment_that_is_better_than_the_rest_is_not_listed(metric, sign):
    error = np.repeat([1, 2, 9], 1000) * np.random.default_rng(0).exponential(size=3000)
    rows = pl.DataFrame({"k": np.repeat([*"abc"], 1000), "p": sign * error}).with_columns(y=0)
    assert rg.find_segments(rows, "y", "p", metric=metric)["segment"].to_list() == ["\"k\" = 'c'"]


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_is_searched_or_confirms_but_never_both(seed):
    # With 41 clusters of 100 rows, an even split of the rows would have to cut one.
    rows = planted(seed, rows=4100, count=6).with_columns(store=pl.col("id") % 41)
    note = rg.find_segments(rows, "y", "p", cluster="store", seed=seed).notes[0]
    assert "searched on 2,100 rows, and segments were confirmed on 2,000 others" in note

    order, clusters, split = halves(np.arange(rows.height), [rows["store"]], seed)
    stores = rows["store"].to_numpy()[order]
    assert sorted(order) == list(range(rows.height))
    assert set(stores[:split]).isdisjoint(stores[split:])
    assert len(set(zip(stores, clusters, strict=True))) == len(set(clusters)) == 41
