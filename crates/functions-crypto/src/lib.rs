//! The AEAD encryption and keyset functions, in the formats of Google's Tink library.
//!
//! Each function registers itself, so this crate exports nothing: link it with `use ... as _`.
//! No error message quotes a key or a plaintext.

mod aead;
mod cipher;
mod json;
mod keys;
mod keyset;
