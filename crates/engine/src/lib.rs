//! Runs plans on DataFusion's physical operators and our own.
