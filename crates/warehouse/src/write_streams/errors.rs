//! Why a call on a write stream failed, in the detail that clients act on.

use collet_formats::{EXTRA_FIELDS, RowErrors};
use collet_types::{Error, Reason};

pub type StreamResult<T> = Result<T, StreamError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamFault {
    TableNotFound,
    StreamNotFound,
    AlreadyCommitted,
    WrongKind,
    WrongState,
    Finalized,
    ExtraFields,
    OffsetExists,
    OffsetOutOfRange,
}

#[derive(Clone, Debug)]
pub struct StreamError {
    pub error: Error,
    pub fault: Option<StreamFault>,
    pub rows: RowErrors,
}

impl StreamFault {
    pub(super) fn because(self, message: impl Into<String>) -> StreamError {
        let reason = match self {
            Self::TableNotFound | Self::StreamNotFound => Reason::NotFound,
            Self::OffsetExists => Reason::Duplicate,
            _ => Reason::Invalid,
        };
        StreamError { error: Error::new(reason, message), fault: Some(self), rows: Vec::new() }
    }
}

impl StreamError {
    pub(super) fn of_rows(rows: RowErrors) -> Self {
        let first = rows.first().map(|(row, why)| format!(" Row {row}: {why}")).unwrap_or_default();
        let message = format!(
            "Errors found while processing rows. Please refer to the row_errors field for \
             details. The list may not be complete because of the size limitations.{first}"
        );
        Self { error: Error::invalid(message), fault: None, rows }
    }
}

impl From<Error> for StreamError {
    fn from(error: Error) -> Self {
        let fault = error.message.starts_with(EXTRA_FIELDS).then_some(StreamFault::ExtraFields);
        Self { error, fault, rows: Vec::new() }
    }
}
