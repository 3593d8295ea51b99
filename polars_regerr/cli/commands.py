"""From parsed flags to the library's calls, and their results to the screen or a file."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from polars_regerr.analysis.compare import compare
from polars_regerr.analysis.inputs import option_columns
from polars_regerr.analysis.report import Report, report
from polars_regerr.analysis.settings import stored_metric
from polars_regerr.analysis.summary import Summary, merge, read_summary, stored_settings, summarize
from polars_regerr.cli.parser import GATE_FAILED
from polars_regerr.cli.progress import progress_bar
from polars_regerr.cli.specs import Key, parse_gate, parse_key, parse_metrics
from polars_regerr.io.errors import reading
from polars_regerr.io.formats import SUFFIXES, format_of, suffix_of
from polars_regerr.io.origins import refuse_to_replace
from polars_regerr.io.paths import list_files
from polars_regerr.io.scan import open_source
from polars_regerr.io.write import without_formulas, write
from polars_regerr.options import as_expression, needs_extra
from polars_regerr.render.terminal import grouping_blocks
from polars_regerr.render.view import OVERALL, printable

_PAGES = (".html", ".htm")
_COMPARED = ("n", "difference", "low", "high", "p_value", "p_adjusted")


def run(flags: Namespace) -> int:
    """Carry out a subcommand and return the exit status."""
    gates = [parse_gate(text) for text in flags.fail_if]
    files = list(list_files([path for path in flags.files if "://" not in path]))
    _check_out(flags, files)
    with progress_bar() as on_progress:
        if _are_summaries(files):
            result = _from_summaries(flags, merge(map(read_summary, files)))
        else:
            result = _from_rows(flags, on_progress)
        if flags.out:
            _save(result, flags.out)
    if isinstance(result, Summary):
        return 0
    table = result.table if isinstance(result, Report) else result
    keys = table.columns[1 : table.columns.index("y_pred")]
    failures = [failure for gate in gates if (failure := gate.failure(table, keys))]
    _show(result, table, flags)
    for failure in failures:
        print(f"regerr: failed: {printable(failure)}", file=sys.stderr)
    return GATE_FAILED if failures else 0


def _check_out(flags: Namespace, files: list[str]) -> None:
    """Refuse before the work, not after it."""
    if not flags.out:
        return
    refuse_to_replace(flags.out, files)
    if flags.command == "report" and flags.out.lower().endswith(_PAGES):
        import polars_regerr.render.page  # noqa: F401
    elif flags.command == "summarize" and SUFFIXES.get(suffix_of(flags.out)) != "parquet":
        raise ValueError(
            f"a summary is a Parquet file; --out must end in .parquet, got {flags.out}"
        )
    else:
        format_of(flags.out)


def _are_summaries(files: list[str]) -> bool:
    def is_summary(file: str) -> bool:
        with reading(file):
            return SUFFIXES.get(suffix_of(file)) == "parquet" and stored_settings(file) is not None

    examples = {is_summary(file): file for file in files}
    if len(examples) > 1:
        raise ValueError(f"{examples[True]} is a summary but {examples[False]} holds rows")
    return True in examples


def _keys(flags: Namespace) -> list[list[Key]]:
    return [[parse_key(key) for key in grouping.split(",")] for grouping in flags.by]


def _from_summaries(flags: Namespace, summary: Summary) -> Report | Summary | pl.DataFrame:
    settings = summary.settings
    if flags.command == "compare" or flags.ci or flags.cluster:
        raise ValueError("comparisons and intervals need the rows, which a summary doesn't keep")
    for flag, given, stored in (
        ("--true", flags.true, settings["y_true"]),
        ("--weight", flags.weight, settings["sample_weight"]),
    ):
        if given not in (None, stored):
            raise ValueError(f"the summary was made with {flag} {stored}, not {given}")
    if flags.command == "summarize":
        if flags.by or flags.pred or flags.metric:
            raise ValueError("summaries merge as they are; leave out --by, --pred and --metric")
        return summary
    metrics = parse_metrics(flags.metric)
    for name, metric in metrics.items():
        kept = settings["metrics"].get(name)
        if kept and getattr(metric, "keywords", None) and kept != stored_metric(name, metric):
            raise ValueError(f"the summary's {name} has the options {kept['options']}")

    def resolve(key: Key) -> str | pl.Expr:
        if (name := f"{key.column}_{key.cut}") in settings["by"]:
            return name
        if key.is_binned:
            raise ValueError(
                f"quantile bins of {key.column!r} need the rows; bin when you summarize"
            )
        kept = summary.table.lazy().select(settings["by"])
        # Whole days add up to any longer period; weeks, say, don't add up to months.
        days = f"{key.column}_day"
        if key.cut in ("week", "month", "quarter", "year") and days in settings["by"]:
            return as_expression(key._replace(column=days).resolve(kept)).alias(name)
        return key.resolve(kept)

    by = [[resolve(key) for key in grouping] for grouping in _keys(flags)]
    return summary.report(by, y_pred=flags.pred, metrics=list(metrics))


def _from_rows(
    flags: Namespace, on_progress: Callable[[int, int], None] | None
) -> Report | Summary | pl.DataFrame:
    if not flags.true or not flags.pred:
        raise ValueError("name the actual values with --true and the predictions with --pred")
    metrics, groupings = parse_metrics(flags.metric), _keys(flags)
    clusters = [parse_key(flags.cluster)] if flags.cluster else []
    keys = dict.fromkeys([key for grouping in groupings for key in grouping] + clusters)
    numbers = [flags.true, *flags.pred, flags.baseline, flags.weight, *option_columns(metrics)]
    hints = {
        "numbers": [*filter(None, numbers), *(key.column for key in keys if key.is_binned)],
        "labels": [key.column for key in keys if key.cut is None],
        "dates": [key.column for key in keys if key.cut and not key.is_binned],
        "type_others": False,
        "separator": flags.separator and flags.separator.replace("\\t", "\t"),
        "decimal": flags.decimal,
        "date_format": flags.date_format,
        "encoding": flags.encoding or "utf-8",
    }
    source = open_source(flags.files, text_hints=hints)._replace(on_progress=on_progress)
    resolved = {key: key.resolve(source.frame) for key in keys}
    by = [[resolved[key] for key in grouping] for grouping in groupings]
    data = (source, flags.true, flags.pred)
    with _executor(flags.scheduler) as executor:
        shared: dict[str, Any] = {"sample_weight": flags.weight, "executor": executor}
        if flags.command == "summarize":
            return summarize(*data, by=list(resolved.values()), metrics=metrics or None, **shared)
        shared |= {
            "by": by,
            "seed": flags.seed,
            "cluster": resolved[clusters[0]] if clusters else None,
        }
        if flags.ci is not None or clusters:
            shared["ci"] = 0.95 if flags.ci is None else flags.ci
        if flags.command == "report":
            return report(*data, metrics=metrics or None, **shared)
        if len(metrics) > 1:
            raise ValueError(f"compare takes one --metric; got {', '.join(metrics)}")
        metric = next(iter(metrics.values()), "mae")
        return compare(*data, baseline=flags.baseline, metric=metric, **shared)


@contextmanager
def _executor(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    with needs_extra("dask", "--scheduler"):
        from distributed import Client
    with Client(address, set_as_default=False) as client:  # type: ignore[no-untyped-call]
        yield client.get_executor()


def _save(result: Report | Summary | pl.DataFrame, path: str) -> None:
    if isinstance(result, Summary):
        result.write(path)
    elif isinstance(result, Report) and path.lower().endswith(_PAGES):
        result.write_html(path)
    else:
        write(result, path)


def _show(result: Report | pl.DataFrame, table: pl.DataFrame, flags: Namespace) -> None:
    shown = flags.format or (None if flags.out else "table")
    if shown == "table":
        print(result if isinstance(result, Report) else _comparison(result, flags))
        return
    if shown == "json":
        print(table.write_json())
    elif shown == "csv":
        print(without_formulas(table.lazy()).collect().write_csv(), end="")
    # Data and files have no place for the notes, so they go beside them.
    if isinstance(result, Report) and sys.stderr.isatty():
        print(*map(printable, result.notes), sep="\n", file=sys.stderr)


def _comparison(table: pl.DataFrame, flags: Namespace) -> str:
    names = table["grouping"].unique(maintain_order=True)
    groupings: list[list[str]] = [[] if name == OVERALL else name.split(",") for name in names]
    metric = (flags.metric or ["mae"])[0]
    note = (
        f"difference is the model's {metric} minus that of {flags.baseline}, on the n rows that "
        f"both predicted. Intervals and p-values assume {table['assumption'][0]}."
    )
    return "\n\n".join([*grouping_blocks(table, groupings, _COMPARED), printable(note)])
