//! Runs a benchmark suite against a release build.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::server::Server;
use crate::{Result, project};

/// The suites that live in this repository: `tools/NAME_bench` is the suite NAME.
pub fn tools() -> Result<Vec<PathBuf>> {
    let mut tools = Vec::new();
    for entry in fs::read_dir(project::root().join("tools"))? {
        let folder = entry?.path();
        tools.extend(folder.to_string_lossy().ends_with("_bench").then_some(folder));
    }
    Ok(tools)
}

pub fn run(shared: &Path, suite: &str, options: &[String]) -> Result {
    let tool = project::root().join(format!("tools/{suite}_bench"));
    let python = match tool.join("requirements.txt") {
        own if own.exists() => project::python(&format!("{suite}-bench-venv"), &own)?,
        _ => project::python("bench-venv", &shared.join("bench/requirements.txt"))?,
    };
    let binary = project::release_binary()?;
    let server = Server::start(&binary)?;
    let mut runner = project::command(python, &[]);
    if tool.exists() {
        runner
            .env(project::BINARY_VARIABLE, binary)
            .env("COLLET_SERVER_PID", server.id().to_string());
        runner.arg("-B").arg(tool).args(["--endpoint", &server.endpoint, "--folder"]);
        return project::run(runner.arg(project::work_dir()?).args(options));
    }
    runner.arg(shared.join("bench/run.py")).args(["--endpoint", &server.endpoint]);
    if suite != "functions" {
        return project::run(runner.args(["--suite", suite]).args(options));
    }
    let folder = project::work_dir()?.join("functions");
    write_function_queries(&folder.join("events"))?;
    let report = folder.join("report.json");
    runner.args(["--suite", "events", "--scale", "0.1", "--queries"]).arg(&folder);
    project::run(runner.arg("--json").arg(&report).args(options))?;
    print_families(&serde_json::from_slice(&fs::read(report)?)?)
}

/// Spells out `functions.txt` as the runner's pairs of files.
fn write_function_queries(folder: &Path) -> Result {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    let list = fs::read_to_string(project::root().join("xtask/functions.txt"))?;
    let mut family = "";
    for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with('[') {
            family = line.trim_matches(['[', ']']);
            continue;
        }
        let (name, texts) = line.split_once(": ").ok_or(format!("no name in `{line}`"))?;
        for (text, ending) in texts.split(" <=> ").zip(["sql", "duckdb.sql"]) {
            let sql = match text.starts_with("SELECT ") {
                true => text.to_owned(),
                false => format!("SELECT MAX({text}) FROM events"),
            };
            fs::write(folder.join(format!("{family}-{name}.{ending}")), sql)?;
        }
    }
    Ok(())
}

fn print_families(report: &Value) -> Result {
    let mut families = BTreeMap::<&str, Vec<(f64, &str)>>::new();
    for query in report["queries"].as_array().into_iter().flatten() {
        let name = query["name"].as_str().and_then(|name| name.split_once('-'));
        let ((family, name), speedup) =
            name.zip(query["speedup"].as_f64()).ok_or("a bad report")?;
        families.entry(family).or_default().push((speedup, name));
    }
    println!("{:<14}{:>8}  slowest", "family", "speedup");
    for (family, mut calls) in families {
        calls.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mean = calls.iter().map(|(speedup, _)| speedup.ln()).sum::<f64>() / calls.len() as f64;
        println!("{family:<14}{:>8.2}  {} {:.2}", mean.exp(), calls[0].1, calls[0].0);
    }
    Ok(())
}
