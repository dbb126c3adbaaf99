//! Reads users' CSV, JSON Lines and Parquet files into Arrow.
