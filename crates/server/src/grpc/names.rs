//! Resource names, such as `projects/p/datasets/d/tables/t`.

use collet_types::{DatasetName, Error, Result, TableName};

/// The id that follows each of `kinds`, if `name` is made of just those.
pub fn ids<'a, const N: usize>(name: &'a str, kinds: [&str; N]) -> Result<[&'a str; N]> {
    let parts: Vec<_> = name.split('/').collect();
    let fits = |(pair, kind): (&[&str], &str)| pair[0] == kind && !pair[1].is_empty();
    if parts.len() != 2 * N || !parts.chunks(2).zip(kinds).all(fits) {
        let form = kinds.map(|kind| format!("{kind}/ID")).join("/");
        return Err(Error::invalid(format!(
            "Invalid resource name: expected {form}, got {name:?}"
        )));
    }
    Ok(std::array::from_fn(|at| parts[2 * at + 1]))
}

pub fn table_of(name: &str) -> Result<TableName> {
    let [project, dataset, table] = ids(name, ["projects", "datasets", "tables"])?;
    Ok(DatasetName::new(project, dataset).table(table))
}
