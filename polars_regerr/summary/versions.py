"""All that is known of older versions of the format."""

import os
import re
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import polars as pl

from polars_regerr.io.errors import require_columns
from polars_regerr.summary.settings import Settings, Stored, cut_differently

FORMAT_VERSION = 2


def upgraded_settings(stored: dict[str, Any], file: Path) -> Settings:
    """A file's settings as the current version has them."""
    if (version := stored.pop("version", None)) not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has summary format version {version}, and this release reads up to "
            f"version {FORMAT_VERSION}; upgrade to a newer polars-regerr"
        )
    if version == 1:
        # It has no mark of its own, so its name and content stand for one.
        mark = sha256(os.fsencode(file.resolve().name) + file.read_bytes())
        stored |= {"recipes": {}, "parts": [mark.hexdigest()[:16]], "forecasts": {}}
        stored |= {"rows": "own", "per": [], "sum_to": []}
    if missing := Settings.__annotations__.keys() - stored.keys():
        raise ValueError(f"its settings lack {sorted(missing)}")
    return cast(Settings, stored)


def upgraded_table(stored: Stored) -> pl.DataFrame:
    """Version 1 has no count of actuals, for which that of the complete rows stands."""
    table, models = stored.table, stored.settings["y_pred"]
    counts = {f"{model}/n.actuals/count_1": f"{model}/n/count_1" for model in models}
    require_columns(counts.values(), names := table.columns)
    return table.hstack([table[old].alias(new) for new, old in counts.items() if new not in names])


def require_same_bins(parts: Sequence[Stored]) -> None:
    """Of bins in a version 1 file, only the labels show where they were cut."""
    settings = parts[0].settings
    for key, text in settings["expressions"].items():
        is_binned = key in settings["by"] and re.search(r"\.(q?cut|bin_\w+)\(", text)
        is_unsure = is_binned and any(key not in part.settings["recipes"] for part in parts)
        if is_unsure and len({_bins(part.table[key]) for part in parts}) > 1:
            raise cut_differently(key)


def _bins(key: pl.Series) -> frozenset[object]:
    return frozenset(key.dtype.categories if isinstance(key.dtype, pl.Enum) else key.drop_nulls())
