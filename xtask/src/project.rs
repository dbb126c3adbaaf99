//! Where things are, and how the chores run Cargo and Python.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;

use crate::Result;

pub const BINARY_VARIABLE: &str = "COLLET_BINARY";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask lies in the workspace")
}

/// Holds what the chores make.
pub fn work_dir() -> Result<PathBuf> {
    let folder = root().join("target/xtask");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

pub fn shared(chosen: Option<PathBuf>) -> Result<PathBuf> {
    let folder = chosen.unwrap_or_else(|| root().with_file_name("shared"));
    folder.canonicalize().map_err(|_| {
        let folder = folder.display();
        format!("{folder} is absent. The suites live outside this repository; see --shared.").into()
    })
}

/// Runs in the workspace's root.
pub fn command(program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).current_dir(root());
    command
}

pub fn cargo(arguments: &[&str]) -> Command {
    command("cargo", arguments)
}

pub fn run(command: &mut Command) -> Result {
    output(command.stdout(Stdio::inherit())).map(drop)
}

/// What a command prints. Fails if the command does.
pub fn output(command: &mut Command) -> Result<String> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
    eprintln!("$ {line}");
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot start `{line}`: {error}"))?;
    if !output.status.success() {
        return Err(format!("`{line}` failed ({})", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Building the tests too selects the features that `cargo test --workspace` does, so that every
/// dependency is compiled once.
pub fn debug_binary() -> Result<PathBuf> {
    binary(&["--workspace", "--bins", "--tests"])
}

pub fn release_binary() -> Result<PathBuf> {
    binary(&["--release", "--package", "colletdb"])
}

fn binary(selection: &[&str]) -> Result<PathBuf> {
    if let Some(path) = env::var_os(BINARY_VARIABLE) {
        return Ok(std::path::absolute(path)?);
    }
    let mut build = cargo(&["build", "--locked", "--message-format=json-render-diagnostics"]);
    let messages = output(build.args(selection))?;
    let path = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|built| built["target"]["name"] == "collet" && built["profile"]["test"] == false)
        .find_map(|built| built["executable"].as_str().map(PathBuf::from));
    Ok(path.ok_or("the build made no `collet` binary")?)
}

/// The Python that has Google's client, pytest, ruff and mypy.
pub fn test_python() -> Result<PathBuf> {
    python("venv", &root().join("tests/python/requirements.txt"))
}

/// The Python of a virtual environment, which is made anew whenever its requirements change.
pub fn python(name: &str, requirements: &Path) -> Result<PathBuf> {
    let venv = work_dir()?.join(name);
    let (python, installed) = (venv.join("bin/python"), venv.join("requirements.txt"));
    let wanted = fs::read(requirements)?;
    if !python.exists() || !fs::read(&installed).is_ok_and(|installed| installed == wanted) {
        run(command("python3", &["-m", "venv", "--clear"]).arg(&venv))?;
        let install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"];
        run(command(&python, &install).arg(requirements))?;
        fs::write(installed, wanted)?;
    }
    Ok(python)
}
