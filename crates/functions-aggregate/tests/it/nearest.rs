//! A vector search reports its work as it goes.

use std::cell::Cell;

use collet_functions::window::{self, Partitions};
use collet_types::{Error, Reason, Type, Value, values_to_array};

use crate::support::Call;

#[test]
fn a_search_stops_when_its_query_is_cancelled() {
    const ROWS: usize = 200;
    let types = [Type::Int64, Type::array(Type::Float64), Type::STRING, Type::Int64];
    let settings = [Value::String("EUCLIDEAN".to_owned()), Value::Int64(1)];
    let mut call = Call::new("$NEAREST", &types, &[]).unwrap();
    call.binding.constants.splice(2.., settings.map(Some));
    let number = |row| if row % 2 == 0 { Value::Int64(row as i64) } else { Value::Null };
    let args = [
        values_to_array(&Vec::from_iter((0..ROWS).map(number)), &types[0]),
        values_to_array(&vec![Value::Array(vec![Value::Float64(1.0)]); ROWS], &types[1]),
    ];
    let pairs = Cell::new(0);
    let report = &|more| match pairs.replace(pairs.get() + more) {
        0..100 => Ok(()),
        _ => Err(Error::new(Reason::Stopped, "cancelled")),
    };
    let partitions = std::slice::from_ref(&(0..ROWS));
    let input = Partitions { args: &args, ..Partitions::new(partitions, &[], report) };
    let result = window::evaluate(call.function, &call.binding.binding(), false, &input);
    assert_eq!(result.unwrap_err().reason, Reason::Stopped);
    assert!(pairs.get() < ROWS);
}
