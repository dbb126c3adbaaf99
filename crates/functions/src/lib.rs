//! The function registry and the machinery that every built-in shares.
