//! Operators, and the mathematical, string and array functions.
