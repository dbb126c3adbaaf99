//! Rewrites a regular expression from RE2's syntax to that of the `regex` crate.
//!
//! The two differ: RE2's `\d`, `\w`, `\s` and `\b` are ASCII; it has `\Q...\E`, `\C` and octal
//! escapes; it reads a stray `{`, and `[`, `&&` or `--` in a class, as literals; and it refuses
//! some of what the crate accepts. Every literal but a letter or digit is written in hexadecimal.

use std::fmt::Write;

const MAX_REPEAT: u32 = 1000;

/// The reason, in RE2's words, why a pattern is invalid.
type Invalid = String;

/// A pattern `for_bytes` is in Latin-1, and its translation is to be built without Unicode.
pub fn translate(pattern: &str, for_bytes: bool) -> Result<String, Invalid> {
    let mut translator = Translator { pattern, for_bytes, rest: pattern, out: String::new() };
    translator.run()?;
    Ok(translator.out)
}

/// What a backslash, or a member of a class, stands for.
enum Item {
    Literal(char),
    Class(String),
}

struct Translator<'a> {
    pattern: &'a str,
    for_bytes: bool,
    rest: &'a str,
    out: String,
}

impl Translator<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    /// Names the fault, and the text read since `start`.
    fn invalid(&self, fault: &str, start: &str) -> Invalid {
        format!("{fault}: {}", &start[..start.len() - self.rest.len()])
    }

    fn emit(&mut self, item: Item) {
        match item {
            Item::Class(class) => self.out.push_str(&class),
            Item::Literal(c) if c.is_ascii_alphanumeric() => self.out.push(c),
            // Only this form means a byte where Unicode is off.
            Item::Literal(c @ ..='\u{ff}') => _ = write!(self.out, r"\x{:02X}", c as u32),
            Item::Literal(c) => _ = write!(self.out, r"\x{{{:X}}}", c as u32),
        }
    }

    fn run(&mut self) -> Result<(), Invalid> {
        let (mut depth, mut has_operand, mut repetition) = (0usize, false, None);
        // A repetition after `(?i)` applies to what came before, so flags wait for the next item.
        let mut flags = String::new();
        loop {
            let start = self.rest;
            if self.repetition()? {
                if let Some(previous) = repetition.replace(start) {
                    return Err(self.invalid("bad repetition operator", previous));
                }
                if !has_operand {
                    return Err(self.invalid("no argument for repetition operator", start));
                }
                continue;
            }
            let Some(c) = self.next() else {
                self.out.push_str(&flags);
                break;
            };
            let (is_repeatable, end) = (has_operand && repetition.is_none(), self.out.len());
            self.out.push_str(&std::mem::take(&mut flags));
            (has_operand, repetition) = (!matches!(c, '(' | '|'), None);
            match c {
                '(' => match self.group(start)? {
                    true => depth += 1,
                    false => (flags, has_operand) = (self.out.split_off(end), is_repeatable),
                },
                ')' => {
                    let unexpected = || format!("unexpected ): {}", self.pattern);
                    depth = depth.checked_sub(1).ok_or_else(unexpected)?;
                    self.out.push(c);
                }
                '|' | '.' | '^' | '$' => self.out.push(c),
                '[' => self.class(start)?,
                '\\' => self.escape_outside_class(start)?,
                _ => self.emit(Item::Literal(c)),
            }
        }
        if depth > 0 { Err(format!("missing ): {}", self.pattern)) } else { Ok(()) }
    }

    /// Copies a repetition operator, if one is next.
    fn repetition(&mut self) -> Result<bool, Invalid> {
        let start = self.rest;
        if !(self.eat("*") || self.eat("+") || self.eat("?")) {
            let Some((min, max, rest)) = parse_bounds(self.rest) else { return Ok(false) };
            self.rest = rest;
            if min > max || max > MAX_REPEAT {
                return Err(self.invalid("bad repetition operator", start));
            }
        }
        self.eat("?");
        self.out.push_str(&start[..start.len() - self.rest.len()]);
        Ok(true)
    }

    /// After `(`. Whether it opens a group, which `(?i)` does not.
    fn group(&mut self, start: &str) -> Result<bool, Invalid> {
        self.out.push('(');
        let is_lookbehind = self.rest.starts_with("?<=") || self.rest.starts_with("?<!");
        if !is_lookbehind && (self.eat("?P<") || self.eat("?<")) {
            let after = self.rest.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            let has_name = std::mem::replace(&mut self.rest, after).len() > after.len();
            let is_valid = has_name && self.eat(">");
            return is_valid
                .then_some(true)
                .ok_or(self.invalid("invalid named capture group", start));
        }
        if !self.eat("?") {
            return Ok(true);
        }
        self.rest = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
        let Some(end @ (':' | ')')) = self.next() else {
            return Err(self.invalid("invalid perl operator", start));
        };
        self.out.push_str(&start[1..start.len() - self.rest.len()]);
        Ok(end == ':')
    }

    /// After `[`.
    fn class(&mut self, start: &str) -> Result<(), Invalid> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            let member_start = self.rest;
            let member = self.class_member(start)?;
            let low = if let Item::Literal(low) = member { Some(low) } else { None };
            self.emit(member);
            if low.is_some() && !self.rest.starts_with("-]") && self.eat("-") {
                self.out.push('-');
                match self.class_member(start)? {
                    Item::Literal(high) if Some(high) >= low => self.emit(Item::Literal(high)),
                    _ => return Err(self.invalid("invalid character class range", member_start)),
                }
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_member(&mut self, class_start: &str) -> Result<Item, Invalid> {
        const POSIX: &str =
            "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        let start = self.rest;
        if let Some((name, rest)) = start.strip_prefix("[:").and_then(|text| text.split_once(":]"))
        {
            self.rest = rest;
            if !POSIX.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
                return Err(self.invalid("invalid character class range", start));
            }
            return Ok(Item::Class(format!("[:{name}:]")));
        }
        match self.next() {
            Some('\\') => self.escape(start),
            Some(c) => Ok(Item::Literal(c)),
            None => Err(self.invalid("missing ]", class_start)),
        }
    }

    /// After `\`.
    fn escape_outside_class(&mut self, start: &str) -> Result<(), Invalid> {
        const SPECIAL: [(&str, &str); 5] =
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        if let Some((_, meaning)) = SPECIAL.iter().find(|(letter, _)| self.eat(letter)) {
            self.out.push_str(meaning);
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            quoted.chars().for_each(|c| self.emit(Item::Literal(c)));
        } else {
            let item = self.escape(start)?;
            self.emit(item);
        }
        Ok(())
    }

    /// After `\`: the escapes that mean the same inside and outside a class.
    fn escape(&mut self, start: &str) -> Result<Item, Invalid> {
        let c = self.next().ok_or(r"trailing \")?;
        let class = |members| {
            Some(Item::Class(format!("[{}{members}]", if c.is_uppercase() { "^" } else { "" })))
        };
        let item = match c {
            'd' | 'D' => class("0-9"),
            'w' | 'W' => class("0-9A-Za-z_"),
            's' | 'S' => class(r"\t\n\f\r "),
            'p' | 'P' => self.property(c == 'P'),
            'a' => Some(Item::Literal('\x07')),
            'f' => Some(Item::Literal('\x0c')),
            'n' => Some(Item::Literal('\n')),
            'r' => Some(Item::Literal('\r')),
            't' => Some(Item::Literal('\t')),
            'v' => Some(Item::Literal('\x0b')),
            'x' => self.braced_or(2).and_then(|digits| code_point(digits, 16)),
            '0'..='7' => {
                let length =
                    start[1..].bytes().take(3).take_while(|b| matches!(b, b'0'..=b'7')).count();
                self.rest = &self.rest[length - 1..];
                // A lone nonzero digit would be a backreference.
                code_point(&start[1..=length], 8).filter(|_| c == '0' || length > 1)
            }
            _ => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(Item::Literal(c)),
        };
        item.ok_or_else(|| self.invalid("invalid escape sequence", start))
    }

    fn property(&mut self, negated: bool) -> Option<Item> {
        let name = self.braced_or(1)?;
        let (name, negated) =
            name.strip_prefix('^').map_or((name, negated), |name| (name, !negated));
        let class = format!(r"\{}{{{name}}}", if negated { 'P' } else { 'p' });
        if !self.for_bytes {
            return Some(Item::Class(class));
        }
        let class = regex::Regex::new(&class).ok()?;
        let members = ('\0'..='\u{ff}').filter(|c| class.is_match(c.encode_utf8(&mut [0; 2])));
        let members = members.map(|c| format!(r"\x{:02X}", c as u32)).collect::<Vec<_>>().concat();
        // The empty class inside keeps it valid without members.
        Some(Item::Class(format!(r"[[^\x00-\xFF]{members}]")))
    }

    /// Takes the text between braces, or else `length` bytes.
    fn braced_or(&mut self, length: usize) -> Option<&str> {
        let (taken, rest) = match self.rest.strip_prefix('{') {
            Some(inside) => inside.split_once('}')?,
            None => self.rest.split_at_checked(length)?,
        };
        self.rest = rest;
        Some(taken)
    }
}

