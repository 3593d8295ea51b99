"""What holds for every aggregate."""

import inspect
import math

import numpy as np
import polars as pl
import pytest
from reference import (
    BEST_CONSTANT,
    CALLS,
    close,
    column,
    each_metric,
    exact,
    random_rows,
    value,
    weighted_or_not,
)

import polars_regerr as rg


def test_no_metric_escapes_the_invariants():
    methods = {name for name in vars(rg.RegerrNamespace) if not name.startswith("_")}
    functions = {
        n
        for n in rg.__all__
        if n.islower() and getattr(rg, n).__module__.startswith("polars_regerr.metrics")
    }
    assert methods == functions
    aggregates = {n for n in functions if "window" in inspect.signature(getattr(rg, n)).parameters}
    assert aggregates == set(CALLS)


@each_metric
def test_method_shows_the_function_s_signature_and_docs(name):
    function, method = getattr(rg, name), getattr(pl.col("y").regerr, name)
    assert method.__doc__ == function.__doc__
    assert "sample_weight" in function.__doc__
    parameters = list(inspect.signature(function).parameters)
    assert list(inspect.signature(method).parameters) == parameters[1:]


@each_metric
@weighted_or_not
@pytest.mark.parametrize(("level", "tolerance"), [(0, 1e-9), (1e9, 1e-6)])
def test_equals_exact_arithmetic(name, weight, level, tolerance, engine):
    for seed, n in enumerate([0, 1, 2, 3, 4, 9, 40]):
        rows = random_rows(seed, n, level=level)
        expected = exact(name, rows, weight)
        found = value(rows, CALLS[name]("y", "p", sample_weight=weight), engine)
        assert found == close(expected, tolerance, abs=1e-12 if "2" in name else 0)


@each_metric
@weighted_or_not
def test_every_context_agrees(name, weight, engine):
    rows = random_rows(1).sort("g", maintain_order=True)
    metric = CALLS[name]("y", "p", sample_weight=weight).alias("m")
    expected = [exact(name, rows.filter(g=g), weight) for g in range(3)]
    per_row = [expected[g] for g in rows["g"]]
    lazy = rows.lazy()
    for query, wanted in [
        (lazy.reverse().group_by("g").agg(metric).sort("g"), expected),
        (lazy.group_by_dynamic("g", every="1i").agg(metric), expected),
        (lazy.rolling("g", period="1i").agg(metric), per_row),
        (lazy.with_columns(metric.over("g")), per_row),
        (lazy.filter(metric.over("g").is_not_null()).with_columns(metric.over("g")), per_row),
        (lazy.sort(metric.over("g")).with_columns(metric.over("g")), sorted(per_row)),
    ]:
        result = query.collect(engine=engine)["m"]
        assert result.dtype == pl.Float64
        assert result.to_list() == close(wanted)
    assert rows.group_by("g").agg(metric).sort("g")["m"].to_list() == close(expected)


@each_metric
@weighted_or_not
def test_row_order_and_incomplete_rows_change_nothing(name, weight, engine):
    rows, metric = random_rows(2), CALLS[name]("y", "p", sample_weight=weight)
    complete = rows.drop_nulls(["y", "p", weight or "y"]).sample(fraction=1, shuffle=True, seed=0)
    assert value(rows, metric, engine) == close(value(complete, metric, engine))


@pytest.mark.parametrize("name", sorted(set(CALLS) - {"adjusted_r2"}))  # Its n counts rows.
def test_an_integer_weight_equals_repetition_at_any_scale(name, engine):
    rows = random_rows(3, nulls=0)
    repeated = value(rows[np.repeat(np.arange(60), rows["w"].cast(int))], CALLS[name]("y", "p"))
    for scale in (1, 0.1, 0.3, 1e-9, 1e12):
        weighted = CALLS[name]("y", "p", sample_weight=pl.col("w") * scale)
        assert value(rows, weighted, engine) == close(repeated)


