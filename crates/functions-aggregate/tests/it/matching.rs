//! The row pattern matcher against one that tries every way through the pattern.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use collet_functions::window::{self, Partitions};
use collet_types::{Type, Value, values_to_array};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::support::{Call, values};

const SYMBOLS: usize = 3;

enum Pattern {
    Symbol(usize),
    Start,
    End,
    Then(Vec<Pattern>),
    Or(Vec<Pattern>),
    Repeat { body: Box<Pattern>, min: usize, max: Option<usize>, greedy: bool },
}

/// The symbol that each row of a match takes.
type Way = Vec<usize>;

/// A match's first row and its way.
type Match = (usize, Way);

impl Pattern {
    fn random(rng: &mut StdRng, depth: usize) -> Pattern {
        let parts = |rng: &mut StdRng, least| {
            (0..rng.random_range(least..4)).map(|_| Pattern::random(rng, depth - 1)).collect()
        };
        match rng.random_range(0..if depth == 0 { 8 } else { 32 }) {
            0..8 if rng.random_ratio(1, 12) => Pattern::Start,
            0..8 if rng.random_ratio(1, 12) => Pattern::End,
            0..8 => Pattern::Symbol(rng.random_range(0..SYMBOLS)),
            8..16 => Pattern::Then(parts(rng, 0)),
            16..22 => Pattern::Or(parts(rng, 1)),
            _ => {
                let (body, min) = (Pattern::random(rng, depth - 1), rng.random_range(0..3));
                // The naive matcher would never finish repeating an empty body.
                let is_bounded = body.can_be_empty() || rng.random();
                let max = is_bounded.then(|| min + rng.random_range(0..2));
                Pattern::Repeat { body: Box::new(body), min, max, greedy: rng.random() }
            }
        }
    }

    fn can_be_empty(&self) -> bool {
        !self.ways(&[], 0).is_empty()
    }

    fn text(&self) -> String {
        let list = |word: &str, parts: &[Pattern]| {
            let head = format!("{word} {}", parts.len());
            parts.iter().fold(head, |text, part| format!("{text} {}", part.text()))
        };
        match self {
            Pattern::Symbol(symbol) => symbol.to_string(),
            Pattern::Start => "^".to_owned(),
            Pattern::End => "$".to_owned(),
            Pattern::Then(parts) => list("then", parts),
            Pattern::Or(parts) => list("or", parts),
            Pattern::Repeat { body, min, max, greedy } => {
                let max = max.map_or("-".to_owned(), |max| max.to_string());
                format!("{} {min} {max} {}", if *greedy { "many" } else { "few" }, body.text())
            }
        }
    }

    /// Every way from the row `at`, the most preferred first. A row is a bit for each symbol.
    fn ways(&self, rows: &[u8], at: usize) -> Vec<Way> {
        let only_if = |holds: bool, way: Way| Vec::from_iter(holds.then_some(way));
        match self {
            &Pattern::Symbol(symbol) => {
                only_if(rows.get(at).is_some_and(|row| row >> symbol & 1 == 1), vec![symbol])
            }
            Pattern::Start => only_if(at == 0, Vec::new()),
            Pattern::End => only_if(at == rows.len(), Vec::new()),
            Pattern::Then(parts) => parts.iter().fold(vec![Vec::new()], |ways, part| {
                continued(ways, |length| part.ways(rows, at + length))
            }),
            Pattern::Or(parts) => parts.iter().flat_map(|part| part.ways(rows, at)).collect(),
            Pattern::Repeat { .. } => self.repeated(rows, at, 0),
        }
    }

    fn repeated(&self, rows: &[u8], at: usize, done: usize) -> Vec<Way> {
        let Pattern::Repeat { body, min, max, greedy } = self else { unreachable!() };
        let once = if Some(done) == *max { Vec::new() } else { body.ways(rows, at) };
        let mut ways = continued(once, |length| self.repeated(rows, at + length, done + 1));
        if done >= *min {
            ways.insert(if *greedy { ways.len() } else { 0 }, Vec::new());
        }
        ways
    }
}

fn continued(ways: Vec<Way>, rest: impl Fn(usize) -> Vec<Way>) -> Vec<Way> {
    let mut all = Vec::new();
    for (way, rest) in ways.iter().map(|way| (way, rest(way.len()))) {
        for whole in rest.iter().map(|rest| [&way[..], rest].concat()) {
            if !all.contains(&whole) {
                all.push(whole);
            }
        }
    }
    all
}

