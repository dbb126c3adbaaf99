//! Maps a table's fields onto those that a segment was written with, by field id.

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array, new_null_array};
use arrow::buffer::OffsetBuffer;
use collet_catalog::children;
use collet_types::{
    Error, Field, FieldKind, Mode, Result, StructField, TimeZone, Type, cast_array, list_array,
    struct_array,
};

/// The fields along `path`.
pub(crate) fn fields_along<'a>(mut fields: &'a [Field], path: &[usize]) -> Result<Vec<&'a Field>> {
    let step = |index: &usize| {
        let field = fields.get(*index)?;
        fields = children(field);
        Some(field)
    };
    let found = path.iter().map(step).collect::<Option<Vec<_>>>().filter(|found| !found.is_empty());
    found.ok_or_else(|| Error::internal(format!("the table has no field at {path:?}")))
}

/// The position of the field with the id of `wanted`.
pub(crate) fn position(fields: &[Field], wanted: &Field) -> Option<usize> {
    // Ids ascend unless a schema change has reordered the fields.
    let sorted = fields.binary_search_by_key(&wanted.id, |field| field.id).ok();
    sorted.or_else(|| fields.iter().position(|field| field.id == wanted.id))
}

/// What a field that was added later holds in older rows: NULL, or an empty array.
pub(crate) fn absent(field: &Field, rows: usize) -> ArrayRef {
    let element = field.element_type().arrow_type();
    if field.mode != Mode::Repeated {
        return new_null_array(&element, rows);
    }
    list_array(OffsetBuffer::new_zeroed(rows), new_empty_array(&element), None)
}

/// Gives values that were written as `stored` the type and the fields that `wanted` has now.
pub(crate) fn adapt(array: ArrayRef, stored: &Field, wanted: &Field) -> Result<ArrayRef> {
    if stored.kind == wanted.kind {
        return Ok(array);
    }
    let array = collet_packed::unpack(&array)?;
    if let Some(list) = array.as_list_opt::<i32>() {
        let elements = adapt(list.values().clone(), stored, wanted)?;
        return Ok(list_array(list.offsets().clone(), elements, list.nulls().cloned()));
    }
    if let (FieldKind::Scalar(from), FieldKind::Scalar(to)) = (&stored.kind, &wanted.kind) {
        return cast_array(&array, from, to, false, &TimeZone::UTC);
    }
    let (record, stored) = (array.as_struct(), children(stored));
    let column = |field| match position(stored, field) {
        Some(index) => adapt(record.column(index).clone(), &stored[index], field),
        None => Ok(absent(field, record.len())),
    };
    let columns = children(wanted).iter().map(column).collect::<Result<_>>()?;
    Ok(struct_array(columns, record.nulls().cloned(), record.len()))
}

/// The scalar fields at or under `path`, each with its own path.
pub(crate) fn leaf_paths<'a>(fields: &'a [Field], path: &[usize]) -> Vec<(Vec<usize>, &'a Field)> {
    let under = match fields_along(fields, path).ok().and_then(|mut along| along.pop()) {
        Some(leaf) if matches!(leaf.kind, FieldKind::Scalar(_)) => {
            return vec![(path.into(), leaf)];
        }
        Some(record) => children(record).len(),
        None if path.is_empty() => fields.len(),
        None => 0,
    };
    (0..under).flat_map(|index| leaf_paths(fields, &[path, &[index]].concat())).collect()
}

/// The logical size of each of a leaf's values, if they all have the same.
pub(crate) fn fixed_width(leaf: &Field) -> Option<u64> {
    match &leaf.kind {
        FieldKind::Scalar(Type::Bool) => Some(1),
        FieldKind::Scalar(Type::Numeric | Type::Interval | Type::Range(_)) => Some(16),
        FieldKind::Scalar(Type::BigNumeric) => Some(32),
        FieldKind::Scalar(ty) => ty.arrow_type().is_primitive().then_some(8),
        FieldKind::Record(_) => None,
    }
}

/// The type of what is read at a valid `path`: the field's, or that of the first array on the way,
/// with only the fields that lead there.
pub(crate) fn type_at(fields: &[Field], path: &[usize]) -> Type {
    fn strand(field: &Field, rest: &[usize]) -> Type {
        let [index, rest @ ..] = rest else { return field.ty() };
        let record =
            Type::structure([StructField::new("", strand(&children(field)[*index], rest))]);
        if field.mode == Mode::Repeated { Type::array(record) } else { record }
    }
    match (&fields[path[0]], &path[1..]) {
        (field, rest) if rest.is_empty() || field.mode == Mode::Repeated => strand(field, rest),
        (field, rest) => type_at(children(field), rest),
    }
}
