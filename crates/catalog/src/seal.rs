//! The one way into and out of the catalog for blobs. Sealing adds a checksum.

use collet_types::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

pub(crate) fn seal(plain: &[u8]) -> Vec<u8> {
    [plain, &XxHash3_64::oneshot(plain).to_le_bytes()].concat()
}

pub(crate) fn open(sealed: &[u8]) -> Result<Vec<u8>> {
    match sealed.split_last_chunk() {
        Some((plain, sum)) if XxHash3_64::oneshot(plain).to_le_bytes() == *sum => Ok(plain.into()),
        _ => Err(damaged("a record does not match its checksum")),
    }
}

pub(crate) fn seal_json(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(seal(&serde_json::to_vec(value).map_err(Error::internal)?))
}

pub(crate) fn open_json<T: DeserializeOwned>(sealed: &[u8]) -> Result<T> {
    serde_json::from_slice(&open(sealed)?).map_err(damaged)
}

pub(crate) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("The catalog is damaged: {cause}"))
}
