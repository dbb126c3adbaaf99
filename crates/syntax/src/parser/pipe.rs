//! Pipe operators.

use super::Parser;
use crate::Result;
use crate::ast::{Pipe, PipeKind, SelectItem};

impl Parser<'_> {
    pub(super) fn pipe(&mut self) -> Result<Pipe> {
        let start = self.advance();
        let kind = self.nested(Self::pipe_kind)?;
        Ok(Pipe { kind, span: self.since(start) })
    }

    fn pipe_kind(&mut self) -> Result<PipeKind> {
        if self.is_set_operator(0) {
            let op = self.set_operator()?;
            let inputs = self.open_list(|parser| parser.in_parens(Self::query))?;
            Ok(PipeKind::SetOperation { op, inputs })
        } else if let Some(mut join) = self.keyword_join()? {
            join.condition = self.join_condition()?;
            Ok(PipeKind::Join(join))
        } else if let Some((operator, alias)) = self.table_operator()? {
            Ok(PipeKind::Operator { operator, alias })
        } else if self.at("SELECT") {
            let mut select = self.select_list()?;
            select.windows = self.named_windows()?;
            Ok(PipeKind::Select(select))
        } else if self.eat("WITH") {
            let with = self.with()?;
            self.eat(",");
            Ok(PipeKind::With(with))
        } else {
            self.simple_pipe()
        }
    }

    fn simple_pipe(&mut self) -> Result<PipeKind> {
        Ok(if self.eat("WHERE") {
            PipeKind::Where(self.expr()?)
        } else if self.eat("EXTEND") {
            let items = self.open_list(Self::select_item)?;
            PipeKind::Extend { items, windows: self.named_windows()? }
        } else if self.eat("WINDOW") {
            PipeKind::Window(self.open_list(|parser| parser.aliased().map(SelectItem::Expr))?)
        } else if self.eat("AGGREGATE") {
            let item = |parser: &mut Self| match parser.select_item()? {
                star @ SelectItem::Star(_) => Ok((star, None)),
                item => Ok((item, parser.order_suffix()?)),
            };
            let is_empty = self.at_end_of_clause();
            let items = if is_empty { Vec::new() } else { self.open_list(item)? };
            PipeKind::Aggregate { items, group_by: self.group_by(true)? }
        } else if self.eat("SET") {
            PipeKind::Set(self.open_list(|parser| {
                let column = parser.ident()?;
                parser.expect("=")?;
                Ok((column, parser.expr()?))
            })?)
        } else if self.eat("DROP") {
            PipeKind::Drop(self.open_list(Self::ident)?)
        } else if self.eat("RENAME") {
            PipeKind::Rename(
                self.open_list(|parser| Ok((parser.ident()?, parser.required_alias()?)))?,
            )
        } else if self.eat("AS") {
            PipeKind::As(self.ident()?)
        } else if self.eat("DISTINCT") {
            PipeKind::Distinct
        } else if self.eat("CALL") {
            let name = self.object_name()?;
            PipeKind::Call { function: self.table_function(name)?, alias: self.alias()? }
        } else if self.eat_phrase(&["ORDER", "BY"])? {
            PipeKind::OrderBy(self.open_list(Self::order_item)?)
        } else if self.eat("LIMIT") {
            PipeKind::Limit(self.limit()?)
        } else {
            return Err(self.unexpected());
        })
    }
}
