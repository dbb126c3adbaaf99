//! The parsed form of a signature. The crate's header gives the grammar.

use std::fmt;
use std::ops::Range;

use collet_types::{Type, Value};

pub(crate) struct Signature {
    pub parameters: Vec<Parameter>,
    /// The parameters that repeat as a group; empty if none does.
    pub repeated: Range<usize>,
    pub result: Pattern,
}

pub(crate) struct Parameter {
    pub name: Option<&'static str>,
    pub only_by_name: bool,
    pub pattern: Pattern,
    pub constant: bool,
    pub casts: bool,
    pub only_decimals: bool,
    pub uncollated: bool,
    pub optional: bool,
    pub default: Option<Value>,
}

pub(crate) enum Pattern {
    Scalar(Type),
    /// A result that takes the collation of the arguments.
    CollatedString,
    Template(&'static str, Option<Constraint>),
    Any,
    DatePart,
    Array(Box<Pattern>),
    Range(Box<Pattern>),
    Struct(Vec<(&'static str, Pattern)>),
}

#[derive(Clone, Copy)]
pub(crate) struct Constraint {
    pub holds: fn(&Type) -> bool,
    /// Completes "must support ...".
    pub ability: &'static str,
}

impl Signature {
    pub fn parse(text: &'static str) -> Option<Signature> {
        let mut parser = Parser { rest: text.split_once('(')?.1 };
        let (mut parameters, mut repeated, mut only_by_name) = (Vec::new(), 0..0, false);
        while !parser.eat(")") {
            let start = parameters.len();
            if parser.eat("*") {
                only_by_name = true;
            } else if parser.eat("(") {
                while !parser.eat(")") {
                    parameters.push(parser.parameter(false)?);
                    parser.eat(",");
                }
            } else {
                parameters.push(parser.parameter(only_by_name)?);
            }
            if parser.eat("...") {
                repeated = start..parameters.len();
            }
            parser.eat(",");
        }
        parser.expect("->")?;
        let result = parser.pattern()?;
        parser.rest.is_empty().then_some(Signature { parameters, repeated, result })
    }

    /// The parameters as error messages show them.
    pub fn describe_parameters(&self) -> Vec<String> {
        let describe = |(index, parameter): (usize, &Parameter)| {
            let text = match parameter.name {
                Some(name) if parameter.only_by_name => format!("{name} => {}", parameter.pattern),
                Some(name) => format!("[{name}=>]{}", parameter.pattern),
                None => parameter.pattern.to_string(),
            };
            match (self.repeated.contains(&index), parameter.optional) {
                (true, _) => format!("[{text}, ...]"),
                (_, true) => format!("[{text}]"),
                _ => text,
            }
        };
        self.parameters.iter().enumerate().map(describe).collect()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pattern::Scalar(ty) => ty.fmt(f),
            Pattern::CollatedString => f.write_str("STRING"),
            Pattern::Template(name, _) => f.write_str(template_label(name)),
            Pattern::Any => f.write_str("ANY"),
            Pattern::DatePart => f.write_str("DATE_TIME_PART"),
            Pattern::Array(element) => write!(f, "ARRAY<{element}>"),
            Pattern::Range(element) => write!(f, "RANGE<{element}>"),
            Pattern::Struct(fields) => {
                let fields: Vec<_> = fields.iter().map(|(_, field)| field.to_string()).collect();
                write!(f, "STRUCT<{}>", fields.join(", "))
            }
        }
    }
}

/// The name that BigQuery's messages give a template.
pub(crate) fn template_label(name: &str) -> &'static str {
    if name == "T" { "T1" } else { "T2" }
}

struct Parser {
    rest: &'static str,
}

impl Parser {
    fn eat(&mut self, token: &str) -> bool {
        self.expect(token).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.rest = self.rest.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'static str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|c| !test(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn word(&mut self) -> &'static str {
        self.take_while(char::is_whitespace);
        self.take_while(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    /// Names are in lower case, and types in upper.
    fn name(&mut self) -> Option<&'static str> {
        self.rest.trim_start().starts_with(char::is_lowercase).then(|| self.word())
    }

    fn parameter(&mut self, only_by_name: bool) -> Option<Parameter> {
        let bracketed = self.eat("[");
        let name = self.name();
        if name.is_some() {
            self.expect("=>")?;
        }
        let constant = self.eat("CONST");
        let casts = self.eat("CAST");
        let only_decimals = self.eat("EXACT");
        let pattern = self.pattern()?;
        let uncollated = self.eat("UNCOLLATED");
        let default = if self.eat("=") { Some(self.value()?) } else { None };
        if bracketed {
            self.expect("]")?;
        }
        let optional = bracketed || default.is_some();
        Some(Parameter {
            name,
            only_by_name,
            pattern,
            constant,
            casts,
            only_decimals,
            uncollated,
            optional,
            default,
        })
    }

    fn value(&mut self) -> Option<Value> {
        if self.eat("b'") {
            return self.quoted().map(|text| Value::Bytes(text.into()));
        }
        if self.eat("'") {
            return self.quoted().map(|text| Value::String(text.into()));
        }
        match self.take_while(|c| !",)".contains(c)).trim() {
            "NULL" => Some(Value::Null),
            "TRUE" => Some(Value::Bool(true)),
            "FALSE" => Some(Value::Bool(false)),
            number => number.parse().map(Value::Int64).or(number.parse().map(Value::Float64)).ok(),
        }
    }

    fn quoted(&mut self) -> Option<&'static str> {
        let text = self.take_while(|c| c != '\'');
        self.expect("'").map(|()| text)
    }

    fn pattern(&mut self) -> Option<Pattern> {
        Some(match self.word() {
            "ANY" => Pattern::Any,
            "PART" => Pattern::DatePart,
            "ARRAY" => Pattern::Array(self.element()?),
            "RANGE" => Pattern::Range(self.element()?),
            "STRUCT" => {
                self.expect("<")?;
                let mut fields = Vec::new();
                while !self.eat(">") {
                    fields.push((self.name().unwrap_or_default(), self.pattern()?));
                    self.eat(",");
                }
                Pattern::Struct(fields)
            }
            name @ ("T" | "U") => {
                Pattern::Template(name, if self.eat(":") { Some(self.constraint()?) } else { None })
            }
            name => match (Type::from_name(name)?, self.eat("COLLATED")) {
                (Type::String(_), true) => Pattern::CollatedString,
                (ty, _) => Pattern::Scalar(ty),
            },
        })
    }

    fn element(&mut self) -> Option<Box<Pattern>> {
        self.expect("<")?;
        let element = self.pattern()?;
        self.expect(">").map(|()| Box::new(element))
    }

    fn constraint(&mut self) -> Option<Constraint> {
        Some(match self.word() {
            "ORDERABLE" => Constraint { holds: Type::is_orderable, ability: "ordering" },
            "EQUATABLE" => Constraint { holds: Type::is_equatable, ability: "equality" },
            "GROUPABLE" => Constraint { holds: Type::is_groupable, ability: "grouping" },
            "NUMBER" => Constraint { holds: Type::is_numeric, ability: "arithmetic" },
            _ => return None,
        })
    }
}
