//! `MATCH_RECOGNIZE`, as a window function, an `Unnest` and an aggregation.
//!
//! The window function takes the pattern and a BOOL for each symbol, and lists for each row the
//! matches that it is part of. Each row is repeated for its matches, and each match is a group.

mod pattern;
mod symbols;

use collet_functions::Body;
use collet_plan::{AggregateCall, Column, Expr, Plan};
use collet_syntax::Span;
use collet_syntax::ast::{self, ExprKind, Literal, MatchRecognize};
use collet_types::{CompareOp, Result, Type, Value};

use self::symbols::Symbols;
use super::from::Source;
use super::group::Regrouping;
use super::grouping_sets::restrict;
use super::rewrite::ascending;
use super::{Grouping, Over, Rows};
use crate::analyzer::Analyzer;
use crate::coerce::Operand;
use crate::error::bail;
use crate::expr::{DEFINE, MEASURES, Place, implicit_alias, match_variable, partition_key};
use crate::scope::{Names, Scope, same_name};
use crate::substitute::path_length;

/// What is known of a row within one match. An empty match has only a number.
struct Matched {
    number: Column,
    position: Column,
    symbol: Column,
    classifier: Column,
}

impl Analyzer<'_> {
    pub(super) fn match_recognize(
        &mut self,
        source: Source,
        clause: &MatchRecognize,
        span: Span,
        outer: Option<&Scope>,
    ) -> Result<Rows> {
        let Source { plan, names } = source;
        let symbols = Symbols::new(clause, &plan, &names, &mut self.ids)?;
        let mut grouping = Grouping::default();
        let (plan, over) =
            self.match_order(plan, clause, &Scope::new(&names, outer), &mut grouping)?;
        let names = symbols.added_to(names);
        let scope = Scope::new(&names, outer);
        let (plan, matches) = self.find_matches(plan, over, clause, &symbols, &scope, span)?;
        let (plan, matched) = self.matched_rows(plan, matches, clause);

        let key_names =
            clause.partition_by.iter().map(|key| Some(implicit_alias(key)?.name.clone()));
        let keys = grouping.keys.iter().map(|(column, _)| Expr::column(column));
        let mut outputs: Vec<_> = key_names.zip(keys).collect();
        self.add_key(&mut grouping, Expr::column(&matched.number), span)?;
        let regrouping = Regrouping::new(grouping.by_key, &plan, "neither grouped nor aggregated");
        let (measures, block) = self.in_block(symbols.block_over(&plan), |this| {
            this.measures(clause, &symbols, &matched, &scope)
        });
        for (mut measure, (alias, text)) in measures?.into_iter().zip(&clause.measures) {
            regrouping.apply(&mut measure, MEASURES, text.span, &self.mentions)?;
            outputs.push((Some(alias.name.clone()), measure));
        }
        Ok(self.project(plan.aggregate(grouping.keys, block.aggregates), outputs))
    }

    /// Computes the keys of `PARTITION BY` and `ORDER BY` once, and adds the former to `grouping`.
    fn match_order(
        &mut self,
        plan: Plan,
        clause: &MatchRecognize,
        scope: &Scope,
        grouping: &mut Grouping,
    ) -> Result<(Plan, Over)> {
        let mut computed = Vec::new();
        let mut over = Over::WHOLE_INPUT;
        let place = Place::scalar(scope, "MATCH_RECOGNIZE PARTITION BY clause");
        for key in &clause.partition_by {
            let key = partition_key(self.match_key(key, place)?)?;
            let [column, group] =
                ["partition", "key"].map(|name| self.ids.column(name, key.ty.clone()));
            if path_length(&key).is_some() {
                grouping.by_key.add(&key, &group);
            }
            grouping.keys.push((group, Expr::column(&column)));
            over.partition.push(Expr::column(&column));
            computed.push((column, key));
        }
        let place = Place::scalar(scope, "MATCH_RECOGNIZE ORDER BY clause");
        for item in &clause.order_by {
            let key = self.match_key(&item.expr, place)?;
            over.order.push(self.sort_key(key, item)?);
        }
        Ok((plan.extend(computed), over))
    }

    fn match_key(&mut self, key: &ast::Expr, place: Place) -> Result<Operand> {
        if matches!(key.kind, ExprKind::Literal(Literal::Int(_))) {
            bail!(key.span, "Ordinals are not allowed in {}", place.clause);
        }
        self.operand(key, place)
    }

    /// Adds to each row the array of its matches.
    fn find_matches(
        &mut self,
        mut plan: Plan,
        mut over: Over,
        clause: &MatchRecognize,
        symbols: &Symbols,
        scope: &Scope,
        span: Span,
    ) -> Result<(Plan, Expr)> {
        let mut args = vec![
            Expr::string(self.pattern_text(clause)?),
            Expr::bool(clause.overlapping),
            Expr::bool(self.uses_longest_match(&clause.options)?),
        ];
        let (defined, block) = self.in_block(symbols.block_over(&plan), |this| {
            clause.definitions.iter().try_for_each(|(_, text)| {
                let condition = this.condition(text, Place::scalar(scope, DEFINE))?;
                symbols.check_unnamed(&condition, text.span)?;
                args.push(condition);
                Ok::<_, collet_types::Error>(())
            })
        });
        defined?;
        if let Some(mut neighbours) = block.windows.into_iter().next() {
            for (_, neighbour) in &neighbours.calls {
                symbols.check_unnamed(&neighbour.call.args[0], span)?;
            }
            // Rows that tie must have the same neighbours when they are matched.
            let place = self.window_value(&mut neighbours.calls, "ROW_NUMBER", Vec::new(), span)?;
            let by_place =
                Over { partition: over.partition.clone(), order: vec![ascending(place)] };
            plan = std::mem::replace(&mut over, by_place).compute(plan, neighbours.calls);
        }
        let mut calls = Vec::new();
        let matches = self.window_value(&mut calls, "$MATCHES", args, span)?;
        Ok((over.compute(plan, calls), matches))
    }

    fn uses_longest_match(&mut self, options: &[ast::OptionEntry]) -> Result<bool> {
        let mut longest = None;
        for ast::OptionEntry { name, value } in options {
            if !same_name(&name.name, "use_longest_match") {
                bail!(name.span, "Unrecognized MATCH_RECOGNIZE option `{name}`");
            }
            let Some(Value::Bool(stated)) = self.literal_or_parameter(value)? else {
                bail!(
                    value.span,
                    "MATCH_RECOGNIZE option `{name}` requires a boolean literal or parameter"
                );
            };
            if longest.replace(stated).is_some() {
                bail!(
                    name.span,
                    "MATCH_RECOGNIZE option `{name}` cannot be specified multiple times"
                );
            }
        }
        Ok(longest == Some(true))
    }

    fn literal_or_parameter(&mut self, expr: &ast::Expr) -> Result<Option<Value>> {
        use ExprKind::{Literal, NamedParameter, PositionalParameter};
        if !matches!(expr.kind, Literal(_) | NamedParameter(_) | PositionalParameter(_)) {
            return Ok(None);
        }
        Ok(self.standalone_operand(expr, "MATCH_RECOGNIZE")?.expr.as_literal().cloned())
    }

    /// Repeats each row for its matches.
    fn matched_rows(
        &mut self,
        plan: Plan,
        matches: Expr,
        clause: &MatchRecognize,
    ) -> (Plan, Matched) {
        let (plan, fields) = self.unnest_fields(plan, matches);
        let [number, position, symbol] = ["MATCH_NUMBER()", "MATCH_ROW_NUMBER()", "symbol"]
            .map(|name| self.ids.column(name, Type::Int64));
        let classifier = self.ids.column("CLASSIFIER()", Type::STRING);
        let matched = Matched { number, position, symbol, classifier };
        let columns = [&matched.number, &matched.position, &matched.symbol].map(Column::clone);
        let names = clause.definitions.iter().enumerate();
        let names = names.map(|(index, (name, _))| (matched.has(index), Expr::string(&name.name)));
        let name = Expr::case(names.collect(), Expr::null(Type::STRING));
        let plan = plan.extend(columns.into_iter().zip(fields).collect());
        (plan.extend(vec![(matched.classifier.clone(), name)]), matched)
    }

    /// Resolves the measures, and leaves their aggregates in the block.
    fn measures(
        &mut self,
        clause: &MatchRecognize,
        symbols: &Symbols,
        matched: &Matched,
        scope: &Scope,
    ) -> Result<Vec<Expr>> {
        let variables = vec![
            match_variable("MATCH_NUMBER", Expr::column(&matched.number)),
            match_variable("MATCH_ROW_NUMBER", Expr::column(&matched.position)),
            match_variable("CLASSIFIER", Expr::column(&matched.classifier)),
        ];
        let variables = Names::of_columns(variables, None);
        let scope = Scope::new(&variables, Some(scope));
        let place = Place { allows_aggregates: true, ..Place::scalar(&scope, MEASURES) };
        let mut measures = Vec::new();
        for (_, text) in &clause.measures {
            let known = self.block.aggregates.len();
            let measure = self.expr(text, place)?;
            if !self.block.grouping_calls.is_empty() {
                bail!(text.span, "GROUPING is not allowed in {MEASURES}");
            }
            symbols.check_unnamed(&measure, text.span)?;
            for (_, call) in &mut self.block.aggregates[known..] {
                let symbol = symbols.unqualify(call, text.span)?;
                matched.confine(call, symbol);
            }
            measures.push(measure);
        }
        Ok(measures)
    }
}

impl Matched {
    fn has(&self, symbol: usize) -> Expr {
        Expr::compare(CompareOp::Eq, Expr::column(&self.symbol), Expr::int(symbol as i64))
    }

    /// Makes `call` see the rows of the match, or of one of its symbols, in the match's order.
    fn confine(&self, call: &mut AggregateCall, symbol: Option<usize>) {
        let is_row = || Expr::column(&self.position).null_test().negated();
        restrict(call, &symbol.map_or_else(is_row, |symbol| self.has(symbol)));
        let is_ordered = matches!(&call.function.body, Body::Aggregate(body) if body.ordered);
        if is_ordered && call.order.is_empty() {
            call.order.push(ascending(Expr::column(&self.position)));
        }
    }
}
