//! A run of adjacent joins, as relations and the conditions between them.
//!
//! The right input of a semi, anti, mark or left join is an attachment: it is joined alone, in its
//! own way, to any tree that has the relations it needs. A condition that can fail needs every
//! relation that stood below it, so it never sees a row that it did not see before.

use collet_plan::{ColumnId, Expr, JoinKind, Plan};
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;

use crate::estimate::{Estimate, Values, key_selectivity, rows_per_left_row};
use crate::exprs::{as_column_equality, as_equality, equals, lenient_key};
use crate::rules::join_keys::MANY_PAIRS;

/// Relations, one bit each.
pub type Set = u64;

#[derive(Default)]
pub struct Graph {
    pub relations: Vec<Relation>,
    /// In an order in which they may run.
    pub predicates: Vec<Predicate>,
    pub classes: Vec<Class>,
}

pub struct Relation {
    pub rows: f64,
    pub attachment: Option<Attachment>,
}

pub struct Attachment {
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    pub needs: Set,
    pub rows_per_row: f64,
    /// Whether every left row must be tried against every right row.
    pub is_nested_loop: bool,
}

pub struct Predicate {
    pub expr: Expr,
    /// It runs as soon as these are joined.
    pub needs: Set,
    /// Those whose columns it names.
    pub names: Set,
    /// What each side names, if it is an equality.
    pub sides: Option<(Set, Set)>,
    pub selectivity: f64,
}

/// Columns that must all be equal, each from a different relation. Any two can join theirs.
pub struct Class {
    pub relations: Set,
    members: Vec<Member>,
}

pub struct Member {
    pub column: Expr,
    relation: Set,
    values: Values,
}

pub fn contains(set: Set, subset: Set) -> bool {
    set & subset == subset
}

pub fn can_reorder(plan: &Plan) -> bool {
    match plan {
        Plan::Join(join) => {
            !matches!(join.kind, JoinKind::Right | JoinKind::Full)
                && !join.conditions.iter().any(Expr::is_volatile)
        }
        Plan::Filter { input, conditions } => {
            can_reorder(input) && !conditions.iter().any(Expr::is_volatile)
        }
        _ => false,
    }
}

impl Graph {
    /// Returns the graph and its relations' plans, each of which has been through `prepare`.
    pub fn gather(
        plan: Plan,
        prepare: &mut dyn FnMut(&mut Plan) -> Estimate,
    ) -> (Graph, Vec<(Plan, Estimate)>) {
        let mut builder = Builder {
            graph: Graph::default(),
            inputs: Vec::new(),
            owners: HashMap::new(),
            all: Estimate::default(),
            joins_left: Set::BITS - 1,
            prepare,
        };
        builder.add(plan);
        (builder.graph, builder.inputs)
    }

    pub fn attachment(&self, set: Set) -> Option<&Attachment> {
        set.is_power_of_two().then(|| &self.relations[set.ilog2() as usize])?.attachment.as_ref()
    }

    /// The predicates that can first run on the join of `left` and `right`.
    pub fn predicates_between(&self, left: Set, right: Set) -> impl Iterator<Item = &Predicate> {
        let done_on_right = if self.attachment(right).is_some() { 0 } else { right };
        self.predicates.iter().filter(move |predicate| {
            contains(left | right, predicate.needs)
                && !contains(left, predicate.needs)
                && !contains(done_on_right, predicate.needs)
        })
    }

    pub fn classes_between(&self, left: Set, right: Set) -> impl Iterator<Item = &Class> {
        let spans =
            move |class: &&Class| class.relations & left != 0 && class.relations & right != 0;
        self.classes.iter().filter(spans)
    }

    /// One pair of columns for each class that spans both sides.
    pub fn keys_between(&self, left: Set, right: Set) -> Vec<(&Member, &Member)> {
        let classes: Vec<_> = self.classes_between(left, right).collect();
        // Keys between the same two relations go together, since they may be one composite key.
        let shared = |(l, r): &(&Member, &Member)| {
            let both = l.relation | r.relation;
            classes.iter().filter(|class| contains(class.relations, both)).count()
        };
        let distinct = |(l, r): &(&Member, &Member)| l.values.distinct + r.values.distinct;
        let pairs = classes.iter().filter_map(|class| {
            let within = |set: Set| class.members.iter().filter(move |m| m.relation & set != 0);
            within(left)
                .cartesian_product(within(right))
                .min_by(|a, b| shared(b).cmp(&shared(a)).then(distinct(a).total_cmp(&distinct(b))))
        });
        pairs.collect()
    }

    /// The rows of joining two sets, given the rows of each.
    pub fn joined_rows(
        &self,
        (left, left_rows): (Set, f64),
        (right, right_rows): (Set, f64),
    ) -> f64 {
        let rows_per_row = match self.attachment(right) {
            Some(attachment) => attachment.rows_per_row,
            None => {
                let keys = self.keys_between(left, right);
                let keys: Vec<_> = keys.iter().map(|(l, r)| (l.values, r.values)).collect();
                right_rows * key_selectivity(&keys)
            }
        };
        let kept: f64 = self.predicates_between(left, right).map(|p| p.selectivity).product();
        crate::estimate::bounded(left_rows * rows_per_row * kept)
    }
}

struct Builder<'a> {
    graph: Graph,
    inputs: Vec<(Plan, Estimate)>,
    owners: HashMap<ColumnId, Set>,
    /// The columns of all relations so far.
    all: Estimate,
    joins_left: u32,
    prepare: &'a mut dyn FnMut(&mut Plan) -> Estimate,
}

