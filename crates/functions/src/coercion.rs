//! Implicit conversion of expressions, where literals and parameters convert more freely.

use collet_types::{Collation, StructField, Type, Value, can_coerce};

/// What type checking knows of an expression.
#[derive(Clone, Debug)]
pub struct Argument {
    pub ty: Type,
    pub literal: Option<Value>,
    /// A bare `NULL`, or `[]`.
    pub untyped: bool,
    /// A query parameter.
    pub parameter: bool,
    /// A cast of a literal or a parameter: a constant, which coerces as a column does.
    pub cast_constant: bool,
    /// From `name => value`.
    pub name: Option<String>,
    /// A bare word, such as `DAY`, in place of an expression.
    pub date_part: Option<String>,
    /// For a struct constructor, its fields, each of which coerces by its own rules.
    pub fields: Option<Vec<Argument>>,
}

impl Argument {
    pub fn of_type(ty: Type) -> Self {
        Self {
            ty,
            literal: None,
            untyped: false,
            parameter: false,
            cast_constant: false,
            name: None,
            date_part: None,
            fields: None,
        }
    }

    pub fn of_literal(value: Value, ty: Type) -> Self {
        Self { literal: Some(value), ..Self::of_type(ty) }
    }

    pub(crate) fn is_untyped_null(&self) -> bool {
        self.untyped && self.ty.element().is_none()
    }

    /// Whether it is a literal that does not state its type, as `NUMERIC '1'` does.
    pub(crate) fn is_plain_literal(&self) -> bool {
        matches!(self.literal, Some(Value::Int64(_) | Value::Float64(_) | Value::String(_)))
    }

    fn field(&self, index: usize) -> Option<Argument> {
        if let Some(fields) = &self.fields {
            return fields.get(index).cloned();
        }
        let ty = self.ty.fields()?.get(index)?.ty.clone();
        let literal = self.literal.as_ref().and_then(|value| value.children().get(index)).cloned();
        let untyped = ty == Type::Int64 && literal == Some(Value::Null);
        Some(Argument { literal, untyped, parameter: self.parameter, ..Argument::of_type(ty) })
    }
}

/// Whether the expression converts to the type without a CAST.
pub fn coerces(argument: &Argument, to: &Type) -> bool {
    match (&argument.ty, to) {
        _ if argument.untyped => argument.is_untyped_null() || to.element().is_some(),
        (from, to) if can_coerce(from, to) => true,
        (Type::Float64, Type::Numeric | Type::BigNumeric) => argument.is_plain_literal(),
        (Type::String(_), Type::Date | Type::DateTime | Type::Time | Type::Timestamp) => {
            argument.is_plain_literal() || argument.parameter
        }
        (Type::Struct(from), Type::Struct(to)) if from.len() == to.len() => to
            .iter()
            .enumerate()
            .all(|(index, to)| argument.field(index).is_some_and(|field| coerces(&field, &to.ty))),
        _ => false,
    }
}

/// The most specific type that all of them coerce to. It has the collation of any of them, and
/// the field names of the first.
pub fn supertype(arguments: &[Argument]) -> Option<Type> {
    let typed: Vec<_> = arguments.iter().filter(|argument| !argument.untyped).collect();
    let all_coerce = |ty: &Type| arguments.iter().all(|argument| coerces(argument, ty));
    let Some(first) = typed.first() else {
        let array = arguments.iter().find(|argument| !argument.is_untyped_null());
        return Some(array.map_or(Type::Int64, |array| array.ty.clone()));
    };
    if let Some(fields) = first.ty.fields() {
        let fields = fields.iter().enumerate().map(|(index, field)| {
            let column: Option<Vec<_>> = typed.iter().map(|each| each.field(index)).collect();
            Some(StructField::new(&field.name, field_supertype(&column?)?))
        });
        return Some(Type::structure(fields.collect::<Option<Vec<_>>>()?)).filter(all_coerce);
    }
    let mut candidates: Vec<_> = typed.iter().map(|argument| &argument.ty).collect();
    candidates.sort_by_key(|ty| width(ty));
    candidates.dedup();
    let common = candidates.iter().find(|ty| all_coerce(ty))?;
    Some(candidates.iter().fold((*common).clone(), |ty, other| add_collation(&ty, other)))
}

/// A `NULL` in the first struct counts as an INT64 against literals that state no type.
fn field_supertype(column: &[Argument]) -> Option<Type> {
    let is_never_a_number = |field: &Argument| {
        matches!(field.literal, Some(Value::String(_) | Value::Bytes(_) | Value::Bool(_)))
    };
    let mut typed = column.iter().filter(|field| !field.is_untyped_null()).peekable();
    let clashes =
        column.first()?.is_untyped_null() && typed.peek().is_some() && typed.all(is_never_a_number);
    supertype(column).filter(|_| !clashes)
}

/// Orders types that coerce to one another, narrowest first.
pub(crate) fn width(ty: &Type) -> usize {
    match ty {
        Type::Numeric | Type::DateTime => 1,
        Type::BigNumeric => 2,
        Type::Float64 => 3,
        _ => 0,
    }
}

/// `ty`, collated wherever `other` is.
pub(crate) fn add_collation(ty: &Type, other: &Type) -> Type {
    match (ty, other) {
        _ if !other.has_collation() => ty.clone(),
        (Type::String(Collation::Binary), Type::String(_)) => other.clone(),
        (Type::Array(element), Type::Array(other)) => Type::array(add_collation(element, other)),
        (Type::Struct(fields), Type::Struct(others)) => {
            Type::structure(fields.iter().zip(others.iter()).map(|(field, other)| {
                StructField::new(&field.name, add_collation(&field.ty, &other.ty))
            }))
        }
        _ => ty.clone(),
    }
}
