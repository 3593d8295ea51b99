"""The command's flags and help."""

import argparse
import textwrap
from collections.abc import Callable
from typing import Any, NoReturn, get_args

from polars_regerr.io.formats import Format
from polars_regerr.metrics.catalogue import CATALOGUE

MISTAKE = 2
GATE_FAILED = 3
TEXT_OPTIONS = ("separator", "decimal", "date_format", "encoding", "sheet", "labels")

Add = Callable[..., object]

# name: (purpose, examples)
_COMMANDS = {
    "report": (
        "each model's errors, overall and per segment",
        "preds.parquet --true y --pred linear gbm --by region --by region,channel",
        "preds.csv --true y --pred gbm --by ts:week price:q4 --metric pinball:alpha=0.9",
        "long.parquet --true y --pred pred --model model --on id --ci --out report.html",
        "cv.parquet --true y --pred ets --history train.parquet --metric mase --per unique_id",
        'preds.parquet --true y --pred gbm --by region --fail-if "n >= 30 and mae > 15"',
        "monday.parquet tuesday.parquet --by region    (stored summaries)",
    ),
    "leaderboard": (
        "rank the models, and say which are tied with the best",
        "preds.parquet --true y --pred linear gbm net --cluster ts:day",
    ),
    "compare": (
        "test models against a baseline",
        "preds.parquet --true y --pred linear --baseline gbm --cluster ts:day",
    ),
    "find": ("search for segments in which a model is bad", "preds.parquet --true y --pred gbm"),
    "drift": (
        "judge a period against those before it",
        "preds/ --true y --pred gbm --period ts:day --by region --fail-if \"status = 'worse'\"",
    ),
    "summarize": (
        "store a summary that merges with others",
        "monday.csv --true y --pred linear gbm --by region,ts:day --out monday.parquet",
    ),
}
_EXIT = (
    f"exit status: 0 done, {MISTAKE} a mistake in the command or data, {GATE_FAILED} --fail-if held"
)
_KEYS = "KEY[,KEY]"


_FLAGS = {"format": "input-format", "sample_weight": "weight", "y_true": "true", "y_pred": "pred"}


