//! Segments: writing, reading, caching and collecting them.
