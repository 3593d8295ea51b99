"""CSV, JSON and Excel: from cells to typed columns."""
