"""Search the features of some rows for conditions under which their loss is high."""
