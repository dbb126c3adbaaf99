//! Finds the leaves of a file from the fields that it was written with.

use arrow::datatypes::DataType;
use collet_catalog::{Segment, children};
use collet_types::{Field, FieldKind, Mode, Type, Value};

/// By position, since tables that share a segment give its fields different ids.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct LeafPlace {
    pub column: usize,
    /// Among the column's leaves.
    pub leaf: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nest {
    Struct,
    List,
}

pub(crate) struct Leaf {
    /// Among the file's leaves.
    pub index: usize,
    /// What it lies in, from the outside.
    pub(super) nests: Vec<Nest>,
    /// Canonical. A struct is one with no fields.
    pub(super) ty: DataType,
    /// In canonical units, for INT64 and NUMERIC.
    pub(super) bounds: Option<(i128, i128)>,
}

impl Leaf {
    pub(crate) fn at(segment: &Segment, LeafPlace { column, mut leaf }: LeafPlace) -> Self {
        let (fields, mut nests) = (&segment.schema.fields, Vec::new());
        let index = leaf_count(&fields[..column]) + leaf;
        let Some(mut field) = fields.get(column) else {
            let ranks = Some((0, segment.row_count.into()));
            return Self { index, nests, ty: DataType::Int64, bounds: ranks };
        };
        let ty = loop {
            nests.extend((field.mode == Mode::Repeated).then_some(Nest::List));
            match &field.kind {
                FieldKind::Record(fields) if !fields.is_empty() => {
                    nests.push(Nest::Struct);
                    for child in fields {
                        field = child;
                        let Some(rest) = leaf.checked_sub(leaves_of(child)) else { break };
                        leaf = rest;
                    }
                }
                FieldKind::Scalar(Type::Range(bound)) => {
                    nests.push(Nest::Struct);
                    break bound.arrow_type();
                }
                _ => break field.element_type().arrow_type(),
            }
        };
        let bounds = match segment.statistics.0.get(&field.id).map(|known| &known.range) {
            Some(Some((Value::Int64(low), Value::Int64(high)))) => {
                Some((i128::from(*low), i128::from(*high)))
            }
            Some(Some((Value::Numeric(low), Value::Numeric(high)))) => Some((low.0, high.0)),
            Some(_) => None,
            None => Some((0, 0)),
        };
        Self { index, nests, ty, bounds }
    }
}

/// The first leaf of the field at `path`. If it has more, also the path of each within its column.
pub(crate) fn leaves_at(fields: &[Field], path: &[usize]) -> (LeafPlace, Vec<Vec<usize>>) {
    let (mut field, mut first) = (&fields[path[0]], LeafPlace { column: path[0], leaf: 0 });
    for index in &path[1..] {
        first.leaf += leaf_count(&children(field)[..*index]);
        field = &children(field)[*index];
    }
    let mut paths = Vec::new();
    if leaves_of(field) > 1 {
        add_paths(field, path[1..].to_vec(), &mut paths);
    }
    (first, paths)
}

fn add_paths(field: &Field, path: Vec<usize>, paths: &mut Vec<Vec<usize>>) {
    let to = |index| [&path[..], &[index]].concat();
    match (&field.kind, children(field)) {
        (FieldKind::Scalar(Type::Range(_)), _) => paths.extend([to(0), to(1)]),
        (_, []) => paths.push(path),
        (_, fields) => (0..).zip(fields).for_each(|(at, child)| add_paths(child, to(at), paths)),
    }
}

fn leaf_count(fields: &[Field]) -> usize {
    fields.iter().map(leaves_of).sum()
}

fn leaves_of(field: &Field) -> usize {
    match &field.kind {
        FieldKind::Scalar(Type::Range(_)) => 2,
        _ => leaf_count(children(field)).max(1),
    }
}
