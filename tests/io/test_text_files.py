"""Text files as people save them read as the clean one does, or say why not."""

import gzip
import json
import math
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
import pytest
import xlsxwriter
from reference import close, value

import polars_regerr as rg

CLEAN = "store,y,pred\n007,1.5,2\nNA,1234.25,\n12,-3,4\n"
ROWS = [("007", 1.5, 2), ("NA", 1234.25, None), ("12", -3, 4)]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.replace("1234", "1.234"),
        SEMICOLONS.replace("1234", "1\u00a0234").replace("-", "−"),
        "sep=;\n" + SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        "Forecasts, week 3\n\n" + CLEAN,
        "Forecasts,,\n,,\n" + CLEAN,
        "Model,gbm,\n" + CLEAN,
        "Forecasts, week 3, by store\n" + SEMICOLONS,
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",2\n", ', "2"\n'),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace(",\n", ",NA\n"),
        CLEAN.replace(",\n", ",#N/A\n"),
        CLEAN.replace(",\n", ",#DIV/0!\n"),
        CLEAN.replace("\n", ",\n").replace("pred,", "pred"),
        "Week 3\n" + CLEAN.replace("\n", ",\n").replace("pred,", "pred").replace(",", "\t"),
        CLEAN.replace("\n12", "\nstore,y,pred\n12"),
    ],
)
def test_same_rows_as_the_clean_file(content, saved):
    frame = rg.scan(saved(content)).collect()
    assert frame.columns == ["store", "y", "pred"]
    assert frame.rows() == ROWS


def test_compressed_and_encoded_files(saved):
    for name in ("a.csv.gz", "B.CSV.GZ"):
        assert rg.scan(saved(gzip.compress(CLEAN.encode()), name)).collect().rows() == ROWS
    for encoding in ("utf-16", "cp1252"):
        path = saved(CLEAN.replace("NA", "Köln").encode(encoding))
        with pytest.raises(ValueError, match="encoding="):
            rg.scan(path)
        assert rg.scan(path, encoding=encoding).collect()["store"][1] == "Köln"


def test_case_and_spaces_in_headers(saved):
    path = saved(CLEAN.replace("store,y,pred", " Store Id , Y,PRED "))
    table = rg.report(path, "y", "pred", by="store_id", metrics="mae").table
    assert table.select("store_id", "mae").rows() == [
        (None, 3.75),
        ("007", 0.5),
        ("12", 7),
        ("NA", None),
    ]


def test_a_type_is_judged_by_all_rows(saved):
    start = "y,store\n" + "1,5\n" * 5000
    assert rg.scan(saved(start + "0.5,007\n")).collect().row(-1) == (0.5, "007")
    with pytest.raises(pl.exceptions.PolarsError, match=r"column 'y' .* holds 'n\.a\.'"):
        rg.scan(saved(start + "n.a.,7\n")).collect()
    assert rg.scan(saved(start + "n.a.,7\n")).select("store").collect().height == 5001
    with pytest.raises(ValueError, match="encoding="):
        rg.scan(saved(start.encode() * 9 + b"1,K\xf6ln\n"))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["1", "NA", "2"], None),
        (["1.1", "1.10"], None),
        (["1", "2", "7A"], None),
        (["10", "9"], [9, 10]),
    ],
)
def test_keys_stay_as_typed(labels, expected, saved):
    path = saved("key,y\n" + "".join(f"{label},1\n" for label in labels))
    assert rg.report(path, "y", "y", by="key").table["key"][1:].to_list() == (
        expected or sorted(labels)
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("-3", "three"), "column 'y' .* holds 'three', which is not a number"),
        (CLEAN.replace("-3", "3%"), "holds '3%' and .* not in one unit"),
        ("y;pred\n1.234;1\n2.500;2\n", "column 'y' .* '1.234', which is ambiguous.*decimal="),
        ('y,pred\n"1,234",1\n', "'1,234', which is ambiguous"),
        ("y;pred\n1.5;1\n2,5;2\n", "mixes decimal marks"),
        (CLEAN + "9,1\n", "'9,1' has 2 cells where the header has 3"),
        (CLEAN + "9,1,5,2\n", "has 4 cells"),
        ("y,y,pred\n1,2,3\n", "2 columns named 'y'"),
        (CLEAN + "Total,1232.75,6\n,,\n", "'Total', looks like a total"),
        (CLEAN + "Total,1232.75,6\nSource: x,,\n", "'Total', looks like a total"),
        ('y,pred,store\n1,2,"big\n3,4,a\n', "quote before 'big' is not closed"),
        ("y,pred\n1.5,2.5\n3.5,4,5\n4,5,\n", "has 3 cells"),
        ("y,pred,note\n" + "".join(f"{i},5,6,\n" for i in range(1, 7)), "has 4 cells"),
        ("y,pred\n" + "1,2,\n" * 300 + "3,4,5\n", "ends with '5', which has no header"),
        ("", "empty"),
    ],
)
def test_what_is_unclear_is_refused(content, cause, saved):
    with pytest.raises(ValueError, match=cause):
        rg.report(saved(content), "y", "pred")


