"""Parts summarized elsewhere give the local answer."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import distributed
import numpy as np
import polars as pl
import pytest
from reference import close, random_rows

import polars_regerr as rg
from polars_regerr.cli import main

ROWS = random_rows(0, 600)


@pytest.fixture
def folder(tmp_path):
    ROWS.with_columns(part=pl.col("t") // 100).write_parquet(tmp_path / "rows", partition_by="part")
    return tmp_path / "rows"


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


def report(source, **options):
    options = {"by": ["h", "part"], "metrics": ["mae", "r2", "medae"], "ci": 0.95} | options
    return rg.report(source, "y", ["p", "q"], sample_weight="w", **options).table.to_dicts()


@pytest.mark.parametrize("cluster", [None, pl.col("t") // 7])
def test_threads_and_processes(folder, cluster):
    expected = close(report(folder, cluster=cluster), 1e-8)
    spawned = ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))
    with ThreadPoolExecutor(2) as threads, spawned:
        assert report(folder, cluster=cluster, executor=spawned) == expected
        for source in (folder, rg.scan(folder), rg.scan(folder).collect()):
            assert report(source, cluster=cluster, executor=threads) == expected


def test_text_and_long_data_on_other_processes(tmp_path):
    long = ROWS.unpivot(["p", "q"], index=["t", "h", "y"], variable_name="model")
    long.write_csv(tmp_path / "long.csv")
    options = {"model": "model", "by": "h", "per": pl.col("t") // 10, "ci": 0.9}
    expected = close(rg.report(long, "y", "value", **options).table.to_dicts(), 1e-8)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for source in (tmp_path / "long.csv", rg.scan(tmp_path / "long.csv")):
            assert (
                rg.report(source, "y", "value", executor=pool, **options).table.to_dicts()
                == expected
            )


def test_a_large_file_is_split_by_row_group(tmp_path):
    rows = pl.DataFrame({"y": np.arange(2_500_000), "p": 0})
    rows.write_parquet(tmp_path / "rows.parquet", row_group_size=700_000)
    tasks = []

    class Counting(ThreadPoolExecutor):
        def submit(self, *task):
            tasks.append(super().submit(*task))
            return tasks[-1]

    with Counting() as executor:
        summary = rg.summarize(tmp_path / "rows.parquet", "y", "p", executor=executor)
    assert len(tasks) == 2
    assert summary.report().table.select("n", "mae").row(0) == close(
        (rows.height, rows["y"].mean())
    )


def test_what_parts_would_get_wrong_is_refused(folder):
    with ThreadPoolExecutor() as executor, pytest.raises(ValueError, match="depends on other rows"):
        report(folder, by=[pl.col("y") > pl.col("y").mean()], executor=executor)


@pytest.mark.parametrize("method", sorted({*multiprocessing.get_all_start_methods()} - {"spawn"}))
def test_a_pool_that_forks_is_refused(method, folder):
    pool = ProcessPoolExecutor(1, multiprocessing.get_context(method))
    with pool, pytest.raises(ValueError, match="spawn"):
        report(folder, executor=pool)


def test_dask(folder, client, capsys):
    assert report(folder, executor=client.get_executor()) == close(report(folder), 1e-8)
    with pytest.raises(TypeError, match="get_executor"):
        report(folder, executor=client)
    command = ["report", str(folder), "--true", "y", "--pred", "p", "--by", "part"]
    assert main([*command, "--scheduler", client.scheduler.address]) == 0
    remote = capsys.readouterr().out
    assert main(command) == 0
    assert remote == capsys.readouterr().out


def test_dask_names_a_corrupt_file(folder, client):
    (bad,) = (folder / "part=3").iterdir()
    content = bad.read_bytes()
    bad.write_bytes(content[:4] + b"\xff" * 2000 + content[2004:])
    with pytest.raises(ValueError, match=r"cannot read .*part=3"):
        report(folder, executor=client.get_executor())


def test_dask_survives_a_lost_worker(folder, client, tmp_path):
    marker, executor, submitted = tmp_path / "died", client.get_executor(), []

    def die_once(task, *arguments):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return task(*arguments)

    class Unlucky:
        def submit(self, task, *arguments):
            submitted.append(task)
            return executor.submit(
                partial(die_once, task) if len(submitted) == 4 else task, *arguments
            )

    assert report(folder, executor=Unlucky()) == close(report(folder), 1e-8)
    assert marker.exists()


@pytest.mark.parametrize("samples", ["list", "array", ["p", "q"]])
def test_samples_are_scored_in_parts(samples, client):
    rows = ROWS.with_columns(list=pl.concat_list("p", "q"), array=pl.concat_arr("p", "q"))
    model = rg.Forecast(samples=samples)
    here, there = (
        rg.report(rows, "y", model, metrics=["mae", "crps"], executor=executor).table.to_dicts()
        for executor in (None, client.get_executor())
    )
    assert there == close(here)
