"""The command is a thin layer, and never shows a traceback."""

import json
import re
import shlex
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import tqdm
import xlsxwriter
from reference import FLIGHTS, close

import polars_regerr as rg
from polars_regerr.cli import main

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
        (f"report {DATA} --fail-if mae", '"mae > 15"'),
        (f"report {DATA} --fail-if mae>>", "in SQL"),
        (f"report {DATA} --fail-if mse>3", "'mae', 'rmse'"),
        (f"report {DATA} --out r.docx", "suffix"),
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
    for command in ("", "report", "compare", "summarize", "leaderboard", "find", "drift"):
        assert f"examples:\n  regerr {command}" in regerr(f"{command} --help")[1]


def test_progress_shows_on_a_terminal_only(regerr, monkeypatch):
    monkeypatch.setattr(
        tqdm, "tqdm", partial(lambda bar, **options: bar(**options | {"delay": 0}), tqdm.tqdm)
    )
    assert regerr(f"report {DATA}")[2] == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert " rows/s" in regerr(f"report {DATA}")[2]


@pytest.mark.parametrize(
    ("gate", "failing"),
    [
        ("mae>=3", ["c", "d", "b"]),
        ("mae>3", ["c", "d"]),
        ("mae<=3", ["a", "overall", "b"]),
        ("k:mae<3", ["a"]),
        ("n >= 2 and abs(bias) > 2", ["d", "overall"]),
        ("k = 'b' and mae > 0", ["b"]),
        ("pinball:alpha=0.1>5", ["c"]),
    ],
)
def test_a_failed_gate_lists_its_rows_worst_first(regerr, gate, failing):
    pl.DataFrame({"k": [*"aaaabcdd"], "y": 0, "p": [0, 0, 0, 0, 3, 9, 4, 4]}).write_parquet(
        "r.parquet"
    )
    metrics = "mae bias pinball:alpha=0.1 pinball"
    status, _, err = regerr(
        f'report r.parquet --true y --pred p --by k --metric {metrics} --fail-if "{gate}"'
    )
    assert status == 3
    assert [line.removeprefix("k: ").split()[0] for line in err.splitlines()[3:]] == failing


def test_the_largest_segments_are_shown_with_their_intervals_in_order(regerr):
    rows = pl.DataFrame({"k": np.repeat(np.arange(70), np.arange(70) + 10)})
    rows.with_columns(y=0, p=pl.row_index() % 7).write_parquet("r.parquet")
    out = regerr("report r.parquet --true y --pred p --by k --metric mae --ci")[1]
    found = re.findall(r"^(\d+) .* ([\d.]+) \[([\d.]+), ([\d.]+)\]$", out, re.MULTILINE)
    assert [int(k) for k, *_ in found] == list(range(10, 70))
    assert all(float(low) < float(value) < float(high) for _, value, low, high in found)


@pytest.mark.parametrize(
    "command", ["report --by carrier,origin --ci", "find", "drift --period ts:week --by origin"]
)
def test_tables_fit_the_terminal_and_lose_nothing(regerr, monkeypatch, command):
    name, _, flags = command.partition(" ")
    line = f"{name} {FLIGHTS} --true actual --pred gbm {flags}"
    wide = regerr(line)[1].rpartition("\n\n")[0]
    monkeypatch.setenv("COLUMNS", "60")
    narrow = regerr(line)[1].rpartition("\n\n")[0]
    assert max(map(len, narrow.splitlines())) <= 60 < max(map(len, wide.splitlines()))
    assert set(re.findall(r"\d[\d.,]*", wide)) == set(re.findall(r"\d[\d.,]*", narrow))


def test_a_meaningless_mape_is_not_printed(regerr):
    out = regerr(f"report {DATA} --metric mape --ci")[1]
    assert out.count("zero actuals") == 2
    assert "e+" not in out
    assert "--metric mape:zeros=skip" in out


def test_shapes_of_data_equal_the_library(regerr):
    wide = pl.read_parquet(FLIGHTS).with_row_index("id")
    wide.select("id", "actual").write_csv("actuals.csv")
    long = wide.unpivot(
        ["linear", "gbm"], index=["id", "origin", "dest", "month"], variable_name="model"
    )
    long.write_parquet("long.dat")
    data = (
        "long.dat --input-format parquet --actuals actuals.csv --on id --true actual --pred "
        "value --model model"
    )
    for command, flags, options in (
        ("report", "--rows common --by origin", {"rows": "common", "by": "origin"}),
        (
            "report",
            "--sum-to dest,month --where \"origin = 'JFK'\"",
            {"sum_to": ["dest", "month"], "where": pl.col("origin") == "JFK"},
        ),
        ("leaderboard", "--per dest --baseline gbm", {"per": "dest", "baseline": "gbm"}),
        (
            "compare",
            "--baseline gbm --cluster dest,month",
            {"baseline": "gbm", "cluster": ("dest", "month")},
        ),
        ("drift", "--period month --at 11", {"period": "month", "at": 11}),
    ):
        expected = getattr(rg, command)(wide, "actual", ["gbm", "linear"], **options)
        expected = expected.table if command == "report" else expected
        assert rows_of(regerr(f"{command} {data} {flags} --format json")) == close(
            expected.to_dicts(), 1e-7
        )
        assert regerr(f"{command} {data} {flags} --out page.html")[0] == 0


