//! Scans only the fields of an array of structs that the query reads.
//!
//! For `SELECT i.price FROM t, UNNEST(t.items) AS i` the scan gives an `ARRAY<STRUCT<price>>`.
//! A value is followed through fields, subscripts, UNNEST, projections and scalar subqueries. Any
//! other use needs all of it. One walk finds what is needed, and a second narrows the types.

use std::collections::{BTreeMap, HashMap};

use collet_plan::{ColumnId, Expr, ExprKind, Plan, Query, ScanSource, SubqueryKind};
use collet_types::{StructField, Type};

use crate::rename::source_ids;

const SUBSCRIPTS: [&str; 6] =
    ["$OFFSET", "$ORDINAL", "$SAFE_OFFSET", "$SAFE_ORDINAL", "ARRAY_FIRST", "ARRAY_LAST"];

pub fn read_leaves(query: &mut Query) {
    let mut walk = Walk::default();
    for is_narrowing in [false, true] {
        (walk.origins, walk.is_narrowing) = (HashMap::new(), is_narrowing);
        walk.plan(&mut query.plan);
        query.output.iter().for_each(|output| walk.use_column(output.column.id));
        if walk.needs.values().all(|need| need.whole) {
            return;
        }
    }
}

/// A part of a scanned column. Its path counts struct fields, and passes through arrays.
#[derive(Clone)]
struct Origin {
    column: ColumnId,
    path: Vec<usize>,
}

#[derive(Default)]
struct Need {
    whole: bool,
    fields: BTreeMap<usize, Need>,
}

impl Need {
    /// The positions of the fields that are kept. Even a count of elements has to read one.
    fn kept(&self) -> impl Iterator<Item = (usize, &Need)> {
        static NOTHING: Need = Need { whole: false, fields: BTreeMap::new() };
        let first = self.fields.is_empty().then_some((0, &NOTHING));
        self.fields.iter().map(|(index, need)| (*index, need)).chain(first)
    }

    /// The fields of `ty`, or of its elements, if only some of them are needed.
    fn divides<'a>(&self, ty: &'a Type) -> Option<&'a [StructField]> {
        ty.element().unwrap_or(ty).fields().filter(|fields| !self.whole && !fields.is_empty())
    }

    fn narrow(&self, ty: &Type) -> Type {
        let Some(fields) = self.divides(ty) else { return ty.clone() };
        let kept = self
            .kept()
            .map(|(at, need)| StructField::new(&fields[at].name, need.narrow(&fields[at].ty)));
        if ty.element().is_some() {
            Type::array(Type::structure(kept))
        } else {
            Type::structure(kept)
        }
    }

    fn paths(&self, ty: &Type) -> Vec<Vec<usize>> {
        let Some(fields) = self.divides(ty) else { return vec![Vec::new()] };
        let below = |(at, need): (usize, &Need)| {
            need.paths(&fields[at].ty).into_iter().map(move |rest| [vec![at], rest].concat())
        };
        self.kept().flat_map(below).collect()
    }
}

#[derive(Default)]
struct Walk {
    is_narrowing: bool,
    origins: HashMap<ColumnId, Origin>,
    needs: HashMap<ColumnId, Need>,
}

impl Walk {
    /// What is needed of a part, or `None` if something around it is needed whole.
    fn need(&mut self, origin: &Origin) -> Option<&mut Need> {
        let root = self.needs.entry(origin.column).or_default();
        origin.path.iter().try_fold(root, |need, index| {
            (!need.whole).then(|| need.fields.entry(*index).or_default())
        })
    }

    fn use_whole(&mut self, origin: Option<Origin>) {
        if let Some(need) = origin.and_then(|origin| self.need(&origin)) {
            need.whole = true;
        }
    }

    fn use_column(&mut self, id: ColumnId) {
        self.use_whole(self.origins.get(&id).cloned());
    }