def test_ambiguous_numbers_follow_the_option_or_the_other_columns(saved):
    assert rg.scan(saved("y;p\n1.234;0,5\n")).collect().row(0) == (1234, 0.5)
    assert rg.scan(saved("y;p\n1.234;0.5\n")).collect().row(0) == (1.234, 0.5)
    assert rg.scan(saved("y;p\n1.234;1\n"), decimal=",").collect().row(0) == (1234, 1)
    assert rg.scan(saved("y,p\n1.234,1\n")).collect().row(0) == (1.234, 1)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("2024-02-01", "2024-02-13", date(2024, 2, 1)),
        ("01/02/2024", "13/02/2024", date(2024, 2, 1)),
        ("2/1/24", "2/13/24", date(2024, 2, 1)),
        ("01.02.2024", "02.02.2024", date(2024, 2, 1)),
        ("01-Feb-24", "02-Feb-24", date(2024, 2, 1)),
        ("2024-02-01 08:30", "NA", datetime(2024, 2, 1, 8, 30)),
        ("2024-02-01T08:30:00", "2024-02-01T08:30:00.5", datetime(2024, 2, 1, 8, 30)),
    ],
)
def test_dates(first, second, expected, saved):
    assert rg.scan(saved(f"day,y\n{first},1\n{second},2\n")).collect()["day"][0] == expected


def test_ambiguous_and_broken_dates(saved):
    path = saved("day,y\n01/02/2024,1\n03/02/2024,2\n")
    with pytest.raises(ValueError, match=r"'01/02/2024', which is an ambiguous date.*date_format="):
        rg.report(path, "y", "y", by="day")
    assert rg.scan(path, date_format="%m/%d/%Y").collect()["day"][0] == date(2024, 1, 2)
    with pytest.raises(pl.exceptions.PolarsError, match="holds '2024-02-30' among dates"):
        rg.scan(saved("day,y\n2024-02-01,1\n2024-02-30,2\n")).collect()


def test_ndjson_as_programs_write_it(saved):
    lines = ['{"s": "007", "y": 1, "p": 2}'] * 200 + [
        '{"p": "2.5", "y": 0.5, "s": "NaN"}',
        "",
        '{"s": "007"}',
    ]
    path = saved("\ufeff" + "\r\n".join(lines), "rows.ndjson")
    table = rg.report(path, "y", "p", by="s", metrics="mae").table[1:]
    assert table.select("s", "n_missing", "mae").rows() == [("007", 1, 1), ("NaN", 0, 2)]
    path = saved('{"y": 1, "p": 2}\n{"y": NaN, "p": -Infinity}\n', "rows.jsonl")
    assert rg.scan(path).collect().rows() == close([(1, 2), (math.nan, -math.inf)])
    with pytest.raises(ValueError, match=r"column 'p' .* holds 'high'"):
        rg.report(saved('{"y": 1, "p": 2}\n{"y": 1, "p": "high"}\n', "rows.jsonl"), "y", "p")


def test_broken_json_is_quoted(saved):
    with pytest.raises(ValueError, match=r"""'{"y": 2,}' is not valid JSON"""):
        rg.scan(saved('{"y": 1}\n{"y": 2,}\n', "rows.jsonl"))


