"""Summaries merge into the figures of one pass, and stay readable."""

import json
import subprocess
import sys
from datetime import date
from functools import partial

import numpy as np
import polars as pl
import pytest
from reference import CALLS, ROOT, UNMERGEABLE, close, random_rows, weighted_or_not

import polars_regerr as rg

METRICS = {
    name: call for name, call in CALLS.items() if name not in {*UNMERGEABLE, "crps", "wql"}
} | {
    "coverage": partial(rg.coverage, upper="q"),
    "interval_score": partial(rg.interval_score, upper="q", alpha=0.2),
    "skipping": partial(rg.mape, zeros="skip"),
    "normal_d2": rg.d2_tweedie,
}
DATA = ROOT / "tests" / "data"


def summarize(rows, **options):
    return rg.summarize(rows, "y", ["p", "q"], **({"by": ["g", "h"], "metrics": METRICS} | options))


def one_pass(rows, **options):
    return rg.report(rows, "y", ["p", "q"], by=["g", ("g", "h")], metrics=METRICS, **options).table


@weighted_or_not
@pytest.mark.parametrize(("level", "tolerance"), [(0, 1e-9), (1e9, 1e-6)])
def test_random_splits_merge_in_any_order(weight, level, tolerance, tmp_path):
    rng = np.random.default_rng(0)
    rows = random_rows(0, 400, level=level)
    blank = rows.head(9).with_columns(pl.lit(None, pl.Float64).alias("y"))
    parts = [
        *rows.with_columns(part=rng.zipf(1.7, 400) % 6).partition_by("part"),
        rows.clear(),
        blank,
    ]
    summaries = []
    for index in rng.permutation(len(parts)):
        summarize(parts[index], sample_weight=weight).write(tmp_path / "part.parquet")
        summaries.append(rg.read_summary(tmp_path / "part.parquet"))
    merged = rg.merge([rg.merge(summaries[:3]), *summaries[3:]])
    expected = one_pass(pl.concat([rows, blank]), sample_weight=weight)
    assert merged.report(["g", ("g", "h")]).table.to_dicts() == close(
        expected.to_dicts(), tolerance
    )


@weighted_or_not
def test_a_constant_target_stays_constant(weight):
    rows = random_rows(1, 900).with_columns(y=0.1, q=0.1, w=pl.col("w") / 7)
    parts = (summarize(part, metrics="r2", sample_weight=weight) for part in rows.iter_slices(130))
    assert rg.merge(parts).report("g").table["r2"].to_list() == [0, 1] * 4


@pytest.mark.parametrize("weight", [None, "w"])
def test_format_version_1_still_opens(weight):
    rows = pl.read_parquet(DATA / "summarized_rows.parquet")
    stored = rg.read_summary(DATA / f"summary_v1_{'weighted' if weight else 'plain'}.parquet")
    metrics = {name: METRICS[name] for name in stored.settings["metrics"]}
    fresh = summarize(rows, metrics=metrics, sample_weight=weight)
    since_added = pl.selectors.contains("/n.actuals/")
    assert stored.table.to_dicts() == close(fresh.table.drop(since_added).to_dicts())
    found = rg.merge([stored, fresh]).report(["g", ("g", "h")]).table
    expected = one_pass(pl.concat([rows, rows]), sample_weight=weight).select(found.columns)
    assert found.to_dicts() == close(expected.to_dicts())


def test_days_with_other_dtypes_orders_and_literal_keys_merge():
    rows = random_rows(2).with_columns(pl.col("y", "p", "q").round())
    other = rows.cast({"y": pl.Int64, "p": pl.Int64, "g": pl.Int8, "h": pl.Categorical})
    days = [pl.lit(date(2024, 1, day)).alias("day") for day in (31, 30)]
    first = rg.summarize(rows, "y", ["p", "q"], by=["g", "h", days[0]], metrics=["mae", "r2"])
    second = rg.summarize(other, "y", ["q", "p"], by=[days[1], "h", "g"], metrics=["r2", "mae"])
    month = rg.merge([first, second]).report([pl.col("day").dt.month()], y_pred="q").table
    assert month["day"].to_list() == [None, 1]
    assert month["r2"].to_list() == close([rows.select(rg.r2("y", "q")).item()] * 2)


