//! Functions and operators that take a part out of a JSON value or a JSON-formatted STRING.

use std::borrow::Cow;

use collet_functions::builtin;

use crate::path::{ModalPath, Mode, Path, Step};
use crate::scan::Cursor;

#[builtin("$SUBSCRIPT(JSON, STRING) -> JSON")]
fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    Cursor::new(json).member(key)?.raw()
}

#[builtin("$SUBSCRIPT(JSON, INT64) -> JSON")]
fn element(json: &str, index: i64) -> Option<&str> {
    Cursor::new(json).element(index.try_into().ok()?)?.raw()
}

#[inline]
fn find<'a, const LEGACY: bool>(text: &'a str, path: &Path<LEGACY>) -> Option<Cursor<'a>> {
    Cursor::new(text).follow(&path.0)
}

/// Declares a body under its standard name and, for paths of the legacy dialect, its old one.
macro_rules! extractor {
    ($standard:literal, $legacy:literal, [$($ty:ident),*], $result:ty, $body:expr) => {
        extractor!(@dialect $standard, false, [$($ty),*], $result, $body);
        extractor!(@dialect $legacy, true, [$($ty),*], $result, $body);
    };
    (@dialect $signature:literal, $legacy:literal, $types:tt, $result:ty, $body:expr) => {
        const _: () = {
            #[builtin($signature, for T in $types)]
            fn extract<'a>(text: &'a str, path: &'a Path<$legacy>) -> Option<$result> {
                find(text, path).and_then($body)
            }
        };
    };
}

extractor!(
    "JSON_VALUE(T UNCOLLATED, STRING = '$') -> STRING",
    "JSON_EXTRACT_SCALAR(T UNCOLLATED, STRING = '$') -> STRING",
    [STRING, JSON],
    Cow<'a, str>,
    |mut found| found.scalar()?
);

extractor!(
    "JSON_VALUE_ARRAY(T UNCOLLATED, STRING = '$') -> ARRAY<STRING>",
    "JSON_EXTRACT_STRING_ARRAY(T UNCOLLATED, STRING = '$') -> ARRAY<STRING>",
    [STRING, JSON],
    Vec<Option<Cow<'a, str>>>,
    |mut found| found.elements(Cursor::scalar)
);

extractor!(
    "JSON_QUERY(T UNCOLLATED, STRING = '$') -> T",
    "JSON_EXTRACT(T UNCOLLATED, STRING = '$') -> T",
    [STRING],
    String,
    |mut found| found.compact().filter(|text| text != "null")
);

extractor!(
    "JSON_QUERY_ARRAY(T UNCOLLATED, STRING = '$') -> ARRAY<T>",
    "JSON_EXTRACT_ARRAY(T UNCOLLATED, STRING = '$') -> ARRAY<T>",
    [STRING],
    Vec<String>,
    |mut found| found.elements(Cursor::compact)
);

extractor!(
    "JSON_QUERY_ARRAY(T UNCOLLATED, STRING = '$') -> ARRAY<T>",
    "JSON_EXTRACT_ARRAY(T UNCOLLATED, STRING = '$') -> ARRAY<T>",
    [JSON],
    Vec<&'a str>,
    |mut found| found.elements(Cursor::raw)
);

#[builtin("JSON_EXTRACT(JSON, STRING = '$') -> JSON")]
fn json_extract<'a>(json: &'a str, path: &Path<true>) -> Option<&'a str> {
    find(json, path)?.raw()
}

#[builtin("JSON_QUERY(JSON, STRING = '$') -> JSON")]
fn json_query<'a>(json: &'a str, ModalPath(mode, path): &ModalPath) -> Option<Cow<'a, str>> {
    if *mode == Mode::Strict {
        return find(json, path)?.raw().map(Cow::Borrowed);
    }
    let found = path.0.iter().fold(vec![json], |values, step| lax_step(values, step, *mode));
    Some(format!("[{}]", found.join(",")).into())
}

/// A key looks into arrays, and an index takes what is not an array for an array of one.
fn lax_step<'a>(values: Vec<&'a str>, step: &Step, mode: Mode) -> Vec<&'a str> {
    if step.is_subscript {
        let pick = |value: &'a str| match value.starts_with('[') {
            true => Cursor::new(value).element(step.index?)?.raw(),
            false => (step.index == Some(0)).then_some(value),
        };
        return values.into_iter().filter_map(pick).collect();
    }
    let mut unwrapped = Vec::new();
    for value in values {
        unwrap_arrays(&mut Cursor::new(value), mode.unwrapped_levels(), &mut unwrapped);
    }
    unwrapped.into_iter().filter_map(|value| member(value, &step.key)).collect()
}

fn unwrap_arrays<'a>(cursor: &mut Cursor<'a>, levels: usize, out: &mut Vec<&'a str>) -> Option<()> {
    if levels > 0 && cursor.peek()? == b'[' {
        cursor.elements(|element| unwrap_arrays(element, levels - 1, out)).map(drop)
    } else {
        cursor.raw().map(|value| out.push(value))
    }
}

#[builtin("JSON_FLATTEN(JSON) -> ARRAY<JSON>")]
fn json_flatten(json: &str) -> Option<Vec<&str>> {
    let mut values = Vec::new();
    unwrap_arrays(&mut Cursor::new(json), usize::MAX, &mut values).map(|()| values)
}
