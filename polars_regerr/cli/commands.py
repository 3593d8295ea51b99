"""From parsed flags to the library's calls, and their results to the screen or a file."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import polars as pl

import polars_regerr as rg
from polars_regerr.analyses.result import Answer
from polars_regerr.analyses.summarize import as_summary
from polars_regerr.cli.gates import failure
from polars_regerr.cli.metrics import parse_metrics
from polars_regerr.cli.parser import GATE_FAILED
from polars_regerr.cli.sources import name_of_actuals, source_of
from polars_regerr.io.origins import Origin, local_path
from polars_regerr.io.paths import list_files
from polars_regerr.io.write import check_target, refuse_to_replace, without_formulas
from polars_regerr.options import as_list, needs_extra
from polars_regerr.render.tables import printable
from polars_regerr.state.execute import ON_ROWS

# Flags that go to the library's function under their own names, where a command has them.
_PASSED_ON = ("where", "model", "rows", "ci", "seed", "baseline", "at", "lookback")
_OF_FIND = ("features", "k", "depth", "min_rows")
_NEED_ROWS = ("ci", "cluster", "where", "model", "on", "rows", "sum_to", "actuals", "history")


def run(flags: Namespace) -> int:
    """Carry out a subcommand and return the exit status."""
    if flags.out:  # Refuse before the work, not after it.
        check_target(flags.out, is_summary=flags.command == "summarize")
        named = [*flags.files, *as_list(flags.actuals), *as_list(flags.history)]
        paths = filter(None, map(local_path, named))
        refuse_to_replace(flags.out, Origin(frozenset(f for p in paths for f in list_files([p]))))
    with _progress():
        summary = None if flags.input_format else as_summary(flags.files)
        result = _from_rows(flags) if summary is None else _from_summary(flags, summary)
        if flags.out:
            rg.write(result, flags.out)
    gates = [failure(text, result) for text in flags.fail_if] if isinstance(result, Answer) else []
    failures = list(filter(None, gates))
    _show(result, flags)
    for found in failures:
        print(f"regerr: failed: {found}", file=sys.stderr)
    return GATE_FAILED if failures else 0


def _keys(flags: Namespace, text: str | None) -> list[str | pl.Expr] | None:
    """``region,ts:week``, where ``n as count`` renames a column."""
    is_usual = (flags.time, flags.cutoff) == ("ds", "cutoff")
    spelled = {} if is_usual else {"horizon": f"{flags.time}:horizon:{flags.cutoff}"}
    parts = [key.strip().rpartition(" as ") for key in text.split(",")] if text is not None else []
    return [
        pl.col(old).alias(key) if old else spelled.get(key, key) for old, _, key in parts
    ] or None


def _options(flags: Namespace) -> dict[str, Any]:
    """The keyword arguments that the flags set."""
    keys = partial(_keys, flags)
    options = {name: getattr(flags, name, None) for name in (*_PASSED_ON, *_OF_FIND)}
    options |= {
        name: keys(getattr(flags, name, None)) for name in ("per", "sum_to", "cluster", "period")
    }
    options |= {"by": [keys(text) for text in flags.by] or None, "sample_weight": flags.weight}
    if flags.model or not flags.actuals:
        options["on"] = keys(flags.on)
    if flags.cluster and flags.command == "report":
        options["ci"] = options["ci"] or 0.95
    metrics = parse_metrics(flags.metric)
    if flags.command in ("report", "summarize"):
        options["metrics"] = metrics or None
    elif len(metrics) > 1:
        raise ValueError(f"{flags.command} takes one --metric; got {', '.join(metrics)}")
    else:
        options["metric"] = next(iter(metrics.values()), None)
    return {name: value for name, value in options.items() if value is not None}


def _from_summary(flags: Namespace, summary: rg.Summary) -> Answer | rg.Summary:
    asked = [
        f"--{name}".replace("_", "-")
        for name in _NEED_ROWS
        if getattr(flags, name, None) and (name, flags.command) != ("ci", "drift")
    ]
    if asked or flags.command not in ("report", "summarize", "drift"):
        raise ValueError(
            f"a summary cannot serve {', '.join(asked) or flags.command}: that would need the rows"
        )
    for flag, given, stored in (
        ("--true", flags.true, summary.settings["y_true"]),
        ("--weight", flags.weight, summary.settings["sample_weight"]),
    ):
        if given not in (None, stored):
            raise ValueError(f"the summary was made with {flag} {stored}, not {given}")
    if flags.command == "summarize":
        if flags.by or flags.pred or flags.metric or flags.per:
            raise ValueError(
                "summaries merge as they are; leave out --by, --pred, --per and --metric"
            )
        return summary
    options: dict[str, Any] = _options(flags) | {"y_pred": flags.pred or None}
    for name in ("sample_weight", "seed"):
        options.pop(name, None)
    return rg.drift(summary, **options) if flags.command == "drift" else summary.report(**options)


def _from_rows(flags: Namespace) -> Answer | rg.Summary:
    y_pred: Any = flags.pred
    if flags.quantiles or flags.samples:
        if len(flags.pred) > 1:
            raise ValueError(
                "--quantiles and --samples describe one model; give at most one --pred"
            )
        if len(dict(flags.quantiles)) < len(set(flags.quantiles)):
            raise ValueError("--quantiles names two columns for one level")
        y_pred = rg.Forecast(*flags.pred, quantiles=dict(flags.quantiles), samples=flags.samples)
    if not flags.true or not y_pred:
        raise ValueError("name the actual values with --true and the predictions with --pred")
    options = _options(flags)
    function = getattr(rg, "find_segments" if flags.command == "find" else flags.command)
    with _executor(flags.scheduler) as executor:
        return function(source_of(flags), name_of_actuals(flags), y_pred, **options, **executor)  # type: ignore[no-any-return]


@contextmanager
def _executor(address: str | None) -> Iterator[dict[str, Any]]:
    if address is None:
        yield {}
        return
    with needs_extra("dask", "--scheduler"):
        from distributed import Client
    with Client(address, set_as_default=False) as client:  # type: ignore[no-untyped-call]
        yield {"executor": client.get_executor()}


@contextmanager
def _progress() -> Iterator[None]:
    """Count the rows on a terminal, once the work has taken a while."""
    if not sys.stderr.isatty():
        yield
        return
    from tqdm import tqdm

    with tqdm(unit=" rows", unit_scale=True, delay=1, leave=False) as bar, ON_ROWS.set(bar.update):
        yield


def _show(result: Answer | rg.Summary, flags: Namespace) -> None:
    shown = getattr(flags, "format", None) or (None if flags.out else "table")
    if shown == "table":
        print(result)
        return
    if shown == "json":
        print(result.table.write_json())
    elif shown == "csv":
        print(without_formulas(result.table.lazy()).collect().write_csv(), end="")
    # Data and files have no place for the notes, so they go beside them.
    for note in result.notes:
        print(printable(note), file=sys.stderr)
