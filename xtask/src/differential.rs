//! Compares a debug build with GoogleSQL's reference implementation on generated SQL.

use std::path::Path;

use crate::server::Server;
use crate::{Result, project};

pub const TOOL: &str = "tools/differential";

pub fn run(shared: &Path, options: &[String]) -> Result {
    let requirements = project::root().join(TOOL).join("requirements.txt");
    let python = project::python("differential-venv", &requirements)?;
    let mut server = Server::start(&project::debug_binary()?)?;
    let mut runner = project::command(python, &["-B", TOOL, "--endpoint", &server.endpoint]);
    let outcome = project::run(runner.arg("--shared").arg(shared).args(options));
    server.check_alive().and(outcome)
}
