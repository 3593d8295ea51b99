"""Draw the tables, charts and pages that it is given. It knows no analysis and reads no data."""
