"""From rows to state that merges."""
