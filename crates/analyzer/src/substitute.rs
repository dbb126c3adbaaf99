//! Replaces parts of expressions, as grouping does with its keys.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use collet_functions::Volatility;
use collet_plan::{Column, ColumnId, ColumnSet, Expr, ExprKind, IdGenerator, Plan};
use collet_types::Value;
use foldhash::{HashMap, HashMapExt};

use crate::expr::{let_in, make_struct};
use crate::scope::Named;

const MAX_CHEAP_PARTS: usize = 64;

/// The name of the variable that [`mark_as_call`] defines. No identifier is empty.
const CALL_MARK: &str = "";

#[derive(Default)]
pub struct Substitution {
    columns: HashMap<ColumnId, Expr>,
    patterns: Vec<(Expr, Expr)>,
}

impl Substitution {
    pub fn add_column(&mut self, column: ColumnId, replacement: Expr) {
        self.columns.entry(column).or_insert(replacement);
    }

    /// A constant is no pattern: the `1` of `x + 1` is not the key of `GROUP BY 1`.
    pub fn add(&mut self, pattern: &Expr, replacement: &Column) {
        match pattern.as_column() {
            Some(column) => self.add_column(column, Expr::column(replacement)),
            None if pattern.free_columns().is_empty() || pattern.any(&is_random) => {}
            None => self.patterns.push((pattern.clone(), Expr::column(replacement))),
        }
    }

    /// Forgets the patterns that can be computed from the columns and field paths among the others.
    pub fn drop_derived_patterns(&mut self) {
        let is_path = |(pattern, _): &(Expr, Expr)| path_length(pattern).is_some();
        let mut others: Vec<_> = self.patterns.extract_if(.., |entry| !is_path(entry)).collect();
        others.retain(|(pattern, _)| {
            let mut replaced = pattern.clone();
            self.apply(&mut replaced);
            !replaced.free_columns().is_disjoint(&pattern.free_columns())
        });
        self.patterns.extend(others);
    }

    pub fn replaces_fields(&self) -> bool {
        self.patterns.iter().any(|(pattern, _)| path_length(pattern).is_some())
    }

    /// The columns that it replaces only as parts of computed expressions.
    pub fn hidden_columns(&self) -> ColumnSet {
        let (mut hidden, mut roots) = (ColumnSet::new(), ColumnSet::new());
        for (pattern, _) in &self.patterns {
            let is_path = path_length(pattern).is_some();
            pattern.add_free_columns(if is_path { &mut roots } else { &mut hidden });
        }
        hidden.retain(|id| !roots.contains(id) && !self.columns.contains_key(id));
        hidden
    }

    pub fn find(&self, expr: &Expr) -> Option<&Expr> {
        match expr.as_column() {
            Some(column) => self.columns.get(&column),
            None => self
                .patterns
                .iter()
                .find(|(pattern, _)| same_expr(pattern, expr))
                .map(|(_, replacement)| replacement),
        }
    }

    /// Replaces the largest parts that match, also inside subqueries.
    pub fn apply(&self, expr: &mut Expr) {
        self.apply_where(expr, |_| true);
    }

    /// Replaces only columns and field paths.
    pub fn apply_to_paths(&self, expr: &mut Expr) {
        self.apply_where(expr, |part| path_length(part).is_some());
    }

    fn apply_where(&self, expr: &mut Expr, is_wanted: fn(&Expr) -> bool) {
        if is_wanted(expr)
            && let Some(replacement) = self.find(expr)
        {
            *expr = replacement.clone();
            return;
        }
        expr.operands_mut().into_iter().for_each(|operand| self.apply_where(operand, is_wanted));
        if let ExprKind::Subquery(subquery) = &mut expr.kind {
            self.apply_to_plan(&mut subquery.plan, is_wanted);
        }
    }

    fn apply_to_plan(&self, plan: &mut Plan, is_wanted: fn(&Expr) -> bool) {
        plan.exprs_mut().into_iter().for_each(|expr| self.apply_where(expr, is_wanted));
        plan.inputs_mut().into_iter().for_each(|input| self.apply_to_plan(input, is_wanted));
    }
}

/// Equal but for the ids of the columns that `Let` defines.
pub fn same_expr(a: &Expr, b: &Expr) -> bool {
    let comparable =
        a.ty == b.ty && std::mem::discriminant(&a.kind) == std::mem::discriminant(&b.kind);
    comparable && (a == b || has_let(a) && has_let(b) && renumbered(a) == renumbered(b))
}

