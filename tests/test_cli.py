"""The command is a thin layer, and never shows a traceback."""

import json
import shlex
import sys
import time
from functools import partial

import polars as pl
import pytest
from reference import FLIGHTS, close

import polars_regerr as rg
from polars_regerr.cli import main
from polars_regerr.cli.progress import progress_bar

DATA = f"{shlex.quote(str(FLIGHTS))} --true actual --pred linear gbm"


@pytest.fixture
def regerr(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command):
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def rows_of(result):
    status, out, _ = result
    assert status == 0
    return json.loads(out, parse_constant=pytest.fail)


def test_json_equals_the_library(regerr):
    flags = (
        "--by origin --by origin,month --metric mae,r2 pinball:alpha=0.9 --weight distance --ci 0.9"
    )
    metrics = {
        "mae": "mae",
        "r2": "r2",
        "pinball": partial(rg.pinball, alpha=0.9),
    }
    options = {"by": ["origin", ("origin", "month")], "sample_weight": "distance", "ci": 0.9}
    expected = rg.report(FLIGHTS, "actual", ["linear", "gbm"], metrics=metrics, **options).table
    assert rows_of(regerr(f"report {DATA} {flags} --format json")) == close(expected.to_dicts())


def test_periods_and_quantile_bins(regerr):
    rows = pl.DataFrame(rows_of(regerr(f"report {DATA} --by ts:month distance:q4 --format json")))
    rows = rows.filter(y_pred="gbm").with_columns(rows=pl.col("n") + pl.col("n_missing"))
    months = pl.read_parquet(FLIGHTS).group_by("month").len().sort("month")
    assert rows.filter(grouping="ts_month")["rows"].to_list() == months["len"].to_list()
    shares = rows.filter(grouping="distance_q4")["rows"] / months["len"].sum()
    assert shares.to_list() == close([0.25] * 4, 0.1)


def test_the_table_says_what_was_left_out_and_that_mape_is_meaningless(regerr):
    status, out, err = regerr(f"report {DATA} --by dest")
    actual = pl.read_parquet(FLIGHTS)["actual"]
    assert (status, err) == (0, "")
    assert f"gbm {actual.null_count():,} of {len(actual):,}" in out
    assert f"zero in {(actual == 0).sum():,} rows. Use WAPE" in out
    assert "Showing the top 60 of" in out
    assert "meaningless" not in regerr(f"report {DATA} --metric mape:zeros=skip")[1]


def test_compare(regerr):
    command = f"compare {DATA} --baseline gbm --by origin --cluster ts:day"
    day = pl.col("ts").dt.truncate("1d").alias("ts_day")
    expected = rg.compare(FLIGHTS, "actual", "linear", baseline="gbm", by="origin", cluster=day)
    assert rows_of(regerr(f"{command} --format json")) == close(expected.to_dicts())
    assert "assume clusters by ts_day" in regerr(command)[1]


def test_summaries(regerr):
    for index, part in enumerate(pl.read_parquet(FLIGHTS).iter_slices(20_000)):
        part.write_parquet(f"rows{index}.parquet")
        flags = f"--true actual --pred linear gbm --by origin,ts:day --out summary{index}.parquet"
        assert regerr(f"summarize rows{index}.parquet {flags}")[0] == 0
    assert regerr("summarize summary0.parquet summary1.parquet --out both.parquet")[0] == 0
    expected = close(rows_of(regerr(f"report {DATA} --by origin ts:day --format json")))
    for files in ("both.parquet", "summary*.parquet"):
        assert rows_of(regerr(f"report {files} --by origin ts:day --format json")) == expected
    months = rows_of(regerr("report both.parquet --by ts:month --pred gbm --format json"))
    assert len(months) == 9
    for mistake, cause in (("--ci", "need the rows"), ("rows0.parquet", "holds rows")):
        assert cause in regerr(f"report both.parquet {mistake}")[2]


@pytest.mark.parametrize("name", ["r.parquet", "r.csv", "r.json", "r.arrow"])
def test_out_picks_the_format(regerr, name):
    assert regerr(f"report {DATA} --by origin --out {name}")[:2] == (0, "")
    expected = rg.report(FLIGHTS, "actual", ["linear", "gbm"], by="origin").table
    assert rg.scan(name).collect().to_dicts() == close(expected.to_dicts())


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ('--fail-if "mae>15"', 0),
        ('--fail-if "mae>15" --fail-if "r2 <= 0.9"', 3),
        ('--by carrier --fail-if "mae>15"', 3),
        ('--by carrier --fail-if "overall:mae>15"', 0),
        ('--metric msle:strict=false --fail-if "msle<0"', 3),
        ('--metric max_error --ci --fail-if "max_error_high<0"', 3),
    ],
)
def test_the_gate(regerr, flags, status):
    found, out, err = regerr(f"report {DATA} {flags} --format json")
    assert (found, "failed" in err) == (status, bool(status))
    assert json.loads(out, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "required"),
        ("report absent.csv --true y --pred p", "absent.csv"),
        (f"report {FLIGHTS}", "--true"),
        (f"report {DATA} --pred gmb", "nearest names are 'gbm'"),
        (f"report {DATA} --pred origin", "dtype String"),
        (f"report {DATA} --metric mea", "unknown metric"),
        (f"report {DATA} --metric pinball:a=1", "takes alpha="),
        (f"report {DATA} --metric pinball:alpha=high", "from 0 to 1"),
        (f"report {DATA} --metric mase", "mase:scale="),
        (f"report {DATA} --metric msle", "msle needs"),
        (f"report {DATA} --by origin:week", "periods need dates"),
        (f"report {DATA} --by origin:q4", "need numbers"),
        (f"report {DATA} --ci 95", "between 0 and 1"),
        (f"report {DATA} --fail-if mae=3", '"mae>15"'),
        (f"report {DATA} --fail-if mse>3", "'mae', 'rmse'"),
        (f"report {DATA} --out r.xlsx", "suffix"),
        (f"report {DATA} --out absent/r.csv", "no folder"),
        (f"report {DATA} --out {FLIGHTS}", "overwrite"),
        (f"summarize {DATA} --metric medae --out s.parquet", "does not merge"),
    ],
)
def test_a_mistake_gives_one_line(regerr, command, cause):
    status, out, err = regerr(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def test_labels_cannot_steer_a_terminal_or_a_spreadsheet(regerr):
    pl.DataFrame({"k": ["=1\x1b[2J\nx"], "y": 1, "p": 2}).write_parquet("rows.parquet")
    command = "report rows.parquet --true y --pred p --by k"
    assert "=1\\x1b[2J\\nx" in regerr(command)[1]
    assert "\"'=1" in regerr(f"{command} --format csv")[1]


def test_help_has_examples(regerr):
    for command in ("", "report", "compare", "summarize"):
        assert f"examples:\n  regerr {command}" in regerr(f"{command} --help")[1]


def test_progress_shows_on_a_terminal_only(capsys, monkeypatch):
    with progress_bar() as update:
        assert update is None
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    drawn = ""
    with progress_bar() as update:
        update(1, 2)
        for _ in range(600):
            if drawn := capsys.readouterr().err:
                break
            time.sleep(0.1)
    assert "50%" in drawn
