//! Time zones.

#[derive(Clone, Debug, PartialEq)]
pub struct TimeZone(jiff::tz::TimeZone);

impl TimeZone {
    pub const UTC: TimeZone = TimeZone(jiff::tz::TimeZone::UTC);
}
