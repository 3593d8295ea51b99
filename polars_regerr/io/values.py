"""Give text columns their types: never a guess between two readings, never a silent null."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import polars as pl

from polars_regerr.guard import guard

MISSING = ["NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "null", "NULL", "None", "\\N"]

_SAMPLE_ROWS = 1000
_MARKS = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
_SPACERS = " \u00a0\u202f'’"
_LOOKS_LIKE_DATE = r"^\d{1,4}[-/. ]\w{1,9}[-/. ]\d{2,4}|^[A-Za-z]{3,9} \d{1,2},? \d{4}"
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y"),
)
_TIMES = (
    *("", " %H:%M", " %H:%M:%S%.f", "T%H:%M", "T%H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"),
    *("T%H:%M:%S%.f%#z", " %H:%M:%S%.f%#z"),
)


class Reading(NamedTuple):
    """How the user wants text read."""

    numbers: Collection[str] = ()
    labels: Collection[str] = ()
    decimal: str | None = None
    date_format: str | None = None


class _Unclear(Exception):
    """A column has no reading, or more than one."""


def typed(
    cells: pl.LazyFrame,
    columns: Collection[str],
    reading: Reading,
    *,
    origin: str,
    separator: str = ",",
    quoted: bool = False,
) -> pl.LazyFrame:
    """Convert the String `columns` of `cells`, judging each by all of its values.

    A column that cannot be read fails the queries that use it, and only those. Where
    the format `quoted` its text, digits in quotes are text unless asked for as numbers.
    """
    if not columns:
        return cells
    sample = cells.head(_SAMPLE_ROWS).collect()
    dates = {name: _date_formats(sample[name], reading) for name in columns}
    survey = {
        name: _survey(_column(name), dates[name], is_label=name in reading.labels)
        for name in columns
    }
    found = (
        cells.select(
            fact.alias(f"{i} {key}")
            for i, name in enumerate(columns)
            for key, fact in survey[name].items()
        )
        .collect()
        .row(0, named=True)
    )
    facts = {
        name: {key: found[f"{i} {key}"] for key in survey[name]} for i, name in enumerate(columns)
    }
    decimal = reading.decimal or _decimal_of_file(facts.values())

    converted = []
    for name in columns:
        text = _column(name)
        try:
            if quoted and not dates[name] and name not in reading.numbers:
                converted.append(_as_label(text))
                continue
            value = _convert(name, facts[name], dates[name], reading, decimal, separator)
        except _Unclear as cause:
            message = f"column {name!r} of {origin} {cause}"
            if name in reading.numbers:
                raise ValueError(message) from None
            value = guard(
                text.cast(pl.Float64, strict=False), bad=text.is_not_null(), message=message
            )
            if dates[name]:
                value = value.cast(pl.Int32).cast(pl.Date)
        converted.append(value.alias(name))
    return cells.with_columns(converted)


def _column(name: str) -> pl.Expr:
    return pl.selectors.by_name(name).as_expr() if name.startswith("^") else pl.col(name)


def _present(text: pl.Expr) -> pl.Expr:
    return pl.when(~text.is_in(MISSING)).then(text)


def _number_pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_MARKS[decimal]}{_SPACERS}]\d{{3}})+"
    return rf"^[-+−]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


def _parse_number(text: pl.Expr, decimal: str) -> pl.Expr:
    changes = dict.fromkeys(_MARKS[decimal] + _SPACERS, "") | {decimal: ".", "−": "-"}
    return text.str.replace_many(changes).cast(pl.Float64)


def _parse_date(text: pl.Expr, pattern: str) -> pl.Expr:
    if not any(code in pattern for code in ("%H", "%I", "%T", "%R", "%+", "%s")):
        date = text.str.to_date(pattern, strict=False)
    else:
        date = text.str.to_datetime(pattern, time_unit="us", strict=False)
    # %Y would take the "24" of 1/2/24 for a year of the first century.
    return pl.when(date.dt.year() >= 1000).then(date)


def _date_formats(sample: pl.Series, reading: Reading) -> list[str]:
    """The formats that fit a column's first value."""
    first = sample.filter(~sample.is_in(MISSING)).head(1).to_frame("text")
    text = pl.col("text")

    def fitting(patterns: list[str]) -> list[str]:
        fits = first.select(_parse_date(text, p).is_not_null().any().alias(p) for p in patterns)
        return [pattern for pattern in patterns if fits[pattern].item()]

    if sample.name in reading.numbers:
        return []
    if reading.date_format and (given := fitting([reading.date_format])):
        return given
    if not first["text"].str.contains(_LOOKS_LIKE_DATE).any():
        return []
    # As a label, 1.2.10 is more likely a version than a day.
    days = [day for day in _DAYS if sample.name not in reading.labels or day != "%d.%m.%y"]
    return fitting([day + time for day in days for time in _TIMES])


