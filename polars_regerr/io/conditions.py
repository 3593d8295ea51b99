"""Conditions in Polars SQL, which mean what their writer meant or are refused.

Polars reads ``a > 5 & b > 1``, ``1 < a < 5`` and ``day >= 2024-01-01`` without complaint, but
as other conditions than they look like. It also takes a time in a zone for its date in UTC.
"""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from polars_regerr.io.kinds import TIME_TYPES, zone_of
from polars_regerr.naming import PRIVATE
from polars_regerr.spelling import argument

_DATE = r"\d{4}-(?:0[1-9]|1[0-2])(?!\d)(?:-\d\d?)?|\d{4}-\d-\d\d?|\d{1,4}(?:/\d\d?/|\.\d\d?\.)\d+"
_BARE_DATE = rf"(?:{_DATE})(?:[ T]\d\d?:\d\d(?::\d\d)?)?"
_NUMBER = r"\d+\.?\d*(?:[eE][-+]?\d+)?"
_TOKEN = rf"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|{_BARE_DATE}|{_NUMBER}|\w+|[<>=!]+|&+|\|+|\S"""
_COMPARISONS = {"<", "<=", ">", ">=", "=", "==", "<>", "!=", "<=>", "in", "between", "like"}
_CONNECTIVES = {"and", "or", "xor", "when", "then", "else", "end"}
_AS_WORDS = {"&": "and", "&&": "and", "|": "or", "||": "or"}
_WITH_OFFSET = r"'.*:\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)'"
_ON_ITS_CLOCK = f"{PRIVATE}clock "


def parse_condition(name: str, condition: str | pl.Expr) -> pl.Expr:
    """The condition in the option `name` as an expression, which tells what columns it reads."""
    if isinstance(condition, pl.Expr):
        return condition
    tokens = re.findall(_TOKEN, condition)
    for clause in _clauses(tokens):
        _refuse_misreading(name, condition, clause)
    try:
        return pl.sql_expr(f"({condition}\n)")
    except pl.exceptions.PolarsError:
        raise ValueError(
            f"{argument(name)} takes a condition in SQL, such as \"n >= 30 and region = 'EU'\"; "
            f"got {condition!r}"
        ) from None


