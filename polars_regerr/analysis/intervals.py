"""From sampling variances to intervals and p-values."""

from math import inf, sqrt
from typing import NamedTuple

import polars as pl

from polars_regerr.analysis.inputs import Column, expand
from polars_regerr.metrics.catalogue import Traits
from polars_regerr.options import check_share, check_whole_number

FEWEST_UNITS = 10
FEWEST_EFFECTIVE_UNITS = 5


class Sampling(NamedTuple):
    """The confidence level, and which rows are taken to be independent."""

    level: float
    cluster: Column | None
    seed: int
    assumption: str


def read_sampling(ci: float, cluster: Column | None, seed: int, frame: pl.LazyFrame) -> Sampling:
    """Check the options of an interval."""
    check_share("ci", ci)
    check_whole_number("seed", seed, least=0)
    if cluster is None:
        return Sampling(ci, None, seed, "independent rows")
    names = expand(cluster, frame)
    if len(names) != 1:
        raise ValueError(f"cluster must be one column; combine {names} with pl.struct")
    is_named = isinstance(cluster, str) or not cluster.meta.undo_aliases().meta.eq(cluster)
    is_plain = is_named or (isinstance(cluster, pl.Expr) and cluster.meta.is_column())
    return Sampling(ci, cluster, seed, f"clusters by {names[0] if is_plain else cluster}")


def standard_errors(uncertainty: pl.DataFrame) -> pl.DataFrame:
    """`se` and its degrees of freedom `df`; null where the units are too few to trust."""
    effective = pl.col("effective_units")
    se = (pl.col("variance") * effective / (effective - 1)).sqrt()
    enough = (pl.col("units") >= FEWEST_UNITS) & (effective >= FEWEST_EFFECTIVE_UNITS)
    usable = pl.when(enough & se.is_finite())
    return uncertainty.select(se=usable.then(se), df=usable.then(effective - 1))


def interval(value: pl.Series, errors: pl.DataFrame, level: float, traits: Traits) -> pl.DataFrame:
    """`low` and `high`: Student's interval, on a scale on which the metric has no bounds."""
    frame = errors.select(value=value, margin=errors["se"] * _t_quantile(level, errors["df"]))
    estimate, margin = pl.col("value"), pl.col("margin")
    above, below = estimate - traits.lowest, traits.highest - estimate

    def end(step: pl.Expr) -> pl.Expr:
        if traits.lowest == -inf and traits.highest == inf:
            moved = estimate + step
        elif traits.highest == inf:
            moved = traits.lowest + above * (step / above).exp()
        elif traits.lowest == -inf:
            moved = traits.highest - below * (-step / below).exp()
        else:
            odds_against = below / above * (-step / above - step / below).exp()
            moved = traits.lowest + (traits.highest - traits.lowest) / (1 + odds_against)
        # On a bound, the rows show no spread: that is no evidence that there is none.
        return pl.when((above > 0) & (below > 0) & estimate.is_finite()).then(moved)

    return frame.select(low=end(-margin), high=end(margin))


def p_values(difference: pl.Series, errors: pl.DataFrame) -> pl.Series:
    """Two-sided p-values against a true difference of 0."""
    t, df = (pl.lit(difference) / pl.col("se")).abs().clip(upper_bound=1e100), pl.col("df")
    y = (df - 0.5) * (t.pow(2) / df).log1p()
    p = (_hill_factor(y, df) * y.sqrt() / sqrt(2)).erfc().fill_nan(None)
    return errors.select(pl.when(difference == 0).then(1.0).otherwise(p)).to_series()


def benjamini_hochberg(p: pl.Expr) -> pl.Expr:
    """P-values adjusted for the false discovery rate; nulls are no tests."""
    scaled = p.sort(nulls_last=True) * p.count() / pl.int_range(1, p.len() + 1)
    return scaled.cum_min(reverse=True).gather(p.rank("ordinal") - 1)


def _hill_factor(y: pl.Expr, df: pl.Expr) -> pl.Expr:
    """z / √y, where z is the normal deviate with the tail of t and y = (df − ½) ln(1 + t²/df).

    This is the expansion of Hill (1970), which spares a dependency on SciPy.
    """
    b = 48 * (df - 0.5).pow(2)
    tail = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y.pow(2) + 100 + b)
    return (tail + y + 3) / b + 1


def _t_quantile(level: float, degrees: pl.Series) -> pl.Series:
    from statistics import NormalDist

    z = NormalDist().inv_cdf(0.5 + level / 2)
    y, df = pl.col("y"), pl.col("df")
    frame = degrees.to_frame("df").with_columns(y=z * z)
    for _ in range(4):
        frame = frame.with_columns(y=(z / _hill_factor(y, df)).pow(2))
    # exp(x) − 1 as 2 sinh(x/2) exp(x/2), which stays exact for a large df.
    half = y / (df - 0.5) / 2
    return frame.select((df * 2 * half.sinh() * half.exp()).sqrt()).to_series()