def test_both_spellings_of_an_accent_are_one_label(saved):
    path = saved("city,y\nK\u00f6ln,1\nKo\u0308ln,2\n")
    assert rg.report(path, "y", "y", by="city").table["n"].to_list() == [2, 2]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y, kg;p, kg\n1,5;2,5\n", {"y, kg": [1.5], "p, kg": [2.5]}),
        (",,y\na,b,1\n", {"column_1": ["a"], "column_2": ["b"], "y": [1]}),
        ("y,0.1,0.9\n1,0,2\n", {"y": [1], "0.1": [0], "0.9": [2]}),
        ('y, g\n1, "a, b"\n3, c\n', {"y": [1, 3], "g": ["a, b", "c"]}),
        ('y,g\n1,"two\nlines, here"\n', {"y": [1], "g": ["two\nlines, here"]}),
        (f"id\n{10**22}\n", {"id": [str(10**22)]}),
        pytest.param(f"y,g\n1,{'x' * 140_000}\n", {"y": [1], "g": ["x" * 140_000]}, id="long cell"),
    ],
)
def test_unusual_layouts(content, expected, saved):
    assert rg.scan(saved(content)).collect().to_dict(as_series=False) == expected


def test_a_data_row_never_becomes_the_header(saved):
    with pytest.raises(ValueError, match="3 cells"):
        rg.scan(saved("y,p\n1.5,2.5,1\n3.5,4.5,1\n"))
    with pytest.raises(ValueError, match="pass separator="):
        rg.scan(saved("y\n1,5\n2,5\n"))
    assert rg.report(saved("Sales, week 3\ny,p\n1,2\n"), "y", "p").table["mae"].item() == 1


def test_each_file_has_its_own_decimal_mark(saved):
    files = [saved("y,p\n1.125,2.250\n", "a.csv"), saved("y;p\n1,5;2,5\n", "b.csv")]
    assert rg.scan(files).collect().rows() == [(1.125, 2.25), (1.5, 2.5)]
    unsettled = saved("y;p\n1.125;2.125\n", "c.csv")
    with pytest.raises(ValueError, match=r"c\.csv holds '1.125', which is ambiguous"):
        rg.report([files[1], unsettled], "y", "p")
    with pytest.raises(pl.exceptions.PolarsError, match="ambiguous"):
        rg.scan(saved("y\tlags\n1.250\t1,7\n2.500\t1,14\n")).select("y").collect()


LONG = "k,y,p,note\n" + "a,1.5,2,x\n" * 3000
FIGURES = "k,month,y,p,w\n" + "a,1,1.5,2,1\n" * 3000


@pytest.mark.parametrize(
    ("rows", "last", "cause"),
    [
        (LONG, "a,1.5,2\n", "has 3 cells"),
        (LONG, "a,1,5,2,x\n", "has 5 cells"),
        (LONG, "a,1,5,2,x\na,1.5,2", "has 5 cells"),
        (LONG, 'a,1.5,2,"x,y"\na,1.5,2\n', "has 3 cells"),
        (LONG, "1,2,5\n,\n", "has 3 cells"),
        (LONG, "a,1.5,two,x", "holds 'two'"),
        (LONG, 'a,1.5,2,"x\na,1.5,2,x\na,1.5,2,x"\n', "is not closed"),
        # Unused columns of figures hide no fault.
        (FIGURES, "a,1,1.5,2\n", "has 4 cells"),
        (FIGURES, "a,1,1,5,2,1\n", "has 6 cells"),
        (FIGURES, "a,1,1,5,2,1\na,1.5,2,1\n", "has 6 cells"),
        (FIGURES, "a,Total,4500,6000,3000\n", "'Total', looks like a total"),
    ],
    ids={LONG: "words", FIGURES: "figures"}.get,
)
def test_a_fault_on_the_last_line_is_caught(rows, last, cause, saved):
    with pytest.raises(ValueError, match=cause):
        rg.report(saved(rows + last), "y", "p")


@pytest.mark.parametrize("last", ["a,NA,3,2,1", "a,1,3,2,", '"a, b",1,3,2,1', "a,1,3,2,1\n\n"])
def test_unused_columns_of_figures_may_end_in_anything(last, saved):
    table = rg.report(saved(FIGURES + last), "y", "p", metrics="mae").table
    assert table.select("n", "mae").row(0) == close((3001, 1501 / 3001))


