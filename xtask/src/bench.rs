//! Runs a benchmark suite against a release build.

use std::path::Path;

use crate::server::Server;
use crate::{Result, project};

pub fn run(shared: &Path, suite: &str, options: &[String]) -> Result {
    let python = project::python("bench-venv", &shared.join("bench/requirements.txt"))?;
    let server = Server::start(&project::release_binary()?)?;
    let mut runner = project::command(python, &[]);
    runner.arg(shared.join("bench/run.py"));
    project::run(runner.args(["--endpoint", &server.endpoint, "--suite", suite]).args(options))
}
