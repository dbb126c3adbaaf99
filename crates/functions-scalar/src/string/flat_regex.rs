//! Matches the regular expressions that repeat nothing but single characters without bound.
//!
//! Most that analysts write are such, and for them plain backtracking over whole runs of characters
//! finds groups ten times as fast as an automaton. Steps only lead forward, and a search that takes
//! too many, or needs to know a character beyond ASCII, gives up and leaves the text to the library.

use std::ops::Range;

use collet_functions::short;
use memchr::memmem::Finder;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

const MAX_STEPS: usize = 96;
/// How many steps and bytes one search may take, in the longest text.
const EFFORT: isize = 2048;
/// In a longer text the library is quicker to find a start, unless that is a literal.
const MAX_SCANNED_BYTES: usize = 256;

/// Where group `n` starts and ends is at `2n` and `2n + 1`.
pub type Slots = [Option<usize>];

pub struct GaveUp;

type ByteSet = [bool; 256];

enum Step {
    Literal(Box<[u8]>),
    Run(Box<Run>),
    Look(Look),
    Save(usize),
    /// Tries the steps that follow, and then those from the target.
    Fork(Skip),
    Jump(Skip),
}

#[derive(Default)]
struct Skip {
    target: usize,
    /// The slots that the skipped steps save, which a failed attempt may have set.
    slots: Range<usize>,
}

/// Characters of one class, a byte each.
struct Run {
    members: ByteSet,
    /// Whether the class also has characters of several bytes.
    is_wide: bool,
    min: usize,
    max: usize,
    is_greedy: bool,
    /// Whether what follows could start with one of the members.
    gives_back: bool,
}

pub struct FlatRegex {
    steps: Vec<Step>,
    /// For each step, and for the end, the bytes with which a match from there can go on.
    starts: Vec<ByteSet>,
    /// The first step that is not the start of a group.
    first: usize,
    is_anchored: bool,
    /// The literal that starts every match.
    prefix: Option<Finder<'static>>,
}

impl FlatRegex {
    pub fn new(hir: &Hir) -> Option<Self> {
        let mut steps = Vec::new();
        compile(hir, &mut steps)?;
        let mut starts = vec![[true; 256]; steps.len() + 1];
        for (index, step) in steps.iter_mut().enumerate().rev() {
            let next = &starts[index + 1];
            if let Step::Run(run) = step {
                run.gives_back = run.members.iter().zip(next).any(|(a, b)| *a && *b);
            }
            starts[index] = std::array::from_fn(|byte| match &*step {
                Step::Literal(literal) => byte == usize::from(literal[0]),
                Step::Run(run) => {
                    run.members[byte] || run.is_wide && byte >= 0x80 || run.min == 0 && next[byte]
                }
                Step::Look(Look::End) => false,
                Step::Look(_) | Step::Save(_) => next[byte],
                Step::Fork(skip) => next[byte] || starts[skip.target][byte],
                Step::Jump(skip) => starts[skip.target][byte],
            });
        }
        let first = steps.iter().take_while(|step| matches!(step, Step::Save(_))).count();
        let is_anchored = matches!(steps.get(first), Some(Step::Look(Look::Start)));
        let prefix = match steps.get(first) {
            Some(Step::Literal(literal)) => Some(Finder::new(literal).into_owned()),
            _ => None,
        };
        Some(Self { steps, starts, first, is_anchored, prefix })
    }

    pub fn is_anchored(&self) -> bool {
        self.is_anchored
    }

    /// Whether it goes straight to the places where a match may start.
    pub fn skips_ahead(&self) -> bool {
        self.is_anchored || self.prefix.is_some()
    }

    /// The leftmost match that starts at or after `from`. Its groups go to `slots`.
    #[inline]
    pub fn find(
        &self,
        text: &[u8],
        mut from: usize,
        slots: &mut Slots,
    ) -> Result<Option<Range<usize>>, GaveUp> {
        let effort = EFFORT.min(128 + 6 * text.len() as isize);
        let mut search = Search { regex: self, text, slots, effort };
        if self.is_anchored {
            return Ok(search.run(0, from)?.map(|end| from..end));
        }
        while let Some(rest) = text.get(from..) {
            let skipped = match &self.prefix {
                Some(prefix) => prefix.find(rest),
                None if rest.len() > MAX_SCANNED_BYTES => return Err(GaveUp),
                None => {
                    let may_start = |byte: &u8| self.starts[0][usize::from(*byte)];
                    rest.iter().position(may_start).or(Some(rest.len()))
                }
            };
            let Some(start) = skipped.map(|skipped| from + skipped) else { break };
            if let Some(end) = search.run(0, start)? {
                return Ok(Some(start..end));
            }
            // A later start within an endless first run could only end it where this one has.
            from = start
                + match self.steps.get(self.first) {
                    Some(Step::Run(run)) if run.max == usize::MAX => {
                        run.length_in(&text[start..])?.max(1)
                    }
                    _ => 1,
                };
        }
        Ok(None)
    }
}

