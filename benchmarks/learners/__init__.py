"""Error for a number of labels."""
