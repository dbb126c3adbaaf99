//! What the operators above want of a subquery's rows, so that less is copied and paired.

use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use collet_functions::Datum;
use collet_plan::{Column, ColumnSet, Expr};
use collet_types::Result;

use super::rows::check_size;
use crate::Frame;
use crate::frame::gather;
use crate::unnest::Lists;

#[derive(Clone, Default)]
pub(super) struct Demand<'a> {
    pub columns: ColumnSet,
    /// Conditions that are tested above. A row that one of them rules out may be left out.
    pub conditions: Vec<&'a Expr>,
}

impl<'a> Demand<'a> {
    pub(super) fn of(columns: ColumnSet) -> Self {
        Self { columns, conditions: Vec::new() }
    }

    pub(super) fn reading<'e>(mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Self {
        exprs.into_iter().for_each(|expr| expr.add_free_columns(&mut self.columns));
        self
    }

    pub(super) fn testing(mut self, conditions: &[&'a Expr]) -> Self {
        self.conditions.extend(conditions);
        self.reading(conditions.iter().copied())
    }

    pub(super) fn carried(&self, columns: &[Column]) -> Carried {
        let column = |column: &Column| {
            (self.columns.contains(&column.id), new_null_array(&column.ty.arrow_type(), 1))
        };
        Carried(columns.iter().map(column).collect())
    }
}

/// For each column of an operator that repeats rows: whether it is read, and the NULL that stands
/// for it otherwise. An array that went along with each of its elements would take quadratic space.
#[derive(Debug)]
pub(super) struct Carried(Vec<(bool, ArrayRef)>);

impl Carried {
    pub(super) fn nulls(&self) -> Vec<Datum> {
        self.0.iter().map(|(_, null)| Datum::Constant(null.clone())).collect()
    }

    pub(super) fn masked(&self, columns: &[Datum]) -> Vec<Datum> {
        let mask = |(column, (is_read, null)): (&Datum, &(bool, ArrayRef))| {
            if *is_read { column.clone() } else { Datum::Constant(null.clone()) }
        };
        columns.iter().zip(&self.0).map(mask).collect()
    }

    /// These rows of `columns`, where a NULL row number gives NULLs.
    pub(super) fn pick(
        &self,
        columns: &[Datum],
        rows: &UInt32Array,
        outer: &Frame<'_>,
    ) -> Result<Vec<Datum>> {
        let pick = |(column, (is_read, null)): (&Datum, &(bool, ArrayRef))| {
            if !is_read || rows.null_count() == rows.len() {
                return Ok(Datum::Constant(null.clone()));
            }
            if let DataType::List(_) = null.data_type()
                && !column.is_constant()
            {
                let lists = Lists::new(column);
                let length = |row: u32| lists.element_count(row as usize..row as usize + 1);
                check_size(rows.iter().flatten().map(length).sum(), outer)?;
            }
            if column.is_constant() && rows.null_count() > 0 {
                let firsts = UInt32Array::new(vec![0; rows.len()].into(), rows.nulls().cloned());
                return Ok(Datum::Column(take(column.array(), &firsts, None)?));
            }
            gather(column, rows)
        };
        columns.iter().zip(&self.0).map(pick).collect()
    }
}
