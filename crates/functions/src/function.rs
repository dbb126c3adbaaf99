//! The descriptor of one overload of a built-in.

use std::fmt;

use arrow::array::ArrayRef;
use collet_types::{Error, Result, Type, Value};

use crate::aggregate::AggregateBody;
use crate::window::WindowBody;
use crate::{Argument, Call};

/// Computes one value for each row of the call.
pub type Kernel = fn(&Call<'_>) -> Result<ArrayRef>;

pub enum Body {
    Scalar(Kernel),
    Aggregate(AggregateBody),
    Window(WindowBody),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volatility {
    /// The result depends on the arguments and the time zone alone.
    Immutable,
    /// The same throughout a statement, as `CURRENT_DATE`.
    Stable,
    /// Different for each call, as `RAND`.
    Volatile,
}

pub struct Function {
    /// Upper case, as `NET.HOST`. Operators start with `$`, as `$ADD`.
    pub name: &'static str,
    /// The declaration, as `REGEXP_CONTAINS(STRING, STRING) -> BOOL`.
    pub signature: &'static str,
    pub body: Body,
    /// Whether some argument values make it raise an error.
    pub can_fail: bool,
    /// Whether any NULL argument makes the result NULL.
    pub strict: bool,
    pub volatility: Volatility,
    pub(crate) check: Check,
    fails_with: fn(&[Option<&Value>]) -> bool,
}

type Check = fn(&Shape<'_>) -> Result<()>;

/// What analysis knows of a call, with the arguments in the kernel's order.
pub struct Shape<'a> {
    pub name: &'a str,
    pub arg_types: &'a [Type],
    /// For each argument, its value before coercion if it is a literal, a default or a date part.
    pub constants: &'a [Option<Value>],
    /// Each argument before coercion, unless a default stands for it.
    pub given: &'a [Option<&'a Argument>],
}

impl Shape<'_> {
    /// The type that an argument has before coercion, unless it is a bare NULL or a default.
    pub fn given_type(&self, index: usize) -> Option<&Type> {
        self.given[index].filter(|given| !given.is_untyped_null()).map(|given| &given.ty)
    }

    /// A check for functions that write values of any type as text, which GEOGRAPHY lacks.
    pub fn require_text_forms(&self) -> Result<()> {
        if self.arg_types.iter().any(|ty| ty.contains(&|ty| *ty == Type::Geography)) {
            return Err(Error::not_implemented(format_args!("GEOGRAPHY in {}", self.name)));
        }
        Ok(())
    }
}

impl Function {
    /// An immutable function that can fail and is not strict. The signature starts with the name.
    pub const fn new(signature: &'static str, body: Body) -> Self {
        let mut length = 0;
        while signature.as_bytes()[length] != b'(' {
            length += 1;
        }
        Function {
            name: signature.split_at(length).0,
            signature,
            body,
            can_fail: true,
            strict: false,
            volatility: Volatility::Immutable,
            check: |_| Ok(()),
            fails_with: |_| true,
        }
    }

    pub const fn can_fail(self, can_fail: bool) -> Self {
        Self { can_fail, ..self }
    }

    pub const fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    pub const fn stable(self) -> Self {
        Self { volatility: Volatility::Stable, ..self }
    }

    pub const fn volatile(self) -> Self {
        Self { volatility: Volatility::Volatile, ..self }
    }

    /// Vets each call once its overload is chosen.
    pub const fn check(self, check: Check) -> Self {
        Self { check, ..self }
    }

    /// Narrows `can_fail` for calls with literal arguments.
    pub const fn fails_with(self, fails_with: fn(&[Option<&Value>]) -> bool) -> Self {
        Self { fails_with, ..self }
    }

    /// Whether a call can fail, given the value of each argument that is a literal.
    pub fn can_fail_with(&self, constants: &[Option<&Value>]) -> bool {
        self.can_fail && (self.fails_with)(constants)
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.signature == other.signature
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.signature)
    }
}