fn code_point(digits: &str, radix: u32) -> Option<Item> {
    u32::from_str_radix(digits, radix).ok().and_then(char::from_u32).map(Item::Literal)
}

/// Reads `{n}`, `{n,}` or `{n,m}`: the bounds that are stated, and the text after.
fn parse_bounds(text: &str) -> Option<(u32, u32, &str)> {
    let inside = text.strip_prefix('{')?;
    let end = inside.find(|c: char| !c.is_ascii_digit() && c != ',')?;
    let (min, max) = inside[..end].split_once(',').unwrap_or((&inside[..end], ""));
    let max = if max.is_empty() { min } else { max };
    Some((min.parse().ok()?, max.parse().ok()?, inside[end..].strip_prefix('}')?))
}

#[cfg(test)]
mod tests {
    use super::translate;

    fn find<'a>(pattern: &str, text: &'a str) -> Option<&'a str> {
        let regex = regex::Regex::new(&translate(pattern, false).unwrap()).unwrap();
        regex.find(text).map(|found| found.as_str())
    }

    #[test]
    fn keeps_the_meaning_that_re2_gives() {
        let cases = [
            (r"\d+", "٣12", "12"),
            (r"\w+\b", "éab", "ab"),
            (r"[\w-.]+", "a-b.c!", "a-b.c"),
            (r"[]a[&&]+", "x]a[&", "]a[&"),
            (r"[^\D1]+", "123", "23"),
            (r"[[:upper:]]\Q.*\E", "aB.*", "B.*"),
            (r"a{,2}{", "a{,2}{", "a{,2}{"),
            (r"\<a{2,}?\>", "<aaa>", "<aaa>"),
            (r"(?i)(?P<x>\101)\x42\x{43}", "abc", "abc"),
            (r"\p{^Greek}\pL", "αa_b", "_b"),
        ];
        for (pattern, text, expected) in cases {
            assert_eq!(find(pattern, text), Some(expected), "{pattern}");
        }
    }

    #[test]
    fn refuses_what_re2_refuses() {
        let cases = [
            ("(a", "missing ): (a"),
            ("[a", "missing ]: [a"),
            ("a++", "bad repetition operator: ++"),
            ("a{1001}", "bad repetition operator: {1001}"),
            ("*a", "no argument for repetition operator: *"),
            ("a(?=b)", "invalid perl operator: (?="),
            (r"(a)\1", r"invalid escape sequence: \1"),
            (r"\u0041", r"invalid escape sequence: \u"),
            ("[z-a]", "invalid character class range: z-a"),
        ];
        for (pattern, expected) in cases {
            assert_eq!(translate(pattern, false).unwrap_err(), expected);
        }
    }
}
