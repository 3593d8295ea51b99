"""Text files as people save them read as the clean one does, or say why not."""

import gzip
import math
from datetime import date, datetime

import polars as pl
import pytest
from reference import close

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
        CLEAN.replace("\n12", "\nstore,y,pred\n12"),
    ],
)
def test_same_rows_as_the_clean_file(content, saved):
    frame = rg.scan(saved(content)).collect()
    assert frame.columns == ["store", "y", "pred"]
    assert frame.rows() == ROWS


def test_compressed_and_encoded_files(saved):
    assert rg.scan(saved(gzip.compress(CLEAN.encode()), "a.csv.gz")).collect().rows() == ROWS
    for encoding in ("utf-16", "cp1252"):
        path = saved(CLEAN.replace("NA", "Köln").encode(encoding))
        with pytest.raises(ValueError, match="--encoding"):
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
    with pytest.raises(ValueError, match="--encoding"):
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
        (CLEAN.replace("-3", "3%"), "holds '3%'"),
        ("y;pred\n1.234;1\n2.500;2\n", "column 'y' .* '1.234', which is ambiguous.*--decimal"),
        ('y,pred\n"1,234",1\n', "'1,234', which is ambiguous"),
        ("y;pred\n1.5;1\n2,5;2\n", "mixes decimal marks"),
        (CLEAN + "9,1\n", "'9,1' has 2 cells where the header has 3"),
        (CLEAN + "9,1,5,2\n", "has 4 cells"),
        ("y,y,pred\n1,2,3\n", "2 columns named 'y'"),
        (CLEAN + "Total,1232.75,6\n,,\n", "'Total', looks like a total"),
        (CLEAN + "Total,1232.75,6\nSource: x,,\n", "'Total', looks like a total"),
        ('y,pred,store\n1,2,"big\n3,4,a\n', "quote before 'big' is not closed"),
        ("y,pred\n1.5,2.5,\n3.5,4.5,\n", "has 3 cells"),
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
    with pytest.raises(
        ValueError, match=r"'01/02/2024', which is an ambiguous date.*--date-format"
    ):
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
    ],
)
def test_unusual_layouts(content, expected, saved):
    assert rg.scan(saved(content)).collect().to_dict(as_series=False) == expected


def test_a_data_row_never_becomes_the_header(saved):
    with pytest.raises(ValueError, match="3 cells"):
        rg.scan(saved("y,p\n1.5,2.5,\n3.5,4.5,\n"))
    with pytest.raises(ValueError, match="pass separator="):
        rg.scan(saved("y\n1,5\n2,5\n"))
    assert rg.report(saved("Sales, week 3\ny,p\n1,2\n"), "y", "p").table["mae"].item() == 1


def test_files_of_different_dialects_are_not_mixed(saved):
    files = [saved("y,p\n1.125,2.250\n", "a.csv"), saved("y;p\n1,5;2,5\n", "b.csv")]
    with pytest.raises(ValueError, match="differ in their separator"):
        rg.scan(files)
