//! Operators that follow a table: `PIVOT`, `UNPIVOT`, `TABLESAMPLE` and `MATCH_RECOGNIZE`.

use super::Parser;
use crate::Result;
use crate::ast::{
    Expr, ExprKind, Ident, Literal, MatchRecognize, Pivot, RowPattern, Sample, TableOperator,
    Unpivot, UnpivotGroup,
};
use crate::lexer::Kind;

impl Parser<'_> {
    /// The operator that comes next, if any, and its alias.
    pub(super) fn table_operator(&mut self) -> Result<Option<(Box<TableOperator>, Option<Ident>)>> {
        let operator = if self.eat("TABLESAMPLE") {
            return Ok(Some((Box::new(TableOperator::Sample(self.sample()?)), None)));
        } else if self.eat("PIVOT") {
            TableOperator::Pivot(self.in_parens(Self::pivot)?)
        } else if self.eat("UNPIVOT") {
            TableOperator::Unpivot(self.unpivot()?)
        } else if self.eat("MATCH_RECOGNIZE") {
            TableOperator::MatchRecognize(self.in_parens(Self::match_recognize)?)
        } else {
            return Ok(None);
        };
        Ok(Some((Box::new(operator), self.table_alias()?)))
    }

    fn sample(&mut self) -> Result<Sample> {
        let method = self.ident()?;
        let (size, percent) = self.in_parens(|parser| {
            Ok((parser.expr()?, parser.expect_one_of(&[("PERCENT", true), ("ROWS", false)])?))
        })?;
        let seed = self.clause(&["REPEATABLE"], |parser| parser.in_parens(Self::expr))?;
        Ok(Sample { method, size, percent, seed })
    }

    fn pivot(&mut self) -> Result<Pivot> {
        let aggregates = self.list(Self::aliased)?;
        self.expect("FOR")?;
        let input = self.arithmetic()?;
        self.expect("IN")?;
        Ok(Pivot { aggregates, input, values: self.list_in_parens(Self::aliased)? })
    }

    fn unpivot(&mut self) -> Result<Unpivot> {
        let include_nulls = self.eat_phrase(&["INCLUDE", "NULLS"])?;
        if !include_nulls {
            self.eat_phrase(&["EXCLUDE", "NULLS"])?;
        }
        self.in_parens(|parser| {
            let value_columns = parser.one_or_several(Self::ident)?;
            parser.expect("FOR")?;
            let name_column = parser.ident()?;
            parser.expect("IN")?;
            let groups = parser.list_in_parens(Self::unpivot_group)?;
            Ok(Unpivot { include_nulls, value_columns, name_column, groups })
        })
    }

    fn unpivot_group(&mut self) -> Result<UnpivotGroup> {
        let columns = self.one_or_several(|parser| parser.nested(Self::path))?;
        let explicit = self.eat("AS");
        let label = match self.kind() {
            Kind::String | Kind::Integer => Some(self.operand()?),
            _ if explicit => return Err(self.expected("integer literal or string literal")),
            _ => None,
        };
        Ok(UnpivotGroup { columns, label })
    }

    /// `item` or `(item, ...)`
    fn one_or_several<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.list_in_parens(item) } else { Ok(vec![item(self)?]) }
    }

    fn match_recognize(&mut self) -> Result<MatchRecognize> {
        let partition_by = self.list_clause(&["PARTITION", "BY"], Self::expr)?;
        self.expect_all(&["ORDER", "BY"])?;
        let order_by = self.list(Self::order_item)?;
        self.expect("MEASURES")?;
        let measures = self.list(|parser| {
            let expr = parser.expr()?;
            Ok((parser.required_alias()?, expr))
        })?;
        let mut overlapping = false;
        if self.eat_phrase(&["AFTER", "MATCH", "SKIP"])? {
            overlapping = self.expect_one_of(&[("PAST", false), ("TO", true)])?;
            self.expect_all(&[if overlapping { "NEXT" } else { "LAST" }, "ROW"])?;
        }
        self.expect("PATTERN")?;
        let pattern = self.in_parens(Self::row_pattern)?;
        self.expect("DEFINE")?;
        let definitions = self.list(Self::definition)?;
        let options = self.options()?;
        Ok(MatchRecognize {
            partition_by,
            order_by,
            measures,
            overlapping,
            pattern,
            definitions,
            options,
        })
    }

    fn row_pattern(&mut self) -> Result<RowPattern> {
        self.nested(|parser| {
            let mut choices = vec![parser.row_sequence()?];
            while let Some(doubled) = parser.eat_one_of(&[("|", false), ("||", true)]) {
                if doubled {
                    choices.push(RowPattern::Sequence(Vec::new()));
                }
                choices.push(parser.row_sequence()?);
            }
            Ok(if choices.len() == 1 {
                choices.remove(0)
            } else {
                RowPattern::Alternatives(choices)
            })
        })
    }

    fn row_sequence(&mut self) -> Result<RowPattern> {
        let mut parts = Vec::new();
        while !self.is_any(0, &[")", "|", "||"]) {
            parts.push(if self.eat("^") {
                RowPattern::Start
            } else if self.eat("$") {
                RowPattern::End
            } else if self.at("(") {
                let group = self.in_parens(Self::row_pattern)?;
                self.quantified(group)?
            } else {
                let symbol = RowPattern::Symbol(self.ident()?);
                self.quantified(symbol)?
            });
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { RowPattern::Sequence(parts) })
    }

    fn quantified(&mut self, pattern: RowPattern) -> Result<RowPattern> {
        let span = self.span();
        let one = || Some(Box::new(Expr { kind: ExprKind::Literal(Literal::Int(1)), span }));
        let mut is_exact = false;
        let (min, max) = if self.eat("*") {
            (None, None)
        } else if self.eat("+") {
            (one(), None)
        } else if self.eat("?") {
            (None, one())
        } else if self.eat("{") {
            let min = self.bound_before(",")?;
            is_exact = !self.eat(",");
            let max = if is_exact { min.clone() } else { self.bound_before("}")? };
            self.expect("}")?;
            (min, max)
        } else {
            return Ok(pattern);
        };
        let reluctant = !is_exact && self.eat("?");
        Ok(RowPattern::Repeat { pattern: Box::new(pattern), min, max, reluctant })
    }

    fn bound_before(&mut self, symbol: &str) -> Result<Option<Box<Expr>>> {
        if self.at(symbol) { Ok(None) } else { Ok(Some(Box::new(self.expr()?))) }
    }
}
