"""What the benchmarks share: data, peers, the judge and the tables."""
