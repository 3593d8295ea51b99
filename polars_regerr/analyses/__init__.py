"""A file for each public analysis, with its own table, verdict and page."""
