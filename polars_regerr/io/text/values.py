"""Readings of text as values: never a guess between two of them, never a silent null."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

import polars as pl

from polars_regerr.guard import guard
from polars_regerr.naming import PRIVATE
from polars_regerr.spelling import option

Role = Literal["number", "label", "date"] | None
"""What a column is wanted as; None leaves that to its values."""

MISSING = ["NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "null", "NULL", "None", "\\N"]
# A spreadsheet's errors, which are missing in a workbook too.
MISSING += ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"]

UNCALCULATED = f"{PRIVATE}formula in "
"""Starts the text of a cell whose formula was never calculated."""

_MARKS = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f'’"
_UNIT = r"(?:[A-Z]{0,2}\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|kr|zł))"
_CODE = r"^0\d+$"
_LONG_CODE = r"^\d{19,}$"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
_NO_ZONE = "none"
# Ends the format of a date that is the start of a span, as in `01.02.2020 - 02.02.2020`.
_SPAN = " - …"
_NANOSECONDS = r":\d\d\.\d{6}0*[1-9]"
# Offsets don't name a place, so any zone that has them will do. These are tried first.
_USUAL_ZONES = (
    *("UTC", *(f"Etc/GMT{hours:+d}" for hours in range(-14, 13))),
    *("Europe/Berlin", "Europe/London", "Europe/Helsinki", "Asia/Kolkata", "Australia/Sydney"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
)
_LOOKS_LIKE_DATE = r"^\d{1,4}[-/. ]\w{1,9}([-/. ]\d{2,4}|$)|^[A-Za-z]{3,9}[- ]\d{1,4}"
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
    *("%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S%.f", "T%H:%M", "T%H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_MONTHS = ("%b-%Y", "%b %Y", "%B %Y", "%B-%Y", "%Y-%b", "%m/%Y")
MONTH_NAMES = (
    "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
    "January February March April May June July August September October November December",
)


class Reading(NamedTuple):
    """One way to read a column, which fits all of the values that have been seen."""

    kind: Literal["empty", "text", "exact", "plain", "number", "date", "unclear"]
    dtype: pl.DataType
    forms: tuple[str, ...] = ()
    """The decimal marks or date formats that fit. With more than one, it is ambiguous so far."""
    unit: str = ""
    """A number's currency or percent sign; for a time with an offset, its zone."""
    problem: str = ""
    """Why the column cannot be read, unless a later value settles it."""

    def convert(self, text: pl.Expr) -> pl.Expr:
        """The values; null where a text is missing or doesn't fit."""
        if self.kind == "unclear":
            return text.cast(pl.String)
        if self.kind == "text":
            # Accents typed on a Mac and on Windows look alike, and so do both kinds of space.
            return normalized(text, "NFC").str.replace_all("\u00a0", " ", literal=True)
        if self.kind in ("empty", "exact", "plain"):
            return text.cast(self.dtype, strict=False)
        return self._parse(text, self.forms[0])

    def misfit(self, text: pl.Expr, value: pl.Expr) -> pl.Expr:
        """Whether a text, which converts to `value`, calls for another reading."""
        if self.kind in ("text", "unclear"):
            return text.str.starts_with(UNCALCULATED) & (self.kind == "text")
        if self.kind == "empty":
            return ~text.is_in(pl.Series(self.forms, dtype=pl.String).implode())
        if self.kind == "exact":
            return value.cast(pl.String).ne_missing(text)
        others = (self._parse(text, form).is_null() for form in self.forms[1:])
        odd = pl.any_horizontal(value.is_null(), *others)
        if self.kind == "number" and len(self.forms) > 1 and not self.problem:
            odd |= text.str.contains("[.,]")  # No value has had a mark so far.
        if getattr(self.dtype, "time_unit", None) == "us":
            odd |= text.str.contains(_NANOSECONDS)
        return odd & ~text.is_in(MISSING)

    def refusal(self, text: pl.Expr, message: str) -> pl.Expr:
        """A column that fails any query that uses it."""
        failing = guard(pl.lit(None, pl.Int32), bad=text.is_not_null(), message=message)
        return failing.cast(self.dtype)

    def _parse(self, text: pl.Expr, form: str) -> pl.Expr:
        if self.kind == "number":
            return _parse_number(text, form, self.unit)
        parse = partial(_parse_date, unit=getattr(self.dtype, "time_unit", "us"))
        if not self.unit:
            return parse(text, form)
        # A time keeps the day and the hour that the file shows.
        has_offset = text.str.contains(_OFFSET)
        shown = pl.when(has_offset).then(parse(text.str.replace(_OFFSET, "$1"), form))
        if self.unit == _NO_ZONE:
            return shown
        instant = parse(text.str.replace(" ?UTC$", "Z"), form + "%#z")
        local = instant.dt.convert_time_zone(self.unit)
        return pl.when(local.dt.replace_time_zone(None) == shown).then(local)


