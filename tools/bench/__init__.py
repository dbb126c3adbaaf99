"""Benchmarks of Collet, most of them beside DuckDB."""