def test_a_backtest(regerr):
    rows = pl.DataFrame({"sku": "007", "t": range(1, 9), "y": [1, 5, 2, 7, 4, 8, 9, 6]})
    rows.write_csv("history.csv")
    cv = rows[6:].with_columns(end=6, ets=7, p10=5, p90=8)
    cv.write_parquet("cv.parquet")
    flags = "--history history.csv --id sku --time t --cutoff end --season 2 --by horizon --per sku"
    command = f"report cv.parquet --true y --pred ets --quantiles 0.1=p10 0.9=p90 {flags}"
    found = rows_of(regerr(f"{command} --metric mase coverage wql:alphas=0.1/0.9 --format json"))
    expected = [(None, 1, 0.5, 0.8 / 7.5), (1, 4 / 3, 0, 1.3 / 9), (2, 2 / 3, 1, 0.3 / 6)]
    assert [(r["horizon"], r["mase"], r["coverage"], r["wql"]) for r in found] == close(expected)


@pytest.mark.parametrize(
    ("content", "flags", "advice", "mended"),
    [
        ("y;p\n1.234;1\n", "", "pass --decimal . or", "--decimal ."),
        ("y,p,d\n1,2,01/02/2024\n", "--by d", "--date-format %d/%m/%Y", "--date-format %d/%m/%Y"),
        ("y,p,m\n1,2,a\n", "--model m --rows common", "pass --on with", "--on y"),
        ("y,p,n\n1,2,a\n", "--by n", '--by "n as n_key"', None),
        ("y,p\n-1,2\n", "--metric msle", "--metric msle:strict=false", None),
    ],
)
def test_advice_names_flags_that_work(regerr, content, flags, advice, mended):
    Path("a.csv").write_text(content)
    status, _, err = regerr(f"report a.csv --true y --pred p {flags}")
    assert (status, advice in err) == (2, True), err
    assert (
        regerr(f"report a.csv --true y --pred p {f'{flags} {mended}' if mended else advice}")[0]
        == 0
    )


def test_joined_files_match_headers_loosely_and_have_their_own_sheets(regerr):
    sheets = {
        "Plan": pl.DataFrame({"Store": "007", "Month": [4, 5], "Stat": [12, 16]}),
        "Sold": pl.DataFrame({"Store": "007", "Month": [4, 5], "Units": [10, 10]}),
        "Past": pl.DataFrame({"Store": "007", "Month": [1, 2, 3], "Units": [1, 3, 5]}),
    }
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name, rows in sheets.items():
            rows.write_excel(book, name)
    for name, rows in sheets.items():
        rows.write_csv(f"{name}.csv")
    flags = "--true units --pred stat --on store,month --id store --time month --metric mase"
    for files in (
        "Plan.csv --actuals Sold.csv --history Past.csv",
        "book.xlsx --sheet Plan --actuals book.xlsx --actuals-sheet Sold --history book.xlsx "
        "--history-sheet Past",
    ):
        found = rows_of(regerr(f"report {files} {flags} --by store --format json"))
        assert (found[1]["store"], found[1]["mase"]) == ("007", 2)


def test_dates_do_not_match_numbers(regerr):
    Path("plan.csv").write_text("unique_id,ds,y,p\na,2024-03-01,1,2\n")
    Path("past.csv").write_text("unique_id,ds,y\na,202401,1\na,202402,3\n")
    status, _, error = regerr("report plan.csv --history past.csv --true y --pred p --metric mase")
    assert status == 2
    assert "cannot match 'ds' (Date) and 'ds' (Int64)" in error


def test_long_data_pairs_on_more_keys_than_its_actuals_have(regerr):
    long = {"cutoff": [1, 1, 2, 2] * 2, "ds": [2, 3, 3, 4] * 2, "model": [*"mmmmnnnn"]}
    pl.DataFrame(long | {"p": [1] * 4 + [5] * 4}).write_csv("long.csv")
    pl.DataFrame({"ds": [2, 3, 4], "y": [2, 3, 4]}).write_csv("actuals.csv")
    flags = "--true y --pred p --model model --actuals actuals.csv --on ds,cutoff --format json"
    assert [row["mae"] for row in rows_of(regerr(f"report long.csv {flags}"))] == [2, 2]


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--fail-if 'mae > 5 & n > 1'", "write and in place of &"),
        ("--fail-if '20 > mae > 5'", "20 > mae and mae > 5"),
        ("--fail-if 'mae > 5 n'", "--fail-if takes a condition"),
        ("--sum-to origin --sum-to month", "as in --sum-to origin,month"),
        ("--where 'month > 6' --where 'hour > 6'", '"(month > 6) and (hour > 6)"'),
        ("--weight distance --weight hour", "--weight is given twice"),
        ("--metric pinball:alpha=0.1,alpha=0.9", "sets alpha twice"),
    ],
)
def test_no_part_of_a_command_is_misread_or_forgotten(regerr, flags, advice):
    status, _, err = regerr(f"report {DATA} {flags}")
    assert (status, advice in err) == (2, True), err


@pytest.mark.parametrize("output", ["--format json", "--format csv", "--out r.parquet"])
def test_notes_go_beside_the_data_and_keep_users_names(regerr, output):
    Path("f.csv").write_text("y_true,y_pred,g\n1,2,on=\n3,,ON=\n")
    err = regerr(f"report f.csv --true y_true --pred y_pred --by g {output}")[2]
    assert "missing value: y_pred 1 of 2" in err
    assert "'ON=' and 'on='" in err


def test_a_join_on_a_period_of_files_that_both_call_their_column_value(regerr):
    Path("p.csv").write_text("sku,ds,value\na,2024-01-31,11\na,2024-02-29,23\n")
    Path("a.csv").write_text("sku,ds,value\na,2024-01-01,10\na,2024-02-01,20\nnew,2024-02-01,9\n")
    data = "p.csv --actuals a.csv --on sku,ds:month --true value --pred value"
    assert rows_of(regerr(f"report {data} --format json"))[0]["mae"] == 2
    for command in (f"report {data} --format json", f"summarize {data} --out s.parquet"):
        assert "such as sku='new'" in regerr(command)[2]
