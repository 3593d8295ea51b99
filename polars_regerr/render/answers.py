"""The sentences with which a page opens."""

from typing import TYPE_CHECKING

import polars as pl

from polars_regerr.render.tables import (
    Row,
    cell,
    frame_of,
    full_label,
    is_meaningless,
    number,
    p_text,
)

if TYPE_CHECKING:
    from polars_regerr.analyses.report import Report
    from polars_regerr.analyses.result import Result


def who_leads(ranking: "Result") -> list[str]:
    """Which model leads overall, by how much, and whether that is more than noise."""
    request, (name,) = ranking.about.question, ranking.about.question.metrics
    first, *others = frame_of(ranking).filter(grouping="overall").rows(named=True)
    if is_meaningless(first, "value"):
        return [f"No model can be named the best: zero actuals make {name} meaningless."]
    if first["rank"] is None:
        return [f"No model can be named the best: {first['note'] or f'their {name} is NaN'}."]
    if not others or others[0]["rank"] is None:
        return [_states(first, "value", name)]
    second = others[0]
    gap = abs(first["value"] - second["value"])
    share = f" ({gap / abs(second['value']):.1%})" if second["value"] else ""
    figures = (
        f"{name} {number(first['value'])} against {number(second['value'])} for {second['y_pred']}"
    )
    basis = f"p {_equals(second['p_adjusted'])}, assuming {request.sampling.assumption}"
    tied = [row["y_pred"] for row in others if row["tied_with_best"]]
    if tied:
        noise = "within" if second["tied_with_best"] else "more than"
        return [
            f"No clear winner: {first['y_pred']} cannot be told from {_listed(tied)}.",
            f"{first['y_pred']} has {figures}. The gap of {number(gap)}{share} is {noise} noise "
            f"({basis}).",
        ]
    if untested := [row for row in others if row["tied_with_best"] is None and row["rank"]]:
        return [
            f"{first['y_pred']} is ahead, but whether that is more than noise is unknown.",
            f"{first['y_pred']} has {figures}. There is no test: {untested[0]['note']}.",
        ]
    return [
        f"{first['y_pred']} leads, by more than noise.",
        f"{first['y_pred']} has {figures}, a gap of {number(gap)}{share}; {basis}.",
    ]


def without_ranking(report: "Report", name: str) -> list[str]:
    """The opening of a report whose models cannot be ranked."""
    overall = frame_of(report).filter(grouping="overall").rows(named=True)
    if len(overall) == 1:
        return [_states(overall[0], name, name)]
    why = (
        report._estimates.evidence.why_unpaired
        or "None of these metrics says which values are good."
    )
    return [f"No winner is named among these {len(overall)} models.", why]


def where_it_is_bad(report: "Report", worst: pl.DataFrame) -> list[str]:
    """The costliest segment, if there is one."""
    return [
        f"The costliest segment for {row['y_pred']} is "
        f"{full_label(row, report._question.groupings)}, "
        f"with {row['row_share']:.0%} of the rows and {row['error_share']:.0%} of the error."
        for row in worst.drop_nulls(["row_share", "error_share"])
        .filter(pl.col("loss").is_finite())
        .head(1)
        .rows(named=True)
    ]


def against_baseline(result: "Result") -> list[str]:
    """How each model stands to the baseline overall."""
    request, baseline = result.about.question, result.about.subject
    (name,), sentences = request.metrics, []
    for row in frame_of(result).filter(grouping="overall").head(3).rows(named=True):
        model, p = row["y_pred"], row["p_adjusted"]
        if p is None or is_meaningless(row, "difference"):
            sentences.append(
                f"{model} cannot be tested against {baseline}: {row['note'] or 'zero actuals'}."
            )
            continue
        way = f"{number(abs(row['difference']))} {'higher' if row['difference'] > 0 else 'lower'}"
        noise = "more than" if p < 1 - (request.level or 0) else "within"
        sentences.append(
            f"The {name} of {model} is {way} than that of {baseline}, which is {noise} noise (p "
            f"{_equals(p)})."
        )
    return [*sentences, f"This assumes {request.sampling.assumption}."]


def what_was_found(result: "Result") -> list[str]:
    """The strongest segment."""
    request, baseline = result.about.question, result.about.subject
    (name,), model = request.metrics, next(iter(result.about.estimates.evidence.models))
    than = f"than {baseline} by more than it is elsewhere" if baseline else "than elsewhere"
    if result.is_empty():
        return [f"No segment was found in which {model} is worse {than}, beyond noise."]
    row = frame_of(result).row(0, named=True)
    measure = f"{name} less that of {baseline}" if baseline else name
    return [
        f"{model} is worse {than} in {len(result)} segment{'s' * (len(result) > 1)}.",
        f"The clearest is {row['segment']}: {measure} is {cell(row, 'value')} on its "
        f"{row['n']:,} rows, against {cell(row, 'rest')} on the rest.",
    ]


def what_changed(result: "Result") -> list[str]:
    """The most surprising change, and what could not be judged."""
    (name,), at = result.about.question.metrics, result.about.subject.at
    changed = frame_of(result).filter(pl.col("status").is_in(["worse", "better", "changed"]))
    sentences = [f"At {at}, no segment's {name} has changed by more than chance explains."]
    if outside := (~result["value"].is_between(result["low"], result["high"])).sum():
        sentences.append(
            f"It is outside its usual range in {outside:,} of {result['p_value'].count():,} cases, "
            "but none stands out once so many are tested."
        )
    for row in changed.head(1).rows(named=True):
        sentences = [
            f"At {at}, {name} has changed in {changed.height:,} of {len(result):,} cases.",
            f"The most surprising is {row['y_pred']} in {full_label(row, result.about.groupings)}: "
            f"{cell(row, 'value')}, where {cell(row, 'usual')} is usual.",
        ]
    phrases = {
        "new": "new",
        "vanished": "vanished",
        "actuals missing": "with most actuals missing",
        "predictions missing": "with most predictions missing",
        "no value": "without a value",
    }
    counts = [
        f"{n:,} {phrase}"
        for status, phrase in phrases.items()
        if (n := (result["status"] == status).sum())
    ]
    return sentences + [f"Also: {_listed(counts)}." for _ in counts[:1]]


def _states(row: Row, column: str, name: str) -> str:
    if is_meaningless(row, column):
        return f"Zero actuals make the {name} of {row['y_pred']} meaningless."
    return f"The {name} of {row['y_pred']} is {cell(row, column)}, on {row['n']:,} rows."


def _equals(p: float | None) -> str:
    text = p_text(p)
    return f"< {text[1:]}" if text.startswith("<") else f"= {text}"


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3} others"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
