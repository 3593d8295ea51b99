"""Long data, common rows, units and sums give what the same data gives in the plain shape."""

import numpy as np
import polars as pl
import pytest
from reference import CALLS, FLIGHTS, close, random_rows, weighted_or_not
from scipy import stats
from simulations import falsely_behind

import polars_regerr as rg

MODELS = ["p", "q", "r"]


def wide_rows(seed):
    rows = random_rows(seed, 300)
    return rows.with_columns(r=pl.col("p").reverse(), day=pl.col("t") // 10)


def to_long(rows, seed=0):
    long = rows.unpivot(MODELS, index=pl.selectors.exclude(MODELS), variable_name="model")
    return long.sample(fraction=1, shuffle=True, seed=seed)


def same(found, expected):
    assert found.columns == expected.columns
    assert found.to_dicts() == close(expected.to_dicts(), 1e-7, 1e-9)


@weighted_or_not
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("more", [{}, {"cluster": ("day", "g")}, {"per": "day"}], ids=str)
def test_long_data_equals_wide(weight, seed, more):
    wide = wide_rows(seed)
    long, metrics = to_long(wide, seed), ["mae", "r2", "medae", "mape", "d2_absolute_error"]
    options = {"by": ["g", ("h", "y:q2")], "sample_weight": weight, "ci": 0.9, **more}
    expected = rg.report(wide, "y", MODELS, metrics=metrics, **options)
    for on in (None, "t", ["day", "t"]):
        found = rg.report(long, "y", "value", model="model", on=on, metrics=metrics, **options)
        same(found.table, expected.table)
        same(found.worst(), expected.worst())
        assert found.notes == expected.notes

    # A missing prediction may also be a missing row.
    paired = {"model": "model", "on": "t", **options}
    sparse = long.filter(pl.col("value").is_not_null() | (pl.col("model") == "p"))
    for metric in metrics[:3]:
        for analysis in (rg.compare, rg.leaderboard):
            found = analysis(sparse, "y", "value", metric=metric, baseline="q", **paired)
            same(found, analysis(wide, "y", MODELS, metric=metric, baseline="q", **options))


@weighted_or_not
@pytest.mark.parametrize("shape", [{}, {"per": "day"}, {"on": "t", "rows": "common"}], ids=str)
def test_summaries_of_long_data_merge_with_those_of_wide(weight, shape):
    wide, options = wide_rows(3), {"by": ["g", "h"], "sample_weight": weight}
    plain = options | {name: value for name, value in shape.items() if name != "on"}
    parts = [
        rg.summarize(to_long(wide[:125]), "y", "value", model="model", **options, **shape),
        rg.summarize(wide[125:], "y", MODELS, **plain),
    ]
    same(rg.merge(parts).report(["g", "h"]).table, rg.report(wide, "y", MODELS, **plain).table)


def test_a_model_without_rows_in_a_segment_is_shown():
    long = pl.DataFrame({"model": [10, 9, 9], "g": [*"aab"], "y": 0, "p": [1, 2, 4]})
    made = rg.report(long, "y", "p", model="model", by="g", metrics="mae")
    stored = rg.summarize(long, "y", "p", model="model", by="g", metrics="mae").report("g")
    for table in (made.table, stored.table):
        assert table.select("y_pred", "n", "mae").rows()[-2:] == [("9", 1, 4), ("10", 0, None)]
    assert made.reasons["reason"].to_list() == ["no complete row"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"t": pl.col("t").replace(8, 7)}, {"on": "t"}, "t=7 stands twice for the model"),
        (
            {"y": pl.col("model").rank("dense")},
            {"on": "t"},
            r"'y' must be the same .* at t=\d+ it is 2",
        ),
        ({"model": pl.col("model").replace("q", None)}, {}, "model is null"),
        ({}, {"rows": "common"}, "pass on="),
        ({}, {"sum_to": "g"}, "pass on="),
        ({}, {"on": "t", "sum_to": "g", "by": "h"}, "'h' differs among the rows of one sum"),
        ({}, {"per": "day", "cluster": "g", "ci": 0.9}, "lies in several clusters"),
    ],
)
def test_rows_that_do_not_fit_their_shape_are_refused(change, options, message):
    with pytest.raises(ValueError, match=message):
        rg.report(
            to_long(wide_rows(4)).with_columns(**change), "y", "value", model="model", **options
        )


