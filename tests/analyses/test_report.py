"""Reports equal the plain expressions, however the rows are batched."""

import math
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pytest
from reference import CALLS, close, random_rows, weighted_or_not

import polars_regerr as rg


def assert_equals_expressions(table, rows, groupings, metrics, weight=None, models="pq", rel=1e-9):
    expected = []
    for keys in [(), *groupings]:
        parts = rows.sort(keys, nulls_last=True).partition_by(keys) if keys else [rows]
        for part in parts:
            present = part.filter(pl.col(weight).ne_missing(0)) if weight else part
            for model in models:
                n = present.drop_nulls(["y", model, weight or "y"]).height
                values = part.select(
                    **{
                        name: call("y", model, sample_weight=weight)
                        for name, call in metrics.items()
                    }
                )
                expected.append(
                    {"grouping": ",".join(keys) or "overall"}
                    | {k: part[k][0] if k in keys else None for each in groupings for k in each}
                    | {"y_pred": model, "n": n, "n_missing": present.height - n}
                    | values.row(0, named=True)
                )
    assert table.columns == list(expected[0])
    assert table.to_dicts() == close(expected, rel)


@weighted_or_not
def test_every_cell_of_every_metric(weight):
    rows = random_rows(0, 90)
    report = rg.report(
        rows, "y", ["p", "q"], by=["g", ("g", "h")], metrics=CALLS, sample_weight=weight
    )
    assert_equals_expressions(report.table, rows, [("g",), ("g", "h")], CALLS, weight)


