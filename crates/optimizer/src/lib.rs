//! Rewrites a plan into one that runs fast.
