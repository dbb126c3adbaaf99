//! The past of tables, and copies, which share rows with their sources.

mod changes;
mod copy_job;
mod past;
mod source;
mod undelete;

pub use copy_job::{CopyOperation, CopyRequest, CopyStatistics};
pub(crate) use source::Source;
