"""Each metric as one would write it by hand, with no care for nulls, dtypes or domains.

A formula's text is both Python, for Polars, and SQL, for DuckDB.
"""

import re

import duckdb
import polars as pl

_SQUARED, _POISSON = "pow(y - p, 2)", "2 * (y * ln(y / p) - y + p)"
_LOG = "pow(ln(1 + y) - ln(1 + p), 2)"
_PINBALL = "greatest(0.9 * (y - p), 0.1 * (p - y))"


def _d2(loss, constant):
    return f"1 - average({loss}) / average({re.sub(r'(?<![a-z])p(?![a-z])', constant, loss)})"


# name: (formula, the library's options)
FORMULAS = {
    "mae": ("average(abs(y - p))", {}),
    "mse": (f"average({_SQUARED})", {}),
    "rmse": (f"sqrt(average({_SQUARED}))", {}),
    "msle": (f"average({_LOG})", {}),
    "rmsle": (f"sqrt(average({_LOG}))", {}),
    "mape": ("average(abs((y - p) / y))", {}),
    "smape": ("average(2 * abs(y - p) / (abs(y) + abs(p)))", {}),
    "wape": ("average(abs(y - p)) / average(abs(y))", {}),
    "bias": ("average(p - y)", {}),
    "relative_bias": ("average(p - y) / average(abs(y))", {}),
    "huber": (f"average(iff(abs(y - p) <= 1, {_SQUARED} / 2, abs(y - p) - 0.5))", {}),
    "medae": ("middle(abs(y - p), 0.5)", {}),
    "max_error": ("max(abs(y - p))", {}),
    "r2": (f"1 - average({_SQUARED}) / spread(y)", {}),
    "explained_variance": ("1 - spread(y - p) / spread(y)", {}),
    "adjusted_r2": (
        f"1 - average({_SQUARED}) / spread(y) * (1 + 1 / (count(y) - 2.0))",
        {"n_features": 1},
    ),
    "pinball": (f"average({_PINBALL})", {"alpha": 0.9}),
    "d2_pinball": (_d2(_PINBALL, "middle(y, 0.9)"), {"alpha": 0.9}),
    "d2_absolute_error": (_d2("abs(y - p)", "middle(y, 0.5)"), {}),
    "tweedie_deviance": ("average(4 * (y / sqrt(p) + sqrt(p) - 2 * sqrt(y)))", {"power": 1.5}),
    "poisson_deviance": (f"average({_POISSON})", {}),
    "gamma_deviance": ("average(2 * (ln(p / y) + y / p - 1))", {}),
    "d2_tweedie": (_d2(_POISSON, "average(y)"), {"power": 1}),
    "mase": ("average(abs(y - p) / s)", {"scale": "s"}),
    "rmsse": (f"sqrt(average({_SQUARED} / s))", {"scale": "s"}),
    "coverage": ("average(iff(p <= y, iff(y <= u, 1.0, 0.0), 0.0))", {"upper": "u"}),
    "interval_score": (
        "average(u - p + 10 * (greatest(p - y, 0) + greatest(y - u, 0)))",
        {"upper": "u", "alpha": 0.2},
    ),
}


def in_polars(name, weighted, model="p", slide=None):
    """The bare expression, or None where Polars has no kernel for the window.

    `slide(kernel, value, **options)` runs a window's kernel; None reduces whole groups.
    """
    formula, w = FORMULAS[name][0], pl.col("w")
    if slide and (name.startswith("d2") or (weighted and re.search("spread|middle", formula))):
        return None
    reduce = slide or (lambda kernel, value, **options: getattr(value, kernel)(**options))

    def average(x):
        return reduce("sum", x * w) / reduce("sum", w) if weighted else reduce("mean", x)

    def spread(x):
        return average((x - average(x)).pow(2)) if weighted else reduce("var", x, ddof=0)

    def middle(x, q):
        if weighted:
            return x.sort().filter(w.sort_by(x).cum_sum() >= w.sum() * q).first()
        return reduce("median", x) if q == 0.5 else x.quantile(q, "equiprobable")

    words = {"y": pl.col("y"), "p": pl.col(model), "s": pl.col("s"), "u": pl.col("u")}
    words |= {"average": average, "spread": spread, "middle": middle, "sqrt": pl.Expr.sqrt}
    words |= {"ln": pl.Expr.log, "greatest": pl.max_horizontal, "max": lambda x: reduce("max", x)}
    words["count"] = lambda x: reduce("sum", x.is_not_null().cast(pl.Float64))
    words["iff"] = lambda condition, a, b: pl.when(condition).then(a).otherwise(b)
    return eval(formula, words).alias(model)


def in_duckdb(name, weighted, models):
    """A connection and the SQL of the metric; None where one aggregation cannot give it."""
    formula = FORMULAS[name][0]
    if name.startswith("d2") or (weighted and "middle" in formula):
        return None
    macros = {
        "iff(c, a, b)": "case when c then a else b end",
        "middle(x, q)": "median(x)",
        "total(x, w)": "sum(x * w) / sum(w)" if weighted else "avg(x)",
        "scatter(x, w)": "total(x * x, w) - pow(total(x, w), 2)" if weighted else "var_pop(x)",
    }
    connection = duckdb.connect()
    for signature, body in macros.items():
        connection.execute(f"create macro {signature} as {body}")
    # DuckDB's pow is far slower than a product.
    sql = formula.replace(_SQUARED, "((y - p) * (y - p))")
    sql = sql.replace("average(", "total(w := w, x := ").replace("spread(", "scatter(w := w, x := ")
    return connection, ", ".join(re.sub(r"\bp\b", model, sql) for model in models)
