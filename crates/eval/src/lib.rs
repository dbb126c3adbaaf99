//! Evaluates expressions over Arrow batches.