class _StoreOnce(argparse.Action):
    """Argparse would forget all but the last value of a flag that is repeated."""

    def __call__(self, parser: Any, flags: Any, value: Any, flag: str | None = None) -> None:
        first = vars(flags).setdefault(f"first {self.dest}", value)
        if first != value:
            both = {_KEYS: f"{first},{value}", "CONDITION": f'"({first}) and ({value})"'}
            way = f", as in {flag} {both[self.metavar]}" if self.metavar in both else ""
            parser.error(f"{flag} is given twice, as {first} and {value}; give it once{way}")
        setattr(flags, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        self.exit(MISTAKE, f"regerr: error: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    """The parser of all subcommands."""
    layout = argparse.RawDescriptionHelpFormatter
    examples = {
        name: [f"  regerr {name} {line}" for line in lines]
        for name, (_, *lines) in _COMMANDS.items()
    }
    parser = _Parser(
        prog="regerr",
        description="Regression errors of the predictions in a file.",
        epilog="\n".join(["examples:", *(lines[0] for lines in examples.values()), "", _EXIT]),
        formatter_class=layout,
    )
    parser.set_defaults(by=[], model=None, per=None, cluster=None, scheduler=None)
    commands = parser.add_subparsers(dest="command", required=True)
    metrics = textwrap.fill("metrics: " + ", ".join(sorted(CATALOGUE)), 80, subsequent_indent="  ")
    for name, (purpose, *_) in _COMMANDS.items():
        epilog = "\n".join(["examples:", *examples[name], "", metrics, "", _EXIT])
        command = commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, formatter_class=layout
        )
        _add_columns(command.add_argument, name)
        _add_own_flags(command.add_argument, name)
        _add_results(command.add_argument_group("results").add_argument, name)
        _add_shapes(command.add_argument_group("shapes of data").add_argument, name)
        _add_reading(command.add_argument_group("files, where they leave it open").add_argument)
    return parser


def flags_of(arguments: argparse.Namespace) -> dict[str, str]:
    """For messages, the flag that stands for each of the library's arguments."""
    names = {name: name for name in vars(arguments)} | _FLAGS
    return {name: "--" + flag.replace("_", "-") for name, flag in names.items()}


def _several(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {
        "nargs": "+",
        "action": "extend",
        "default": [],
        "metavar": metavar,
        "help": help,
    } | more


def _quantile(text: str) -> tuple[float, str]:
    level, column = text.split("=", 1)
    return float(level), column


def _add_columns(add: Add, name: str) -> None:
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="Parquet, Arrow, CSV, JSON or Excel files, folders or globs",
    )
    add("--true", metavar="COLUMN", help="the actual values")
    add("--pred", **_several("COLUMN", "the predictions, a column per model"))
    add("--weight", metavar="COLUMN", help="row weights")
    add("--where", metavar="CONDITION", help="use only these rows, in SQL: \"region = 'EU'\"")
    default = "mae rmse bias mape wape r2" if name in ("report", "summarize") else "mae"
    add("--metric", **_several("NAME[:OPTION=VALUE,...]", f"default: {default}"))
    if name != "find":
        keys = (
            "a grouping; give more for more. A key is a column, TIME:hour|day|week|month|quarter|"
            "year, TIME:15m or another duration, NUMBER:q4 for quantile bins, or horizon"
        )
        add("--by", **_several(_KEYS, keys))
        add("--scheduler", metavar="ADDRESS", help="read the files on this Dask cluster")


def _add_own_flags(add: Add, name: str) -> None:
    if name in ("compare", "leaderboard", "find"):
        add(
            "--baseline",
            required=name == "compare",
            metavar="MODEL",
            help="the model to compare with",
        )
    if name == "find":
        add("--features", **_several("COLUMN", "the columns to search (all others)", default=None))
        add("-k", "--k", type=int, metavar="COUNT", help="the most segments to show (10)")
        add("--depth", type=int, metavar="COUNT", help="the most features in a segment (2)")
        add("--min-rows", type=int, metavar="COUNT", help="the fewest rows in a segment (30)")
    if name == "drift":
        add("--period", required=True, metavar="KEY", help="such as ts:day")
        add("--at", metavar="PERIOD", help="the period to judge (the last one with actuals)")
        add("--lookback", type=int, metavar="COUNT", help="earlier periods to judge it by (28)")


def _add_results(add: Add, name: str) -> None:
    if name == "summarize":
        add("--out", required=True, metavar="FILE", help="the Parquet file to write")
        return
    if name != "find":
        add(
            "--ci",
            nargs="?",
            type=float,
            const=0.95,
            metavar="LEVEL",
            help="intervals at this level (0.95)",
        )
    if name != "drift":
        add(
            "--cluster",
            metavar=_KEYS,
            help="rows that share this key may be correlated, such as ts:day",
        )
        add("--seed", type=int, help="decides what is drawn at random (0)")
    add(
        "--format",
        choices=("table", "json", "csv"),
        help="what to print (table; nothing with --out)",
    )
    add(
        "--out", metavar="FILE", help="write .html, .xlsx, .parquet, .arrow, .csv, .json or .ndjson"
    )
    add(
        "--fail-if",
        action="append",
        default=[],
        metavar="CONDITION",
        help=f"exit with {GATE_FAILED} if a row of the result meets this SQL condition, such as "
        '"n >= 30 and mae > 15", or if a null or NaN value leaves it open',
    )


def _add_shapes(add: Add, name: str) -> None:
    if name != "find":
        add("--model", metavar="COLUMN", help="for long data, the column that names the model")
        add(
            "--rows",
            choices=("own", "common"),
            help="each model's own complete rows, or those of all",
        )
        add("--per", metavar=_KEYS, help="compute each metric per unit of these keys, then average")
        add(
            "--sum-to",
            metavar=_KEYS,
            help="sum actuals and predictions to these keys, then measure",
        )
    add(
        "--on",
        metavar=_KEYS,
        help="what was predicted: pairs the rows of --model, and joins --actuals",
    )
    add("--actuals", metavar="FILE", help="take the actual values from this file")
    add(
        "--quantiles",
        **_several("LEVEL=COLUMN", "a model's quantiles, such as 0.9=p90", type=_quantile),
    )
    add("--samples", **_several("COLUMN", "a model's samples: several columns, or one of lists"))
    add("--history", metavar="FILE", help="the series' history, for the scales of mase and rmsse")
    add("--id", default="unique_id", metavar=_KEYS, help="the keys of a series (unique_id)")
    add("--time", default="ds", metavar="COLUMN", help="the time (ds)")
    add("--season", default="1", metavar="LAG", help="a number, or a column of the history (1)")
    add(
        "--cutoff",
        default="cutoff",
        metavar="COLUMN",
        help="the last time that the model saw (cutoff)",
    )


def _add_reading(add: Add) -> None:
    add("--input-format", choices=get_args(Format), help="where the suffix doesn't tell")
    add(
        "--separator",
        type=lambda text: text.replace("\\t", "\t"),
        metavar="CHARACTER",
        help="between cells; \\t for a tab",
    )
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or ,")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y")
    add("--encoding", help="such as cp1252 or utf-16 (utf-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--actuals-sheet", metavar="NAME", help="the same for --actuals")
    add("--history-sheet", metavar="NAME", help="the same for --history")
    add("--labels", **_several("COLUMN", "columns that stay as they were typed"))
