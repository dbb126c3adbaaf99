//! Short ways to build expressions and plans.

use collet_functions::Function;
use collet_types::{CompareOp, Type, Value};

use crate::{
    Aggregate, AggregateCall, Column, Expr, ExprKind, Join, JoinKind, Plan, Side, Subquery,
    SubqueryKind,
};

impl Expr {
    pub fn new(kind: ExprKind, ty: Type) -> Expr {
        Expr { kind, ty }
    }

    pub fn literal(value: Value, ty: Type) -> Expr {
        Expr::new(ExprKind::Literal(value), ty)
    }

    pub fn null(ty: Type) -> Expr {
        Expr::literal(Value::Null, ty)
    }

    pub fn bool(value: bool) -> Expr {
        Expr::literal(Value::Bool(value), Type::Bool)
    }

    pub fn int(value: i64) -> Expr {
        Expr::literal(Value::Int64(value), Type::Int64)
    }

    pub fn string(value: impl Into<String>) -> Expr {
        Expr::literal(Value::String(value.into()), Type::STRING)
    }

    pub fn column(column: &Column) -> Expr {
        Expr::new(ExprKind::Column(column.id), column.ty.clone())
    }

    pub fn call(function: &'static Function, args: Vec<Expr>, ty: Type) -> Expr {
        Expr::new(ExprKind::Call { function, args, safe: false }, ty)
    }

    /// Adds nothing if the type is already `ty`.
    pub fn cast(self, ty: &Type) -> Expr {
        if self.ty == *ty {
            return self;
        }
        Expr::new(ExprKind::Cast { input: Box::new(self), safe: false }, ty.clone())
    }

    pub fn compare(op: CompareOp, left: Expr, right: Expr) -> Expr {
        Expr::new(
            ExprKind::Compare { op, left: Box::new(left), right: Box::new(right) },
            Type::Bool,
        )
    }

    pub fn and(operands: Vec<Expr>) -> Expr {
        Expr::connect(operands, ExprKind::And, true)
    }

    pub fn or(operands: Vec<Expr>) -> Expr {
        Expr::connect(operands, ExprKind::Or, false)
    }

    fn connect(mut operands: Vec<Expr>, kind: fn(Vec<Expr>) -> ExprKind, identity: bool) -> Expr {
        match operands.len() {
            0 | 1 => operands.pop().unwrap_or(Expr::bool(identity)),
            _ => Expr::new(kind(operands), Type::Bool),
        }
    }

    pub fn negated(self) -> Expr {
        Expr::new(ExprKind::Not(Box::new(self)), Type::Bool)
    }

    /// `self IS NULL`.
    pub fn null_test(self) -> Expr {
        Expr::new(ExprKind::IsNull(Box::new(self)), Type::Bool)
    }

    pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Expr {
        let ty = otherwise.ty.clone();
        Expr::new(ExprKind::Case { branches, otherwise: Box::new(otherwise) }, ty)
    }

    /// The field at `index`, or `None` if this is no struct with such a field.
    pub fn field(self, index: usize) -> Option<Expr> {
        let ty = self.ty.fields()?.get(index)?.ty.clone();
        Some(Expr::new(ExprKind::Field { input: Box::new(self), index }, ty))
    }

    pub fn subquery(kind: SubqueryKind, plan: Plan, ty: Type) -> Expr {
        Expr::new(ExprKind::Subquery(Box::new(Subquery { kind, plan })), ty)
    }
}

impl Column {
    /// The entry of a `Project` that passes this column through.
    pub fn passed_through(&self) -> (Column, Expr) {
        (self.clone(), Expr::column(self))
    }
}

impl Plan {
    /// One row of no columns.
    pub fn single_row() -> Plan {
        Plan::Values { columns: Vec::new(), rows: vec![Vec::new()] }
    }

    /// Adds nothing if there is no condition.
    pub fn filter(self, conditions: Vec<Expr>) -> Plan {
        if conditions.is_empty() {
            return self;
        }
        Plan::Filter { input: Box::new(self), conditions }
    }

    pub fn project(self, columns: Vec<(Column, Expr)>) -> Plan {
        Plan::Project { input: Box::new(self), columns }
    }

    /// Keeps every column and adds these.
    pub fn extend(self, added: Vec<(Column, Expr)>) -> Plan {
        if added.is_empty() {
            return self;
        }
        let columns = self.columns().iter().map(Column::passed_through).chain(added).collect();
        self.project(columns)
    }

    pub fn join(self, kind: JoinKind, right: Plan, conditions: Vec<Expr>) -> Plan {
        let join = Join {
            kind,
            left: self,
            right,
            keys: Vec::new(),
            conditions,
            build: Side::Right,
            is_unbatched: false,
        };
        Plan::Join(Box::new(join))
    }

    pub fn aggregate(
        self,
        keys: Vec<(Column, Expr)>,
        aggregates: Vec<(Column, AggregateCall)>,
    ) -> Plan {
        Plan::Aggregate(Box::new(Aggregate { input: self, keys, aggregates }))
    }

    /// Moves the plan out, for a rewrite that will put another in its place.
    pub fn take(&mut self) -> Plan {
        std::mem::replace(self, Plan::Values { columns: Vec::new(), rows: Vec::new() })
    }
}
