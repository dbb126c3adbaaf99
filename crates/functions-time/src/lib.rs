//! Date, time, interval and range functions.
