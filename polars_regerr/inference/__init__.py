"""From state to standard errors, intervals and tests."""