impl Builder<'_> {
    /// Returns the relations in `plan`.
    fn add(&mut self, plan: Plan) -> Set {
        let is_open = self.joins_left > 0 && can_reorder(&plan);
        let (scope, conditions) = match plan {
            Plan::Filter { input, conditions } if is_open => (self.add(*input), conditions),
            Plan::Join(join) if is_open => {
                self.joins_left -= 1;
                let left = self.add(join.left);
                if join.kind != JoinKind::Inner {
                    return left | self.attach(left, join.kind, join.right, join.conditions);
                }
                (left | self.add(join.right), join.conditions)
            }
            other => return self.add_relation(other),
        };
        for condition in conditions {
            self.add_condition(condition, scope);
        }
        scope
    }

    fn add_relation(&mut self, mut plan: Plan) -> Set {
        let bit = 1 << self.inputs.len();
        let estimate = (self.prepare)(&mut plan);
        self.owners.extend(plan.borrowed_columns().iter().map(|column| (column.id, bit)));
        self.all.rows = self.all.rows.max(estimate.rows);
        self.all.columns.extend(&estimate.columns);
        self.graph.relations.push(Relation { rows: estimate.rows, attachment: None });
        self.inputs.push((plan, estimate));
        bit
    }

    fn attach(&mut self, scope: Set, kind: JoinKind, right: Plan, conditions: Vec<Expr>) -> Set {
        let left = self.all.clone();
        let bit = self.add_relation(right);
        let index = bit.ilog2() as usize;
        if let JoinKind::Mark(mark) = &kind {
            self.owners.insert(mark.id, bit);
        }
        let names = conditions.iter().fold(0, |names, condition| names | self.names(condition));
        let must_wait = names & scope == 0 || conditions.iter().any(Expr::can_fail);
        let is_key = |sides: (Set, Set)| separates(sides, scope, bit);
        let has_key = conditions.iter().filter_map(|c| self.sides(c)).any(is_key);
        self.graph.relations[index].attachment = Some(Attachment {
            needs: if must_wait { scope } else { names & scope },
            rows_per_row: rows_per_left_row(&kind, &conditions, &left, &self.inputs[index].1),
            is_nested_loop: !has_key && (kind == JoinKind::Left || names & bit != 0),
            kind,
            conditions,
        });
        bit
    }

    fn add_condition(&mut self, condition: Expr, scope: Set) {
        if as_column_equality(&condition).is_some_and(|columns| self.equate(columns)) {
            return;
        }
        let (names, sides) = (self.names(&condition), self.sides(&condition));
        let mut selectivity = self.all.selectivity(&condition);
        let can_fail = condition.can_fail();
        if can_fail && names != scope {
            if let Some(early) = self.early_copy(&condition, names) {
                self.add_condition(early, scope);
                selectivity = 1.0;
            } else if names.is_power_of_two() {
                // Pushing filters down has left a copy on that relation.
                selectivity = 1.0;
            }
        }
        // One that names a single relation was left up here for a reason, such as an outer join.
        let is_free =
            !can_fail && (names.count_ones() > 1 || self.graph.attachment(names).is_some());
        let needs = if is_free { names } else { scope };
        self.graph.predicates.push(Predicate { expr: condition, needs, names, sides, selectivity });
    }

    /// For an equality that can fail, one that cannot, if the alternative is a large cross join.
    fn early_copy(&self, condition: &Expr, names: Set) -> Option<Expr> {
        let (left, right, false) = as_equality(condition)? else { return None };
        let relations = self.graph.relations.iter().enumerate();
        let named = relations.filter(|(index, _)| names >> index & 1 == 1);
        let pairs: f64 = named.map(|(_, relation)| relation.rows).product();
        if names.count_ones() < 2 || pairs < MANY_PAIRS {
            return None;
        }
        Some(equals(lenient_key(left)?, lenient_key(right)?))
    }

    /// Puts two columns in one class, unless that would hold an attachment or a relation twice.
    fn equate(&mut self, columns: [&Expr; 2]) -> bool {
        let classes = &self.graph.classes;
        let found = columns.map(|column| {
            classes.iter().position(|class| class.members.iter().any(|m| m.column == *column))
        });
        if found[0].is_some() && found[0] == found[1] {
            return true;
        }
        let relations = columns.map(|column| self.names(column));
        let [first, second] =
            [0, 1].map(|at| found[at].map_or(relations[at], |c| classes[c].relations));
        let is_plain = |set: &Set| *set != 0 && self.graph.attachment(*set).is_none();
        if first & second != 0 || !relations.iter().all(is_plain) {
            return false;
        }
        let mut members = Vec::new();
        for at in (0..2).filter(|at| found[*at].is_none()) {
            let values = self.all.values(columns[at]);
            members.push(Member { column: columns[at].clone(), relation: relations[at], values });
        }
        for class in found.into_iter().flatten().sorted().rev() {
            members.extend(self.graph.classes.remove(class).members);
        }
        self.graph.classes.push(Class { relations: first | second, members });
        true
    }

    fn names(&self, expr: &Expr) -> Set {
        expr.free_columns()
            .iter()
            .filter_map(|id| self.owners.get(id))
            .fold(0, |all, bit| all | bit)
    }

    fn sides(&self, condition: &Expr) -> Option<(Set, Set)> {
        as_equality(condition).map(|(left, right, _)| (self.names(left), self.names(right)))
    }
}

/// Whether an equality with these sides can be a key of joining `left` and `right`.
pub fn separates((a, b): (Set, Set), left: Set, right: Set) -> bool {
    a != 0
        && b != 0
        && (contains(left, a) && contains(right, b) || contains(left, b) && contains(right, a))
}