fn is_random(expr: &Expr) -> bool {
    crate::catalog::call_volatility(expr) == Volatility::Volatile
}

fn has_let(expr: &Expr) -> bool {
    expr.any(&|part| matches!(part.kind, ExprKind::Let { .. }))
}

/// Whether a second copy would mean the same and keep column ids unique.
pub fn is_copyable(expr: &Expr) -> bool {
    expr.as_column().is_some() || !has_let(expr) && !expr.has_subquery() && !expr.is_volatile()
}

/// Whether it is copyable, and so small that copies of copies do not grow without bound.
pub fn is_cheap_to_copy(expr: &Expr) -> bool {
    let parts = Cell::new(0);
    !expr.any(&|_| parts.replace(parts.get() + 1) > MAX_CHEAP_PARTS) && is_copyable(expr)
}

/// `body`, as the result of a function. Subqueries never compare equal, but [`same_expr`] knows
/// two such results to be the same from the function and its arguments.
pub fn mark_as_call(
    body: Expr,
    function: &str,
    mut arguments: Vec<Named>,
    ids: &mut IdGenerator,
) -> Expr {
    arguments.push(Named::new("", Expr::string(function)));
    let call = make_struct(arguments);
    let_in(ids.column(CALL_MARK, call.ty.clone()), call, body)
}

/// The number of steps in a column's field path, if the expression is one.
pub fn path_length(expr: &Expr) -> Option<usize> {
    match &expr.kind {
        ExprKind::Column(_) => Some(0),
        ExprKind::Field { input, .. } => path_length(input).map(|length| length + 1),
        _ => None,
    }
}

/// A copy whose `Let` columns are numbered by position, from the top of the range of ids.
fn renumbered(expr: &Expr) -> Expr {
    fn visit(expr: &mut Expr, ids: &mut HashMap<ColumnId, ColumnId>) {
        match &mut expr.kind {
            ExprKind::Let { column, body, .. } => {
                if *column.name == *CALL_MARK {
                    body.kind = ExprKind::Literal(Value::Null);
                }
                let id = ColumnId(u32::MAX - ids.len() as u32);
                ids.insert(std::mem::replace(&mut column.id, id), id);
            }
            ExprKind::Column(id) => *id = *ids.get(id).unwrap_or(id),
            _ => {}
        }
        expr.operands_mut().into_iter().for_each(|operand| visit(operand, ids));
    }
    let mut copy = expr.clone();
    visit(&mut copy, &mut HashMap::new());
    copy
}

/// Like [`columns_named_by`], but a field path is one input, which `exprs` then name by a new id.
/// An enclosing query may have grouped by the field and not by its struct.
pub fn paths_named_by(exprs: &mut [&mut Expr], ids: &mut IdGenerator) -> Vec<(ColumnId, Expr)> {
    let paths = RefCell::new(Vec::new());
    for expr in exprs.iter() {
        let free = expr.free_columns();
        expr.any(&|part| {
            if path_length(part) > Some(0) && part.free_columns().is_subset(&free) {
                paths.borrow_mut().push(part.clone());
            }
            false
        });
    }
    let (mut naming, mut definitions) = (Substitution::default(), HashMap::new());
    for path in paths.into_inner() {
        if naming.find(&path).is_none() {
            let column = ids.column("field", path.ty.clone());
            naming.add(&path, &column);
            definitions.insert(column.id, path);
        }
    }
    exprs.iter_mut().for_each(|expr| naming.apply(expr));
    let define = |(id, column)| (id, definitions.remove(&id).unwrap_or(column));
    columns_named_by(exprs).into_iter().map(define).collect()
}

/// A reference to each column that `exprs` name and do not define.
pub fn columns_named_by(exprs: &[&mut Expr]) -> Vec<(ColumnId, Expr)> {
    let found = RefCell::new(BTreeMap::new());
    for expr in exprs {
        let free = expr.free_columns();
        expr.any(&|part| {
            if let Some(id) = part.as_column().filter(|id| free.contains(id)) {
                found.borrow_mut().insert(id, part.clone());
            }
            false
        });
    }
    found.into_inner().into_iter().collect()
}
