//! `SEARCH`, `TEXT_ANALYZE` and `BAG_OF_WORDS`: text as a list of tokens.

mod analyzer;
mod options;
mod query;

use std::borrow::Cow;
use std::collections::BTreeMap;

use arrow::array::{ArrayRef, StringViewArray};
use collet_functions::{Call, List, Reader, Ret, builtin, each_row};
use collet_types::{Result, Type, Value, ValueError, ValueResult};

use self::analyzer::{Analyzer, Kind};
use self::options::Options;
use self::query::Query;
use super::contains::any_of;
use super::json_scope::Scope;

#[builtin("BAG_OF_WORDS(ARRAY<STRING>) -> ARRAY<STRUCT<term STRING, count INT64>>")]
fn bag_of_words(document: List<'_, StringViewArray>) -> Vec<Value> {
    let mut counts = BTreeMap::new();
    document.iter().for_each(|term| *counts.entry(term).or_default() += 1);
    let entry = |(term, count): (Option<&str>, i64)| {
        let term = term.map_or(Value::Null, |term| Value::String(term.into()));
        Value::Struct(vec![term, Value::Int64(count)])
    };
    counts.into_iter().map(entry).collect()
}

#[builtin(
    "TEXT_ANALYZE(STRING, *, analyzer => STRING = 'LOG_ANALYZER', analyzer_options => STRING = '') -> ARRAY<STRING>"
)]
fn text_analyze<'a>(
    text: &'a str,
    kind: &Kind,
    options: &Options,
) -> ValueResult<Vec<Cow<'a, str>>> {
    Ok(Analyzer::new(*kind, options)?.tokens(text))
}

#[builtin(
    "SEARCH(ANY, STRING, *, json_scope => STRING = 'JSON_VALUES', analyzer => STRING = 'LOG_ANALYZER', analyzer_options => STRING = '') -> BOOL",
    raw
)]
fn search(call: &Call<'_>) -> Result<ArrayRef> {
    let ty = &call.arg_types[0];
    let is_searchable = matches!(ty, Type::Json | Type::Array(_) | Type::Struct(_));
    let mut texts = Reader::<Option<&str>>::new(call, 0).ok().filter(|_| *ty != Type::Json);
    let mut sources = Reader::<Option<&str>>::new(call, 1)?;
    let mut scopes = Reader::<&Scope>::new(call, 2)?;
    let mut kinds = Reader::<&Kind>::new(call, 3)?;
    let mut options = Reader::<&Options>::new(call, 4)?;
    let is_one_query = call.args[1..].iter().all(|arg| arg.is_constant());
    let mut last_query = None;
    each_row(call, &[true, true, false], &mut |row, out| {
        let analyzer = Analyzer::new(*kinds.get(row)?, options.get(row)?)?;
        let query = match &mut last_query {
            Some(query) if is_one_query => query,
            stale => {
                let is_null = || ValueError::new("The search query of SEARCH must not be NULL");
                stale.insert(Query::parse(sources.get(row)?.ok_or_else(is_null)?, &analyzer)?)
            }
        };
        let (test, scope) = (|text: &str| query.matches(text, &analyzer), scopes.get(row)?);
        let found = match &mut texts {
            Some(texts) => texts.get(row)?.map(test),
            None => match call.value(0, row) {
                Value::Null if is_searchable => None,
                value => search_fields(&value, ty, scope, &test),
            },
        };
        found.push_to(out);
        Ok(())
    })
}

/// Whether one string passes `test` by itself; NULL if none does and some STRING is NULL.
fn search_fields(
    value: &Value,
    ty: &Type,
    scope: &Scope,
    test: &dyn Fn(&str) -> bool,
) -> Option<bool> {
    let search = |(part, ty)| search_fields(part, ty, scope, test);
    match (value, ty) {
        (_, Type::String(_)) => value.as_str().map(test),
        (Value::Json(json), _) => Some(scope.any(json, test)),
        (Value::Array(items), Type::Array(ty)) => any_of(items.iter().map(|v| search((v, ty)))),
        (Value::Struct(values), Type::Struct(fields)) => {
            any_of(values.iter().zip(fields.iter().map(|field| &field.ty)).map(search))
        }
        _ => Some(false),
    }
}
