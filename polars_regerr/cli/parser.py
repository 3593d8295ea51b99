"""The command's flags and help."""

import argparse
import textwrap
from typing import NoReturn

from polars_regerr.metrics.catalogue import CATALOGUE

MISTAKE = 2
GATE_FAILED = 3

_EXAMPLES = {
    "report": """\
  regerr report preds.parquet --true y --pred linear gbm --by region --by region,channel
  regerr report preds.csv --true y --pred gbm --by ts:week --by price:q4 --metric pinball:alpha=0.9
  regerr report preds/ --true y --pred gbm --by region --ci 0.95 --cluster ts:day --out report.html
  regerr report preds.parquet --true y --pred gbm --fail-if "mae>15" --format json
  regerr report monday.parquet tuesday.parquet --by region    (stored summaries)""",
    "compare": """\
  regerr compare preds.parquet --true y --pred linear --baseline gbm --cluster ts:day""",
    "summarize": """\
  regerr summarize monday.csv --true y --pred linear gbm --by region,ts:day --out monday.parquet""",
}
_PURPOSES = {
    "report": "each model's errors, overall and per segment",
    "compare": "test models against a baseline",
    "summarize": "store a summary that merges with others",
}
_EXIT = (
    f"exit status: 0 done, {MISTAKE} a mistake in the command or data, {GATE_FAILED} --fail-if held"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"regerr: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    """The parser of all subcommands."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="regerr",
        description="Regression errors of the predictions in a file.",
        epilog="examples:\n" + "\n".join(_EXAMPLES.values()) + f"\n\n{_EXIT}",
        formatter_class=layout,
    )
    parser.set_defaults(ci=None, cluster=None, fail_if=[], baseline=None, format=None)
    commands = parser.add_subparsers(dest="command", required=True)
    metrics = textwrap.fill("metrics: " + ", ".join(sorted(CATALOGUE)), 80, subsequent_indent="  ")
    for name, purpose in _PURPOSES.items():
        epilog = f"examples:\n{_EXAMPLES[name]}\n\n{metrics}\n\n{_EXIT}"
        command = commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, formatter_class=layout
        )
        _add_data_flags(command, name)
        _add_result_flags(command, name)
        _add_text_flags(command)
    return parser


def _add_data_flags(command: argparse.ArgumentParser, name: str) -> None:
    add = command.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="Parquet, Arrow, CSV or NDJSON files, folders or globs",
    )
    add("--true", metavar="COLUMN", help="the actual values")
    add(
        "--pred",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="the predictions, a column per model",
    )
    add("--weight", metavar="COLUMN", help="row weights")
    add(
        "--by",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY[,KEY]",
        help="a grouping; repeat for more. A key is a column, "
        "TIME:hour|day|week|month|quarter|year, TIME:15m or another duration, "
        "or NUMBER:q4 for quantile bins",
    )
    default = "mae" if name == "compare" else "mae rmse bias mape wape r2"
    add(
        "--metric",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME[:OPTION=VALUE,...]",
        help=f"default: {default}",
    )
    add("--scheduler", metavar="ADDRESS", help="read the files on this Dask cluster")


def _add_result_flags(command: argparse.ArgumentParser, name: str) -> None:
    add = command.add_argument
    if name == "summarize":
        add("--out", required=True, metavar="FILE", help="the Parquet file to write")
        return
    if name == "compare":
        add("--baseline", required=True, metavar="COLUMN", help="the model to compare with")
    add(
        "--ci",
        nargs="?",
        type=float,
        const=0.95,
        metavar="LEVEL",
        help="confidence intervals (0.95)",
    )
    add(
        "--cluster",
        metavar="KEY",
        help="rows that share this key may be correlated, such as ts:day",
    )
    add("--seed", type=int, default=0, help="decides how very many clusters are pooled")
    add(
        "--format",
        choices=("table", "json", "csv"),
        help="what to print (table; nothing with --out)",
    )
    pages = ".html, " if name == "report" else ""
    add("--out", metavar="FILE", help=f"write {pages}.parquet, .arrow, .csv, .json or .ndjson")
    add(
        "--fail-if",
        action="append",
        default=[],
        metavar="CONDITION",
        help=f'exit with {GATE_FAILED} if, say, "mae>15" holds in any row, or the value is null or '
        'NaN; "overall:mae>15" checks that grouping alone',
    )


def _add_text_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("text files, where they leave it open").add_argument
    add("--separator", metavar="CHARACTER", help="between cells; \\t for a tab")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--encoding", help="such as cp1252 or utf-16 (utf-8)")
