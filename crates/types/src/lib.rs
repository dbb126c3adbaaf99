//! SQL types, values and errors, with their text forms, casts and Arrow encodings.
