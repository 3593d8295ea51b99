"""A change of units scales the absolute error and leaves the relative error alone."""

import polars as pl

import polars_regerr as rg

heights = pl.DataFrame({"unit": ["cm", "m"], "true": [170, 1.7], "guess": [180, 1.8]}, strict=False)
print(heights.with_columns(rg.absolute_error("true", "guess"), rg.relative_error("true", "guess")))
print("The unit cancels in (y - guess) / y, so relative errors compare across scales.")
