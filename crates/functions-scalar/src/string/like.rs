//! The `LIKE` operator.
//!
//! The `%` signs cut a pattern into segments. The first must match at the start and the last at the
//! end; each other one is taken at its leftmost match, so nothing ever backtracks.

use std::cell::OnceCell;
use std::marker::PhantomData;

use arrow::array::ArrayRef;
use collet_functions::{Call, Prepare, Text, builtin, prepared, short};
use collet_types::{Collation, ValueError, ValueResult, read_ahead};
use memchr::memmem::Finder;

use super::collated::Folded;
use super::column::{ColumnSearch, Texts, column_and_constant, test_rows};
use super::units::Units;

/// A run of the pattern without `%`.
#[derive(Default)]
struct Segment {
    /// The literal bytes before the first `_`.
    literal: Vec<u8>,
    /// The literal bytes after each `_`.
    after_wildcards: Vec<Vec<u8>>,
}

impl Segment {
    /// Where it ends if it matches from `start`.
    #[inline]
    fn match_from<T: Text + ?Sized>(&self, text: &T, start: usize) -> Option<usize> {
        let end = after_literal(text, start, &self.literal)?;
        self.match_wildcards(text, end)
    }

    #[inline]
    fn match_wildcards<T: Text + ?Sized>(&self, text: &T, from: usize) -> Option<usize> {
        self.after_wildcards.iter().try_fold(from, |at, literal| {
            let next = (at + 1..=text.size()).find(|next| text.is_boundary(*next))?;
            after_literal(text, next, literal)
        })
    }

    /// Where it starts if it matches at the end.
    #[inline]
    fn match_at_end<T: Text + ?Sized>(&self, text: &T) -> Option<usize> {
        let before = |end: usize, literal: &[u8]| {
            short::ends_with(&text.raw()[..end], literal).then(|| end - literal.len())
        };
        let end = self.after_wildcards.iter().try_rfold(text.size(), |end, literal| {
            (0..before(end, literal)?).rfind(|at| text.is_boundary(*at))
        })?;
        before(end, &self.literal)
    }

    fn fold_case(&self) -> Segment {
        let fold = |bytes: &Vec<u8>| Folded::new(&String::from_utf8_lossy(bytes)).text.into_bytes();
        Segment {
            literal: fold(&self.literal),
            after_wildcards: self.after_wildcards.iter().map(fold).collect(),
        }
    }
}

#[inline]
fn after_literal<T: Text + ?Sized>(text: &T, at: usize, literal: &[u8]) -> Option<usize> {
    short::starts_with(&text.raw()[at..], literal).then(|| at + literal.len())
}

struct Pattern<T: ?Sized> {
    /// Never empty.
    segments: Vec<Segment>,
    /// For each segment, a searcher for its leading literal.
    finders: Vec<Finder<'static>>,
    /// The pattern for folded text, made on first use.
    collated: OnceCell<Box<Pattern<str>>>,
    text: PhantomData<T>,
}

impl<T: Text + ?Sized> Prepare for Pattern<T> {
    type Source = T;

    fn prepare(source: &T) -> ValueResult<Self> {
        let (mut segments, mut segment) = (Vec::new(), Segment::default());
        let mut bytes = source.raw().iter().copied();
        while let Some(byte) = bytes.next() {
            match byte {
                b'%' => segments.push(std::mem::take(&mut segment)),
                b'_' => segment.after_wildcards.push(Vec::new()),
                _ => {
                    let literal = if byte == b'\\' { bytes.next() } else { Some(byte) };
                    segment
                        .after_wildcards
                        .last_mut()
                        .unwrap_or(&mut segment.literal)
                        .push(literal.ok_or_else(|| {
                            ValueError::new("LIKE pattern ends with a backslash")
                        })?);
                }
            }
        }
        segments.push(segment);
        Ok(Self::new(segments))
    }
}

impl<T: Text + ?Sized> Pattern<T> {
    fn new(segments: Vec<Segment>) -> Self {
        let finders = segments.iter().map(|each| Finder::new(&each.literal).into_owned()).collect();
        Self { segments, finders, collated: OnceCell::new(), text: PhantomData }
    }

