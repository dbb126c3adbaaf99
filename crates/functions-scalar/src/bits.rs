//! Bitwise operators and `BIT_COUNT`, on INT64 and BYTES.

use collet_functions::builtin;
use collet_types::{ValueError, ValueResult};

macro_rules! bitwise {
    ($operator:tt, $integers:ident: $on_integers:literal, $bytes:ident: $on_bytes:literal) => {
        #[builtin($on_integers, inline)]
        fn $integers(a: i64, b: i64) -> i64 {
            a $operator b
        }

        #[builtin($on_bytes)]
        fn $bytes(a: &[u8], b: &[u8], out: &mut Vec<u8>) -> ValueResult<()> {
            check_lengths(a.len(), b.len())?;
            out.extend(a.iter().zip(b).map(|(a, b)| a $operator b));
            Ok(())
        }
    };
}

bitwise!(&, and: "$BIT_AND(INT64, INT64) -> INT64", and_bytes: "$BIT_AND(BYTES, BYTES) -> BYTES");
bitwise!(|, or: "$BIT_OR(INT64, INT64) -> INT64", or_bytes: "$BIT_OR(BYTES, BYTES) -> BYTES");
bitwise!(^, xor: "$BIT_XOR(INT64, INT64) -> INT64", xor_bytes: "$BIT_XOR(BYTES, BYTES) -> BYTES");

fn check_lengths(left: usize, right: usize) -> ValueResult<()> {
    if left == right {
        return Ok(());
    }
    Err(ValueError::new(format!(
        "Bitwise binary operator for BYTES requires equal length of the inputs. \
         Got {left} bytes on the left hand side and {right} bytes on the right hand side."
    )))
}

#[builtin("$BIT_NOT(INT64) -> INT64", inline)]
fn not(value: i64) -> i64 {
    !value
}

#[builtin("$BIT_NOT(BYTES) -> BYTES")]
fn not_bytes(value: &[u8], out: &mut Vec<u8>) {
    out.extend(value.iter().map(|byte| !byte));
}

fn shift_count(bits: i64) -> ValueResult<u32> {
    crate::require(bits >= 0, "Bitwise shift by negative offset.")?;
    Ok(u32::try_from(bits).unwrap_or(u32::MAX))
}

#[builtin("$SHIFT_LEFT(INT64, INT64) -> INT64")]
fn shift_left(value: i64, bits: i64) -> ValueResult<i64> {
    Ok(value.unbounded_shl(shift_count(bits)?))
}

/// Does not extend the sign.
#[builtin("$SHIFT_RIGHT(INT64, INT64) -> INT64")]
fn shift_right(value: i64, bits: i64) -> ValueResult<i64> {
    Ok((value as u64).unbounded_shr(shift_count(bits)?) as i64)
}

#[builtin("$SHIFT_LEFT(BYTES, INT64) -> BYTES")]
fn shift_bytes_left(value: &[u8], bits: i64, out: &mut Vec<u8>) -> ValueResult<()> {
    shift_count(bits).map(|bits| copy_bits(value, bits.into(), out))
}

#[builtin("$SHIFT_RIGHT(BYTES, INT64) -> BYTES")]
fn shift_bytes_right(value: &[u8], bits: i64, out: &mut Vec<u8>) -> ValueResult<()> {
    shift_count(bits).map(|bits| copy_bits(value, -i64::from(bits), out))
}

/// Writes as many bytes as `value` has, starting at bit `from`. Bits outside it are zero.
fn copy_bits(value: &[u8], from: i64, out: &mut Vec<u8>) {
    let byte = |at: i64| *usize::try_from(at).ok().and_then(|at| value.get(at)).unwrap_or(&0);
    let starts = (from.div_euclid(8)..).take(value.len());
    let pairs = starts.map(|at| u16::from_be_bytes([byte(at), byte(at + 1)]));
    out.extend(pairs.map(|pair| (pair >> (8 - from.rem_euclid(8))) as u8));
}

#[builtin("BIT_COUNT(INT64) -> INT64")]
fn bit_count(value: i64) -> i64 {
    value.count_ones().into()
}

#[builtin("BIT_COUNT(BYTES) -> INT64")]
fn bit_count_bytes(value: &[u8]) -> i64 {
    value.iter().map(|byte| i64::from(byte.count_ones())).sum()
}
