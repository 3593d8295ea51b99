"""Keys match exactly, whatever their types and spellings."""

import warnings
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import polars_regerr as rg

WORDS = [
    "AB  ",
    " c",
    "a\u00a0b",
    "Cafe\u0301",
    "NA",
    "007",
    "1.10",
    "1e5",
    "x,y",
    'q"',
    "東京",
    "true",
]
WORDS += ["Jan", "2024-01-05", "9300000000000000001", "null", "1,5", "12%"]


def whole_numbers(rng, dtype):
    low, high = pl.select(dtype.min().alias("low"), dtype.max()).row(0)
    near = [low, high, high - 1, high // 2 + 1, high // 2 + 2, 0, 7]
    return pl.Series(
        [near[i] for i in rng.permutation(len(near))[: rng.integers(2, 8)]], dtype=dtype
    )


def times(rng, unit, zone):
    step = int(rng.choice([1, 10**3, 10**6, 3600 * 10**9, 86_400 * 10**9]))
    ticks = pl.Series(1_729_990_800 * 10**9 + rng.integers(-3, 40, 9) * step)
    return ticks.cast(pl.Datetime("ns", zone)).dt.cast_time_unit(unit)


def texts(rng):
    spellings = [
        rng.choice(WORDS, rng.integers(1, 9)).tolist(),
        [f"{i:05d}" for i in rng.integers(0, 99_999, 6)],
        [str(i) for i in rng.integers(0, 2**63, 6, dtype=np.uint64) * 2],
        [f"2024-0{i}-1{i}" for i in rng.integers(1, 9, 6)],
        [f"Apr-202{i}" for i in rng.integers(1, 9, 6)],
    ]
    return pl.Series(spellings[rng.integers(len(spellings))])


KEYS = {
    **{
        str(d): lambda rng, d=d: whole_numbers(rng, d)
        for d in (pl.Int8, pl.UInt32, pl.Int64, pl.UInt64, pl.Int128)
    },
    **{
        str(d): lambda rng, d=d: pl.Series(
            rng.integers(-999, 999, 9) / 10 ** rng.integers(0, 9), dtype=d
        )
        for d in (pl.Float32, pl.Float64)
    },
    "Decimal": lambda rng: pl.Series(
        [Decimal(int(i) + 10 ** int(rng.integers(22))) / 100 for i in rng.integers(0, 999, 9)]
    ).cast(pl.Decimal(38, 2)),
    "String": texts,
    "Categorical": lambda rng: texts(rng).cast(pl.Categorical),
    "Boolean": lambda _: pl.Series([True, False]),
    "Date": lambda rng: pl.Series(rng.integers(-40_000, 40_000, 9)).cast(pl.Date),
    "Time": lambda rng: pl.Series(rng.integers(0, 86_400, 9) * 10**9).cast(pl.Time),
    "Duration": lambda rng: pl.Series(rng.integers(0, 10**11, 9)).cast(pl.Duration),
    **{
        f"{unit} {zone}": lambda rng, unit=unit, zone=zone: times(rng, unit, zone)
        for unit in ("ms", "ns")
        for zone in (None, "UTC", "Europe/Berlin")
    },
}


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_frame_matches_its_own_file_row_for_row(kind, suffix, tmp_path):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        keys = pl.DataFrame({"id": KEYS[kind](rng)}).unique(maintain_order=True)
        rows = keys.with_columns(p=pl.int_range(pl.len()))
        rg.write(rows.rename({"p": "y"}).reverse(), path := tmp_path / f"{seed}.{suffix}")
        for sides in ((rows, path), (path, rows)):
            with warnings.catch_warnings(action="error"):
                joined = rg.with_actuals(*sides, on="id").select("p", "y").collect()
            assert sorted(joined.rows()) == [(i, i) for i in range(rows.height)], keys


def actuals_for(ours, theirs, on="id"):
    actuals = pl.DataFrame({"id": theirs}).with_columns(y=pl.int_range(pl.len()))
    return rg.with_actuals({"id": ours}, actuals, on=on).collect()["y"].to_list()


def in_zone(zone, *moments):
    return pl.Series(moments).dt.replace_time_zone(zone)


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([2**60, 2**60 + 1], pl.Series([Decimal(2**60)], dtype=pl.Decimal(38, 0)), [0, None]),
        ([-1, 5], pl.Series([5], dtype=pl.UInt64), [None, 0]),
        ([1.5, 2.0], [2], [None, 0]),
        (["7 ", "x", "x "], ["7", "x ", "x"], [0, 2, 1]),
        (["a", "A", "a "], ["A", "a ", "a"], [2, 0, 1]),
        (["ab", "Ab", "aB"], ["ab", "Ab"], [0, 1, None]),
        (
            pl.Series([1000, 1001]).cast(pl.Datetime("ns")),
            pl.Series([1]).cast(pl.Datetime),
            [0, None],
        ),
        (
            [date(2024, 9, 7), date(2024, 9, 8), date(2024, 9, 9)],
            in_zone("America/Santiago", datetime(2024, 9, 7), datetime(2024, 9, 8, 1)),
            [0, 1, None],
        ),
    ],
)
def test_keys_that_differ_do_not_match(ours, theirs, expected):
    assert actuals_for(ours, theirs) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (["01", "US"], ["1", "US"], "id='01' is not in the actuals, but id='1' is"),
        (["North", "US"], ["NORTH", "US"], "id='North' is not in the actuals, but id='NORTH' is"),
        ([2**60, 2**60 + 1], [float(2**60)], "cannot hold keys as long as"),
        ([datetime(2024, 1, 1)], in_zone("Asia/Tokyo", datetime(2024, 1, 1)), "cannot match"),
    ],
)
def test_keys_that_nearly_match_are_named(ours, theirs, message):
    with pytest.raises(ValueError, match=message):
        actuals_for(ours, theirs)


