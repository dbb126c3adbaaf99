//! Cuts a text file between rows, so that its parts can be read side by side.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use collet_types::Result;

use super::lines::Lines;
use crate::Source;

/// Bytes of a file, from the start of a row to the end of one.
pub type Span = Range<u64>;
pub const WHOLE: Span = 0..u64::MAX;

/// How far past a cut it is worth looking for a sure end of a row.
const PROBE_BYTES: u64 = 256 << 10;

/// How rows come to have several lines.
#[derive(Clone, Copy)]
pub struct Continuation<'a> {
    /// Without this byte, none does.
    pub needs: u8,
    /// Whether a row goes on after this line, given whether it went on after the one before.
    pub goes_on: &'a dyn Fn(&str, bool) -> bool,
}

/// At most `count` spans that make up the file, with its first `top` lines in the first.
pub fn cut(
    source: &Source,
    count: usize,
    top: u64,
    continuation: Option<Continuation>,
) -> Vec<Span> {
    let size = source.input.size;
    let count = (count as u64).min(size / source.options.least_part_bytes.max(1));
    let mut starts = vec![0];
    if count > 1 {
        let targets = (1..count).map(|index| size / count * index);
        // The last part meets the same fault, after any that come before it.
        find_starts(source, targets, top, continuation, &mut starts).ok();
    }
    starts.retain(|&start| start == 0 || start < size);
    let ends = starts.iter().skip(1).chain([&WHOLE.end]);
    starts.iter().zip(ends).map(|(&start, &end)| start..end).collect()
}

fn find_starts(
    source: &Source,
    targets: impl Iterator<Item = u64>,
    top: u64,
    continuation: Option<Continuation>,
    starts: &mut Vec<u64>,
) -> Result<()> {
    let mut lines = Lines::open(source, WHOLE)?;
    lines.skip(top)?;
    let Some(mut at) = lines.offset() else { return Ok(()) };
    for target in targets {
        if at < target {
            let Ok(rest) = BufReader::new(source.input.reader(target)).skip_until(b'\n') else {
                return Ok(());
            };
            let line = target + rest as u64;
            at = continuation.map_or(Ok(line), |rule| rule.next_row(source, at, line))?;
            starts.push(at);
        }
    }
    Ok(())
}

impl Continuation<'_> {
    /// Where a row starts at or after the start of a `line`, given that of an earlier `row`.
    fn next_row(self, source: &Source, row: u64, line: u64) -> Result<u64> {
        // Most often a row soon ends whether or not one was open, and what came before is moot.
        let mut lines = Lines::open(source, line..WHOLE.end)?;
        let (mut at, mut is_open) = (line, [false, true]);
        while at - line < PROBE_BYTES
            && let Some(next) = lines.next_line()?
        {
            is_open = is_open.map(|was_open| (self.goes_on)(next.text, was_open));
            at += (next.text.len() + next.ending.len()) as u64;
            if is_open == [false; 2] {
                return Ok(at);
            }
        }
        if !may_have(source, row..line, self.needs) {
            return Ok(line);
        }
        let mut lines = Lines::open(source, row..WHOLE.end)?;
        let (mut at, mut is_open) = (row, false);
        while (at < line || is_open)
            && let Some(next) = lines.next_line()?
        {
            is_open = (self.goes_on)(next.text, is_open);
            at += (next.text.len() + next.ending.len()) as u64;
        }
        Ok(at)
    }
}

/// Whether the byte is in the span, or that cannot be read.
fn may_have(source: &Source, span: Span, byte: u8) -> bool {
    let bytes = source.input.reader(span.start).take(span.end - span.start);
    let mut bytes = BufReader::with_capacity(128 << 10, bytes);
    loop {
        match bytes.fill_buf() {
            Ok([]) => return false,
            Ok(chunk) if memchr::memchr(byte, chunk).is_none() => {
                let length = chunk.len();
                bytes.consume(length);
            }
            _ => return true,
        }
    }
}

/// `None` if a span gave nothing, or `merge` does.
pub fn merged<T>(
    parts: impl Iterator<Item = Option<T>>,
    merge: impl Fn(T, T) -> Option<T>,
) -> Option<T> {
    parts.reduce(|all, next| merge(all?, next?)).flatten()
}

/// Scans each span on a thread of its own, and merges what they give in file order.
///
/// A part knows neither its line numbers nor what came before it. So if one fails, or `merge`
/// returns `None`, the file is scanned again as one span, which gives the true outcome.
pub fn scan<T: Send>(
    spans: Vec<Span>,
    scan: impl Fn(Span) -> Result<T> + Sync,
    merge: impl Fn(T, T) -> Option<T>,
) -> Result<T> {
    if spans.len() == 1 {
        return scan(WHOLE);
    }
    let parts: Vec<Result<T>> = std::thread::scope(|scope| {
        let threads: Vec<_> = spans.into_iter().map(|span| scope.spawn(|| scan(span))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.map(|part| part.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    merged(parts.into_iter().map(Result::ok), merge).map_or_else(|| scan(WHOLE), Ok)
}
