"""What a reader must know of some estimates."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from polars_regerr.evaluate.estimates import Estimates, nullable
from polars_regerr.evaluate.measures import BASICS, CROSSED, N_MISSING, ZERO_ACTUALS, N
from polars_regerr.metrics.metric import Metric
from polars_regerr.spelling import metric_option, option

# More than these are machines' codes, in which case often matters.
_MOST_TYPED_LABELS = 10_000


def notes_on_rows(estimates: Estimates, models: Sequence[str] | None = None) -> list[str]:
    """What was left out, and where MAPE means nothing. The first grouping must be overall."""
    question, evidence = estimates.question, estimates.evidence
    table = estimates.grid.table(partial(_counts, estimates), models, overall_only=True)
    overall = {row["y_pred"]: row for row in table.rows(named=True)}
    sizes = {model: row[N] + row[N_MISSING] for model, row in overall.items()}
    notes = list(evidence.source.notes)
    if table[N_MISSING].sum():
        counts = {m: f"{row[N_MISSING]:,} of {sizes[m]:,}" for m, row in overall.items()}
        notes.append(f"Rows left out for a missing value: {_by_model(counts)}.")
    if evidence.model_key and len(set(sizes.values())) > 1:
        notes.append(
            "The models differ in their rows, so their values may not compare; pair the rows "
            f"with {option('on')}."
        )
    for name, metric in question.metrics.items():
        notes += _notes_on_metric(name, metric, overall)
    if estimates.units:
        count = max(row["units"] for row in overall.values())
        notes.append(f"Metrics are averaged over {count:,} units of {', '.join(question.per)}.")
    if zeros := max(row.get(ZERO_ACTUALS, 0) for row in overall.values()):
        skip = metric_option("mape", 'zeros="skip"', "zeros=skip")
        notes.append(
            f"MAPE is meaningless here: the actual value is zero in {zeros:,} "
            f"row{'s' * (zeros > 1)}. Use WAPE, or leave them out with {skip}."
        )
    return [*notes, *notes_on_values(estimates, models)]


def notes_on_values(estimates: Estimates, models: Sequence[str] | None = None) -> Iterator[str]:
    """What is odd about the values and the labels: crossed quantiles, NaN and near twins."""
    if crossed := _crossed_rows(estimates, models):
        yield f"Rows whose quantiles or bounds cross, and are scored as they stand: {crossed}."
    metrics = (slot for slot in estimates.traits if slot[1] not in BASICS)
    if nan := [s[1] for s in metrics if estimates.value(s).cast(pl.Float64).is_nan().any()]:
        yield (
            f"Some values of {', '.join(dict.fromkeys(nan))} are NaN. One row that is NaN, "
            "infinite or outside a metric's domain is enough for that; to leave it out, make its "
            "value null."
        )
    yield from _notes_on_spellings(estimates.grid.labels.drop("grouping"))


def _counts(estimates: Estimates, model: str) -> dict[str, pl.Series]:
    """A model's counts, with the rows that each metric used and the units that it lacked."""
    columns = {name: estimates.value((model, name)) for name in (N, N_MISSING)}
    for name in estimates.question.metrics:
        columns[f"rows {name}"] = pl.Series(estimates.rows.used((model, name)))
        if units := estimates.units:
            columns["units"] = pl.Series(units.segments.counts)
            columns[f"units {name}"] = columns["units"] - pl.Series(units.means.used((model, name)))
    return columns | estimates.zero_actuals(model)


def _notes_on_metric(name: str, metric: Metric, overall: Mapping[str, Any]) -> Iterator[str]:
    lacking = {model: row[N] - row[f"rows {name}"] for model, row in overall.items()}
    if rows := {model: f"{count:,.0f}" for model, count in lacking.items() if count > 0}:
        why = "whose actual is 0" if metric.options.get("zeros") else "that lack a column it reads"
        yield f"{name} leaves out more rows, {why}: {_by_model(rows)}."
    if units := {
        model: f"{row[f'units {name}']:,.0f} of {row['units']:,}"
        for model, row in overall.items()
        if row.get(f"units {name}")
    }:
        yield f"Units left out of {name} for lack of a value: {_by_model(units)}."


def _crossed_rows(estimates: Estimates, models: Sequence[str] | None) -> str:
    if not any(name == CROSSED for _, name in estimates.traits):
        return ""
    table = estimates.grid.table(
        lambda model: {CROSSED: nullable(estimates.rows.used((model, CROSSED)))}, models
    ).filter(grouping=estimates.question.groupings[0].name)
    counted = table.group_by("y_pred", maintain_order=True).agg(pl.col(CROSSED).sum())
    return _by_model({model: f"{count:,.0f}" for model, count in counted.rows() if count})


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
