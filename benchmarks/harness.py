"""Data, timing and checking that the benchmarks share."""

import statistics
import subprocess
import sys
import time

import numpy as np
import polars as pl

MODELS = ["p", "p2", "p3"]
KEYS = {"region": 12, "channel": 4, "product": 20, "month": 12}
GROUPINGS = [("region",), ("channel",), ("product",), ("month",)]
GROUPINGS += [("region", "channel"), ("region", "month"), ("product", "channel")]


def predictions(rows, groups=1000, *, seed=0, models=("p",), keys=None):
    """Positive y, noisy predictions, weights w and uniform integer keys."""
    rng = np.random.default_rng(seed)
    y = rng.gamma(20, 5, rows)
    columns = {key: rng.integers(0, size, rows) for key, size in (keys or {"g": groups}).items()}
    columns |= {model: y * rng.lognormal(0, 0.05, rows) for model in models}
    return pl.DataFrame(columns | {"y": y, "w": rng.uniform(0.1, 2, rows)})


def write_repeated(frame, times, path):
    pl.concat([frame.lazy()] * times).sink_parquet(path)
    return str(path)


def race(contenders, *, repeats=7, answer=None, rtol=1e-6):
    """Median seconds of each contender, run in turn so that noise hits all alike.

    Given `answer`, an untimed run first checks that all agree with the first contender.
    """
    if answer:
        results = {name: run() for name, run in contenders.items()}
        first, *others = results
        for name in others:
            np.testing.assert_allclose(
                answer(results[name]), answer(results[first]), rtol=rtol, err_msg=name
            )
        del results
    times = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, run in contenders.items():
            start = time.perf_counter()
            run()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def as_numbers(result):
    """A result's numbers, with its rows sorted by the first column."""
    if isinstance(result, pl.DataFrame):
        return result.sort(pl.first()).select(pl.selectors.numeric()).to_numpy().ravel()
    return np.ravel(result)


def peak_megabytes(statement):
    """The peak resident memory of a new process that runs `statement`. Linux only."""
    status = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    code = f"import polars as pl, polars_regerr as rg\n{statement}\n{status}"
    return int(subprocess.check_output([sys.executable, "-c", code])) / 1024


def show(work, times):
    """Print our time, and how many times as long each of the others takes."""
    ours = times["ours"]
    others = (f"{name} {seconds / ours:.2f}×" for name, seconds in times.items() if name != "ours")
    print(
        f"| {work} | {ours * 1000:,.{2 if ours < 0.01 else 0}f} ms | {', '.join(others)} |",
        flush=True,
    )


def show_geometric_mean(work, races):
    show(work, {name: statistics.geometric_mean(r[name] for r in races) for name in races[0]})
