//! Counts and finds the units of a text: characters in a STRING, bytes in BYTES.

use collet_functions::Text;
use collet_functions::short::is_ascii;

#[inline]
fn starts_character(byte: u8) -> bool {
    byte as i8 >= -0x40
}

fn start_of_character(text: &[u8], index: usize) -> usize {
    (0..text.len()).filter(|at| starts_character(text[*at])).nth(index).unwrap_or(text.len())
}

pub trait Units: Text {
    #[inline]
    fn size(&self) -> usize {
        self.raw().len()
    }

    /// Whether a unit starts, or the text ends, at this byte.
    #[inline]
    fn is_boundary(&self, at: usize) -> bool {
        match self.raw().get(at) {
            Some(byte) => !Self::IS_STRING || starts_character(*byte),
            None => at == self.size(),
        }
    }

    #[inline]
    fn unit_count(&self) -> usize {
        if !Self::IS_STRING || is_ascii(self.raw()) {
            return self.size();
        }
        self.raw().iter().filter(|byte| starts_character(**byte)).count()
    }

    /// How many units lie before this byte.
    fn units_before(&self, at: usize) -> usize {
        self.slice(0..at).unit_count()
    }

    /// The size of the first `count` units, or of all if there are fewer.
    #[inline(always)]
    fn size_of_first(&self, count: usize) -> usize {
        let least = count.min(self.size());
        if !Self::IS_STRING || is_ascii(&self.raw()[..least]) {
            return least;
        }
        start_of_character(self.raw(), count)
    }

    #[inline]
    fn first_units(&self, count: usize) -> &Self {
        self.slice(0..self.size_of_first(count))
    }

    #[inline]
    fn last_units(&self, count: usize) -> &Self {
        let start = self.size().saturating_sub(count);
        if !Self::IS_STRING || is_ascii(&self.raw()[start..]) {
            return self.tail(start);
        }
        let starts = (0..self.size()).rev().filter(|at| self.is_boundary(*at));
        self.tail(starts.take(count).last().unwrap_or(self.size()))
    }

    /// Everything from this byte on.
    #[inline]
    fn tail(&self, from: usize) -> &Self {
        self.slice(from..self.size())
    }

    fn units(&self) -> impl DoubleEndedIterator<Item = &Self> {
        let starts = (0..self.size()).filter(|at| self.is_boundary(*at));
        starts.map(|at| self.tail(at).first_units(1))
    }
}

impl<T: Text + ?Sized> Units for T {}
