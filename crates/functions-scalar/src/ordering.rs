//! Functions of any orderable type: `GREATEST`, `LEAST` and `RANGE_BUCKET`.

use arrow::array::ArrayRef;
use arrow::compute::kernels::zip::zip;
use arrow::compute::or;
use collet_functions::{Call, Reader, Ret, Shape, builtin, each_row};
use collet_types::{
    CompareOp, Date, Error, Native, Numeric, Raw, Result, Timestamp, Type, Value, ValueError,
    ValueResult, compare, compare_values, with_nulls,
};

fn check_order(shape: &Shape<'_>) -> Result<()> {
    let (name, ty) = (shape.name, &shape.arg_types[0]);
    if ty.is_orderable() {
        return Ok(());
    }
    Err(Error::invalid_query(format!("{name} is not defined for arguments of type {ty}")))
}

#[builtin("GREATEST(T, T...) -> T", check = check_order, raw, strict, infallible)]
fn greatest(call: &Call<'_>) -> Result<ArrayRef> {
    extreme(call, CompareOp::Gt)
}

#[builtin("LEAST(T, T...) -> T", check = check_order, raw, strict, infallible)]
fn least(call: &Call<'_>) -> Result<ArrayRef> {
    extreme(call, CompareOp::Lt)
}

fn extreme(call: &Call<'_>, beats: CompareOp) -> Result<ArrayRef> {
    let ty = call.return_type;
    match ty {
        Type::Int64 => return extreme_of::<i64>(call, beats),
        Type::Numeric => return extreme_of::<Numeric>(call, beats),
        Type::Date => return extreme_of::<Date>(call, beats),
        Type::Timestamp => return extreme_of::<Timestamp>(call, beats),
        _ => {}
    }
    let mut best = call.args[0].clone().into_column(call.rows)?;
    for next in &call.args[1..] {
        let next = next.clone().into_column(call.rows)?;
        let mut wins = compare(beats, ty, &next, &best)?;
        if *ty == Type::Float64 {
            // NaN beats everything, and nothing compares above or below it.
            wins = or(&wins, &compare(CompareOp::NotEq, ty, &next, &next)?)?;
        }
        best = zip(&wins, &next, &best)?;
    }
    with_nulls(&best, call.nulls().as_ref())
}

fn extreme_of<T: Native>(call: &Call<'_>, beats: CompareOp) -> Result<ArrayRef>
where
    Raw<T>: Ord,
{
    let mut best = T::slots(&call.args[0].clone().into_column(call.rows)?).to_vec();
    for next in &call.args[1..] {
        let next = next.clone().into_column(call.rows)?;
        let pairs = best.iter_mut().zip(T::slots(&next));
        match beats {
            CompareOp::Gt => pairs.for_each(|(best, next)| *best = (*best).max(*next)),
            _ => pairs.for_each(|(best, next)| *best = (*best).min(*next)),
        }
    }
    Ok(T::array(best, call.nulls()))
}

fn check_bucket(shape: &Shape<'_>) -> Result<()> {
    let message = "Second argument of RANGE_BUCKET must be an array but was NULL";
    shape.given_type(1).ok_or_else(|| Error::invalid_query(message))?;
    check_order(shape)
}

#[builtin("RANGE_BUCKET(T, ARRAY<T>) -> INT64", check = check_bucket, raw, strict)]
fn range_bucket(call: &Call<'_>) -> Result<ArrayRef> {
    let ty = &call.arg_types[0];
    let (mut points, mut arrays) = (Reader::<Value>::new(call, 0)?, Reader::<Value>::new(call, 1)?);
    let mut boundaries = Value::Null;
    each_row(call, &[], &mut |row, out| {
        let point = points.get(row)?;
        if is_nan(&point) {
            None::<i64>.push_to(out);
            return Ok(());
        }
        if boundaries.is_null() || !call.args[1].is_constant() {
            boundaries = check_boundaries(arrays.get(row)?, ty)?;
        }
        let is_reached = |boundary: &Value| compare_values(ty, boundary, &point).is_le();
        (boundaries.children().partition_point(is_reached) as i64).push_to(out);
        Ok(())
    })
}

fn is_nan(value: &Value) -> bool {
    matches!(value, Value::Float64(number) if number.is_nan())
}

fn check_boundaries(array: Value, ty: &Type) -> ValueResult<Value> {
    let boundaries = array.children();
    for (index, boundary) in boundaries.iter().enumerate() {
        let position = index + 1;
        let fault = if boundary.is_null() {
            format!("cannot be null. Null element found at position {position}")
        } else if is_nan(boundary) {
            format!("cannot be NaN. NaN element found at position {position}")
        } else if index > 0 && compare_values(ty, &boundaries[index - 1], boundary).is_gt() {
            format!(
                "must be in ascending order. \
                 Nonconforming elements found at position {index} and {position}"
            )
        } else {
            continue;
        };
        return Err(ValueError::new(format!("Elements in input array to RANGE_BUCKET {fault}")));
    }
    Ok(array)
}
