//! Puts the rows of each group together and in order, and keeps the first of them.

use std::ops::Range;

use collet_packed::{bits_where, set_rows};
use collet_types::Result;

use crate::sorter::Sorter;
use crate::words::Words;
use crate::{Cut, Key};

/// Up to this many rows of a group, keeping its least words costs less than sorting it.
const MAX_TRACKED: usize = 8;

/// Group `i` has `rows[offsets[i]..offsets[i + 1]]`.
pub struct Ordered {
    pub rows: Vec<u32>,
    pub offsets: Vec<usize>,
}

/// The numbers of the keys' `rows`, in order.
pub fn order_rows(keys: &[Key], rows: usize, cut: Option<Cut>) -> Result<Vec<u32>> {
    let all = Ordered { rows: (0..rows as u32).collect(), offsets: vec![0, rows] };
    Ok(order_each(keys, all, rows, cut)?.rows)
}

/// `groups` has a number below `count` for each row. The cut applies to each group.
pub fn order_groups(
    keys: &[Key],
    groups: &[u32],
    count: usize,
    cut: Option<Cut>,
) -> Result<Ordered> {
    let tracked = match cut {
        Some(Cut::RowNumber(rows) | Cut::Rank(rows) | Cut::DenseRank(rows @ 1)) => rows,
        _ => 0,
    };
    let is_thinned = (1..=MAX_TRACKED).contains(&tracked) && 3 * count * tracked < 2 * groups.len();
    let grouped = match keys.first().filter(|_| is_thinned) {
        Some(key) => {
            let rows = contenders(Words::new(key)?.rough(groups.len()), groups, count, tracked);
            by_group(rows.iter().map(|row| (*row, groups[*row as usize])), count)
        }
        None => by_group((0..).zip(groups.iter().copied()), count),
    };
    order_each(keys, grouped, groups.len(), cut)
}

/// The rows whose word is among the `tracked` least of their group.
fn contenders(mut words: Vec<u64>, groups: &[u32], count: usize, tracked: usize) -> Vec<u32> {
    let mut least = vec![u64::MAX; count * tracked];
    if tracked == 1 {
        for (word, group) in words.iter().zip(groups) {
            least[*group as usize] = least[*group as usize].min(*word);
        }
    } else {
        for (mut word, group) in words.iter().copied().zip(groups) {
            for slot in &mut least[*group as usize * tracked..][..tracked] {
                (*slot, word) = (word.min(*slot), word.max(*slot));
            }
        }
    }
    for (word, group) in words.iter_mut().zip(groups) {
        *word = word.saturating_sub(least[*group as usize * tracked + tracked - 1]);
    }
    set_rows(&bits_where(&words, |excess| excess == 0))
}

/// A stable counting sort of rows, each with its group.
fn by_group(members: impl Iterator<Item = (u32, u32)> + Clone, count: usize) -> Ordered {
    let mut offsets = vec![0; count + 2];
    members.clone().for_each(|(_, group)| offsets[group as usize + 2] += 1);
    (2..count + 2).for_each(|at| offsets[at] += offsets[at - 1]);
    let mut rows = vec![0; offsets[count + 1]];
    for (row, group) in members {
        let place = &mut offsets[group as usize + 1];
        rows[*place] = row;
        *place += 1;
    }
    offsets.pop();
    Ordered { rows, offsets }
}

fn order_each(keys: &[Key], all: Ordered, all_rows: usize, cut: Option<Cut>) -> Result<Ordered> {
    if keys.is_empty() && cut.is_none() {
        return Ok(all);
    }
    let Ordered { rows, mut offsets } = all;
    let (mut sorter, mut start, mut kept) = (Sorter::new(keys, rows, all_rows), 0, 0);
    for offset in &mut offsets[1..] {
        let places = start..*offset;
        let wanted = match cut {
            Some(Cut::RowNumber(rows) | Cut::Rank(rows)) => rows.min(places.len()),
            _ => places.len(),
        };
        sorter.sort(places.clone(), start + wanted)?;
        let length = kept_rows(&sorter.is_tied, places.clone(), wanted, cut);
        if kept < start {
            (0..length).for_each(|at| sorter.rows[kept + at] = sorter.rows[start + at]);
        }
        kept += length;
        (start, *offset) = (places.end, kept);
    }
    sorter.rows.truncate(kept);
    Ok(Ordered { rows: sorter.rows, offsets })
}

#[inline]
fn kept_rows(is_tied: &[bool], places: Range<usize>, sorted: usize, cut: Option<Cut>) -> usize {
    let is_tied = is_tied[places].iter();
    match cut {
        None | Some(Cut::RowNumber(_)) => sorted,
        Some(Cut::Rank(_)) => sorted + is_tied.skip(sorted).take_while(|it| **it).count(),
        Some(Cut::DenseRank(ranks)) => {
            let mut firsts = is_tied.enumerate().filter(|(_, is_tied)| !**is_tied);
            firsts.nth(ranks).map_or(sorted, |(place, _)| place)
        }
    }
}
