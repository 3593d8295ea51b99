"""The command's flags and help."""

import argparse
import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, get_args

from polars_regerr.io.formats import Format
from polars_regerr.metrics.catalogue import CATALOGUE

MISTAKE = 2
GATE_FAILED = 3
TEXT_OPTIONS = ("separator", "decimal", "date_format", "encoding", "sheet", "labels")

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
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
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
        _columns(partial(_add, command, name), name)
        _results(partial(_add, command.add_argument_group("results"), name), name)
        _shapes(partial(_add, command.add_argument_group("shapes of data"), name))
        _reading(partial(_add, command.add_argument_group("files, where they leave it open"), name))
    return parser


def flags_of(arguments: argparse.Namespace) -> dict[str, str]:
    """For messages, the flag that stands for each of the library's arguments."""
    names = {name: name for name in vars(arguments)} | _FLAGS
    return {name: "--" + flag.replace("_", "-") for name, flag in names.items()}


def _add(group: Any, command: str, flag: str, metavar: str | None, help: str, **more: Any) -> None:
    """Add a flag, if the command is one that `only` names and none that `unless` does."""
    if command in more.pop("only", [command]) and command not in more.pop("unless", []):
        group.add_argument(*flag.split(), metavar=metavar, help=help, **more)


def _quantile(text: str) -> tuple[float, str]:
    level, column = text.split("=", 1)
    return float(level), column


def _columns(add: Callable[..., None], command: str) -> None:
    add("files", "FILE", "Parquet, Arrow, CSV, JSON or Excel files, folders or globs", nargs="+")
    add("--true", "COLUMN", "the actual values")
    add("--pred", "COLUMN", "the predictions, a column per model", **_SEVERAL)
    add("--weight", "COLUMN", "row weights")
    add("--where", "CONDITION", "use only these rows, in SQL: \"region = 'EU'\"")
    default = "mae rmse bias mape wape r2" if command in ("report", "summarize") else "mae"
    add("--metric", "NAME[:OPTION=VALUE,...]", f"default: {default}", **_SEVERAL)
    keys = (
        "a grouping; give more for more. A key is a column, TIME:hour|day|week|month|quarter|"
        "year, TIME:15m or another duration, NUMBER:q4 for quantile bins, or horizon"
    )
    add("--by", _KEYS, keys, unless=["find"], **_SEVERAL)
    add("--scheduler", "ADDRESS", "read the files on this Dask cluster", unless=["find"])
    rivals = partial(add, only=["compare", "leaderboard", "find"], required=command == "compare")
    rivals("--baseline", "MODEL", "the model to compare with")
    find, drift = partial(add, only=["find"]), partial(add, only=["drift"])
    find("--features", "COLUMN", "the columns to search (all others)", nargs="+", action="extend")
    find("-k --k", "COUNT", "the most segments to show (10)", type=int)
    find("--depth", "COUNT", "the most features in a segment (2)", type=int)
    find("--min-rows", "COUNT", "the fewest rows in a segment (30)", type=int)
    drift("--period", "KEY", "such as ts:day", required=True)
    drift("--at", "PERIOD", "the period to judge (the last one with actuals)")
    drift("--lookback", "COUNT", "earlier periods to judge it by (28)", type=int)


def _results(add: Callable[..., None], command: str) -> None:
    if command == "summarize":
        add("--out", "FILE", "the Parquet file to write", required=True)
        return
    level = {"nargs": "?", "type": float, "const": 0.95}
    add("--ci", "LEVEL", "intervals at this level (0.95)", unless=["find"], **level)
    sampled = partial(add, unless=["drift"])
    sampled("--cluster", _KEYS, "rows that share this key may be correlated, such as ts:day")
    sampled("--seed", None, "decides what is drawn at random (0)", type=int)
    formats = ("table", "json", "csv")
    add("--format", None, "what to print (table; nothing with --out)", choices=formats)
    add("--out", "FILE", "write .html, .xlsx, .parquet, .arrow, .csv, .json or .ndjson")
    gate = (
        f"exit with {GATE_FAILED} if a row of the result meets this SQL condition, such as "
        '"n >= 30 and mae > 15", or if a null or NaN value leaves it open'
    )
    add("--fail-if", "CONDITION", gate, action="append", default=[])


def _shapes(add: Callable[..., None]) -> None:
    shape, rows = partial(add, unless=["find"]), ("own", "common")
    shape("--model", "COLUMN", "for long data, the column that names the model")
    shape("--rows", None, "each model's own complete rows, or those of all", choices=rows)
    shape("--per", _KEYS, "compute each metric per unit of these keys, then average")
    shape("--sum-to", _KEYS, "sum actuals and predictions to these keys, then measure")
    add("--on", _KEYS, "what was predicted: pairs the rows of --model, and joins --actuals")
    add("--actuals", "FILE", "take the actual values from this file")
    levels = partial(add, type=_quantile, **_SEVERAL)
    levels("--quantiles", "LEVEL=COLUMN", "a model's quantiles, such as 0.9=p90")
    add("--samples", "COLUMN", "a model's samples: several columns, or one of lists", **_SEVERAL)
    add("--history", "FILE", "the series' history, for the scales of mase and rmsse")
    add("--id", _KEYS, "the keys of a series (unique_id)", default="unique_id")
    add("--time", "COLUMN", "the time (ds)", default="ds")
    add("--season", "LAG", "a number, or a column of the history (1)", default="1")
    add("--cutoff", "COLUMN", "the last time that the model saw (cutoff)", default="cutoff")


def _reading(add: Callable[..., None]) -> None:
    add("--input-format", None, "where the suffix doesn't tell", choices=get_args(Format))
    escaped = partial(add, type=lambda text: text.replace("\\t", "\t"))
    escaped("--separator", "CHARACTER", "between cells; \\t for a tab")
    add("--decimal", "MARK", "the decimal mark, . or ,", choices=(".", ","))
    add("--date-format", "FORMAT", "such as %%d/%%m/%%Y")
    add("--encoding", None, "such as cp1252 or utf-16 (utf-8)")
    add("--sheet", "NAME", "the sheet of a workbook")
    add("--actuals-sheet", "NAME", "the same for --actuals")
    add("--history-sheet", "NAME", "the same for --history")
    add("--labels", "COLUMN", "columns that stay as they were typed", **_SEVERAL)
