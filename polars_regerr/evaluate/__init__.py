"""From a `Question` and any `Evidence` to `Estimates`."""
