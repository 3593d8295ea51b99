"""A DataFrame that knows what it shows, so that it can be printed and written as a page."""

import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import ZERO_ACTUALS
from polars_regerr.evaluate.question import Question
from polars_regerr.io.write import replacing
from polars_regerr.naming import Grouping

Kind = Literal["compare", "leaderboard", "find", "drift"]


class About(NamedTuple):
    """What a table doesn't say of itself."""

    kind: Kind
    estimates: Estimates
    notes: Sequence[str]
    subject: Any = None
    """The baseline or, for drift, the period that was judged."""
    asked: Question | None = None

    @property
    def question(self) -> Question:
        return self.asked or self.estimates.question

    @property
    def groupings(self) -> Sequence[Grouping]:
        return [] if self.kind == "find" else self.question.groupings


class Result(pl.DataFrame):
    """What `compare`, `leaderboard`, `find_segments` and `drift` give.

    It is a DataFrame with `notes` and `write_html`. What is derived from it is a plain one.

    Examples
    --------
    >>> rows = {"y": [1, 2, None], "a": [1, 2, 3], "b": [2, 4, 6]}
    >>> rg.compare(rows, "y", "a", baseline="b").notes[1]
    'Rows left out for a missing value: a 1 of 3.'
    """

    about: About

    def __init__(self, table: pl.DataFrame, about: About) -> None:
        super().__init__(table.drop(ZERO_ACTUALS, strict=False))
        self.about = about
        shown = ("value", "difference", "rest", "excess", "usual", "skill")
        has_zeros = ZERO_ACTUALS in table.columns
        self._meaningless = {name: table[ZERO_ACTUALS] > 0 for name in shown if has_zeros}
        self.origin = about.estimates.evidence.source.origin

    @property
    def notes(self) -> list[str]:
        """What a reader must know of the figures."""
        return list(self.about.notes)

    def write_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one self-contained page that works offline. Needs the `html` extra."""
        write_page(self, path, title)

    def _repr_html_(self, **_: Any) -> str:
        from polars_regerr.render.notebook import as_html

        return as_html(self)

    @classmethod
    def _from_pydf(cls, py_df: Any) -> Any:
        return pl.DataFrame._from_pydf(py_df)

    def __reduce__(self) -> tuple[Any, ...]:
        return pl.DataFrame, (self.get_columns(),)


def write_page(result: Any, path: str | os.PathLike[str], title: str | None) -> None:
    """Write the page of a report or result."""
    from polars_regerr.render.page import as_page

    page = as_page(result, title)
    with replacing(path, result.origin) as draft:
        draft.write(page.encode())