@pytest.mark.parametrize("labels", [3, 50_000])
def test_labels_that_turn_up_in_later_batches(labels, tmp_path):
    row = pl.int_range(900_000)
    rows = pl.select(y=row % 7, k=pl.format("k{}", row % labels + row // 700_000))
    spaced = pl.when(pl.row_index() == 899_999).then(pl.col("k") + " ").otherwise("k")
    rows.with_columns(k=spaced).write_csv(tmp_path / "rows.csv")
    assert rg.scan(tmp_path / "rows.csv").collect().equals(rows)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1", "0.5", 0.5),
        ("1", "007", "007"),
        ("", "x", "x"),
        ("NA", "2", 2),
        ("1.5", "#N/A", None),
        ("1.5", "$2.50", 2.5),
        ("1.234", "2,5", 2.5),
        ("01/02/2024", "13/02/2024", date(2024, 2, 13)),
    ],
)
def test_the_last_value_can_settle_a_type(first, last, expected, saved):
    path = saved("y;x\n" + f"1;{first}\n" * 3000 + f"1;{last}\n")
    found = rg.scan(path).collect()["x"][-1]
    assert (found, type(found)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ('{"y": 0.5, "s": null}', {"y": 0.5, "s": None}),
        ('{"y": 1, "z": 2}', {"y": 1, "s": None, "z": 2}),
    ],
)
def test_the_last_record_can_bring_a_type_or_a_key(last, expected, saved):
    path = saved('{"y": 1, "s": "a"}\n' * 3000 + last, "rows.ndjson")
    assert rg.scan(path).collect().row(-1, named=True) == expected


RECORD = {"s": "a", "y": 1.5, "ok": True, "p": 2, "t": "b"}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize(
    "last",
    [
        dict.fromkeys(RECORD),
        dict(reversed(RECORD.items())),
        {"s": "a,b", "ok": False, "p": 2, "t": "b"},
        {"s": "a", "p": 1.5, "ok": True, "y": 2, "t": "b"},
        *(RECORD | {"s": s, "t": s} for s in ("a,b", 'x,"y":7', "é\\", "null", "}", "")),
        *(RECORD | {"y": y} for y in (-1e-7, 3, math.inf)),
        RECORD | {"p": 2.5},
    ],
)
def test_a_last_record_unlike_the_others(last, separators, saved):
    records = [RECORD] * 3000 + [last]
    text = "\r\n".join(json.dumps(each, separators=separators) for each in records)
    path = saved(text, "rows.ndjson")
    assert rg.scan(path).collect().rows() == [tuple(map(r.get, RECORD)) for r in records]
    complete = [r for r in records if r.get("y") is not None]
    expected = sum(abs(r["y"] - r["p"]) for r in complete) / len(complete)
    assert rg.report(path, "y", "p", metrics="mae").table["mae"][0] == close(expected)


@pytest.mark.parametrize("cut", [1, 3, 12])
def test_a_record_that_was_cut_short_is_refused(cut, saved):
    text = "\n".join([json.dumps(RECORD)] * 3000)[:-cut]
    with pytest.raises(ValueError, match="is not valid JSON"):
        rg.report(saved(text, "rows.ndjson"), "y", "p")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["6.720,00 €", "-1,50 €"], [6720, -1.5]),
        (["$6,720.00", "($1.50)", "-$2", "$ -", "7"], [6720, -1.5, -2, 0, 7]),
        (["EUR 1.5", "EUR 2"], [1.5, 2]),
        (["12,5 %", "-3%"], [0.125, -0.03]),
        (["(1.5)", "2.5-"], [-1.5, -2.5]),
        (["Apr-2024", "Jan-2024"], [date(2024, 4, 1), date(2024, 1, 1)]),
        (["May 2024", "January 2024"], [date(2024, 5, 1), date(2024, 1, 1)]),
        (
            ["2024-01-01T00:00:00+01:00", "2024-07-01T00:00:00+02:00"],
            [datetime(2024, month, 1, tzinfo=ZoneInfo("Europe/Berlin")) for month in (1, 7)],
        ),
        (["2024-01-01 00:00:00Z"], [datetime(2024, 1, 1, tzinfo=UTC)]),
        (["2024-01-01T00:00:00+01:00", "2024-01-01T00:00:00-05:00"], [datetime(2024, 1, 1)] * 2),
        (["Apr-24", "Jan-25"], [date(2024, 4, 1), date(2025, 1, 1)]),
        (["Mar-01", "Mar-31"], ["Mar-01", "Mar-31"]),
        (["9300000000000000001"], ["9300000000000000001"]),
        (["New\u00a0York", " New York"], ["New York"] * 2),
    ],
)
def test_values_as_spreadsheets_show_them(cells, expected, saved):
    path = saved("y;x\n" + "".join(f"1;{cell}\n" for cell in cells))
    assert rg.scan(path).collect()["x"].to_list() == close(expected)