Readings = Mapping[str, Reading]
TEXT, EMPTY = Reading("text", pl.String()), Reading("empty", pl.Float64())


def normalized(text: pl.Expr, form: Literal["NFC", "NFKC"]) -> pl.Expr:
    """Text in a normal form of Unicode. ASCII is passed over, which is ten times as fast."""
    beyond_ascii = pl.when(text.str.len_bytes() != text.str.len_chars()).then(text)
    return beyond_ascii.str.normalize(form).fill_null(text)


def reading_of(texts: pl.Series, role: Role, date_format: str | None, *, quoted: bool) -> Reading:
    """The reading of some values of a column. For numbers, `settle` then picks the mark.

    Where the format has `quoted` its text, digits in quotes are text unless asked for as numbers.
    """
    texts = texts.drop_nulls().alias("text")
    present = texts.filter(~texts.is_in(MISSING))
    if texts.is_empty():
        dtypes = {"label": pl.String(), "date": pl.Date()}
        return EMPTY._replace(dtype=dtypes.get(role or "", EMPTY.dtype))
    if len(formulas := texts.filter(texts.str.starts_with(UNCALCULATED))):
        return _unclear(
            f"has a {formulas[0][1:]} that was never calculated; open the workbook in a "
            "spreadsheet and save it",
            pl.Float64() if role == "number" else pl.String(),
        )
    if role != "number" and len(present):
        if dated := _as_date(present, role, date_format):
            return dated
        for names in map(str.split, MONTH_NAMES):
            if texts.is_in(names).all():
                return Reading("exact", pl.Enum(names))
    if role is None and not quoted and not len(present):
        return Reading("empty", pl.String(), tuple(MISSING))
    if role != "number" and (quoted or not len(present)):
        return TEXT
    if role == "label":
        # A label becomes a number only if it prints exactly as it was typed.
        exact = (Reading("exact", dtype) for dtype in (pl.Int64(), pl.Float64()))
        return next((each for each in exact if not len(_misfits(each, texts))), TEXT)
    return _as_number(present, role)


