//! Says what a file is that could not be opened as Avro, ORC or Parquet.

use std::io::Read;

use collet_types::Error;

use crate::{Format, Source, data_error};

const FORMATS: [(&[u8], &str); 3] = [(b"Obj\x01", "Avro"), (b"ORC", "ORC"), (b"PAR1", "Parquet")];
/// Those of gzip, zip, zstd and xz.
const ARCHIVES: [&[u8]; 4] = [b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ"];

/// A better error than `error`, if the file begins as another kind does.
pub fn explain(source: &Source, error: Error) -> Error {
    let stated = match source.options.format {
        Format::Avro(_) => "Avro",
        Format::Orc(_) => "ORC",
        Format::Parquet(_) => "Parquet",
        Format::Csv(_) | Format::JsonLines => return error,
    };
    let mut head = [0; 5];
    if source.input.reader(0).read_exact(&mut head).is_err() {
        return error;
    }
    match FORMATS.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some((_, found)) if *found != stated => {
            data_error(format!("The file is not {stated}, but {found}. Set sourceFormat."))
        }
        None if ARCHIVES.iter().any(|magic| head.starts_with(magic)) => data_error(format!(
            "The file is not {stated}, but is compressed as a whole. Unpack it."
        )),
        _ => error,
    }
}