@weighted_or_not
def test_more_rows_than_a_batch_far_from_zero(weight):
    rng = np.random.default_rng(1)
    n = 2_100_000
    y = 1e9 + rng.normal(size=n) + np.arange(n) / n
    keys = {"a": np.arange(n) // 30, "b": rng.integers(0, 3, n), "c": rng.integers(0, 300_000, n)}
    rows = pl.DataFrame({"y": y, "p": y + rng.normal(size=n), "w": rng.uniform(0, 2, n), **keys})
    metrics = {"mae": rg.mae, "r2": rg.r2, "max_error": rg.max_error}
    table = rg.report(rows, "y", "p", by=[*keys], metrics=metrics, sample_weight=weight).table
    centred = rows.with_columns(pl.col("y", "p") - 1e9)
    for key in keys:
        values = {name: call("y", "p", sample_weight=weight) for name, call in metrics.items()}
        expected = centred.group_by(key).agg(**values).sort(key).filter(pl.col("r2") > -10)
        found = table.filter(grouping=key).join(expected, on=key, how="semi").sort(key)
        np.testing.assert_allclose(
            found.select(*metrics), expected.select(*metrics), rtol=1e-6, atol=1e-5
        )


@pytest.mark.parametrize("stored", [True, False])
def test_models_that_start_to_miss_other_rows_late(stored):
    rows = random_rows(9, 300_000, nulls=0)
    rows[[200_001, 299_999], "q"] = None
    source = rows if stored else rows.lazy().filter(pl.col("t") >= 0)
    metrics = {"r2": rg.r2, "mape": rg.mape}
    table = rg.report(source, "y", ["p", "q"], by="g", metrics=metrics, sample_weight="w").table
    assert_equals_expressions(table, rows, [("g",)], metrics, "w")


def test_default_metrics_and_key_dtypes():
    rows = random_rows(2).cast({"g": pl.Int8, "h": pl.Categorical})
    table = rg.report(rows, "y", cs.by_name("p", "q"), by=["g", "h", "g"]).table
    metrics = {name: CALLS[name] for name in ("mae", "rmse", "bias", "mape", "wape", "r2")}
    assert_equals_expressions(table, rows, [("g",), ("h",)], metrics)
    assert table.select("g", "h").dtypes == [pl.Int8, pl.Categorical]


def test_keys_and_inputs_may_be_expressions():
    rows = random_rows(3)
    naive, high = pl.col("y").shift().alias("naive"), pl.col("y") > pl.col("y").median()
    metrics = {name: CALLS[name] for name in ("r2", "medae")}
    table = rg.report(rows, "y", [naive], by=[high], metrics=metrics).table.rename({"y": "high"})
    stored = rows.with_columns(naive, high=high)
    expected = rg.report(stored, "y", "naive", by="high", metrics=metrics).table
    assert table.drop("grouping").to_dicts() == close(expected.drop("grouping").to_dicts())


@pytest.mark.parametrize("metric", ["mae", "medae"])
def test_every_chunk_of_a_large_file_counts(metric, tmp_path):
    count = 5_200_000
    rows = pl.select(y=pl.int_range(count), p=0, late=pl.int_range(count) >= count - 10)
    rows.write_parquet(tmp_path / "rows.parquet")
    table = rg.report(tmp_path / "rows.parquet", "y", "p", by="late", metrics=metric).table
    expected = [(count, (count - 1) / 2), (count - 10, (count - 11) / 2), (10, count - 5.5)]
    assert table.select("n", metric).rows() == close(expected)


@weighted_or_not
@pytest.mark.parametrize("segments", [3, 40_000])
def test_medians_of_many_rows_with_ties(weight, segments):
    rows = random_rows(1, 200_000).with_columns(
        pl.col("y", "p").round(1), pl.col("w") / 10, k=pl.col("t").hash() % segments
    )
    table = rg.report(rows, "y", "p", by="k", metrics="medae", sample_weight=weight).table[1:]
    expected = rows.group_by("k").agg(rg.medae("y", "p", sample_weight=weight)).sort("k")
    np.testing.assert_allclose(table["medae"], expected["p_medae"], rtol=1e-12)


def test_a_source_that_gives_other_rows_each_time_is_read_once():
    rows = pl.LazyFrame({"g": np.repeat(np.arange(300), 3)}).with_columns(y=0, p="g")
    metrics = {"mae": "mae", "medae": "medae", "own": lambda y, p: p.max()}
    table = rg.report(rows.unique("g").head(5), "y", "p", by="g", metrics=metrics).table[1:]
    assert (
        table["mae"].to_list()
        == table["medae"].to_list()
        == table["own"].to_list()
        == table["g"].to_list()
    )


@pytest.mark.parametrize(
    "key",
    [
        pl.col("g") * 2**61 - 2**62,
        pl.col("g").cast(pl.UInt64) + pl.lit(2**63 - 1, pl.UInt64),
        pl.col("g").cast(pl.Int128),
        pl.col("g").replace_strict([0, 1, 2], [0.0, math.nan, None]) * (pl.col("t") % 2 * 2 - 1),
        pl.col("g").cast(pl.Decimal(9, 2)),
        pl.col("h").cast(pl.Enum(["b", "a"])),
        pl.col("h").cast(pl.Binary),
        pl.struct("g", "h"),
        pl.lit(None),
    ],
    ids=str,
)
def test_keys_of_any_type(key):
    rows = random_rows(2).with_columns(k=key)
    expected = rows.group_by("k").agg(rg.mae("y", "p")).sort("k", nulls_last=True)["p_mae"]
    assert rg.report(rows, "y", "p", by="k").table["mae"][1:].to_list() == close(expected.to_list())


def test_a_column_wins_over_a_spelling_and_a_comma_makes_no_second_key():
    rows = random_rows(3).with_columns(pl.col("g").alias("t:q2"), pl.lit(1).alias("g,h"))
    table = rg.report(rows, "y", "p", by=["t:q2", "t:q4", "g,h"]).table
    assert table["grouping"].rle().struct.unnest().rows() == [
        (1, "overall"),
        (3, "t:q2"),
        (4, "t_q4"),
        (1, "g,h"),
    ]
    with pytest.raises(ValueError, match="two groupings would be named 'g,h'"):
        rg.report(rows, "y", "p", by=["g,h", ("g", "h")])


def test_each_model_has_its_own_upper_end():
    rows = pl.DataFrame({"y": [10.0] * 20, "a_lo": 0, "a_hi": 5, "b_lo": 8, "b_hi": 12, "hi": 9})

    def covered(upper):
        return rg.report(
            rows, "y", ["a_lo", "b_lo"], metrics=[partial(rg.coverage, upper=upper)]
        ).table

    assert covered(["b_hi", "a_hi"])["coverage"].to_list() == [0, 1]
    with pytest.raises(ValueError, match="needs its own upper end"):
        covered("hi")


def test_a_custom_metric_gets_floats():
    rows = pl.DataFrame({"y": [3, 3], "p": [4, 4]}).cast(pl.UInt32)
    metrics = {"p90": lambda y, p: (y - p).abs().quantile(0.9)}
    assert rg.report(rows, "y", "p", metrics=metrics).table["p90"].item() == 1


def test_worst_goes_by_weight():
    rows = pl.DataFrame({"g": [*"aabc"], "y": 0, "p": [6, 6, 4, 0], "w": [1, 1, 10, 28]})
    worst = rg.report(rows, "y", "p", by="g", sample_weight="w").worst(2)
    assert worst.select("g", "excess", "error_share").rows() == close(
        [("b", 27, 40 / 52), ("a", 9.4, 12 / 52)]
    )


def test_callables_of_any_kind():
    rows = random_rows(5, nulls=0)
    metrics = {
        "percent": lambda y, p, **options: rg.mape(y, p, **options) * 100,
        "skipping": partial(rg.mape, zeros="skip"),
        "own": lambda y, p: (y - p).abs().mean(),
        "deaf": lambda y, p, **_: rg.mae(y, p),
        "scaled": partial(rg.mase, scale=pl.col("y").mean()),
    }
    row = rg.report(rows, "y", "p", metrics=metrics).table.select(*metrics).row(0)
    mae, mape = rows.select(rg.mae("y", "p"), rg.mape("y", "p")).row(0)
    assert row == close((mape * 100, mape, mae, mae, mae / rows["y"].mean()))


def test_no_rows_give_the_overall_row():
    table = rg.report(
        random_rows(6).clear(), "y", "p", by="g", metrics=["r2", "medae"], ci=0.9
    ).table
    assert table.rows() == [("overall", None, "p", 0, 0, *[None] * 6)]


def test_worst_ranks_by_excess_and_not_by_the_metric():
    rows = pl.DataFrame({"g": [*"aaaabbbbbc"], "y": 0, "p": [6, 6, 6, 6, 0, 0, 0, 0, 0, 9], "q": 1})
    report = rg.report(rows, "y", ["p", "q"], by="g", metrics=["r2", "rmse", "mae"])
    worst = report.worst(2).select("g", "y_pred", "loss", "excess", "row_share", "error_share")
    assert worst.rows() == close(
        [("a", "p", 6, 10.8, 0.4, 24 / 33), ("c", "p", 9, 5.7, 0.1, 9 / 33)]
    )
    assert report.worst(1, metric="rmse").select("g", "excess").row(0) == close(("c", 81 - 22.5))
    assert report.worst(9, y_pred="q")["excess"].to_list() == [0, 0, 0]
    assert rg.report(rows, "y", "p", by="g", metrics="r2").worst(1)["g"].item() == "a"
    with pytest.raises(ValueError, match="'mae', 'rmse'"):
        report.worst(metric="r2")


def test_worst_puts_the_source_of_a_nan_first():
    rows = pl.DataFrame({"g": [*"abc"], "y": 0, "p": [1, math.nan, 5]}, strict=False)
    worst = rg.report(rows, "y", "p", by="g").worst()
    assert worst.select("g", "excess").rows() == close([("b", math.nan), ("c", 2), ("a", -2)])


def test_exports_to_arrow():
    report = rg.report(random_rows(7), "y", "p", by="h")
    assert pl.DataFrame(report.to_arrow()).equals(report.table)
    assert pl.DataFrame(pa.table(report)).equals(report.table)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"y_pred": "predicton"}, ValueError, "'predicton'; the nearest names are 'prediction'"),
        ({"by": [pl.col("gg") + 1]}, ValueError, "'gg'; the nearest names are 'g'"),
        ({"by": [pl.col("g").alias("n")]}, ValueError, "'n' clashes"),
        ({"by": [pl.col("g").alias("mae")]}, ValueError, "'mae' clashes"),
        ({"by": ["g", pl.col("g") + 1]}, ValueError, "two different keys are named 'g'"),
        ({"metrics": ["mea"]}, ValueError, "unknown metric 'mea'; the metrics are .*mae"),
        ({"metrics": {"n": "mae"}}, ValueError, "'n' clashes"),
        ({"metrics": [partial(rg.mae, window=rg.Rolling(2))]}, ValueError, "its own window"),
        ({"y_pred": "h"}, TypeError, "'h' has dtype String"),
        ({"sample_weight": -pl.col("w")}, ValueError, "^sample_weight must not be negative$"),
        ({"y_pred": -pl.col("q"), "metrics": "msle"}, ValueError, "^msle needs"),
        ({"by": iter(["g"])}, TypeError, "as a list"),
        ({"metrics": {"own": lambda y, p: y.max()}, "sample_weight": "w"}, TypeError, "must take"),
        ({"ci": 95}, ValueError, "between 0 and 1"),
        ({"cluster": "g"}, ValueError, "pass ci"),
    ],
)
def test_mistakes_name_their_cause(arguments, error, message):
    rows = random_rows(8).rename({"p": "prediction"})
    with pytest.raises(error, match=message):
        rg.report(rows, **({"y_true": "y", "y_pred": "q"} | arguments))