struct Search<'a> {
    regex: &'a FlatRegex,
    text: &'a [u8],
    slots: &'a mut Slots,
    effort: isize,
}

impl Search<'_> {
    /// The end of a match of the steps from `index` on, starting at `at`.
    fn run(&mut self, mut index: usize, mut at: usize) -> Result<Option<usize>, GaveUp> {
        let (steps, text) = (self.regex.steps.as_slice(), self.text);
        self.effort -= 8;
        if self.effort < 0 {
            return Err(GaveUp);
        }
        while let Some(step) = steps.get(index) {
            index += 1;
            match step {
                Step::Literal(literal) if short::starts_with(&text[at..], literal) => {
                    at += literal.len();
                }
                Step::Look(look) if holds(*look, text, at) => {}
                Step::Literal(_) | Step::Look(_) => return Ok(None),
                Step::Save(slot) => self.slots[*slot] = Some(at),
                Step::Fork(skip) | Step::Jump(skip) => {
                    if matches!(step, Step::Fork(_))
                        && let Some(end) = self.attempt(index, at)?
                    {
                        return Ok(Some(end));
                    }
                    self.slots[skip.slots.clone()].fill(None);
                    index = skip.target;
                }
                Step::Run(run) => {
                    let (shortest, longest) = (at + run.min, at + run.length_in(&text[at..])?);
                    self.effort -= (longest - at) as isize;
                    if longest < shortest {
                        return Ok(None);
                    }
                    if run.gives_back && longest > shortest {
                        for tried in 0..=longest - shortest {
                            let at = if run.is_greedy { longest - tried } else { shortest + tried };
                            if let Some(end) = self.attempt(index, at)? {
                                return Ok(Some(end));
                            }
                        }
                        return Ok(None);
                    }
                    at = longest;
                }
            }
        }
        Ok(Some(at))
    }

    #[inline(always)]
    fn attempt(&mut self, index: usize, at: usize) -> Result<Option<usize>, GaveUp> {
        match self.text.get(at) {
            Some(byte) if !self.regex.starts[index][usize::from(*byte)] => Ok(None),
            _ => self.run(index, at),
        }
    }
}

impl Run {
    #[inline(always)]
    fn length_in(&self, text: &[u8]) -> Result<usize, GaveUp> {
        let limit = self.max.min(EFFORT as usize);
        let text = &text[..text.len().min(limit)];
        match text.iter().position(|byte| !self.members[usize::from(*byte)]) {
            Some(end) if self.is_wide && text[end] >= 0x80 => Err(GaveUp),
            None if text.len() == EFFORT as usize => Err(GaveUp),
            end => Ok(end.unwrap_or(text.len())),
        }
    }

    /// `None` unless `hir` is one character.
    fn of(hir: &Hir) -> Option<Self> {
        let (mut members, mut is_wide) = ([false; 256], false);
        match hir.kind() {
            HirKind::Literal(literal) if literal.0.len() == 1 => {
                members[usize::from(literal.0[0])] = true;
            }
            HirKind::Class(Class::Bytes(class)) => {
                let bytes = class.iter().flat_map(|range| range.start()..=range.end());
                bytes.for_each(|byte| members[usize::from(byte)] = true);
            }
            HirKind::Class(Class::Unicode(class)) => {
                let ascii = class.iter().flat_map(|range| range.start()..=range.end().min('\x7f'));
                ascii.for_each(|c| members[c as usize] = true);
                is_wide = !class.is_ascii();
            }
            _ => return None,
        }
        Some(Run { members, is_wide, min: 1, max: 1, is_greedy: true, gives_back: true })
    }
}

#[inline(always)]
fn holds(look: Look, text: &[u8], at: usize) -> bool {
    let is_word = |at| text.get(at).is_some_and(|byte| regex_syntax::is_word_byte(*byte));
    match look {
        Look::Start => at == 0,
        Look::End => at == text.len(),
        _ => (is_word(at.wrapping_sub(1)) != is_word(at)) == (look == Look::WordAscii),
    }
}

/// `None` if the expression is not flat, or too long.
fn compile(hir: &Hir, steps: &mut Vec<Step>) -> Option<()> {
    match hir.kind() {
        HirKind::Empty => {}
        HirKind::Literal(literal) => steps.push(Step::Literal(literal.0.clone())),
        HirKind::Class(_) => steps.push(Step::Run(Box::new(Run::of(hir)?))),
        HirKind::Look(
            look @ (Look::Start | Look::End | Look::WordAscii | Look::WordAsciiNegate),
        ) => {
            steps.push(Step::Look(*look));
        }
        HirKind::Look(_) => return None,
        HirKind::Capture(group) => {
            steps.push(Step::Save(2 * group.index as usize));
            compile(&group.sub, steps)?;
            steps.push(Step::Save(2 * group.index as usize + 1));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| compile(part, steps))?,
        HirKind::Alternation(branches) => {
            let (last, others) = branches.split_last()?;
            let mut jumps = Vec::new();
            for branch in others {
                let fork = open_skip(Step::Fork, steps);
                compile(branch, steps)?;
                jumps.push(open_skip(Step::Jump, steps));
                close_skip(fork, steps);
            }
            compile(last, steps)?;
            jumps.into_iter().for_each(|jump| close_skip(jump, steps));
        }
        HirKind::Repetition(repetition) => compile_repetition(repetition, steps)?,
    }
    (steps.len() <= MAX_STEPS).then_some(())
}