@pytest.mark.parametrize(
    ("changed", "setting"),
    [
        ({"sample_weight": "w"}, "sample_weight"),
        ({"by": ["h"]}, "by"),
        ({"by": [pl.col("g") // 2]}, "expressions"),
        ({"metrics": [partial(rg.pinball, alpha=0.9)]}, "metrics"),
    ],
)
def test_unlike_summaries_are_refused(changed, setting):
    rows, usual = random_rows(3), {"by": ["g"], "metrics": ["pinball"]}
    with pytest.raises(ValueError, match=f"differ in {setting}"):
        rg.merge([summarize(rows, **usual), summarize(rows, **(usual | changed))])


@pytest.mark.parametrize("kinds", [("own", "common"), ("common", "own")])
def test_own_rows_do_not_merge_with_common_rows(kinds):
    parts = [rg.summarize(random_rows(i), "y", ["p", "q"], rows=kinds[i]) for i in range(2)]
    with pytest.raises(ValueError, match="differ in rows: '{}' and '{}'".format(*kinds)):
        rg.merge(parts)


def test_keys_of_another_kind_are_refused():
    rows = random_rows(4)
    with pytest.raises(ValueError, match="key 'g' has the dtypes"):
        rg.merge([summarize(rows), summarize(rows.cast({"g": pl.Date}))])
    labels = rg.merge([summarize(rows), summarize(rows.cast({"g": pl.String}))]).table["g"]
    assert set(labels) == {"0", "1", "2"}


@pytest.mark.parametrize("name", sorted(UNMERGEABLE))
def test_metrics_that_do_not_merge_are_refused(name):
    with pytest.raises(ValueError, match=f"'{name}', which does not merge: it "):
        summarize(random_rows(5), metrics={name: CALLS[name]})


def test_what_a_summary_cannot_do_is_refused(tmp_path):
    path, summary = tmp_path / "file.parquet", summarize(random_rows(6), metrics="mae")
    with pytest.raises(ValueError, match="stores its metrics by name"):
        summarize(random_rows(6), metrics={"own": lambda y, p, **more: rg.mae(y, p, **more)})
    with pytest.raises(ValueError, match="no column 't'"):
        summary.report("t")
    summary.table.write_parquet(path)
    with pytest.raises(ValueError, match="not a summary"):
        rg.read_summary(path)
    newer = json.dumps({"version": 3, **summary.settings})
    summary.table.write_parquet(path, metadata={"polars_regerr.summary": newer})
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        rg.read_summary(path)


ts, p = pl.col("ts"), pl.col("p")
TIMED = random_rows(7, nulls=0).with_columns(
    ts=(pl.col("t") * 3600 * 10**6).cast(pl.Datetime("us", "UTC"))
)


@pytest.mark.parametrize(
    "keys",
    [
        [ts.dt.convert_time_zone(zone).dt.date() for zone in ("Asia/Tokyo", "UTC")],
        [ts.dt.strftime(pattern) for pattern in ("%m", "%H")],
        [p.round(digits) for digits in (0, 1)],
        [pl.col("t").is_in([*range(50), last, *range(60, 99)]) for last in (55, 56)],
        [p.bin_intervals([edge], labels=["low", "high"]) for edge in (4.0, 5.0)],
        [p.map_batches(f, pl.Float64) for f in (lambda s: s // 1, lambda s: s // 2)],
    ],
)
def test_expressions_that_differ_in_an_argument_do_not_merge(keys):
    first, again, second = (summarize(TIMED, by=keys[i].alias("k")) for i in (0, 0, 1))
    assert rg.merge([first, again]).report().table["n"][0] == 2 * TIMED.height
    with pytest.raises(ValueError, match=r"differ in expressions.*'k'"):
        rg.merge([first, second])


def test_inputs_that_differ_in_an_argument_do_not_merge():
    with pytest.raises(ValueError, match="differ in expressions"):
        rg.merge(rg.summarize(TIMED, "y", p.round(digits)) for digits in (0, 1))


def test_equal_expressions_merge_across_processes_and_polars_versions(tmp_path):
    keys = """[pl.col("h").replace({"a": "b"}), pl.col("g").shift().over("h"),
        rg.absolute_error("y", "p").round().alias("size")]"""
    call = f'rg.summarize("{DATA.as_posix()}/summarized_rows.parquet", "y", "p", by={keys}'
    code = f"import polars as pl, polars_regerr as rg, sys; {call}).write(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path / "s.parquet"], check=True)
    here = eval(call + ")")
    assert rg.merge([here, rg.read_summary(tmp_path / "s.parquet")]).table.height == len(here.table)

    older = rg.read_summary(DATA / "summary_v2_polars_2_0.parquet")
    here = eval(call + "[:2])")
    assert rg.merge([here, older]).report().table["n"][0] == 2 * here.report().table["n"][0]


@pytest.mark.parametrize("key", [p.bin_quantiles(2, labels=["low", "high"]), p > p.median()])
def test_bins_cut_from_different_data_do_not_merge(key):
    with pytest.raises(ValueError, match="cut from different data"):
        rg.merge(summarize(part, by=key.alias("k")) for part in TIMED.iter_slices(30))


def test_nothing_is_merged_twice(tmp_path):
    first, second, third = (summarize(part) for part in TIMED.iter_slices(20))
    rg.write(rg.merge([first, second]), tmp_path / "total.parquet")
    total = rg.read_summary(tmp_path / "total.parquet")
    old = [rg.read_summary(DATA / "summary_v1_plain.parquet") for _ in range(2)]
    for summaries in (
        [first, first],
        [third, total, second],
        [total, rg.merge([second, third])],
        old,
    ):
        with pytest.raises(ValueError, match="count twice"):
            rg.merge(summaries)
    assert rg.merge([total, third]).report().table["n"][0] == TIMED.height


def test_a_summary_is_not_taken_for_rows():
    with pytest.raises(ValueError, match="this is a summary"):
        rg.report(DATA / "summary_v1_plain.parquet", "y", "p")
