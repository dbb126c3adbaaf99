//! A cursor over the text of a date, a time or an interval.

/// A read that fails leaves the cursor where it was.
#[derive(Clone, Copy)]
pub struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Scanner(text)
    }

    pub fn rest(&self) -> &'a str {
        self.0
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the ASCII character `byte` if it is next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(char::from(byte)).map(|rest| self.0 = rest).is_some()
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Option<()> {
        self.eat(byte).then_some(())
    }

    /// Takes `word` if it is next, in any letter case.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len());
        let found = split.filter(|(start, _)| start.eq_ignore_ascii_case(word));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// Takes up to `most` bytes of ASCII characters that pass `test`.
    #[inline]
    pub fn take_while(&mut self, most: usize, test: impl Fn(u8) -> bool) -> &'a str {
        let length = self.0.bytes().take(most).take_while(|&b| b.is_ascii() && test(b)).count();
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    /// 1 for `+` and -1 for `-`.
    pub fn sign(&mut self) -> Option<i64> {
        if self.eat(b'-') { Some(-1) } else { self.eat(b'+').then_some(1) }
    }

    /// Takes from `least` to `most` digits.
    #[inline]
    pub fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let mut ahead = *self;
        let digits = ahead.take_while(most, |byte| byte.is_ascii_digit());
        let value = digits.parse().ok().filter(|_| digits.len() >= least)?;
        *self = ahead;
        Some(value)
    }

    /// Takes from one to `most` digits of a second's fraction, and gives its whole microseconds.
    pub fn micros(&mut self, most: usize) -> Option<i64> {
        let digits = self.take_while(most, |byte| byte.is_ascii_digit());
        let kept = &digits[..digits.len().min(6)];
        Some(kept.parse::<i64>().ok()? * 10i64.pow(6 - kept.len() as u32))
    }
}
