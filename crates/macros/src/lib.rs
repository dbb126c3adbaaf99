//! The attribute that declares a built-in function.
