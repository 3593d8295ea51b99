"""Show a finished table in a terminal or on a page."""