@each_metric
def test_a_row_of_weight_zero_is_absent_whatever_it_holds(name, engine):
    rows = random_rows(4, nulls=0).select("y", "p", "w")
    junk = pl.DataFrame({"y": [math.nan, -5, math.inf], "p": [1.0, -7, 2], "w": 0.0})
    metric = CALLS[name]("y", "p", sample_weight="w")
    assert value(pl.concat([junk, rows]), metric, engine) == close(value(rows, metric))


@each_metric
@pytest.mark.parametrize(
    ("spoiled", "weight"), [("y", None), ("p", None), ("y", "w"), ("p", "w"), ("w", "w")]
)
def test_nan_spoils_its_own_group_only(name, spoiled, weight, engine):
    rows = random_rows(5, nulls=0).with_columns(pl.col("w") + 1)
    rows[int((rows["g"] == 0).arg_true()[2]), spoiled] = math.nan
    metric = CALLS[name]("y", "p", sample_weight=weight).alias("m")
    found = rows.lazy().group_by("g").agg(metric).sort("g").collect(engine=engine)["m"]
    assert found.is_nan().to_list() == [True, False, False]


@each_metric
def test_a_negative_weight_is_an_error(name, engine):
    rows = random_rows(6, nulls=0)
    rows[7, "w"] = -1.0
    with pytest.raises(pl.exceptions.PolarsError, match="sample_weight must not be negative"):
        value(rows, CALLS[name]("y", "p", sample_weight="w"), engine)


@each_metric
@pytest.mark.parametrize(
    "dtype",
    [pl.UInt8, pl.Int32, pl.Int64, pl.UInt64, pl.Int128, pl.Float16, pl.Float32, pl.Decimal(9, 2)],
    ids=str,
)
def test_any_number_type_gives_the_float64_value(name, dtype):
    rows = random_rows(7).select((pl.col("y", "p") * 20).floor(), "w")
    metric = CALLS[name]("y", "p", sample_weight="w")
    assert value(rows.cast(dtype), metric) == close(value(rows, metric))


@each_metric
@weighted_or_not
def test_a_constant_target(name, weight, engine):
    for constant in (0.1, 1e9 + 0.1):
        rows = random_rows(8, 300).with_columns(y=pl.lit(constant), w=pl.col("w") / 3)
        for frame in (rows, rows.with_columns(p="y")):
            found = value(frame, CALLS[name]("y", "p", sample_weight=weight), engine)
            assert found == close(exact(name, frame.drop_nulls("p"), weight), 1e-6)


@each_metric
def test_several_models_equal_one_at_a_time(name, engine):
    rows = random_rows(9)
    both = rows.lazy().select(CALLS[name]("y", ["p", "q"])).collect(engine=engine)
    singles = [value(rows, CALLS[name]("y", model)) for model in "pq"]
    assert both.columns == [f"p_{name}", f"q_{name}"]
    assert both.row(0) == close(tuple(singles))
    averaged = rows.select(CALLS[name]("y", ["p", "q"], multioutput=[1, 3]))
    assert averaged.to_dicts() == [{name: close(np.average(singles, weights=[1, 3]))}]


@each_metric
@weighted_or_not
def test_grouped_queries_stay_in_the_streaming_engine(name, weight, tmp_path):
    random_rows(10).write_parquet(tmp_path / "rows.parquet")
    metric = CALLS[name]("y", ["p", "q"], sample_weight=weight)
    query = pl.scan_parquet(tmp_path / "rows.parquet").group_by("g").agg(metric)
    plan = query.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    holds_rows = BEST_CONSTANT | {"medae"}
    if weight:
        holds_rows |= {"r2", "adjusted_r2", "explained_variance"}
    streams = not any(node in plan for node in ("in-memory-map", "multiplexer", "equi-join"))
    assert streams == (name not in holds_rows)


@pytest.mark.parametrize("name", ["r2", "explained_variance"])
def test_very_uneven_weights(name, engine):
    rows = random_rows(11, 200, nulls=0, level=1e9)
    rows = rows.with_columns(w=10.0 ** np.random.default_rng(0).uniform(-15, 15, 200))
    found = column(rows, CALLS[name]("y", "p", sample_weight="w").over("g"), engine)[0]
    assert found == close(exact(name, rows.filter(g=rows["g"][0]), "w"), 1e-6)