def _survey(text: pl.Expr, dates: list[str], *, is_label: bool) -> dict[str, pl.Expr]:
    """What decides a column's type, as aggregations. Most find a value that rules one out."""

    def example(condition: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(text).first(ignore_nulls=True)

    value = _present(text)
    present = value.is_not_null()
    if dates:
        return (
            {"count": present.sum()}
            | {
                pattern: example(present & _parse_date(text, pattern).is_null())
                for pattern in dates
            }
            | {"first": example(present)}
        )
    plain, whole = text.cast(pl.Float64, strict=False), text.cast(pl.Int64, strict=False)
    if is_label:
        return {
            "count": text.count(),
            "not whole": example(whole.cast(pl.String).ne_missing(text)),
            "not plain": example(plain.cast(pl.String).ne_missing(text)),
        }
    # Patterns are slow, so they see only what a cast cannot read.
    odd = pl.when(plain.is_null()).then(value)
    fits = {mark: odd.str.contains(_number_pattern(mark)) for mark in _MARKS}
    word = ~(fits["."] | fits[","])
    has_point = plain.is_not_null() & text.str.contains(".", literal=True)
    could_group = text.str.contains(r"^[-+]?[1-9]\d{0,2}\.\d{3}$")
    return {
        "count": present.sum(),
        "any": text.count(),
        "words": word.sum(),
        "word": example(word),
        "odd": example(odd.is_not_null()),
        "not whole": example(present & whole.is_null()),
        "code": example(text.str.contains(r"^(0\d+|\d{20,})$")),
        "marked": example(has_point | odd.str.contains("[.,]")),
        "not .": example(~fits["."]),
        "not ,": example(~fits[","] | (has_point & ~could_group)),
    }


def _marks(facts: Mapping[str, Any]) -> list[str]:
    """The decimal marks under which all of a column's values are numbers."""
    return [mark for mark in _MARKS if facts.get(f"not {mark}", "") is None]


def _decimal_of_file(columns: Collection[Mapping[str, Any]]) -> str | None:
    proven = {marks[0] for facts in columns if len(marks := _marks(facts)) == 1}
    return proven.pop() if len(proven) == 1 else None


def _convert(
    name: str,
    facts: Mapping[str, Any],
    dates: list[str],
    reading: Reading,
    decimal: str | None,
    separator: str,
) -> pl.Expr:
    text = _column(name)
    if dates:
        return _as_date(text, facts, dates, is_label=name in reading.labels)
    if name in reading.labels:
        # A label becomes a number only if it prints exactly as it was typed.
        for fact, dtype in (("not whole", pl.Int64), ("not plain", pl.Float64)):
            if facts["count"] and facts[fact] is None:
                return text.cast(dtype)
        return _as_label(text)
    if name not in reading.numbers:
        mostly_words = facts["words"] * 2 > facts["count"]
        if facts["code"] or mostly_words:
            return _as_label(text)
        if facts["count"] == 0:
            return text if facts["any"] else text.cast(pl.Float64)
    if facts["word"] is not None:
        raise _Unclear(
            f"holds {facts['word']!r}, which is not a number; mend or empty that cell"
            + ("" if name in reading.numbers else f", or pass labels=[{name!r}] to read it as text")
        )
    return _as_number(_present(text), facts, decimal, separator, given=reading.decimal is not None)


def _as_label(text: pl.Expr) -> pl.Expr:
    # An accent typed on a Mac and one typed on Windows look alike and must group alike.
    return text.str.normalize("NFC")


def _as_number(
    text: pl.Expr, facts: Mapping[str, Any], decimal: str | None, separator: str, *, given: bool
) -> pl.Expr:
    if facts["count"] and facts["not whole"] is None:
        return text.cast(pl.Int64)
    marks = _marks(facts)
    if given and decimal not in marks:
        assert decimal is not None
        raise _Unclear(
            f"holds {facts[f'not {decimal}']!r}, "
            f"which is no number with a decimal {_MARK_NAMES[decimal]}"
        )
    if not marks:
        raise _Unclear(f"mixes decimal marks, as in {facts['not .']!r} and {facts['not ,']!r}")
    if len(marks) == 1:
        decimal = marks[0]
    elif facts["marked"] is None or (not given and facts["odd"] is None and separator == ","):
        decimal = "."
    elif decimal is None:
        raise _Unclear(
            f"holds {facts['marked']!r}, which is ambiguous: its mark may set off decimals or "
            "thousands; pass decimal='.' or ',' (--decimal on the command line)"
        )
    if decimal == "." and facts["odd"] is None:
        return text.cast(pl.Float64)
    return _parse_number(text, decimal)


def _as_date(
    text: pl.Expr, facts: Mapping[str, Any], dates: list[str], *, is_label: bool
) -> pl.Expr:
    fitting = [pattern for pattern in dates if facts[pattern] is None]
    if not fitting:
        if is_label:
            return text
        raise _Unclear(f"holds {facts[dates[0]]!r} among dates such as {facts['first']!r}")
    # Short and long month names are the same reading; day-first and month-first are not.
    if len({pattern.replace("%B", "%b") for pattern in fitting}) > 1:
        raise _Unclear(
            f"holds {facts['first']!r}, which is an ambiguous date; pass date_format="
            f"{' or '.join(map(repr, fitting))} (--date-format on the command line)"
        )
    return _parse_date(text, fitting[0])
