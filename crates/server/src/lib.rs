//! BigQuery's REST API.
