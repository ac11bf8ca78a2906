"""From quiz answers to error rates with intervals (Yu, Shi and Yu, 2023)."""