def test_months_sort_as_months_and_currencies_do_not_mix(saved):
    path = saved("k,y,p\nApr,1,2\nJan,1,5\nFeb,1,4\n")
    assert rg.report(path, "y", "p", by="k").table["k"][1:].to_list() == ["Jan", "Feb", "Apr"]
    with pytest.raises(ValueError, match="not in one unit"):
        rg.report(saved("y,p\n$1,2\n€1,2\n"), "y", "p")


@pytest.mark.parametrize("mark", ", \t")
def test_the_row_names_of_r(mark, saved):
    path = saved('"y","p"\n"1",3,5\n"2",4,NA\n'.replace(",", mark))
    assert rg.scan(path).select("y", "p").collect().rows() == [(3, 5), (4, None)]


A, B = "A,10,20\nA,20,11\n", "B,13,19\nB,17,12\n"


@pytest.mark.parametrize(
    "body",
    [
        f"Total,60,62\n{A}{B}",
        f"{A}{B}All stores,60,62\n",
        f"{A}{B}Overall,60,62\n",
        f"{A}A Total,30,31\n{B}B Total,30,31\n",
        f"Subtotal A,30,31\n{A}Subtotal B,30,31\n{B}",
        f"{A}{B}Gesamtergebnis,60,62\n",
        f"{A}{B},60,62\n",
        f"{A},30,31\n{B},30,31\n",
        f"{A * 2000}A Total,60000,62000\n{B * 2000}",
    ],
    ids=range(9),
)
def test_totals_are_refused_wherever_they_stand(body, saved):
    with pytest.raises(ValueError, match="total of other rows"):
        rg.report(saved("k,y,p\n" + body), "y", "p")


@pytest.mark.parametrize(
    "body",
    [
        "A,1,1\nB,2,2\nC,3,3\n",
        "Rice,30,33\nTotal Care,7,10\nTea,7,10\n",
        "Rice,30,33\nAll Bran,7,10\nTea,7,10\n",
        "Shell,5,4\nTotal,7,9\nTotal,2,1\n",
        "A,1,1\n,5,2\nB,2,2\n",
    ],
)
def test_rows_that_only_look_like_totals_count(body, saved):
    assert rg.report(saved("k,y,p\n" + body), "y", "p").table["n"].item() == 3


def test_an_empty_part_holds_no_rows(saved):
    parts = [saved("", "0.csv"), saved("y,p\n1,3\n", "1.csv"), saved("y,p\n", "2.csv")]
    assert rg.report(parts, "y", "p").table.select("n", "mae").row(0) == (1, 2)


def test_text_sources_and_their_reports_pickle(saved):
    path = saved(SEMICOLONS)
    assert (
        pickle.loads(pickle.dumps(rg.scan(path).filter(pl.col("y") > 0))).collect().rows()
        == ROWS[:2]
    )
    made = rg.report(rg.scan(path).drop_nulls(), "y", "pred", by="store")
    assert repr(pickle.loads(pickle.dumps(made))) == repr(made)
    with pytest.raises(ValueError, match="would overwrite"):
        rg.write(made, path)