def settle(
    readings: dict[str, Reading], sample: pl.DataFrame, decimal: str | None, separator: str
) -> dict[str, Reading]:
    """Give the columns of numbers their decimal mark in one file, from some of its rows."""
    numbers = {name: each for name, each in readings.items() if each.kind == "number"}
    texts = {name: sample[name].filter(~sample[name].is_in(MISSING)) for name in numbers}
    misfits = {
        name: {mark: _misfits(each._replace(forms=(mark,)), texts[name]) for mark in _MARKS}
        for name, each in numbers.items()
    }
    fitting = {name: [m for m in _MARKS if not len(odd[m])] for name, odd in misfits.items()}
    proven = {marks[0] for marks in fitting.values() if len(marks) == 1}
    if separator != ";":
        proven.discard(",")  # Beside another separator, a cell such as 1,7 may well be a list.

    def settled(name: str, reading: Reading) -> Reading:
        marks, text = fitting[name], texts[name]
        is_plain = not reading.unit and not len(_misfits(Reading("plain", pl.Float64()), text))
        if decimal and decimal not in marks:
            return _unclear(
                f"holds {misfits[name][decimal][0]!r}, which is no number with "
                f"{option('decimal', decimal)}"
            )
        if not marks:
            examples = " and ".join(repr(misfits[name][mark][0]) for mark in _MARKS)
            return _unclear(f"mixes decimal marks, as in {examples}")
        if decimal or len(marks) == 1:
            marks = [decimal or marks[0]]
        elif is_plain and separator == ",":
            marks = ["."]
        elif len(proven) == 1:
            marks = list(proven)
        if marks == ["."] and is_plain:
            return Reading("plain", pl.Float64())
        reading = reading._replace(forms=tuple(marks), problem="")
        if len(marks) > 1 and len(marked := text.filter(text.str.contains("[.,]"))):
            return reading._replace(
                problem=f"holds {marked[0]!r}, which is ambiguous: its mark may set off decimals "
                f"or thousands; pass {option('decimal', '.')} or {option('decimal', ',')}"
            )
        return reading

    return readings | {name: settled(name, reading) for name, reading in numbers.items()}


def _unclear(problem: str, dtype: pl.DataType | None = None) -> Reading:
    return Reading("unclear", dtype or pl.Float64(), problem=problem)


def _misfits(reading: Reading, texts: pl.Series) -> pl.Series:
    text = pl.first()
    return texts.to_frame().filter(reading.misfit(text, reading.convert(text))).to_series()


def _as_number(present: pl.Series, role: Role) -> Reading:
    if role != "number" and present.str.contains(_CODE).any():
        return TEXT
    if not len(_misfits(whole := Reading("plain", pl.Int64()), present)):
        return whole
    if role != "number" and present.str.contains(_LONG_CODE).any():
        return TEXT
    units = present.str.extract(f"({_UNIT})")
    reading = Reading("number", pl.Float64(), tuple(_MARKS), units.first(ignore_nulls=True) or "")  # type: ignore[arg-type]
    with_point, with_comma = (reading._replace(forms=(mark,)) for mark in _MARKS)
    words = _misfits(with_comma, _misfits(with_point, present))
    if role != "number" and 2 * words.cast(pl.Float64, strict=False).null_count() > len(present):
        return TEXT
    if reading.unit and len(words) and re.search(r"\d", words[0]):
        example = present.filter(units == reading.unit)[0]
        return _unclear(f"holds {example!r} and {words[0]!r}, which are not in one unit")
    if len(words):
        way_out = "" if role else f", or name the column in {option('labels')} to read it as text"
        return _unclear(
            f"holds {words[0]!r}, which is not a number; mend or empty that cell{way_out}"
        )
    return reading


def _parse_number(text: pl.Expr, decimal: str, unit: str) -> pl.Expr:
    bare = text
    if unit:
        # A plain number among amounts is an amount, but among percentages it could be either.
        bare = pl.when(text.str.contains("%", literal=True) == (unit == "%")).then(
            text.str.replace(unit, "", literal=True).str.replace_all(
                r"^\s+|\s+$|([-−(])\s+|\s+(\))", "$1$2"
            )
        )
        bare = bare.replace("-", "0")  # The accountants' zero.
    bare = bare.str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-$1$2")
    grouped = rf"[1-9]\d{{0,2}}(?:[{_MARKS[decimal]}{_SPACERS}]\d{{3}})+"
    digits = rf"(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    changes = dict.fromkeys(_MARKS[decimal] + _SPACERS, "") | {decimal: ".", "−": "-"}
    fits = bare.str.contains(rf"^[-+−]?(?:{digits}|(?i:nan|inf|infinity))$")
    number = pl.when(fits).then(bare.str.replace_many(changes).cast(pl.Float64, strict=False))
    return number / 100 if unit == "%" else number


