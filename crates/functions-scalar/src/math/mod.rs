//! Arithmetic operators and mathematical functions.

mod arithmetic;
mod decimal;
mod distance;
mod float;
mod number;
mod real;
mod rounding;
