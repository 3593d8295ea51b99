"""Run a job over a source, here or part by part on an executor."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import polars as pl

from polars_regerr.guard import guard_message
from polars_regerr.io.changes import require_unchanged
from polars_regerr.io.errors import reading
from polars_regerr.io.source import ROWS_PER_PART, Part, Source
from polars_regerr.naming import KeyNames
from polars_regerr.state.accumulate import Extent, Job, RunningState
from polars_regerr.state.held import Aggregation, add_held
from polars_regerr.state.separable import require_row_by_row
from polars_regerr.state.sums import State, merge_groups

ON_ROWS: ContextVar[Callable[[int], object]] = ContextVar("on_rows", default=lambda count: None)
"""Hears the number of rows in each batch or part that is done."""


def collect_states(
    job: Job,
    source: Source,
    executor: Executor | None = None,
    aggregations: Mapping[str, Aggregation] | None = None,
) -> tuple[dict[KeyNames, State], Extent]:
    """The state of each of the job's groupings, both split by its subgroups and whole.

    Medians and `aggregations` need the rows at once, which this process then reads and holds.
    """
    layout, medians = job.layout.split()
    merging = replace(job, layout=layout)
    columns = job.columns(e for each in (aggregations or {}).values() for e in each)
    held = None
    with clear_errors(source):
        if medians.terms or aggregations:
            held = _selected(source.frame, columns).collect()
        if executor is None:
            rows = _selected(source.frame, columns) if held is None else held.lazy()
            found, extent = merging.states(rows, ON_ROWS.get())
        else:
            found, extent = _on_executor(merging, columns, source, executor)
        states = dict(zip(job.finest, found, strict=True))
        for keys in job.groupings if job.subgroups else ():
            states[keys] = merge_groups(layout, states[*keys, *job.subgroups], keys)
        return states if held is None else add_held(job, held, states, aggregations or {}), extent


@contextmanager
def clear_errors(source: Source) -> Iterator[None]:
    """Turn a failed query into an error that names the bad value or the bad file."""
    require_unchanged(source.stamps)
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if message := guard_message(error):
            raise ValueError(message) from None
        require_unchanged(source.stamps)
        # Polars doesn't say which file it failed on, so read them one at a time.
        for part in source.parts() if source.parts else ():
            if part.file:
                with reading(part.file):
                    deque(part.frame.collect_batches(), maxlen=0)
        raise
    require_unchanged(source.stamps)


def _selected(frame: pl.LazyFrame, columns: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    # To rename or reorder columns is a step of its own, which queues some 250 MB more.
    stored = {name: columns[name] for name in frame.collect_schema() if name in columns}
    return frame.select(**{**stored, **columns})


def _on_executor(
    job: Job, columns: dict[str, pl.Expr], source: Source, executor: Executor
) -> tuple[list[State], Extent]:
    require_row_by_row(columns.values(), source.frame.collect_schema())
    parts = source.parts() if source.parts else _slices(source.frame)
    # Dask reuses the result of an equal task, though the file may have changed since.
    run = os.urandom(8).hex()
    running = [RunningState(job.layout, grouping) for grouping in job.finest]
    extent = Extent()
    pending = deque(executor.submit(_states_of_part, job, columns, part, run) for part in parts)
    try:
        while pending:
            states, of_part = pending.popleft().result()
            for merging, state in zip(running, states, strict=True):
                merging.add(state)
            extent = extent.including(of_part)
            ON_ROWS.get()(of_part.rows)
    finally:
        for future in pending:
            future.cancel()
    return [merging.state() for merging in running], extent


def _states_of_part(
    job: Job, columns: dict[str, pl.Expr], part: Part, _run: str
) -> tuple[list[State], Extent]:
    with clear_errors(Source(part.frame, lambda: iter([part]))):
        return job.states(_selected(part.frame, columns), lambda count: None)


def _slices(frame: pl.LazyFrame) -> Iterator[Part]:
    yield Part(frame.clear().collect().lazy())
    for batch in frame.collect_batches(chunk_size=ROWS_PER_PART):
        yield Part(batch.lazy())


def check_executor(executor: object) -> None:
    """Raise unless tasks can safely go to `executor`."""
    if hasattr(executor, "get_executor") or not hasattr(executor, "submit"):
        raise TypeError(
            "executor must be a concurrent.futures.Executor; for Dask pass client.get_executor()"
        )
    is_pool = isinstance(executor, ProcessPoolExecutor)
    if is_pool and executor.submit(_start_method).result() != "spawn":
        raise ValueError(
            "Polars deadlocks in forked processes, which are the default on Linux; create the pool "
            "with ProcessPoolExecutor(mp_context=multiprocessing.get_context('spawn'))"
        )


def _start_method() -> str | None:
    """How this worker was started. A fork server is unsafe too: it has run the user's script."""
    return multiprocessing.get_start_method()