@pytest.mark.parametrize("other", ["ewr", "EWR.", "ＥＷＲ"])
def test_labels_that_are_nearly_the_same_are_pointed_out(other):
    rows = pl.DataFrame({"g": ["EWR", "JFK", None, other], "y": 1, "p": 2})
    (note,) = rg.report(rows, "y", "p", by="g", metrics="mae").notes
    assert f"'EWR' and {other!r}" in note
    assert rg.report(rows.head(3), "y", "p", by="g", metrics="mae").notes == []


CUSTOM = {
    "sum of squares": lambda y, p, **o: rg.mse(y, p, **o) * pl.len(),
    "skill": lambda y, p, **o: 1 - rg.mae(y, p, **o) / rg.mae(y, y.mean(), **o),
    "in-sample mase": lambda y, p, **o: rg.mase(y, p, scale=y.diff().abs().mean(), **o),
    "shifted": lambda y, p, **o: rg.mae(y, p.shift(), **o),
    "of the maximum": lambda y, p, **o: rg.mae(y, p, **o) / rg.mae(y, p, **o).max(),
    "large": lambda y, p, **o: rg.mae(y.filter(y > 5), p.filter(y > 5), **o),
    "gap": lambda y, p: p.mean() - y.mean(),
    "scaled": partial(rg.mase, scale=pl.col("y").mean()),
}


