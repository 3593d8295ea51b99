"""Compare the keys of two sources exactly, however each of them stores and spells them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from polars_regerr.io.errors import require_columns
from polars_regerr.io.kinds import TEXT_TYPES, TIME_TYPES
from polars_regerr.io.scan import open_source
from polars_regerr.io.source import ColumnUses, Source
from polars_regerr.io.text.values import TEXT, normalized, reading_of
from polars_regerr.naming import PRIVATE, key_in_words
from polars_regerr.request.clocks import first_instant
from polars_regerr.spelling import option

Side = tuple[pl.LazyFrame, str]
"""Some rows, and the name of their key."""

_BEYOND_INT64 = (pl.UInt64, pl.Int128, pl.UInt128)
_LOOSE = f"{PRIVATE}loose "


def open_side(source: Any, uses: ColumnUses, required: Sequence[str], what: str) -> Source:
    """Open one side of a join, and say which one lacks a column."""
    opened = open_source(source, uses)
    require_columns(required, opened.frame.collect_schema(), where=f" in the {what}")
    return opened


def comparable(*sides: Side) -> list[pl.Expr]:
    """The key of each side, in one type in which equal keys are equal and no others are."""
    dtypes = _dtypes(sides)
    keys = [pl.col(name) for _, name in sides]
    if all(dtype in TEXT_TYPES for dtype in dtypes):
        texts = [key.cast(pl.String) for key in keys]
        untidy = (f.select((_tidy(t) != t).any()) for (f, _), t in zip(sides, texts, strict=True))
        is_tidy = not any(each.item() for each in pl.collect_all(untidy))
        return texts if is_tidy else _respelled(sides, _tidy)
    if len(set(dtypes)) == 1:
        return keys
    if pl.Null in dtypes:
        return [key.cast(pl.String) for key in keys]
    if any(dtype in TIME_TYPES for dtype in dtypes):
        return _as_times(sides)
    if all(dtype.is_integer() for dtype in dtypes) and not any(d in _BEYOND_INT64 for d in dtypes):
        return [key.cast(pl.Int64) for key in keys]
    if all(dtype in TEXT_TYPES or dtype.is_numeric() for dtype in dtypes):
        _refuse_rounded_ids(sides)
        return _respelled(sides, lambda text: _plain_number(_tidy(text)))
    if any(dtype in TEXT_TYPES for dtype in dtypes) and not any(d.is_nested() for d in dtypes):
        # Files spell a flag as true or TRUE, and a time of day with or without its fraction.
        return _respelled(sides, lambda t: _tidy(t).str.to_lowercase().str.replace(r"\.0+$", ""))
    raise _mismatch(sides)


def comparable_times(*sides: Side) -> list[pl.Expr]:
    """The same for times and numbers of periods, which must keep their order."""
    dtypes = _dtypes(sides)
    if len(set(dtypes)) == 1:
        return [pl.col(name) for _, name in sides]
    if any(dtype.is_numeric() for dtype in dtypes) and not any(d in TIME_TYPES for d in dtypes):
        dtype = pl.Float64 if any(dtype.is_float() for dtype in dtypes) else pl.Int64
        return [pl.col(name).cast(dtype) for _, name in sides]
    return comparable(*sides)


def refuse_near_misses(
    unmatched: pl.LazyFrame, others: pl.LazyFrame, names: Mapping[str, str], what: str
) -> None:
    """Raise if a key without a match is one of the `others` but for its case or zeros.

    `names` gives, for each column of comparable keys, what the user calls it.
    """
    texts = [key for key in names if others.collect_schema()[key] in TEXT_TYPES]
    if not texts:
        return

    def with_loose_key(rows: pl.LazyFrame) -> pl.DataFrame:
        keys = rows.select(list(names)).drop_nulls()
        loose = pl.struct(_loosely(key) if key in texts else key for key in names)
        return keys.with_columns(loose.hash().alias(_LOOSE)).collect()

    ours, theirs = with_loose_key(unmatched), with_loose_key(others)
    near = ours.join(theirs, on=_LOOSE, suffix=_LOOSE).sort(list(names)).head(1)
    # Where the other side has both spellings too, as machines' codes do, they do differ.
    if near.height and not theirs[_LOOSE].is_duplicated().any():
        key, other = (
            key_in_words(names.values(), near.select(k + suffix for k in names).row(0))
            for suffix in ("", _LOOSE)
        )
        raise ValueError(
            f"{key} is not in the {what}, but {other} is; if they are the same, spell them alike, "
            "and if not, rename one"
        )


def _dtypes(sides: Sequence[Side]) -> list[pl.DataType]:
    return [frame.collect_schema()[name] for frame, name in sides]


def _mismatch(sides: Sequence[Side]) -> ValueError:
    dtypes = _dtypes(sides)
    stored = " and ".join(f"{name!r} ({d})" for (_, name), d in zip(sides, dtypes, strict=True))
    of_text = f" or, for dates in a text file, pass {option('date_format')}" * (pl.Date in dtypes)
    return ValueError(f"cannot match {stored}; cast one to the other's type{of_text}")


def _respelled(sides: Sequence[Side], respell: Callable[[pl.Expr], pl.Expr]) -> list[pl.Expr]:
    """The keys as text in one spelling, but for those that it would make the same in one side."""
    texts = [_as_text(pl.col(n), d) for (_, n), d in zip(sides, _dtypes(sides), strict=True)]
    old, new = pl.col("old"), pl.col("new")
    # Whole numbers have one spelling, and may be many.
    spellings = pl.collect_all(
        (frame.clear() if dtype.is_integer() else frame)
        .select(old=text)
        .unique()
        .with_columns(new=respell(old))
        for (frame, _), text, dtype in zip(sides, texts, _dtypes(sides), strict=True)
    )
    clashing = pl.concat(each.filter(new.is_duplicated()) for each in spellings)["new"].implode()
    changes = (each.filter(old != new, ~new.is_in(clashing)) for each in spellings)
    return [
        text.replace(*changed) if changed.height else text
        for text, changed in zip(texts, changes, strict=True)
    ]


def _refuse_rounded_ids(sides: Sequence[Side]) -> None:
    """Raise if one side's whole numbers are too long for the floats that the other has for them."""
    for floats, others in (sides, sides[::-1]):
        dtype, other = _dtypes([floats, others])
        if dtype.is_float() and not other.is_float():
            text = pl.col(others[1]).cast(pl.String).str.extract(r"^\s*(-?\d+)(?:\.0*)?\s*$")
            ids = others[0].select(id=text.cast(pl.Int128, strict=False))
            ids = ids.with_columns(rounded=pl.col("id").cast(dtype))
            lost = ids.filter(pl.col("rounded").cast(pl.Int128, strict=False) != pl.col("id"))
            met = lost.join(floats[0].select(rounded=floats[1]), on="rounded", how="semi")
            if (example := met.head(1).collect()).height:
                raise ValueError(
                    f"{floats[1]!r} is {dtype} on one side, which cannot hold keys as long as "
                    f"{example['id'][0]}; store it as an integer or as text"
                )


