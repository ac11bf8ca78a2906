"""Reading and writing CSV, TSV, JSON Lines and Parquet."""
