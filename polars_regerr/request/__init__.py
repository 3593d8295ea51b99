"""From the arguments of an analysis to a `Question` and the `Predictions` that answer it."""
