"""A condition means what its writer meant, or is refused with the right spelling."""

from datetime import date, datetime

import polars as pl
import pytest

import polars_regerr as rg

HOURS = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 1, 2, 23), "1h", eager=True)
ROWS = pl.DataFrame({"t": HOURS.dt.replace_time_zone("Asia/Tokyo")}).with_columns(
    i=pl.int_range(48),
    day=pl.col("t").dt.date(),
    launch=date(2024, 1, 2),
    date=pl.col("t"),
    utc=pl.col("t").dt.convert_time_zone("UTC"),
    lead=pl.duration(hours=pl.int_range(48)),
    s=pl.lit("1 < 2 & 2024-01-01"),
    y=1,
    p=2,
)


def kept(where):
    return rg.report(ROWS, "y", "p", where=where, by="i").table["i"][1:].to_list()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("(i > 1) & (i < 4)", [2, 3]),
        ("i & 16 = 16", range(16, 32)),
        ("(i > 45) = true", [46, 47]),
        ("s = '1 < 2 & 2024-01-01' and i < 2024 - 2023", [0]),
        ("s || 'x' like '%x' and i in (1, 2)", [1, 2]),
        ("case when i < 2 then i = 1 else i = 5 end", [1, 5]),
        ("day >= '2024-01-02'", range(24, 48)),
        ("t >= '2024-01-02'", range(24, 48)),
        ("t >= DATE '2024-01-02'", range(24, 48)),
        ("TIMESTAMP '2024-01-01 02:00:00' > \"t\"", [0, 1]),
        ("t between DATE '2024-01-01' and DATE '2024-01-02'", range(25)),
        ("t::date = '2024-01-01'", range(24)),
        ("cast(t as date) = launch", range(24, 48)),
        ("t >= launch and utc >= '2024-01-01'", range(24, 48)),
        ("t >= DATE '2024-01-02' and t < '2024-01-01T16:00:00Z'", [24]),
        ("date::date = date '2024-01-02'", range(24, 48)),
        ("case when i > 0 then t else t end >= DATE '2024-01-02'", range(24, 48)),
        ("lead > INTERVAL '45 hours'", [46, 47]),
    ],
)
def test_a_condition_keeps_the_rows_that_were_meant(where, expected):
    assert kept(where) == list(expected)


@pytest.mark.parametrize(
    ("where", "advice"),
    [
        ("i > 1 & i < 5", "write and in place of &"),
        ("(i > 1) & i < 5", "write and in place of &"),
        ("i > 1 | (i < 5)", r"write or in place of \|"),
        ("not (i > 1 || i < 5)", r"write or in place of \|\|"),
        ("1 < i <= 5", "1 < i and i <= 5"),
        ("day >= 2024-01-02", "as '2024-01-02'"),
        ("t between 2024-01-02 08:00 and 2024-01-03", "as '2024-01-02 08:00'"),
        ("day >= 02/01/2024", "date in quotes"),
        ("i >= 2024-01", "date in quotes"),
        ("day >= 20240102", "'day', which is Date, with a number"),
        ("i > 0 and (2024 <= t)", "with a number"),
        ("day between 2023 and 2025", "with a number"),
        ("t >= TIMESTAMP '2024-01-01T15:00:00Z'", "(as plain text|a condition in SQL)"),
        ("lead > 5", "INTERVAL"),
        ("s != null", "is not null"),
        ("i > 1_000", "a condition in SQL"),
        ("i > 1 limit 3", "a condition in SQL"),
        ("i + 1", "takes a condition"),
    ],
)
def test_what_polars_would_misread_is_refused(where, advice):
    with pytest.raises(ValueError, match=f"where.*{advice}"):
        kept(where)
