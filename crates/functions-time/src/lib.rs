//! Date, time, interval and range functions.

mod arithmetic;
mod bucket;
mod construct;
mod extract;
mod interval;
mod model;
mod moment;
mod names;
mod part;
mod pattern;
mod range;
mod series;
mod truncate;

pub use model::InputFormat;
