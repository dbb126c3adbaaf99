//! Functions that change a JSON value at a path. A path that does not fit changes nothing.

use arrow::array::ArrayRef;
use collet_functions::{Call, Reader, Ret, builtin, each_row};
use collet_types::json::{Json, MAX_DEPTH, too_deep};
use collet_types::{Result, ValueError, ValueResult};

use crate::encode::{encode_argument, has_encodings};
use crate::path::{Path, Step};
use crate::tree;

/// The longest array that padding with nulls may make.
const MAX_PADDED_LENGTH: usize = 1_000_000;

fn steps_of(Path(steps): &Path) -> ValueResult<&[Step]> {
    if steps.iter().any(|step| step.is_subscript && step.index.is_none()) {
        return Err(ValueError::new("An index in a JSONPath must not be negative"));
    }
    Ok(steps)
}

fn find<'a>(json: &'a mut Json, steps: &[Step]) -> Option<&'a mut Json> {
    steps.iter().try_fold(json, |json, step| match json {
        Json::Object(members) if !step.is_subscript => members.get_mut(&step.key),
        Json::Array(items) if step.is_subscript => items.get_mut(step.index?),
        _ => None,
    })
}

/// The array that `json` is, or becomes if it is null, padded with nulls to `length`.
fn padded(json: &mut Json, length: usize) -> ValueResult<Option<&mut Vec<Json>>> {
    if *json == Json::Null {
        *json = Json::Array(Vec::new());
    }
    let Json::Array(items) = json else { return Ok(None) };
    if length > items.len().max(MAX_PADDED_LENGTH) {
        return Err(ValueError::new(format!("Exceeded maximum array size of {MAX_PADDED_LENGTH}")));
    }
    items.resize(length.max(items.len()), Json::Null);
    Ok(Some(items))
}

/// As `find`, making whatever is missing or null on the way.
fn create<'a>(json: &'a mut Json, steps: &[Step]) -> ValueResult<Option<&'a mut Json>> {
    let Some((step, rest)) = steps.split_first() else { return Ok(Some(json)) };
    if *json == Json::Null && !step.is_subscript {
        *json = Json::Object(Default::default());
    }
    let child = match (json, step.is_subscript, step.index) {
        (Json::Object(members), false, _) => Some(members.entry(step.key.clone()).or_default()),
        (json, true, Some(index)) => {
            padded(json, index.saturating_add(1))?.map(|items| &mut items[index])
        }
        _ => None,
    };
    child.map_or(Ok(None), |child| create(child, rest))
}

/// Applies `change` for each path that is not NULL, from left to right. `paths` are the indices of
/// those arguments, and `change` is given that index and the row.
fn mutate(
    call: &Call<'_>,
    paths: impl Iterator<Item = usize> + Clone,
    mut change: impl FnMut(&mut Json, &[Step], usize, usize) -> ValueResult<()>,
) -> Result<ArrayRef> {
    let mut documents = Reader::<Option<&str>>::new(call, 0)?;
    let mut readers = Reader::<Option<&Path>>::all(call, paths.clone())?;
    each_row(call, &[true], &mut |row, out| {
        let mut json = documents.get(row)?.map(tree).transpose()?;
        for (index, reader) in paths.clone().zip(&mut readers) {
            // A bad path is an error even for a NULL document.
            let steps = reader.get(row)?.map(steps_of).transpose()?;
            let (Some(json), Some(steps)) = (&mut json, steps) else { continue };
            change(json, steps, index, row)?;
            // Depth grows with each change, and walking the tree takes stack for each level.
            if json.depth() > MAX_DEPTH {
                return Err(too_deep());
            }
        }
        json.map(|json| json.to_string()).push_to(out);
        Ok(())
    })
}

/// The value that follows a path, and the flag that ends the call.
struct Operand {
    value: Json,
    is_sql_array: bool,
    flag: bool,
}

impl Operand {
    /// What to add to an array: each element if the flag says so, and nothing for a NULL array.
    fn into_items(self) -> Option<Vec<Json>> {
        match self.value {
            Json::Array(items) if self.flag && self.is_sql_array => Some(items),
            Json::Null if self.flag && self.is_sql_array => None,
            value => Some(vec![value]),
        }
    }
}

