//! The flags that say which warehouse a command opens.

use std::path::PathBuf;

use bytesize::ByteSize;
use collet_types::Result;
use collet_warehouse::{Options, Warehouse};

/// The project of commands that are given none.
pub const DEFAULT_PROJECT: &str = "local";

#[derive(clap::Args)]
pub struct Store {
    /// The folder that holds the data
    #[arg(long, value_name = "DIR", default_value = "collet-data")]
    data_dir: PathBuf,
    /// Keep the data in memory, and lose it at exit
    #[arg(long, conflicts_with = "data_dir")]
    in_memory: bool,
    /// Memory for the cache, queries and results, such as 4GB [default: about 60% of the machine's]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
}

impl Store {
    pub fn open(self) -> Result<Warehouse> {
        Warehouse::open(Options {
            data_dir: (!self.in_memory).then_some(self.data_dir),
            memory_limit: self.memory_limit.map(|size| size.0.try_into().unwrap_or(usize::MAX)),
            ..Options::default()
        })
    }
}
