//! The symbols of a row pattern as names: `symbol.column`.
//!
//! Each symbol is a range variable over stand-ins for the input's columns. Once an expression is
//! resolved, the stand-ins that it names tell which symbol it ranges over.

use std::collections::HashMap;

use collet_plan::{AggregateCall, ColumnId, ColumnSet, Expr, IdGenerator, Plan};
use collet_syntax::Span;
use collet_syntax::ast::MatchRecognize;
use collet_types::{Result, Type};
use itertools::Itertools;

use crate::error::bail;
use crate::query::Block;
use crate::scope::{Named, Names, RangeVariable, Row, same_name};
use crate::substitute::Substitution;

const MAX_SYMBOLS: usize = 1_000;
/// Bounds the symbols times the columns.
const MAX_STAND_INS: usize = 1_000_000;

pub struct Symbols {
    ranges: Vec<RangeVariable>,
    /// The symbol of each stand-in.
    owners: HashMap<ColumnId, usize>,
    originals: Substitution,
    /// A nameless column of every symbol, which only a symbol that stands alone names.
    alone: ColumnId,
    input: ColumnSet,
}

impl Symbols {
    pub fn new(
        clause: &MatchRecognize,
        input: &Plan,
        names: &Names,
        ids: &mut IdGenerator,
    ) -> Result<Self> {
        let alone = ids.column("symbol", Type::Bool);
        let mut symbols = Self {
            ranges: Vec::new(),
            owners: HashMap::new(),
            originals: Substitution::default(),
            alone: alone.id,
            input: input.column_ids(),
        };
        let limit = MAX_SYMBOLS.min(MAX_STAND_INS / names.columns.len().max(1));
        for (index, (name, _)) in clause.definitions.iter().enumerate() {
            if index >= limit {
                bail!(
                    name.span,
                    "MATCH_RECOGNIZE on this table can define at most {limit} symbols"
                );
            }
            if symbols.ranges.iter().any(|known| same_name(&known.name.name, &name.name)) {
                bail!(name.span, "Pattern variable `{name}` is defined multiple times");
            }
            let mut columns = vec![Named::new("", Expr::column(&alone))];
            for Named { name, expr } in names.columns.iter() {
                let stand_in = ids.column("qualified", expr.ty.clone());
                symbols.owners.insert(stand_in.id, index);
                symbols.originals.add_column(stand_in.id, expr.clone());
                columns.push(Named { name: name.clone(), expr: Expr::column(&stand_in) });
            }
            symbols
                .ranges
                .push(RangeVariable { name: name.clone(), row: Row::Columns(columns.into()) });
        }
        Ok(symbols)
    }

    /// A symbol hides a table or a column of its name.
    pub fn added_to(&self, mut names: Names) -> Names {
        names.ranges.splice(..0, self.ranges.iter().cloned());
        names
    }

    /// A block for expressions over `rows`, whose subqueries see neither those nor the symbols.
    pub fn block_over(&self, rows: &Plan) -> Block {
        let mut block = Block::default();
        block.sealed = self.owners.keys().copied().collect();
        block.matched = rows.column_ids();
        block
    }

    /// Fails if `expr`, which is outside any aggregate, names a symbol.
    pub fn check_unnamed(&self, expr: &Expr, span: Span) -> Result<()> {
        if expr.free_columns().iter().any(|id| self.owners.contains_key(id) || *id == self.alone) {
            bail!(
                span,
                "Cannot access columns through pattern variables outside an aggregate function of \
                 the MEASURES clause"
            );
        }
        Ok(())
    }

    /// Makes `call` name the input's own columns, and returns the symbol that it ranges over.
    pub fn unqualify(&self, call: &mut AggregateCall, span: Span) -> Result<Option<usize>> {
        let named: ColumnSet = call.exprs().into_iter().flat_map(Expr::free_columns).collect();
        if named.contains(&self.alone) {
            bail!(span, "A pattern variable cannot be used without a column name");
        }
        let owners = named.iter().filter_map(|id| self.owners.get(id).copied());
        let Ok(symbol) = owners.unique().at_most_one() else {
            bail!(span, "An aggregate function cannot range over more than one pattern variable");
        };
        if let Some(symbol) = symbol.filter(|_| !named.is_disjoint(&self.input)) {
            bail!(
                span,
                "Column access ranges over all input rows in an expression that already ranges \
                 over a pattern variable {}",
                self.ranges[symbol].name
            );
        }
        call.exprs_mut().into_iter().for_each(|expr| self.originals.apply(expr));
        Ok(symbol)
    }
}
