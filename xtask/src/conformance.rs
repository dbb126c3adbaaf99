//! Runs the conformance suites, and holds each area's score to a floor that only rises.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::server::Server;
use crate::{Result, project};

const FLOORS: &str = "tests/conformance-floors.json";
const DISPUTED: &str = "tests/disputed.txt";

/// How many cases pass, by `suite/area`.
type Scores = BTreeMap<String, u64>;

pub fn run(shared: &Path, raise: bool) -> Result {
    let path = project::root().join(FLOORS);
    let mut floors: Scores = serde_json::from_slice(&fs::read(&path)?)?;
    let scores = measure(shared)?;
    let shortfalls = shortfalls(&floors, &scores);
    let raised = raise_floors(&mut floors, &scores);
    if raise {
        fs::write(&path, serde_json::to_string_pretty(&floors)? + "\n")?;
        println!("Raised {raised} floors in {FLOORS}.");
    } else if raised > 0 {
        println!("{raised} scores are above their floors; keep them with --raise.");
    }
    if shortfalls.is_empty() { Ok(()) } else { Err(shortfalls.join("\n").into()) }
}

fn measure(shared: &Path) -> Result<Scores> {
    let python = project::test_python()?;
    let mut server = Server::start(&project::debug_binary()?)?;
    let runner = |script: &str| {
        let mut runner = project::command(&python, &["-B"]);
        runner.arg(shared.join(script)).args(["--endpoint", &server.endpoint]);
        runner
    };
    let mut scores = Scores::new();
    for suite in ["conformance", "reported"] {
        let report = project::work_dir()?.join(format!("{suite}.json"));
        let mut runner = runner("conformance/run.py");
        runner.args(["--project", suite, "--cases"]).arg(shared.join(suite).join("cases"));
        runner.arg("--disputed").arg(project::root().join(DISPUTED));
        project::run(runner.arg("--json").arg(&report))?;
        scores.extend(area_scores(suite, &serde_json::from_slice(&fs::read(report)?)?));
    }
    let printed = project::output(runner("recorded/run.py").args(["--failures", "0"]))?;
    print!("{printed}");
    scores.extend(printed.lines().filter_map(recorded_score));
    server.check_alive()?;
    Ok(scores)
}

fn area_scores(suite: &str, report: &Value) -> Scores {
    let mut scores = Scores::new();
    for (area, kinds) in report["areas"].as_object().into_iter().flatten() {
        for kind in ["values", "errors"] {
            let passed = kinds[kind]["passed"].as_u64().unwrap_or_default();
            scores.insert(format!("{suite}/{area}/{kind}"), passed);
        }
    }
    scores
}

/// Reads a line such as `rest_crud   12 / 40`.
fn recorded_score(line: &str) -> Option<(String, u64)> {
    let [group, passed, "/", _] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some((format!("recorded/{group}"), passed.parse().ok()?))
}

fn shortfalls(floors: &Scores, scores: &Scores) -> Vec<String> {
    let shortfall = |(area, floor): (&String, &u64)| {
        let score = scores.get(area).unwrap_or(&0);
        (score < floor).then(|| format!("{area} passes {score} cases, below its floor of {floor}"))
    };
    floors.iter().filter_map(shortfall).collect()
}

/// Returns how many rose.
fn raise_floors(floors: &mut Scores, scores: &Scores) -> usize {
    let mut higher = scores.clone();
    higher.retain(|area, score| *score > floors.get(area).copied().unwrap_or(0));
    let raised = higher.len();
    floors.extend(higher);
    raised
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(lines: &str) -> Scores {
        lines.lines().filter_map(recorded_score).collect()
    }

    #[test]
    fn floors_rise_and_never_fall() {
        let mut floors = scores("up 1 / 9\ndown 5 / 9\ngone 2 / 9");
        let run = scores("up   3 / 9\ndown 4 / 9\nnew 1 / 9\nmatched: 8 of 27 (29.6%)");
        assert_eq!(
            shortfalls(&floors, &run),
            [
                "recorded/down passes 4 cases, below its floor of 5",
                "recorded/gone passes 0 cases, below its floor of 2",
            ]
        );
        assert_eq!(raise_floors(&mut floors, &run), 2);
        assert_eq!(floors, scores("up 3 / 9\ndown 5 / 9\ngone 2 / 9\nnew 1 / 9"));
    }
}
