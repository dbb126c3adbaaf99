//! Tests the registry and the shared loops on functions declared for the purpose.

mod kernels;
mod resolution;