fn naive(pattern: &Pattern, rows: &[u8], overlapping: bool, longest: bool) -> Vec<Match> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < rows.len() {
        let ways = pattern.ways(rows, at).into_iter().rev();
        let best = ways.max_by_key(|way| if longest { way.len() } else { 0 });
        let length = best.as_ref().filter(|_| !overlapping).map_or(0, Vec::len);
        found.extend(best.map(|way| (at, way)));
        at += length.max(1);
    }
    found
}

/// The matches of each partition.
fn matches(text: &str, partitions: &[Vec<u8>], flags: [bool; 2]) -> Vec<Vec<Match>> {
    let rows = partitions.concat();
    let settings = [Value::String(text.to_owned()), Value::Bool(flags[0]), Value::Bool(flags[1])];
    let types = [vec![Type::STRING], vec![Type::Bool; 2 + SYMBOLS]].concat();
    let mut call = Call::new("$MATCHES", &types, &[]).unwrap();
    call.binding.constants.splice(..3, settings.clone().map(Some));
    let setting = |(value, ty): (Value, &Type)| values_to_array(&vec![value; rows.len()], ty);
    let symbol = |symbol| -> ArrayRef {
        Arc::new(BooleanArray::from_iter(rows.iter().map(|row| Some(row >> symbol & 1 == 1))))
    };
    let args = settings.into_iter().zip(&types).map(setting).chain((0..SYMBOLS).map(symbol));
    let mut end = 0;
    let ranges = partitions.iter().map(|rows| {
        end += rows.len();
        end - rows.len()..end
    });
    let (args, ranges) = (Vec::from_iter(args), Vec::from_iter(ranges));
    let input = Partitions {
        outside: Default::default(),
        args: &args,
        partitions: &ranges,
        peers: &[],
        frames: &[],
        report: &|_| Ok(()),
    };
    let result = window::evaluate(call.function, &call.binding.binding(), false, &input).unwrap();
    let lists = values(&result, &call.binding.return_type);
    ranges.into_iter().map(|range| regrouped(&lists[range])).collect()
}

fn regrouped(lists: &[Value]) -> Vec<Match> {
    let mut found: Vec<Match> = Vec::new();
    for (row, list) in lists.iter().enumerate() {
        for entry in list.children() {
            let [Value::Int64(number), position, symbol] = entry.children() else { panic!() };
            if *number as usize > found.len() {
                found.push((row, Vec::new()));
            }
            if let Value::Int64(symbol) = symbol {
                let (start, way) = &mut found[*number as usize - 1];
                way.push(*symbol as usize);
                assert_eq!(
                    (position, *start + way.len()),
                    (&Value::Int64(way.len() as i64), row + 1)
                );
            }
        }
    }
    found
}

#[test]
fn matches_equal_the_most_preferred_of_all_ways() {
    let mut matched_rows = 0;
    for seed in 0..1500 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let pattern = Pattern::random(rng, 3);
        let mut row = || rng.random_range(0..8u8) | rng.random_range(0..8u8);
        let partitions = [1, 6, 4].map(|length| (0..length).map(|_| row()).collect::<Vec<_>>());
        let flags = [rng.random(), rng.random()];
        let expected = partitions.each_ref().map(|rows| naive(&pattern, rows, flags[0], flags[1]));
        let text = pattern.text();
        assert_eq!(matches(&text, &partitions, flags), expected, "seed {seed}: {text} {flags:?}");
        matched_rows += expected.iter().flatten().map(|(_, way)| way.len()).sum::<usize>();
    }
    assert!(matched_rows > 5000, "{matched_rows}");
}

#[test]
fn a_pattern_that_defeats_backtracking_fails_on_a_long_partition() {
    let nested = "then 2 many 1 - many 1 - or 2 0 0 1";
    assert_eq!(matches(nested, &[vec![1; 50_000]], [true, false]), [vec![]]);
}

#[test]
fn matches_cross_stretches_whose_outlooks_left_the_cache() {
    // The symbol that no row has makes each outlook large, and the count makes them all differ.
    let text = "or 2 many 300 300 0 many 8 8 many 10000 10000 1";
    let expected = vec![(0, vec![0; 300]), (300, vec![0; 300])];
    assert_eq!(matches(text, &[vec![1; 650]], [false, false]), [expected]);
}
