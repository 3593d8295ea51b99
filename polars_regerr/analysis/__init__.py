"""Reports, summaries, intervals and comparisons, for any metric without knowing one."""
