//! `UNPIVOT`, as an `Unnest` of an array with one struct for each group of columns.

use collet_plan::Expr;
use collet_syntax::ast;
use collet_types::{Result, Type};
use itertools::Itertools;

use super::from::Source;
use super::{Rows, unnest};
use crate::analyzer::Analyzer;
use crate::coerce::{Operand, assemble, common_type};
use crate::error::bail;
use crate::expr::make_struct;
use crate::scope::{Named, Names, Scope};

fn check_unique<'a>(columns: impl Iterator<Item = &'a ast::Path>) -> Result<()> {
    if let Some(path) = columns.duplicates_by(|path| path.to_string().to_lowercase()).next() {
        bail!(path.span, "Column names in UNPIVOT IN clause cannot be repeated");
    }
    Ok(())
}

impl Analyzer<'_> {
    pub(super) fn unpivot(&mut self, source: Source, unpivot: &ast::Unpivot) -> Result<Rows> {
        // Sets of several columns may share some.
        if unpivot.value_columns.len() == 1 {
            check_unique(unpivot.groups.iter().flat_map(|group| &group.columns))?;
        }
        unpivot.groups.iter().try_for_each(|group| check_unique(group.columns.iter()))?;
        let row = |group| self.unpivoted_row(group, unpivot, &source.names);
        let rows: Vec<Operand> = unpivot.groups.iter().map(row).collect::<Result<_>>()?;
        let expected = rows[0].ty();
        if let Some(misfit) = rows.iter().find(|row| !row.ty().is_equivalent(expected)) {
            bail!(
                misfit.span,
                "The datatype of column does not match with other datatypes in the IN clause. \
                 Expected {expected}, Found {}",
                misfit.ty()
            );
        }
        let ty = common_type(&rows).unwrap_or_else(|| expected.clone());
        let rows = self.coerce_all(rows, &ty)?;
        let used = rows.iter().flat_map(Expr::free_columns).collect();
        let element = self.ids.column("row", ty);
        let fields = Named::fields_of(&Expr::column(&element)).unwrap_or_default();
        let mut plan =
            unnest(source.plan, assemble(rows, Type::array(element.ty.clone())), &element);
        if !unpivot.include_nulls {
            let values = fields.iter().take(unpivot.value_columns.len());
            let present = values.map(|value| value.expr.clone().null_test().negated());
            plan = plan.filter(vec![Expr::or(present.collect())]);
        }
        let kept = source.names.columns.into_iter();
        let kept = kept.filter(|column| column.expr.free_columns().is_disjoint(&used));
        Ok(self.project(plan, kept.chain(fields).map(|column| (column.name, column.expr))))
    }

    /// A struct of the group's values, then its label.
    fn unpivoted_row(
        &mut self,
        group: &ast::UnpivotGroup,
        unpivot: &ast::Unpivot,
        names: &Names,
    ) -> Result<Operand> {
        if group.columns.len() != unpivot.value_columns.len() {
            bail!(
                group.columns[0].span,
                "Each group of UNPIVOT must have one column for each value"
            );
        }
        let mut fields = Vec::new();
        for (path, name) in group.columns.iter().zip(&unpivot.value_columns) {
            if path.parts.len() > 1 {
                bail!(path.span, "UNPIVOT IN clause cannot have qualified names or fields");
            }
            fields.push(Named::new(&name.name, self.path(path, &Scope::new(names, None))?));
        }
        let label = match &group.label {
            Some(label) => self.standalone_operand(label, "UNPIVOT")?.expr,
            None => Expr::string(group.columns.iter().join("_")),
        };
        fields.push(Named::new(&unpivot.name_column.name, label));
        Ok(Operand::computed(make_struct(fields), group.columns[0].span))
    }
}