/// For functions of the form `(json, path, value, ..., flag)`. A NULL flag changes nothing.
fn mutate_with_values(
    call: &Call<'_>,
    change: fn(&mut Json, &[Step], Operand) -> ValueResult<()>,
) -> Result<ArrayRef> {
    let last = call.args.len() - 1;
    let mut flags = Reader::<Option<bool>>::new(call, last)?;
    mutate(call, (1..last).step_by(2), |json, steps, index, row| {
        let Some(flag) = flags.get(row)? else { return Ok(()) };
        let is_sql_array = call.arg_types[index + 1].element().is_some();
        change(
            json,
            steps,
            Operand { value: encode_argument(call, index + 1, row)?, is_sql_array, flag },
        )
    })
}

#[builtin(
    "JSON_SET(JSON, STRING, ANY, (STRING, ANY)..., *, create_if_missing => BOOL = TRUE) -> JSON",
    check = has_encodings,
    raw
)]
fn json_set(call: &Call<'_>) -> Result<ArrayRef> {
    mutate_with_values(call, |json, steps, operand| {
        if let Some(place) = if operand.flag { create(json, steps)? } else { find(json, steps) } {
            *place = operand.value;
        }
        Ok(())
    })
}

#[builtin(
    "JSON_ARRAY_APPEND(JSON, STRING, ANY, (STRING, ANY)..., \
     *, append_each_element => BOOL = TRUE) -> JSON",
    check = has_encodings,
    raw
)]
fn json_array_append(call: &Call<'_>) -> Result<ArrayRef> {
    mutate_with_values(call, |json, steps, operand| {
        if let Some(added) = operand.into_items()
            && let Some(target) = find(json, steps)
            && let Some(items) = padded(target, 0)?
        {
            items.extend(added);
        }
        Ok(())
    })
}

#[builtin(
    "JSON_ARRAY_INSERT(JSON, STRING, ANY, (STRING, ANY)..., \
     *, insert_each_element => BOOL = TRUE) -> JSON",
    check = has_encodings,
    raw
)]
fn json_array_insert(call: &Call<'_>) -> Result<ArrayRef> {
    mutate_with_values(call, |json, steps, operand| {
        if let [parents @ .., Step { index: Some(index), is_subscript: true, .. }] = steps
            && let Some(target) = find(json, parents)
            && let Some(added) = operand.into_items()
            && let Some(items) = padded(target, index.saturating_add(added.is_empty().into()))?
        {
            items.splice(*index..*index, added);
        }
        Ok(())
    })
}

#[builtin("JSON_REMOVE(JSON, STRING, STRING...) -> JSON", raw)]
fn json_remove(call: &Call<'_>) -> Result<ArrayRef> {
    mutate(call, 1..call.args.len(), |json, steps, _, _| {
        let (last, parents) =
            steps.split_last().ok_or_else(|| ValueError::new("The JSONPath cannot be '$'"))?;
        match (find(json, parents), last.is_subscript, last.index) {
            (Some(Json::Object(members)), false, _) => _ = members.remove(&last.key),
            (Some(Json::Array(items)), true, Some(index)) if index < items.len() => {
                items.remove(index);
            }
            _ => {}
        }
        Ok(())
    })
}

#[builtin(
    "JSON_STRIP_NULLS(JSON, STRING = '$', \
     *, include_arrays => BOOL = TRUE, remove_empty => BOOL = FALSE) -> JSON"
)]
fn json_strip_nulls(
    json: Option<&str>,
    path: Option<&Path>,
    include_arrays: Option<bool>,
    remove_empty: Option<bool>,
) -> ValueResult<Option<String>> {
    let steps = path.map(steps_of).transpose()?;
    let Some(mut json) = json.map(tree).transpose()? else { return Ok(None) };
    if let (Some(steps), Some(arrays), Some(empty)) = (steps, include_arrays, remove_empty)
        && let Some(target) = find(&mut json, steps)
        && !strip(target, arrays, empty)
    {
        *target = Json::Null;
    }
    Ok(Some(json.to_string()))
}

/// Strips the inside of `json`, and tells whether what is left is worth keeping.
fn strip(json: &mut Json, include_arrays: bool, remove_empty: bool) -> bool {
    match json {
        Json::Null => false,
        Json::Object(members) => {
            members.retain(|_, value| strip(value, include_arrays, remove_empty));
            !(remove_empty && members.is_empty())
        }
        Json::Array(items) => {
            items.retain_mut(|item| strip(item, include_arrays, remove_empty) || !include_arrays);
            !(remove_empty && include_arrays && items.is_empty())
        }
        _ => true,
    }
}
