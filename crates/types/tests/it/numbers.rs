//! Decimals and floats.

use collet_types::{
    BigNumeric, Numeric, Rounding, float_to_int64, format_float, format_general, parse_float,
    parse_int64,
};
use num_bigint::BigInt;
use num_traits::Signed;
use rand::Rng;

use crate::{rng, shown};

fn any_numeric(rng: &mut impl Rng) -> Numeric {
    Numeric((rng.random::<i128>() >> rng.random_range(0..127)) % Numeric::MAX.0)
}

fn nearest(dividend: BigInt, divisor: BigInt) -> Option<Numeric> {
    let magnitude = (dividend.abs() * 2 + divisor.abs()) / (divisor.abs() * 2);
    Numeric::from_big_units(&(magnitude * dividend.signum() * divisor.signum()))
}

#[test]
fn products_and_quotients_are_the_nearest_values() {
    let (mut rng, one) = (rng(), Numeric::ONE.big_units());
    let edges = [i64::MIN.into(), i64::MAX.into(), 500_000_000, -1, 0, Numeric::MAX.0].map(Numeric);
    let random: Vec<_> = (0..70).map(|_| any_numeric(&mut rng)).chain(edges).collect();
    for (a, b) in random.iter().flat_map(|a| random.iter().map(move |b| (*a, *b))) {
        assert_eq!(a.checked_mul(b).ok(), nearest(a.big_units() * b.big_units(), one.clone()));
        let quotient = (!b.is_zero()).then(|| nearest(a.big_units() * &one, b.big_units()));
        assert_eq!(a.checked_div(b).ok(), quotient.flatten(), "{a} / {b}");
    }
}

#[test]
fn conversions_agree_with_the_text() {
    let mut rng = rng();
    for value in (0..3000).map(|_| any_numeric(&mut rng)) {
        let (text, wide) = (value.to_string(), BigNumeric::from(value));
        assert_eq!(Numeric::parse(&text), Ok(value));
        assert_eq!((wide.to_string(), wide.to_numeric()), (text.clone(), Ok(value)));
        let float: f64 = text.parse().unwrap();
        assert_eq!(value.to_f64(), float, "{text}");
        let exact = format!("{float:.200}");
        assert_eq!(Numeric::from_f64(float).ok(), Numeric::parse(&exact).ok(), "{text}");
        assert_eq!(BigNumeric::from_f64(float), BigNumeric::parse(&exact), "{text}");
    }
}

#[test]
fn decimal_text_is_rounded_and_bounded() {
    for (text, expected) in [
        (" -1.50 ", "-1.5"),
        (".0000000005", "0.000000001"),
        ("-4e-10", "0"),
        ("5e-11", "0"),
        ("0e99999999999999999999", "0"),
        ("12.34E27", "12340000000000000000000000000"),
        ("1e29", "Invalid NUMERIC value: 1e29"),
        ("1e", "Invalid NUMERIC value: 1e"),
        (".", "Invalid NUMERIC value: ."),
    ] {
        assert_eq!(shown(Numeric::parse(text)), expected);
    }
    for edge in [BigNumeric::MIN, BigNumeric::MAX] {
        assert_eq!(BigNumeric::parse(&edge.to_string()), Ok(edge));
    }
    assert!(BigNumeric::parse(&BigNumeric::MIN.to_string()[1..]).is_err());
    assert!(BigNumeric::MIN.checked_neg().is_err());
}

#[test]
fn each_rounding_goes_its_own_way() {
    use Rounding::*;
    for (text, digits, expected) in [
        ("2.5", 0, ["3", "2", "2", "2", "3"]),
        ("-0.35", 1, ["-0.4", "-0.4", "-0.3", "-0.4", "-0.3"]),
        ("149", -2, ["100", "100", "100", "100", "200"]),
        ("1.25", i64::MAX, ["1.25"; 5]),
    ] {
        let modes = [HalfAwayFromZero, HalfEven, TowardZero, Floor, Ceiling];
        let (narrow, wide) = (Numeric::parse(text).unwrap(), BigNumeric::parse(text).unwrap());
        assert_eq!(modes.map(|mode| shown(narrow.round(digits, mode))), expected);
        assert_eq!(modes.map(|mode| shown(wide.round(digits, mode))), expected);
    }
    assert_eq!(Numeric::MAX.round(i64::MIN, HalfEven), Ok(Numeric::ZERO));
    assert!(Numeric::MAX.ceil().is_err() && BigNumeric::MAX.round(-39, HalfEven).is_err());
}

