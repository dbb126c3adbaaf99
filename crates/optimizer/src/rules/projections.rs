//! Removes projections that compute nothing, and joins those that follow each other.

use collet_plan::{Column, ColumnId, Expr, ExprKind, Plan, Query};
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use crate::exprs::{is_trivial, take};
use crate::rename::rename;
use crate::visit;

/// The column that each id stands for. In generated SQL nearly every id is an alias.
#[derive(Default)]
struct Originals {
    columns: Vec<Column>,
    /// By id, a position in `columns`.
    positions: Vec<Option<u32>>,
}

impl Originals {
    fn position(&self, id: ColumnId) -> Option<u32> {
        *self.positions.get(id.0 as usize)?
    }

    fn get(&self, id: ColumnId) -> Option<&Column> {
        Some(&self.columns[self.position(id)? as usize])
    }

    fn set(&mut self, ColumnId(id): ColumnId, position: Option<u32>) {
        self.positions.resize(self.positions.len().max(id as usize + 1), None);
        self.positions[id as usize] = position;
    }

    fn define(&mut self, column: &Column) {
        self.set(column.id, Some(self.columns.len() as u32));
        self.columns.push(column.clone());
    }

    /// If `column` only copies another, makes it stand for that one, which is returned.
    fn alias(&mut self, column: &Column, value: &Expr) -> Option<&Column> {
        let source = self.get(value.as_column()?).filter(|source| source.ty == column.ty)?.id;
        self.set(column.id, self.position(source));
        self.get(source)
    }
}

/// Makes everything that reads a mere new name for a column read that column.
pub fn remove_aliases(query: &mut Query) {
    let mut originals = Originals::default();
    visit::operators(&mut query.plan, &mut |operator| {
        rename(operator, |id| originals.get(id));
        if let Plan::Project { input, columns } = operator {
            if columns.iter().all(|(column, value)| originals.alias(column, value).is_some()) {
                *operator = input.take();
                return;
            }
            let mut seen = HashSet::with_capacity(columns.len());
            columns.retain_mut(|(column, value)| {
                if let Some(source) = originals.alias(column, value) {
                    *column = source.clone();
                }
                seen.insert(column.id)
            });
        }
        operator.defined_columns().into_iter().for_each(|column| originals.define(column));
    });
    for output in &mut query.output {
        if let Some(source) = originals.get(output.column.id).filter(|s| s.id != output.column.id) {
            output.column = source.clone();
        }
    }
}

fn passes_through((column, expr): &(Column, Expr)) -> bool {
    expr.as_column() == Some(column.id)
}

pub fn merge(query: &mut Query) {
    visit::operators(&mut query.plan, &mut |operator| {
        let Plan::Project { input, columns } = operator else { return };
        if columns.iter().all(passes_through) {
            *operator = input.take();
        } else if let Plan::Project { input: source, columns: inner } = &mut **input
            && can_merge(columns, inner)
        {
            let computed = inner.drain(..).filter(|entry| !passes_through(entry));
            let mut definitions: HashMap<_, _> = computed.map(|(c, expr)| (c.id, expr)).collect();
            for (_, expr) in columns {
                visit::parts(expr, &mut |part| {
                    let Some(id) = part.as_column() else { return };
                    match definitions.get_mut(&id) {
                        Some(definition) if is_trivial(definition) => *part = definition.clone(),
                        // It has no other use.
                        Some(definition) => *part = take(definition),
                        None => {}
                    }
                });
            }
            **input = source.take();
        }
    });
}

/// Whether each inner expression would still run at most once for a row, with its errors uncaught.
fn can_merge(outer: &[(Column, Expr)], inner: &[(Column, Expr)]) -> bool {
    let mut uses = HashMap::with_capacity(outer.len());
    for (_, expr) in outer {
        count_uses(expr, &mut uses);
    }
    inner.iter().all(|(column, expr)| {
        is_trivial(expr)
            || uses.get(&column.id).is_none_or(|uses| *uses == 1 && !expr.is_volatile())
    })
}

fn count_uses(expr: &Expr, uses: &mut HashMap<ColumnId, usize>) {
    match &expr.kind {
        ExprKind::Column(id) => *uses.entry(*id).or_default() += 1,
        ExprKind::Subquery(_) | ExprKind::Try { .. } => {
            expr.free_columns().into_iter().for_each(|id| *uses.entry(id).or_default() += 2);
        }
        _ => expr.operands().into_iter().for_each(|operand| count_uses(operand, uses)),
    }
}
