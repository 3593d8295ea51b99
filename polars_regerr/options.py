"""Read and check options, with errors that name what is allowed."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from math import isfinite
from numbers import Integral, Real
from typing import Any

import polars as pl

from polars_regerr.spelling import argument

Column = str | pl.Expr


def as_list(value: Any) -> list[Any]:
    """None, one item or several, as a list."""
    if value is None:
        return []
    if isinstance(value, Iterator):
        raise TypeError(
            "pass columns, keys and metrics as a list; an iterator can be read only once"
        )
    is_one = isinstance(value, str | pl.Expr) or not isinstance(value, Iterable)
    return [value] if is_one else list(value)


def as_expression(column: Column) -> pl.Expr:
    """Take a string as a column name."""
    return pl.col(column) if isinstance(column, str) else column


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """Require one of a few values."""
    if value not in tuple(allowed):
        listed = ", ".join(map(repr, allowed))
        raise ValueError(f"{argument(name)} must be one of {listed}; got {value!r}")


def check_number(name: str, value: object, allowed: str, accepts: Callable[[float], bool]) -> None:
    """Require a finite number that `accepts` takes; `allowed` says which in words."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and isfinite(number := float(value)) and accepts(number)):  # type: ignore[arg-type]
        raise ValueError(f"{argument(name)} must be {allowed}; got {value!r}")


def check_share(name: str, value: object) -> None:
    """Require a number strictly between 0 and 1."""
    check_number(name, value, "a number between 0 and 1, exclusive", lambda x: 0 < x < 1)


def check_whole_number(name: str, value: object, *, least: int) -> None:
    """Require an integer of at least `least`."""
    allowed = f"a whole number of at least {least}"
    check_number(name, value, allowed, lambda x: isinstance(value, Integral) and x >= least)


def check_flag(name: str, value: object) -> None:
    """Require True or False, since any other text would count as true."""
    check_choice(name, value, (True, False))


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Say what to install if an import inside fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{feature} needs {error.name}; install the extra: pip install 'polars-regerr[{extra}]'"
        ) from error


def refuse_unknown_options(function: str, given: Iterable[str], known: Collection[str]) -> None:
    """Raise as Python would, for a function that takes its options as ``**options``."""
    if unknown := [name for name in given if name not in known]:
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown[0]!r}")


def spell_out_options(
    function: Any, types: type, docs: Mapping[str, str], defaults: Mapping[str, object]
) -> None:
    """Put the options that `docs` describe in a function's docstring, and in place of its ``**``.

    `types` is their TypedDict. An option without a default has None.
    """
    signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    shared = [
        inspect.Parameter(n, keyword, default=defaults.get(n), annotation=types.__annotations__[n])
        for n in docs
    ]
    function.__signature__ = signature.replace(parameters=own + shared)
    listed = "".join(f"{name}\n    {text}\n" for name, text in docs.items())
    function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(
        "Examples\n---", f"Other Parameters\n----------------\n{listed}\nExamples\n---"
    )