def test_a_workbook_as_planners_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Plan")
    for row in (
        [None, "Forecast, week 3"],
        [],
        [None, "Store", "Day", "Sales", "Forecast"],
        [None, "007", datetime(2024, 1, 1), 0.123456789012345, 2],
        [None, None, datetime(2024, 1, 1, 8, 30), 3, "#DIV/0!"],
        [],
        [None, 12, datetime(2024, 1, 2), 1.234, 4],
    ):
        sheet.append(row)
    sheet.merge_cells("B4:B5")
    book.save(path := tmp_path / "plan.xlsx")
    assert rg.scan(path, sheet="Plan").collect().rows() == [
        ("007", datetime(2024, 1, 1), 0.123456789012345, 2),
        ("007", datetime(2024, 1, 1, 8, 30), 3, None),
        ("12", datetime(2024, 1, 2), 1.234, 4),
    ]
    assert rg.report(path, "sales", "forecast").table.select("n", "n_missing").row(0) == (2, 1)
    with pytest.raises(ValueError, match="'Sheet', 'Plan'; choose one with sheet="):
        rg.scan(path)


def test_text_stays_text_in_a_workbook(tmp_path):
    labels = ["=1+1", "<r>R&D</r>", "{=SUM(A1)}", "https://example.com", "007"]
    rg.write({"=k": labels, "day": [date(2024, 1, 2)] * 5, "x": [0.5] * 5}, tmp_path / "a.xlsx")
    cells = next(openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns)
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [
        (t, "s", None) for t in ["=k", *labels]
    ]
    assert rg.scan(tmp_path / "a.xlsx").collect().row(-1) == ("007", date(2024, 1, 2), 0.5)


@pytest.mark.parametrize(
    "content",
    [
        "year,month,y,p\n2024,1,1,2\n2024,2,2,3\n2024,Total,3,5\n2025,1,4,4\n",
        "r,g,y,p\nN,a,1,2\nN,b,2,3\nN,,3,5\nS,a,4,2\nS,,4,2\n,,7,7\n",
        "g,y,p\na,1,2\nb,2,3\nAll,3,5\n",
    ],
)
def test_totals_in_any_column(content, saved):
    with pytest.raises(ValueError, match="total of other rows"):
        rg.report(saved(content), "y", "p")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Australia/Adelaide"])
def test_times_with_offsets_keep_their_instant_and_their_clock(zone, saved):
    times = pl.datetime_range(
        datetime(2024, 3, 1), datetime(2024, 11, 1), "1h", time_zone=zone, eager=True
    )
    found = rg.scan(saved(pl.DataFrame({"t": times, "y": 1}).write_csv())).collect()["t"]
    assert found.dt.epoch().equals(times.dt.epoch())
    assert found.dt.replace_time_zone(None).equals(times.dt.replace_time_zone(None))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ('{"y": 1, "pred": 2, "g": 1}', r"no column 'p' in .*b\.ndjson"),
        ('{"y": 1, "p": 2, "g": "2024-01-01"}', "'g' is Int64 in"),
    ],
)
def test_records_that_differ_between_files_are_refused(second, cause, saved):
    files = [saved('{"y": 1, "p": 2, "g": 20240101}', "a.ndjson"), saved(second, "b.ndjson")]
    with pytest.raises(ValueError, match=cause):
        rg.report(files, "y", "p", by="g")


def test_totals_count_for_nothing_once_they_are_filtered_out(saved, engine):
    path = saved(
        "id,ds,y,p\nTotal,1,30,36\nA,1,10,12\nB,1,20,24\nTotal,2,32,38\nA,2,11,13\nB,2,21,25"
    )
    assert rg.report(path, "y", "p", where="id <> 'Total'").table["mae"].item() == 3
    rows = rg.scan(path)
    assert value(rows.filter(pl.col("id") != "Total"), rg.mae("y", "p"), engine) == 3
    with pytest.raises(pl.exceptions.PolarsError, match="looks like a total"):
        value(rows, rg.mae("y", "p"), engine)
    with pytest.raises(ValueError, match="looks like a total"):
        rg.report(path, "y", "p", where="ds = 1")


def test_a_date_format_reads_the_start_of_a_span(saved):
    path = saved("t,y\n31.01.2020 23:00 - 01.02.2020 00:00 (CET),1\n")
    found = rg.scan(path, date_format="%d.%m.%Y %H:%M").collect()["t"]
    assert found.to_list() == [datetime(2020, 1, 31, 23)]