def rows_where(name: str, condition: str | pl.Expr, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows that meet a condition which `parse_condition` has accepted."""
    if isinstance(condition, pl.Expr):
        return rows.filter(condition)
    with_clocks, sql = _on_own_clocks(name, condition, rows)
    kept = with_clocks.sql(f"SELECT * FROM self WHERE {sql}")
    return kept.drop(pl.selectors.starts_with(_ON_ITS_CLOCK))


def holds(name: str, condition: str, rows: pl.DataFrame) -> pl.Series:
    """Whether each row meets a condition; null where that is open."""
    with_clocks, sql = _on_own_clocks(name, condition, rows.lazy())
    return with_clocks.sql(f"SELECT {sql} FROM self").collect().to_series()


def _on_own_clocks(name: str, condition: str, rows: pl.LazyFrame) -> tuple[pl.LazyFrame, str]:
    """The rows with each zoned column's clock, and SQL that compares those with plain dates."""
    schema = rows.collect_schema()
    zoned = [column for column, dtype in schema.items() if zone_of(dtype)]
    clocks = {_ON_ITS_CLOCK + column: pl.col(column).dt.replace_time_zone(None) for column in zoned}
    tokens = list(re.finditer(_TOKEN, condition))
    sql = condition
    for term in reversed(list(_terms(tokens))):
        words = [token[0] for token in term]
        _refuse_time_against_number(name, condition, words, schema)
        types = [i for i in range(len(words)) if _names_a_type(words, i)]
        columns = {i: _column(word) for i, word in enumerate(words) if i not in types}
        in_zones = [i for i, column in columns.items() if column in zoned]
        plain = [c for c in columns.values() if c not in zoned and schema.get(c) in TIME_TYPES]
        if not in_zones or not (types or plain):
            continue
        if any(re.fullmatch(_WITH_OFFSET, word) for word in words):
            raise ValueError(
                f"in {argument(name)}, {condition!r} has a time with an offset beside one without; "
                "write each as plain text, such as '2024-01-31T08:00:00Z'"
            )
        for i in reversed(in_zones):
            clock = (_ON_ITS_CLOCK + columns[i]).replace('"', '""')
            sql = f'{sql[: term[i].start()]}"{clock}"{sql[term[i].end() :]}'
    rows, sql = rows.with_columns(**clocks), f"({sql}\n)"
    # Only in a whole query does Polars know to take '2024-01-01' for a date.
    if rows.sql(f"SELECT {sql} FROM self").collect_schema().dtypes() != [pl.Boolean]:
        raise ValueError(
            f'{argument(name)} takes a condition, such as "mae > 15"; got {condition!r}'
        )
    return rows, sql


def _clauses(tokens: list[str]) -> Iterator[list[str]]:
    """The runs of tokens that no connective or comma parts, with "()" for what is nested."""
    open_clauses: list[list[str]] = [[]]
    for token in tokens:
        if token in "([":
            open_clauses[-1].append("()")
            open_clauses.append([])
        elif token in ")]" and len(open_clauses) > 1:
            yield open_clauses.pop()
        elif token.lower() in (*_CONNECTIVES, ","):
            yield open_clauses.pop()
            open_clauses.append([])
        else:
            open_clauses[-1].append(token)
    yield from open_clauses


def _terms(tokens: list[re.Match[str]]) -> Iterator[list[re.Match[str]]]:
    """The tokens of each comparison, with all that is nested in it."""
    term: list[re.Match[str]] = []
    is_between = False
    for token in tokens:
        word = token[0].lower()
        if word in ("and", "or", "xor", "when", "&", "|") and not is_between:
            yield term
            term = []
        else:
            term.append(token)
            is_between = word == "between" or (is_between and word != "and")
    yield term


def _refuse_misreading(name: str, condition: str, clause: list[str]) -> None:
    def misread(meant: str) -> ValueError:
        return ValueError(f"in {argument(name)}, {condition!r} is not what it looks like; {meant}")

    words = [token.lower() for token in clause]
    compared = [i for i, word in enumerate(words) if word in _COMPARISONS]
    # Bits may be tested, as in `flags & 4 = 4`, and texts joined, as in `a || b = 'ab'`.
    is_one_test = len(compared) == 1 and all(
        word == "||" or (i < compared[0] and words[i + 1].isdigit())
        for i, word in enumerate(words)
        if word in _AS_WORDS
    )
    if compared and not is_one_test and (signs := [word for word in words if word in _AS_WORDS]):
        raise misread(
            f"write {_AS_WORDS[signs[0]]} in place of {signs[0]}, or put bits in parentheses"
        )
    if len(compared) > 1 and words[compared[1] + 1 :] not in (["true"], ["false"]):
        first, second = clause[: compared[1]], clause[compared[0] + 1 :]
        pairs = " ".join([*first, "and", *second]).replace(" ()", "(...)")
        raise misread(f"compare one pair at a time: {pairs}")
    if dates := [token for token in clause if re.fullmatch(_BARE_DATE, token)]:
        example = dates[0] if re.match(r"\d{4}-\d\d-\d\d", dates[0]) else "2024-01-31"
        raise misread(f"write a date in quotes, as '{example}', and a sum with spaces")
    if any(words[i + 1 :] == ["null"] and words[i] != "<=>" for i in compared):
        raise misread("nothing equals null, so write is null or is not null")


def _refuse_time_against_number(
    name: str, condition: str, term: list[str], schema: Mapping[str, pl.DataType]
) -> None:
    """Polars would compare the number with the days or microseconds since 1970."""
    fillers = {*_COMPARISONS, "not", "and", "(", ")", ",", "-", "+"}
    operands = [word for word in term if word.lower() not in fillers]
    others = [word for word in operands if not re.fullmatch(_NUMBER, word)]
    if len(others) == 1 < len(operands):
        dtype = schema.get(column := _column(others[0]))
        if dtype is not None and dtype.is_temporal():
            like = "INTERVAL '2 hours'" if dtype == pl.Duration else "'2024-01-31'"
            raise ValueError(
                f"in {argument(name)}, {condition!r} compares {column!r}, which is {dtype}, with "
                f"a number; write it as {like}"
            )


def _names_a_type(words: list[str], i: int) -> bool:
    """Whether a word makes a date or time without a zone, rather than naming a column."""
    before, word, after = (each.lower() for each in ["", *words, ""][i : i + 3])
    is_type = before in (":", "as") or after.startswith("'")
    return word == "current_date" or (is_type and word in ("date", "time", "timestamp", "datetime"))


def _column(word: str) -> str:
    return word[1:-1].replace('""', '"') if word[0] in '"`' else word
