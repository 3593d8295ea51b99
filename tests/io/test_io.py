"""Every source gives the same report, and writes are whole or not at all."""

import http.server
import io
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pytest
from polars.testing import assert_frame_equal
from reference import close, random_rows

import polars_regerr as rg

ROWS = random_rows(0, 80)
PLAIN = ROWS.to_arrow()


class OneShot:
    def __init__(self):
        self.reader = PLAIN.to_reader(max_chunksize=7)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def written(name):
    def write(folder):
        rg.write(ROWS.lazy(), folder / name)
        return folder / name

    return write


def split(folder):
    for index, part in enumerate(ROWS.iter_slices(30)):
        part.write_parquet(folder / f"{index}.parquet")
    (folder / "_SUCCESS").touch()
    return sorted(folder.glob("*.parquet"))


def hive(folder):
    ROWS.write_parquet(folder / "hive", partition_by="g")
    return folder / "hive"


def with_other_dtypes(folder):
    ROWS[:40].cast({"g": pl.Int8}).write_parquet(folder / "a.parquet")
    ROWS[40:].select(reversed(ROWS.columns)).write_parquet(folder / "b.parquet")
    return folder


def stream_named_arrow(folder):
    ROWS.write_ipc_stream(folder / "rows.arrow")
    return folder / "rows.arrow"


def feather(folder):
    pyarrow.feather.write_feather(PLAIN, folder / "rows.feather")
    return folder / "rows.feather"


NAMES = [
    "a[1].parquet",
    "a.arrow",
    "a.arrows",
    "a[1].csv",
    "a.tsv",
    "a.ndjson",
    "a.json",
    "a.xlsx",
    "A.PARQUET",
]
SOURCES = {name: written(name) for name in NAMES} | {
    "list": split,
    "glob": lambda folder: split(folder) and str(folder / "*.parquet"),
    "folder": lambda folder: split(folder) and folder,
    "hive": hive,
    "other dtypes": with_other_dtypes,
    "stream named .arrow": stream_named_arrow,
    "feather": feather,
    "DataFrame": lambda _: ROWS,
    "LazyFrame": lambda _: ROWS.lazy(),
    "Table": lambda _: PLAIN,
    "RecordBatch": lambda _: PLAIN.combine_chunks().to_batches()[0],
    "RecordBatchReader": lambda _: PLAIN.to_reader(max_chunksize=7),
    "Dataset": lambda folder: pyarrow.dataset.dataset(split(folder)),
    "C stream": lambda _: OneShot(),
    "pandas": lambda _: ROWS.to_pandas(),
    "DuckDB": lambda _: duckdb.from_arrow(PLAIN),
}


def report(source):
    return rg.report(
        source, "y", ["p", "q"], by=["g", "h"], metrics=["r2", "medae"]
    ).table.to_dicts()


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_report(kind, tmp_path):
    assert report(SOURCES[kind](tmp_path)) == close(report(ROWS))


@pytest.mark.parametrize("kind", SOURCES)
def test_a_scan_can_be_collected_again(kind, tmp_path, engine):
    frame = rg.scan(SOURCES[kind](tmp_path))
    assert frame.head(3).collect(engine=engine).height == 3
    for _ in range(2):
        found = frame.select(ROWS.columns).sort("t").collect(engine=engine)
        assert_frame_equal(found, ROWS, check_dtypes=False)


def test_a_dict_of_arrays():
    complete = ROWS.drop_nulls()
    assert report({name: complete[name].to_numpy() for name in ROWS.columns}) == close(
        report(complete)
    )


def test_a_stream_is_never_read_as_empty_or_in_part():
    reader, wrapped = PLAIN.to_reader(), OneShot()
    assert report(reader) == close(report(reader)) == report(wrapped)
    with pytest.raises(ValueError, match="read before"):
        rg.scan(wrapped)

    def failing():
        yield from PLAIN.to_batches(7)[:2]
        raise OSError("connection lost")

    broken = pa.RecordBatchReader.from_batches(PLAIN.schema, failing())
    with pytest.raises(OSError, match="connection lost"):
        rg.scan(broken)
    with pytest.raises(ValueError, match="failed part-way"):
        rg.scan(broken)


