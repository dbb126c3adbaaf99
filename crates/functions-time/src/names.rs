//! The English names of months and weekdays, and other small pieces of formatted text.

use collet_types::Scanner;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub fn abbreviated(name: &str) -> &str {
    name.get(..3).unwrap_or(name)
}

/// Takes one of `names`, cut by `form`, in any letter case, and gives its index.
pub fn scan_name(scanner: &mut Scanner<'_>, names: &[&str], form: fn(&str) -> &str) -> Option<u32> {
    names.iter().position(|name| scanner.eat_word(form(name))).map(|index| index as u32)
}

/// Skips white space, and tells whether there was any.
pub fn skip_space(scanner: &mut Scanner<'_>) -> bool {
    let before = scanner.rest();
    *scanner = Scanner::new(before.trim_start());
    scanner.rest().len() < before.len()
}

/// Takes `text`, in exactly its letter case.
pub fn scan_text(scanner: &mut Scanner<'_>, text: &str) -> Option<()> {
    scanner.rest().strip_prefix(text).map(|rest| *scanner = Scanner::new(rest))
}

/// Appends `number`, filled on the left to `width` characters.
#[inline]
pub fn push_number(out: &mut String, number: impl Into<i64>, width: usize, fill: char) {
    let (number, mut buffer) = (number.into(), itoa::Buffer::new());
    if (0..100).contains(&number) && width == 2 {
        let digit = |digit: i64| char::from(b'0' + digit as u8);
        out.push(if number < 10 { fill } else { digit(number / 10) });
        return out.push(digit(number % 10));
    }
    let digits = buffer.format(number);
    out.extend(std::iter::repeat_n(fill, width.saturating_sub(digits.len())));
    out.push_str(digits);
}

/// Appends the first `digits` digits of a second's fraction.
pub fn push_fraction(out: &mut String, micros: u32, digits: usize) {
    let start = out.len();
    push_number(out, micros, 6, '0');
    out.extend(std::iter::repeat_n('0', digits.saturating_sub(6)));
    out.truncate(start + digits);
}

/// Appends the sign and the two hour digits of an offset in seconds.
pub fn push_offset_hours(out: &mut String, offset: i32) {
    out.push(if offset < 0 { '-' } else { '+' });
    push_number(out, offset.abs() / 3600, 2, '0');
}

pub fn push_offset_minutes(out: &mut String, offset: i32) {
    push_number(out, offset.abs() / 60 % 60, 2, '0');
}

/// The hour on a 12-hour clock.
pub fn hour_of_twelve(hour: u32) -> u32 {
    (hour + 11) % 12 + 1
}
