"""Read anything Arrow into a LazyFrame, and write tables safely."""
