//! Blocks, handlers, conditions and loops.

use collet_analyzer::Variable;
use collet_syntax::Span;
use collet_syntax::ast::{self, BinaryOp, ExprKind, Ident, LoopKind};
use collet_types::{Error, Result, Type, Value};

use super::{Flow, Jump, Script};
use crate::query::task::Task;

/// Holds the operand of a `CASE` while it is compared. SQL cannot spell an empty name.
const OPERAND: &str = "";

fn is_labelled(own: Option<&Ident>, label: &str) -> bool {
    own.is_some_and(|own| own.name.eq_ignore_ascii_case(label))
}

impl Script<'_> {
    /// Runs statements, and forgets the variables that they declare.
    async fn scope(&mut self, statements: &[ast::Statement]) -> Flow {
        let outer = self.state.options.variables.len();
        let flow = self.list(statements).await;
        self.state.options.variables.truncate(outer);
        flow
    }

    pub(super) async fn block(&mut self, block: &ast::Block) -> Flow {
        let flow = match (self.scope(&block.body).await, &block.handler) {
            (Err(Jump::Raise(raised)), Some(handler)) => {
                let outer = self.state.options.system.error.replace(raised.caught.clone());
                self.handled.push(*raised);
                let flow = self.list(handler).await;
                self.handled.pop();
                self.state.options.system.error = outer;
                flow
            }
            (flow, _) => flow,
        };
        match flow {
            Err(Jump::Break(Some(label))) if is_labelled(block.label.as_ref(), &label) => Ok(()),
            flow => flow,
        }
    }

    pub(super) async fn raise(&mut self, message: Option<&ast::Expr>, span: Span) -> Flow {
        let Some(message) = message else {
            self.halt_if_dry()?;
            let handled = self.handled.last().cloned();
            let handled = handled.ok_or_else(|| Error::internal("RAISE outside a handler"))?;
            return Err(Jump::Raise(Box::new(handled)));
        };
        let message = self.value(message, Some(&Type::STRING)).await?;
        self.halt_if_dry()?;
        let (text, place) = (message.as_str(), self.source.place(span.start));
        let error = Error::invalid_query(format!("{} at {place}", text.unwrap_or("NULL")));
        Err(self.raised(error, text.map(str::to_owned), span))
    }

    async fn holds(&mut self, condition: &ast::Expr) -> Result<bool> {
        Ok(self.value(condition, Some(&Type::Bool)).await? == Value::Bool(true))
    }

    pub(super) async fn choose(&mut self, choice: &ast::Choice) -> Flow {
        self.halt_if_dry()?;
        let outer = self.state.options.variables.len();
        let chosen = self.chosen(choice).await;
        self.state.options.variables.truncate(outer);
        self.list(chosen?).await
    }

    async fn chosen<'c>(&mut self, choice: &'c ast::Choice) -> Result<&'c [ast::Statement]> {
        if let Some(operand) = &choice.operand {
            let (ty, value) = self.typed_value(operand, None).await?;
            self.state.options.variables.push(Variable { value, ..Variable::new(OPERAND, ty) });
        }
        for (test, body) in &choice.branches {
            let comparison = choice.operand.is_some().then(|| equals_operand(test));
            if self.holds(comparison.as_ref().unwrap_or(test)).await? {
                return Ok(body);
            }
        }
        Ok(&choice.otherwise)
    }

    pub(super) async fn repeat(&mut self, repeated: &ast::Loop) -> Flow {
        self.halt_if_dry()?;
        match &repeated.kind {
            LoopKind::Endless => while self.round(repeated).await? {},
            LoopKind::While(test) => {
                while self.holds(test).await? && self.round(repeated).await? {}
            }
            LoopKind::RepeatUntil(test) => {
                while self.round(repeated).await? && !self.holds(test).await? {}
            }
            LoopKind::For { variable, query } => {
                let outer = self.state.options.variables.len();
                let flow = self.for_each_row(repeated, variable, query).await;
                self.state.options.variables.truncate(outer);
                flow?;
            }
        }
        Ok(())
    }

    async fn for_each_row(
        &mut self,
        repeated: &ast::Loop,
        name: &Ident,
        query: &ast::Query,
    ) -> Flow {
        let fetched = self.evaluate(Task::Rows(query), query.span).await?;
        let index = self.add(name, Variable::new("", Type::structure(fetched.columns.clone())))?;
        let rows: Box<dyn Iterator<Item = Vec<Value>> + Send> = Box::new(fetched.rows());
        for row in rows {
            self.assign(vec![(index, Value::Struct(row))])?;
            if !self.round(repeated).await? {
                break;
            }
        }
        Ok(())
    }

    /// Whether the loop goes on.
    async fn round(&mut self, repeated: &ast::Loop) -> Flow<bool> {
        let is_own = |label: &Option<String>| {
            label.as_ref().is_none_or(|label| is_labelled(repeated.label.as_ref(), label))
        };
        match self.list(&repeated.body).await {
            Err(Jump::Break(label)) if is_own(&label) => Ok(false),
            Err(Jump::Continue(label)) if is_own(&label) => Ok(true),
            flow => flow.map(|()| true),
        }
    }
}

fn equals_operand(value: &ast::Expr) -> ast::Expr {
    let span = value.span;
    let parts = vec![Ident { name: OPERAND.into(), quoted: true, span }];
    let left = Box::new(ast::Expr { kind: ExprKind::Path(ast::Path { parts, span }), span });
    let right = Box::new(value.clone());
    ast::Expr { kind: ExprKind::Binary { op: BinaryOp::Eq, left, right }, span }
}
