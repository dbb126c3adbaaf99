//! Finds or installs SeaweedFS, the S3 server that the tests start.

use std::env;
use std::ffi::OsString;

use crate::Result;
use crate::project::{self, command};

/// A `PATH` that has its program, `weed`.
pub fn search_path() -> Result<OsString> {
    let prefix = project::work_dir()?.join("seaweedfs");
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.push(prefix.join("bin"));
    if !folders.iter().any(|folder| folder.join("weed").is_file()) {
        let create =
            ["create", "-y", "--override-channels", "-c", "conda-forge", "seaweedfs", "-p"];
        project::run(command("micromamba", &create).arg(&prefix)).map_err(|why| {
            format!(
                "The S3 tests need SeaweedFS, and {why}. Install micromamba, or put `weed` from \
                 https://github.com/seaweedfs/seaweedfs/releases on the PATH."
            )
        })?;
    }
    Ok(env::join_paths(folders)?)
}
