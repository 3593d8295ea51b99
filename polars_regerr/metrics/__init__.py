"""The metrics. Each is written once, over the reductions of any scope."""
