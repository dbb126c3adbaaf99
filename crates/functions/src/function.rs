//! The descriptor of one overload of a built-in.

use std::fmt;

use arrow::array::ArrayRef;
use collet_types::Result;

use crate::Call;
use crate::aggregate::AggregateBody;
use crate::window::WindowBody;

/// Computes one value for each row of the call.
pub type Kernel = fn(&Call<'_>) -> Result<ArrayRef>;

pub enum Body {
    Scalar(Kernel),
    /// Every aggregate can also run over a window.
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
