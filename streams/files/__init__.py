"""Reading and writing CSV, TSV, JSON, Parquet, workbooks and ARFF."""
