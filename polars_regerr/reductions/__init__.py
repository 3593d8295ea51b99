"""How a count, mean, variance, maximum or median runs: per group, per window or as state."""