    fn use_exprs(&mut self, exprs: Vec<&mut Expr>) {
        for expr in exprs {
            let origin = self.expr(expr);
            self.use_whole(origin);
        }
    }

    /// Copies of a subquery share ids, so a definition replaces what was known of its id.
    fn define(&mut self, id: ColumnId, origin: Option<Origin>) {
        match origin {
            Some(origin) => self.origins.insert(id, origin),
            None => self.origins.remove(&id),
        };
    }

    fn plan(&mut self, plan: &mut Plan) {
        plan.inputs_mut().into_iter().for_each(|input| self.plan(input));
        source_ids(plan).into_iter().for_each(|id| self.use_column(*id));
        match plan {
            Plan::Scan(scan) => {
                for (column, source) in &mut scan.columns {
                    let (Some(Type::Struct(_)), ScanSource::Field(path)) =
                        (column.ty.element(), &*source)
                    else {
                        continue;
                    };
                    self.define(column.id, Some(Origin { column: column.id, path: Vec::new() }));
                    let need = self.needs.entry(column.id).or_default();
                    if self.is_narrowing && need.narrow(&column.ty) != column.ty {
                        *source = ScanSource::Elements {
                            path: path.clone(),
                            fields: need.paths(&column.ty),
                        };
                        column.ty = need.narrow(&column.ty);
                    }
                }
            }
            Plan::Project { columns, .. } => {
                for (column, expr) in columns {
                    let origin = self.expr(expr);
                    if origin.is_some() {
                        column.ty = expr.ty.clone();
                    }
                    self.define(column.id, origin);
                }
            }
            Plan::Unnest(unnest) => {
                let origin = self.expr(&mut unnest.array);
                if let (Some(_), Some(element)) = (&origin, unnest.array.ty.element()) {
                    unnest.element.ty = element.clone();
                }
                self.define(unnest.element.id, origin);
                self.use_exprs(unnest.conditions.iter_mut().collect());
            }
            _ => self.use_exprs(plan.exprs_mut()),
        }
    }

    fn expr(&mut self, expr: &mut Expr) -> Option<Origin> {
        let origin = self.origin(expr)?;
        let is_narrowing = self.is_narrowing;
        if let Some(need) = self.need(&origin).filter(|_| is_narrowing) {
            expr.ty = need.narrow(&expr.ty);
        }
        Some(origin)
    }

    fn origin(&mut self, expr: &mut Expr) -> Option<Origin> {
        match &mut expr.kind {
            ExprKind::Column(id) => return self.origins.get(id).cloned(),
            ExprKind::Field { input, index } => {
                let (mut origin, wanted, is_narrowing) =
                    (self.expr(input)?, *index, self.is_narrowing);
                if let Some(need) = self.need(&origin).filter(|need| is_narrowing && !need.whole) {
                    *index = need.fields.range(..wanted).count();
                }
                origin.path.push(wanted);
                return Some(origin);
            }
            ExprKind::Call { function, args, .. } if SUBSCRIPTS.contains(&function.name) => {
                self.use_exprs(args[1..].iter_mut().collect());
                return self.expr(&mut args[0]);
            }
            ExprKind::Call { function, args, .. } if function.name == "ARRAY_LENGTH" => {
                _ = self.expr(&mut args[0])
            }
            ExprKind::IsNull(input) => _ = self.expr(input),
            ExprKind::Subquery(subquery) => {
                let outer = self.origins.clone();
                self.plan(&mut subquery.plan);
                let result = subquery
                    .plan
                    .columns()
                    .first()
                    .and_then(|column| self.origins.get(&column.id).cloned());
                self.origins = outer;
                match &mut subquery.kind {
                    SubqueryKind::Scalar => return result,
                    SubqueryKind::Exists => return None,
                    SubqueryKind::Array => {}
                    SubqueryKind::In(needle) => self.use_exprs(vec![needle]),
                }
                self.use_whole(result);
            }
            _ => self.use_exprs(expr.operands_mut()),
        }
        None
    }
}