@pytest.mark.parametrize("kind", ["glob", "hive", "a.arrow", "Dataset"])
def test_projection_and_filters_reach_the_scan(kind, tmp_path):
    plan = rg.scan(SOURCES[kind](tmp_path)).filter(pl.col("t") > 5).select("y").explain()
    assert "PROJECT 2/7" in plan
    assert "SELECTION" in plan


class Ranges(http.server.BaseHTTPRequestHandler):
    content = ROWS.write_csv(separator=";").encode()

    def do_HEAD(self):
        start, _, end = self.headers.get("Range", "bytes=0-")[6:].partition("-")
        if not start:  # The last bytes.
            start, end = max(len(self.content) - int(end), 0), ""
        body = self.content[int(start) : int(end) + 1 if end else None]
        self.send_response(206 if "Range" in self.headers else 200)
        last = int(start) + len(body) - 1
        self.send_header("Content-Range", f"bytes {start}-{last}/{len(self.content)}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def test_a_url_goes_to_polars_with_its_options():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/rows.csv"
            assert_frame_equal(rg.scan(url, separator=";").collect(), ROWS)
        finally:
            server.shutdown()


@pytest.mark.parametrize("damage", ["truncated", "garbled"])
def test_a_bad_file_is_named(damage, tmp_path):
    bad = split(tmp_path)[1]
    content = bad.read_bytes()
    bad.write_bytes(
        content[:-40] if damage == "truncated" else content[:4] + b"\xff" * 900 + content[904:]
    )
    with pytest.raises(ValueError, match=r"cannot read .*1\.parquet"):
        report(tmp_path)


def test_wrong_sources_name_their_cause(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.parquet"):
        rg.scan(tmp_path / "absent.parquet")
    with pytest.raises(TypeError, match="cannot scan a int"):
        rg.scan(3)
    ROWS.drop("q").write_parquet(split(tmp_path)[1])
    with pytest.raises(ValueError, match=r"1\.parquet and .* only one has \['q'\]"):
        rg.scan(tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_a_failed_write_leaves_the_old_file_whole(name, tmp_path):
    path = written(name)(tmp_path)
    before = path.read_bytes()
    with pytest.raises(pl.exceptions.PolarsError):
        rg.write(ROWS.lazy().select(pl.col("h").cast(pl.Int8)), path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_writing_over_the_file_that_is_read(tmp_path):
    path = written("a.parquet")(tmp_path)
    rg.write(rg.scan(path).filter(g=1), path)
    assert_frame_equal(pl.read_parquet(path), ROWS.filter(g=1))


def test_labels_stay_text_in_csv(tmp_path):
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "-5", "plain"]
    rows = pl.DataFrame({"=key": pl.Series(labels, dtype=pl.Categorical), "y": 1, "p": 0})
    rg.write(rg.report(rows, "y", "p", by="=key", metrics="bias"), tmp_path / "report.csv")
    stored = pl.read_csv(tmp_path / "report.csv")[1:]
    assert set(stored["'=key"]) == {"'" + label for label in labels[:5]} | {"-5", "plain"}
    assert set(stored.select("grouping", "bias").rows()) == {("'=key", -1.0)}


@pytest.mark.parametrize("above", ["plain", "p=3"])
@pytest.mark.parametrize("suffix", ["parquet", "arrow", "csv"])
def test_hive_keys_stay_as_typed_and_start_at_the_named_folder(above, suffix, tmp_path):
    root = tmp_path / above / "rows"
    for store, day in (("007", 1), ("7", 2), ("a%2Fb", "__HIVE_DEFAULT_PARTITION__")):
        (folder := root / f"store={store}" / f"day={day}").mkdir(parents=True)
        rg.write({"p": [0.5]}, folder / f"part.{suffix}")
    for source in (root, f"{root}/**/*.{suffix}"):
        assert rg.scan(source).collect().rows() == [
            (0.5, "007", 1),
            (0.5, "7", 2),
            (0.5, "a/b", None),
        ]


def test_no_file_is_counted_twice_or_skipped_in_silence(tmp_path):
    first = split(tmp_path)[0]
    with pytest.raises(ValueError, match="named twice"):
        rg.scan([tmp_path, first])
    first.rename(tmp_path / "000001_0")
    with pytest.raises(ValueError, match=r"format of .*000001_0"):
        rg.scan(tmp_path)
    assert rg.scan(tmp_path, format="parquet").collect().height == ROWS.height


@pytest.mark.parametrize(
    "target", ["in.parquet", "~/in.parquet", "link.parquet", "a/../in.parquet"]
)
def test_a_result_never_replaces_its_input(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a").mkdir()
    for name in ("first.parquet", "second.parquet", "in.parquet"):
        ROWS.write_parquet(name)
    (tmp_path / "link.parquet").symlink_to("in.parquet")
    for source in (
        "in.parquet",
        (tmp_path / "in.parquet").as_uri(),
        pl.scan_parquet(["first.parquet", "in.parquet"]).filter(g=1),
        pl.scan_parquet(["first.parquet", "second.parquet", "in.parquet"]),
        pl.read_parquet("in.parquet"),
        pyarrow.dataset.dataset("in.parquet"),
    ):
        made, summary = rg.report(source, "y", "p"), rg.summarize(source, "y", "p")
        compared = rg.compare(source, "y", "p", baseline="q")
        for result in (made, made.table, compared, summary, rg.merge([summary]).report()):
            with pytest.raises(ValueError, match="would overwrite"):
                rg.write(result, target)
        with pytest.raises(ValueError, match="would overwrite"):
            made.write_html(target)
    derived = pl.scan_parquet("[fsi]*.parquet").with_columns(r=pl.col("p") * 2)
    with pytest.raises(ValueError, match="would overwrite"):
        rg.write(rg.report(derived, "y", "r"), target)
    for scan in (pl.scan_parquet, rg.scan):
        for files in ("in.parquet", ["first.parquet", "second.parquet", "in.parquet"]):
            with pytest.raises(ValueError, match="would overwrite"):
                rg.write(scan(files).select(rg.mae("y", "p")), target)
    assert_frame_equal(pl.read_parquet("in.parquet"), ROWS)


def put(path, error=0.0, **more):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({"y": [1.0], "p": [1.0 + error], **more}).write_parquet(path)


def n_and_mae(source):
    return rg.report(source, "y", "p").table.select("n", "mae").row(0)


def labels(source, key="k"):
    return rg.report(source, "y", "p", by=key).table[key].cast(pl.String)[1:].to_list()


@pytest.fixture
def here(tmp_path, monkeypatch):
    (folder := tmp_path / "run[1]").mkdir()
    monkeypatch.chdir(folder)


def test_tables_hold_only_their_live_rows(here):
    pl.DataFrame({"y": [1.0], "p": [101.0]}).write_delta("../all/t")
    pl.DataFrame({"y": [1.0], "p": [2.0]}).write_delta("../all/t", mode="overwrite")
    assert n_and_mae("../all/t") == (1, 1)
    for source in ("../all", "../all/t/*"):
        with pytest.raises(ValueError, match="is a Delta table"):
            rg.scan(source)
    put("berg/data/a.parquet")
    put("berg/metadata/v1.metadata.json")
    with pytest.raises(ValueError, match="scan_iceberg"):
        rg.scan("berg")


@pytest.mark.parametrize(
    "source", ["out", "out/*", "out/day=*/*.parquet", ["out/day=1", "out/day=2"]]
)
def test_each_data_file_counts_once(source, here):
    put("out/day=1/a.parquet")
    put("elsewhere/a.parquet", 10)
    put("out/_temporary/0/a.parquet", 100)
    put("out/day=1/.a.parquet", 100)
    for name in ("_SUCCESS", "README.md"):
        Path("out", name).touch()
    os.symlink("../elsewhere", "out/day=2")
    os.symlink("a.parquet", "out/day=1/latest.parquet")
    if source == "out":
        os.symlink("..", "out/day=1/loop")
    assert n_and_mae(source) == (2, 5)
    assert labels(source, "day") == ["1", "2"]
    assert_frame_equal(
        rg.scan(source, missing_columns="insert").collect(), rg.scan(source).collect()
    )


@pytest.mark.parametrize(
    "name", ["2.parquet.gzip", "part-1.c000", "_old/2.parquet", "_tmp_north.parquet", "2.csv"]
)
def test_no_file_that_may_hold_data_is_skipped(name, here):
    put("data/1.parquet")
    put(f"data/{name}", 10)
    with pytest.raises(ValueError, match=name):
        rg.scan("data")


def test_month_first_folders(here):
    put("data/day=01-13-2024/a.parquet")
    put("data/day=01-02-2024/a.parquet")
    assert labels("data", "day") == ["2024-01-02", "2024-01-13"]


def test_a_column_of_two_kinds_is_refused_if_it_is_used(here):
    put("data/a.parquet", k=[1.0], empty=[2])
    put("data/b.parquet", k=["1"], empty=pl.Series([None], dtype=pl.String))
    with pytest.raises(
        ValueError, match=r"'k' is Float64 in .*a\.parquet but String in .*b\.parquet"
    ):
        labels("data")
    assert labels("data", "empty") == ["2", None]


def test_pandas_keeps_its_labels_and_their_order():
    rows = pd.DataFrame(
        {"y": 0, "p": [1, 3, 8], "note": ["a", 1, [2.5]]}, index=pd.Index([*"cab"], name="id")
    )
    for key, expected in (
        (pd.period_range("2024-09", periods=3, freq="M")[::-1], ["2024-09", "2024-10", "2024-11"]),
        (pd.cut([12, 3, 99], [0, 5, 10, 15]), ["(0, 5]", "(10, 15]", None]),
        (pd.Categorical(["low", "high", "low"], ["low", "high"], ordered=True), ["low", "high"]),
    ):
        assert labels(rows.assign(k=key)) == expected
    assert labels(rows, "id") == ["a", "b", "c"]
    with pytest.raises(ValueError, match="differ in their index"):
        n_and_mae({"y": rows["p"], "p": rows["p"][::-1]})
    assert n_and_mae({"y": rows["y"], "p": rows[["p"]].to_numpy()}) == (3, 4)


def test_requests_grow_in_step_with_remote_files():
    requests, content = [], io.BytesIO()
    ROWS.write_parquet(content)

    class Counting(Ranges):
        def log_request(self, *_):
            requests.append(self.path)

    Counting.content = content.getvalue()
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Counting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            urls = [f"http://127.0.0.1:{server.server_port}/{i}.parquet" for i in range(40)]
            assert (
                rg.report(urls, "y", "y", by=["g", "h"], ci=0.9).table["n"][0]
                == 40 * ROWS["y"].count()
            )
        finally:
            server.shutdown()
    assert len(requests) <= 4 * len(urls)


def test_a_result_replaces_an_earlier_one_and_a_query_not_its_text_file(here):
    rg.write(ROWS, "in.csv")
    for metric in ("mae", "rmse"):
        rg.write(rg.report(ROWS, "y", "p", metrics=metric), "out.csv")
        rg.write(rg.scan("in.csv").select(getattr(rg, metric)("y", "p")), "query.csv")
    assert rg.scan("query.csv").collect().columns == ["p_rmse"]
    with pytest.raises(ValueError, match="would overwrite"):
        rg.write(rg.scan("in.csv").select("y"), "in.csv")


@pytest.mark.parametrize("name", ["x.parquet", "x.arrow"])
def test_a_file_that_changes_under_a_scan_is_read_whole_or_refused(name, here, engine):
    rg.write(pl.select(y=pl.repeat(0.0, 1500), p=1.0), name)
    ours = rg.scan(name)
    theirs = (pl.scan_parquet if name == "x.parquet" else pl.scan_ipc)(name).filter(y=0)
    assert n_and_mae(ours) == n_and_mae(theirs) == (1500, 1)
    rg.write(pl.select(y=pl.repeat(0.0, 2500), p=3.0), name)
    assert n_and_mae(theirs) == (2500, 3)
    with pytest.raises(ValueError, match="has changed"):
        n_and_mae(ours)
    with pytest.raises(ValueError, match="has changed"):
        ours.select(pl.len()).collect(engine=engine)


def test_a_column_that_pyarrow_lacks_does_not_stop_an_executor(here):
    put("a.parquet", big=pl.Series([1], dtype=pl.Int128))
    with ThreadPoolExecutor(1) as pool:
        assert rg.report("a.parquet", "y", "p", executor=pool).table["n"].item() == 1


def test_queries_over_a_delta_table_return(tmp_path):
    ROWS.write_delta(tmp_path / "t")
    code = (
        "import polars as pl, polars_regerr as rg; "
        "rg.write(rg.scan('t').filter(g=1), 'o.csv'); "
        "print(rg.report(pl.scan_delta('t'), 'y', 'y').table['n'].item())"
    )
    found = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, timeout=120)
    assert int(found) == ROWS["y"].count()
