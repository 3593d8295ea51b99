"""A DataFrame that knows what it shows, so that it can be printed and written as a page."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from polars_regerr.evaluate.estimates import Estimates
from polars_regerr.evaluate.measures import (
    CROSSED,
    N_MISSING,
    ZERO_ACTUALS,
    N,
    divides_by_zero,
)
from polars_regerr.io.write import replacing
from polars_regerr.metrics.catalogue import options_of
from polars_regerr.naming import Grouping
from polars_regerr.request.read import Request
from polars_regerr.spelling import metric_option, option

Kind = Literal["compare", "leaderboard", "find", "drift"]

# More than these are machines' codes, in which case often matters.
_MOST_TYPED_LABELS = 10_000


class About(NamedTuple):
    """What a table doesn't say of itself."""

    kind: Kind
    request: Request
    groupings: Sequence[Grouping]
    notes: Sequence[str]
    subject: Any = None
    """The baseline or, for drift, the period that was judged."""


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
        self.origin = about.request.origin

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

    def _extent(self) -> Any:
        from polars_regerr.analyses.diagnostics import extent_of

        return extent_of(self.about.request)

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


def notes_on_rows(estimates: Estimates, models: Sequence[str] | None = None) -> list[str]:
    """What was left out, and where MAPE means nothing. The first grouping must be overall."""
    request, metrics = estimates.request, estimates.request.metrics
    has_zeros = any(map(divides_by_zero, metrics.values()))

    def columns_of(model: str) -> dict[str, pl.Series]:
        counts = (N, N_MISSING, *[ZERO_ACTUALS] * has_zeros)
        columns = {name: estimates.value((model, name)) for name in counts}
        for name in metrics:
            columns[f"rows {name}"] = pl.Series(estimates.used((model, name), of_rows=True))
            if estimates.units:
                all_units = estimates.units.segments.counts
                columns[f"units {name}"] = pl.Series(all_units - estimates.used((model, name)))
                columns["units"] = pl.Series(all_units)
        return columns

    overall = estimates.table(columns_of, models, overall_only=True).rows(named=True)
    notes = list(request.notes)
    if any(row[N_MISSING] for row in overall):
        counts = {
            row["y_pred"]: f"{row[N_MISSING]:,} of {row[N] + row[N_MISSING]:,}" for row in overall
        }
        notes.append(f"Rows left out for a missing value: {_by_model(counts)}.")
    if request.is_stacked and len({row[N] + row[N_MISSING] for row in overall}) > 1:
        notes.append(
            "The models differ in their rows, so their values may not compare; pair the rows "
            f"with {option('on')}."
        )
    for name in metrics:
        more = {row["y_pred"]: row[N] - row[f"rows {name}"] for row in overall}
        if more := {model: f"{count:,.0f}" for model, count in more.items() if count > 0}:
            why = (
                "whose actual is 0"
                if options_of(metrics[name]).get("zeros")
                else "that lack a column it reads"
            )
            notes.append(f"{name} leaves out more rows, {why}: {_by_model(more)}.")
        if lacking := {
            row["y_pred"]: f"{row[f'units {name}']:,.0f} of {row['units']:,}"
            for row in overall
            if row.get(f"units {name}")
        }:
            notes.append(f"Units left out of {name} for lack of a value: {_by_model(lacking)}.")
    if estimates.units:
        count = max(row["units"] for row in overall)
        notes.append(f"Metrics are averaged over {count:,} units of {', '.join(request.per)}.")
    if has_zeros and (zeros := max(row[ZERO_ACTUALS] for row in overall)):
        skip = metric_option("mape", 'zeros="skip"', "zeros=skip")
        notes.append(
            f"MAPE is meaningless here: the actual value is zero in {zeros:,} "
            f"row{'s' * (zeros > 1)}. Use WAPE, or leave them out with {skip}."
        )
    return [*notes, *notes_on_values(estimates, models)]


def notes_on_values(estimates: Estimates, models: Sequence[str] | None = None) -> list[str]:
    """What is odd about the values and the labels: NaN, crossed quantiles and near twins."""
    request, notes = estimates.request, []
    measured = list(request.models if models is None else models)

    def crossed_rows(model: str) -> dict[str, pl.Series]:
        counts = estimates.used((model, CROSSED)) if (model, CROSSED) in estimates.slots else [0.0]
        return {CROSSED: pl.Series(counts).extend_constant(0, estimates.size - len(counts))}

    if any((model, CROSSED) in estimates.slots for model in measured):
        table = estimates.table(crossed_rows, models).filter(grouping=request.groupings[0].name)
        counted = table.group_by("y_pred", maintain_order=True).agg(pl.col(CROSSED).sum())
        if crossed := {model: f"{count:,.0f}" for model, count in counted.rows() if count}:
            notes.append(
                f"Rows whose quantiles or bounds cross, and are scored as they stand: "
                f"{_by_model(crossed)}."
            )
    if undefined := [
        name
        for name in request.metrics
        if any(
            estimates.value(c).cast(pl.Float64).is_nan().any()
            for c in estimates.slots
            if c[1] == name
        )
    ]:
        notes.append(
            f"Some values of {', '.join(undefined)} are NaN. One row that is NaN, infinite or "
            "outside a metric's domain is enough for that; to leave it out, make its value null."
        )
    return [*notes, *_notes_on_spellings(estimates.labels.drop("grouping"))]


def _notes_on_spellings(keys: pl.DataFrame) -> Iterator[str]:
    """Labels such as EWR and ewr, which only their owner can tell to be the same."""
    for key in keys.select(pl.selectors.string()):
        if len(labels := key.unique()) <= _MOST_TYPED_LABELS:
            plain = labels.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(". ")
            alike = pl.DataFrame({"plain": plain, "label": labels}).filter(plain.is_duplicated())
            if examples := alike.sort("plain", "label")["label"].head(2).to_list():
                yield (
                    f"Some labels of {key.name} differ only in how they are written, as "
                    f"{examples[0]!r} and {examples[1]!r} do. Each is a segment of its own."
                )


def _by_model(texts: dict[str, str]) -> str:
    """Each model's text, with the models that share one named together."""
    models: dict[str, list[str]] = {}
    for model, text in texts.items():
        models.setdefault(text, []).append(model)
    return "; ".join(f"{', '.join(names)} {text}" for text, names in models.items())


def zeros_column(estimates: Estimates, model: str) -> dict[str, pl.Series]:
    """The count of zero actuals as a column, if a metric divides by them."""
    has_zeros = any(map(divides_by_zero, estimates.request.metrics.values()))
    return {ZERO_ACTUALS: estimates.value((model, ZERO_ACTUALS))} if has_zeros else {}
