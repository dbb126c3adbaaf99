//! Finds the overloads of a name among all the functions that are linked.

use std::collections::HashMap;
use std::sync::LazyLock;

use collet_types::Type;

use crate::Function;
use crate::signature::{Pattern, Signature};

inventory::collect!(Function);

/// Among overloads of equal cost, the one whose types come first here wins.
const PREFERENCE: [&str; 13] = [
    "INT64",
    "FLOAT64",
    "NUMERIC",
    "BIGNUMERIC",
    "STRING",
    "BYTES",
    "BOOL",
    "DATE",
    "TIMESTAMP",
    "DATETIME",
    "TIME",
    "INTERVAL",
    "JSON",
];

/// The overloads of one name, in order of preference.
#[derive(Default)]
pub(crate) struct Overloads {
    pub functions: Vec<&'static Function>,
    pub signatures: Vec<Signature>,
}

static REGISTRY: LazyLock<HashMap<&'static str, Overloads>> = LazyLock::new(|| {
    let parse = |function: &'static Function| match Signature::parse(function.signature) {
        Some(signature) => (function, signature),
        None => panic!("malformed signature of a built-in: {}", function.signature),
    };
    let mut all: Vec<_> = all_functions().map(parse).collect();
    all.sort_by_cached_key(|(function, signature)| {
        let ranks = signature.parameters.iter().map(|each| rank(function.name, &each.pattern));
        (ranks.collect::<Vec<_>>(), function.signature)
    });
    let mut registry = HashMap::<_, Overloads>::new();
    for (function, signature) in all {
        let overloads = registry.entry(function.name).or_default();
        overloads.functions.push(function);
        overloads.signatures.push(signature);
    }
    registry
});

fn rank(function_name: &str, pattern: &Pattern) -> usize {
    match pattern {
        Pattern::Scalar(ty) => {
            let is_namesake = function_name.contains('_')
                && *ty != Type::Json
                && function_name.split('_').any(|word| word == ty.kind_name());
            let place = PREFERENCE.iter().position(|name| *name == ty.kind_name());
            if is_namesake { 0 } else { 1 + place.unwrap_or(PREFERENCE.len()) }
        }
        Pattern::Array(element) | Pattern::Range(element) => 100 + rank(function_name, element),
        _ => 50,
    }
}

pub fn all_functions() -> impl Iterator<Item = &'static Function> {
    inventory::iter::<Function>.into_iter()
}

pub(crate) fn overloads(name: &str) -> Option<&'static Overloads> {
    REGISTRY.get(name).or_else(|| REGISTRY.get(name.to_ascii_uppercase().as_str()))
}

/// The overloads of a name, in any letter case. Empty if there is no such function.
pub fn lookup(name: &str) -> &'static [&'static Function] {
    overloads(name).map_or(&[], |overloads| &overloads.functions)
}

/// Whether the argument at `index` is a bare word such as `DAY`, and not an expression.
pub fn is_date_part_position(name: &str, index: usize) -> bool {
    overloads(name)
        .iter()
        .flat_map(|overloads| &overloads.signatures)
        .filter_map(|signature| signature.parameters.get(index))
        .any(|parameter| matches!(parameter.pattern, Pattern::DatePart))
}
