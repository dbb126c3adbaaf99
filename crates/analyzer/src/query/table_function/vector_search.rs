//! `VECTOR_SEARCH`, which is always exact.
//!
//! A single search is a sort with a limit. For a batch, one window function sees the base rows and
//! the queries together, so that only the nearest pairs become rows. Those are joined with their
//! queries by number.

use collet_plan::{Expr, JoinKind, Plan, SetOperator};
use collet_syntax::Span;
use collet_types::{CompareOp, Native, Result, Type, Value};
use itertools::Itertools;

use super::TableCall;
use super::arguments::{Arguments, Constant, Input};
use crate::analyzer::Analyzer;
use crate::error::{bail, invalid, not_implemented};
use crate::expr::make_struct;
use crate::query::order::sort;
use crate::query::rewrite::ascending;
use crate::query::{Over, Rows};

const PARAMETERS: [&str; 8] = [
    "base_table",
    "column_to_search",
    "query_table",
    "query_column_to_search",
    "top_k",
    "distance_type",
    "options",
    "query_value",
];
const METRICS: [&str; 3] = ["EUCLIDEAN", "COSINE", "DOT_PRODUCT"];
const DEFAULT_TOP_K: i64 = 10;

/// A table's rows as structs, each with its embedding.
struct Embedded {
    plan: Plan,
    row: Expr,
    embedding: Expr,
}

struct Search {
    base: Embedded,
    metric: Expr,
    /// Negative for all.
    top_k: i64,
    span: Span,
}

impl Analyzer<'_> {
    pub(super) fn vector_search(&mut self, call: TableCall) -> Result<Rows> {
        let (span, args) = (call.span, &mut Arguments::new(call, &PARAMETERS)?);
        let base = self.input_table(args, "base_table")?;
        let column = self.constant_argument(args, "column_to_search", &Type::STRING, None)?;
        let base = embedded(base, &column)?;
        let mut text = |parameter, default: &str| {
            let default = Some(Value::String(default.to_owned()));
            self.constant_argument(args, parameter, &Type::STRING, default)
        };
        check_options(&text("options", "{}")?)?;
        let metric = text("distance_type", METRICS[0])?;
        let Some(metric) = METRICS.iter().find(|known| known.eq_ignore_ascii_case(metric.text()))
        else {
            bail!(metric.span, "The distance_type must be one of {}", METRICS.join(", "));
        };
        let top_k =
            self.constant_argument(args, "top_k", &Type::Int64, Some(Value::Int64(DEFAULT_TOP_K)))?;
        let top_k = i64::from_value(&top_k.value).unwrap_or(DEFAULT_TOP_K);
        let search = Search { base, metric: Expr::string(*metric), top_k, span };
        if !args.has("query_value") {
            let queries = self.input_table(args, "query_table")?;
            let queries = self.queries(queries, args, column)?;
            return self.batch_search(search, queries);
        }
        if args.has("query_table") || args.has("query_column_to_search") {
            bail!(span, "VECTOR_SEARCH takes either a query table or a query_value, but not both");
        }
        let (query, _) = self.typed_argument(args, "query_value", &Type::array(Type::Float64))?;
        self.single_search(search, query)
    }

    /// By default the queries are in the column of the base's name, or else the only embeddings.
    fn queries(&mut self, table: Input, args: &mut Arguments, base: Constant) -> Result<Embedded> {
        let embeddings = table.columns.iter().filter(|column| is_embedding(&column.expr.ty));
        let only = embeddings.exactly_one().ok().and_then(|column| column.name.clone());
        let has_namesake = table.columns.iter().any(|column| column.is_called(base.text()));
        let default = only.filter(|_| !has_namesake).map_or(base.value, Value::String);
        let name =
            self.constant_argument(args, "query_column_to_search", &Type::STRING, Some(default))?;
        embedded(table, &name)
    }

    fn single_search(&mut self, search: Search, query: Expr) -> Result<Rows> {
        let Search { base, metric, top_k, span } = search;
        let column = self.ids.column("distance", Type::Float64);
        let distance = Expr::column(&column);
        let value =
            self.scalar_value("$VECTOR_DISTANCE", vec![query, base.embedding, metric], span)?;
        let mut plan = base.plan.extend(vec![(column, value)]);
        plan = plan.filter(vec![distance.clone().null_test().negated()]);
        if let Ok(count) = u64::try_from(top_k) {
            let input = Box::new(sort(plan, vec![ascending(distance.clone())]));
            plan = Plan::Limit { input, offset: 0, count };
        }
        Ok(self.project(plan, named(["base", "distance"], [base.row, distance])))
    }

    fn batch_search(&mut self, search: Search, queries: Embedded) -> Result<Rows> {
        let mut calls = Vec::new();
        let number = self.window_value(&mut calls, "ROW_NUMBER", Vec::new(), search.span)?;
        let numbered = [number, queries.embedding, queries.row].map(|value| (None, value));
        let numbered = self.project(Over::WHOLE_INPUT.compute(queries.plan, calls), numbered);
        let id = self.ids.shared();
        let mut read = |positions: [usize; 2]| {
            let columns = positions
                .map(|at| &numbered.outputs[at].column)
                .map(|source| (self.ids.column(&source.name, source.ty.clone()), source.id));
            let values = columns.each_ref().map(|(column, _)| Expr::column(column));
            (Plan::Shared { id, columns: columns.into() }, values)
        };
        let ((asked, [number, embedding]), (rows, [key, query])) = (read([0, 1]), read([0, 2]));
        let asked = Embedded { plan: asked, row: number, embedding };
        let (pairs, [number, base, distance]) = self.neighbours(search, asked)?;
        let is_same = Expr::compare(CompareOp::Eq, number.clone(), key);
        let joined = pairs.join(JoinKind::Inner, rows, vec![is_same]);
        let sorted = sort(joined, vec![ascending(number), ascending(distance.clone())]);
        let body =
            self.project(sorted, named(["query", "base", "distance"], [query, base, distance]));
        let plan =
            Plan::With { id, definition: Box::new(numbered.plan), body: Box::new(body.plan) };
        Ok(Rows::new(plan, body.outputs))
    }

    /// A row for each neighbour: its query's number, the base row and the distance. The row of
    /// `queries` is that number.
    fn neighbours(&mut self, search: Search, queries: Embedded) -> Result<(Plan, [Expr; 3])> {
        let Search { base, metric, top_k, span } = search;
        let columns = [&queries.row, &base.row, &base.embedding]
            .map(|value| self.ids.column("search", value.ty.clone()));
        let [number, row, embedding] = columns.each_ref().map(Expr::column);
        let sides = [
            (queries.plan, [queries.row, Expr::null(row.ty.clone()), queries.embedding]),
            (base.plan, [Expr::null(Type::Int64), base.row, base.embedding]),
        ];
        let inputs = sides.map(|(plan, values)| {
            self.project(plan, values.map(|value| (None, value))).into_input()
        });
        let (operator, inputs, columns) = (SetOperator::UnionAll, inputs.into(), columns.into());
        let both = Plan::SetOperation { operator, inputs, columns };
        let (settings, mut calls) = (vec![number, embedding, metric, Expr::int(top_k)], Vec::new());
        let found = self.window_value(&mut calls, "$NEAREST", settings, span)?;
        let (plan, fields) = self.unnest_fields(Over::WHOLE_INPUT.compute(both, calls), found);
        Ok((plan, [fields[0].clone(), row, fields[1].clone()]))
    }
}

