//! Array and struct constructors.

use std::cell::Cell;

use collet_plan::Expr;
use collet_syntax::{Span, ast};
use collet_types::{Result, StructField, Type};
use itertools::Itertools;

use super::{Place, implicit_alias};
use crate::analyzer::Analyzer;
use crate::coerce::{Operand, Origin, assemble, common_type};
use crate::error::bail;
use crate::scope::Named;
use crate::type_name::{array_type, expression_type};

/// Structs of structs can double in size at each level of a query.
const MAX_TYPE_SIZE: usize = 100_000;

pub fn check_size(ty: &Type, span: Span) -> Result<()> {
    let size = Cell::new(0);
    if ty.contains(&|_| size.replace(size.get() + 1) > MAX_TYPE_SIZE) {
        bail!(span, "A STRUCT can have at most {MAX_TYPE_SIZE} fields, nested ones included");
    }
    Ok(())
}

pub fn make_struct(fields: Vec<Named>) -> Expr {
    let ty = Type::structure(fields.iter().map(|field| {
        StructField::new(field.name.as_deref().unwrap_or_default(), field.expr.ty.clone())
    }));
    assemble(fields.into_iter().map(|field| field.expr).collect(), ty)
}

impl Operand {
    /// A struct that states no type.
    pub fn structure(names: Vec<Option<String>>, parts: Vec<Operand>, span: Span) -> Operand {
        let fields = names.into_iter().zip(&parts);
        let fields = fields.map(|(name, part)| Named { name, expr: part.expr.clone() });
        Operand { expr: make_struct(fields.collect()), origin: Origin::Parts(parts), span }
    }
}

impl Analyzer<'_> {
    pub(super) fn array(
        &mut self,
        element_type: Option<&ast::TypeName>,
        elements: &[ast::Expr],
        span: Span,
        place: Place,
    ) -> Result<Operand> {
        let elements = self.operands(elements, place)?;
        let (element, origin) = match element_type {
            Some(stated) => (expression_type(stated)?, Origin::Computed),
            None if elements.is_empty() => (Type::Int64, Origin::Untyped),
            None => {
                let Some(common) = common_type(&elements) else {
                    let types = elements.iter().map(Operand::type_name).unique().join(", ");
                    bail!(
                        span,
                        "Array elements of types {{{types}}} do not have a common supertype"
                    );
                };
                match elements.iter().all(Operand::is_bare_literal) {
                    true => (common, Origin::Literal),
                    false => (common, Origin::Computed),
                }
            }
        };
        if let Some(misfit) = elements.iter().find(|operand| !operand.coerces_to(&element)) {
            bail!(misfit.span, "Array element type {} does not coerce to {element}", misfit.ty());
        }
        let elements = self.coerce_all(elements, &element)?;
        Ok(Operand { expr: assemble(elements, array_type(element, span)?), origin, span })
    }

    pub(super) fn untyped_struct(
        &mut self,
        fields: &[ast::Aliased],
        span: Span,
        place: Place,
    ) -> Result<Operand> {
        let names = fields.iter().map(|field| {
            field.alias.as_ref().or(implicit_alias(&field.expr)).map(|alias| alias.name.clone())
        });
        let parts = self.operands(fields.iter().map(|field| &field.expr), place)?;
        Ok(Operand::structure(names.collect(), parts, span))
    }

    pub(super) fn tuple(
        &mut self,
        fields: &[ast::Expr],
        span: Span,
        place: Place,
    ) -> Result<Operand> {
        Ok(Operand::structure(vec![None; fields.len()], self.operands(fields, place)?, span))
    }

    pub(super) fn typed_struct(
        &mut self,
        ty: &ast::TypeName,
        values: &[ast::Aliased],
        span: Span,
        place: Place,
    ) -> Result<Expr> {
        let ty = expression_type(ty)?;
        let fields = ty.fields().unwrap_or_default();
        if fields.len() != values.len() {
            bail!(
                span,
                "STRUCT type has {} fields but constructor call has {} fields",
                fields.len(),
                values.len()
            );
        }
        let mut parts = Vec::new();
        for ((value, field), position) in values.iter().zip(fields).zip(1..) {
            if let Some(alias) = &value.alias {
                bail!(
                    alias.span,
                    "STRUCT constructors cannot specify both an explicit type and field names with AS"
                );
            }
            let operand = self.operand(&value.expr, place)?;
            if !operand.coerces_to(&field.ty) {
                bail!(
                    operand.span,
                    "Struct field {position} has type {} which does not coerce to {}",
                    operand.ty(),
                    field.ty
                );
            }
            parts.push(self.coerce(operand, &field.ty)?);
        }
        Ok(assemble(parts, ty))
    }
}