    #[inline]
    fn matches(&self, text: &T) -> bool {
        let Some(from) = self.segments[0].match_from(text, 0) else { return false };
        let Some((last, middle)) = self.segments[1..].split_last() else {
            return from == text.size();
        };
        let Some(until) = last.match_at_end(text) else { return false };
        let mut middle = middle.iter().zip(&self.finders[1..]);
        middle
            .try_fold(from, |from, (segment, finder)| find(text, from, segment, finder))
            .is_some_and(|end| end <= until)
    }

    fn match_column(&self, texts: &Texts<T>) -> ArrayRef {
        let matches = |row| self.matches(texts.value(row));
        let [first, middle @ .., last] = self.segments.as_slice() else {
            return test_rows(texts, matches);
        };
        let is_plain = self.segments.iter().all(|segment| segment.after_wildcards.is_empty());
        let (prefix, suffix) = (first.literal.as_slice(), last.literal.as_slice());
        let literals = middle.iter().flat_map(|it| it.after_wildcards.iter().chain([&it.literal]));
        let longest =
            literals.max_by_key(|literal| literal.len()).filter(|literal| !literal.is_empty());
        match longest {
            None if is_plain && suffix.is_empty() => {
                test_rows(texts, |row| short::starts_with(read_ahead(texts, row).raw(), prefix))
            }
            None if is_plain && prefix.is_empty() => {
                test_rows(texts, |row| short::ends_with(read_ahead(texts, row).raw(), suffix))
            }
            None => test_rows(texts, matches),
            Some(literal) => {
                let is_enough = is_plain && middle.len() == 1 && prefix.len() + suffix.len() == 0;
                let mut search = ColumnSearch::<T>::new(texts, literal);
                test_rows(texts, |row| search.find(row).is_some() && (is_enough || matches(row)))
            }
        }
    }
}

/// The end of the leftmost match of `segment` at or after `from`.
#[inline]
fn find<T: Text + ?Sized>(
    text: &T,
    mut from: usize,
    segment: &Segment,
    finder: &Finder<'_>,
) -> Option<usize> {
    loop {
        let start = from + finder.find(text.raw().get(from..)?)?;
        let end = segment.match_wildcards(text, start + segment.literal.len());
        if end.is_some() && text.is_boundary(start) {
            return end;
        }
        from = start + 1;
    }
}

#[builtin("$LIKE(T, T) -> BOOL", for T in [STRING, BYTES], fast = like_constant::<T>)]
fn like<T: Text + ?Sized>(text: &T, pattern: &Pattern<T>, collation: Collation) -> bool {
    if collation == Collation::Binary {
        return pattern.matches(text);
    }
    let fold = || Box::new(Pattern::new(pattern.segments.iter().map(Segment::fold_case).collect()));
    let folded = Folded::new(&String::from_utf8_lossy(text.raw()));
    pattern.collated.get_or_init(fold).matches(&folded.text)
}

fn like_constant<T: Text + ?Sized>(call: &Call<'_>) -> Option<ArrayRef> {
    let (texts, pattern) = column_and_constant::<T>(call)?;
    Some(prepared::<Pattern<T>>(pattern).ok()?.match_column(texts))
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, StringViewArray};
    use rand::prelude::*;

    use super::*;

    fn by_definition(text: &[char], pattern: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['%', rest @ ..] => (0..=text.len()).any(|at| by_definition(&text[at..], rest)),
            [first, rest @ ..] => {
                text.first().is_some_and(|c| [*c, '_'].contains(first))
                    && by_definition(&text[1..], rest)
            }
        }
    }

    #[test]
    fn agrees_with_the_definition() {
        let mut random = StdRng::seed_from_u64(1);
        let mut draw = |alphabet: &[char], most| -> Vec<char> {
            let size = random.random_range(0..most);
            (0..size).map(|_| *alphabet.choose(&mut random).unwrap()).collect()
        };
        for _ in 0..1000 {
            let texts: Vec<_> = (0..20).map(|_| draw(&['a', 'b', '€'], 14)).collect();
            let pattern = draw(&['a', 'b', '€', '%', '%', '_'], 7);
            let compiled = Pattern::<str>::prepare(&String::from_iter(&pattern)).unwrap();
            let column = StringViewArray::from_iter_values(texts.iter().map(String::from_iter));
            let all = compiled.match_column(&column);
            for (row, text) in texts.iter().enumerate() {
                let actual = [compiled.matches(column.value(row)), all.as_boolean().value(row)];
                assert_eq!(actual, [by_definition(text, &pattern); 2], "{text:?} LIKE {pattern:?}");
            }
        }
    }
}