def test_a_model_that_skips_the_hard_rows_does_not_win():
    rows = pl.DataFrame({"y": [1.0] * 30 + [9.0] * 10, "honest": [1.1, 1.2] * 20})
    rows = rows.with_columns(shy=pl.when(pl.col("y") < 9).then(1.5))
    assert rg.report(rows, "y", ["honest", "shy"]).table["mae"].arg_min() == 1
    common = rg.report(rows, "y", ["honest", "shy"], rows="common").table
    assert common.select("n", "n_missing", "mae").rows() == close([(30, 10, 0.15), (30, 10, 0.5)])
    board = rg.leaderboard(rows, "y", ["shy", "honest"], baseline="shy")
    assert board.select("y_pred", "rank", "n", "skill").rows() == close(
        [("honest", 1, 30, 0.7), ("shy", 2, 30, 0)]
    )


@pytest.mark.parametrize(("metric", "first"), [("mae", "p"), ("r2", "p"), ("bias", "q")])
def test_the_leaderboard_knows_which_way_is_good(metric, first):
    rows = random_rows(5, 200, nulls=0).with_columns(
        p=pl.col("y") - 0.3 - pl.col("g") / 99, q="p", r=pl.col("y") + 2
    )
    board = rg.leaderboard(rows, "y", MODELS, metric=metric)
    assert (board["y_pred"][0], board["y_pred"][-1]) == (first, "r")
    assert board["tied_with_best"][-1] is False


def test_the_leaderboard_tests_each_model_against_the_best():
    rows = wide_rows(6).drop_nulls(["y", *MODELS])
    board = rg.leaderboard(rows, "y", MODELS, by="g")
    for (g,), part in board[3:].group_by("g"):
        best, *others = (
            rows.filter(g=g).select((pl.col("y") - pl.col(m)).abs())[:, 0] for m in part["y_pred"]
        )
        expected = [1, *(min(3 * stats.ttest_rel(best, other).pvalue, 1) for other in others)]
        assert part["p_adjusted"].to_list() == close(expected, 1e-4)
    assert falsely_behind(1000) <= 0.07
    with pytest.raises(ValueError, match="pass best="):
        rg.leaderboard(rows, "y", MODELS, metric=lambda y, p, **more: rg.r2(y, p, **more))
    assert (
        rg.leaderboard(FLIGHTS, "actual", ["gbm", "baseline"], cluster="ts:day")["y_pred"][0]
        == "gbm"
    )


@weighted_or_not
def test_per_averages_each_metric_over_units(weight):
    rows = wide_rows(7).with_columns(pl.when(pl.col("day") != 3).then("p"))
    made = rg.report(rows, "y", "p", by="g", per=("day", "h"), metrics=CALLS, sample_weight=weight)
    counts = pl.col("y", "p").is_not_null()
    size = (
        pl.col("w").filter(pl.all_horizontal(counts), pl.col("w") > 0).mean()
        if weight
        else pl.lit(1.0)
    )
    values = {name: call("y", "p", sample_weight=weight) for name, call in CALLS.items()}
    for position, part in enumerate([rows, *rows.sort("g").partition_by("g")]):
        units = part.group_by("day", "h").agg(size=size, **values)
        for name in CALLS:
            known = units.drop_nulls(name)
            assert made.table[name][position] == close(
                np.average(known[name], weights=known["size"]), 1e-7
            ), name
    assert any(note.startswith("Units left out of mae") for note in made.notes)


def test_per_tests_and_win_rates_go_by_unit():
    rows = wide_rows(8).drop_nulls(["y", *MODELS])
    units = rows.group_by("day").agg(rg.rmse("y", MODELS))
    test = rg.compare(rows, "y", "p", baseline="q", metric="rmse", per="day")
    assert test["p_value"].item() == close(
        stats.ttest_rel(units["p_rmse"], units["q_rmse"]).pvalue, 1e-4
    )
    assert test["assumption"].item() == "independent units of day"
    board = rg.leaderboard(rows.with_columns(r="p"), "y", MODELS, metric="rmse", per="day")
    beats_q = (units["p_rmse"] < units["q_rmse"]).mean()
    rates = dict(board.select("y_pred", "win_rate").rows())
    assert rates == close({"p": (beats_q + 0.5) / 2, "r": (beats_q + 0.5) / 2, "q": 1 - beats_q})


