//! Datasets, tables, versions and jobs, in transactions.