fn compile_repetition(repetition: &Repetition, steps: &mut Vec<Step>) -> Option<()> {
    let &Repetition { min, max, greedy, ref sub } = repetition;
    if let Some(run) = Run::of(sub) {
        let (min, max) = (min as usize, max.map_or(usize::MAX, |max| max as usize));
        steps.push(Step::Run(Box::new(Run { min, max, is_greedy: greedy, ..run })));
        return Some(());
    }
    // Copies of a group would share its slots, and engines differ on repeats that take no text.
    let facts = sub.properties();
    let can_copy = facts.explicit_captures_len() == 0 && facts.minimum_len() > Some(0);
    let max = max.filter(|max| greedy && (*max == 1 || can_copy))?;
    let mut forks = Vec::new();
    for copy in 0..max {
        forks.extend((copy >= min).then(|| open_skip(Step::Fork, steps)));
        compile(sub, steps)?;
    }
    forks.into_iter().for_each(|fork| close_skip(fork, steps));
    Some(())
}

fn open_skip(step: fn(Skip) -> Step, steps: &mut Vec<Step>) -> usize {
    steps.push(step(Skip::default()));
    steps.len() - 1
}

/// Makes the step at `index` lead to the one that comes next.
fn close_skip(index: usize, steps: &mut [Step]) {
    let saved = steps[index..].iter().filter_map(|step| match step {
        Step::Save(slot) => Some(*slot),
        _ => None,
    });
    let slots = saved.clone().min().unwrap_or(0)..saved.max().map_or(0, |last| last + 1);
    let target = steps.len();
    if let Step::Fork(skip) | Step::Jump(skip) = &mut steps[index] {
        *skip = Skip { target, slots };
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use regex::bytes::Regex;

    use super::*;

    fn expression(random: &mut StdRng, depth: u32) -> String {
        let atoms = r"a b ab é / . [ab] [^/] [^a] [0-9] ^ $ (?-u:\b) (?-u:\B) (?i:a) (?:)";
        let atoms: Vec<_> = atoms.split(' ').collect();
        let counts = ["", "", "", "", "?", "*", "+", "*?", "+?", "??", "{2}", "{1,2}", "{0}"];
        let item = |_| {
            let atom = match random.random_range(0..if depth == 0 { 1 } else { 6 }) {
                0..3 => (*atoms.choose(random).unwrap()).to_owned(),
                3 => format!("({})", expression(random, depth - 1)),
                4 => format!("(?:{})", expression(random, depth - 1)),
                _ => {
                    format!("({}|{})", expression(random, depth - 1), expression(random, depth - 1))
                }
            };
            atom + counts.choose(random).unwrap()
        };
        (0..2 + depth / 2).map(item).collect()
    }

    #[test]
    fn agrees_with_the_library() {
        let (mut random, mut matches) = (StdRng::seed_from_u64(1), 0);
        for round in 0..1500 {
            let source = expression(&mut random, round % 3);
            let hir =
                regex_syntax::ParserBuilder::new().utf8(false).build().parse(&source).unwrap();
            let Some(flat) = FlatRegex::new(&hir) else { continue };
            let library = Regex::new(&source).unwrap();
            let mut slots = vec![None; 2 * library.captures_len()];
            for size in 0..20 {
                let letter = |_| *b"aaaabbb//A1 ".choose(&mut random).unwrap() as char;
                let mut text: String = (0..size / 2).map(letter).collect();
                text.insert_str(size / 4, if random.random_bool(0.2) { "é" } else { "" });
                let (text, from) = (text.as_bytes(), random.random_range(0..=size / 6));
                let Ok(found) = flat.find(text, from, &mut slots) else { continue };
                let expected = library.captures_at(text, from);
                let case = format!("{source} in {:?} from {from}", str::from_utf8(text));
                assert_eq!(found, expected.as_ref().map(|all| all.get_match().range()), "{case}");
                for (index, group) in expected.iter().flat_map(|all| all.iter()).enumerate().skip(1)
                {
                    let bounds = [group.map(|g| g.start()), group.map(|g| g.end())];
                    assert_eq!(slots[2 * index..][..2], bounds, "{case}");
                }
                matches += usize::from(found.is_some());
            }
        }
        assert!(matches > 3000, "only {matches} matches were compared");
    }
}
