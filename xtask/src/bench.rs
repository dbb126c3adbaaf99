//! Runs a benchmark suite against a release build.

use crate::{Result, project};

pub const TOOL: &str = "tools/bench";

pub fn run(suite: &str, options: &[String]) -> Result {
    let mut runner = project::command(project::test_python()?, &["-B", "-m", "bench", suite]);
    runner.env("PYTHONPATH", project::root().join("tools"));
    project::run(runner.env(project::BINARY_VARIABLE, project::release_binary()?).args(options))
}
