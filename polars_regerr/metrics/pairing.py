"""What the names of columns show of which ones belong together."""

import re
from collections.abc import Sequence
from math import isclose
from typing import NamedTuple

_ENDS = {
    **dict.fromkeys(["lo", "low", "lower", "lwr", "lb"], "lower"),
    **dict.fromkeys(["hi", "high", "upper", "upr", "ub"], "upper"),
}
_FILLERS = {"bound", "limit"}


class _Name(NamedTuple):
    end: str | None
    words: list[str]
    numbers: list[float]


def matching_uppers(lowers: Sequence[str], uppers: Sequence[str]) -> list[int]:
    """The order in which `uppers` go with `lowers`: by name, else by position."""
    low, high = [list(map(_read, names)) for names in (lowers, uppers)]
    order = list(range(len(uppers)))
    if len(low) == len(high) and not all(map(_match, low, high, strict=True)):
        by_name = [i for name in low for i in order if _match(name, high[i])]
        order = by_name if len(by_name) == len(low) and sorted(by_name) == order else order
    for position in range(max(len(low), len(high))):
        i, j = position % len(low), order[position % len(high)]
        if _clash(low[i], high[j]):
            raise ValueError(
                f"lower {lowers[i]!r} and upper {uppers[j]!r} are not the ends of one interval, "
                "going by their names; pass the matching columns, or .alias() them if they are"
            )
    return order


def refuse_mispaired(targets: Sequence[str], role: str, columns: Sequence[str]) -> None:
    """Raise if a column is named after another target than the one that it is paired with."""
    read = [{*name.words, *name.numbers} for name in map(_read, targets)]
    own = [parts - set.intersection(*read) for parts in read]
    # A number alone may count anything, such as models, so it needs the rest of the name too.
    marks = [o if any(isinstance(p, str) for p in o) else r for o, r in zip(own, read, strict=True)]
    for position, name in enumerate(map(_read, columns)):
        found = [i for i, mark in enumerate(marks) if mark and mark <= {*name.words, *name.numbers}]
        if found and position not in found:
            raise ValueError(
                f"{role} {columns[position]!r} is paired with {targets[position]!r} by its "
                f"position, but is named after {targets[found[0]]!r}; list the columns in the "
                "order of their targets, or .alias() them if this is meant"
            )


def names_an_end(name: str) -> bool:
    """Whether a column's name says that it is a lower or an upper end."""
    return _read(name).end is not None


def _read(name: str) -> _Name:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = [word for word in re.findall(r"[^\W\d_]+", name) if word not in _FILLERS]
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", name)]
    # The last such word names the end: `low_price_hi` is an upper one.
    position = max((i for i, word in enumerate(words) if word in _ENDS), default=None)
    return _Name(None if position is None else _ENDS[words.pop(position)], words, numbers)


def _match(low: _Name, high: _Name) -> bool:
    return low.words == high.words and _same_level(low, high)


def _same_level(low: _Name, high: _Name) -> bool:
    """Whether the numbers are equal, or those of opposite quantiles such as 5 and 95."""
    return len(low.numbers) == len(high.numbers) and all(
        a == b or (a < b and any(isclose(a + b, whole) for whole in (1, 100, 1000)))
        for a, b in zip(low.numbers, high.numbers, strict=True)
    )


def _clash(low: _Name, high: _Name) -> bool:
    if (low.end, high.end) != ("lower", "upper"):
        return (low.end, high.end) == ("upper", "lower")
    other_words = bool(low.words and high.words) and low.words != high.words
    return other_words or (bool(low.numbers and high.numbers) and not _same_level(low, high))