@pytest.mark.parametrize("name", CUSTOM)
def test_a_custom_metric_is_what_a_group_by_gives(name):
    rows, metric = random_rows(4, 200), CUSTOM[name]

    def grouped(rows, model, keys="g"):
        return rows.group_by(keys).agg(m=metric(pl.col("y"), pl.col(model))).sort(keys)["m"]

    table = rg.report(rows, "y", "p", by="g", metrics={"m": metric}).table
    assert table["m"][1:].to_list() == close(grouped(rows, "p").to_list())
    table = rg.report(rows, "y", "p", per="g", metrics={"m": metric}).table
    assert table["m"].item() == close(grouped(rows, "p").mean())
    both = rows.drop_nulls(["p", "q"])
    table = rg.compare(rows, "y", "p", baseline="q", by="g", metric=metric)
    assert table["difference"][1:].to_list() == close(
        (grouped(both, "p") - grouped(both, "q")).to_list()
    )


def test_a_custom_metric_of_rows_keeps_its_interval():
    def logarithmic(y, p, **options):
        return 100 * rg.wape(y.log(), p.log(), **options) + rg.r2(y, p, **options)

    rows = random_rows(4, 200)
    table = rg.report(rows, "y", pl.col("p").shift(), metrics=[logarithmic], ci=0.9).table
    assert table["logarithmic_low"].item() < table["logarithmic"].item()


def test_a_nan_is_explained():
    rows = random_rows(5, 400, nulls=0).with_columns(day=pl.col("t") // 40)
    assert "NaN" not in " ".join(rg.report(rows, "y", "p").notes)
    rows[399, "p"] = math.nan
    for result in (
        rg.report(rows, "y", "p", metrics="mae"),
        rg.leaderboard(rows, "y", ["p", "q"]),
        rg.compare(rows, "y", "q", baseline="p"),
        rg.drift(rows, "y", "p", period="day"),
    ):
        assert "values of mae are NaN" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [("Atlantic/Azores", (2024, 10, 26), 25), ("America/Santiago", (2024, 9, 7), 23)],
)
def test_a_day_with_two_midnights_or_none_is_one_day(zone, start, hours):
    first = datetime(*start)
    times = pl.datetime_range(first, first + timedelta(2), "1h", time_zone=zone, eager=True)
    rows = pl.DataFrame({"t": times, "y": 1, "p": 2})
    summary = rg.summarize(rows, "y", "p", by="t:day")
    for made in (rg.report(rows, "y", "p", by="t:day"), summary.report("t:day")):
        assert made.table["n"][1:].to_list() == [24, hours, 1]
