//! The way from an aggregation down to the input that might be aggregated first.

use collet_plan::{Column, ColumnSet, Expr, JoinKind, Plan};

use crate::estimate::Estimator;
use crate::join_order::build_side;

/// Each stop on the way takes estimates of all below it.
const MAX_TURNS: usize = 8;

pub struct Route<'p> {
    /// From the aggregation's input to the end.
    operators: Vec<&'p Plan>,
    /// Which input of each the next is.
    turns: Vec<usize>,
    /// Whether a left join on the way may put NULLs in the place of the end's columns.
    pub is_padded: bool,
}

impl<'p> Route<'p> {
    pub fn new(start: &'p Plan) -> Self {
        Self { operators: vec![start], turns: Vec::new(), is_padded: false }
    }

    pub fn start(&self) -> &'p Plan {
        self.operators[0]
    }

    pub fn end(&self) -> &'p Plan {
        self.operators[self.turns.len()]
    }

    /// Those of the operators that it has passed.
    pub fn exprs(&self) -> impl Iterator<Item = &'p Expr> {
        self.operators[..self.turns.len()].iter().flat_map(|operator| operator.exprs())
    }

    pub fn into_turns(self) -> Vec<usize> {
        self.turns
    }

    /// Passes the next join or UNNEST, to the larger input that has all of `columns`.
    pub fn descend(&mut self, columns: &ColumnSet, estimator: &mut Estimator) -> Option<()> {
        let here = self.end();
        let passable = match here {
            _ if self.turns.len() >= MAX_TURNS => 0,
            _ if here.exprs().into_iter().any(Expr::is_volatile) => 0,
            Plan::Filter { .. } | Plan::Unnest(_) => 1,
            Plan::Join(join) => match join.kind {
                JoinKind::Inner | JoinKind::Left => 2,
                JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => 1,
                JoinKind::Right | JoinKind::Full => 0,
            },
            _ => 0,
        };
        let mut inputs: Vec<_> = here.inputs().into_iter().enumerate().take(passable).collect();
        inputs.retain(|(_, input)| columns.is_subset(&input.column_ids()));
        let (turn, next) = match inputs[..] {
            [left, right] if estimator.estimate(right.1).rows > estimator.estimate(left.1).rows => {
                right
            }
            _ => *inputs.first()?,
        };
        self.is_padded |= turn == 1 && matches!(here, Plan::Join(it) if it.kind == JoinKind::Left);
        self.turns.push(turn);
        self.operators.push(next);
        if matches!(here, Plan::Filter { .. }) {
            self.descend(columns, estimator)
        } else {
            Some(())
        }
    }
}

/// Makes the operators on the way read the columns of `keys`, and returns the end.
pub fn follow<'p>(start: &'p mut Plan, turns: &[usize], keys: &[(Column, Expr)]) -> &'p mut Plan {
    turns.iter().fold(start, |operator, turn| {
        operator.exprs_mut().into_iter().for_each(|expr| read_keys(expr, keys));
        operator.inputs_mut().swap_remove(*turn)
    })
}

/// A constant key is not read: a left join could make it NULL.
pub fn read_keys(expr: &mut Expr, keys: &[(Column, Expr)]) {
    match keys.iter().find(|(_, key)| key == expr && key.as_literal().is_none()) {
        Some((column, _)) => *expr = Expr::column(column),
        None => expr.operands_mut().into_iter().for_each(|operand| read_keys(operand, keys)),
    }
}

pub fn choose_build_sides(start: &mut Plan, turns: &[usize], estimator: &mut Estimator) {
    turns.iter().fold(start, |operator, turn| {
        if let Plan::Join(join) = operator {
            let [left, right] = [&join.left, &join.right].map(|it| estimator.estimate(it).rows);
            join.build = build_side(left, right);
        }
        operator.inputs_mut().swap_remove(*turn)
    });
}