def test_a_ragged_row_never_aborts_the_process(saved):
    path = saved("y,p,g\n1,2,a\n3,4,a\n5,7,b\nExported on Monday\n")
    command = [sys.executable, "-m", "polars_regerr", "report", path, "--true", "y", "--pred", "p"]
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda _: subprocess.run(command, capture_output=True), range(18))
    assert {run.returncode for run in runs} == {2}


@pytest.fixture
def sheet_of(tmp_path):
    def save(*rows):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "d/m/yy"}) as book:
            book.add_worksheet().hide()
            sheet = book.add_worksheet()
            sheet.activate()
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
        return tmp_path / "a.xlsx"

    return save


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ([1.234, "2,5", -3.125], {"decimal": ","}, [1.234, 2.5, -3.125]),
        ([1.234, "2,5", -3.125], {}, [1.234, 2.5, -3.125]),
        ([1.234, 1.5e-7], {"decimal": ","}, [1.234, 1.5e-7]),
        ([1.234, "1.234"], {"decimal": ","}, [1.234, 1234]),
        (
            [date(2024, 3, 1), "02/03/2024"],
            {"date_format": "%d/%m/%Y"},
            [date(2024, 3, d) for d in (1, 2)],
        ),
        ([date(2024, 3, 1)], {"date_format": "%Y-%d-%m"}, [date(2024, 3, 1)]),
        ([datetime(1950, 3, 1, 8)], {"date_format": "%d/%m/%y"}, [datetime(1950, 3, 1, 8)]),
    ],
)
def test_typed_cells_keep_their_values(cells, options, expected, sheet_of):
    path = sheet_of(["x", "y"], *([cell, 1] for cell in cells))
    assert rg.scan(path, **options).collect()["x"].to_list() == expected


def test_typed_cells_settle_no_mark_for_text(sheet_of):
    with pytest.raises(ValueError, match="'1,234', which is ambiguous"):
        rg.report(sheet_of(["y", "p"], [1.5, "1,234"]), "y", "p")


@pytest.mark.parametrize("decimal", [None, ","])
def test_typed_headers_and_labels_stay_as_they_are_shown(decimal, sheet_of):
    path = sheet_of(["size", 0.1, "note"], [1.5, 2.125, "1,200"], ["XL", "2,5", "a"])
    found = rg.scan(path, decimal=decimal, labels=["size"]).select("size", "0.1").collect()
    assert found.rows() == [("1.5", 2.125), ("XL", 2.5)]


def test_a_formula_that_was_never_calculated_is_no_zero(sheet_of):
    path = sheet_of(["y", "p", "q"], [1, "=A2", 0], [2, "=A3", 0])
    with pytest.raises(ValueError, match="formula in B2 that was never calculated"):
        rg.report(path, "y", "p")
    with pytest.raises(ValueError, match="never calculated"):
        rg.report(path, "y", "q", by="p")
    assert rg.report(path, "y", "q").table["mae"].item() == 1.5
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["y", "p"])
        for row in (1, 2):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, f"=A{row + 1}-1", value=row - 1)
    assert rg.scan(path).collect()["p"].to_list() == [0, 1]


def test_long_decimals_survive_a_workbook(tmp_path):
    ids = ["12345678901234567890", "12345678901234567891"]
    rg.write({"id": list(map(Decimal, ids)), "y": [1, 2]}, tmp_path / "a.xlsx")
    assert rg.scan(tmp_path / "a.xlsx").collect()["id"].to_list() == ids


def test_an_opendocument_sheet(tmp_path):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "manifest")
    )
    cells = (
        '<table:table-cell office:value-type="string"><text:p>y</text:p></table:table-cell>',
        '<table:table-cell office:value-type="float" office:value="1.5"/>',
    )
    rows = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in cells)
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", f"<manifest:manifest {spaces}/>")
        file.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet><table:table "
            f'table:name="S">{rows}</table:table></office:spreadsheet></office:body>'
            "</office:document-content>",
        )
    assert rg.scan(tmp_path / "a.ods").collect().to_dicts() == [{"y": 1.5}]
