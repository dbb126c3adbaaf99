//! JSON functions.