def test_intervals_under_per_cover_with_series_of_unequal_length_and_scale():
    rng, trials, series = np.random.default_rng(0), 1000, 80
    lengths, scales = rng.integers(3, 30, trials * series), rng.lognormal(0, 0.7, trials * series)
    unit = np.repeat(np.arange(trials * series), lengths)
    errors = rng.exponential(scales[unit])
    rows = pl.DataFrame({"trial": unit // series, "unit": unit, "y": 0, "p": errors})
    table = rg.report(rows, "y", "p", by="trial", per="unit", metrics="mae", ci=0.95).table[1:]
    truth = pl.lit(np.exp(0.7**2 / 2))
    assert 0.92 <= table.select(truth.is_between("mae_low", "mae_high").mean()).item() <= 0.98


@weighted_or_not
def test_sum_to_sums_the_rows_that_are_complete_for_every_model(weight):
    rows = wide_rows(9)
    complete = rows.drop_nulls(["y", "p", "q", weight or "y"]).filter(
        pl.col("w") > 0 if weight else True
    )
    sums = complete.group_by("g", "day").agg(pl.col("y", "p", "q").sum(), pl.col("w").mean())
    options = {"by": "g", "metrics": ["wape", "relative_bias"], "sample_weight": weight, "ci": 0.9}
    made = rg.report(rows, "y", ["p", "q"], sum_to=["g", "day"], **options)
    same(
        made.table.drop("n_missing"),
        rg.report(sums, "y", ["p", "q"], **options).table.drop("n_missing"),
    )
    assert "The sums leave out" in made.notes[0]


def test_summed_summaries_merge_only_if_no_sum_is_split():
    rows = wide_rows(10)

    def merged(cut):
        parts = (rows[:cut], rows[cut:])
        return rg.merge(rg.summarize(part, "y", "p", sum_to="day", by="day") for part in parts)

    same(merged(100).report().table, rg.report(rows, "y", "p", sum_to="day").table)
    with pytest.raises(ValueError, match="a sum may be split"):
        merged(105)


def test_shares_of_the_error_add_up_when_segments_split_units():
    rows = wide_rows(11).with_columns(step=pl.col("t") % 10).fill_null(1)
    worst = rg.report(rows, "y", "p", by="step", per="day").worst()
    assert worst.select(pl.col("error_share", "excess").sum()).row(0) == close((1, 0), abs=1e-9)


@pytest.mark.parametrize("shape", [{"on": "id"}, {"by": "id"}], ids=str)
def test_models_that_share_no_rows_are_refused_before_they_fill_the_memory(shape):
    rows = pl.select(id=pl.int_range(200_000), y=1.0, p=2.0).with_columns(m=pl.col("id") % 500)
    with pytest.raises(ValueError, match=r"500 models and 200,00. .* The limit is 20,000,000"):
        rg.report(rows, "y", "p", model="m", metrics="mae", **shape)


def test_other_work_that_would_outgrow_memory_states_its_limit():
    rows = pl.select(id=pl.int_range(40_000), y=1.0, p=2.0).with_columns(day=pl.col("id") % 2000)
    with pytest.raises(ValueError, match=r"40,001 segments and 2,000 periods .* The limit is"):
        rg.drift(rows, "y", "p", period="day", by="id", lookback=2000)
    with pytest.raises(ValueError, match="its limit is 1,000"):
        rg.leaderboard(rows.with_columns(pl.col("id") // 2000), "y", "p", model="day", on="id")
    models = [(pl.col("p") + i).alias(f"m{i}") for i in range(100)]
    with pytest.raises(ValueError, match=r"all pairs of these models .* the limit is"):
        rg.leaderboard(rows, "y", models, by="id")
