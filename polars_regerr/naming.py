"""How working columns, groupings and the values of keys are named."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

# Starts the name of every working column, so that none meets a user's.
PRIVATE = "\x1f"
OVERALL = "overall"
# No key or metric may be named like one of these columns of results.
SHARED_COLUMNS = ("grouping", "y_pred", "n", "n_missing")

KeyNames = tuple[str, ...]


class Grouping(NamedTuple):
    """The keys whose values make segments."""

    keys: KeyNames = ()

    @property
    def name(self) -> str:
        """What the `grouping` column holds."""
        return ",".join(self.keys) or OVERALL


def key_text(value: object) -> str:
    """A key as people write it: a time on its own clock, and midnight as a date."""
    if isinstance(value, datetime):
        return value.replace(tzinfo=None).isoformat(" ").removesuffix(" 00:00:00")
    return "(null)" if value is None else str(value)


def key_in_words(names: Iterable[str], values: Sequence[object]) -> str:
    """Such as ``sku='a', day=2024-01-31``."""
    shown = (repr(value) if isinstance(value, str) else str(value) for value in values)
    return ", ".join(f"{name}={value}" for name, value in zip(names, shown, strict=True))
