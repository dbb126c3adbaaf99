//! How a text file writes dates and times.

use std::fmt;
use std::sync::Arc;

use collet_functions_time::InputFormat;
use collet_types::{Error, Result, TimeZone, Type};

const OPTIONS: [(Type, &str); 4] = [
    (Type::Date, "dateFormat"),
    (Type::Time, "timeFormat"),
    (Type::DateTime, "datetimeFormat"),
    (Type::Timestamp, "timestampFormat"),
];

#[derive(Clone)]
pub struct Spelling {
    /// Of a timestamp that names none.
    pub(crate) zone: TimeZone,
    formats: Vec<(Type, Arc<InputFormat>)>,
}

impl Spelling {
    pub const STANDARD: Spelling = Spelling { zone: TimeZone::UTC, formats: Vec::new() };

    /// `formats` are models such as `DD/MM/YYYY` for DATE, TIME, DATETIME and TIMESTAMP. A type
    /// that has one is read in no other way.
    pub fn new(zone: TimeZone, formats: [Option<&str>; 4]) -> Result<Self> {
        let mut spelling = Self { zone, formats: Vec::new() };
        for ((ty, option), format) in OPTIONS.into_iter().zip(formats) {
            let Some(format) = format else { continue };
            let format = InputFormat::new(format, &ty, spelling.zone.clone())
                .map_err(|why| Error::invalid(format!("Invalid value for {option}: {why}")))?;
            spelling.formats.push((ty, Arc::new(format)));
        }
        Ok(spelling)
    }

    pub(crate) fn has_formats(&self) -> bool {
        !self.formats.is_empty()
    }

    #[inline]
    pub(crate) fn format(&self, ty: &Type) -> Option<&InputFormat> {
        self.formats.iter().find(|(of, _)| of == ty).map(|(_, format)| &**format)
    }

    /// The option that says how values of the type are written, if there is one.
    pub(crate) fn option(ty: &Type) -> Option<&'static str> {
        OPTIONS.into_iter().find(|(of, _)| of == ty).map(|(_, option)| option)
    }
}

impl fmt::Debug for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spelling").field("zone", &self.zone).finish_non_exhaustive()
    }
}