def test_series_that_nearly_match_their_history_are_named():
    history = pl.DataFrame({"unique_id": [*"aaBB"], "ds": [1, 2] * 2, "y": range(4)})
    with pytest.raises(ValueError, match="'b' is not in the history, but unique_id='B' is"):
        rg.with_scales({"unique_id": [*"ab"], "ds": [3, 3]}, history)


def test_a_period_matches_any_of_its_days_on_each_side_s_clock():
    ends = in_zone("America/Denver", datetime(2024, 1, 31, 23), datetime(2024, 2, 29, 23))
    assert actuals_for(ends, [date(2024, 2, 1), date(2024, 1, 1)], "id:month") == [1, 0]
    with pytest.raises(ValueError, match="start at other instants"):
        actuals_for(ends, ends.dt.convert_time_zone("UTC"), "id:month")


def test_only_actuals_within_the_predicted_times_are_missed():
    days = [date(2024, 1, day) for day in (1, 2, 3, 4)]
    with pytest.warns(UserWarning, match="them: 1 within the times .* id=2024-01-03"):
        actuals_for(days[1::2], days)
    with warnings.catch_warnings(action="error"):
        assert actuals_for(days[1:3], days) == [1, 2]
        rg.with_actuals({"ds": [2.0, 3.0]}, {"ds": range(30), "y": range(30)}, on="ds")


def test_with_actuals_keeps_every_prediction(tmp_path):
    (tmp_path / "actuals.csv").write_text(
        "sku,month,y,shop\n007,2024-01-01,4,x\n12,2024-01-01,6,z\nA1,2024-01-01,0,z\nB2,2024-01-01,0,z\n"
    )
    month = [date(2024, 1, 1)] * 3
    for skus in (["007", "12", "5"], [7, 12, 5]):
        predictions = pl.DataFrame({"sku": skus, "month": month, "shop": ["x", None, "v"], "p": 5})
        with pytest.warns(UserWarning, match="nothing predicted them: 2 .* sku='A1'"):
            joined = rg.with_actuals(predictions, tmp_path / "actuals.csv", on=["sku", "month"])
        assert joined.select("sku", "shop", "y").collect().rows() == list(
            zip(skus, "xzv", [4, 6, None], strict=True)
        )
    with pytest.raises(ValueError, match="would overwrite"):
        rg.write(rg.report(joined, "y", "p"), tmp_path / "actuals.csv")


@pytest.mark.parametrize(
    ("actuals", "message"),
    [
        ({"id": [1, 1], "y": [1, 2]}, "id=1 stands 2 times among the actuals"),
        ({"id": [3], "y": [1]}, "no prediction has an actual"),
        ({"id": [1], "p": [9]}, "both have 'p', with different values"),
        ({"ID": [1]}, "no column 'id' in the actuals"),
    ],
)
def test_actuals_that_do_not_fit_are_refused(actuals, message):
    with pytest.raises(ValueError, match=message):
        rg.with_actuals({"id": [1, 2], "p": [5, 6]}, actuals, on="id")
