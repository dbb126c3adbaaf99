//! Checks the rules of the codebase that no linter knows.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::Result;
use crate::project::{self, cargo};

pub fn run() -> Result {
    let metadata = project::output(&mut cargo(&["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut faults: Vec<_> = items(&metadata["packages"]).flat_map(dependency_faults).collect();
    for folder in ["crates", "xtask"] {
        check_headers(&project::root().join(folder), &mut faults)?;
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn dependency_faults(package: &Value) -> Vec<String> {
    let name = package["name"].as_str().unwrap_or_default();
    let fault = |used: &str| match name {
        "xtask" if used.starts_with("collet") => Some(format!("xtask must not link {used}")),
        "collet-engine" => None,
        _ => used
            .starts_with("datafusion")
            .then(|| format!("{name} depends on {used}, as only collet-engine may")),
    };
    items(&package["dependencies"]).filter_map(|used| fault(used["name"].as_str()?)).collect()
}

fn check_headers(folder: &Path, faults: &mut Vec<String>) -> Result {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            check_headers(&path, faults)?;
        } else if path.extension().is_some_and(|extension| extension == "rs")
            && !fs::read_to_string(&path)?.starts_with("//! ")
        {
            faults.push(format!("{} must start with a `//!` that names its job", path.display()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_engine_may_use_datafusion() {
        let faults = |name, used| {
            dependency_faults(&json!({"name": name, "dependencies": [{"name": used}]})).len()
        };
        assert_eq!(faults("collet-engine", "datafusion-common"), 0);
        assert_eq!(faults("collet-plan", "collet-types"), 0);
        assert_eq!(faults("collet-plan", "datafusion-common"), 1);
        assert_eq!(faults("xtask", "collet-types"), 1);
    }
}