fn named<const N: usize>(
    names: [&str; N],
    values: impl IntoIterator<Item = Expr>,
) -> impl Iterator<Item = (Option<String>, Expr)> {
    names.map(|name| Some(name.to_owned())).into_iter().zip(values)
}

fn is_embedding(ty: &Type) -> bool {
    ty.element() == Some(&Type::Float64)
}

fn embedded(table: Input, name: &Constant) -> Result<Embedded> {
    let embedding = table.column(name)?.expr.clone();
    match &embedding.ty {
        ty if is_embedding(ty) => {}
        Type::String(_) => {
            return Err(not_implemented(name.span, "autonomous embedding generation"));
        }
        ty => bail!(name.span, "Column {} must be ARRAY<FLOAT64>, but is {ty}", name.text()),
    }
    Ok(Embedded { plan: table.plan, row: make_struct(table.columns), embedding })
}

/// The options only steer the use of an index, so they cannot change an exact result.
fn check_options(options: &Constant) -> Result<()> {
    use serde_json::Value::{Bool, Number};
    let span = options.span;
    let entries: serde_json::Map<_, _> = serde_json::from_str(options.text())
        .map_err(|error| invalid(span, format!("The options must be a JSON object: {error}")))?;
    let is_forced = entries.get("use_brute_force") == Some(&Bool(true));
    for (name, value) in &entries {
        let requirement = match (name.as_str(), value) {
            ("use_brute_force", Bool(_)) => continue,
            ("use_brute_force", _) => "must be true or false",
            ("fraction_lists_to_search", _) if is_forced => "cannot be set with use_brute_force",
            ("fraction_lists_to_search", Number(share))
                if share.as_f64().is_some_and(|share| 0.0 < share && share < 1.0) =>
            {
                continue;
            }
            ("fraction_lists_to_search", _) => "must be a number between 0 and 1, exclusive",
            _ => "does not exist",
        };
        bail!(span, "The VECTOR_SEARCH option {name} {requirement}");
    }
    Ok(())
}
