//! The items of `SET`, which give new values to columns and to the fields inside them.

use collet_plan::{Expr, ExprKind};
use collet_syntax::ast::{self, UpdateItem};
use collet_types::Result;

use super::clause::Effect;
use super::target::Target;
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::expr::Place;
use crate::scope::{Named, Scope};

struct Assigned<'a> {
    /// The position of a column, then of a field in each STRUCT on the way down.
    path: Vec<usize>,
    written: &'a ast::Path,
    value: Expr,
}

impl Analyzer<'_> {
    /// Each value is computed from the row as it was.
    pub(super) fn update(
        &mut self,
        items: &[UpdateItem],
        target: &Target,
        scope: &Scope,
    ) -> Result<Effect> {
        let mut all = Vec::<Assigned>::new();
        for item in items {
            let new = self.assigned(item, target, scope)?;
            let overlaps = |old: &&Assigned| old.path.iter().zip(&new.path).all(|(a, b)| a == b);
            match (all.iter().find(overlaps), new.written) {
                (None, _) => all.push(new),
                (Some(old), name) if old.path == new.path => {
                    bail!(name.span, "Update item {name} assigned more than once")
                }
                (Some(old), name) => {
                    bail!(name.span, "Update item {name} overlaps with {}", old.written)
                }
            }
        }
        let olds = target.columns.iter().map(Expr::column).collect();
        self.new_values(olds, all, 0).map(Effect::Update)
    }

    fn assigned<'a>(
        &mut self,
        UpdateItem { target: written, value }: &'a UpdateItem,
        target: &Target,
        scope: &Scope,
    ) -> Result<Assigned<'a>> {
        let old = self.path(written, &Scope::new(&target.names, None))?;
        let Some(path) = position(&old, target) else {
            if let ExprKind::MakeStruct(_) = old.kind {
                bail!(written.span, "Updating the entire row is not supported");
            }
            bail!(
                written.span,
                "UPDATE ... SET requires a column or a field of a STRUCT, which {written} is not"
            );
        };
        let value = match (&value.kind, path.as_slice()) {
            (ast::ExprKind::Default, [at]) => self.default_of(&target.fields[*at], value.span)?,
            (ast::ExprKind::Default, _) => Expr::null(old.ty),
            _ => {
                let value = self.operand(value, Place::scalar(scope, "UPDATE clause"))?;
                if !value.coerces_to(&old.ty) {
                    bail!(
                        value.span,
                        "Value of type {} cannot be assigned to {written}, which has type {}",
                        value.ty(),
                        old.ty
                    );
                }
                self.coerce(value, &old.ty)?
            }
        };
        Ok(Assigned { path, written, value })
    }

    /// For each of `olds`, which lie `depth` structs down, its new value if it gets one.
    fn new_values(
        &self,
        olds: Vec<Expr>,
        all: Vec<Assigned>,
        depth: usize,
    ) -> Result<Vec<Option<Expr>>> {
        let mut groups: Vec<Vec<Assigned>> = olds.iter().map(|_| Vec::new()).collect();
        all.into_iter().for_each(|one| groups[one.path[depth]].push(one));
        let new_value = |(old, mut group): (Expr, Vec<Assigned>)| match group.first() {
            None => Ok(None),
            Some(whole) if whole.path.len() == depth + 1 => Ok(group.pop().map(|one| one.value)),
            Some(_) => self.with_fields(old, group, depth + 1).map(Some),
        };
        olds.into_iter().zip(groups).map(new_value).collect()
    }

    fn with_fields(&self, old: Expr, all: Vec<Assigned>, depth: usize) -> Result<Expr> {
        let (span, ty) = (all[0].written.span, old.ty.clone());
        let olds = Named::fields_of(&old).unwrap_or_default().into_iter().map(|field| field.expr);
        let olds: Vec<_> = olds.collect();
        let fields = self.new_values(olds.clone(), all, depth)?.into_iter().zip(olds);
        let fields = fields.map(|(new, old)| new.unwrap_or(old)).collect();
        let message = Expr::string(format!("Cannot set field of NULL {ty}"));
        let failure = self.apply("ERROR", vec![Operand::computed(message, span)], span)?;
        let if_null = (old.null_test(), Expr::new(failure.kind, ty.clone()));
        Ok(Expr::case(vec![if_null], Expr::new(ExprKind::MakeStruct(fields), ty)))
    }
}

/// Where `expr` lies in the target's row, if it is a column or a field of one.
fn position(expr: &Expr, target: &Target) -> Option<Vec<usize>> {
    match &expr.kind {
        ExprKind::Column(id) => Some(vec![target.columns.iter().position(|own| own.id == *id)?]),
        ExprKind::Field { input, index } => Some([position(input, target)?, vec![*index]].concat()),
        _ => None,
    }
}
