//! Cuts a text file between rows, so that its parts can be read side by side.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use collet_types::Result;

use super::lines::Lines;
use crate::Source;

/// Bytes of a file, from the start of a row to the end of one.
pub type Span = Range<u64>;
pub const WHOLE: Span = 0..u64::MAX;

/// Whether a row goes on after this line, given whether it went on after the one before.
pub type GoesOn<'a> = &'a dyn Fn(&str, bool) -> bool;

/// At most `count` spans that make up the file, with its first `top` lines in the first.
///
/// If rows may have several lines, only a walk from the top can tell where one ends.
pub fn cut(source: &Source, count: usize, top: u64, goes_on: Option<GoesOn>) -> Vec<Span> {
    let size = source.input.size;
    let count = (count as u64).min(size / source.options.least_part_bytes.max(1));
    let mut starts = vec![0];
    if count > 1 {
        let targets = (1..count).map(|index| size / count * index);
        // The last part meets the same fault, after any that come before it.
        find_starts(source, targets, top, goes_on, &mut starts).ok();
    }
    starts.retain(|&start| start == 0 || start < size);
    starts.dedup();
    let ends = starts.iter().skip(1).chain([&WHOLE.end]);
    starts.iter().zip(ends).map(|(&start, &end)| start..end).collect()
}

fn find_starts(
    source: &Source,
    targets: impl Iterator<Item = u64>,
    top: u64,
    goes_on: Option<GoesOn>,
    starts: &mut Vec<u64>,
) -> Result<()> {
    let mut lines = Lines::open(source, WHOLE)?;
    lines.skip(top)?;
    let Some(mut at) = lines.offset() else { return Ok(()) };
    for target in targets {
        let mut is_open = false;
        while at < target || is_open {
            let Some(goes_on) = goes_on else {
                let Ok(rest) = BufReader::new(source.input.reader(target)).skip_until(b'\n') else {
                    return Ok(());
                };
                at = target + rest as u64;
                break;
            };
            let Some(line) = lines.next_line()? else { return Ok(()) };
            is_open = goes_on(line.text, is_open);
            at += (line.text.len() + line.ending.len()) as u64;
        }
        starts.push(at);
    }
    Ok(())
}

/// Whether the byte is among the first `length` of the file, or they cannot be read.
pub fn may_have(source: &Source, length: u64, byte: u8) -> bool {
    let mut bytes = BufReader::with_capacity(128 << 10, source.input.reader(0).take(length));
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
