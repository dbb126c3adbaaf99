//! Aggregate and window functions.
