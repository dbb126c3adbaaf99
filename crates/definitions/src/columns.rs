//! What columns inherit from their table, and the rules for how they round.

use collet_types::{Collation, Error, Field, FieldKind, Result, Rounding, Type};

use crate::about::is_longer;

const MAX_DESCRIPTION_CHARS: usize = 1024;

const ROUNDINGS: [Rounding; 2] = [Rounding::HalfAwayFromZero, Rounding::HalfEven];

pub fn rounding_name(rounding: Rounding) -> &'static str {
    if rounding == Rounding::HalfEven { "ROUND_HALF_EVEN" } else { "ROUND_HALF_AWAY_FROM_ZERO" }
}

/// `None` for the name that chooses no mode.
pub fn parse_rounding(name: &str) -> Result<Option<Rounding>> {
    let found = ROUNDINGS.into_iter().find(|mode| rounding_name(*mode).eq_ignore_ascii_case(name));
    if found.is_some() || name.is_empty() || name == "ROUNDING_MODE_UNSPECIFIED" {
        return Ok(found);
    }
    Err(Error::invalid(format!(
        "Invalid rounding mode \"{name}\": it must be ROUND_HALF_AWAY_FROM_ZERO or ROUND_HALF_EVEN"
    )))
}

pub fn is_decimal(field: &Field) -> bool {
    matches!(field.kind, FieldKind::Scalar(Type::Numeric | Type::BigNumeric))
}

/// Where the field of this name, in any letter case, is in `fields`.
pub fn field_position(fields: &[Field], name: &str) -> Option<usize> {
    fields.iter().position(|field| is_same_column(&field.name, name))
}

pub fn is_same_column(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.to_lowercase() == b.to_lowercase()
}

/// What a new field gets if it states none.
#[derive(Clone, Copy, Debug, Default)]
pub struct ColumnDefaults {
    pub collation: Collation,
    pub rounding: Option<Rounding>,
}

impl ColumnDefaults {
    /// Gives them to each of `fields`, at any depth, that is not among the `old` ones. One that
    /// is keeps what it had.
    pub fn apply(self, fields: &mut [Field], old: &[Field]) {
        for (position, field) in fields.iter_mut().enumerate() {
            let before = (old.get(position).into_iter().chain(old))
                .find(|before| is_same_column(&before.name, &field.name));
            if is_decimal(field) && field.rounding.is_none() {
                field.rounding = before.map_or(self.rounding, |before| before.rounding);
            }
            match (&mut field.kind, before.map(|before| &before.kind)) {
                (FieldKind::Scalar(Type::String(own @ Collation::Binary)), before) => {
                    *own = match before {
                        Some(FieldKind::Scalar(Type::String(kept))) => *kept,
                        _ => self.collation,
                    };
                }
                (FieldKind::Record(fields), Some(FieldKind::Record(old))) => {
                    self.apply(fields, old)
                }
                (FieldKind::Record(fields), _) => self.apply(fields, &[]),
                (FieldKind::Scalar(_), _) => {}
            }
        }
    }
}

pub(crate) fn check_columns(fields: &[Field], prefix: &str) -> Result<()> {
    for field in fields {
        let invalid = |fault| Err(Error::invalid(format!("Field {prefix}{} {fault}", field.name)));
        if field.rounding.is_some() && !is_decimal(field) {
            return invalid("has a rounding mode, which only NUMERIC and BIGNUMERIC can have");
        }
        if field.default.is_some() && !prefix.is_empty() {
            return invalid("has a default value, which only a top-level column can have");
        }
        if is_longer(field.description.as_deref(), MAX_DESCRIPTION_CHARS) {
            return Err(Error::invalid(format!(
                "The description for field {prefix}{} is too long. The maximum length is \
                 {MAX_DESCRIPTION_CHARS} characters.",
                field.name
            )));
        }
        if let FieldKind::Record(fields) = &field.kind {
            check_columns(fields, &format!("{prefix}{}.", field.name))?;
        }
    }
    Ok(())
}