def _as_text(key: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return _float_as_text(key.cast(pl.Float64))
    return key.dt.to_string() if dtype in (pl.Duration, pl.Time) else key.cast(pl.String)


def _tidy(text: pl.Expr) -> pl.Expr:
    """Text as it comes out of a text file."""
    return TEXT.convert(text.str.strip_chars())


def _float_as_text(number: pl.Expr) -> pl.Expr:
    """All digits of a whole number, and else the fewest that tell it from its neighbours."""
    narrow = number.cast(pl.Float32, strict=False)
    # A Float32 that was widened still stands for the decimal that it was made from.
    shortest = pl.when(narrow == number).then(narrow.cast(pl.String).cast(pl.Float64))
    whole = pl.when(number == number.floor()).then(number.cast(pl.Int128, strict=False))
    return pl.coalesce(whole.cast(pl.String), shortest.fill_null(number).cast(pl.String))


def _plain_number(text: pl.Expr) -> pl.Expr:
    """One spelling for 7, 007, 7.0 and 7e0. Any other text stays as it is."""
    short = text.str.replace(r"^\+?(-?)0*(\d+)(?:\.0*|(\.\d*?)0*)?$", "${1}${2}${3}")
    digits = short.str.replace(r"[eE].*", "").str.replace(r"^[-0.]*", "").str.count_matches(r"\d")
    is_float = short.str.contains(r"^-?\d*(\.\d+|(\.\d+)?[eE][-+]\d+)$") & (digits <= 17)
    number = pl.when(is_float).then(_float_as_text(short.cast(pl.Float64, strict=False)))
    return pl.coalesce(number, short.replace("-0", "0"))


def _loosely(key: str) -> pl.Expr:
    """A key without what spreadsheets and typists change: its case, zeros and final stop."""
    text = normalized(pl.col(key).cast(pl.String), "NFKC").str.to_lowercase()
    decimals = text.str.contains(".", literal=True)
    text = pl.when(decimals).then(text.str.strip_chars_end("0")).otherwise(text)
    return text.str.strip_chars_end(". ").str.strip_chars_start("0 ")


def _as_times(sides: Sequence[Side]) -> list[pl.Expr]:
    """Dates and times, and text that holds them, as instants on one clock."""
    keys, dtypes = [pl.col(name) for _, name in sides], _dtypes(sides)
    for i, (frame, _) in enumerate(sides):
        if dtypes[i] in TEXT_TYPES:
            text = keys[i].cast(pl.String).str.strip_chars()
            distinct = frame.select(text.unique()).collect().to_series()
            reading = reading_of(distinct, "date", None, quoted=True)
            if reading.kind == "date" and not reading.problem:
                keys[i], dtypes[i] = reading.convert(text), reading.dtype
            elif pl.Date in dtypes:
                return _respelled(sides, _tidy)
    times = [dtype for dtype in dtypes if isinstance(dtype, pl.Datetime)]
    zones = [dtype.time_zone for dtype in times]
    # A time without a zone may be local or UTC, which only its owner knows.
    if not all(dtype in TIME_TYPES for dtype in dtypes) or (any(zones) and not all(zones)):
        raise _mismatch(sides)
    if not times:
        return keys
    unit = max((dtype.time_unit for dtype in times), key=["ms", "us", "ns"].index)
    midnights = (key.cast(pl.Datetime(unit), strict=False) for key in keys)
    return [
        first_instant(midnight, zones[0])
        if dtype == pl.Date and zones[0]
        else key.cast(pl.Datetime(unit, zones[0]), strict=False)
        for key, midnight, dtype in zip(keys, midnights, dtypes, strict=True)
    ]
