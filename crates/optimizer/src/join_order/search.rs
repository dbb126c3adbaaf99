//! Finds a cheap join tree: the cheapest of all for a few relations, and a greedy one for many.

use itertools::Itertools;

use super::graph::{Graph, Set, contains, separates};

/// The exhaustive search takes time in proportion to 3 to this power.
const MAX_EXHAUSTIVE_RELATIONS: usize = 11;
/// Costs of a row, where writing one of the result is 1. Probes are cheap because the build keys
/// filter the scans that feed them.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.5;

pub struct Tree {
    pub set: Set,
    pub rows: f64,
    pub inputs: Option<Box<[Tree; 2]>>,
}

/// How two sets of relations can be joined, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Hashed,
    NestedLoop,
    Cross,
}

pub fn cheapest_tree(graph: &Graph) -> Tree {
    let is_small = graph.relations.len() <= MAX_EXHAUSTIVE_RELATIONS;
    is_small.then(|| exhaustive(graph)).flatten().unwrap_or_else(|| greedy(graph))
}

/// `left` holds the earlier relation, so only `right` can be an attachment that is ready.
fn link(
    graph: &Graph,
    (left, left_rows): (Set, f64),
    (right, right_rows): (Set, f64),
) -> Option<Link> {
    if graph.attachment(left).is_some() {
        return None;
    }
    if let Some(attachment) = graph.attachment(right) {
        let link = if attachment.is_nested_loop { Link::NestedLoop } else { Link::Hashed };
        return contains(left, attachment.needs).then_some(link);
    }
    if graph.classes_between(left, right).next().is_some() {
        return Some(Link::Hashed);
    }
    let links = graph.predicates_between(left, right).map(|predicate| match predicate.sides {
        Some(sides) if separates(sides, left, right) => Link::Hashed,
        _ if predicate.names & left != 0 && predicate.names & right != 0 => Link::NestedLoop,
        _ => Link::Cross,
    });
    let unlinked = if left_rows.min(right_rows) <= 1.0 { Link::NestedLoop } else { Link::Cross };
    Some(links.fold(unlinked, Link::min))
}

#[derive(Clone, Copy)]
struct Best {
    rows: f64,
    cost: f64,
    /// Empty for a single relation.
    left: Set,
}

/// Builds the best tree for each set from those of its subsets. `None` if it takes a cross join.
fn exhaustive(graph: &Graph) -> Option<Tree> {
    let all: Set = (1 << graph.relations.len()) - 1;
    let mut table: Vec<Option<Best>> = vec![None; all as usize + 1];
    for (index, relation) in graph.relations.iter().enumerate() {
        table[1 << index] = Some(Best { rows: relation.rows, cost: 0.0, left: 0 });
    }
    for set in (1..=all).filter(|set| !set.is_power_of_two()) {
        let but_first = set & (set - 1);
        let mut right = but_first;
        while right != 0 {
            let left = set ^ right;
            if let (Some(l), Some(r)) = (table[left as usize], table[right as usize])
                && let Some(work) = work(graph, (left, l.rows), (right, r.rows))
            {
                let best = &mut table[set as usize];
                let rows = best.map_or_else(
                    || graph.joined_rows((left, l.rows), (right, r.rows)),
                    |best| best.rows,
                );
                let cost = l.cost + r.cost + work + rows;
                if best.is_none_or(|best| cost <= best.cost) {
                    *best = Some(Best { rows, cost, left });
                }
            }
            right = (right - 1) & but_first;
        }
    }
    read_tree(&table, all)
}

fn work(graph: &Graph, left: (Set, f64), right: (Set, f64)) -> Option<f64> {
    match link(graph, left, right)? {
        Link::Hashed => Some(BUILD_COST * left.1.min(right.1) + PROBE_COST * left.1.max(right.1)),
        Link::NestedLoop => Some(left.1 * right.1),
        Link::Cross => None,
    }
}

fn read_tree(table: &[Option<Best>], set: Set) -> Option<Tree> {
    let Best { rows, left, .. } = table[set as usize]?;
    let inputs = match left {
        0 => None,
        _ => Some(Box::new([read_tree(table, left)?, read_tree(table, set ^ left)?])),
    };
    Some(Tree { set, rows, inputs })
}

/// Keeps joining the two trees with the best link and the smallest result.
fn greedy(graph: &Graph) -> Tree {
    let relations = graph.relations.iter().enumerate();
    let mut trees: Vec<_> = relations
        .map(|(index, relation)| Tree { set: 1 << index, rows: relation.rows, inputs: None })
        .collect();
    // A pair's worth never changes, so each is weighed once.
    let weigh = |left: &Tree, right: &Tree| {
        let (left, right) = ((left.set, left.rows), (right.set, right.rows));
        Some((link(graph, left, right)?, graph.joined_rows(left, right), left.0, right.0))
    };
    let mut pairs: Vec<_> =
        trees.iter().tuple_combinations().filter_map(|(left, right)| weigh(left, right)).collect();
    while let Some(&(_, rows, left, right)) =
        pairs.iter().min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
    {
        let set = left | right;
        pairs.retain(|pair| (pair.2 | pair.3) & set == 0);
        let mut inputs: Vec<_> = trees.extract_if(.., |tree| contains(set, tree.set)).collect();
        inputs.sort_by_key(|tree| tree.set != left);
        let joined = Tree { set, rows, inputs: inputs.into_boxed_slice().try_into().ok() };
        pairs.extend(trees.iter().filter_map(|other| {
            match other.set.trailing_zeros() < set.trailing_zeros() {
                true => weigh(other, &joined),
                false => weigh(&joined, other),
            }
        }));
        trees.push(joined);
    }
    trees.swap_remove(0)
}
