"""Run a plan over a source, here or part by part on an executor."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import polars as pl

from polars_regerr.analysis.accumulate import Pile, Plan
from polars_regerr.guard import guard_message
from polars_regerr.io.errors import reading
from polars_regerr.io.files import ROWS_PER_PART, Part, Source

if TYPE_CHECKING:
    from concurrent.futures import Executor


def collect_states(plan: Plan, source: Source, executor: "Executor | None") -> list[pl.DataFrame]:
    """The state of each of the plan's groupings."""
    if executor is not None:
        return _on_executor(plan, source, executor)
    rows = source.frame.select(pl.len()).collect().item() if source.on_progress else 0
    done = 0

    def on_rows(count: int) -> None:
        nonlocal done
        done += count
        if source.on_progress:
            source.on_progress(done, rows)

    with clear_errors(source):
        return plan.states(source.frame, on_rows)


@contextmanager
def clear_errors(source: Source) -> Iterator[None]:
    """Turn a failed query into an error that names the bad value or the bad file."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if message := guard_message(error):
            raise ValueError(message) from None
        # Polars doesn't say which file it failed on, so read them one at a time.
        for part in source.parts() if source.parts else ():
            if part.file:
                with reading(part.file):
                    deque(part.frame.collect_batches(), maxlen=0)
        raise


def _on_executor(plan: Plan, source: Source, executor: "Executor") -> list[pl.DataFrame]:
    _check_executor(executor)
    for expression in plan.across_rows(source.frame):
        raise ValueError(
            f"an executor sees the rows in parts, but {expression} depends on other rows; "
            "store it as a column first, or leave out executor="
        )
    parts = source.parts() if source.parts else _slices(source.frame)
    # Dask reuses the result of an equal task, though the file may have changed since.
    run = os.urandom(8).hex()
    piles = [Pile(plan, grouping) for grouping in plan.groupings]
    pending = deque(executor.submit(_states_of_part, plan, part, run) for part in parts)
    count = len(pending)
    try:
        while pending:
            for pile, state in zip(piles, pending.popleft().result(), strict=True):
                pile.add(state)
            if source.on_progress:
                source.on_progress(count - len(pending), count)
    finally:
        for future in pending:
            future.cancel()
    return [pile.state() for pile in piles]


def _states_of_part(plan: Plan, part: Part, _run: str) -> list[pl.DataFrame]:
    return collect_states(plan, Source(part.frame, lambda: iter([part])), None)


def _slices(frame: pl.LazyFrame) -> Iterator[Part]:
    yield Part(frame.clear().collect().lazy())
    for batch in frame.collect_batches(chunk_size=ROWS_PER_PART):
        yield Part(batch.lazy())


def _check_executor(executor: object) -> None:
    if hasattr(executor, "get_executor") or not hasattr(executor, "submit"):
        raise TypeError(
            "executor must be a concurrent.futures.Executor; for Dask pass client.get_executor()"
        )
    context = getattr(executor, "_mp_context", None)
    if context is not None and context.get_start_method() == "fork":
        raise ValueError(
            "Polars deadlocks in forked processes; create the pool with "
            "ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))"
        )
