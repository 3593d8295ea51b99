"""What every analysis gives: a table with its notes, which prints and makes a page."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

import polars as pl

from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import ZERO_ACTUALS
from polars_regerr.io.origins import made_from
from polars_regerr.io.write import replacing
from polars_regerr.naming import PRIVATE
from polars_regerr.render.charts import COLOURS
from polars_regerr.render.page import MOST_DRAWN_SEGMENTS, Page, Section, as_html, segments_section
from polars_regerr.render.tables import (
    MOST_SEGMENTS,
    Field,
    Row,
    Table,
    across_groupings,
    grouping_table,
    number,
    p_text,
    percent,
)
from polars_regerr.render.text import as_notebook_html, as_text

MEANINGLESS = f"{PRIVATE}meaningless"

_STYLES = {
    **dict.fromkeys(["p_value", "p_adjusted"], p_text),
    **dict.fromkeys(["row_share", "error_share", "skill", "win_rate"], percent),
}
_IN_UNITS_OF_THE_METRIC = ("value", "difference", "rest", "excess", "usual", "skill")


class Answer(ABC):
    """The members that `Report` and `Result` share."""

    notes: list[str]
    lasting_rows: ClassVar[pl.Expr] = pl.lit(True)
    """The rows that fail a gate if it cannot be judged on them."""

    def __init__(self, table: pl.DataFrame, estimates: Estimates, fields: Iterable[Field]) -> None:
        """`table` may end with the column of `Estimates.zero_actuals`."""
        self.question, self.origin = estimates.question, estimates.evidence.source.origin
        self.assumption = self.question.sampling.assumption if self.question.level else None
        self.table = made_from(table.drop(ZERO_ACTUALS, strict=False), self.origin)
        self.models = estimates.grid.models
        self.fields = {field.name: field for field in fields}
        has_zeros = table[ZERO_ACTUALS] > 0 if ZERO_ACTUALS in table.columns else pl.lit(False)
        why = pl.when(has_zeros).then(pl.lit("zero actuals")).alias(MEANINGLESS)
        self.shown = self.table.with_columns(why)
        """The table, with the text that stands in for a meaningless MAPE."""

    def tables(self, most: int = MOST_SEGMENTS) -> list[Table]:
        """What is printed above the notes."""
        fields = list(self.fields.values())
        return [grouping_table(self.shown, each, fields, most) for each in self.question.groupings]

    def listing(self, rows: pl.DataFrame, names: Iterable[str]) -> Table:
        """Some columns of some of the table's rows, after what says which rows they are."""
        fields = [self.fields.get(name, Field(name)) for name in names]
        return across_groupings(rows, self.question.groupings, fields)

    @abstractmethod
    def page(self) -> Page:
        """What its page says."""

    def write_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write one self-contained page that works offline. Needs the `html` extra.

        Only a report reads its rows again, and it refuses them if they have changed.
        """
        page = self.page()
        html = as_html(page._replace(title=title or page.title), self.notes)
        with replacing(path, self.origin) as draft:
            draft.write(html.encode())

    def __repr__(self) -> str:
        return as_text(self.tables(), self.notes)

    __str__ = __repr__

    def _repr_html_(self, **_: Any) -> str:
        return as_notebook_html(self.tables(), self.notes)


class Result(Answer, pl.DataFrame):
    """What `compare`, `leaderboard`, `find_segments` and `drift` give.

    It is a DataFrame that also has the `table`, `notes` and `write_html` of a `Report`. What is
    derived from it is a plain one.

    Examples
    --------
    >>> rows = {"y": [1, 2, None], "a": [1, 2, 3], "b": [2, 4, 6]}
    >>> rg.compare(rows, "y", "a", baseline="b").notes[1]
    'Rows left out for a missing value: a 1 of 3.'
    """

    heading: str
    estimated: ClassVar[str] = "value"
    """The column whose interval `low` and `high` are."""

    def __new__(cls, *parts: Any, **options: Any) -> Any:
        # Polars makes what it derives from a frame through that frame's class.
        is_ours = any(isinstance(part, Estimates) for part in parts)
        return super().__new__(cls) if is_ours else pl.DataFrame(*parts, **options)

    def __init__(
        self,
        table: pl.DataFrame,
        estimates: Estimates,
        notes: list[str],
        baseline: str | None = None,
    ) -> None:
        hidden = ("low", "high", "assumption", ZERO_ACTUALS)
        values = table[:, table.columns.index("y_pred") + 1 if "y_pred" in table.columns else 1 :]
        names = [c.name for c in values if c.name not in hidden and (c.name != "note" or c.count())]
        Answer.__init__(self, table, estimates, (self._field(name) for name in names))
        pl.DataFrame.__init__(self, self.table)
        self.notes, self.baseline, (self.metric,) = notes, baseline, self.question.metrics
        self.target = estimates.evidence.target
        self.caption = estimates.evidence.caption(estimates.extent)

    @abstractmethod
    def verdict(self) -> list[str]:
        """The sentences with which its page opens."""

    def sections(self) -> list[Section]:
        """What its page shows below the verdict."""
        return [Section(table.title, table=table) for table in self.tables(MOST_DRAWN_SEGMENTS)]

    def page(self) -> Page:
        return Page(f"{self.heading}: {self.target}", self.caption, self.verdict(), self.sections())

    def __reduce__(self) -> tuple[Any, ...]:
        return pl.DataFrame, (self.get_columns(),)

    def _field(self, name: str) -> Field:
        ends = ("low", "high") if name == self.estimated else ()
        instead = MEANINGLESS if name in _IN_UNITS_OF_THE_METRIC else ""
        return Field(name, _STYLES.get(name, number), ends, instead)


class ResultBySegment(Result):
    """A result with a row for each segment and model, whose page has a chart of each grouping."""

    def sections(self) -> list[Section]:
        (overall, *others), field = self.tables(MOST_DRAWN_SEGMENTS), self.fields[self.estimated]
        models = self.table["y_pred"].unique(maintain_order=True).to_list()[: len(COLOURS)]
        charts = (
            segments_section(table.title, self.shown, grouping, field, models, table)
            for grouping, table in zip(self.question.groupings[1:], others, strict=True)
        )
        return [Section(overall.title, table=overall), *charts]


def states_value(row: Row, field: Field, metric: str) -> str:
    """One model's overall value, in a sentence."""
    if row.get(field.instead):
        return f"Zero actuals make the {metric} of {row['y_pred']} meaningless."
    return f"The {metric} of {row['y_pred']} is {field.cell(row)}, on {row['n']:,} rows."