def _has_time(pattern: str) -> bool:
    return any(code in pattern for code in ("%H", "%I", "%T", "%R", "%+", "%s"))


def _parse_date(text: pl.Expr, pattern: str, unit: Literal["us", "ns"]) -> pl.Expr:
    if pattern.endswith(_SPAN):
        text, pattern = text.str.extract(r"^(.+?) [-–] "), pattern.removesuffix(_SPAN)
    if _has_time(pattern):
        date = text.str.to_datetime(pattern, time_unit=unit, strict=False)
    else:
        date = text.str.to_date(pattern, strict=False)
    # %Y would take the "24" of 1/2/24 for a year of the first century.
    return pl.when(date.dt.date() >= pl.date(1000, 1, 1)).then(date)


def _fitting_zone(present: pl.Series) -> str:
    """A zone in which each time has the offset that it shows, if there is one."""
    try:
        times = [datetime.fromisoformat(text.replace(" UTC", "Z")) for text in present.unique()]
    except ValueError:
        return _NO_ZONE

    def fits(zone: str) -> bool:
        place = ZoneInfo(zone)
        return all(time.astimezone(place).utcoffset() == time.utcoffset() for time in times)

    if usual := next(filter(fits, _USUAL_ZONES), None):
        return usual
    return next(filter(fits, sorted(z for z in available_timezones() if "/" in z)), _NO_ZONE)


def _as_date(present: pl.Series, role: Role, date_format: str | None) -> Reading | None:
    """The reading of a column whose first value is a date; None for any other."""
    unit = ""
    if re.search(_OFFSET, present[0]) and "z" not in (date_format or ""):
        unit = _fitting_zone(present)

    precision = pl.Datetime("ns" if present.str.contains(_NANOSECONDS).any() else "us")
    parse = Reading("date", precision, unit=unit)._parse

    def fitting(patterns: Sequence[str], texts: pl.Series) -> tuple[str, ...]:
        usable = [p for p in patterns if _has_time(p) or not unit]
        fits = texts.to_frame().select(
            parse(pl.first(), p).is_not_null().all().alias(p) for p in usable
        )
        return tuple(pattern for pattern in usable if fits[pattern].item())

    first = fitting([date_format, date_format + _SPAN], present[:1]) if date_format else ()
    if not first and re.match(_LOOKS_LIKE_DATE, present[0]):
        # As a label, 1.2.10 is more likely a version than a day, and 2024-01 is plain as it is.
        days = [day for day in _DAYS if role != "label" or day != "%d.%m.%y"]
        times = _TIMES[1:] if ":" in present[0] else _TIMES[:1]
        # Apr-24 is a month, but Apr-01 to Apr-30 are days.
        names, numbers = present.str.head(3), present.str.tail(2)
        has_years = (numbers > "12").all() and numbers.n_unique() <= max(names.n_unique(), 2)
        months = (*_MONTHS, *["%Y-%m"] * (role == "date"), *["%b-%y"] * has_years)
        first = fitting([*(day + time for day in days for time in times), *months], present[:1])
    if not first:
        return None
    dtype = present[:1].to_frame().select(parse(pl.first(), first[0])).dtypes[0]
    if not (forms := fitting(first, present)):
        odd = _misfits(Reading("date", dtype, first[:1], unit), present)[0]
        if role == "label" or "%d" not in first[0]:
            return TEXT
        return _unclear(f"holds {odd!r} among dates such as {present[0]!r}", dtype)
    # Short and long month names are the same reading; day-first and month-first are not.
    if len({form.replace("%B", "%b") for form in forms}) == 1:
        return Reading("date", dtype, forms[:1], unit)
    choices = " or ".join(option("date_format", form) for form in forms)
    problem = f"holds {present[0]!r}, which is an ambiguous date; pass {choices}"
    return Reading("date", dtype, forms, unit, problem)


def starts_with_letter(texts: pl.Series) -> pl.Series:
    """Letters sort after digits, which is a cheaper test than a search."""
    return texts >= "A"
