"""The command's files, joined with their actuals and their scales."""

from argparse import Namespace
from functools import partial

from polars_regerr.cli.parser import TEXT_OPTIONS
from polars_regerr.io.files import open_files
from polars_regerr.io.origins import origin_of
from polars_regerr.io.source import ColumnUses, Deferred, Source
from polars_regerr.request.actuals import column_of_key, join_actuals, uses_of_join
from polars_regerr.request.scales import with_scales


def source_of(flags: Namespace) -> Deferred:
    """The rows, to be opened once the analysis has said which columns it uses, and as what."""
    if flags.actuals and not flags.on:
        raise ValueError("--actuals needs --on, the columns that both files share")
    files = _files(flags, flags.files, format=flags.input_format)
    return Deferred(partial(_joined, flags, files)) if flags.actuals or flags.history else files


def name_of_actuals(flags: Namespace) -> str:
    """Both files may have one name for their values, and the join needs two."""
    return f"actual {flags.true}" if flags.actuals and flags.true in flags.pred else str(flags.true)


def _files(flags: Namespace, paths: list[str], **options: str | None) -> Deferred:
    reading = {name: value for name in TEXT_OPTIONS if (value := getattr(flags, name))}
    return Deferred(partial(open_files, paths, reading | options))


def _joined(flags: Namespace, files: Deferred, uses: ColumnUses) -> Source:
    on, ids = [key.strip() for key in flags.on.split(",")] if flags.on else [], flags.id.split(",")
    keys = uses_of_join([*on, *ids, flags.time] if flags.history else on)
    uses = uses._replace(
        labels=[*uses.labels, *keys.labels], dates=[*uses.dates, *keys.dates], others=None
    )
    # A file's header is found by its columns of numbers, so each side is told only its own.
    numbers = [*flags.pred, *(column for _, column in flags.quantiles)]
    numbers += [] if flags.actuals else [flags.true]
    rows = files.open(uses._replace(numbers=numbers))
    if flags.actuals:
        later = _files(flags, [flags.actuals], sheet=flags.actuals_sheet)
        actuals = later.open(uses._replace(numbers=[flags.true]))
        renamed = {flags.true: name_of_actuals(flags)}
        actuals = actuals.then(lambda frame: frame.rename(renamed, strict=False))
        # What pairs the models may say more than what an actual belongs to, such as the cutoff.
        schema = actuals.frame.collect_schema()
        shared = [key for key in on if column_of_key(key, schema) in schema]
        rows = join_actuals(rows, actuals, shared if flags.model and shared else on)
    if flags.history:
        history = _files(flags, [flags.history], sheet=flags.history_sheet)
        season = int(flags.season) if flags.season.isdigit() else flags.season
        names = {"y": flags.true, "id": ids, "time": flags.time, "cutoff": flags.cutoff}
        scaled = with_scales(rows, history, season=season, **names)
        rows = Source(scaled, origin=origin_of(scaled), notes=rows.notes)
    return rows
