//! Trigonometric, exponential and other functions of FLOAT64.

use collet_functions::builtin;
use collet_types::{ValueError, ValueResult, format_general};

#[cold]
pub fn floating_point_error(name: &str, args: &[f64]) -> ValueError {
    let args: Vec<_> = args.iter().map(|arg| format_general(*arg, 6)).collect();
    ValueError::new(format!("Floating point error in function: {name}({})", args.join(", ")))
}

/// A result may be infinite or NaN only if an argument is.
#[inline]
fn finite(result: f64, name: &str, args: &[f64]) -> ValueResult<f64> {
    if result.is_finite() || args.iter().any(|arg| !arg.is_finite()) {
        return Ok(result);
    }
    Err(floating_point_error(name, args))
}

/// Functions of one argument, each with the options of its declaration.
macro_rules! unary {
    ($($name:ident: $signature:literal $($option:ident)? = $body:expr;)*) => {$(
        #[builtin($signature $(, $option)?)]
        fn $name(x: f64) -> ValueResult<f64> {
            let name = &$signature[..stringify!($name).len()];
            let body: fn(f64) -> f64 = $body;
            finite(body(x), name, &[x])
        }
    )*};
}

unary! {
    sin: "SIN(FLOAT64) -> FLOAT64" infallible = f64::sin;
    cos: "COS(FLOAT64) -> FLOAT64" infallible = f64::cos;
    tan: "TAN(FLOAT64) -> FLOAT64" infallible = f64::tan;
    csc: "CSC(FLOAT64) -> FLOAT64" = |x| x.sin().recip();
    sec: "SEC(FLOAT64) -> FLOAT64" infallible = |x| x.cos().recip();
    cot: "COT(FLOAT64) -> FLOAT64" = |x| x.tan().recip();
    asin: "ASIN(FLOAT64) -> FLOAT64" = f64::asin;
    acos: "ACOS(FLOAT64) -> FLOAT64" = f64::acos;
    atan: "ATAN(FLOAT64) -> FLOAT64" infallible = f64::atan;
    sinh: "SINH(FLOAT64) -> FLOAT64" = f64::sinh;
    cosh: "COSH(FLOAT64) -> FLOAT64" = f64::cosh;
    tanh: "TANH(FLOAT64) -> FLOAT64" infallible = f64::tanh;
    csch: "CSCH(FLOAT64) -> FLOAT64" = |x| x.sinh().recip();
    sech: "SECH(FLOAT64) -> FLOAT64" infallible = |x| x.cosh().recip();
    coth: "COTH(FLOAT64) -> FLOAT64" = |x| x.tanh().recip();
    // The standard library's versions of these three lose accuracy.
    asinh: "ASINH(FLOAT64) -> FLOAT64" infallible = libm::asinh;
    acosh: "ACOSH(FLOAT64) -> FLOAT64" = libm::acosh;
    atanh: "ATANH(FLOAT64) -> FLOAT64" = libm::atanh;
    cbrt: "CBRT(FLOAT64) -> FLOAT64" infallible = f64::cbrt;
    exp: "EXP(FLOAT64) -> FLOAT64" = f64::exp;
    ln: "LN|LOG(FLOAT64) -> FLOAT64" = f64::ln;
    log10: "LOG10(FLOAT64) -> FLOAT64" = f64::log10;
}

#[builtin("SQRT(FLOAT64) -> FLOAT64")]
fn sqrt(x: f64) -> ValueResult<f64> {
    if x < 0.0 {
        let x = format_general(x, 6);
        return Err(ValueError::new(format!("Argument to SQRT cannot be negative: {x}")));
    }
    Ok(x.sqrt())
}

#[builtin("LOG(FLOAT64, FLOAT64) -> FLOAT64")]
fn log(x: f64, base: f64) -> ValueResult<f64> {
    let result = if base == 0.0 || base == f64::INFINITY { f64::NAN } else { x.ln() / base.ln() };
    finite(result, "LOG", &[x, base])
}

#[builtin("POW|POWER(FLOAT64, FLOAT64) -> FLOAT64")]
fn pow(x: f64, y: f64) -> ValueResult<f64> {
    finite(x.powf(y), "POW", &[x, y])
}

#[builtin("ATAN2(FLOAT64, FLOAT64) -> FLOAT64")]
fn atan2(x: f64, y: f64) -> f64 {
    x.atan2(y)
}

#[builtin("IEEE_DIVIDE(FLOAT64, FLOAT64) -> FLOAT64", inline)]
fn ieee_divide(x: f64, y: f64) -> f64 {
    x / y
}

#[builtin("IS_INF(FLOAT64) -> BOOL")]
fn is_inf(x: f64) -> bool {
    x.is_infinite()
}

#[builtin("IS_NAN(FLOAT64) -> BOOL")]
fn is_nan(x: f64) -> bool {
    x.is_nan()
}
