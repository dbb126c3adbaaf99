//! How an export is to be written.

use collet_types::{Error, Result};

use crate::{AvroStyle, CsvOptions};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFormat {
    Csv,
    JsonLines,
    Avro,
    Parquet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Deflate,
    Snappy,
    Zstd,
}

#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub format: WriteFormat,
    pub compression: Compression,
    /// Whether each CSV file starts with the names of its columns.
    pub header: bool,
    /// Spelled as for a load. `None` is a comma.
    pub delimiter: Option<String>,
    pub avro_style: AvroStyle,
}

impl WriteFormat {
    /// The first name of each is the one that messages use.
    pub const NAMES: [(&str, Self); 5] = [
        ("CSV", Self::Csv),
        ("NEWLINE_DELIMITED_JSON", Self::JsonLines),
        ("JSON", Self::JsonLines),
        ("AVRO", Self::Avro),
        ("PARQUET", Self::Parquet),
    ];

    fn compressions(self) -> &'static [Compression] {
        use Compression::{Deflate, Gzip, None, Snappy, Zstd};
        match self {
            Self::Csv | Self::JsonLines => &[None, Gzip],
            Self::Avro => &[None, Deflate, Snappy],
            Self::Parquet => &[None, Gzip, Snappy, Zstd],
        }
    }
}

impl Compression {
    pub const NAMES: [(&str, Self); 5] = [
        ("NONE", Self::None),
        ("GZIP", Self::Gzip),
        ("DEFLATE", Self::Deflate),
        ("SNAPPY", Self::Snappy),
        ("ZSTD", Self::Zstd),
    ];
}

impl WriteOptions {
    /// Refuses what no schema could be written with.
    pub fn check(&self) -> Result<()> {
        let known = self.format.compressions();
        if !known.contains(&self.compression) {
            let known: Vec<_> = known.iter().map(|it| name_in(&Compression::NAMES, *it)).collect();
            return Err(Error::invalid(format!(
                "Compression {} is not supported for the format {}. Use one of {}.",
                name_in(&Compression::NAMES, self.compression),
                name_in(&WriteFormat::NAMES, self.format),
                known.join(", ")
            )));
        }
        if self.format == WriteFormat::Csv {
            self.delimiter()?;
        }
        Ok(())
    }

    pub(super) fn delimiter(&self) -> Result<char> {
        let options = CsvOptions::default().with_characters(self.delimiter.as_deref(), None)?;
        Ok(options.delimiter.unwrap_or(','))
    }
}

fn name_in<T: PartialEq>(names: &[(&'static str, T)], value: T) -> &'static str {
    names.iter().find(|(_, named)| *named == value).map_or("", |(name, _)| name)
}
