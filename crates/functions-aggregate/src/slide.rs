//! The state of every frame of a moving window, in time linear in the rows.
//!
//! The current frame is cut in two at `middle`. For the rows before it we keep the state of every
//! suffix, so a row leaves for free; the rows after it are added to one running state. When the
//! frame's start passes `middle`, the running rows become the new suffixes. Nothing is ever
//! subtracted, so it works for MIN, and a NaN or a huge float leaves no trace once it has left.

use std::ops::Range;

use arrow::buffer::NullBuffer;

/// `merge` appends the state of later rows. Rows that `nulls` marks are skipped.
pub fn slide<S: Clone + Default>(
    frames: &[Range<usize>],
    nulls: Option<&NullBuffer>,
    add: impl Fn(&mut S, usize),
    merge: impl Fn(&mut S, &S),
) -> Vec<S> {
    let add = |state: &mut S, row| {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            add(state, row);
        }
    };
    // `suffixes[i]` is the state of the `i + 1` rows before `middle`.
    let mut suffixes: Vec<S> = Vec::new();
    let (mut middle, mut end, mut running) = (0, 0, S::default());
    let states = frames.iter().map(|frame| {
        if frame.start > middle {
            suffixes.clear();
            for row in (frame.start..end).rev() {
                let mut state = S::default();
                add(&mut state, row);
                suffixes.last().inspect(|later| merge(&mut state, later));
                suffixes.push(state);
            }
            end = end.max(frame.start);
            (middle, running) = (end, S::default());
        }
        (end..frame.end).for_each(|row| add(&mut running, row));
        end = frame.end;
        if frame.start == middle {
            return running.clone();
        }
        let mut state = suffixes[middle - frame.start - 1].clone();
        merge(&mut state, &running);
        state
    });
    states.collect()
}
