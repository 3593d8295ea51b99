"""Small inputs with known answers. In cases.json, y* are true values and p* predictions."""

import json
import math
from pathlib import Path

import polars as pl
import pytest
from reference import close

import polars_regerr as rg

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


def numbers(values):
    values = values if isinstance(values, list) else [values]
    return [math.nan if value == "NaN" else value for value in values]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['kind']}-{case['metric']}")
@pytest.mark.parametrize("grouped", [False, True])
def test_case(case, grouped, engine):
    frame = pl.LazyFrame(
        [
            pl.Series(
                name, numbers(values), getattr(pl, case.get("dtypes", {}).get(name, "Float64"))
            )
            for name, values in case["columns"].items()
        ]
    ).with_columns(group=0)
    options = dict(case.get("options", {}))
    if "window" in options:
        options["window"] = rg.Rolling(options["window"])
    true, pred = ([name for name in case["columns"] if name[0] == letter] for letter in "yp")
    metric = getattr(pl.col(true).regerr, case["metric"])(pred, **options)
    query = frame.group_by("group").agg(metric).drop("group") if grouped else frame.select(metric)

    if case["expected"] == "error":
        with pytest.raises((TypeError, pl.exceptions.PolarsError), match=r"String|negative|needs"):
            query.collect(engine=engine)
        return
    cells = [cell for row in query.collect(engine=engine).rows() for cell in row]
    found = cells[0] if isinstance(cells[0], list) else cells
    assert found == close(numbers(case["expected"]))
    assert [x == 0 for x in found] == [x == 0 for x in numbers(case["expected"])]