#[test]
fn errors_name_their_operands() {
    let max = "99999999999999999999999999999.999999999";
    assert_eq!(
        shown(Numeric::MAX.checked_add(Numeric::ONE)),
        format!("numeric overflow: {max} + 1")
    );
    assert_eq!(shown(Numeric::ONE.checked_div(Numeric::ZERO)), "division by zero: 1 / 0");
    assert_eq!(shown(float_to_int64(i64::MAX as f64)), "int64 out of range: 9.22337e+18");
    assert_eq!(shown(parse_int64("0xFFFFFFFFFFFFFFFF")), "Bad int64 value: 0xFFFFFFFFFFFFFFFF");
    assert_eq!(parse_int64(" -0x8000000000000000"), Ok(i64::MIN));
}

#[test]
fn floats_print_with_fifteen_digits_or_seventeen() {
    for (value, text) in [
        (0.1, "0.1"),
        (1.0 / 3.0, "0.33333333333333331"),
        (1e14, "100000000000000"),
        (1e15, "1e+15"),
        (-0.0001, "-0.0001"),
        (1.5e-5, "1.5e-05"),
        (5e-324, "4.94065645841247e-324"),
        (-0.0, "0"),
        (f64::NEG_INFINITY, "-inf"),
        (f64::NAN, "nan"),
    ] {
        assert_eq!(format_float(value), text);
    }
    assert_eq!([0.0, -0.0, 1234567.0].map(|x| format_general(x, 6)), ["0", "-0", "1.23457e+06"]);
    let mut rng = rng();
    for value in (0..2000).map(|_| f64::from_bits(rng.random())).filter(|x| !x.is_nan()) {
        assert_eq!(parse_float(&format_float(value)), Ok(value));
    }
}

#[test]
fn bignumeric_products_agree_with_big_integers() {
    let mut random = rng();
    let mut value = || {
        let bits = arrow::datatypes::i256::from_parts(random.random(), random.random());
        BigNumeric(bits >> random.random_range(0..=200))
    };
    for _ in 0..5000 {
        let (left, right) = (value(), value());
        let (product, one) = (left.big_units() * right.big_units(), BigNumeric::ONE.big_units());
        let exact = collet_types::divide_big(product, &one, Rounding::HalfAwayFromZero);
        assert_eq!(
            left.checked_mul(right).ok(),
            BigNumeric::from_big_units(&exact),
            "{left} * {right}"
        );
    }
    let [least, half] = ["1e-38", "-0.5"].map(|text| BigNumeric::parse(text).unwrap());
    assert_eq!(least.checked_mul(half), least.checked_neg());
}

#[test]
fn numeric_rounds_as_bignumeric_does() {
    use Rounding::*;
    let mut rng = rng();
    let halves = |_| Numeric(rng.random_range(-99..99) * 5 * 10i128.pow(rng.random_range(0..19)));
    let edges = [i64::MIN, i64::MIN + 1, i64::MAX].map(|units| Numeric(units.into()));
    for number in (0..100).map(halves).chain(edges) {
        let wide = BigNumeric::from(number);
        assert_eq!(number.to_i64(), wide.to_i64());
        for rounding in [HalfAwayFromZero, HalfEven, TowardZero, Floor, Ceiling] {
            for digits in -11..11 {
                let rounded = number.round(digits, rounding).map(BigNumeric::from);
                assert_eq!(rounded, wide.round(digits, rounding), "{number} {digits} {rounding:?}");
            }
        }
    }
}
